"""What the installed onnxruntime knows. It is imported only when one of these is asked."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import onnx

OLDEST_OPSET = 7
"""The first that onnxruntime supports in full."""


@functools.cache
def runtime_loads(ir_version: int = 8, domain: str = "", opset: int = 17) -> bool:
    """Whether it takes a model of these versions. It has no list of them, so one is tried."""
    model = onnx.parser.parse_model("<ir_version: 8> g (float x) => (float x) {}")
    model.ir_version = ir_version
    for item in {"": 17, domain: opset}.items():
        model.opset_import.append(onnx.helper.make_opsetid(*item))
    return not load_failure(model.SerializeToString())


@functools.lru_cache(maxsize=4096)
def load_failure(small_model: bytes) -> str:
    """Why it does not load a model that we have made to ask it, or nothing."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        onnxruntime.InferenceSession(
            small_model, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # its errors have no other base
        return str(error)
    return ""


def runtime_schema(domain: str, op_type: str, opset: int) -> Any:
    """Its schema of an operator, or None."""
    versions = (it for it in _schemas().get((domain, op_type), ()) if it.since_version <= opset)
    return max(versions, key=lambda it: it.since_version, default=None)


def is_too_old_for_runtime(op_type: str, opset: int) -> bool:
    """Whether its CPU kernels of a standard operator all start after this opset."""
    return min((it.version_range[0] for it in _kernels().get(("", op_type), ())), default=0) > opset


@functools.cache
def kernel_types(domain: str, op_type: str, opset: int, parameter: str) -> frozenset[str]:
    """The types for which it has a CPU kernel, for one type parameter. Empty if it does not say."""
    return frozenset(
        name
        for kernel in _kernels().get((domain, op_type), ())
        if kernel.version_range[0] <= opset <= kernel.version_range[1]
        for name in kernel.type_constraints.get(parameter, ())
    )


@functools.cache
def has_kernel(domain: str, op_type: str, opset: int, types: tuple[tuple[str, str], ...]) -> bool:
    """Whether it lists one CPU kernel for all these pairs of a type parameter and a type."""
    return any(
        kernel.version_range[0] <= opset <= kernel.version_range[1]
        and all(name in kernel.type_constraints.get(parameter, [name]) for parameter, name in types)
        for kernel in _kernels().get((domain, op_type), ())
    )


@functools.cache
def _schemas() -> Mapping[tuple[str, str], list[Any]]:
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    found: dict[tuple[str, str], list[Any]] = {}
    for schema in get_all_operator_schema():
        found.setdefault((schema.domain, schema.name), []).append(schema)
    return found


@functools.cache
def _kernels() -> Mapping[tuple[str, str], list[Any]]:
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

    found: dict[tuple[str, str], list[Any]] = {}
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            found.setdefault((kernel.domain, kernel.op_name), []).append(kernel)
    return found
