"""A table that follows no formula still serves the lengths up to its own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import SCALED_TABLE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.generators.arrangement import Cut
from onnx_mend.passes.sizes.generators.content import MASK_FILL, Content, precision
from onnx_mend.passes.sizes.generators.numbers import is_short
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant
from onnx_mend.passes.sizes.generators.terms import Array, Constant

FEWEST_TELLING_ROWS = 6
_LEAST_ROUGHNESS = 1.25  # second differences over first ones, which for noise is the root of 3
_MOST_REPEATS = 0.1
_MIRROR_ERROR = _SUM_ERROR = 1e-3


def why_not_cut(content: Content) -> str | None:
    """Why the first rows of the table are not the table for a smaller size."""
    lengths, context = content.lengths.values(), content.context
    # Along one side of an image, only rows of features are positions. Single numbers are a profile.
    is_rows = len(lengths) == 1 and sum(size > 1 for size in content.array.shape) == 2
    if not is_rows and any(map(context.is_image, lengths)):
        return "it is a table for one image size"
    if context.cache_lengths:
        return "it is a table for one length of the cache"
    for length in lengths:
        if len(dims.symbols_of(length)) > 1 and _half(content, length) is None:
            kind = "one image size" if context.is_image(length) else f"one size of {length}"
            return f"it is a table for {kind}"
    return None


def cut(content: Content) -> Iterator[Program]:
    """The table's first rows, or its middle ones if it holds relative positions."""
    if why_not_cut(content):
        return
    starts, limits = [], []
    for axis, length in content.lengths.items():
        half = _half(content, length)
        bounded = length if half is None else half
        starts.append((axis, 0 if half is None else content.context.at(half) - half))
        limits.append(Limit(bounded, "<=", content.context.at(bounded)))
    rows = Cut(Constant(content.array), content.shape, tuple(starts))
    yield Program(rows, Kind.TABLE, reach=tuple(limits))


def first_rows(content: Content) -> Iterator[Program]:
    """A table over a flattened grid, of which some sources take a row for each patch there is."""
    if content.context.is_source or len(content.lengths) != 1 or not content.is_over_image:
        return
    ((axis, length),) = content.lengths.items()
    if content.is_real and len(dims.symbols_of(length)) > 1:
        rows = Cut(Constant(content.array), content.shape, ((axis, 0),))
        reach = (Limit(length, "<=", content.context.at(length)),)
        yield Program(rows, Kind.TABLE, Variant.FIRST_ROWS, is_evident=False, reach=reach)


def signs_of_scaling(content: Content, formulas: Sequence[Program]) -> tuple[Doubt, ...]:
    """Learned rows are noise, and know nothing of the table's length. Computed ones may."""
    if content.array.dtype.kind in "OSUc":
        return ()
    array, axes = content.array, tuple(content.lengths)
    # Axial attention resamples its rows of positions to each side.
    if content.is_over_image and not formulas and not content.context.is_source:
        return (Doubt(SCALED_TABLE),)
    # `distance % n` and `n - distance` hold the length itself.
    if len(axes) == 2 and np.array_equal(np.roll(array, 1, axes), array):
        return (Doubt(SCALED_TABLE),)
    if content.dtype.is_integer() and content.is_by_distance:  # a bucket for each distance
        is_counted = array.flat[0] in (array.shape[axis] for axis in axes)
        return (Doubt(SCALED_TABLE),) if is_counted else ()
    values = np.where(abs(content.values) < MASK_FILL, content.values, 0)  # without a mask
    counted = (a for a, length in content.lengths.items() if _half(content, length) is None)
    lines = [np.moveaxis(values, a, 0) for a in counted if values.shape[a] >= FEWEST_TELLING_ROWS]
    if any(map(_is_mirrored, lines)) and content.is_real:
        return (Doubt(SCALED_TABLE, is_as_likely=not formulas),)
    doubt = Doubt(SCALED_TABLE)
    if not formulas:
        is_mask = content.is_pairwise and len(np.unique(content.array)) <= 2
        is_made = is_mask or any(is_smooth(it) or _is_normalised(it) for it in lines)
        return (doubt,) if is_made else ()
    is_tied = bool(lines) and any(doubt in it.doubts for it in formulas)
    return (doubt,) if is_tied or _follows_length(content, values, lines) else ()


def _is_mirrored(rows: Array) -> bool:
    """A window, or a basis of waves, is alike on both sides of its middle."""
    sizes = abs(rows)
    error = _MIRROR_ERROR * sizes.max()
    parts = (part for part in (sizes, sizes[1:]) if np.ptp(part, axis=0).max() > 2 * error)
    return any(np.allclose(part, part[::-1], rtol=0, atol=error) for part in parts)


def is_smooth(rows: Array) -> bool:
    """Whether the rows repeat, or bend too little to be noise."""
    steps = np.diff(rows, axis=0)
    repeats = ~steps.reshape(len(steps), -1).any(axis=1)
    return repeats.mean() > _MOST_REPEATS or bool(
        abs(np.diff(steps, axis=0)).mean() < _LEAST_ROUGHNESS * abs(steps).mean()
    )


def _is_normalised(rows: Array) -> bool:
    """Whether each column was centred over all its rows, or divided by their norm or their sum.

    A later factor, such as the gate of a head, leaves the columns of that head with equal sums.
    """
    sums, norms = rows.sum(axis=0), np.sqrt((rows.astype(np.float64) ** 2).sum(axis=0))
    is_centred = (abs(sums) <= _SUM_ERROR * norms).all()
    axes = (axis for axis, size in enumerate(sums.shape) if size >= FEWEST_TELLING_ROWS)
    is_level = any((np.ptp(sums, axis) <= _SUM_ERROR * norms.max(axis)).all() for axis in axes)
    return bool(is_centred or is_level or np.allclose(norms, 1, rtol=_SUM_ERROR, atol=0))


def _follows_length(content: Content, values: Array, lines: Sequence[Array]) -> bool:
    """Whether a bias over pairs is a distance that was divided by the length, or wraps round."""
    if not content.is_real or not content.is_pairwise:
        return False
    count = max(content.array.shape[axis] for axis in content.lengths)
    reach = float(abs(values).max())
    slope = reach / max(count - 1, 1)
    is_chosen = not slope or math.log2(slope).is_integer() or is_short(slope, 2)
    is_span = np.isclose(reach, [1, 1 - 1 / count], max(precision(content.array), 1e-5)).any() or (
        not is_chosen and (is_short(reach, 2) or is_short(slope * count, 2))
    )
    return bool(is_span) or any(_is_mirrored(rows[..., 0]) for rows in lines[:1])


def _half(content: Content, length: Dim) -> Dim | None:
    """The n of a table of relative positions from 1-n to n-1."""
    if length in content.context.step_counts:
        return None
    half = dims.divide_exactly(length + 1, 2)
    if half is None and length in content.context.relative_lengths:
        return dims.divide_exactly(length, 2)
    return half
