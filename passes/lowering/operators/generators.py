"""Operators that make a tensor from a few numbers."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Ratio
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    is_integer,
    is_nonnegative,
    lowering,
    made_by,
    operands,
    size_of,
)


def may_count_down(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    step = analysis.fact(node.inputs[2]).ints
    return is_integer(node, analysis) and (step is None or step[0] < 0)


def may_end_before_its_start(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the limit of a Range may lie on the wrong side of its start, which makes it empty."""
    start, limit, _ = operands(node, 3)
    choice = made_by(limit, "Where")
    if analysis.fact(node.outputs[0]).static_shape or (choice and start in choice.inputs):
        return False
    first, last = _whole_number(start, analysis), _whole_number(limit, analysis)
    (step,) = analysis.fact(node.inputs[2]).elements or (None,)
    if not isinstance(step, int | float):
        return True
    if first is None or last is None:
        return not (first == 0 and step > 0 and is_nonnegative(limit, analysis))
    return not analysis.minimums.is_nonnegative(last - first if step > 0 else first - last)


def _whole_number(value: ir.Value, analysis: ShapeAnalysis) -> Dim | None:
    (known,) = analysis.fact(value).elements or (None,)
    if isinstance(known, Ratio):
        return known.numerator if known.denominator == 1 else None
    return (int(known) if known.is_integer() else None) if isinstance(known, float) else known


@lowering(models="*")
def empty_from_its_start(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (start, limit, step), op = operands(node, 3), Ops(rewriter)
    if min(rewriter.fact(step).ints or [0]) <= 0:
        is_empty = op.Xor(op.Less(limit, start), op.Less(step, 0))
        return [op.Range(start, op.Where(is_empty, start, limit), step)]
    # This form keeps the formula of the length.
    if rewriter.fact(start).ints == (0,):
        return [op.Range(start, op.Max(limit, 0), step)]
    return [op.Add(op.Range(0, op.Max(op.Sub(limit, start), 0), step), start)]


@lowering(models="*")
def range_from_zero(node: ir.Node, rewriter: Rewriter) -> Outputs:
    op, given = Ops(rewriter), operands(node, 3)
    start, limit, step = (rewriter.cast(value, ir.DataType.INT64) for value in given)
    distance = op.Where(op.Less(step, 0), op.Sub(start, limit), op.Sub(limit, start))
    count = op.Div(op.Add(op.Max(distance, 0), op.Sub(op.Abs(step), 1)), op.Abs(step))
    (length,) = rewriter.fact(node.outputs[0]).shape or (None,)
    if length is None or not rewriter.is_known_before(node, length):
        length = rewriter.dim_of(count)
    values = op.Add(op.Mul(rewriter.arange(length), step), start)
    return [rewriter.cast(values, rewriter.dtype(given[0]))]


@lowering(models="alpha beta periodic output_datatype")
def hamming_window(node: ir.Node, rewriter: Rewriter) -> Outputs:
    op, length = Ops(rewriter), size_of(rewriter, operands(node, 1)[0])
    period = length if attribute(node, "periodic", 1) else length - 1
    turns = op.Div(rewriter.cast(rewriter.arange(length), ir.DataType.FLOAT), period)
    wave = op.Mul(op.Cos(op.Mul(turns, math.tau)), attribute(node, "beta", 0.46))
    window = op.Sub(attribute(node, "alpha", 0.54), wave)
    return [rewriter.cast(window, rewriter.dtype(node.outputs[0]))]


@lowering(models="dtype k")
def eye_like(node: ir.Node, rewriter: Rewriter) -> Outputs:
    op, (rows, columns) = Ops(rewriter), rewriter.dims(operands(node, 1)[0])
    diagonal = op.Add(rewriter.positions(rows, 0, 2), attribute(node, "k", 0))
    return [
        rewriter.cast(op.Equal(diagonal, rewriter.arange(columns)), rewriter.dtype(node.outputs[0]))
    ]
