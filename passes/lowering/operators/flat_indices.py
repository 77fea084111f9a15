"""GatherND and ScatterND with one number for each place, in a list."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, Outputs, attributes_of, lowering, operands


def has_dynamic_dims(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the data or the indices have a dim that is not a number."""
    return any(analysis.fact(value).static_shape is None for value in node.inputs[:2])


def is_dynamic_and_nested(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether there are dynamic dims, and the indices are anything but a column."""
    shape = analysis.fact(node.inputs[1]).shape or ()
    return has_dynamic_dims(node, analysis) and shape[1:] != (1,)


@lowering(models="batch_dims")
def gather_nd(node: ir.Node, rewriter: Rewriter) -> Outputs:
    data, indices = operands(node, 2)
    rows, places = _flattened(rewriter, data, indices, attribute(node, "batch_dims", 0))
    return [rewriter.add("Gather", rows, places, axis=0)]


@lowering(models="reduction")
def scatter_nd(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (data, indices, updates), reshape = operands(node, 3), rewriter.builder.reshape
    rows, places = _flattened(rewriter, data, indices, 0)
    count = dims.product(rewriter.dims(indices)[:-1])
    listed = reshape(places, [count, 1]), reshape(updates, [count, *rewriter.dims(rows)[1:]])
    result = rewriter.add("ScatterND", rows, *listed, **attributes_of(node, "reduction"))
    return [reshape(result, rewriter.dims(data))]


def _flattened(
    rewriter: Rewriter, data: ir.Value, indices: ir.Value, batch_rank: int
) -> tuple[ir.Value, ir.Value]:
    """The data with its indexed axes merged into the first, and each place along that one."""
    shape, (*counts, depth) = rewriter.dims(data), rewriter.dims(indices)
    if not isinstance(depth, int):
        raise CannotRewrite("the number of axes that it indexes is dynamic")
    op, indexed = Ops(rewriter), shape[: batch_rank + depth]
    places = rewriter.constant(0)
    for axis, length in enumerate(indexed):
        if axis < batch_rank:
            place = rewriter.positions(length, axis, len(counts))
        else:
            given = op.Gather(indices, rewriter.constant(axis - batch_rank), axis=len(counts))
            place = op.Where(op.Less(given, 0), op.Add(given, length), given)
        places = op.Add(op.Mul(places, length), place)
    return rewriter.builder.reshape(data, [dims.product(indexed), *shape[len(indexed) :]]), places
