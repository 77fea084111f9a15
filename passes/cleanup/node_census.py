"""Chooses between two ways to compute each of some values, so that the fewest nodes are needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import onnx_ir as ir

MAX_WEIGHED = 128
"""How many values are weighed one by one, which keeps the search linear. The rest go together."""

_NODE_COST = 1024


def cheapest_choice(
    alternatives: Mapping[ir.Value, ir.Value], results: list[ir.Value], nodes: set[ir.Node]
) -> dict[ir.Value, ir.Value]:
    """The alternatives to take, such that `results` need fewer of `nodes`; or none."""
    census = _Census(nodes)
    for value in results:
        census.count(value, 1)
    best_cost, best = census.cost, {}
    # Alternatives share nodes, so taking one may pay only once others are taken, or the reverse.
    for take_all in (False, True):
        for old, new in alternatives.items():
            census.choose(old, new if take_all else old)
        for old, new in list(alternatives.items())[:MAX_WEIGHED]:
            cost = census.cost
            census.choose(old, old if take_all else new)
            if census.cost >= cost:
                census.choose(old, new if take_all else old)
        if census.cost < best_cost:
            best_cost, best = census.cost, dict(census.chosen)
    return {old: new for old, new in best.items() if new is not old}


class _Census:
    """Counts the readers that each node would have. Edits nothing."""

    def __init__(self, nodes: set[ir.Node]) -> None:
        self.cost = 0
        self.chosen: dict[ir.Value, ir.Value] = {}
        self._nodes = nodes
        self._readers: Counter[ir.Node] = Counter()

    def choose(self, value: ir.Value, substitute: ir.Value) -> None:
        self.count(substitute, 1)
        self.count(self.chosen.get(value, value), -1)
        self.chosen[value] = substitute

    def count(self, value: ir.Value, step: int) -> None:
        pending = [value.producer()]
        while pending:
            node = pending.pop()
            if node is None or node not in self._nodes:
                continue
            self._readers[node] += step
            if self._readers[node] == (1 if step > 0 else 0):
                producers = [source.producer() for source in node.inputs if source is not None]
                # Of two equally short forms, the one that reads the graph's inputs wins.
                reads_data = any(p is not None and p not in self._nodes for p in producers)
                self.cost += step * (_NODE_COST + reads_data)
                pending += producers
