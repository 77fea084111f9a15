"""What a few exports settle by themselves, when no source can be asked for more."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from onnx_mend.learning.doubts import rivals_of
from onnx_mend.learning.drafts import CannotLearn
from onnx_mend.learning.families import Family, Learned
from onnx_mend.learning.fitting import bits_of_values, gives
from onnx_mend.learning.formulas import Formula, Points, chosen, count_of, leaf
from onnx_mend.learning.regions import Region, between
from onnx_mend.learning.survey import SMALL

_BITS_OF_A_RIVAL = 3
_DRAWS, _REACH = 1 << 14, 4
_STRIDES = (2, 4, 8, 16, 32)


def shown_region(points: Points) -> Region:
    """Exports show nothing of a side that never changes, or of two that are always equal."""
    region = Region()
    for name in _sides(points):
        if not np.ptp(points[name]):
            region &= between(leaf(name), int(points[name][0]), int(points[name][0]))
    for first, second in itertools.combinations(_moved(points), 2):
        if np.array_equal(points[first], points[second]):
            region &= between(leaf(first) - leaf(second), 0, 0)
    return region


def settled_region(number: Learned, points: Points) -> Region | None:
    """The widest region in which all likely formulas agree. None if the exports settle nothing."""
    if not number.survivors or number.survivors[0].bits > bits_of_values(number.values):
        return None
    rivals = rivals_of(number.survivors, _BITS_OF_A_RIVAL)
    for region, drawn in _regions(points):
        values = number.formula.at(drawn)
        is_new = any(np.setdiff1d(drawn[it], points[it]).size for it in number.formula.names)
        if is_new and all(gives(it.at(drawn), values).all() for it in rivals):
            return region
    return None


def ordered_regions(families: Sequence[Family]) -> list[tuple[Region, Family]]:
    """For programs that follow each other as the sizes grow: where each is sure to run.

    Between the largest export of one and the smallest of the next, the change may lie anywhere.
    """
    ordered = sorted(families, key=lambda it: sum(sizes.min() for sizes in it.points.values()))
    every = {
        name: np.concatenate([it.points[name] for it in ordered]) for name in ordered[0].points
    }
    names = _moved(every)
    is_one_each = all(len(it.members) == 1 for it in ordered)  # they may be other models
    for lower, upper in itertools.pairwise(it.points for it in ordered):
        if (
            is_one_each
            or any(lower[name].max() >= upper[name].min() for name in names)
            or any(_parts_at_multiples(lower[name], upper[name]) for name in names)
        ):
            raise CannotLearn(
                "the exports have other nodes at some sizes, and do not show at which",
                hint="add exports between them, at odd and at even sizes",
            )
    found = []
    for family in ordered:
        region = Region()
        for name in names:
            low = None if family is ordered[0] else int(family.points[name].min())
            high = None if family is ordered[-1] else int(family.points[name].max())
            region &= between(leaf(name), low, high)
        found.append((region, family))
    return found


def _parts_at_multiples(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether `if size % 2:`, or its like, would split them in the same way."""
    return any(
        not np.any(one % stride) and np.all(other % stride)
        for stride in _STRIDES
        for one, other in ((first, second), (second, first))
    )


def _regions(points: Points) -> Iterator[tuple[Region, Points]]:
    """All sizes, then the multiples of each common stride; each also just between the exports."""
    names, rng = _moved(points), np.random.default_rng(0)
    common = math.gcd(*(int(size) for name in names for size in points[name]))
    for stride in (it for it in range(1, common + 1) if common % it == 0):
        drawn = {
            name: rng.integers(1, _REACH * it.max() + 1, _DRAWS) for name, it in points.items()
        }
        drawn |= {name: -(-drawn[name] // stride) * stride for name in names}
        for first, second in itertools.combinations(points, 2):
            if np.array_equal(points[first], points[second]):
                drawn[second] = drawn[first]
        region = bounded = Region()
        for name in names:
            side: Formula = leaf(name)
            region &= between(side % stride, None, 0) if stride > 1 else Region()
            bounded &= between(side, int(points[name].min()), int(points[name].max()))
        yield region, drawn
        if count_of(inside := chosen(drawn, bounded.contains(drawn))):
            yield region & bounded, inside


def _sides(points: Points) -> list[str]:
    return [name for name, sizes in points.items() if sizes.max() > SMALL]


def _moved(points: Points) -> list[str]:
    return [name for name in _sides(points) if np.ptp(points[name])]
