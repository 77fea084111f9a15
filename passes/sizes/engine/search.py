"""A bounded search over the solver's choices, for when the likeliest reading conflicts."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.editing import all_nodes
from onnx_mend.passes.sizes.engine.solve import solve
from onnx_mend.passes.sizes.engine.walk import Trial
from onnx_mend.passes.sizes.problem import Problem
from onnx_mend.passes.sizes.sites.upstream import upstream_values

MAX_SOLVES = 100
MAX_IDLE_SOLVES = 30
"""Solves in a row that get no further than an earlier one."""
MAX_VISITED_NODES = 150_000
"""Nodes times solves. It bounds the search's time on a large model."""
MIN_SOLVES = 3

Picks = dict[Hashable, int]

_NEAREST_CHOICES = 8


def solutions(problem: Problem) -> Iterator[Trial]:
    """Trials without conflicts, likeliest first. If there is none, the likeliest with conflicts."""
    budget = max(MIN_SOLVES, min(MAX_SOLVES, MAX_VISITED_NODES // max(len(problem.live), 1)))
    order = {node: index for index, node in enumerate(all_nodes(problem.model.graph))}
    serial = itertools.count()
    queue: list[tuple[tuple[int, ...], int, Picks]] = [((), next(serial), {})]
    seen: set[frozenset[tuple[Hashable, int]]] = set()
    found: set[tuple[str, ...]] = set()
    likeliest, furthest, idle = None, -1, 0
    for _ in range(budget):
        if not queue or idle > MAX_IDLE_SOLVES:
            break
        _, _, picks = heapq.heappop(queue)
        trial = solve(problem, picks)
        likeliest = likeliest or trial
        summary = tuple(str(edit.diagnostic) for edits in trial.edits.values() for edit in edits)
        if not trial.conflicts and summary not in found:
            found.add(summary)
            yield trial
        # A reading that gets further before its first conflict is built on first.
        reach = order[trial.conflicts[0].node] if trial.conflicts else len(order)
        furthest, idle = (reach, 0) if reach > furthest else (furthest, idle + 1)
        for rank, other in enumerate(_neighbours(trial, picks)):
            if frozenset(other.items()) not in seen:
                seen.add(frozenset(other.items()))
                heapq.heappush(queue, ((-reach, len(other), rank), next(serial), other))
    if not found and likeliest is not None:
        yield likeliest


def _neighbours(trial: Trial, picks: Picks) -> Iterator[Picks]:
    """The picks with one choice changed: first for all like nodes, then for one node alone."""
    choices = [
        (node, signature, count)
        for node in _suspects(trial)
        for signature, count in trial.progress.choices.get(node, {}).items()
    ][: _NEAREST_CHOICES if trial.conflicts else None]
    for index in range(max((count for _, _, count in choices), default=0)):
        for is_alone in (False, True):
            for node, signature, count in choices:
                current = picks.get((node, signature), picks.get(signature, 0))
                if current != index < count:
                    yield {**picks, (node, signature) if is_alone else signature: index}


def _suspects(trial: Trial) -> list[ir.Node]:
    """The nodes whose choices may be at fault, nearest to the first conflict first."""
    if not trial.conflicts:
        return list(trial.progress.choices)
    node = trial.conflicts[0].node
    producers = (value.producer() for value in upstream_values(node))
    return list(dict.fromkeys([node, *filter(None, producers)]))
