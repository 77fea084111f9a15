"""Proposes formulas for a float that changes with the sizes. The caller tests each."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from onnx_mend.learning.formulas import Formula, Vector, apply
from onnx_mend.learning.pool import Bank, Pool

PRECISION = 2e-6
"""An export holds a float32 that may have been rounded more than once."""

_ROWS_TRIED = 8
_LOG = 0.0  # stands for the logarithm among the powers
_POWERS = (1.0, -1.0, 0.5, -0.5, _LOG, 2.0)
_OUTER_POWERS = (1.0, -1.0, 2.0, -2.0, _LOG)
_SEARCHED_POWERS = np.concatenate([-np.geomspace(8, 0.02, 60), np.geomspace(0.02, 8, 60)])


def are_close(first: Vector, second: Vector) -> Vector:
    """Where two floats are the same but for rounding."""
    scale = np.median(np.abs(second[np.isfinite(second)])) if np.isfinite(second).any() else 0
    return np.isclose(first, second, rtol=PRECISION, atol=PRECISION * scale / 10)


def _lines(pool: Pool, target: Vector, of_pairs: bool = False) -> Iterator[Formula]:
    """A power of the target is a straight line of a power of a term: `1/sqrt(length + 1)`."""
    bank = pool.pairs if of_pairs else pool.terms
    for outer, inner in itertools.product(_OUTER_POWERS, _POWERS):
        yield from _with_powers(pool, bank, target, outer, inner)


def _quotients(pool: Pool, target: Vector) -> Iterator[Formula]:
    """`width / height`, `length / (length//8)` and their roots."""
    terms = pool.terms.listed()
    for below, row in zip(terms, pool.terms.values):
        if row.all():
            bank = Bank([apply("/", above, below) for above in terms], pool.terms.values / row)
            for outer, inner in ((1.0, 1.0), (2.0, 1.0), (1.0, _LOG)):
                yield from _with_powers(pool, bank, target, outer, inner)


def _exponentials(pool: Pool, target: Vector) -> Iterator[Formula]:
    """`log(length + 1)` and its negative."""
    for sign in (1, -1) if np.abs(target).max() < 50 else ():
        lines = _with_powers(pool, pool.terms, np.exp(sign * target), 1.0, 1.0)
        yield from (apply("log", it) * sign for it in lines)


def _any_power(pool: Pool, target: Vector) -> Iterator[Formula]:
    """`((length + 5)/6) ** 0.6`. Three points give the power, and the others test it."""
    for term, values in pool if np.all(target * np.sign(target[0]) > 0) else ():
        _, firsts = np.unique(values, return_index=True)
        three = firsts[[0, len(firsts) // 2, -1]]
        if len(firsts) > 3 and (power := _straightening(values[three], np.abs(target[three]))):
            bank = Bank([term], values[None, pool.glance])
            yield from _with_powers(pool, bank, target, power, 1.0)


STAGES: tuple[Callable[[Pool, Vector], Iterator[Formula]], ...] = (
    _lines,
    _quotients,
    _exponentials,
    _any_power,
    functools.partial(_lines, of_pairs=True),
)
"""The commonest forms first."""


def _with_powers(
    pool: Pool, bank: Bank, target: Vector, outer: float, inner: float
) -> Iterator[Formula]:
    sign = -1 if outer != 1 and target.max() < 0 else 1
    straight = _power(sign * target, outer)
    if not np.isfinite(straight).all() or not len(bank.values):
        return
    errors = _fit_lines(_power(bank.values, inner), straight[pool.glance])[2]
    for index in np.flatnonzero(errors < 10 * PRECISION)[:_ROWS_TRIED]:
        term = _raised(bank.terms[int(index)], inner)
        (slope,), (offset,), _ = _fit_lines(term.at(pool.points)[None].astype(float), straight)
        for digits, kept in itertools.product((2, 4, 17), (0, offset)):
            factor, shift = (float(f"{it:.{digits}g}") for it in (slope, kept))
            line = (term if term.operation and factor == 1 else apply("*", term, factor)) + shift
            yield (apply("exp", line) if outer == _LOG else _raised(line, 1 / outer)) * sign


def _power(values: Vector, power: float) -> Vector:
    return np.asarray(np.log(values) if power == _LOG else np.float_power(values, power))


def _raised(term: Formula, power: float) -> Formula:
    if power == _LOG:
        return apply("log", term)
    if power in (1, -1):
        return term if power == 1 else apply("/", 1, term)
    return apply("**", term, power)


def _fit_lines(table: Vector, target: Vector) -> tuple[Vector, Vector, Vector]:
    """For each row the slope, the offset and the largest relative error of the best line."""
    scale = np.abs(target) + np.median(np.abs(target)) / 100 + 1e-300
    weights = (scale.min() / scale) ** 2
    weights /= weights.sum()
    centred, level = table - (table @ weights)[:, None], target @ weights
    slopes = centred @ (weights * (target - level)) / (centred**2 @ weights)
    errors = np.abs(slopes[:, None] * centred + level - target) / scale
    return slopes, level - slopes * (table @ weights), errors.max(1)


def _straightening(sizes: Vector, values: Vector) -> float | None:
    """The power that puts three points on a line."""
    wanted = (sizes[1] - sizes[0]) / (sizes[2] - sizes[0])

    def bend(power: float) -> float:
        first, second, third = (values / values[0]) ** power
        return float(np.sign((second - first) / (third - first) - wanted))

    for low, high in itertools.pairwise(_SEARCHED_POWERS):
        if low * high > 0 and bend(low) * bend(high) < 0:
            for _ in range(50):
                middle = (low + high) / 2
                low, high = (middle, high) if bend(middle) == bend(low) else (low, middle)
            return float(low)
    return None
