"""A TopK whose values are read."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_used
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, lowering, operands

_MOST_ON_THE_STACK = 4096  # 32 KiB, at 8 bytes each


def drops_many_values(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether nothing reads the values of a TopK over more than a stack holds."""
    shape = analysis.fact(node.inputs[0]).static_shape
    is_small = shape is not None and math.prod(shape) <= _MOST_ON_THE_STACK
    return not is_used(node.outputs[0]) and not is_small


@lowering(models="*")
def read_values(node: ir.Node, rewriter: Rewriter) -> None:
    """Makes the indices of a TopK depend on its values, where nothing else does."""
    op, settings = Ops(rewriter), node.attributes.values()
    again = ir.Node("", "TopK", operands(node, 2), settings, num_outputs=2)
    values, indices = rewriter.insert(again).outputs
    zeros = op.Cast(op.Less(values, values), to=int(ir.DataType.INT64))
    # Unlike an Add of the zeros, a Gather is not fused into the sort.
    axis = attribute(node, "axis", -1)
    places = rewriter.arange(rewriter.dims(indices)[axis])
    places = op.Add(places, op.ReduceSum(zeros, keepdims=0))
    rewriter.replace_node(node, None, op.Gather(indices, places, axis=axis))
