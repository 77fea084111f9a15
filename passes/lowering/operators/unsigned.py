"""Operators on unsigned integers, in forms that stay right if 200 is taken for -56."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, Outputs, lowering, operands

_INT32, _UINT8 = ir.DataType.INT32, ir.DataType.UINT8


def is_unsigned(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    dtype = analysis.fact(node.inputs[0]).dtype
    return dtype is not None and dtype.is_integer() and not dtype.is_signed()


@lowering()
def as_it_is(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [rewriter.add("Identity", *operands(node, 1))]


@lowering()
def clip(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, lowest, highest = operands(node, 3)
    raised = rewriter.add("Max", x, lowest or x)
    return [rewriter.add("Min", raised, highest) if highest else raised]


def is_byte(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return analysis.fact(node.inputs[0]).dtype == _UINT8


@lowering(models="fmod")
def by_division(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """So that what is known of a wide Div holds for this too."""
    (x, divisor), op = operands(node, 2), Ops(rewriter)
    return [op.Sub(x, op.Mul(op.Div(x, divisor), divisor))]


def is_from_float_to_byte(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    source, target = (analysis.fact(it).dtype for it in (node.inputs[0], node.outputs[0]))
    return source is not None and source.is_floating_point() and target == _UINT8


@lowering(models="to saturate round_mode")
def cast_to_byte(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,) = operands(node, 1)
    return [rewriter.cast(rewriter.cast(x, _INT32), _UINT8)]


def is_from_byte(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Cast reads uint8, and does more than take its bits for int8."""
    return is_byte(node, analysis) and attribute(node, "to") != ir.DataType.INT8


@lowering(models="to saturate round_mode")
def cast_from_byte(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    tensor = constant_tensor(x)
    bits = (
        rewriter.constant(tensor.numpy().view("i1"))
        if tensor
        else rewriter.cast(x, ir.DataType.INT8)
    )
    signed = rewriter.cast(bits, _INT32)
    whole = op.Where(op.Less(signed, 0), op.Add(signed, 256), signed)
    return [rewriter.cast(whole, rewriter.dtype(node.outputs[0]))]
