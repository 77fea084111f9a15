"""Brings operands into the layout that a rule needs."""

from __future__ import annotations

from collections.abc import Container, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.batching.emitter import Emitter, Size
from onnx_mend.passes.batching.operand import (
    STACKED,
    Layout,
    Operand,
    blocks_of,
    layout_within,
    leading_layout,
)


def to_layout(emit: Emitter, x: Operand, layout: Layout) -> Operand:
    """The same rows in another layout. A shared value is repeated for each row."""
    if x.layout == layout:
        return x
    if x.layout is None:
        return to_layout(emit, _repeated(emit, x, layout), layout)
    if x.layout == STACKED:
        value = _merged(emit, x, layout)
    elif layout == STACKED:
        value = _stacked(emit, x)
    elif x.blocks == blocks_of(x.shape, layout):
        value = emit.reshape(x.value, whole_sizes(emit, emit.sizes(x), layout, x.fact))
    else:
        value = _merged(emit, stack(emit, x), layout)
    return Operand(value, x.fact, layout)


def stack(emit: Emitter, x: Operand) -> Operand:
    """The rows along a new first axis."""
    return to_layout(emit, x, STACKED)


def settled(emit: Emitter, result: Operand, inputs: Sequence[Operand | None]) -> Operand:
    """A stacked result with the batch back in the axis that it came from, or in a leading 1."""
    shape = result.fact.shape
    if result.layout != STACKED or shape is None:
        return result
    for x in inputs:
        if x is None or x.axis is None or x.rank != len(shape):
            continue
        is_free = blocks_of(shape, Layout(x.axis)) == 1 and shape[0] != 1
        if is_free or (x.has_own_axis and shape[x.axis] == 1):
            return to_layout(emit, result, Layout(x.axis))
    if any(x is not None and x.is_batched and (x.fact.rank or 0) >= len(shape) for x in inputs):
        return result  # as after `x[0]`: a leading 1 is there by chance
    return to_layout(emit, result, leading_layout(result.fact))


def nearest_layout(x: Operand, axis: int) -> Layout:
    """A layout on this axis, and if possible one that takes no copy of the data."""
    if x.layout is None:
        return Layout(axis)
    return x.layout if x.axis == axis else layout_within(x.shape, axis, x.blocks) or Layout(axis)


def whole_sizes(emit: Emitter, row: Sequence[Size], layout: Layout, source: Fact) -> list[Size]:
    """A Reshape's target for all rows. It is a constant where a row's size is."""
    is_constant = all(isinstance(size, int) and size > 0 for size in row) and source.static_shape
    if layout.axis is None:
        return [-1 if is_constant else emit.batch, *row]
    merged = -1 if is_constant else emit.times(emit.batch, row[layout.axis])
    return [*row[: layout.axis], merged, *row[layout.axis + 1 :]]


def with_rank(emit: Emitter, x: Operand, rank: int) -> Operand:
    """The operand with the leading axes of size 1 that broadcasting implies."""
    missing = rank - x.rank
    if missing <= 0:
        return x
    first = int(x.layout == STACKED)
    value = emit.unsqueeze(x.value, *range(first, first + missing))
    layout = x.layout if x.layout is None or x.axis is None else x.layout.at(x.axis + missing)
    return Operand(value, Fact(x.fact.dtype, (1,) * missing + x.shape), layout)


def align(
    emit: Emitter, operands: Sequence[Operand], shape: Sequence[Dim], free: Container[int]
) -> tuple[list[Operand], Layout]:
    """Lines up operands that are broadcast to `shape`, with the batch in one of the free axes."""
    rank = len(shape)

    def fits(x: Operand, axis: int) -> bool:
        dim = (1,) * (rank - x.rank) + x.shape
        return dim[axis] == (shape[axis] if x.is_batched else 1)

    offers = [
        x.layout.at(x.axis + rank - x.rank)
        for x in sorted(operands, key=lambda x: -x.rank)
        if x.layout is not None and x.axis is not None
    ]
    usable = (
        layout
        for layout in offers
        if layout.axis in free and all(fits(x, layout.axis or 0) for x in operands)
    )
    chosen = next(usable, STACKED)
    aligned = [
        to_layout(emit, with_rank(emit, x, rank), chosen) if x.is_batched else x for x in operands
    ]
    return aligned, chosen


def _repeated(emit: Emitter, x: Operand, wanted: Layout) -> Operand:
    if wanted.axis is not None and x.shape[wanted.axis] == 1:
        sizes = [emit.batch if axis == wanted.axis else 1 for axis in range(x.rank)]
        return Operand(emit.expand(x.value, sizes), x.fact, wanted)
    value = emit.expand(emit.unsqueeze(x.value, 0), [emit.batch, *[1] * x.rank])
    return Operand(value, x.fact, STACKED)


def _stacked(emit: Emitter, x: Operand) -> ir.Value:
    assert x.layout is not None and x.axis is not None
    if x.has_own_axis:
        return emit.unsqueeze(emit.move_axis(x.value, x.rank, x.axis, 0), x.axis + 1)
    row = emit.sizes(x)
    target = whole_sizes(emit, row, STACKED, x.fact)
    if x.blocks == 1:
        return emit.reshape(x.value, target)
    parts = _cut(emit, row, x.layout)
    apart = emit.reshape(x.value, [*parts[: x.axis + 1], target[0], *parts[x.axis + 1 :]])
    return emit.reshape(emit.move_axis(apart, x.rank + 2, x.axis + 1, 0), target)


def _merged(emit: Emitter, x: Operand, layout: Layout) -> ir.Value:
    axis = layout.axis
    assert axis is not None
    if x.shape[axis] == 1:
        return emit.move_axis(emit.squeeze(x.value, axis + 1), x.rank, 0, axis)
    row, value = emit.sizes(x), x.value
    if blocks_of(x.shape, layout) != 1:
        value = emit.reshape(value, whole_sizes(emit, _cut(emit, row, layout), STACKED, x.fact))
        value = emit.move_axis(value, x.rank + 2, 0, axis + 1)
    return emit.reshape(value, whole_sizes(emit, row, layout, x.fact))


def _cut(emit: Emitter, row: Sequence[Size], layout: Layout) -> list[Size]:
    """A row's sizes, with the layout's axis cut into what is outside and inside the batch."""
    axis = layout.axis or 0
    return [*row[:axis], layout.outer, emit.over(row[axis], layout.outer), *row[axis + 1 :]]
