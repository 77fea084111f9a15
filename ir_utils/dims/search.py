"""Finds sizes that meet a set of conditions and lie near the wanted ones."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims.relations import Relation

MAX_SIZE = 1 << 17
MAX_STEPS = 8_000  # for each width
_ALIGNMENTS = (2, 4, 8, 16, 32, 64, 128, 3, 7, 14, 28, 56)
_WIDTHS = (8, 32, 1200)
_NEIGHBOURS = 8  # the dims before it that a preference compares a dim with

Preference: TypeAlias = Callable[[int, Sequence[int]], bool]
"""May turn a size down in the light of those chosen just before it."""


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


@functools.lru_cache(256)
def _candidates(wish: Wish, divisors: tuple[int, ...]) -> list[int]:
    """Neighbours, then multiples of likely divisors, then all the rest by their distance."""
    size = min(max(wish.size, wish.low), wish.high)
    near = [size, *(size + side * step for step in range(1, 600) for side in (-1, 1))]
    steps = [*divisors, *_ALIGNMENTS, *([wish.avoid] if wish.avoid else [])]
    multiples = ((size // step * step, (size // step + 1) * step) for step in steps)
    rounded = [n for pair in multiples for n in sorted(pair, key=lambda n: abs(n - size))]
    far = [int(size * 1.3**power) // 64 * 64 for power in range(1, 48)]
    order = dict.fromkeys([*near[:3], *rounded, *near, *far, *(2**n for n in range(18))])
    last = [] if wish.avoid is None else [wish.avoid]
    found = [*(n for n in order if n != wish.avoid), *last]
    return [n for n in found if wish.low <= n <= wish.high]


def coprime(size: int, chosen: Sequence[int]) -> bool:
    """Accepts a size that has no factor in common with the others."""
    return all(math.gcd(size, other) == 1 for other in chosen)


def distinct(size: int, chosen: Sequence[int]) -> bool:
    """Accepts a size that no other dim has."""
    return size == 1 or size not in chosen


class Conditions:
    """Relations between named dims, in groups that nothing links, each of which is solved alone."""

    def __init__(self, relations: Iterable[Relation], names: Sequence[str]) -> None:
        self.relations = list(relations)
        place = {name: index for index, name in enumerate(names)}
        self._own: dict[str, list[Relation]] = {name: [] for name in names}
        self._joint: dict[str, list[Relation]] = {name: [] for name in names}
        """Each relation of several dims, under the last of them."""
        self._twin: dict[str, str] = {}
        """For a dim that must equal an earlier one, that one."""
        divisors: dict[str, set[int]] = {name: set() for name in names}
        self.groups = {name: [name] for name in names}
        for relation in self.relations:
            first, *rest = ordered = sorted(relation.symbols, key=place.__getitem__)
            (self._joint if rest else self._own)[ordered[-1]].append(relation)
            sides = map(dims.symbol_name, (relation.left, relation.right))
            if rest and relation.relation == "==" and all(sides):
                self._twin.setdefault(rest[0], first)
            found = _divisors(relation)
            for name in ordered:
                divisors[name] |= found
                self._link(first, name)
        for group in {id(group): group for group in self.groups.values()}.values():
            group.sort(key=place.__getitem__)
        self._divisors = {n: tuple(sorted(it, reverse=True)[:4]) for n, it in divisors.items()}

    def solve(
        self, wishes: Mapping[str, Wish], prefer: Preference | None = None
    ) -> dict[str, int] | None:
        """Sizes for the wished dims, which must be whole groups. None if a bounded search fails."""
        sizes: dict[str, int] = {}
        for group in (self.groups[name] for name in wishes if name not in sizes):
            options = {name: _Options(self._allowed(name, wishes[name])) for name in group}
            if not any(self._search(options, wishes, sizes, width, prefer) for width in _WIDTHS):
                return None
        return {name: sizes[name] for name in wishes}

    def _link(self, first: str, second: str) -> None:
        small, large = sorted((self.groups[first], self.groups[second]), key=len)
        if small is not large:
            large += small
            self.groups.update(dict.fromkeys(small, large))

    def _allowed(self, name: str, wish: Wish) -> Iterator[int]:
        for size in _candidates(wish, self._divisors[name]):
            if _all_hold(self._own[name], {name: size}):
                yield size

    def _search(
        self,
        options: Mapping[str, _Options],
        wishes: Mapping[str, Wish],
        sizes: dict[str, int],
        width: int,
        prefer: Preference | None,
    ) -> bool:
        """Backtracks over each dim's best `width` sizes. Adds the whole group, or nothing."""

        def tries(name: str) -> Iterator[int]:
            if name not in self._twin:
                before = list(itertools.islice(reversed(sizes.values()), _NEIGHBOURS))
                return (n for n in options[name].best(width) if not prefer or prefer(n, before))
            size, wish = sizes[self._twin[name]], wishes[name]
            fits = wish.low <= size <= wish.high and _all_hold(self._own[name], {name: size})
            return iter([size] * fits)

        names = list(options)
        stack = [tries(names[0])]
        for _ in range(MAX_STEPS + len(names)):
            name = names[len(stack) - 1]
            sizes.pop(name, None)
            if (size := next(stack[-1], None)) is None:
                stack.pop()
                if not stack:
                    return False
                continue
            sizes[name] = size
            if _all_hold(self._joint[name], sizes):
                if len(stack) == len(names):
                    return True
                stack.append(tries(names[len(stack)]))
        for name in names:
            sizes.pop(name, None)
        return False


class _Options:
    """A dim's allowed sizes, found as they are needed and kept for the next round."""

    def __init__(self, sizes: Iterator[int]) -> None:
        self._unseen, self._found = sizes, list[int]()

    def best(self, width: int) -> Iterator[int]:
        for index in range(width):
            self._found.extend(itertools.islice(self._unseen, int(index == len(self._found))))
            if index == len(self._found):
                return
            yield self._found[index]


def _divisors(relation: Relation) -> set[int]:
    """The numbers that an equation divides by."""
    sides = (relation.left, relation.right) if relation.relation in ("==", "~") else ()
    atoms = (atom for side in sides for term, _ in dims.terms_of(side) for atom in term)
    found = (atom.args[1] for atom in atoms if atom.kind == "floordiv")
    return {divisor for divisor in found if isinstance(divisor, int)}


def _all_hold(relations: list[Relation], sizes: Mapping[str, int]) -> bool:
    for index, relation in enumerate(relations):
        if not relation.holds(sizes):
            relations.insert(0, relations.pop(index))  # it is likely to fail the next size too
            return False
    return True
