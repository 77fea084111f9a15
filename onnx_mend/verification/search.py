"""Finds sizes that meet a set of conditions and lie near the wanted ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from onnx_mend.verification.conditions import Condition

MAX_SIZE = 1 << 17
MAX_STEPS = 8_000  # for each width
_ALIGNMENTS = (2, 4, 8, 16, 32, 64, 128, 3, 7, 14, 28, 56)
_WIDTHS = (8, 32, 1200)


@dataclass(frozen=True)
class Wish:
    """The size wanted of one dim. Any from `low` to `high` will do, but `avoid` comes last."""

    size: int
    low: int = 1
    high: int = MAX_SIZE
    avoid: int | None = None

    @classmethod
    def exactly(cls, size: int) -> Wish:
        """This size and no other."""
        return cls(size, size, size)

    def candidates(self, divisors: Iterable[int] = ()) -> Iterator[int]:
        """Neighbours, then multiples of likely divisors, then all the rest by their distance."""
        size = min(max(self.size, self.low), self.high)
        near = sorted(range(size - 600, size + 600), key=lambda n: abs(n - size))
        steps = [*divisors, *_ALIGNMENTS, *([self.avoid] if self.avoid else [])]
        multiples = ((size // step * step, (size // step + 1) * step) for step in steps)
        rounded = [n for pair in multiples for n in sorted(pair, key=lambda n: abs(n - size))]
        far = [int(size * 1.3**power) // 64 * 64 for power in range(1, 48)]
        order = dict.fromkeys([*near[:3], *rounded, *near, *far, *(2**n for n in range(18))])
        yield from (n for n in order if self.low <= n <= self.high and n != self.avoid)
        if self.avoid is not None and self.low <= self.avoid <= self.high:
            yield self.avoid


def solve(
    conditions: Sequence[Condition],
    wishes: Mapping[str, Wish],
    accept: Callable[[str, int, Mapping[str, int]], bool] = lambda *_: True,
) -> dict[str, int] | None:
    """Sizes for all wished dims, or None if a bounded search finds none.

    `accept(name, size, chosen)` may turn a size down in the light of those chosen before it.
    """
    sizes: dict[str, int] = {}
    for group in _groups(conditions, list(wishes)):
        search = _Search(conditions, {name: wishes[name] for name in group}, accept)
        if not any(search.run(sizes, width) for width in _WIDTHS):
            return None
    return {name: sizes[name] for name in wishes}


def coprime(name: str, size: int, chosen: Mapping[str, int]) -> bool:
    """Accepts a size that has no factor in common with the others."""
    return all(math.gcd(size, other) == 1 for other in chosen.values())


def distinct(name: str, size: int, chosen: Mapping[str, int]) -> bool:
    """Accepts a size that no other dim has."""
    return size == 1 or size not in chosen.values()


def _groups(conditions: Sequence[Condition], names: list[str]) -> list[list[str]]:
    """The dims in groups that no condition links."""
    group_of = {name: frozenset([name]) for name in names}
    for symbols in {condition.symbols for condition in conditions}:
        merged = frozenset().union(*(group_of[name] for name in symbols))
        group_of.update(dict.fromkeys(merged, merged))
    return [[n for n in names if n in group] for group in dict.fromkeys(group_of.values())]


class _Search:
    """Backtracking over one group, on the best `width` candidates of each dim."""

    def __init__(
        self,
        conditions: Sequence[Condition],
        wishes: Mapping[str, Wish],
        accept: Callable[[str, int, Mapping[str, int]], bool],
    ) -> None:
        self._names, self._accept, self._steps = list(wishes), accept, 0
        self._found: dict[str, list[int]] = {name: [] for name in wishes}
        own: dict[str, list[Condition]] = {name: [] for name in wishes}
        self._joint: dict[str, list[Condition]] = {name: [] for name in wishes}
        for condition in conditions:
            if (symbols := condition.symbols) <= wishes.keys():
                last = max(symbols, key=self._names.index)
                (own if len(symbols) == 1 else self._joint)[last].append(condition)
        self._unseen = {
            name: _allowed(name, wish.candidates(_divisors(conditions, name)), own[name])
            for name, wish in wishes.items()
        }

    def run(self, sizes: dict[str, int], width: int) -> bool:
        """Adds the group's dims to `sizes`, or leaves it as it was."""
        self._steps = 0
        return self._extend(sizes, width, 0)

    def _extend(self, sizes: dict[str, int], width: int, index: int) -> bool:
        if index == len(self._names):
            return True
        name = self._names[index]
        for size in self._candidates(name, width):
            self._steps += 1
            if self._steps > MAX_STEPS:
                break
            if self._accept(name, size, sizes):
                sizes[name] = size
                if _all_hold(self._joint[name], sizes) and self._extend(sizes, width, index + 1):
                    return True
                del sizes[name]
        return False

    def _candidates(self, name: str, width: int) -> Iterator[int]:
        found = self._found[name]
        for index in range(width):
            found.extend(itertools.islice(self._unseen[name], int(index == len(found))))
            if index == len(found):
                return
            yield found[index]


def _allowed(name: str, sizes: Iterable[int], conditions: list[Condition]) -> Iterator[int]:
    return (size for size in sizes if _all_hold(conditions, {name: size}))


def _divisors(conditions: Sequence[Condition], name: str) -> list[int]:
    """The few largest numbers that a dim is divided by."""
    found = {n for it in conditions if name in it.symbols for n in it.divisors}
    return sorted(found, reverse=True)[:4]


def _all_hold(conditions: list[Condition], sizes: Mapping[str, int]) -> bool:
    for index, condition in enumerate(conditions):
        if not condition.holds(sizes):
            conditions.insert(0, conditions.pop(index))  # it is likely to fail the next size too
            return False
    return True
