"""Tensors that are linear in their indices: positions, coordinate grids, anchors and ALiBi."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import FIXED_OFFSET
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.generators.coefficients import ramp_holds_a_size, with_size_in_doubt
from onnx_mend.passes.sizes.generators.content import (
    Content,
    Context,
    first_slice,
    is_close,
    precision,
)
from onnx_mend.passes.sizes.generators.coordinates import Coordinate, origins
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant, combine, doubted
from onnx_mend.passes.sizes.generators.tables import cut
from onnx_mend.passes.sizes.generators.terms import Array, apply, less, term, total, where
from onnx_mend.passes.sizes.thresholds import LARGEST_DENOMINATOR, SMALLEST_TELLING_SIZE

_VALID_MARGIN = 0.01  # detectors drop the anchors that lie this near to the image's edge


@dataclass(frozen=True)
class Slopes:
    """`base + steps[axis] * index`, summed over axes. Each array spans the static axes."""

    base: Array
    steps: dict[int, Array]


def measure(array: Array, axes: list[int]) -> Slopes | None:
    """The array as a linear function of its indices along these axes, if it is one."""
    is_integer = array.dtype.kind in "iu"
    values = array.astype(np.int64 if is_integer else np.float64)
    if array.dtype.kind == "b" or not values.size or not np.isfinite(values).all():
        return None
    base = predicted = first_slice(values, axes)
    steps = {}
    for axis in axes:
        count = array.shape[axis]
        rise = first_slice(values, set(axes) - {axis}).take([-1], axis) - base
        step = rise // max(count - 1, 1) if is_integer else rise / max(count - 1, 1)
        if count < 3 and (2 * step % 1).any():  # any two rows lie on a line
            return None
        predicted = predicted + step * np.arange(count).reshape(-1, *[1] * (array.ndim - 1 - axis))
        if step.any():
            steps[axis] = step
    return Slopes(base, steps) if is_close(array, predicted) else None


def linear(content: Content) -> list[Program]:
    """A sum of coordinates, each with its own factor for each channel."""
    slopes = measure(content.array, list(content.lengths))
    if slopes is None or not slopes.steps:
        return []
    base, parts = slopes.base, []
    for axis, step in slopes.steps.items():
        readings, base = _ramp(content, axis, step, base)
        parts.append(readings)
    rest = base if base.any() or base.size > 1 else 0
    programs = combine(parts, lambda ramps: total(ramps) + rest)
    programs = [replace(p, limits=p.limits + _same_ratio(content, slopes)) for p in programs]
    is_tied = bool((base != slopes.base).any()) and abs(slopes.base).max() > 1
    if not is_tied and _may_be_clipped(content):
        return [replace(program, kind=Kind.CONTINUED) for program in doubted(programs)]
    if is_tied and _is_pairs(content) and not content.is_real:
        # `distance + n - 1` looks up a table, whose middle stays where it is unless it is rebuilt.
        programs = [replace(it, doubts=(*it.doubts, Doubt(FIXED_OFFSET))) for it in programs]
        programs += doubted(cut(content))
    is_fixed = programs[0].reading == Variant.FIXED_STEP
    # A normalised step is explained by the length already, so only its channels' ratios count.
    steps = (it if is_fixed else it / abs(it).max() for it in slopes.steps.values())
    is_placed = _runs_on_across_rows(content, slopes) or _starts_inside(content, slopes, base)
    if is_placed or ramp_holds_a_size(content, base, steps):
        programs = with_size_in_doubt(programs)
    is_normalised = not is_fixed and content.is_real
    if _is_relative_grid(content):
        within = tuple(Limit(n, "<=", content.context.at(n)) for n in content.lengths.values())
        return doubted(replace(program, limits=within) for program in programs[:1])
    return doubted(programs) if is_normalised and may_be_shares(base, content.context) else programs


def logits(content: Content) -> Iterator[Program]:
    """A detection transformer's anchors: the logits of cell centres, or a fill near the edge."""
    if not content.is_real or not content.is_over_image or len(content.lengths) != 2:
        return
    cell = tuple(_middle(content, axis) for axis in range(content.array.ndim))
    middle = content.values[cell]
    centres = {axis: (content.index(axis) + 0.5) / n for axis, n in content.lengths.items()}
    grid = term(middle)
    for axis, centre in centres.items():
        neighbour = np.roll(content.values, 1, axis)[cell]
        grid = where(neighbour != middle, apply("Log", centre / (term(1) - centre)), grid)
    margins = [apply("Abs", centre - 0.5) for centre in centres.values()]
    is_valid = apply("And", *(less(margin, 0.5 - _VALID_MARGIN) for margin in margins))
    if not is_valid.evaluate(content.context.at).all():
        grid = where(is_valid, grid, content.values.flat[0])
    limits = (limit for n in content.lengths.values() for limit in _same_margin(content, n))
    yield Program(grid, Kind.LINEAR, Variant.LOGITS, limits=tuple(limits), error=1e-5)


def _middle(content: Content, axis: int) -> slice:
    count = content.array.shape[axis]
    return slice(count // 2, count // 2 + 1) if axis in content.lengths else slice(None)


def _same_margin(content: Content, length: Dim) -> list[Limit]:
    """The mask of valid anchors is another tensor, or is gone: as many cells must stay invalid."""
    period = round(1 / _VALID_MARGIN)
    fewest = (content.context.at(length) + period // 2) // period * period - period // 2
    most = Limit(length, "<=", fewest + period - 1)
    return [most, Limit(length, ">=", fewest)] if fewest > 0 else [most]


def _ramp(content: Content, axis: int, step: Array, base: Array) -> tuple[list[Program], Array]:
    """The readings of one axis's share, and what is left of the base."""
    found = [
        o
        for o in origins(content.shape[axis], content.context)
        if _starts_at(content, o, step, base)
    ]
    origin = found[0] if found else 0
    unit = float(abs(step).max())
    count = content.array.shape[axis]
    reach = float(abs(content.values).max()) / (unit * (count - 1))
    tolerance = 2 * max(precision(content.array), 1e-6) * max(reach, 1)
    coordinate = Coordinate(content, axis, origin, unit, tolerance if content.is_real else 0)
    readings = _as_stride(content, axis, origin, unit) or coordinate.readings()
    factors = step / unit
    if not content.is_real and (factors % 1).any():
        readings, factors = replace(coordinate, step=1).readings(), step
    elif np.allclose(factors, factors.round(), rtol=0, atol=1e-6):
        factors = factors.round().astype(np.int64)
    if not found and readings[0].reading != Variant.FIXED_STEP and content.is_real:
        readings = doubted(readings)
    offsets = base[step != 0] / step[step != 0]
    if not found and (shifted := _after_cache(coordinate)):
        readings = doubted([*shifted, *readings])
    elif not found and len(content.lengths) == 1 and starts_far_in(content, axis, offsets):
        readings = with_size_in_doubt(readings)
    limits = _agreed_sizes(coordinate, readings[0], found)
    scaled = [replace(p, term=p.term * factors, limits=p.limits + limits) for p in readings]
    return scaled, np.where(step != 0, 0, base) if found else base


def starts_far_in(content: Content, axis: int, offsets: Array) -> bool:
    """Whether it may start at a length, as `arange(n) - n // 3` and `arange(m, m + n)` do."""
    offsets, count = abs(offsets), content.array.shape[axis]
    is_whole = np.isclose(offsets, offsets.round(), 1e-5, 0)
    is_late = (is_whole & (offsets >= SMALLEST_TELLING_SIZE)).all()
    if is_late and content.context.may_follow_another(content.shape[axis]):
        return True
    least = max(SMALLEST_TELLING_SIZE, count // LARGEST_DENOMINATOR)
    is_far = (least <= offsets) & (offsets <= 2 * count)
    # Where some channels have a phase too, the others still start at a whole step.
    return bool(is_far.all() or (is_far & is_whole).any())


def _after_cache(coordinate: Coordinate) -> list[Program]:
    """Along the new steps, a start that nothing explains may hold the cache's length."""
    context, length = coordinate.content.context, coordinate.length
    pasts = context.caches_before(length) if length == context.new_steps else []
    moved = (replace(coordinate, origin=2 * (past - context.at(past))) for past in pasts[:1])
    return [replace(it.readings()[0], reading=Variant.AFTER_CACHE) for it in moved]


def _starts_at(content: Content, origin: Dim, step: Array, base: Array) -> bool:
    if not content.is_real and dims.divide_exactly(origin, 2) is None:
        return False
    moving = step != 0
    error = 4 * precision(content.array) * abs(content.values).max() if content.is_real else 0
    return bool((abs(base[moving] - step[moving] * content.context.at(origin) / 2) <= error).all())


def _as_stride(content: Content, axis: int, origin: Dim, unit: float) -> list[Program]:
    """An integer step that is the length of a row, as in `i*width + j`."""
    if content.is_real or unit <= 1:
        return []
    context, own = content.context, content.shape[axis]
    inner = [dim for other, dim in reversed(content.lengths.items()) if other != axis]
    flat = [dims.product(it[it.index(own) + 1 :]) for it in context.axes if own in it][::-1]
    others = [it for it in map(dims.product, context.axes) if context.at(it) > 2]
    # The rows of a batch lie one whole row apart. Elsewhere a step may equal a dim by chance.
    is_batch = own in context.batches
    alike = [it for it in others if not is_batch or not dims.symbols_of(own) & dims.symbols_of(it)]
    index = content.index(axis) + origin // 2
    fixed = Program(index * int(unit), Kind.LINEAR, Variant.FIXED_STEP, is_evident=False)
    for rows, is_shown in ((inner, True), (flat, True), (alike, is_batch)):
        equal = [it for it in rows if not isinstance(it, int) and it != own]
        equal = [it for it in equal if context.at(it) == unit]
        if equal:
            is_alone = rows is inner or all(context.agree(it, equal[0]) for it in equal)
            row = Program(index * equal[0], Kind.LINEAR, Variant.ROW_LENGTH, is_shown and is_alone)
            return [row, fixed]
    return [fixed] if is_batch and any(unit % context.at(it) == 0 for it in alike) else []


def _agreed_sizes(coordinate: Coordinate, best: Program, found: list[Dim]) -> tuple[Limit, ...]:
    """The sizes at which the best reading agrees with those that the sample cannot tell from it."""
    context, length = coordinate.content.context, coordinate.length
    is_fixed = best.reading == Variant.FIXED_STEP
    if is_fixed and coordinate.is_centred and len(found) > 1:  # n/2, or n//2
        return (Limit(length % 2, "==", context.at(length) % 2),)
    # Between corners in pixels, or centres as shares of the image, a step may be the stride or the
    # image's size over the map's.
    is_centre = coordinate.origin == 1
    is_anchor = coordinate.step > 1 and not is_centre if is_fixed else is_centre
    return context.same_remainders(length) if is_anchor and context.is_image(length) else ()


def _same_ratio(content: Content, slopes: Slopes) -> tuple[Limit, ...]:
    """Distances between a map and a pooled one count in the ratio of their sides."""
    if len(slopes.steps) != 2 or not content.is_pairwise:
        return ()
    first, second = (
        content.shape[axis] * int(abs(step).max()) for axis, step in slopes.steps.items()
    )
    is_ratio = first != second and content.context.at(first) == content.context.at(second) > 0
    return (Limit(first, "==", second),) if is_ratio and content.is_over_image else ()


def _runs_on_across_rows(content: Content, slopes: Slopes) -> bool:
    """Whether one step along an axis is a whole row of another, as in `arange(h*w).view(h, w)`."""
    return content.is_real and any(
        (np.isclose(outer, inner * content.array.shape[axis], 1e-4, 0) & (inner != 0)).any()
        for (_, outer), (axis, inner) in itertools.permutations(slopes.steps.items(), 2)
    )


def _starts_inside(content: Content, slopes: Slopes, offsets: Array) -> bool:
    """Whether a sum of a grid's coordinates has a large offset, as it has from the centre."""
    is_sum = sum(step != 0 for step in slopes.steps.values()) > 1
    is_grid = content.is_over_image and not content.is_pairwise
    return is_grid and bool((is_sum & (abs(offsets) >= SMALLEST_TELLING_SIZE)).any())


def _is_pairs(content: Content) -> bool:
    return len(set(content.lengths.values())) < len(content.lengths)


def _may_be_clipped(content: Content) -> bool:
    """Relative positions are clipped or bucketed, which a short sample may not show."""
    is_steps = all(map(content.context.is_sequence, content.lengths.values()))
    return _is_pairs(content) and is_steps and not content.context.is_source


def _is_relative_grid(content: Content) -> bool:
    """Offsets between all cells of a grid index a table that is laid out for one grid."""
    return content.is_over_image and content.is_pairwise and len(content.lengths) > 2


def may_be_shares(numbers: Array, context: Context) -> bool:
    """Whether any of the numbers may be pixels over a side of the image, as 16/640 is."""
    shares = numbers[(abs(numbers) < 1) & (4 * numbers % 1 != 0)]
    sides = (context.at(dim) for dim in context.input_dims if context.is_image(dim))
    return any(
        np.allclose(shares * side, (shares * side).round(), rtol=2e-3, atol=side * context.rounding)
        for side in sides
        if side > 1 and shares.size
    )
