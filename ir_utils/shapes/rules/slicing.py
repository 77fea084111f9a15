"""Operators that cut tensors apart, join them or pad them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import (
    Fact,
    array_of,
    elements_of,
    fact_with,
    is_tracked,
    rearranged,
)
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided, normalise_axes, replaced
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules.reshaping import divide_evenly

RULES = ShapeRules()

_BEYOND_ANY_DIM = 2**31 - 1


@RULES.register("Slice")
def _slice(op: Operation) -> Fact:
    data, shape = op.inputs[0], list(op.shape(0))
    axes = op.int_list("axes", 3)
    if axes is None or (not axes and op.version >= 10 and op.input(1).static_shape is None):
        return Fact(data.dtype, op.unknown_dims(len(shape)))
    axes = axes or tuple(range(len(op.attribute("starts") or op.entries(1))))
    starts, ends = _entries(op, "starts", 1, len(axes)), _entries(op, "ends", 2, len(axes))
    steps = _entries(op, "steps", 4, len(axes)) or (1,) * len(axes)
    cuts = list(zip(normalise_axes(axes, len(shape)), starts, ends, steps, strict=True))
    for axis, start, end, step in cuts:
        shape[axis] = op.or_fresh(_slice_length(op, shape[axis], start, end, step))
    if data.elements is None or not all(isinstance(x, int) for cut in cuts for x in cut):
        return Fact(data.dtype, tuple(shape))
    ranges = {axis: slice(start, end, step) for axis, start, end, step in cuts}
    index = tuple(ranges.get(axis, slice(None)) for axis in range(len(shape)))
    return rearranged(data, shape, lambda array: array[index])


@RULES.register("Concat")
def _concat(op: Operation) -> Fact:
    return concatenate(op, op.inputs, op.attribute("axis", 1))


@RULES.register("Split")
def _split(op: Operation) -> list[Fact]:
    shape, count = op.shape(0), len(op.node.outputs)
    axis = op.axis(len(shape))
    if entries := _entries(op, "split", 1, count):
        sizes = [op.or_fresh(entry) for entry in entries]
        op.equal(shape[axis], sum(sizes))
    elif op.attribute("num_outputs") is None:
        sizes = [divide_evenly(op, shape[axis], count)] * count
    else:
        chunk = dims.ceildiv(shape[axis], count)
        sizes = [*[chunk] * (count - 1), shape[axis] - chunk * (count - 1)]
    return split(op.inputs[0], axis, sizes)


@RULES.register("Pad", since=2)
def _pad(op: Operation) -> Fact:
    data, shape = op.inputs[0], list(op.shape(0))
    axes = op.int_list("axes", 3)
    if axes is None:
        return Fact(data.dtype, op.unknown_dims(len(shape)))
    padded = normalise_axes(axes, len(shape)) or range(len(shape))
    pads = _entries(op, "pads", 1, 2 * len(padded))
    for axis, before, after in zip(padded, pads[: len(padded)], pads[len(padded) :], strict=True):
        if before is None or after is None:
            shape[axis] = op.fresh()
        elif before + after != 0:
            shape[axis] = shape[axis] + before + after
    widths = [pad for pad in pads if isinstance(pad, int) and pad >= 0]
    if len(shape) != 1 or len(widths) != 2 or op.attribute("mode", "constant") != "constant":
        return Fact(data.dtype, tuple(shape))
    zero = 0.0 if data.dtype is not None and data.dtype.is_floating_point() else 0
    fill = op.scalar(2) if op.has_input(2) else op.attribute("value", zero)
    return rearranged(data, shape, lambda a: [*[fill] * widths[0], *a, *[fill] * widths[1]])


def concatenate(op: Operation, parts: Sequence[Fact], axis: int) -> Fact:
    """The parts joined along an axis. States that their other dims are equal."""
    dtype = next((part.dtype for part in parts if part.dtype is not None), None)
    # onnxruntime lets an empty part have any other dims.
    parts = [part for part in parts if not part.shape or part.shape[axis] != 0] or parts
    shapes = [part.shape for part in parts if part.shape is not None]
    if not shapes:
        return Fact(dtype)
    (axis,) = normalise_axes([axis], len(shapes[0]))
    shape: list[Dim] = []
    for index, column in enumerate(zip(*shapes, strict=True)):
        if index != axis:
            shape.append(functools.reduce(op.equal, column))
        elif len(shapes) < len(parts):
            shape.append(op.fresh())
        else:
            shape.append(functools.reduce(dims.join, column))
    is_small = all(is_tracked(part.dtype, part.shape) for part in parts)
    if not is_small or any(replaced(s, axis) != replaced(shape, axis) for s in shapes):
        return Fact(dtype, tuple(shape))
    if axis == 0:
        return fact_with(dtype, tuple(shape), (x for p in parts for x in elements_of(p) or ()))
    return fact_with(dtype, tuple(shape), np.concatenate([*map(array_of, parts)], axis).flat)


def split(data: Fact, axis: int, sizes: Sequence[Dim]) -> list[Fact]:
    """The consecutive parts of a tensor along an axis."""
    if data.shape is None:
        raise Undecided
    shapes = [replaced(data.shape, axis, size) for size in sizes]
    lengths = [size for size in sizes if isinstance(size, int)]
    if data.elements is None or len(lengths) < len(sizes) or sum(lengths) != data.shape[axis]:
        return [Fact(data.dtype, shape) for shape in shapes]
    parts = np.split(array_of(data), np.cumsum(lengths[:-1], dtype=int), axis)
    return [fact_with(data.dtype, shape, part.flat) for shape, part in zip(shapes, parts)]


def _entries(op: Operation, name: str, index: int, count: int) -> tuple[Any, ...]:
    """A list from an input or, in old opsets, an attribute. It is empty if there is neither."""
    if not op.has_input(index):
        return tuple(op.attribute(name, ()))
    return (None,) * count if op.inputs[index].elements is None else op.entries(index)


def _slice_length(
    op: Operation, dim: Dim, start: Dim | None, end: Dim | None, step: Dim | None
) -> Dim | None:
    if start is None or end is None or not isinstance(step, int) or step == 0:
        return None
    if step > 0:
        if _is_far(start) or _is_far(-end):
            return 0
        lows = [0] if _is_far(-start) or start == -dim else _limits(op, start, dim, is_start=True)
        highs = [dim] if _is_far(end) else _limits(op, end, dim, is_start=False)
    else:
        if _is_far(end):  # onnxruntime reads this as "to the front", the standard as "nothing"
            return None
        # Backwards, a start before the front is moved onto the first element.
        first = dim if _is_far(start) else dims.maximum(_position(op, start, dim) + 1, 1)
        lows = [0] if _is_far(-end) else [_position(op, end, dim) + 1, 0]
        highs = [dim] if start == -1 else [first, dim]
    spans = [high if low == 0 else high - low for high in highs for low in lows]
    span = functools.reduce(functools.partial(_shorter, op), spans)
    if not all(map(op.is_nonnegative, spans)) and not op.is_nonnegative(span):
        span = dims.maximum(span, 0)
    if _is_far(abs(step)):
        return dims.minimum(span, 1)
    return span if abs(step) == 1 else dims.ceildiv(span, abs(step))


def _limits(op: Operation, index: Dim, dim: Dim, *, is_start: bool) -> list[Dim]:
    """The index from the front, and the edge of the axis if the index may lie beyond it."""
    position = _position(op, index, dim)
    is_inside = op.is_nonnegative(index if is_start else -index - 1)
    return [position] if is_inside else [0 if is_start else dim, position]


def _position(op: Operation, index: Dim, dim: Dim) -> Dim:
    if op.is_nonnegative(index):
        return index
    if op.is_nonnegative(-index - 1):
        return index + dim
    return index + dim * dims.minimum(dims.maximum(-index, 0), 1)


def _shorter(op: Operation, first: Dim, second: Dim) -> Dim:
    if op.is_nonnegative(second - first):
        return first
    return second if op.is_nonnegative(first - second) else dims.minimum(first, second)


def _is_far(index: Dim) -> bool:
    return isinstance(index, int) and index >= _BEYOND_ANY_DIM
