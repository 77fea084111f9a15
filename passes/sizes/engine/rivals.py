"""Weighs a solution's choices against their rivals, so that none is made quietly.

A rival of which the file shows a sign is struck out by a conflict or by an example. If it
survives, only the sizes at which both readings agree are served; if there are none, it is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.passes.sizes.engine.decisions import (
    Candidate,
    Choice,
    Decision,
    names_in,
    reading_of,
)
from onnx_mend.passes.sizes.engine.state import Picks, pick_keys
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.examples import Observation

MAX_TRIED_RIVALS = 6
"""Signed rivals that are solved for, to see if they conflict. Later ones count as surviving."""
NEARBY_SIZES = 256
"""How many larger sizes are tried, to find one at which two readings agree."""

CONTESTED = "contested"
"""Marks the conflicts that only `--assume` or an example can lift."""


def weigh(walk: Walk, solve_with: Callable[[Picks], Walk]) -> None:
    """Adds the limits and the conflicts that the surviving rivals call for."""
    survives: dict[Hashable, bool] = {}
    for choice, decision in own_choices(walk).items():
        if choice.is_vouched_for:
            continue
        if choice.chosen.needs_confirmation and not _is_picked_by_example(walk, decision, choice):
            _refuse(walk, decision, f"no example shows that {choice.chosen.rule.text}")
        for rival in choice.rivals:
            if not rival.is_signed or example_that_tells(walk, choice, rival):
                continue
            key, agreement = (choice.signature, rival.rule), _agreement(walk, choice, rival)
            is_alike = agreement and all(walk.sample.agree(it.left, it.right) for it in agreement)
            can_conflict = not is_alike and any(rival is option for option in choice.options)
            if can_conflict and key not in survives and len(survives) < MAX_TRIED_RIVALS:
                survives[key] = not solve_with(_picks_for(walk, choice, rival)).plan.conflicts
            if survives.get(key, True):
                _serve_where_they_agree(walk, decision, rival, agreement)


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


def example_that_tells(walk: Walk, choice: Choice, rival: Candidate[Any]) -> Observation | None:
    """An example at whose sizes the rival would give other results than the chosen candidate."""
    agreement = _agreement(walk, choice, rival)
    for observation in walk.problem.evidence.observations:
        if agreement is None:
            names = names_in(choice.candidates) & walk.problem.sample.keys()
            if _moved(walk, observation, names or frozenset(walk.problem.sample)):
                return observation
        elif any(observation.at(limit.left - limit.right) for limit in agreement):
            return observation
    return None


def confirming_example(walk: Walk, decision: Decision) -> Observation | None:
    """An example that bears a decision out, provided that the result matches it."""
    choice = decision.choice
    if choice is None:
        return None
    names = decision.names & walk.problem.sample.keys() or frozenset(walk.problem.sample)
    plain = [rival for rival in choice.rivals if not rival.needs_confirmation]
    if plain:
        told = [example_that_tells(walk, choice, rival) for rival in plain]
        return told[0] if all(told) else None
    observations = walk.problem.evidence.observations
    moved = frozenset().union(*(_moved(walk, it, names) for it in observations))
    return next((it for it in observations if moved == names), None)


def _is_picked_by_example(walk: Walk, decision: Decision, choice: Choice) -> bool:
    likeliest = choice.options[0]
    if likeliest is not choice.chosen:
        return example_that_tells(walk, choice, likeliest) is not None
    names = decision.names & walk.problem.sample.keys() or frozenset(walk.problem.sample)
    return any(_moved(walk, it, names) for it in walk.problem.evidence.observations)


def _moved(walk: Walk, observation: Observation, names: frozenset[str]) -> frozenset[str]:
    """The dims that the example has at another size than the sample."""
    sample = walk.problem.sample
    return frozenset(n for n in names if observation.sizes.get(n, sample[n]) != sample[n])


def _agreement(walk: Walk, choice: Choice, rival: Candidate[Any]) -> list[Limit] | None:
    """The conditions under which both give the same results; None if they are not known."""
    own, other = choice.chosen.telling_sizes, rival.telling_sizes
    if own is None or other is None or len(own) != len(other):
        return None
    pairs = [tuple(map(walk.equations.resolve, pair)) for pair in zip(own, other)]
    unequal = [
        sorted(pair, key=lambda it: isinstance(it, int)) for pair in pairs if len({*pair}) > 1
    ]
    if not unequal or not all(walk.is_resolved(dim) for pair in unequal for dim in pair):
        return None
    return [Limit(left, "==", right, choice.node.name) for left, right in unequal]


def _picks_for(walk: Walk, choice: Choice, rival: Candidate[Any]) -> Picks:
    index = next(i for i, option in enumerate(choice.options) if option is rival)
    return {**walk.state.picks, **dict.fromkeys(pick_keys(choice.node, choice.signature), index)}


def _serve_where_they_agree(
    walk: Walk, decision: Decision, rival: Candidate[Any], agreement: list[Limit] | None
) -> None:
    if agreement is not None and _leaves_room(agreement, walk.problem.sample):
        for limit in agreement:
            walk.plan.guard(limit)
        walk.plan.require_opset(decision.slot.node, 9)
        return
    assert decision.choice is not None
    first, second = (
        f"{reading_of(decision.slot, it)} ({it.rule.id})" for it in (decision.choice.chosen, rival)
    )
    _refuse(walk, decision, f"the file fits both {first} and {second}")


def _leaves_room(limits: list[Limit], sample: Mapping[str, int]) -> bool:
    """Whether each dim in the limits can be far from the sample, and not just within a stride."""
    names = frozenset().union(*(limit.symbols for limit in limits))
    if not names <= sample.keys():
        return False
    far = ({name: 3 * sample[name] + step for name in names} for step in range(NEARBY_SIZES))
    return any(all(limit.holds(sizes) for limit in limits) for sizes in far)


def _refuse(walk: Walk, decision: Decision, reason: str) -> None:
    slot, names = decision.slot, sorted(decision.names & walk.input_symbols.keys())
    walk.plan.refuse(slot.node, CONTESTED, f"{slot.place}: {reason}", *map(dims.symbol, names))
