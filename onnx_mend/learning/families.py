"""Groups the traces that run the same program, and fits that program's numbers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from onnx_mend.learning.fitting import Fit, fit, gives
from onnx_mend.learning.formulas import Formula, Points, Sizes, Vector, points_of
from onnx_mend.learning.pool import Pool
from onnx_mend.learning.survey import distance
from onnx_mend.learning.traces import ProgramTrace, align

_EXACT_INTEGERS = 2.0**53
_MOST_RETRIES = 3


class NumberPlace(NamedTuple):
    """One number of a base's step."""

    step: int
    number: int


class Learned(NamedTuple):
    """A number that changes with the sizes."""

    survivors: list[Fit]
    """The formulas that give it, the likeliest first. Empty if none was found."""
    values: Vector
    is_float: bool

    @property
    def formula(self) -> Formula:
        """The likeliest."""
        return self.survivors[0].formula


class Family:
    """The traces that a base stands for, if its numbers are right."""

    def __init__(self, base: ProgramTrace) -> None:
        self.base = base
        self.is_complete = False
        """Whether no further member can be asked for, so that every rival formula is wanted."""
        self.members: list[ProgramTrace] = []
        self._rows: list[Vector] = []
        self._places = list(_places(base))
        self._is_float = np.zeros(len(self._places), bool)
        self._fits: dict[int, tuple[list[Fit], int]] = {}
        """For each column, with the count of members from which they were found."""
        self._learned: tuple[dict[NumberPlace, Learned], Pool] | None = None
        self.take(base)

    def take(self, trace: ProgramTrace) -> bool:
        """Makes a trace a member, if it is one."""
        if (columns := align(self.base, trace)) is None:
            return False
        self.members.append(trace)
        self._is_float |= [isinstance(it, float) for it in columns] or False
        self._rows.append(np.array(columns, np.float64))
        self._learned = None
        return True

    def nearest(self, sizes: Sizes) -> ProgramTrace:
        """The member that is nearest to these sizes."""
        return min(self.members, key=lambda it: distance(it.sizes, sizes))

    @property
    def points(self) -> Points:
        """The sizes of the members."""
        return points_of(self.base.sizes, (it.sizes for it in self.members))

    @property
    def numbers(self) -> Mapping[NumberPlace, Learned]:
        """Each number that differs between the members."""
        return self._learn()[0]

    @property
    def pool(self) -> Pool:
        """The last sizes that the program computes."""
        return self._learn()[1]

    @property
    def unexplained(self) -> list[NumberPlace]:
        """The numbers for which no formula was found."""
        return [place for place, it in self.numbers.items() if not it.survivors]

    def _learn(self) -> tuple[dict[NumberPlace, Learned], Pool]:
        if self._learned is not None:
            return self._learned
        table, pool = np.array(self._rows).T.copy(), Pool(self.points)
        firsts: dict[bytes, int] = {}
        changing = np.flatnonzero((table != table[:, :1]).any(1) & ~np.isnan(table).any(1))
        twins = {int(it): firsts.setdefault(table[it].tobytes(), int(it)) for it in changing}
        targets = {it: _in_own_type(table[it]) for it in firsts.values()}
        found = {column: self._fit(column, target, pool) for column, target in targets.items()}
        wanted = {first for column, first in twins.items() if self._places[column]}
        for _ in range(_MOST_RETRIES):  # a pad comes before the padded size from which it follows
            if all(found[it] for it in wanted):
                break
            unfit = [column for column, survivors in found.items() if not survivors]
            found |= {it: self._fit(it, targets[it], pool, is_retry=True) for it in unfit}
            if not any(found[it] for it in unfit):
                break
        numbers = {
            place: Learned(found[first], targets[first], bool(self._is_float[column]))
            for column, first in twins.items()
            if (place := self._places[column])
        }
        self._learned = numbers, pool
        return self._learned

    def _fit(self, column: int, target: Vector, pool: Pool, is_retry: bool = False) -> list[Fit]:
        """The earlier survivors serve until one is struck out. A search that failed waits."""
        survivors, count = self._fits.get(column, ([], 0))
        if survivors:
            is_due = not all(gives(it.formula.at(pool.points), target).all() for it in survivors)
        else:
            is_due = len(target) >= 2 * count or (is_retry and len(target) == count)
        if is_due:
            survivors = fit(pool, target, self.is_complete)
            if not survivors and target.dtype.kind != "f":
                survivors = fit(pool, target.astype(np.float64)) if self._is_float[column] else []
            self._fits[column] = survivors, len(target)
        if survivors:
            pool.add(survivors[0].formula)
        return survivors


def regroup(families: list[Family], traces: Iterable[ProgramTrace]) -> None:
    """Adds traces to their families. A trace with more steps may take whole families over."""
    for trace in sorted(traces, key=lambda it: -len(it.steps)):
        if any(family.take(trace) for family in families):
            continue
        new = Family(trace)
        for old in [it for it in families if all(align(trace, m) for m in it.members)]:
            families.remove(old)
            for member in old.members:
                new.take(member)
        families.append(new)


def _places(base: ProgramTrace) -> Iterator[NumberPlace | None]:
    """The place of each column, or None for a result's dim, which only feeds the pool."""
    for index, step in enumerate(base.steps):
        yield from (NumberPlace(index, it) for it in range(len(step.numbers)))
        yield from [None] * sum(map(len, step.shapes))


def _in_own_type(column: Vector) -> Vector:
    is_whole = np.all((column == np.round(column)) & (np.abs(column) < _EXACT_INTEGERS))
    return column.astype(np.int64) if is_whole else column
