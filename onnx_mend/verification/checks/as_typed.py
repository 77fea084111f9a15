"""Runs float16 as it is typed.

onnxruntime's CPU kernels compute it in float32 and skip the rounding between nodes, which hides an
overflow that a GPU or a compiler shows.
"""

from __future__ import annotations

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.runnable.mend_overflows import OVERFLOW_CODE
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.models import Executable
from onnx_mend.verification.results import CheckResult

NAME = "as-typed"

_FIRST_OPSET = 11
_PREFIX = "mend/as-typed"


def has_mended_halves(analysis: ShapeAnalysis, context: PassContext) -> bool:
    """Whether types were changed in a model that computes in float16."""
    is_mended = any(found.code in ("type-mismatch", OVERFLOW_CODE) for found in context.diagnostics)
    return is_mended and bool(_halves(analysis))


def check_as_typed(session: RepairSession) -> CheckResult:
    """Outputs that are finite in onnxruntime must stay so when each float16 value is rounded."""
    result, run = session.result, min(session.runs, key=lambda it: session.cost.work(it.sizes))
    if result.model.opset_imports.get("", 0) < _FIRST_OPSET:
        return CheckResult(
            NAME, "skipped", f"rounding cannot be forced before opset {_FIRST_OPSET}"
        )
    halves = _halves(result.analysis)
    image = result.image.edited(lambda model: _round(model.graph, halves))
    typed = Executable(image, result.runner).run(run.feeds)
    for name in run.outputs:
        if _is_finite(run.outputs, name) and not _is_finite(typed, name):
            detail = f"{name} is finite only because onnxruntime computes float16 in float32"
            return CheckResult(NAME, "failed", detail, run.sizes, result.producer_of(name))
    return CheckResult(NAME, "passed", "no output overflows when float16 is rounded", run.sizes)


def _halves(analysis: ShapeAnalysis) -> set[str | None]:
    values = (value for node in analysis.model.graph for value in node.outputs)
    return {it.name for it in values if it.name and analysis.fact(it).dtype == ir.DataType.FLOAT16}


def _round(graph: onnx.GraphProto, halves: set[str | None]) -> None:
    """A sequence is the one thing through which onnxruntime does not carry the float32 value."""
    make, first = onnx.helper.make_node, f"{_PREFIX}/first"
    nodes = [make("Constant", [], [first], value=onnx.numpy_helper.from_array(np.array(0)))]
    for node in graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in halves:
                node.output[index], held = f"{_PREFIX}/raw/{name}", f"{_PREFIX}/held/{name}"
                nodes.append(make("SequenceConstruct", [node.output[index]], [held]))
                nodes.append(make("SequenceAt", [held, first], [name]))
    rebuilt = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(rebuilt.node)


def _is_finite(outputs: Outputs, name: str) -> bool:
    value = outputs[name]
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return not is_float or bool(np.isfinite(value).all())
