"""A TopK whose values are read."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_used
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, Outputs, lowering, operands

_MOST_ON_THE_STACK = 4096  # 32 KiB, at 8 bytes each


def drops_many_values(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether nothing reads the values of a TopK over more than a stack holds."""
    shape = analysis.fact(node.inputs[0]).static_shape
    is_small = shape is not None and math.prod(shape) <= _MOST_ON_THE_STACK
    return not is_used(node.outputs[0]) and not is_small


def wants_one_place(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """With a k of 1, a compiler drops the Gather by which `read_values` reads the values."""
    return analysis.fact(node.inputs[1]).ints == (1,) and drops_many_values(node, analysis)


@lowering(models="axis largest sorted")
def best_place(node: ir.Node, rewriter: Rewriter) -> Outputs:
    search = "ArgMax" if attribute(node, "largest", 1) else "ArgMin"
    return [None, rewriter.add(search, node.inputs[0], axis=attribute(node, "axis", -1))]


@lowering(models="*")
def read_values(node: ir.Node, rewriter: Rewriter) -> None:
    """Makes the indices of a TopK depend on its values, where nothing else does."""
    op, settings = Ops(rewriter), node.attributes.values()
    again = ir.Node("", "TopK", operands(node, 2), settings, num_outputs=2)
    values, indices = rewriter.insert(again).outputs
    # `Min(count, 0)` is 0, but a compiler does not see that.
    count = op.ReduceSum(op.Cast(op.Less(values, 0), to=int(ir.DataType.INT64)), keepdims=0)
    # Unlike an Add of the zeros, a Gather is not fused into the sort.
    axis = attribute(node, "axis", -1)
    places = rewriter.arange(rewriter.dims(indices)[axis])
    places = op.Add(places, op.Min(count, 0))
    rewriter.replace_node(node, None, op.Gather(indices, places, axis=axis))
