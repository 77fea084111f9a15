"""Finds the formulas that give a number at each of the sizes at which it was seen."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnx_mend.learning import real_fits, whole_fits
from onnx_mend.learning.formulas import Formula, Vector, apply, leaf
from onnx_mend.learning.pool import Pool

MOST_SURVIVORS = 10
_BITS_OF_FLOAT = 18
_CONVINCING = 24
"""By how many bits a formula must be shorter than its values, for the search to stop early."""
_MOST_PIECES, _POINTS_OF_PIECES = 3, 4


class Fit(NamedTuple):
    """A formula that gives every value, and how much it takes to say it."""

    formula: Formula
    bits: float


def fit(
    pool: Pool, target: Vector, is_thorough: bool = False, pieces: int = _MOST_PIECES
) -> list[Fit]:
    """The formulas that survive, the shortest first. A float target has the type float.

    The search ends at the first kind that fits, unless it `is_thorough` since no more values come.
    """
    if not varies(target):
        return [Fit(leaf(target[0]), 0)]
    if not np.isfinite(target).all():
        return []
    found: dict[Formula, float] = {}
    stages = real_fits.STAGES if target.dtype.kind == "f" else whole_fits.STAGES
    with np.errstate(all="ignore"):
        for proposals in (
            *(stage(pool, target) for stage in stages),
            _in_pieces(pool, target, pieces),
        ):
            for formula in dict.fromkeys(proposals):
                if gives(formula.at(pool.points), target).all():
                    found[formula] = pool.bits(formula)
            if found and (
                not is_thorough or min(found.values()) + _CONVINCING <= bits_of_values(target)
            ):
                break
    distinct: dict[object, Fit] = {}
    for formula in sorted(found, key=found.__getitem__):
        key = formula if formula.dim is None else formula.dim
        distinct.setdefault(key, Fit(formula, found[formula]))
        if len(distinct) == MOST_SURVIVORS:
            break
    return list(distinct.values())


def gives(values: Vector, target: Vector) -> Vector:
    """Where a formula's values are the wanted ones."""
    if target.dtype.kind == "f":
        return real_fits.are_close(values, target)
    return np.asarray(values == target)


def varies(target: Vector) -> bool:
    """Whether the number is not the same at all points."""
    return not np.array_equal(target, np.full_like(target, target[0]), equal_nan=True)


def bits_of_values(target: Vector) -> float:
    """How much it takes to list the values. A longer formula explains nothing."""
    if target.dtype.kind == "f":
        return _BITS_OF_FLOAT * len(np.unique(target))
    return float(np.log2(2 + np.abs(target)).sum())


def _in_pieces(pool: Pool, target: Vector, pieces: int) -> Iterator[Formula]:
    """A number that is constant up to some size, or from some size on: a clip, or a step."""
    values, counts = np.unique(target, return_counts=True)
    commonest = values[np.argmax(counts)]
    may_split = pieces > 1 and len(target) >= _POINTS_OF_PIECES
    for level in dict.fromkeys([commonest, values[0], values[-1]]) if may_split else ():
        is_level = target == level
        others = fit(pool.within(~is_level), target[~is_level], pieces=pieces - 1)
        for other, _ in others[:3]:
            yield from (apply(clip, other, level) for clip in ("min", "max"))
        for other, _ in others[:1]:
            for term, sizes in pool:
                inside, outside = sizes[is_level], sizes[~is_level]
                for edge in {inside.max(), outside.min() - 1}:
                    yield apply("if_at_most", term, edge, level, other)
                for edge in {outside.max(), inside.min() - 1}:
                    yield apply("if_at_most", term, edge, other, level)
