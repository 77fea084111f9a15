"""Sums and searches of integers that may be too large for int32, or for a float32."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    is_integer,
    lowering,
    operands,
    static_shape,
)

_EXACT_IN_FLOAT32 = 2**24
_MOST_STEPS = 8
_FIRST, _SECOND, _ALL = slice(1), slice(1, 2), slice(None)
_BOUNDS: dict[str, tuple[Callable[[list[float]], float], slice]] = {
    **dict.fromkeys(("Abs", "Cast", "Div", "Neg", "ReduceMax", "ReduceMin"), (max, _FIRST)),
    **dict.fromkeys(("Expand", "Gather", "Reshape", "Slice", "Transpose"), (max, _FIRST)),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), (max, _FIRST)),
    **dict.fromkeys(("Concat", "Max", "Min", "Where"), (max, _ALL)),
    **dict.fromkeys(("Add", "Sub"), (sum, _ALL)),
    "Mod": (max, _SECOND),
    "Mul": (math.prod, _ALL),
}
"""How a bound on an operator's result follows from those on some of its inputs."""


def may_leave_int32(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the result is an int64 of which the graph does not show that it is small."""
    result = analysis.fact(node.outputs[0])
    is_wide = result.dtype == ir.DataType.INT64 and result.static_shape is not None
    return is_wide and _largest(node.outputs[0], analysis) >= 2**31


@lowering()
def sum_along_an_axis(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """An Add or a Sub as a CumSum of its two terms. onnxruntime's ReduceSum would round them."""
    (first, second), op = operands(node, 2), Ops(rewriter)
    shape = [1, *static_shape(rewriter, node.outputs[0])]
    second = op.Mul(second, -1) if node.op_type == "Sub" else second
    terms = op.Concat(op.Expand(first, shape), op.Expand(second, shape), axis=0)
    totals = op.CumSum(terms, rewriter.constant(0))
    return [rewriter.squeeze(rewriter.slice(totals, 0, 1, 2), 0)]


def floors_wide_operands(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Mod takes the divisor's sign, and the product of its operands may leave int32."""
    is_floored = is_integer(node, analysis) and not attribute(node, "fmod")
    return is_floored and math.prod(_largest(it, analysis) for it in operands(node, 2)) >= 2**31


def may_tie_as_floats(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    (x,) = operands(node, 1)
    return is_integer(node, analysis) and _largest(x, analysis) > _EXACT_IN_FLOAT32


@lowering(models="axis keepdims select_last_index")
def place_of_the_extreme(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """An ArgMax or an ArgMin as the search for the element that equals the extreme."""
    (x,), reduction = operands(node, 1), node.op_type.replace("Arg", "Reduce")
    extreme = rewriter.add_with_axes(reduction, x, [attribute(node, "axis", 0)])
    marks = rewriter.cast(rewriter.add("Equal", x, extreme), ir.DataType.FLOAT)
    return [rewriter.add("ArgMax", marks, **node.attributes)]


def _largest(value: ir.Value, analysis: ShapeAnalysis, steps: int = _MOST_STEPS) -> float:
    """A bound on the magnitude of the elements."""
    dtype, node = analysis.fact(value).dtype, value.producer()
    if dtype is None or not dtype.is_integer():
        return 1 if dtype == ir.DataType.BOOL else math.inf
    if (tensor := constant_tensor(value)) is not None:
        return float(np.abs(tensor.numpy().astype(float)).max(initial=0))
    if node is None or not steps or not is_standard(node, node.op_type):
        return int(dtype.max)
    if node.op_type in ("ArgMax", "ArgMin") or (node.op_type == "TopK" and value.index()):
        return math.prod(analysis.fact(node.inputs[0]).static_shape or [math.inf])
    if node.op_type not in _BOUNDS:
        return int(dtype.max)
    combine, terms = _BOUNDS[node.op_type]
    bounds = [_largest(it, analysis, steps - 1) for it in node.inputs[terms] if it]
    return min(combine(bounds), int(dtype.max))
