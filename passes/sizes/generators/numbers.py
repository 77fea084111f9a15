"""Numbers that were computed from a size, such as the `2/(width-1)` that normalises a grid."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.generators.arrangement import Reshape
from onnx_mend.passes.sizes.generators.content import SINGLE_PRECISION
from onnx_mend.passes.sizes.generators.terms import Array, Term, apply, cast, term, where
from onnx_mend.passes.sizes.thresholds import LARGEST_DENOMINATOR, SMALLEST_TELLING_SIZE

MOST_SIDES = 4
"""A list of sizes is no longer than a box."""
LEAST_ROUNDING = 8 * SINGLE_PRECISION
"""How far a few steps of arithmetic in float32 move a number."""
_EVERYDAY_NUMBERS = (0, 0.5, 1, 2)
_COPIED_DIGITS = range(3, 7)  # as of 3.14 and 0.70711


@dataclass(frozen=True)
class Form:
    """A function of a size."""

    less: int
    """1 if it counts the steps from the first cell to the last, and 0 if it counts the cells."""
    of: Callable[[Term], Term]

    def apply(self, dim: Dim) -> Term:
        """The number for this dim."""
        return self.of(term(dim - self.less))

    def at(self, size: int) -> float:
        """The number for this size."""
        return _value(self, size)

    def times(self, factor: float) -> Form:
        """The same function, scaled."""
        return Form(self.less, lambda size: self.of(size) * factor)


@functools.lru_cache(4096)
def _value(form: Form, size: int) -> float:
    return float(form.apply(size).evaluate(lambda _: size))


def _scaled(less: int, factor: float) -> Form:
    return Form(less, lambda size: size * factor)


def _inverse(less: int, factor: float) -> Form:
    return Form(less, lambda size: term(factor) / size)


SIZE, INVERSE = _scaled(0, 1), _inverse(0, 1)
_STEPS = (_scaled(1, 1), _inverse(1, 1))
_RATIOS = (Form(1, lambda steps: steps / (steps + 1)), Form(1, lambda steps: (steps + 1) / steps))
HALVES = (_inverse(1, 2), _inverse(0, 2), _scaled(1, 0.5), _scaled(0, 0.5))
ROOTS = (
    Form(0, lambda size: apply("Sqrt", size)),
    Form(0, lambda size: term(1) / apply("Sqrt", size)),
)
_LOG = Form(0, lambda size: apply("Log", size))
_TRAINING_LENGTHS = (128, 256, 512, 1024, 2048, 4096, 8192)
LOGS = (_LOG, *(_LOG.times(1 / math.log(length)) for length in _TRAINING_LENGTHS))
"""Attention may be sharpened by the logarithm of the length, to the base of the trained one."""

FORMS = (SIZE, INVERSE, *_STEPS, *HALVES, *_RATIOS)
"""Of a side, the plainest first."""
COUNT_FORMS = (SIZE, INVERSE, *_STEPS, *_RATIOS, *ROOTS, _LOG)
"""Of the number of terms in a sum."""
BESSEL_FORMS = {"Mul": (SIZE, _STEPS[1], _RATIOS[1]), "Div": (_STEPS[0], INVERSE, _RATIOS[0])}
"""By operator, what turns a mean of squares into an unbiased variance."""
STATIC_FORMS = (SIZE, INVERSE, *ROOTS)
"""Of a width, such as a head's."""
GROWTHS = (SIZE, INVERSE, *_STEPS, *ROOTS, _LOG)
"""Of any size. Two exports also tell a factor on them."""


def is_everyday(number: float) -> bool:
    """Whether the number is in every model, so that it is no sign of a size."""
    return abs(number) in _EVERYDAY_NUMBERS


def form_of(
    number: float, size: int, precision: float, forms: Sequence[Form] = FORMS
) -> Form | None:
    """How the number, or its negative, comes from the size, if it does."""
    for form in forms if size > 1 else ():
        if math.isclose(abs(number), form.at(size), rel_tol=max(precision, 1e-6)):
            return form
    return None


def _like(number: Term, array: Array) -> Term:
    return Reshape(number, array.shape) if array.ndim else number


def with_sizes(array: Array, entries: Mapping[int, tuple[Form, Dim]]) -> Term:
    """The array with these entries, by flat index, computed from their dims."""
    places: dict[Term, Array] = {}
    for index, (form, dim) in entries.items():
        number = form.apply(dim) * (1 if array.flat[index] > 0 else -1)
        places.setdefault(number, np.zeros(array.shape, bool)).flat[index] = True
    result = term(array)
    for number, is_its in places.items():
        result = where(is_its, number, result) if array.size > 1 else _like(number, array)
    return cast(result, ir.DataType.from_numpy(array.dtype))


def is_short(number: float, digits: int, precision: float = SINGLE_PRECISION) -> bool:
    """Whether a float is a number of so few digits, as one that somebody typed is."""
    return math.isclose(number, float(f"{number:.{digits}g}"), rel_tol=precision)


def is_copy_of(number: float, constant: float, rounding: float = 0) -> bool:
    """Whether it is the constant, or its first digits. A number that is merely near is neither."""
    rounding = max(rounding, LEAST_ROUNDING)
    if math.isclose(number, constant, rel_tol=rounding) or number == float(np.float16(constant)):
        return True
    digits = next((it for it in _COPIED_DIGITS if is_short(number, it, rounding)), None)
    if digits is None or is_short(constant, digits + 1):  # 128 is no copy of 127.5
        return False
    return abs(number - constant) < 10.0 ** (math.floor(math.log10(constant)) + 1 - digits)


def is_share(count: int, size: int) -> bool:
    """Whether a count that tells something is a half, a third or a quarter of the size."""
    shares = (size // parts for parts in range(2, LARGEST_DENOMINATOR + 1))
    return count >= SMALLEST_TELLING_SIZE and count in shares
