"""Steps on short lists of integers, which a compiler redoes on scalars of its own."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, Outputs, lowering, operands
from onnx_mend.passes.lowering.shapes.backward_slices import goes_backwards

_LONGEST_LIST = 16  # of sizes: the pads of eight axes
_SIGNED = (ir.DataType.INT32, ir.DataType.INT64)


def may_be_sizes(value: ir.Value | None, analysis: ShapeAnalysis) -> bool:
    """Whether it holds a few signed integers."""
    fact = analysis.fact(value)
    shape = fact.static_shape
    return fact.dtype in _SIGNED and shape is not None and math.prod(shape) <= _LONGEST_LIST


def reverses_a_part(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Slice goes backwards over some of the sizes, as in `shape[:1:-1]`."""
    source, result = (analysis.fact(it).static_shape for it in (node.inputs[0], node.outputs[0]))
    is_known = result is not None and analysis.fact(node.inputs[1]).ints is not None
    is_part = is_known and source != result
    return is_part and may_be_sizes(node.inputs[0], analysis) and goes_backwards(node, analysis)


def takes_sizes_for_truth(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    is_truth = analysis.fact(node.outputs[0]).dtype == ir.DataType.BOOL
    return is_truth and may_be_sizes(node.inputs[0], analysis)


@lowering(models="*")
def is_not_zero(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    return [op.Or(op.Greater(x, 0), op.Less(x, 0))]


def asks_whether_empty(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether an Equal compares a size with 0."""
    first, second = (analysis.fact(it).elements or () for it in node.inputs)
    return may_be_sizes(node.inputs[0], analysis) and any(
        0 in known and not all(isinstance(it, int | None) for it in sizes)
        for known, sizes in ((first, second), (second, first))
    )


@lowering()
def neither_is_larger(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (first, second), op = operands(node, 2), Ops(rewriter)
    return [op.And(op.GreaterOrEqual(first, second), op.LessOrEqual(first, second))]
