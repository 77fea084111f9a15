"""The sizes that a program has computed so far, from which its next number may follow."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnx_mend.learning.formulas import (
    Formula,
    Number,
    Points,
    Vector,
    apply,
    chosen,
    count_of,
    leaf,
    on_vectors,
)

MOST_TERMS = 40
_GLANCED_POINTS = 20
_PAIRED_DIMS = 4
_BITS_OF_OPERATION = {"*": 0.5, "+": 1, "-": 1, "//": 1, "/": 1, "floor": 1, "ceil": 1}
_BITS_OF_OTHER_OPERATION = 2


class Pool:
    """Terms with their values at some points. No two have the same values, and none is constant."""

    def __init__(self, points: Points, terms: Iterable[Formula] | None = None) -> None:
        self.points = points
        self.glance = np.unique(np.linspace(0, count_of(points) - 1, _GLANCED_POINTS).astype(int))
        """A few of the points. Most candidates fail there already."""
        self._values: dict[Formula, Vector] = {}
        self._seen: set[bytes] = set()
        self._own = [leaf(name) for name in points]
        for term in self._own if terms is None else terms:
            self.add(term)

    def add(self, term: Formula) -> None:
        """Takes a term in. Of a full pool, the oldest that is no input dim leaves."""
        values = term.at(self.points)
        if not term.is_whole or not np.ptp(values) or values.tobytes() in self._seen:
            return
        if len(self._values) == MOST_TERMS:
            oldest = next(it for it in self._values if it not in self._own)
            self._seen.remove(self._values.pop(oldest).tobytes())
        self._values[term] = values
        self._seen.add(values.tobytes())
        vars(self).pop("terms", None)
        vars(self).pop("pairs", None)

    def within(self, mask: Vector) -> Pool:
        """The same terms at some of the points."""
        return Pool(chosen(self.points, mask), self._values)

    def __iter__(self) -> Iterator[tuple[Formula, Vector]]:
        return iter(self._values.items())

    @functools.cached_property
    def terms(self) -> Bank:
        """The terms, and the usual measures of two input dims."""
        listed = [*self._values, *measures(self._own[-_PAIRED_DIMS:])]
        rows = [term.at(self.points)[self.glance] for term in listed]
        return Bank(listed, np.array(rows).reshape(len(listed), len(self.glance)))

    @functools.cached_property
    def pairs(self) -> Bank:
        """Every operation on two terms."""
        terms = list(self._values)
        values = self.terms.values[: len(terms)]
        operations = ("+", "-", "*", "//", "%", "min", "max")
        tables = [on_vectors(it, values[:, None], values[None]) for it in operations]
        return Bank(_Pairs(operations, terms), np.reshape(tables, (-1, len(self.glance))))

    def bits(self, formula: Formula) -> float:
        """How much it takes to say a formula. The shorter of two that fit is the likelier."""
        if formula.operation is None:
            return 1 if isinstance(formula.leaf, str) else bits_of_number(formula.leaf)
        if formula in self._values:
            return 1.5
        if formula.operation == "//" and formula.operands[0].operation == "+":
            (term, shift), divisor = formula.operands[0].operands, formula.operands[1]
            if (
                divisor.leaf
                and isinstance(divisor.leaf, int)
                and shift.leaf in (divisor.leaf - 1, divisor.leaf // 2)
            ):
                return 1 + self.bits(term // divisor)  # it only rounds up, or to the nearest
        own = _BITS_OF_OPERATION.get(formula.operation, _BITS_OF_OTHER_OPERATION)
        return own + sum(map(self.bits, formula.operands))


class Bank(NamedTuple):
    """Many terms, with one row of `values` for each, at the points of a glance."""

    terms: Sequence[Formula] | _Pairs
    values: Vector

    def listed(self) -> list[Formula]:
        """Every term."""
        return [self.terms[index] for index in range(len(self.values))]


class _Pairs:
    """Thousands of formulas, of which few are ever asked for."""

    def __init__(self, operations: Sequence[str], terms: Sequence[Formula]) -> None:
        self._operations, self._terms = operations, terms

    def __getitem__(self, index: int) -> Formula:
        rest, right = divmod(index, len(self._terms))
        operation, left = divmod(rest, len(self._terms))
        return apply(self._operations[operation], self._terms[left], self._terms[right])


def measures(sides: Sequence[Formula]) -> Iterator[Formula]:
    """The area, the shorter side, the longer side and the squared diagonal of each two sides."""
    for first, second in itertools.combinations(sides, 2):
        yield from (apply(operation, first, second) for operation in ("*", "min", "max"))
        yield first * first + second * second


def bits_of_number(number: Number) -> float:
    """Small numbers, powers of two and short decimals are the cheapest to say."""
    if isinstance(number, float):
        digits = f"{abs(number):.6e}".partition("e")[0].replace(".", "").rstrip("0")
        return 0 if 0 < abs(number) < 1e-8 else 3 * len(digits)  # what keeps a rounding exact
    size = abs(number)
    is_power = size & (size - 1) == 0
    return math.log2(1 + size.bit_length()) if is_power else math.log2(1 + size)
