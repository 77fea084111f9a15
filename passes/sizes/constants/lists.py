"""Lists of a fixed length whose entries follow a size, as `linspace(0, width, 8)` does."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import numpy as np
import onnx_ir as ir

from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.constants.number_signs import frozen_sizes_near, is_usual
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.parameters import is_learned
from onnx_mend.passes.sizes.generators.content import precision
from onnx_mend.passes.sizes.generators.numbers import (
    GROWTHS,
    LEAST_ROUNDING,
    MOST_SIDES,
    form_of,
    is_everyday,
    is_short,
)
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

_MOST_ENTRIES = 1024
_MOST_DIGITS = 3
_STRIDES = (2, 4, 8, 16, 32, 64)


def lists_a_size(walk: Walk, node: ir.Node, value: ir.Value) -> bool:
    """Whether a size explains a constant that is longer than a box, and that nobody learned."""
    count = math.prod(walk.fact(value).static_shape or ())
    is_list = MOST_SIDES < count <= _MOST_ENTRIES and not is_learned(value)
    array = walk.shared(contents_of).unrounded(value) if is_list else None
    if array is None or array.dtype.kind not in "fi" or not np.isfinite(array).all():
        return False
    levels, rounding = np.unique(array).astype(float), max(precision(array), LEAST_ROUNDING)
    # `arange(k) / k` is explained by its own length.
    own = (*array.shape, len(levels) - 1, len(levels), len(levels) + 1)
    near = frozen_sizes_near(walk, node)
    sizes = [it for it in near if it >= SMALLEST_TELLING_SIZE and it not in own]
    numbers = [it for it in _defining_numbers(levels, rounding) if _is_telling(it)]
    is_formed = any(form_of(number, size, rounding) for number in numbers for size in sizes)
    return is_formed or _is_scaled(abs(levels[levels != 0]), sizes, rounding)


def is_filled_with_a_size(walk: Walk, node: ir.Node, value: ir.Value) -> bool:
    """Whether a constant has only a few values, and a size gives one of them to all its digits."""
    shape = walk.fact(value).static_shape
    is_list = shape is not None and math.prod(shape) <= _MOST_ENTRIES and not is_learned(value)
    array = walk.shared(contents_of).unrounded(value) if is_list else None
    if array is None or array.dtype.kind not in "fi" or array.itemsize == 1:  # a quantised level
        return False
    levels = np.unique(array)
    numbers = [it for it in map(float, levels) if _is_telling(it)]
    if len(levels) > MOST_SIDES or not numbers:
        return False
    sizes = [it for it in frozen_sizes_near(walk, node) if it >= SMALLEST_TELLING_SIZE]
    return any(form_of(it, size, precision(array), GROWTHS) for it in numbers for size in sizes)


def _defining_numbers(levels: Array, rounding: float) -> Iterator[float]:
    """Those that a source would give to make the list: its few values, its step or its ends."""
    if len(levels) <= MOST_SIDES:
        yield from levels
    elif (step := _even_step(levels, rounding)) and not is_everyday(step):
        ends = (step, levels[-1], step * len(levels))
        yield from (it / unit for it in ends for unit in (1, math.pi))
    elif levels[0] > 0 and (step := _even_step(np.log(levels), rounding)):
        yield levels[-1]
        if not math.isclose(step, math.log(2), rel_tol=1e-3):  # doubling passes most sizes
            yield from (math.exp(step * count) for count in (len(levels) - 1, len(levels)))
    elif not (levels % 1).any():  # offsets into a flattened map repeat after a row
        places = {*levels}
        repeats = {it: sum(at + it in places for at in places) for it in levels - levels[0] if it}
        yield from (it for it, count in repeats.items() if it > len(places) <= 2 * count)


def _even_step(levels: Array, rounding: float) -> float:
    """0 unless the levels are evenly spaced."""
    even, step = np.linspace(levels[0], levels[-1], len(levels), retstep=True)
    return float(step) * np.allclose(levels, even, rtol=0, atol=rounding * abs(levels).max())


def _is_telling(number: float) -> bool:
    return not is_everyday(number) and not is_usual(number)


def _is_scaled(levels: Array, sizes: Collection[int], rounding: float) -> bool:
    """Whether the entries have fewer digits without a size, as anchors over a width do.

    Anchors over a stride of 8 have few digits at a width of 40 too, but fewer still at 8.
    """
    if len(levels) <= MOST_SIDES or not (np.log2(levels) % 1).any():
        return False
    for digits in range(1, _MOST_DIGITS + 1):
        for factors, is_size in (([1], False), (sizes, True), (_STRIDES, False)):
            for power in (1, -1):
                bare = ([it * factor**power for factor in factors] for it in levels)
                if all(any(is_short(it, digits, rounding) for it in row) for row in bare):
                    return is_size
    return False
