"""Gives each variable the label of least total cost, by minimum cuts.

Each move lets any set of variables switch to one label, and a minimum cut finds the best set
(alpha-expansion). With two labels the result is optimal. With more, no such move improves it.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

_V = TypeVar("_V", bound=Hashable)
_L = TypeVar("_L", bound=int)
_NEVER = 2**60


@dataclass
class LabellingProblem(Generic[_V, _L]):
    """Three kinds of cost."""

    own: dict[_V, dict[_L, int]] = field(default_factory=dict)
    """For each variable, the labels that it may take and their costs."""
    pairs: list[tuple[_V, _V, Callable[[_L, _L], int]]] = field(default_factory=list)
    """Each cost is 0 for equal labels, and no detour over a third label is cheaper."""
    sets: list[tuple[Sequence[_V], int]] = field(default_factory=list)
    """A cost for each distinct label among these variables."""

    def cost(self, labels: Mapping[_V, _L]) -> int:
        return (
            sum(costs[labels[variable]] for variable, costs in self.own.items())
            + sum(cost(labels[first], labels[second]) for first, second, cost in self.pairs)
            + sum(cost * len({labels[it] for it in members}) for members, cost in self.sets)
        )

    def solve(self, start: Mapping[_V, _L]) -> dict[_V, _L]:
        """A variable leaves its label in `start` only if that lowers the cost."""
        labels, cost = dict(start), self.cost(start)
        everything = sorted({label for costs in self.own.values() for label in costs})
        pending = deque(everything)
        while pending:
            label = pending.popleft()
            moved = labels | dict.fromkeys(self._switching(labels, label), label)
            if (lower := self.cost(moved)) < cost:
                labels, cost = moved, lower
                pending = deque(other for other in everything if other != label)
        return labels

    def _switching(self, labels: Mapping[_V, _L], new: _L) -> list[_V]:
        cut = _Cut()
        for variable, costs in self.own.items():
            cut.gain[variable] += costs[labels[variable]] - costs.get(new, _NEVER)
        for first, second, cost in self.pairs:
            old, other = labels[first], labels[second]
            neither, only_first, only_second = cost(old, other), cost(new, other), cost(old, new)
            cut.gain[first] += only_second
            cut.gain[second] += neither - only_second
            cut.link(first, second, only_first + only_second - neither)
        for members, price in self.sets:
            self._add_set(cut, members, price, labels, new)
        side = cut.best_side()
        return [variable for variable in self.own if variable in side]

    def _add_set(
        self, cut: _Cut, members: Sequence[_V], price: int, labels: Mapping[_V, _L], new: _L
    ) -> None:
        present = {labels[member] for member in members}
        if new not in present:
            cut.gain[arrival := object()] -= price  # paid once, if any member switches
            for member in members:
                cut.link(member, arrival, _NEVER)
        for old in sorted(present - {new}):
            cut.gain[departure := object()] += price  # saved, if all that have the label switch
            for member in members:
                if labels[member] == old:
                    cut.link(departure, member, _NEVER)


class _Cut:
    """Finds the smallest set whose gains, less the links that leave it, are greatest."""

    def __init__(self) -> None:
        self.gain: defaultdict[Hashable, int] = defaultdict(int)
        self._room: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)

    def link(self, inside: Hashable, outside: Hashable, cost: int) -> None:
        if cost > 0 and inside is not outside:
            self._room[inside][outside] = self._room[inside].get(outside, 0) + cost
            self._room[outside].setdefault(inside, 0)

    def best_side(self) -> set[Hashable]:
        """Sends each gain to losses along the links. What a leftover gain can reach is the set."""
        side: set[Hashable] = set()
        for start in list(self.gain):
            while self.gain[start] > 0 and start not in side:
                came_from, end = self._search(start, side)
                if end is None:
                    side.update(came_from)
                else:
                    self._send(start, end, came_from)
        return side

    def _search(
        self, start: Hashable, closed: set[Hashable]
    ) -> tuple[dict[Hashable, Hashable], Hashable | None]:
        came_from, queue = {start: start}, deque([start])
        while queue:
            here = queue.popleft()
            if self.gain[here] < 0:
                return came_from, here
            for there, room in self._room[here].items():
                if room and there not in came_from and there not in closed:
                    came_from[there] = here
                    queue.append(there)
        return came_from, None

    def _send(self, start: Hashable, end: Hashable, came_from: dict[Hashable, Hashable]) -> None:
        path, here = [], end
        while here is not start:
            path.append((came_from[here], here))
            here = came_from[here]
        amount = min(self.gain[start], -self.gain[end], *(self._room[a][b] for a, b in path))
        self.gain[start] -= amount
        self.gain[end] += amount
        for source, target in path:
            self._room[source][target] -= amount
            self._room[target][source] += amount
