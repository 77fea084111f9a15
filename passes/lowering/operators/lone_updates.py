"""A scatter of one element, as in `x[2] = 0`, written as a scatter of two."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, reads_data
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, lowering, operands, static_shape

_NEUTRAL = {"add": 0, "mul": 1}


def writes_one_element(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the only update is a scalar, or it and its place are known without any data."""
    shape = analysis.fact(node.inputs[2]).static_shape
    is_lone = shape is not None and math.prod(shape) == 1
    return is_lone and (shape == () or not any(map(reads_data, operands(node, 3)[1:])))


@lowering(models="axis reduction")
def write_twice(node: ir.Node, rewriter: Rewriter) -> None:
    """The second update goes to the same place, and changes nothing."""
    (data, indices, update), op, axis = operands(node, 3), Ops(rewriter), attribute(node, "axis", 0)
    if node.op_type == "ScatterND":
        depth = static_shape(rewriter, indices)[-1]
        indices = rewriter.builder.reshape(indices, [1, depth])
        update = rewriter.builder.reshape(update, [1, *rewriter.dims(data)[depth:]])
    again = update
    if (neutral := _NEUTRAL.get(attribute(node, "reduction", "none"))) is not None:
        again = op.Expand(rewriter.number(neutral, update), rewriter.dims(update))
    rewriter.set_input(node, 1, op.Concat(indices, indices, axis=axis))
    rewriter.set_input(node, 2, op.Concat(update, again, axis=axis))
