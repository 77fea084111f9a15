"""Proposes formulas for an integer that changes with the sizes. The caller tests each."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from onnx_mend.learning.formulas import ROUNDINGS, Formula, Vector, apply, leaf
from onnx_mend.learning.pool import Bank, Pool

MAX_DIVISOR = 4096
_DIVISORS = np.arange(1, MAX_DIVISOR + 1)
_DIVISORS_TRIED, _DIVISORS_KEPT = 200, 3
_TERMS_TRIED = 60
_MOST_FACTORS = 5
_EXACT = 1e-9  # keeps the logarithm of a power from being rounded the wrong way


def _plain(pool: Pool, target: Vector) -> Iterator[Formula]:
    """`(height + 1)//2`, `3*length` or `int(0.7*length)`."""
    for term in _nearly_linear(pool, pool.terms, target):
        yield from _stairs(term, term.at(pool.points), target)
        yield from _rounded(term, pool, target)


def _products(pool: Pool, target: Vector, factors: int = _MOST_FACTORS) -> Iterator[Formula]:
    """`batch * (height//8) * (width//8)`."""
    divisors = [
        (term, values)
        for term, values in pool
        if not np.any(np.where(values, target % np.where(values, values, 1), target))
    ]
    for term, values in sorted(divisors, key=lambda it: -np.abs(it[1]).sum())[:factors]:
        known = values != 0
        rest, within = target[known] // values[known], pool if known.all() else pool.within(known)
        found = list(_plain(within, rest)) if np.ptp(rest) else [leaf(rest[0])]
        for other in found or itertools.islice(_products(within, rest, factors - 1), 1):
            yield term * other


def _remainders(pool: Pool, target: Vector) -> Iterator[Formula]:
    """What is left to a multiple, or past one: `-height % 8`, or `height - 16*(height//32)`."""
    for other, values in pool:
        for sign in (1, -1) if target.min() >= 0 else ():
            common = int(np.gcd.reduce(sign * values - target))
            periods = _DIVISORS[(common % _DIVISORS == 0) & (target.max() < _DIVISORS)]
            yield from (other * sign % it for it in periods[:_DIVISORS_KEPT].tolist())
        for term in _nearly_linear(pool, pool.terms, target + values):
            yield from (it - other for it in _stairs(term, term.at(pool.points), target + values))
        for term in _nearly_linear(pool, pool.terms, values - target):
            yield from (other - it for it in _stairs(term, term.at(pool.points), values - target))


def _of_pairs(pool: Pool, target: Vector) -> Iterator[Formula]:
    """`(padded - height)//2`."""
    for term in _nearly_linear(pool, pool.pairs, target):
        divisor = term.operands[1].at(pool.points) if term.operation in ("//", "%") else 1
        if np.all(divisor):
            yield from _stairs(term, term.at(pool.points), target)


def _shifted(pool: Pool, target: Vector) -> Iterator[Formula]:
    """`1 + round(0.25*(length - 1))`, which no stair gives: a half goes to the even side."""
    for term in _nearly_linear(pool, pool.terms, target):
        for shift, offset in itertools.product((0, -1, 1), repeat=2):
            yield from (it + offset for it in _rounded(term + shift, pool, target - offset))


def _curves(pool: Pool, target: Vector) -> Iterator[Formula]:
    """`3*ceil(log(length))`, `isqrt(length)`, or the next power of two."""
    for term, values in pool:
        for shifted in (term, term + 1, term - 1) if values.min() > 0 else ():
            logarithm = apply("log", shifted)
            curves = [apply("**", shifted, 0.5), logarithm]
            curves += [logarithm * (1 / math.log(base)) for base in (2, 10)]
            for curve in curves if shifted.at(pool.points).min() > 0 else ():
                yield from _rounded(curve, pool, target, _EXACT)
                yield from _steps_of_curve(curve, pool, target)
    if target.min() > 0 and not np.any(target & (target - 1)) and target.max() > 4:
        exponents = np.log2(target).astype(np.int64)
        yield from (apply("round", apply("**", 2, it)) for it in _curves(pool, exponents))


def _ratios(pool: Pool, target: Vector) -> Iterator[Formula]:
    """`224*height // min(height, width)`, or `ceil(150/length)`."""
    terms = [leaf(1), *pool.terms.listed()]
    tops = np.vstack([np.ones(len(pool.glance)), pool.terms.values])
    for below, row in zip(terms[1:], tops[1:]):
        for index in _linear_rows(tops / row, target[pool.glance]) if row.all() else ():
            above, ratio = terms[index], apply("/", terms[index], below)
            values = ratio.at(pool.points)
            largest = np.argmax(np.abs(values))
            if not np.isfinite(values).all() or not values[largest]:
                continue
            estimate = target[largest] / values[largest]
            for factor in {math.floor(estimate), math.ceil(estimate)} - {0}:
                yield above * factor // below
                yield (above * factor + below - 1) // below
                scaled = above * apply("/", factor, below)  # as floats round it
                yield from (apply(rounding, scaled) for rounding in ROUNDINGS)
            yield from _rounded(ratio, pool, target, _EXACT)


STAGES: tuple[Callable[[Pool, Vector], Iterator[Formula]], ...] = (
    _plain,
    _products,
    _remainders,
    _shifted,
    _of_pairs,
    _curves,
    _ratios,
)
"""The commonest forms first."""


def _nearly_linear(pool: Pool, bank: Bank, target: Vector) -> list[Formula]:
    return [bank.terms[index] for index in _linear_rows(bank.values, target[pool.glance])]


def _linear_rows(table: Vector, target: Vector) -> list[int]:
    """The rows of which the target is a straight line, to within one of its steps."""
    if not len(table):
        return []
    low, high = table.argmin(1), table.argmax(1)
    span = np.ptp(table, axis=1)
    slope = (target[high] - target[low]) / np.where(span, span, 1)
    off = np.ptp(target - slope[:, None] * table, axis=1)
    rows = np.flatnonzero((span > 0) & (slope != 0) & (off <= 2 * _step(target)))
    return [int(it) for it in rows[np.argsort(off[rows], kind="stable")][:_TERMS_TRIED]]


def _step(target: Vector) -> int:
    return int(np.gcd.reduce(target - target[0]))


def _stairs(term: Formula, values: Vector, target: Vector) -> Iterator[Formula]:
    """Each simplest `step*((slope*term + shift)//divisor) + offset`, with its extreme shifts."""
    low, high = values.argmin(), values.argmax()
    span = int(values[high] - values[low])
    for step in {_step(target), 1} - {0} if span else ():
        levels = (target - target[0]) // step
        rise = int(levels[high] - levels[low])
        if rise % span == 0 and np.array_equal(levels, rise // span * (values - values[0])):
            slope = rise // span * step
            yield term * slope + int(target[0] - slope * values[0])
            continue
        slopes = np.rint(_DIVISORS * (rise / span)).astype(np.int64)
        may_fit = (np.abs(_DIVISORS * rise - slopes * span) < _DIVISORS) & (slopes != 0)
        tried = np.flatnonzero(may_fit & (np.gcd(slopes, _DIVISORS) == 1))[:_DIVISORS_TRIED]
        gaps = _DIVISORS[tried, None] * levels - slopes[tried, None] * values
        least, most = gaps.max(1), gaps.min(1) + _DIVISORS[tried] - 1
        for index in np.flatnonzero(least <= most)[:_DIVISORS_KEPT]:
            divisor, slope = int(_DIVISORS[tried[index]]), int(slopes[tried[index]])
            shifts = range(least[index], most[index] + 1)
            floor = shifts[-1] // divisor * divisor
            usual = (floor + it for it in (0, -1, divisor // 2, divisor // 2 - divisor))
            for shift in {shifts[0], shifts[-1], *usual}:
                if shift in shifts:
                    whole, rest = divmod(shift, divisor)
                    stair = (term * slope + rest) // divisor
                    yield stair * step + (int(target[0]) + step * whole)


def _rounded(term: Formula, pool: Pool, target: Vector, nudge: float = 0) -> Iterator[Formula]:
    """A short decimal times the term, rounded as floats are: `int(0.7*90)` is 62."""
    values = term.at(pool.points)
    largest = np.argmax(np.abs(values))
    for step, sign in itertools.product({int(np.gcd.reduce(target)), 1}, (1, -1)):
        levels = sign * target // step
        if levels[largest] <= 0 or values[largest] <= 0:
            continue
        estimates = (levels[largest] + np.array([-0.5, 0, 0.5])) / values[largest]
        for factor in {round(float(it), places) for it in estimates for places in (0, 1, 2, 3)}:
            scaled = values * factor
            is_exact = not nudge and (factor * 64).is_integer()  # a stair says the same
            if factor and np.abs(scaled - levels).max() <= 1:
                forms = _roundings(term * factor, nudge)[2 * is_exact :]
                yield from (it * (sign * step) for it in forms)


def _steps_of_curve(curve: Formula, pool: Pool, target: Vector) -> Iterator[Formula]:
    for rounded in _roundings(curve, _EXACT):
        values = rounded.at(pool.points)
        if _linear_rows(values[None], target):
            yield from _stairs(rounded, values, target)


def _roundings(real: Formula, nudge: float) -> list[Formula]:
    return [apply("floor", real + nudge), apply("ceil", real - nudge), apply("round", real)]
