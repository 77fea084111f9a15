"""Tensors over pairs of steps that depend on their distance: masks, biases and buckets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import GROWING_BAND, LONGER_WINDOW, OTHER_CORNER
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.generators.content import MASK_FILL, Content, first_slice
from onnx_mend.passes.sizes.generators.linear import linear
from onnx_mend.passes.sizes.generators.numbers import is_share
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.generators.terms import (
    Array,
    Constant,
    Elementwise,
    Index,
    Term,
    apply,
    less,
    maximum,
    minimum,
    term,
    total,
    where,
)


def band(content: Content) -> Iterator[Program]:
    """One value where `low <= column - row <= high`, and another elsewhere."""
    array = content.array
    if len(content.lengths) != 2 or array.size != first_slice(array, _channels(content)).size:
        return
    inside = array.flat[-1]
    others = array[array != inside]
    mask = _within(content, array == inside) if others.size else None
    if mask is None:
        return
    if array.dtype == np.bool_:
        made = mask if inside else apply("Not", mask)
    elif inside == 1 and others[0] == 0:
        made = mask
    elif content.is_real:
        made = Elementwise("Where", (mask, Constant(inside), Constant(others[0])))
    else:
        made = where(mask, inside, others[0])
    doubts = (*_longer_window(content, array == inside), *_growing(content, array == inside))
    yield Program(made, Kind.BAND, doubts=(*doubts, *_other_corner(content)))


def table_corner(content: Content) -> tuple[Doubt, ...]:
    """The same doubt as a band's, for any table that is alike along each diagonal."""
    return _other_corner(content) if content.is_by_distance else ()


def _other_corner(content: Content) -> tuple[Doubt, ...]:
    """Between two sequences, a diagonal may start at their first steps or end at their last."""
    rows, columns = content.lengths.values()
    context = content.context
    if dims.symbols_of(rows) & dims.symbols_of(columns):
        return ()
    if context.cache_lengths:  # a mask may be longer than the keys, which then end before it does
        totals = (past + context.new_steps for past in context.cache_lengths)
        keys = [it for it in totals if context.at(it) == context.at(columns)]
        is_open = keys and not any(context.agree(it, columns) for it in keys)
        return (Doubt(OTHER_CORNER, (Limit(columns, "==", keys[0]),)),) if is_open else ()
    gap = context.at(columns - rows)
    return (Doubt(OTHER_CORNER, (Limit(columns, "==", rows + gap),)),)


def _growing(content: Content, is_inside: Array) -> tuple[Doubt, ...]:
    """The last query reaches back by a simple share of the keys."""
    rows, columns = content.lengths
    reach, keys = int(is_inside.take([-1], rows).sum()), is_inside.shape[columns]
    is_open = not content.context.cache_lengths and (
        is_share(reach, keys) or is_share(reach - 1, keys)
    )
    return (Doubt(GROWING_BAND),) if is_open else ()


def _longer_window(content: Content, is_inside: Array) -> tuple[Doubt, ...]:
    """Where the first key or the last is in reach of every query, the sample shows no end."""
    rows, columns = content.lengths
    corners = (is_inside.take(column, columns).take(-1 - column, rows) for column in (0, -1))
    return _window_past(content, columns) if any(corner.all() for corner in corners) else ()


def _window_past(content: Content, key_axis: int) -> tuple[Doubt, ...]:
    """A window that is longer than the sample cannot matter up to the sample's keys."""
    keys = content.shape[key_axis]
    return (Doubt(LONGER_WINDOW, (Limit(keys, "<=", content.context.at(keys)),)),)


def unseen_band(content: Content) -> tuple[Doubt, ...]:
    """A mask over queries and keys that hides nothing may have a window on both sides."""
    rank, context = len(content.shape), content.context
    is_pairs = set(content.lengths) >= {rank - 2, rank - 1} and content.is_pairwise
    if not is_pairs or not all(context.is_sequence(it) for it in content.shape[-2:]):
        return ()
    is_mask = context.at(content.shape[-1]) > 1 and content.array.flat[0] in (0, 1)
    return _window_past(content, -1) if is_mask else ()


def masked_bias(content: Content) -> Iterator[Program]:
    """A linear bias, as ALiBi's, with a causal mask filled in or added."""
    if len(content.lengths) != 2 or not content.is_real:
        return
    (rows, columns), values = content.lengths, content.values
    is_seen = first_slice(values, _channels(content)) > -MASK_FILL
    mask = _within(content, is_seen) if is_seen.flat[-1] and not is_seen.all() else None
    last_row, first_column = values.take([-1], rows), values.take([0], columns)
    if mask is None or min(last_row.min(), first_column.min()) <= -MASK_FILL:
        return
    bias = last_row + first_column - last_row.take([0], columns)
    fill = (values - bias).min()
    for program in linear(replace(content, array=bias.astype(content.array.dtype)))[:1]:
        yield _continued(where(mask, program.term, values.min()))
        yield _continued(program.term + where(mask, 0.0, fill))


def by_distance(content: Content) -> Iterator[Program]:
    """Linear on each side of the diagonal, up to a distance from which it may stay the same."""
    if not is_pairs_of_steps(content) or content.array.dtype == np.bool_:
        return
    rows, columns = content.lengths
    values = content.values if content.is_real else content.array.astype(np.int64)
    behind = np.flip(values.take([-1], rows), columns)
    ahead = np.delete(
        values.take([0], rows), range(values.shape[columns] - values.shape[rows]), columns
    )
    if not np.isfinite(values).all():
        return
    distance, result = distance_of(content), term(behind.take([0], columns))
    for side, steps in ((behind, distance * -1), (ahead, distance)):
        rises = np.diff(side, axis=columns)
        count = int(rises.any(axis=tuple(set(range(side.ndim)) - {columns})).sum())
        if count:
            rise = side.take([count], columns) - side.take([0], columns)
            reach = maximum(steps, 0)
            reach = reach if count == rises.shape[columns] else minimum(reach, count)
            result = result + reach * (rise / count if content.is_real else rise // count)
    yield _continued(result)


def city_blocks(content: Content) -> Iterator[Program]:
    """A bias between all cells of a grid that grows with their distance in rows and columns."""
    axes, values = list(content.lengths), content.values
    if len(axes) != 4 or not content.is_over_image or not np.isfinite(values).all():
        return
    base = first_slice(values, axes)
    steps = [first_slice(values, set(axes) - {own}).take([1], own) - base for own in axes[:2]]
    sides = [content.shape[axis] for axis in axes]
    # With a longer step for the rows, it numbers the offsets in a table that fits one grid.
    if sides[:2] == sides[2:] and np.allclose(steps[0], steps[1]):
        offsets = (content.index(own) - content.index(other) for own, other in zip(axes, axes[2:]))
        distance = total([apply("Abs", offset) for offset in offsets])
        yield Program(distance * steps[0] + base, Kind.LINEAR)


def distance_between(queries: Dim, keys: Dim) -> Term:
    """From a query to a key along the last two axes, where the last query is the last key."""
    return Index(keys) - Index(queries, 1) - (keys - queries)


def _continued(formula: Term, reading: str = "") -> Program:
    return Program(formula, Kind.CONTINUED, reading, is_evident=False)


def _channels(content: Content) -> list[int]:
    return [axis for axis in range(content.array.ndim) if axis not in content.lengths]


def is_pairs_of_steps(content: Content) -> bool:
    """Whether its two dynamic axes may be queries and keys."""
    counts = [content.array.shape[axis] for axis in content.lengths]
    is_steps = all(map(content.context.is_sequence, content.lengths.values()))
    return len(counts) == 2 and counts[0] <= counts[1] and is_steps


def distance_of(content: Content) -> Term:
    """From a query to a key, where the last query is the last key."""
    (row_axis, rows), (column_axis, columns) = content.lengths.items()
    return content.index(column_axis) - content.index(row_axis) - (columns - rows)


def _within(content: Content, is_inside: Array) -> Term | None:
    """The tightest band around these entries, if it leaves any out."""
    (row_axis, rows), (column_axis, columns) = content.lengths.items()
    distance = content.index(column_axis) - content.index(row_axis)
    distances = distance.evaluate(content.context.at).reshape(is_inside.shape)
    low, high = int(distances[is_inside].min()), int(distances[is_inside].max())
    # More keys than queries: the band follows the last query, unless it plainly follows the first.
    extra = 0 if high == 0 and content.context.at(columns - rows) > 0 else columns - rows
    shift = extra - content.context.at(extra)
    tests = [less(low + shift - 1, distance)] if low > distances.min() else []
    tests += [less(distance, high + shift + 1)] if high < distances.max() else []
    return apply("And", *tests) if len(tests) == 2 else next(iter(tests), None)
