"""Operators that read or write elements by index."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.shapes.facts import Fact, array_of, fact_with, is_tracked, rearranged
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided, replaced
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules.elementwise import like_input

RULES = ShapeRules()

_INT64 = ir.DataType.INT64


@RULES.register("Gather")
def _gather(op: Operation) -> Fact:
    data, source, picks = op.inputs[0], op.shape(0), op.shape(1)
    axis = op.axis(len(source))
    shape, indices, length = replaced(source, axis, *picks), op.inputs[1].ints, source[axis]
    if data.elements is None or indices is None or not isinstance(length, int):
        return Fact(data.dtype, shape)
    if not all(-length <= index < length for index in indices):
        return Fact(data.dtype, shape)
    if len(source) == 1:
        return fact_with(data.dtype, shape, (data.elements[index] for index in indices))
    return rearranged(data, shape, lambda a: a.take(array_of(op.inputs[1]).astype(int), axis))


@RULES.register("GatherElements")
def _gather_elements(op: Operation) -> Fact:
    data, indices = op.inputs
    return Fact(data.dtype, op.shape(1, data.rank) if indices.shape is None else indices.shape)


@RULES.register("GatherND")
def _gather_nd(op: Operation) -> Fact:
    source, (*picks, depth) = op.shape(0), op.shape(1)
    shared = op.attribute("batch_dims", 0)
    if not isinstance(depth, int):
        raise Undecided
    if not 0 <= shared <= len(picks) or shared + depth > len(source):
        raise ValueError("the indices reach past the last axis")
    batch = map(op.equal, picks[:shared], source[:shared])
    return Fact(op.inputs[0].dtype, (*batch, *picks[shared:], *source[shared + depth :]))


@RULES.register("ScatterND")
def _scatter_nd(op: Operation) -> Fact:
    data, indices, updates = op.inputs
    if data.shape is None or not indices.shape or not isinstance(indices.shape[-1], int):
        return like_input(op)
    op.match(2, *indices.shape[:-1], *data.shape[indices.shape[-1] :])
    if data.rank != 1 or indices.ints is None or op.attribute("reduction", "none") != "none":
        return like_input(op)
    is_small = all(is_tracked(fact.dtype, fact.shape) for fact in (data, updates))
    if not is_small or indices.shape[-1] != 1:
        return like_input(op)
    array = array_of(data)
    np.put(array, indices.ints, array_of(updates))
    return fact_with(data.dtype, data.shape, array.flat)


@RULES.register("ScatterElements", "Scatter")
def _scatter_elements(op: Operation) -> Fact:
    if op.inputs[1].shape is not None:
        op.match(2, *op.inputs[1].shape)
    return like_input(op)


@RULES.register("TensorScatter")
def _tensor_scatter(op: Operation) -> Fact:
    shape = op.shape(0)
    axis = op.axis(len(shape), -2)
    op.match(1, *shape[:axis], None, *shape[axis + 1 :])
    op.match(2, shape[0])
    return like_input(op)


@RULES.register("ReverseSequence")
def _reverse_sequence(op: Operation) -> Fact:
    op.match(1, op.shape(0)[op.attribute("batch_axis", 1)])
    return like_input(op)


@RULES.register("NonZero")
def _non_zero(op: Operation) -> Fact:
    # Runtimes give a scalar one row, and the standard gives it none.
    return Fact(_INT64, (op.inputs[0].rank or op.fresh(), op.fresh()))


@RULES.register("Compress")
def _compress(op: Operation) -> Fact:
    axis = op.attribute("axis")
    shape = (op.fresh(),) if axis is None else replaced(op.shape(0), axis, op.fresh())
    return Fact(op.inputs[0].dtype, shape)


@RULES.register("Unique")
def _unique(op: Operation) -> list[Fact]:
    count, axis = op.fresh(), op.attribute("axis")
    shape = (count,) if axis is None else replaced(op.shape(0), axis, count)
    length = op.product(op.shape(0)) if axis is None else op.shape(0)[axis]
    positions = [Fact(_INT64, (dim,)) for dim in (count, length, count)]
    return [Fact(op.inputs[0].dtype, shape), *positions]


@RULES.register("TopK")
def _top_k(op: Operation) -> list[Fact]:
    count = op.size(1) if op.version >= 10 else int(op.attribute("k"))
    shape = replaced(op.shape(0), op.attribute("axis", -1), count)
    return [Fact(op.inputs[0].dtype, shape), Fact(_INT64, shape)]


@RULES.register("NonMaxSuppression")
def _non_max_suppression(op: Operation) -> Fact:
    batch, boxes, _ = op.match(0, None, None, 4)
    op.match(1, batch, None, boxes)
    return Fact(_INT64, (op.fresh(), 3))
