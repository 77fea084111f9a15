"""Tells one set of sizes from another by a few conditions, such as `height % 8 == 0`."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.learning.formulas import (
    Formula,
    Points,
    Sizes,
    Vector,
    apply,
    chosen,
    count_of,
    leaf,
    sizes_at,
)
from onnx_mend.learning.survey import SMALL, Filter, Survey, distance

MAX_PERIOD = 64
_BY_CHANCE = 1e-3
_MOST_HOLES = 3
_PAIRED_DIMS = 4
_WORTH_OF_PAIR = 0.5
"""A condition on two dims is taken only if it rules out twice as much as one on a single dim."""


@dataclass(frozen=True)
class Bound:
    """`sign * term <= most`. The true bound may be anywhere up to `loosest`."""

    term: Formula
    sign: int
    most: int
    loosest: int
    edge: Sizes = dataclasses.field(compare=False)
    """Sizes at which it is only just met."""

    def values(self, points: Points) -> Vector:
        """The left side."""
        return self.sign * self.term.at(points)

    @property
    def excess(self) -> Dim:
        """0 where it holds, and more elsewhere."""
        return dims.maximum(self.sign * _dim(self.term) - self.most, 0)

    @property
    def gap(self) -> Region:
        """The sizes that may be on either side of it."""
        beyond = Bound(self.term, -self.sign, -self.most - 1, -self.most - 1, self.edge)
        return Region((beyond, dataclasses.replace(self, most=self.loosest)))


@dataclass(frozen=True)
class Region:
    """The sizes that meet every bound, and are in no hole."""

    bounds: tuple[Bound, ...] = ()
    holes: tuple[Region, ...] = ()

    def contains(self, points: Points) -> Vector:
        """Which of the points are in it."""
        inside = np.ones(count_of(points), bool)
        for bound in self.bounds:
            inside &= bound.values(points) <= bound.most
        for hole in self.holes:
            inside &= ~hole.contains(points)
        return inside

    def __and__(self, other: Region) -> Region:
        return Region(self.bounds + other.bounds, self.holes + other.holes)

    def __invert__(self) -> Region:
        return Region(holes=(self,))

    def every_bound(self) -> list[Bound]:
        """Its own, and those of its holes."""
        return [*self.bounds, *(bound for hole in self.holes for bound in hole.every_bound())]

    def loosened(self) -> Region:
        """The widest region that the same points allow."""
        bounds = (dataclasses.replace(it, most=it.loosest) for it in self.bounds)
        return Region(tuple(bounds), self.holes)

    @property
    def excess(self) -> Dim:
        """0 inside, and more outside."""
        in_holes = (dims.maximum(1 - hole.excess, 0) for hole in self.holes)
        return sum(it.excess for it in self.bounds) + sum(in_holes)

    def limits(self, lifted_by: str | None = None) -> list[Limit]:
        """The same conditions, as a model states them."""
        ends = {(it.term, it.sign * it.most, it.sign) for it in self.bounds}
        found = []
        for bound in self.bounds:
            term, end = bound.term, bound.sign * bound.most
            left, right = _dim(term), _dim(leaf(end))
            if term.operation == "-" and all(it.names for it in term.operands):
                left, right = _dim(term.operands[0]), _dim(term.operands[1]) + end
            if (term, end, -bound.sign) in ends or (term.operation == "%" and end == 0):
                found.append(Limit(left, "==", right, None, lifted_by))
            else:
                found.append(Limit(left, "<=" if bound.sign > 0 else ">=", right, None, lifted_by))
        found += [Limit(hole.excess, ">=", 1, None, lifted_by) for hole in self.holes]
        return list(dict.fromkeys(found))

    def __str__(self) -> str:
        holes = (f"not ({hole})" for hole in self.holes)
        return " and ".join([*(it.in_words() for it in Region(self.bounds).limits()), *holes])


def between(term: Formula, low: int | None, high: int | None) -> Region:
    """The sizes at which a term is in a range, whose ends are included."""
    ends = ((sign, sign * end) for sign, end in ((-1, low), (1, high)) if end is not None)
    return Region(tuple(Bound(term, sign, most, most, {}) for sign, most in ends))


def enclose(
    inside: Points, outside: Points, terms: Sequence[Formula] = (), is_wary: bool = False
) -> Region:
    """Bounds that all of `inside` meet, and that rule out as much of `outside` as they can.

    If `is_wary`, a bound on a remainder leaves no more than half of the remainders.
    """
    candidates = [
        (bound, bound.values(outside) > bound.most, worth)
        for term, worth in (_terms(inside, terms) if count_of(outside) and inside else ())
        for bound in _tight_bounds(term, inside, is_wary)
    ]
    left, bounds = np.ones(count_of(outside), bool), []
    while candidates := [it for it in candidates if np.any(it[1] & left)]:
        bound, rules_out, _ = max(candidates, key=lambda it: np.sum(it[1] & left) * it[2])
        bounds.append((bound, rules_out))
        left &= ~rules_out
    return Region(tuple(_needed(bounds, outside)))


def separate(inside: Points, outside: Points, terms: Sequence[Formula] = ()) -> Region | None:
    """A region with all of `inside` and none of `outside`, if there is a simple one."""
    found = []
    for own_terms in ((), terms) if terms else ((),):
        region = _with_holes(inside, outside, own_terms)
        opposite = _with_holes(outside, inside, own_terms) if count_of(outside) else None
        found += [it for it in (region, opposite and ~opposite) if it is not None]
        if found:
            break
    return min(found, key=lambda it: len(it.every_bound()) + len(it.holes) / 2, default=None)


def widest_region(inside: Points, outside: Points, anchor: Sizes) -> Region | None:
    """Bounds that rule out all of `outside`, and keep the anchor and as much of `inside` as may be.

    Unlike `separate` it makes no holes: where a few sizes were seen to be wrong, more will be.
    """
    best, most = None, 0
    for period in range(1, MAX_PERIOD + 1):
        kept = _in_step(inside, anchor, period)
        misses = _in_step(outside, anchor, period)
        if count_of(kept) <= most:
            continue
        for candidate in (kept, chosen(kept, ~_is_past(kept, misses, anchor))):
            if count_of(candidate) > most:
                region = enclose(candidate, outside, is_wary=True)
                if not region.contains(outside).any():
                    best, most = region, count_of(candidate)
    return best


def telling_sizes(region: Region, survey: Survey, allows: Filter) -> Iterator[Sizes]:
    """For each bound whose place is still open, new sizes near the middle of its gap."""
    for bound, lines in _gaps(region, survey, allows):
        for line in lines:
            values = bound.values(line)
            order = np.argsort(np.abs(values - np.median(np.unique(values))), kind="stable")
            if found := survey.take(chosen(line, order), 1):
                yield found[0]
                break


def open_gaps(region: Region, survey: Survey, allows: Filter, known: Points) -> Iterator[Region]:
    """The gaps that have sizes of which nothing is known, and that may be on either side."""
    answers = set(zip(*known.values()))
    for bound, lines in _gaps(region, survey, allows):
        if any(set(zip(*(line[name] for name in known))) - answers for line in lines):
            yield bound.gap


def _gaps(
    region: Region, survey: Survey, allows: Filter
) -> Iterator[tuple[Bound, Iterator[Points]]]:
    """Each bound that may lie further out, with lines of sizes through its gap."""

    def lines_through(bound: Bound) -> Iterator[Points]:
        others = Region(tuple(it for it in region.bounds if it is not bound))
        for line in survey.lines(bound.edge, is_dense=True):
            line = chosen(line, bound.gap.contains(line))
            if count_of(line := chosen(line, others.contains(line) & allows(line))):
                yield line

    for hole in region.holes:
        yield from _gaps(hole, survey, allows)
    yield from ((it, lines_through(it)) for it in region.bounds if it.most < it.loosest)


def _in_step(points: Points, anchor: Sizes, period: int) -> Points:
    """The points whose sides have the anchor's remainders."""
    sides = [name for name, size in anchor.items() if size > SMALL]
    steps = [(points[name] - anchor[name]) % period == 0 for name in sides]
    return chosen(points, np.all([np.ones(count_of(points), bool), *steps], axis=0))


def _is_past(points: Points, misses: Points, anchor: Sizes) -> Vector:
    """The points with a dim at or past that of a miss, in which the miss is most extreme."""
    past = np.zeros(count_of(points), bool)
    listed = (sizes_at(misses, index) for index in range(count_of(misses)))
    for miss in sorted(listed, key=lambda it: distance(it, anchor)):
        name = max(
            miss, key=lambda it: distance({it: miss[it]}, anchor) * (anchor[it] > SMALL or 0.1)
        )
        past |= (points[name] - miss[name]) * (miss[name] - anchor[name]) >= 0
    return past


def _with_holes(inside: Points, outside: Points, terms: Sequence[Formula]) -> Region | None:
    region = enclose(inside, outside, terms)
    for _ in range(_MOST_HOLES + 1):
        left = chosen(outside, region.contains(outside))
        if not count_of(left):
            return region
        groups = [left]
        for term, _ in _terms(left, ()):
            values, counts = np.unique(term.at(left), return_counts=True)
            groups.append(chosen(left, term.at(left) == values[np.argmax(counts)]))
        holes = (enclose(it, inside, terms) for it in sorted(groups, key=count_of, reverse=True))
        hole = next((it for it in holes if not it.contains(inside).any()), None)
        if hole is None:
            return None
        region &= ~hole
    return None


def _terms(points: Points, more: Sequence[Formula]) -> Iterator[tuple[Formula, float]]:
    own = [leaf(name) for name in points]
    yield from ((it, 1) for it in own)
    for first, second in itertools.combinations(own[-_PAIRED_DIMS:], 2):
        for operation in ("-", "max", "min", "*"):
            yield apply(operation, first, second), _WORTH_OF_PAIR + operation.isalpha() / 4
    yield from ((it, _WORTH_OF_PAIR) for it in more if it.dim is not None and it not in own)


def _tight_bounds(term: Formula, inside: Points, is_wary: bool) -> Iterator[Bound]:
    """The range of a term, and of each remainder that is too narrow to be so by chance."""

    def tight(bounded: Formula, sign: int) -> Bound:
        values = sign * bounded.at(inside)
        most = int(values.max())
        sizes = sum(inside.values())
        edge = np.argmin(np.where(values == most, sizes, math.inf))
        return Bound(bounded, sign, most, most, sizes_at(inside, int(edge)))

    yield from (tight(term, sign) for sign in (1, -1))
    values = np.unique(term.at(inside))
    if term.operation in ("-", "min", "max") or len(values) < 3:
        return
    stride = int(np.gcd.reduce(values - values[0]))
    for period in sorted({*range(2, MAX_PERIOD + 1), stride} - {1}):
        seen = np.flatnonzero(np.bincount(values % period))
        gaps = np.diff(seen, append=seen[0] + period)
        width = period - int(gaps.max()) + 1
        is_narrow = (width / period) ** (len(values) - 1) * period < _BY_CHANCE
        is_narrow &= np.ptp(values) > period and not (is_wary and 2 * width > period)
        if period == stride or is_narrow:
            first = int(seen[(np.argmax(gaps) + 1) % len(seen)])
            yield tight((term + -first % period) % period, 1)


def _needed(bounds: list[tuple[Bound, Vector]], outside: Points) -> Iterator[Bound]:
    """The bounds that no others imply, each with how far it could move."""
    for entry in bounds[::-1]:
        others = [it for it in bounds if it is not entry]
        if not np.any(entry[1] & ~np.any([it[1] for it in others], axis=0)):
            bounds = others
    for bound, rules_out in bounds:
        alone = rules_out & ~np.any([it[1] for it in bounds if it[0] is not bound], axis=0)
        yield dataclasses.replace(bound, loosest=int(bound.values(outside)[alone].min()) - 1)


def _dim(term: Formula) -> Dim:
    assert term.dim is not None
    return term.dim
