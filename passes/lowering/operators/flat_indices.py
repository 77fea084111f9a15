"""GatherND and ScatterND with one number for each place, in a list."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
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
    rows, places = flattened(rewriter, data, indices, attribute(node, "batch_dims", 0))
    return [rewriter.add("Gather", rows, places, axis=0)]


@lowering(models="reduction")
def scatter_nd(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (data, indices, updates), reshape = operands(node, 3), rewriter.builder.reshape
    rows, places = flattened(rewriter, data, indices)
    count = dims.product(rewriter.dims(indices)[:-1])
    listed = reshape(places, [count, 1]), reshape(updates, [count, *rewriter.dims(rows)[1:]])
    result = rewriter.add("ScatterND", rows, *listed, **attributes_of(node, "reduction"))
    return [reshape(result, rewriter.dims(data))]


def flat_places(
    rewriter: Rewriter, shape: Sequence[Dim], own: Sequence[Dim], given: Mapping[int, ir.Value]
) -> ir.Value:
    """Each element's place in the flattened `shape`, for elements that lie in the shape `own`.

    `given` has the indices along some axes. Along the others, an element's own position counts.
    An index out of range gives the place past the end, and never one in a neighbouring row.
    """
    op, places, strays = Ops(rewriter), rewriter.constant(0), []
    for axis, length in enumerate(shape):
        if axis in given:
            place = rewriter.cast(given[axis], ir.DataType.INT64)
            place = op.Where(op.Less(place, 0), op.Add(place, length), place)
            strays += [op.Less(place, 0), op.GreaterOrEqual(place, length)]
        else:
            place = rewriter.positions(own[axis], axis, len(own))
        places = op.Add(op.Mul(places, length), place)
    return op.Where(functools.reduce(op.Or, strays), dims.product(shape), places)


def flattened(
    rewriter: Rewriter, data: ir.Value, indices: ir.Value, batch_rank: int = 0
) -> tuple[ir.Value, ir.Value]:
    """The data with its indexed axes merged into the first, and each place along that one."""
    shape, (*counts, depth) = rewriter.dims(data), rewriter.dims(indices)
    if not isinstance(depth, int) or not depth:
        raise CannotRewrite("the number of axes that it indexes is dynamic or zero")
    op, indexed = Ops(rewriter), shape[: batch_rank + depth]
    given = {
        batch_rank + axis: op.Gather(indices, rewriter.constant(axis), axis=len(counts))
        for axis in range(depth)
    }
    rows = rewriter.builder.reshape(data, [dims.product(indexed), *shape[len(indexed) :]])
    return rows, flat_places(rewriter, indexed, counts, given)
