"""Gives ONNX's operator cases each type that they allow, and repairs those that do not run.

    python -m benchmarks.missing_kernels

The reference is onnxruntime on the case as it came, with the same values.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np
import onnx
import onnx_ir as ir

import onnx_mend
from onnx_mend.execution.stand_ins import SUFFIX, add_stand_ins
from onnx_mend.passes.malformed.types.signatures import Group, groups_of
from tests.shapes.test_conformance import cases, content_of
from tests.support import run

T = ir.DataType
TYPES = [
    T.BOOL,
    T.BFLOAT16,
    T.FLOAT16,
    T.DOUBLE,
    *(it for it in T if it.is_integer() and it.bitwidth >= 8),
]
OPSETS = (11, 13, 17, 21, 23)
CASES_PER_OPERATOR = 2


def outputs(model: onnx.ModelProto, feeds: dict[str, np.ndarray]) -> list[np.ndarray] | None:
    """None if it does not run. bfloat16 goes in and out as float32."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    add_stand_ins(model)
    given = {}
    for value in model.graph.input:
        dtype = T(value.type.tensor_type.elem_type).numpy()
        given[value.name] = feeds[value.name.removesuffix(SUFFIX)].astype(dtype)
    try:
        return run(model, **given)
    except Exception:
        return None


def retyped(source: onnx.ModelProto, opset: int, group: Group, dtype: T) -> onnx.ModelProto:
    model = onnx.ModelProto.FromString(source.SerializeToString())
    model.opset_import[0].version, model.ir_version, node = opset, 10, model.graph.node[0]
    names = {*(node.input[at] for at in group.inputs), *(node.output[at] for at in group.outputs)}
    for value in (*model.graph.input, *model.graph.output):
        if value.name in names:
            value.type.tensor_type.elem_type = dtype
    return model


def is_valid(model: onnx.ModelProto) -> bool:
    try:
        onnx.checker.check_model(model, full_check=True)
    except Exception:
        return False
    return True


def trials() -> Iterator[tuple[str, onnx.ModelProto, dict[str, np.ndarray], list[np.ndarray]]]:
    seen: Counter[object] = Counter()
    for case in cases():
        graph = case.model.graph
        node, values = graph.node[0], (*graph.input, *graph.output)
        if (
            len(graph.node) > 1
            or node.domain
            or any(not it.type.HasField("tensor_type") for it in values)
        ):
            continue
        arrays = [np.asarray(content_of(it)) for it in case.data_sets[0][0]]
        feeds = {it.name: array for it, array in zip(graph.input, arrays)}
        for opset in (it for it in OPSETS if onnx.defs.has(node.op_type, it)):
            for group in (
                groups_of("", node.op_type, opset, len(node.input), len(node.output)) or ()
            ):
                names = [node.input[at] for at in group.inputs if node.input[at]]
                schema = onnx.defs.get_schema(node.op_type, opset)
                key = node.op_type, schema.since_version, group.parameter
                if not names or feeds[names[0]].dtype != np.float32 or seen[key, case.name]:
                    continue
                plain = retyped(case.model, opset, group, T.FLOAT)
                if seen[key] >= CASES_PER_OPERATOR or not is_valid(plain):
                    continue
                seen.update([key, (key, case.name)])
                for dtype in (it for it in TYPES if it in group.allowed):
                    fitted = feeds | {it: fit(feeds[it], dtype) for it in names}
                    model = retyped(case.model, opset, group, dtype)
                    fails = is_valid(model) and outputs(model, fitted) is None
                    if fails and (wanted := outputs(plain, fitted)) is not None:
                        yield (
                            f"{case.name} {opset} {group.parameter}={dtype}",
                            model,
                            fitted,
                            wanted,
                        )


def fit(array: np.ndarray, dtype: T) -> np.ndarray:
    """Values that the type holds, and whose sums and products it holds too."""
    if not dtype.is_floating_point():
        array = np.nan_to_num(array).round().clip(-3 if dtype.is_signed() else 0, 3)
    return array.astype(dtype.numpy())


def verdict(model: onnx.ModelProto, feeds: dict[str, np.ndarray], wanted: list[np.ndarray]) -> str:
    try:
        found = outputs(onnx_mend.repair(model, verify=False).to_proto(), feeds)
    except onnx_mend.RepairError:
        return "refused"
    if found is None:
        return "still does not run"
    is_bfloat = any(it.type.tensor_type.elem_type == T.BFLOAT16 for it in model.graph.input)
    tolerance = 1e-2 if is_bfloat or any(it.dtype == np.float16 for it in found) else 1e-5
    pairs = ((it, other.astype(it.dtype)) for it, other in zip(found, wanted))
    is_right = all(
        a.shape == b.shape and np.allclose(a, b, tolerance, tolerance, True) for a, b in pairs
    )
    return "right" if is_right else "other values"


def main() -> None:
    counts: Counter[str] = Counter()
    for name, *trial in trials():
        counts[outcome := verdict(*trial)] += 1
        if outcome != "right":
            print(name, outcome)
    print(dict(counts))


if __name__ == "__main__":
    main()
