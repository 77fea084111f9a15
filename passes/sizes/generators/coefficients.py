"""A formula keeps the numbers that it measured at the sample, and any of them may hold a size."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import VALUE_FROM_SIZE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.generators.content import MASK_FILL, Content, Context, precision
from onnx_mend.passes.sizes.generators.numbers import (
    GROWTHS,
    HALVES,
    MOST_SIDES,
    form_of,
    is_everyday,
    is_short,
)
from onnx_mend.passes.sizes.generators.programs import Program
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE


def with_size_in_doubt(programs: Iterable[Program]) -> list[Program]:
    """The programs, with the rival in which one of their numbers follows a size."""
    return [replace(it, doubts=(*it.doubts, Doubt(VALUE_FROM_SIZE))) for it in programs]


def levels_hold_a_size(content: Content) -> bool:
    """Whether one of the few values of a fill or a mask is odd, or is explained by a size."""
    levels = _few(content.array) if content.is_real else []
    rounding = precision(content.array)
    is_odd = any(
        abs(it) < MASK_FILL and not it.is_integer() and not is_short(it, 1, rounding)
        for it in levels
    )
    is_odd = is_odd and bool(_sizes(content)) and not content.context.rounding
    return is_odd or is_explained(levels, content)


def ramp_holds_a_size(content: Content, offsets: Array, steps: Iterable[Array]) -> bool:
    """Whether a size explains a channel that stays the same, or an offset or a step of another.

    Strides and half strides are powers of 2, as the sides of a map often are.
    """
    rises = [np.broadcast_to(it, offsets.shape) for it in steps]
    is_still = ~np.any(rises, axis=0)
    strides = _few(np.array(rises))
    still = [it for it in _few(offsets[is_still]) if it not in strides]
    moving = [*_few(offsets[~is_still]), *(strides if content.is_real else ())]
    telling = (it for it in moving if math.log2(it) % 1 and it not in range(SMALLEST_TELLING_SIZE))
    # Queries that end with their keys start at the difference of the two lengths.
    pairs = itertools.combinations(map(content.context.at, content.lengths.values()), 2)
    gaps = {abs(a - b) // parts for a, b in pairs for parts in (1, 2)}
    is_aligned = not content.is_over_image and not gaps.isdisjoint(_few(offsets))
    return is_aligned or is_explained([*still, *telling], content)


def holds_a_count(array: Array, lengths: Iterable[Dim], context: Context) -> bool:
    """Whether a few fixed entries count the others, as a token's place after all cells does."""
    counts = {context.at(it) for it in lengths if not isinstance(it, int)}
    is_numeric = array.dtype.kind in "fiu"
    return is_numeric and any(it in counts and it >= SMALLEST_TELLING_SIZE for it in _few(array))


def _few(array: Array) -> list[float]:
    """The distinct magnitudes that tell something. Among many, one meets a size by chance."""
    levels, counts = np.unique(abs(array.astype(np.float64)), return_counts=True)
    found = zip(map(float, levels), counts)
    times = {it: count for it, count in found if math.isfinite(it) and not is_everyday(it)}
    # Beside the coordinates along a static side, the value of a whole channel is frequent.
    least = MOST_SIDES * np.median(counts) if len(times) > MOST_SIDES else 0
    telling = [it for it, count in times.items() if count > least]
    return telling if len(telling) <= MOST_SIDES else []


def _sizes(content: Content) -> set[int]:
    lengths = set(content.lengths.values())
    found = map(content.context.at, (*content.context.input_dims, *lengths, dims.product(lengths)))
    return {size for size in found if size >= SMALLEST_TELLING_SIZE}


def is_explained(numbers: Iterable[float], content: Content) -> bool:
    """Whether any of the numbers is a plain function of a size, or a ratio of two."""
    rounding, forms, sizes = precision(content.array), (*GROWTHS, *HALVES), _sizes(content)
    sides = map(content.context.at, content.lengths.values())
    ratios = [a / b for a, b in itertools.permutations(sides, 2) if b and a % b and b % a]
    return any(
        any(form_of(number, size, rounding, forms) for size in sizes)
        or np.isclose(number, ratios, max(rounding, 1e-6), 0).any()
        for number in numbers
    )
