"""The one gate that every solution passes: it is served only where no rival that counts matters.

A rival is struck out by `--assume`, by the exporter's trace, by an example or by a conflict. The
regions of the others are intersected. That is the limit, or a refusal if only the sample is left.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.passes.request import BY_ASSUME, assume_flag
from onnx_mend.passes.rules.caution import Weight
from onnx_mend.passes.rules.sizes import LITERAL_STAYS
from onnx_mend.passes.sizes.engine import rivals
from onnx_mend.passes.sizes.engine.decisions import Choice, Decision, Standing, reading_of, text_of
from onnx_mend.passes.sizes.engine.plan import Conflict
from onnx_mend.passes.sizes.engine.rivals import Contender, Region
from onnx_mend.passes.sizes.engine.walk import Walk

CONTESTED = "contested"
"""Marks the conflicts that only `--assume` or an example can lift."""
MOST_OPEN_CHOICES = 3
"""So many kinds of open choice are named. No further rival is solved for after that."""
NEARBY_SIZES = 256
"""How many larger sizes are tried, to find one inside a region."""

Conflicts = Callable[[tuple[Hashable, int]], Sequence[Limit]]
"""The equations that fail at other sizes with the candidate that has this key."""


@dataclass
class Weighing:
    """What the gate found."""

    refused: list[Contender] = field(default_factory=list)
    """For each choice that is open, a rival that leaves no room."""
    open_weights: dict[Choice, Weight] = field(default_factory=dict)
    """For each choice, the weightiest rival that did not count and may matter."""
    confirmed_by: dict[Choice, str] = field(default_factory=dict)


def weigh(walk: Walk, conflicts: Conflicts, passed_over: Collection[Hashable]) -> Weighing:
    """Adds the limits and the refusals that the surviving rivals call for.

    `passed_over` has the keys of the likeliest candidates that the search left after a conflict.
    """
    gate = _Gate(walk, conflicts, passed_over)
    for choice, decision in rivals.own_choices(walk).items():
        if choice.is_vouched_for:
            gate.verdict.confirmed_by[choice] = BY_ASSUME
        elif not choice.is_alone or choice.chosen.needs_confirmation:
            gate.weigh(choice, decision)
    return gate.verdict


class _Gate:
    def __init__(self, walk: Walk, conflicts: Conflicts, passed_over: Collection[Hashable]) -> None:
        self.verdict = Weighing()
        self._walk, self._conflicts, self._passed_over = walk, conflicts, passed_over
        self._request = walk.problem.evidence.request
        self._unmet: dict[Hashable, Sequence[Limit]] = {}
        self._has_room: dict[frozenset[Limit], bool] = {}
        self._open_kinds: set[Hashable] = set()

    def weigh(self, choice: Choice, decision: Decision) -> None:
        walk, name = self._walk, choice.node.name
        if choice.chosen.needs_confirmation and not _is_picked_by_example(walk, choice, decision):
            rule = choice.chosen.rule
            self._refuse(decision, f"no example shows that {rule.text}", rule)
        least, examples = self._request.least_weight(name), []
        is_told = rivals.rests_on_examples(choice)
        contenders = rivals.contenders(walk, choice, decision, self._passed_over)
        for contender in sorted(contenders, key=lambda it: -it.weight):
            examples.append(rivals.example_against(walk, contender))
            is_told |= examples[-1] is not None and contender.weight >= least
            denial = contender.rival.denied_by
            if examples[-1] or (denial and self._request.assumes(denial, name)):
                continue
            region = rivals.region_of(walk, contender)
            if contender.weight < least:
                self.verdict.open_weights.setdefault(choice, contender.weight)
            elif not self._is_contradicted(contender, region) and not self._keep_to(
                region, contender
            ):
                return self._leave_open(contender)
        if is_told and least <= Weight.COMMON:
            for contender in rivals.of_another_aspect(walk, choice, decision):
                if not self._keep_to(contender.within, contender):
                    return self._leave_open(contender)
        if examples and all(examples) and examples[0]:
            self.verdict.confirmed_by[choice] = examples[0].name

    def _leave_open(self, contender: Contender) -> None:
        self.verdict.refused.append(contender)
        kind = (contender.choice.chosen.rule, contender.rival)
        self._refuse(contender.decision, _both_readings(contender), kind)

    def _is_contradicted(self, contender: Contender, region: Region) -> bool:
        """Solves for the rival, unless it cannot change a size by more than a remainder."""
        choice, other, agree = contender.choice, contender.candidate, self._walk.sample.agree
        if other is None or other.standing is Standing.LOST or other.content is not None:
            return False
        if region and all(it.relation == "==" and agree(it.left, it.right) for it in region):
            return False
        key = choice.key_of(other)
        if key not in self._unmet and len(self._open_kinds) < MOST_OPEN_CHOICES:
            self._unmet[key] = self._conflicts(key)
        unmet, slot = self._unmet.get(key, ()), contender.decision.slot
        # Nobody computes sizes in a model for one size. But one with literals is often just that.
        is_literal = reading_of(slot, other) == text_of(slot.literal)
        sample = self._walk.problem.sample
        return bool(unmet) and not (is_literal and _runs_outside(unmet, region, sample))

    def _keep_to(self, region: Region, contender: Contender) -> bool:
        """Narrows the limits to a region, unless that would leave a dim no size but the sample."""
        if region is None:
            return False
        plan, choice = self._walk.plan, contender.choice
        names = frozenset().union(*(limit.symbols for limit in region))
        both = frozenset([*region, *(it for it in plan.limits if it.symbols <= names)])
        if both not in self._has_room:
            self._has_room[both] = _leaves_room(both, self._walk.problem.sample)
        if self._has_room[both]:
            rule = choice.chosen.rule
            # Any literal can stay, so that rule is assumed at one node only.
            place = choice.node.name if rule is LITERAL_STAYS else None
            flag = assume_flag(contender.rival.denied_by or rule.id, place)
            for limit in region:
                plan.guard(replace(limit, node=choice.node.name, lifted_by=flag))
            plan.require_opset(choice.node, 9)
        return self._has_room[both]

    def _refuse(self, decision: Decision, reason: str, kind: Hashable) -> None:
        walk, slot = self._walk, decision.slot
        sizes = tuple(map(dims.symbol, sorted(decision.names & walk.input_symbols.keys())))
        message = f"{slot.place}: {reason}"
        walk.plan.conflicts.append(Conflict(slot.node, CONTESTED, message, sizes, kind=kind))
        self._open_kinds.add(kind)


def _both_readings(contender: Contender) -> str:
    slot, chosen, other = contender.decision.slot, contender.choice.chosen, contender.candidate
    second = f"{reading_of(slot, other)} ({other.rule.id})" if other else contender.rival.text
    return f"the file fits both {reading_of(slot, chosen)} ({chosen.rule.id}) and {second}"


def _is_picked_by_example(walk: Walk, choice: Choice, decision: Decision) -> bool:
    likeliest = choice.options[0]
    if likeliest is not choice.chosen:
        return rivals.may_be_told(walk, choice, likeliest)
    return rivals.is_off_the_sample(walk, choice, decision.names)


def _runs_outside(needs: Sequence[Limit], region: Region, sample: Mapping[str, int]) -> bool:
    """Whether a rival runs at a size where it matters, as a pool of 7 by 7 does on a map of 8."""
    names = frozenset().union(*(limit.symbols for limit in (*needs, *(region or ()))))
    if not names <= sample.keys():
        return True
    moves = (
        (name, size)
        for name in names
        for size in range(1, 3 * sample[name], max(sample[name] // NEARBY_SIZES, 1))
    )
    return any(
        all(it.holds(sizes) for it in needs)
        and not (region and all(it.holds(sizes) for it in region))
        for sizes in ({**sample, name: size} for name, size in moves if size != sample[name])
    )


def _leaves_room(limits: Iterable[Limit], sample: Mapping[str, int]) -> bool:
    """Whether each dim can leave the sample: at all if it is bounded, and else by far."""
    limits = list(limits)
    names = frozenset().union(*(limit.symbols for limit in limits))
    if not names <= sample.keys():
        return False
    return all(_can_move(limits, sample, name, names) for name in names)


def _can_move(
    limits: Sequence[Limit], sample: Mapping[str, int], name: str, names: frozenset[str]
) -> bool:
    size = sample[name]
    bounds = [it for it in limits if it.relation == "<=" and name in it.symbols]
    far = (*range(3 * size, 3 * size + NEARBY_SIZES), *range(4 * size, 9 * size + 1, size or 1))
    is_bounded = not any(all(it.holds({**sample, name: n}) for it in bounds) for n in far)
    least = 1 if len(bounds) == len(limits) else 2  # at 1, most formulas meet by chance
    near = (*range(size - 1, least - 1, -1), *range(size + 1, 3 * size)) if is_bounded else ()
    for moved in (*far, *near):
        alone = {**sample, name: moved}
        together = {**sample, **{it: sample[it] + moved - size for it in names}}
        # A total of two lengths may be shared out in another way, or move with one of them.
        shifts = itertools.product(names - {name}, (size - moved, moved - size))
        traded = ({**alone, it: sample[it] + shift} for it, shift in shifts)
        for sizes in (alone, together, *traded):
            if min(sizes[it] for it in names) >= 0 and all(it.holds(sizes) for it in limits):
                return True
    return False
