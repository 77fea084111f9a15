"""Lists a decision's rivals, and tells where each cannot matter and what an example shows of it."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.rules.caution import Weight
from onnx_mend.passes.rules.rule import Agrees, Rival, rare
from onnx_mend.passes.rules.sizes import OTHER_SIDE
from onnx_mend.passes.sizes.engine.decisions import Candidate, Choice, Decision, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.examples import Observation

Region: TypeAlias = Sequence[Limit] | None
"""The sizes that meet all these limits. None is the sample alone."""

FAR_RATIO = 3
"""A count that is the same at two sizes so far apart does not even grow as their logarithm."""
_VISIBLE_SHARE = 1e-2
"""Tensors that differ by less may give outputs that pass for equal."""


@dataclass(frozen=True, eq=False)
class Contender:
    """One rival of one decision."""

    decision: Decision
    choice: Choice
    rival: Rival
    weight: Weight
    candidate: Candidate[Any] | None = None
    """The rival as the solver would build it, if it can."""
    within: Region = None


def own_choices(walk: Walk) -> dict[Choice, Decision]:
    """Each choice behind a decision, with the decision of the node where it was made."""
    found: dict[Choice, Decision] = {}
    for decision in walk.plan.decisions:
        choice = decision.choice
        if choice is not None and (
            choice not in found or found[choice].slot.node is not choice.node
        ):
            found[choice] = decision
    return found


def erased_choices(walk: Walk) -> list[Choice]:
    """The choices of earlier walks at Reshapes whose input an equation has since made static.

    Such a choice may be the very reason why a later weight fixes the size, as if by a pad.
    """
    equations = walk.equations
    return [
        choice
        for node, choices in walk.state.choices.items()
        if is_standard(node, "Reshape") and walk.fact(node.inputs[0]).static_shape
        for choice in choices.values()
        if any(map(equations.is_forced, equations.holes_in(*choice.chosen.sizes or ())))
    ]


def contenders(
    walk: Walk, choice: Choice, decision: Decision, passed_over: Collection[Hashable]
) -> Iterator[Contender]:
    """The other candidates, and then the rivals that cannot be built."""
    chosen = choice.chosen
    doubts = {doubt.rival: doubt for doubt in chosen.doubts}

    def weight_of(rival: Rival) -> Weight:
        if rival in doubts:
            return Weight.EQUAL if doubts[rival].is_as_likely else Weight.COMMON
        is_refuted = rival in chosen.refuted or (choice, rival) in walk.plan.refuted
        return Weight.COMMON if rival.is_common and not is_refuted else Weight.RARE

    for other in (it for it in choice.rivals if it.standing is not Standing.RULED_OUT):
        declared = (it for it in (*doubts, *chosen.rule.rivals) if other.rule.id in it.rules)
        rival = next(declared, rare(f"a source in which {other.rule.text}", other.rule.id))
        weight = Weight.EQUAL if other.is_signed else weight_of(rival)
        if choice.key_of(other) in passed_over:  # a reading that we lack rules no source out
            weight = max(weight, Weight.COMMON)
        yield Contender(decision, choice, rival, weight, other)
    for rival in chosen.hidden_rivals:
        within = doubts[rival].within if rival in doubts else None
        yield Contender(decision, choice, rival, weight_of(rival), within=within)


def rests_on_examples(choice: Choice) -> bool:
    """Whether it would be open, but for what the examples have shown before any gate."""
    chosen = choice.chosen
    is_risky = any(it.is_common and it not in chosen.refuted for it in chosen.rule.rivals)
    return chosen.needs_confirmation or (choice.is_narrowed and is_risky)


def of_another_aspect(walk: Walk, choice: Choice, decision: Decision) -> Iterator[Contender]:
    """An example that only enlarges the image does not show which side a size follows."""
    ratio = shared_aspect(walk, _runs(walk, choice))
    names = decision.names | dims.symbols_of(*_lengths(walk, decision))
    if ratio is not None and ratio.symbols & names:
        yield Contender(decision, choice, OTHER_SIDE, Weight.COMMON, within=[ratio])


def shared_aspect(walk: Walk, runs: Sequence[Observation]) -> Limit | None:
    """The aspect ratio of the sample's image, if there are runs and all of them have it too."""
    sample, sides = walk.problem.sample, sorted(walk.problem.roles.sides & walk.problem.frozen)
    if len(sides) != 2 or not runs:
        return None
    unit = math.gcd(*(sample[it] for it in sides))
    first, second = (dims.symbol(a) * (sample[b] // unit) for a, b in (sides, sides[::-1]))
    ratio = Limit(first, "==", second)
    return None if any(_breaks(it, [ratio]) for it in runs) else ratio


def region_of(walk: Walk, contender: Contender) -> Region:
    """Where the rival surely gives the results of the chosen reading, given the examples."""
    if contender.candidate is not None:
        return _agreement(walk, contender.choice, contender.candidate)
    lengths = _lengths(walk, contender.decision)
    runs = [] if _may_not_show(contender.decision) else _runs(walk, contender.choice)
    if contender.rival.agrees is Agrees.UP_TO_SAMPLE:
        lengths = [limit.left for limit in contender.within or ()] or lengths
        return [Limit(it, "<=", max(_sizes_seen(walk, it, runs))) for it in lengths] or None
    if contender.rival.agrees is Agrees.BETWEEN_RUNS and lengths:
        seen = {it: _sizes_seen(walk, it, runs) for it in lengths}
        if any(len(sizes) == 1 for sizes in seen.values()):
            return None
        return [
            limit
            for length, sizes in seen.items()
            for limit in (Limit(length, ">=", min(sizes)), Limit(length, "<=", max(sizes)))
        ]
    return contender.within


def example_against(walk: Walk, contender: Contender) -> Observation | None:
    """An example that the rival is shown to miss, provided that the chosen reading matches it."""
    if _may_not_show(contender.decision):
        return None
    if contender.candidate is not None:
        return example_that_tells(walk, contender.choice, contender.candidate)
    runs, lengths = _runs(walk, contender.choice), _lengths(walk, contender.decision)
    if not runs or contender.rival.agrees is Agrees.UP_TO_SAMPLE:
        return None
    if contender.within is not None:
        return next((it for it in runs if _breaks(it, contender.within)), None)
    names = contender.decision.names & walk.problem.sample.keys() or walk.problem.sample.keys()
    seen = [_sizes_seen(walk, it, runs) for it in lengths or map(dims.symbol, names)]
    if contender.rival.agrees is Agrees.BETWEEN_RUNS:
        return runs[0] if all(max(it) >= FAR_RATIO * min(it) for it in seen) else None
    return runs[0] if all(len(it) > 1 for it in seen) else None


def example_that_tells(walk: Walk, choice: Choice, other: Candidate[Any]) -> Observation | None:
    """An example at whose sizes two candidates are shown to differ."""
    agreement = _agreement(walk, choice, other)
    for run in _runs(walk, choice):
        if _breaks(run, agreement or ()) or _contents_differ(run, choice.chosen, other):
            return run
    return None


def may_be_told(walk: Walk, choice: Choice, other: Candidate[Any]) -> bool:
    """Whether some example is not known to give the same for both, so that a run may tell."""
    if _agreement(walk, choice, other) is not None:
        return example_that_tells(walk, choice, other) is not None
    return is_off_the_sample(walk, choice, frozenset())


def is_off_the_sample(walk: Walk, choice: Choice, names: frozenset[str]) -> bool:
    """Whether an example has any of these dims, or else any dim at all, at another size."""
    sample, runs = walk.problem.sample, _runs(walk, choice)
    moved = names & sample.keys() or sample.keys()
    is_moved = (it.sizes.get(name, sample[name]) != sample[name] for it in runs for name in moved)
    return any(is_moved) if sample else bool(runs)


def _runs(walk: Walk, choice: Choice) -> list[Observation]:
    return [it for it in walk.problem.evidence.observations if choice.node in it.nodes]


def _may_not_show(decision: Decision) -> bool:
    return decision.slot.may_be_idle and not decision.is_change


def _lengths(walk: Walk, decision: Decision) -> list[Dim]:
    resolved = dict.fromkeys(map(walk.equations.resolve, decision.slot.depends_on))
    return [it for it in resolved if walk.is_suspect(it) and walk.is_resolved(it)]


def _sizes_seen(walk: Walk, dim: Dim, runs: Sequence[Observation]) -> set[int]:
    return {walk.sample.at(dim), *(size for it in runs if (size := it.at(dim)) is not None)}


def _breaks(run: Observation, limits: Sequence[Limit]) -> bool:
    return any(it.symbols <= run.sizes.keys() and not it.holds(run.sizes) for it in limits)


def _contents_differ(run: Observation, first: Candidate[Any], second: Candidate[Any]) -> bool:
    own, other = (it.content and it.content(run.sizes) for it in (first, second))
    if own is None or other is None:
        return False
    try:
        gaps = abs(own.astype(np.float64) - other.astype(np.float64))
    except ValueError:  # their shapes differ
        return True
    return bool((gaps > _VISIBLE_SHARE * abs(own[np.isfinite(own)]).max(initial=0)).any())


def _agreement(walk: Walk, choice: Choice, other: Candidate[Any]) -> Region:
    """The conditions under which both give the same results, if they are known."""
    sides = [it.telling_sizes for it in (choice.chosen, other)]
    if sides[0] is None or sides[1] is None or len(sides[0]) != len(sides[1]):
        return None
    effect = choice.effect or (lambda size: size)
    pairs = [
        [walk.equations.resolve(effect(it)) for it in pair] for pair in zip(sides[0], sides[1])
    ]
    unequal = [pair for pair in pairs if pair[0] != pair[1]]
    if not unequal or not all(walk.is_resolved(dim) for pair in unequal for dim in pair):
        return None
    later = (*choice.chosen.idle_within, *other.idle_within)
    return [*(_equality(walk, *pair) for pair in unequal), *later]


def _equality(walk: Walk, first: Dim, second: Dim) -> Limit:
    """One that holds up to some size and no further, as under a cap, is written as that bound."""
    for capped, dim in ((first, second), (second, first)):
        if (cap := dims.cap_of(capped, dim)) is not None:
            return Limit(dim, "<=", cap)
    left, right = sorted((first, second), key=lambda it: isinstance(it, int))
    limit = Limit(left, "==", right)
    if len(limit.symbols) == 1 and walk.sample.covers(left, right):
        (name,) = limit.symbols
        size = walk.sample.sizes[name]
        end = next((n for n in range(1, FAR_RATIO * size) if not limit.holds({name: n})), 0)
        if end > size > 2 and not walk.sample.agree(left, right):
            return Limit(dims.symbol(name), "<=", end - 1)
    return limit
