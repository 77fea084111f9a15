"""Tensors over an image that repeat themselves, but for their edges."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.passes.sizes.generators.arrangement import Take
from onnx_mend.passes.sizes.generators.content import Content, first_slice, is_close
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.generators.terms import (
    Array,
    Constant,
    Index,
    Term,
    maximum,
    minimum,
    term,
)
from onnx_mend.passes.sizes.origins import layout

_WIDEST_BORDER = 8
_SMALLEST_INTERIOR = 3
_FEWEST_EVIDENT_PERIODS = 3  # two halves that are alike may be halves at every size
_MASKED_SCORE = -50  # Swin adds -100 to the scores that it masks


def pool_coverage(content: Content) -> Iterator[Program]:
    """How much of each window of a pool lies on the image and not on its padding."""
    windows, rank = content.context.windows, content.array.ndim
    if not windows or not content.is_real or -min(windows) > rank:
        return
    counts = []
    for offset, window in windows.items():
        start = content.index(rank + offset) * window.stride - window.pad_before
        counts.append(minimum(start + window.kernel, window.length) - maximum(start, 0))
    cells = functools.reduce(Term.__mul__, counts)
    sampled = cells.evaluate(content.context.at)
    if sampled.size == content.array.size and sampled.all():
        most = int(sampled.max())
        yield Program(cells * (content.values.max() / most), Kind.COVERAGE)
        yield Program(term(content.values.min() * most) / cells, Kind.COVERAGE)


def shift_mask(content: Content) -> Iterator[Program]:
    """After a cyclic shift, only the last row and the last column of windows mask any pair."""
    array, axes = content.array, list(content.lengths)
    is_pairs = array.ndim - max(axes) > 2 and 1 < array.shape[-1] <= array.shape[-2]
    if not is_pairs or not content.is_over_image:
        return
    values, first = content.values, first_slice(content.values, axes)
    is_masked = values - first <= _MASKED_SCORE if content.is_real else values != first
    # With fewer keys than queries, each key stands for a few cells that were merged.
    is_merged = array.shape[-1] < array.shape[-2] and content.is_real
    is_mutual = is_merged or np.array_equal(is_masked, np.swapaxes(is_masked, -1, -2))
    if is_mutual and (is_masked | (values == first)).all():
        yield Program(_stretched(content, dict.fromkeys(axes, (0, 1))), Kind.SHIFT_MASK)


def border(content: Content) -> Iterator[Program]:
    """The same in the interior, with a narrow border that keeps its width."""
    widths = {axis: _border_widths(content.array, axis) for axis in content.lengths}
    for axis, (before, after) in widths.items():
        interior = content.array.shape[axis] - before - after
        if max(before, after) > _WIDEST_BORDER or interior < max(
            _SMALLEST_INTERIOR, before + after
        ):
            return
    if content.is_over_image:
        # What a stride leaves over may be what made the border.
        limits = (c for n in content.lengths.values() for c in content.context.same_remainders(n))
        yield Program(_stretched(content, widths), Kind.BORDER, limits=tuple(limits))


def periodic(content: Content) -> Iterator[Program]:
    """One tile, repeated along each axis."""
    periods = {axis: _period(content.array, axis) for axis in content.lengths}
    if not all(periods.values()) or not content.is_over_image:
        return
    tile = content.array[tuple(slice(periods.get(axis)) for axis in range(content.array.ndim))]
    tiled: Term = Constant(tile)
    for axis, period in periods.items():
        tiled = Take(tiled, axis, Index(content.shape[axis]) % period)
    repeats = min(content.array.shape[axis] // period for axis, period in periods.items())
    yield Program(tiled, Kind.PERIODIC, is_evident=repeats >= _FEWEST_EVIDENT_PERIODS)


def in_phase(program: Program, content: Content, axis: int) -> Program:
    """A pattern may run on from one part or row of an axis into the next, or start anew in each."""
    period = _period(content.array, axis) if program.kind == Kind.PERIODIC else 0
    if not period:
        return program
    parts, factors = layout.parts_of(content.shape[axis]), layout.factors_of(content.shape[axis])
    rows = (dims.product(factors[place:]) for place in range(1, len(factors)))
    rests = (it % period for it in (*parts[:-1], *rows))
    limits = (Limit(it, "==", content.context.at(it)) for it in rests if not isinstance(it, int))
    return replace(program, limits=(*program.limits, *limits))


def _border_widths(array: Array, axis: int) -> tuple[int, int]:
    rows = np.moveaxis(array, axis, 0)
    middle = len(rows) // 2
    differs = (rows != rows[middle]).reshape(len(rows), -1).any(axis=1)
    before, after = np.flatnonzero(differs[:middle]), np.flatnonzero(differs[middle:])
    return int(before.max(initial=-1)) + 1, len(rows) - middle - int(
        after.min(initial=len(rows) - middle)
    )


def _stretched(content: Content, widths: dict[int, tuple[int, int]]) -> Term:
    """Keeps the borders and one row of the interior, and repeats that row."""
    array = content.array
    for axis, (before, after) in widths.items():
        array = array.take([*range(before + 1), *range(-after, 0)], axis)
    result: Term = Constant(array)
    for axis, (before, after) in widths.items():
        index = Index(content.shape[axis])
        inside = minimum(index, before) if before else term(0)
        result = Take(result, axis, maximum(index - (index.length - 1 - after), 0) + inside)
    return result


def _period(array: Array, axis: int) -> int:
    """The shortest period of which the axis holds two, or 0."""
    rows = np.moveaxis(array, axis, 0)
    returns = (count for count in range(2, len(rows) // 2 + 1) if is_close(rows[count], rows[0]))
    return next((count for count in returns if is_close(rows[count:], rows[:-count])), 0)
