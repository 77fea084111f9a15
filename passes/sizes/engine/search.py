"""A bounded search over the solver's choices, for when the likeliest reading will not do."""

from __future__ import annotations

import functools
import heapq
import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import all_nodes, nodes_above
from onnx_mend.passes.rules.rule import Risk
from onnx_mend.passes.sizes.engine import rivals
from onnx_mend.passes.sizes.engine.budget import RIVAL_STEPS, STEPS_TO_TEST_A_NODE, Budget
from onnx_mend.passes.sizes.engine.decisions import Choice, Decision
from onnx_mend.passes.sizes.engine.gate import Weighing, weigh
from onnx_mend.passes.sizes.engine.solve import EXAMPLE_DIFFERS, solve
from onnx_mend.passes.sizes.engine.state import Picks, Premise, pick_keys
from onnx_mend.passes.sizes.engine.walk import Operators, Walk
from onnx_mend.passes.sizes.problem import Problem

MAX_SOLVES = 100
MAX_IDLE_SOLVES = 30
"""Solves in a row that get no further than an earlier one."""
NEAREST_CHOICES = 8
"""How many choices above a conflict are tried otherwise."""
WAYS_ROUND_A_RIVAL = 2
"""Other choices that are changed along with a rival, before its conflict is believed."""


class Solution(NamedTuple):
    """A walk, with what the gate made of it."""

    walk: Walk
    verdict: Weighing


class Search:
    """Gives the solutions one by one, likeliest first.

    It holds no part of a model, so the next solution can be asked for on a fresh copy.
    """

    def __init__(self, operators: Operators, budget: Budget, most_solves: int = MAX_SOLVES) -> None:
        self._operators, self._budget, self._most_solves = operators, budget, most_solves
        # One for the picks without premises, and one for those with them.
        self._queues: list[list[tuple[tuple[float, ...], int, Picks]]] = [[((), 0, {})], []]
        self._turns = itertools.chain([0], itertools.cycle((0, 1)))  # the file's own readings first
        self._leads: list[Picks] | None = None
        self._serial = itertools.count(1)
        self._seen: set[frozenset[tuple[Hashable, int]]] = set()
        self._found: set[tuple[object, ...]] = set()
        self._after_last: list[Picks] = []
        self._passed_over: set[Hashable] = set()

    @property
    def has_more(self) -> bool:
        """Whether some choice is left to try."""
        is_left = any(self._queues) or bool(self._after_last)
        return bool(self._leads) or (is_left and not self._budget.is_spent)

    def reject(self, distance: float) -> None:
        """Tells how far the last solution was from the examples. Nearer ones are built on first."""
        self._enqueue(self._after_last, 0, distance)
        self._after_last = []

    def next(self, problem: Problem, tries_unseen: bool = False) -> Solution:
        """The next solution. If there is none, the likeliest reading, with its conflicts."""
        self.reject(0)
        tries_unseen |= bool(problem.evidence.observations)
        order = {node: index for index, node in enumerate(all_nodes(problem.model.graph))}
        likeliest: Walk | None = None
        pinned: Walk | None = None
        furthest, idle = -1, 0
        for _ in range(self._most_solves):
            is_spent = idle > MAX_IDLE_SOLVES or ((likeliest or pinned) and self._budget.is_spent)
            picks = self._take_turn(only_leads=bool(is_spent))
            if picks is None:
                break
            walk = self._solve(problem, picks, tries_unseen)
            if self._leads is None and walk.state.leads:
                self._leads = [{**picks, **lead} for lead in walk.state.leads]
            conflicts = walk.plan.conflicts
            if not conflicts and rivals.erased_choices(walk):
                pinned, idle = pinned or walk, idle + 1
                self._enqueue(_ways_round(walk, picks), 0, 0)
                continue
            if not conflicts and self._is_new(walk):
                self._after_last = list(_other_readings(walk, picks))
                return Solution(walk, self._weigh(walk))
            if not _differs_only(walk):
                choices = _choices_at(walk, walk.state.choices)
                self._passed_over |= {
                    it.key_of(it.chosen) for it in choices if it.chosen is it.options[0]
                }
            if likeliest is None or (_differs_only(walk) and not _differs_only(likeliest)):
                likeliest = walk
            # A reading that gets further before its first conflict is built on first.
            reach = min((order[it.node] for it in conflicts), default=len(order))
            furthest, idle = (reach, 0) if reach > furthest else (furthest, idle + 1)
            if conflicts:
                self._enqueue(_ways_round(walk, picks), len(order) - reach, 0)
        self._queues = [[], []]
        walk = pinned or likeliest or self._solve(problem, {}, tries_unseen)
        return Solution(walk, Weighing() if walk.plan.conflicts else self._weigh(walk))

    def _take_turn(self, only_leads: bool) -> Picks | None:
        """Picks without premises and picks with them take turns, so that both get their share."""
        turn = next(self._turns)
        if self._leads and (turn or only_leads or not self._queues[0]):
            return self._leads.pop(0)
        queue = self._queues[turn] or self._queues[1 - turn]
        return heapq.heappop(queue)[2] if queue and not only_leads else None

    def _solve(self, problem: Problem, picks: Picks, tries_unseen: bool) -> Walk:
        walk = solve(problem, self._operators, picks, tries_unseen)
        self._budget.charge(walk.state.steps)
        return walk

    def _weigh(self, walk: Walk) -> Weighing:
        allowed = min(RIVAL_STEPS, self._budget.steps)
        budget = Budget(allowed)
        verdict = weigh(walk, functools.partial(self._needs, walk, budget), self._passed_over)
        self._budget.steps -= allowed - budget.steps + STEPS_TO_TEST_A_NODE * len(walk.problem.live)
        return verdict

    def _needs(self, walk: Walk, budget: Budget, trial: tuple[Hashable, int]) -> list[Limit]:
        """What weights need of the rival in vain, also when the nearest choices give way."""
        state, pending, found = walk.state, [walk.state.picks], []
        for picks in pending:
            if budget.is_spent:
                return []
            tried = solve(walk.problem, self._operators, picks, state.tries_unseen, trial)
            budget.charge(tried.state.steps)
            needs = [*_needs_of_weights(tried, self._operators.layers), *_pinned_sizes(walk, tried)]
            if not needs:
                return []
            if picks is state.picks:
                found = needs
                pending += itertools.islice(_ways_round(tried, picks), WAYS_ROUND_A_RIVAL)
        return found

    def _is_new(self, walk: Walk) -> bool:
        summary = tuple(map(_outcome, walk.plan.decisions))
        is_new = summary not in self._found
        self._found.add(summary)
        return is_new

    def _enqueue(self, found: Iterable[Picks], unreached: int, distance: float) -> None:
        for rank, picks in enumerate(found):
            if frozenset(picks.items()) not in self._seen:
                self._seen.add(frozenset(picks.items()))
                priority = (unreached, distance, len(picks), rank)
                queue = self._queues[any(isinstance(key, Premise) for key in picks)]
                heapq.heappush(queue, (priority, next(self._serial), picks))


def _needs_of_weights(walk: Walk, layers: Collection[str]) -> Iterator[Limit]:
    """Only weights rule a source out. Any other conflict may show a reading that we lack."""
    for conflict in walk.plan.conflicts:
        node, is_equation = conflict.node, conflict.code == "size-conflict"
        has_weights = any(it is not None and walk.is_constant(it) for it in node.inputs)
        if is_equation and len(conflict.dims) == 2 and has_weights and node.op_type in layers:
            yield Limit(conflict.dims[0], "==", conflict.dims[1])


def _pinned_sizes(walk: Walk, tried: Walk) -> Iterator[Limit]:
    """The dims that a rival fits the weights with only if something upstream makes them static."""
    for choice in rivals.erased_choices(tried):
        for dim in walk.fact(choice.node.inputs[0]).shape or ():
            if not isinstance(dim, int) and walk.sample.covers(dim):
                yield Limit(dim, "==", walk.sample.at(dim))


def _outcome(decision: Decision) -> Hashable:
    """Equal where the edit is the same. A label need not say all that its rule does."""
    chosen = decision.choice.chosen if decision.choice else None
    rule = chosen.rule if chosen and chosen.label else None
    return decision.slot.node.name, decision.slot.place, decision.result, rule


def _differs_only(walk: Walk) -> bool:
    return all(conflict.code == EXAMPLE_DIFFERS for conflict in walk.plan.conflicts)


def _ways_round(walk: Walk, picks: Picks) -> Iterator[Picks]:
    """The picks with one choice changed, from among those nearest above what went wrong."""
    if not walk.plan.conflicts:
        erased = rivals.erased_choices(walk)[::-1][:NEAREST_CHOICES]
        return (changed for _, _, changed in _changes(walk, picks, erased))
    node = walk.plan.conflicts[0].node
    choices = _choices_at(walk, nodes_above(node.outputs[0]))
    if _differs_only(walk):
        return _other_readings(walk, picks, choices)
    plain = [it for it in choices if not it.options[1].needs_confirmation][:NEAREST_CHOICES]
    nearest = [*plain, *(it for it in choices[:NEAREST_CHOICES] if it not in plain)]
    return (changed for _, _, changed in _changes(walk, picks, nearest))


def _other_readings(
    walk: Walk, picks: Picks, choices: Iterable[Choice] | None = None
) -> Iterator[Picks]:
    """The same where no node is at fault: risky choices first, and only what examples can tell."""
    listed = _choices_at(walk, walk.state.choices) if choices is None else choices
    ordered = sorted(listed, key=lambda choice: choice.chosen.rule.risk is Risk.ROUTINE)
    has_examples = bool(walk.problem.evidence.observations)
    offers = {(it.rule, choice.signature) for choice in ordered for it in choice.options}
    places = Counter(rule for rule, _ in offers)
    for choice, index, changed in _changes(walk, picks, ordered):
        option = choice.options[index]
        if not has_examples or rivals.may_be_told(walk, choice, option):
            yield changed
            if has_examples and option.rule is not choice.chosen.rule and places[option.rule] > 1:
                yield {**picks, option.rule: 0}


def _choices_at(walk: Walk, nodes: Iterable[ir.Node]) -> list[Choice]:
    return [choice for node in nodes for choice in walk.state.choices.get(node, {}).values()]


def _changes(
    walk: Walk, picks: Picks, choices: list[Choice]
) -> Iterator[tuple[Choice, int, Picks]]:
    """Each other option of each choice: first for all like nodes, then for one node alone."""
    alike = Counter(choice.signature for choice in _choices_at(walk, walk.state.choices))
    for index in range(max((len(choice.options) for choice in choices), default=0)):
        for scope in (1, 0):
            for choice in choices:
                is_other = (
                    index < len(choice.options) and choice.options[index] is not choice.chosen
                )
                if is_other and (scope or alike[choice.signature] > 1):
                    key = pick_keys(choice.node, choice.signature)[scope]
                    yield choice, index, {**picks, key: index}
