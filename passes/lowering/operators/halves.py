"""Computes in float32 what float16 cannot hold: from 2048 on, adding 1 changes nothing."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Outputs, lowering

_HALF = ir.DataType.FLOAT16
_IN_A_NORM = ("Add", "Cast", "Div", "Max", "Mul", "ReduceMean", "ReduceSum")
_MOST_STEPS = 8


def is_half(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return analysis.fact(node.inputs[0]).dtype == _HALF


@lowering(models="*")
def in_float32(node: ir.Node, rewriter: Rewriter) -> Outputs:
    wide = (_widened(it, rewriter) for it in node.inputs)
    return [rewriter.cast(rewriter.add(node.op_type, *wide, **node.attributes), _HALF)]


def _way_to_a_square(value: ir.Value | None, steps: int = _MOST_STEPS) -> list[ir.Node]:
    """The nodes from this value up to the square that it sums, or none."""
    node = value.producer() if value and steps else None
    if node is None or node.domain:
        return []
    if node.op_type == "Pow" or (node.op_type == "Mul" and node.inputs[0] is node.inputs[1]):
        return [node]
    above = (_way_to_a_square(it, steps - 1) for it in node.inputs if node.op_type in _IN_A_NORM)
    return next(([node, *way] for way in above if way), [])


def is_root_of_halves(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    way = _way_to_a_square(node.inputs[0]) if is_half(node, analysis) else []
    types = {analysis.fact(step.outputs[0]).dtype for step in way}
    return bool(way) and is_half(way[-1], analysis) and types <= {_HALF, ir.DataType.FLOAT}


@lowering()
def norm_in_float32(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Everything from the square to the root, as onnxruntime's CPU kernels compute it."""
    wide: dict[ir.Value | None, ir.Value] = {}
    for step in [*reversed(_way_to_a_square(node.inputs[0])), node]:
        inputs = [wide.get(it) or _widened(it, rewriter) for it in step.inputs]
        is_cast = step.op_type == "Cast"
        made = inputs[0] if is_cast else rewriter.add(step.op_type, *inputs, **step.attributes)
        assert made is not None
        wide[step.outputs[0]] = made
    return [rewriter.cast(wide[node.outputs[0]], _HALF)]


def _widened(value: ir.Value | None, rewriter: Rewriter) -> ir.Value | None:
    is_narrow = value is not None and rewriter.dtype(value) == _HALF
    return rewriter.cast(value, ir.DataType.FLOAT) if value and is_narrow else value
