"""Sequences and optionals."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, VARYING, Fact, fact_with, join_items
from onnx_mend.ir_utils.shapes.operation import Operation, normalise_axis, replaced
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules.slicing import concatenate, split

RULES = ShapeRules()

MAX_TRACKED_ITEMS = 256


@RULES.register("SequenceEmpty")
def _empty(op: Operation) -> Fact:
    return Fact(item=Fact(ir.DataType(op.attribute("dtype", 1))), items=())


@RULES.register("SequenceConstruct")
def _construct(op: Operation) -> Fact:
    return _sequence_of(op.inputs)


@RULES.register("SequenceInsert")
def _insert(op: Operation) -> Fact:
    sequence, tensor = op.inputs[:2]
    if sequence.items is not None:
        position = op.scalar(2) if op.has_input(2) else len(sequence.items)
        if isinstance(position, int):
            return _sequence_of([*sequence.items[:position], tensor, *sequence.items[position:]])
    if sequence.items == ():
        return _sequence_of([tensor])
    return Fact(item=join_items(sequence.item or Fact(tensor.dtype), tensor))


@RULES.register("SequenceErase")
def _erase(op: Operation) -> Fact:
    sequence, position = op.inputs[0], op.scalar(1) if op.has_input(1) else -1
    if sequence.items is None or not isinstance(position, int):
        return Fact(item=sequence.item)
    items = list(sequence.items)
    del items[position]
    return Fact(item=sequence.item, items=tuple(items))


@RULES.register("SequenceAt")
def _at(op: Operation) -> Fact:
    sequence, position = op.inputs[0], op.scalar(1)
    if sequence.items is not None and isinstance(position, int):
        return sequence.items[position]
    return any_item(op, sequence)


@RULES.register("SequenceLength")
def _length(op: Operation) -> Fact:
    items = op.inputs[0].items
    return fact_with(ir.DataType.INT64, (), [None if items is None else len(items)])


@RULES.register("SplitToSequence")
def _split_to_sequence(op: Operation) -> Fact:
    data = op.inputs[0]
    if data.shape is None:
        return Fact(item=Fact(data.dtype))
    axis = op.axis(len(data.shape))
    length = data.shape[axis]
    if not op.has_input(1):
        kept = [1] if op.attribute("keepdims", 1) else []
        item = Fact(data.dtype, replaced(data.shape, axis, *kept))
        if isinstance(length, int) and length <= MAX_TRACKED_ITEMS:
            return Fact(item=item, items=(item,) * length)
        return Fact(item=item)
    if not op.attribute("keepdims", 1) and op.input(1).rank != 1:
        return Fact(item=Fact(data.dtype))  # onnxruntime may drop the axis, against the standard
    if sizes := _chunks(op, length):
        return _sequence_of(split(data, axis, sizes))
    chunk = op.scalar(1) if op.input(1).rank == 0 else None
    size = chunk if isinstance(chunk, int) and length % chunk == 0 else VARYING
    return Fact(item=Fact(data.dtype, replaced(data.shape, axis, size)))


@RULES.register("ConcatFromSequence")
def _concat_from_sequence(op: Operation) -> Fact:
    sequence, stacks = op.inputs[0], op.attribute("new_axis", 0)
    parts = sequence.items or [any_item(op, sequence)]
    if stacks:
        parts = [stacked(part, 1, op.attribute("axis")) for part in parts]
    whole = concatenate(op, parts, op.attribute("axis"))
    if sequence.items or whole.shape is None:
        return whole
    return Fact(whole.dtype, replaced(whole.shape, op.attribute("axis"), op.fresh()))


@RULES.register("Optional")
def _optional(op: Operation) -> Fact:
    return Fact(item=op.input(0), is_optional=True)


@RULES.register("OptionalGetElement")
def _optional_get_element(op: Operation) -> Fact:
    return any_item(op, op.inputs[0]) if op.inputs[0].is_optional else op.inputs[0]


@RULES.register("OptionalHasElement")
def _optional_has_element(op: Operation) -> Fact:
    return Fact(ir.DataType.BOOL, ())


def any_item(op: Operation, container: Fact) -> Fact:
    """The fact of one item that is taken out, with a symbol of its own for each varying dim."""
    item = container.item or UNKNOWN
    if item.shape is None or VARYING not in item.shape:
        return item
    return Fact(item.dtype, tuple(op.fresh() if dim == VARYING else dim for dim in item.shape))


def stacked(fact: Fact, count: Dim, axis: int) -> Fact:
    """So many tensors of this shape along a new axis."""
    if fact.shape is None:
        return Fact(fact.dtype)
    axis = normalise_axis(axis, len(fact.shape) + 1)
    shape = (*fact.shape[:axis], count, *fact.shape[axis:])
    return Fact(fact.dtype, shape, fact.elements if count == 1 else None)


def _sequence_of(items: Sequence[Fact]) -> Fact:
    is_short = len(items) <= MAX_TRACKED_ITEMS
    return Fact(item=functools.reduce(join_items, items), items=tuple(items) if is_short else None)


def _chunks(op: Operation, length: Dim) -> list[Dim] | None:
    """The size of each part, if their number is known."""
    if op.inputs[1].rank == 1 and op.inputs[1].elements:
        sizes = [op.or_fresh(entry) for entry in op.entries(1)]
        op.equal(length, sum(sizes))
        return sizes
    chunk = op.scalar(1) if op.inputs[1].rank == 0 else None
    if not isinstance(length, int) or not isinstance(chunk, int) or chunk <= 0:
        return None
    if dims.ceildiv(length, chunk) not in range(MAX_TRACKED_ITEMS):
        return None
    return [min(chunk, length - start) for start in range(0, length, chunk)]
