"""The only way to a decision. It applies `--set`, `--assume`, examples and the search's picks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.rule import Rival, Rule
from onnx_mend.passes.rules.sizes import LITERAL_STAYS, OUT_OF_REACH
from onnx_mend.passes.sizes.engine.decisions import (
    Answer,
    Candidate,
    Choice,
    Decision,
    Slot,
    Standing,
    names_in,
    reading_of,
    text_of,
)
from onnx_mend.passes.sizes.engine.equations import Candidates, Hole
from onnx_mend.passes.sizes.engine.plan import Plan
from onnx_mend.passes.sizes.engine.state import SolveState, pick_keys
from onnx_mend.passes.sizes.evidence.examples import Observation
from onnx_mend.passes.sizes.evidence.exporters import trace_at
from onnx_mend.passes.sizes.problem import Problem

_Value = TypeVar("_Value")
_Seen: TypeAlias = "tuple[Observation, Dim, int | None]"


class Decider:
    """Decides slots for one walk, and records each decision in its plan."""

    def __init__(self, problem: Problem, state: SolveState, plan: Plan) -> None:
        self._problem, self._state, self._plan = problem, state, plan
        self._evidence, self._equations = problem.evidence, state.equations
        self._seen: dict[Dim, list[_Seen]] = defaultdict(list)
        self.set_by_hand: set[tuple[ir.Node, int]] = set()

    def is_set(self, node: ir.Node, axis: int | None = None) -> bool:
        """Whether the user set a size of this axis of the node's output, or of any."""
        sizes = self._evidence.sizes.get(node, {})
        return bool(sizes) if axis is None else axis in sizes

    def as_set(self, slot: Slot) -> Dim:
        """What the user set, or else the literal, which the closing sweep then decides."""
        by_hand = self._by_hand(slot)
        return slot.literal if by_hand is None else by_hand

    def size(self, slot: Slot, candidates: Candidates, role: Hashable = None) -> Dim:
        """The slot's size. Equations come first, so until a later walk this is a hole.

        `candidates` is asked only if no equation fixes the hole.
        """
        if (by_hand := self._by_hand(slot)) is not None:
            return by_hand
        answer = self._equations.open((slot.node, slot.place, role), slot, candidates)
        self._record(slot, text_of(answer.dim), answer.choice, answer.forced_by, answer.dim)
        return answer.dim

    def equate(self, slot: Slot, dim: Dim, label: str | None = None) -> Dim:
        """The size of a slot that its own node needs to equal `dim`."""
        by_hand = self._by_hand(slot)
        if by_hand is None:
            self._record(slot, label or text_of(dim), None, slot.node, dim)
        return dim if by_hand is None else by_hand

    def pick_size(self, slot: Slot, candidates: Sequence[Candidate[Dim]]) -> Dim:
        """The slot's size at once, where what follows needs its origin and cannot wait."""
        by_hand = self._by_hand(slot)
        picked = self.pick(slot, candidates) if by_hand is None else by_hand
        return slot.literal if picked is None else picked

    def pick(
        self, slot: Slot, candidates: Sequence[Candidate[_Value]], signature: Hashable = None
    ) -> _Value | None:
        """The likeliest candidate's value, or the one that evidence or the search prefers.

        None leaves the slot as it is. It is also the answer if no candidate may be taken.
        """
        choice = self._choose([slot], _by_rank(candidates), signature)
        if choice is None:
            return None
        self._record(slot, reading_of(slot, choice.chosen), choice, None)
        value: _Value = choice.chosen.value
        return value

    def keep(self, slot: Slot, rule: Rule, *doubts: Doubt, refuted: tuple[Rival, ...] = ()) -> None:
        """Leaves the slot as it is, under a rule whose rivals the gate then weighs."""
        self.pick(slot, [Candidate(None, rule, doubts=doubts, refuted=refuted)])

    def observe(self, observation: Observation, dim: Dim, seen: int | None) -> None:
        """Notes that an example had `seen` for a dim, which strikes out candidates of its holes."""
        for hole in self._equations.holes_in(dim):
            self._seen[hole.symbol].append((observation, dim, seen))

    def fits_examples(self, hole: Hole, size: Dim) -> bool:
        """Whether the examples' shapes allow this size, whatever answer the hole has by now."""
        effect, resolve = hole.slot.effect, self._equations.resolve
        values = {str(hole.symbol): effect(size) if effect else size}

        def filled(dim: Dim) -> Dim:
            return resolve(dims.substitute(dim, values))

        return all(
            observation.allows(filled(filled(dim)), seen)
            for observation, dim, seen in self._seen.get(hole.symbol, ())
        )

    def settle(self, hole: Hole) -> bool:
        """Gives a hole that no equation fixes one of its candidates. False if it has none."""
        equations = self._equations
        equal = [h for h in equations.equal_holes(hole) if h.slot.node in self._problem.live]
        slots = [hole.slot, *(other.slot for other in equal)]
        offered = _by_rank([it for other in equal for it in other.candidates(equal)])
        distinct: dict[Dim, Candidate[Dim]] = {}
        # That no dim can have given one hole says nothing for another, which has rivals of its own.
        weighed = {it.value for it in offered if it.rule is LITERAL_STAYS}
        offered = [it for it in offered if it.rule is not OUT_OF_REACH or it.value not in weighed]
        for candidate in sorted(offered, key=lambda it: not self._is_assumed(it, slots)):
            distinct.setdefault(candidate.value, candidate)
        defined = [it for it in distinct.values() if not equations.is_circular(hole, it.value)]
        admitted = [it for it in defined if equations.admits(hole, it.value)]
        if self._state.trial:  # a rival that leaves this hole no answer is to meet its conflict
            admitted = admitted or defined
        fitting = [it for it in admitted if self.fits_examples(hole, it.value)]
        choice = self._choose(slots, fitting or admitted, None, 0 < len(fitting) < len(admitted))
        if choice is not None:
            equations.assign(hole, Answer(choice.chosen.value, choice))
            equations.solve_pending()
        return choice is not None

    def _by_hand(self, slot: Slot) -> Dim | None:
        if slot.axis is None or not self.is_set(slot.node, slot.axis):
            return None
        self.set_by_hand.add((slot.node, slot.axis))
        size = self._evidence.sizes[slot.node][slot.axis]
        size = slot.from_output(size) if slot.from_output else size
        self._record(slot, text_of(size), None, None, size)
        return size

    def _choose(
        self,
        slots: Sequence[Slot],
        candidates: Sequence[Candidate[Any]],
        signature: Hashable,
        is_narrowed: bool = False,
    ) -> Choice | None:
        state, node = self._state, slots[0].node
        candidates = self._as_traced(node, candidates)
        usable = [it for it in candidates if it.standing is not Standing.LOST]
        assumed = [it for it in usable if self._is_assumed(it, slots)]
        usable = [it for it in usable if it.standing is not Standing.RULED_OUT]
        options = assumed or [
            it for it in usable if state.tries_unseen or not it.needs_confirmation
        ]
        state.withheld_unseen |= not assumed and len(options) < len(usable)
        if not options:
            return None
        if signature is None:
            signature = tuple((it.rule.id, reading_of(slots[0], it)) for it in options)
        chosen = options[0] if len(options) == 1 else self._picked(node, signature, options)
        if state.trial and state.trial[0] == signature and state.trial[1] < len(candidates):
            options = [chosen := candidates[state.trial[1]]]
        effect = slots[0].effect
        choice = Choice(
            node, signature, candidates, options, chosen, bool(assumed), effect, is_narrowed
        )
        if len(options) > 1:
            state.choices.setdefault(node, {})[signature] = choice
        return choice

    def _as_traced(
        self, node: ir.Node, candidates: Sequence[Candidate[Any]]
    ) -> Sequence[Candidate[Any]]:
        """The candidates, after what the exporter left at the node."""
        trace = trace_at(self._problem.model, node)
        if trace is None or not any(it.rule in trace.shows for it in candidates):
            return candidates
        shown = [
            replace(it, standing=Standing.POSSIBLE, refuted=(*it.refuted, *trace.refutes))
            for it in candidates
            if it.rule in trace.shows and it.standing is not Standing.LOST
        ]
        others = (
            replace(it, standing=Standing.RULED_OUT) if it.rule in trace.rules_out else it
            for it in candidates
            if it.rule not in trace.shows or it.standing is Standing.LOST
        )
        return [*shown, *others]

    def _picked(
        self, node: ir.Node, signature: Hashable, options: Sequence[Candidate[Any]]
    ) -> Candidate[Any]:
        picks = self._state.picks
        for key in pick_keys(node, signature):
            if key in picks:
                return options[min(picks[key], len(options) - 1)]
        return next((option for option in options if option.rule in picks), options[0])

    def _is_assumed(self, candidate: Candidate[Any], slots: Sequence[Slot]) -> bool:
        return any(self._evidence.request.assumes(candidate.rule.id, it.node.name) for it in slots)

    def _record(
        self, slot: Slot, result: str, choice: Choice | None, forced_by: ir.Node | None, *sizes: Dim
    ) -> None:
        names = dims.symbols_of(*sizes, *slot.depends_on)
        names |= names_in(choice.candidates) if choice else frozenset()
        self._plan.record(Decision(slot, result, choice, forced_by, names))


def _by_rank(candidates: Sequence[Candidate[_Value]]) -> list[Candidate[_Value]]:
    return sorted(candidates, key=lambda candidate: (candidate.needs_confirmation, candidate.rank))
