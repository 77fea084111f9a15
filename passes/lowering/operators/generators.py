"""Operators that make a tensor from a few numbers."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    is_integer,
    lowering,
    operands,
    size_of,
)


def may_count_down(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    step = analysis.fact(node.inputs[2]).ints
    return is_integer(node, analysis) and (step is None or step[0] < 0)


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
