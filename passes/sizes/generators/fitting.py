"""Finds every program that reproduces a tensor: takes its shape apart, then asks each family."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.generators import (
    borders,
    buckets,
    distances,
    linear,
    resampling,
    steps,
    tables,
    waves,
)
from onnx_mend.passes.sizes.generators.arrangement import Concat, Expand, Reshape
from onnx_mend.passes.sizes.generators.coefficients import (
    holds_a_count,
    levels_hold_a_size,
    with_size_in_doubt,
)
from onnx_mend.passes.sizes.generators.content import (
    Content,
    Context,
    first_slice,
    is_close,
    is_uniform,
    precision,
    with_axis,
)
from onnx_mend.passes.sizes.generators.programs import (
    Kind,
    Program,
    Variant,
    combine,
    doubted,
    ranked,
)
from onnx_mend.passes.sizes.generators.terms import Array, Constant, cast, term
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

Family = Callable[[Content], Iterable[Program]]
"""Proposes programs for content that varies along every dynamic axis. It need not check them."""

FORMULAS: tuple[Family, ...] = (
    distances.band,
    steps.plain_distances,
    linear.linear,
    linear.logits,
    distances.masked_bias,
    distances.by_distance,
    buckets.numbers,
    buckets.values,
    steps.for_fixed_steps,
    distances.city_blocks,
    borders.pool_coverage,
    borders.shift_mask,
    borders.border,
    waves.waves,
    waves.fourier_features,
    borders.periodic,
    resampling.upsampled,
)
FALLBACKS: tuple[Family, ...] = (tables.cut, steps.latest, resampling.interpolated)
"""For content that no formula evidently explains."""
_ACROSS_PARTS: tuple[Family, ...] = (linear.linear, waves.waves)
_MASKS = (Kind.BAND, Kind.BORDER, Kind.PERIODIC)


def fit(array: Array, shape: Sequence[Dim], context: Context) -> list[Program]:
    """The distinct programs that give every entry of `array` at the sample, the best first."""
    return _fit(Content(array, tuple(shape), context))


def _fit(content: Content) -> list[Program]:
    if not content.lengths:
        return [Program(Constant(content.array), Kind.UNCHANGED)]
    array = content.array
    same = [axis for axis in range(array.ndim) if is_uniform(array, axis)]
    shape = tuple(1 if axis in same else dim for axis, dim in enumerate(content.shape))
    core = Content(first_slice(array, same), shape, content.context)
    programs = _varying(core) if core.lengths else _uniform(core)
    if not core.lengths and (window := distances.unseen_band(content)):
        programs = [replace(it, doubts=(*it.doubts, *window)) for it in programs]
    if _sums_to_one(content) or (not core.lengths and _is_over_anchors(content)):
        programs = doubted(programs)
    return [_with_shape(program, content) for program in programs]


def _sums_to_one(content: Content) -> bool:
    """Whether the entries are weights that were divided by their sum along a dynamic axis."""
    array = content.array
    if not content.is_real or not array.size or not 0 < array.flat[0] < 1 or array.min() <= 0:
        return False
    axes = (axis for axis in content.lengths if array.shape[axis] >= SMALLEST_TELLING_SIZE)
    return any(np.allclose(content.values.sum(axis), 1, 4 * precision(array), 0) for axis in axes)


def _is_over_anchors(content: Content) -> bool:
    """Whether a fill may be the sizes of a detector's boxes, as shares of the image."""
    context, shape = content.context, content.shape
    is_list = len(shape) > 1 and shape[-1] in (2, 4) and context.is_image(shape[-2])
    is_cells = is_list and len(dims.symbols_of(shape[-2])) > 1
    return (
        is_cells and content.is_real and linear.may_be_shares(content.values[..., :1, :], context)
    )


def _with_shape(program: Program, content: Content) -> Program:
    is_whole = program.term.evaluate(content.context.at).shape == content.array.shape
    has_units = any(content.context.at(dim) == 1 for dim in content.lengths.values())
    if is_whole and not has_units:
        return program
    return program.then(lambda core: Expand(core, content.shape))


def _uniform(core: Content) -> list[Program]:
    """An integer that equals an input dim, as in a batch of lengths, is taken for that dim."""
    kept = Program(Constant(core.array), Kind.UNIFORM)
    if levels_hold_a_size(core):
        return with_size_in_doubt([kept])
    if core.array.size != 1 or not core.dtype.is_integer() or core.array.item() <= 2:
        return [kept]
    equal = [dim for dim in core.context.input_dims if core.context.at(dim) == core.array.item()]
    return [*(Program(cast(term(dim), core.dtype), Kind.LENGTH, str(dim)) for dim in equal), kept]


def _varying(content: Content) -> list[Program]:
    for axis, dim in content.lengths.items():
        is_merged = len(layout.factors_of(dim)) > 1
        is_joined = len(layout.parts_of(dim)) > 1 and not _is_one_sequence(dim, content.context)
        if is_merged or is_joined:
            apart = functools.partial(_unflattened if is_merged else _by_parts, content, axis)
            found = _else(_ask(_ACROSS_PARTS, content), apart)
            found = [borders.in_phase(it, content, axis) for it in found]
            return _else(found, lambda: _ask([tables.first_rows], content))
    formulas = _ask(FORMULAS, content) or _after_fixed_steps(content)
    if formulas and formulas[0].kind in _MASKS and levels_hold_a_size(content):
        formulas = with_size_in_doubt(formulas)
    # A table's first rows are right only if the formula behind it ignores the length.
    may_be_cut = all(program.kind == Kind.CONTINUED for program in formulas)

    def fallbacks() -> list[Program]:
        context = content.context
        totals = [past + context.new_steps for past in context.cache_lengths]
        found = [*_ask(FALLBACKS, content), *steps.within_the_sample(formulas, totals, context)]
        doubts = (*tables.signs_of_scaling(content, formulas), *distances.table_corner(content))
        found = [replace(it, doubts=doubts) if it.kind == Kind.TABLE else it for it in found]
        return found if may_be_cut else doubted(found)

    return _else(formulas, fallbacks)


def _after_fixed_steps(content: Content) -> list[Program]:
    """A bias may follow its formula only after a few learned keys."""
    for axis, dim in content.lengths.items():
        first, *others = layout.parts_of(dim)
        if isinstance(first, int) and len(others) == 1 and content.is_pairwise:
            return [it for it in _by_parts(content, axis) if it.kind == Kind.CONTINUED]
    return []


def _else(programs: list[Program], others: Callable[[], list[Program]]) -> list[Program]:
    return programs if programs and programs[0].is_evident else ranked([*programs, *others()])


def _ask(families: Iterable[Family], content: Content) -> list[Program]:
    if content.array.dtype.kind in "OSUc":
        families = [family for family in families if family is tables.cut]
    typed = functools.partial(cast, dtype=content.dtype)
    proposed = (program.then(typed) for family in families for program in family(content))
    return ranked(program for program in proposed if _reproduces(program, content))


def _reproduces(program: Program, content: Content) -> bool:
    made = program.term.evaluate(content.context.at)
    return is_close(content.array, made, error=program.error)


def _is_one_sequence(dim: Dim, context: Context) -> bool:
    growing = [part for part in layout.parts_of(dim) if not isinstance(part, int)]
    has_cache = not set(growing).isdisjoint(context.cache_lengths)
    is_alone = len(growing) == len(dims.symbols_of(dim)) == 1
    return context.is_sequence(dim) and (has_cache or is_alone)


def _unflattened(content: Content, axis: int) -> list[Program]:
    """A grid may have been flattened column by column, although its reader goes row by row."""
    factors = layout.factors_of(content.shape[axis])
    programs = _in_order(content, axis, factors)
    sides = [place for place, factor in enumerate(factors) if content.context.is_image(factor)]
    if len(sides) != 2:
        return programs
    swapped = list(factors)
    swapped[sides[0]], swapped[sides[1]] = factors[sides[1]], factors[sides[0]]
    found = [p for p in _in_order(content, axis, swapped) if p.kind in (Kind.LINEAR, Kind.WAVE)]
    transposed = [replace(program, reading=Variant.TRANSPOSED) for program in found[:1]]
    if any(program.kind < Kind.TABLE for program in programs):
        return ranked([*programs[:1], *doubted(transposed), *programs[1:]])
    return ranked([*transposed, *programs])


def _in_order(content: Content, axis: int, factors: Sequence[Dim]) -> list[Program]:
    shape = with_axis(content.shape, axis, *factors)
    array = content.array.reshape([content.context.at(dim) for dim in shape])
    varying = [f for place, f in enumerate(factors) if not is_uniform(array, axis + place)]
    # The first rows of a table over a flattened grid are no smaller grid.
    may_be_cut = all(isinstance(factor, int) for factor in varying[1:])
    return [
        program.then(lambda grid: Reshape(grid, content.shape))
        for program in _fit(Content(array, shape, content.context))
        if may_be_cut or program.kind != Kind.TABLE
    ]


def _by_parts(content: Content, axis: int) -> list[Program]:
    parts = layout.parts_of(content.shape[axis])
    ends = np.cumsum([content.context.at(part) for part in parts])
    pieces = [
        Content(piece, with_axis(content.shape, axis, part), content.context)
        for piece, part in zip(np.split(content.array, ends[:-1], axis), parts)
    ]
    fits = [_fit(piece) for piece in pieces]
    # A table over joined sequences may as well run on from one into the next.
    formulas = [[program for program in found if program.kind != Kind.TABLE] for found in fits]
    joined = combine(formulas, lambda terms: Concat(tuple(terms), axis))
    is_sized = any(not it.lengths and holds_a_count(it.array, parts, it.context) for it in pieces)
    return with_size_in_doubt(joined) if is_sized else joined
