"""Sizes in control flow and recurrence: trip counts, first states and the outputs of branches."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.analyses.loops import steps_of
from onnx_mend.passes.sizes.analyses.precision import uses_of
from onnx_mend.passes.sizes.constants.choosing import input_of
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.constants.folded import open_constant, open_output
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.equations import Hole
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.sites.upstream import (
    derived_from,
    derived_upstream,
    follow_upstream,
    is_simple_ratio,
    or_stay,
    out_of_reach,
    signed,
)
from onnx_mend.passes.sizes.slots import ENDLESS

_SEQUENCE_LENGTHS = 4


def _loop(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, body = op.node, op.attribute("body")
    if not walk.problem.sample and not walk.decide.is_set(node):
        return None
    trips = _trip_count(walk, op)
    states = [_first_state(walk, op, index) for index in range(2, len(node.inputs))]
    counters = [Fact(ir.DataType.INT64, ()), Fact(ir.DataType.BOOL, ())]
    is_counted = not op.has_input(1) or op.scalar(1) == 1
    if is_counted:
        counters[1] = Fact(ir.DataType.BOOL, (), (1,))
    attempt = walk.attempt()
    walk.infer_graph(body, [*counters, *states])
    condition, *results = (open_output(walk, body, i, node) for i in range(len(body.outputs)))
    stops_early = op.has_input(1) and not (is_counted and condition.ints == (1,))
    if (
        trips is None
        or stops_early
        or not all(map(functools.partial(_is_steady, walk), states, results))
    ):
        attempt.forgive()
        count = op.input(0) if trips is None else Fact(ir.DataType.INT64, (), (trips,))
        return walk.apply_rule(node, [count, op.inputs[1], *states])
    finals = [_unified(op, state, result) for state, result in zip(states, results)]
    scans = results[len(states) :]
    return [
        *finals,
        *(Fact(s.dtype, None if s.shape is None else (trips, *s.shape)) for s in scans),
    ]


def _scan(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """The states get their dims from one walk of the body, and the shape rule does the rest."""
    count = len(op.inputs) - op.attribute("num_scan_inputs")
    if not walk.problem.sample or op.version < 9:
        return None
    states = [_first_state(walk, op, index) for index in range(count)]
    axes = op.attribute("scan_input_axes") or [0] * len(op.inputs)
    steps = [
        Fact(op.inputs[index].dtype, replaced(op.shape(index), axis))
        for index, axis in zip(range(count, len(op.inputs)), axes)
    ]
    attempt = walk.attempt()
    results = walk.infer_graph(op.attribute("body"), [*states, *steps])
    attempt.forgive()
    settled = [
        _unified(op, *pair) if _is_steady(walk, *pair) else pair[0] for pair in zip(states, results)
    ]
    return walk.apply_rule(op.node, [*settled, *op.inputs[count:]])


def _trip_count(walk: Walk, op: Operation) -> Dim | None:
    node, literal = op.node, op.scalar(0)
    slot = Slot(node, "baked-count", "trip count", literal, 0)
    is_open = isinstance(literal, int) and 1 < literal < ENDLESS
    candidates = functools.partial(_trip_candidates, walk, node, slot.literal)
    count = walk.decide.size(slot, candidates) if is_open else walk.decide.as_set(slot)
    if count != literal:
        walk.plan.edit(node, lambda edit: edit.set_input(node, 0, edit.builder.scalar(count)))
    return count if isinstance(count, int | dims.Expr) else None


def _trip_candidates(
    walk: Walk, node: ir.Node, literal: int, _: Sequence[Hole]
) -> list[Candidate[Dim]]:
    counter = node.attributes["body"].as_graph().inputs[0]
    lengths = [
        shape[user.attributes.get_int("axis", 0)]
        for user, index in uses_of(counter)
        if is_standard(user, "Gather") and index == 1
        if (shape := walk.fact(user.inputs[0]).shape)
    ]
    for length in filter(walk.is_frozen, lengths):
        if (spare := walk.sample.at(length) - literal) in (0, 1):
            return [Candidate(length - spare, rules.STEPS_ALONG)]
    stepped = steps_of(walk, node).lengths
    if not walk.problem.frozen or (literal in lengths and not stepped):
        return [out_of_reach(literal)]
    followed = follow_upstream(walk, node, literal)
    followed = followed or [it for dim in stepped for it in _part_of(walk, dim, literal)]
    return or_stay(followed or derived_upstream(walk, node, literal), literal)


def _part_of(walk: Walk, length: Dim, trips: int) -> list[Candidate[Dim]]:
    """Windows of 4 take `n - 3` trips, and pairs take `n//2`."""
    is_simple = is_simple_ratio(trips, walk.sample.at(length))
    found = derived_from(walk, length, trips)
    return signed([it for it in found if is_simple or it.rule is rules.OFFSET])


def _first_state(walk: Walk, op: Operation, index: int) -> Fact:
    """Every axis is a hole, those of 1 too: the body gives the state its batch."""
    value, fact = op.node.inputs[index], op.inputs[index]
    if value is not None and fact.static_shape and walk.is_constant(value):
        axes = [axis for axis, size in enumerate(fact.static_shape) if size]
        fact = open_constant(walk, op.node, index, value, axes, input_of(op.node, index))
    return fact if fact.shape is None else Fact(fact.dtype, fact.shape)


def _is_steady(walk: Walk, first: Fact, second: Fact) -> bool:
    if first.shape is None or second.shape is None:
        return False
    return len(first.shape) == len(second.shape) and all(
        walk.sample.at(one) == walk.sample.at(other)
        or any(hole.size is None for hole in walk.equations.holes_in(one, other))
        for one, other in zip(first.shape, second.shape)
    )


def _unified(op: Operation, first: Fact, second: Fact) -> Fact:
    return Fact(first.dtype, tuple(map(op.equal, first.shape or (), second.shape or ())))


def _if(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, condition = op.node, op.node.inputs[0]
    is_open = walk.problem.sample or walk.problem.has_zero_sizes
    if not is_open or condition is None or op.scalar(0) is not None:
        return None
    branches = [op.attribute("then_branch"), op.attribute("else_branch")]
    results = []
    for branch in branches:
        attempt = walk.attempt()
        walk.infer_graph(branch, [])
        results.append([open_output(walk, branch, i, node) for i in range(len(branch.outputs))])
        if not _was_taken(walk, condition, branch is branches[0]):
            attempt.forgive()  # it is for other sizes, and was not traced at these
    outputs = []
    for first, second in zip(*results):
        if _is_steady(walk, first, second):
            outputs.append(_unified(op, first, second))
        elif _was_taken(walk, condition, True) != _was_taken(walk, condition, False):
            taken = first if _was_taken(walk, condition, True) else second
            outputs.append(Fact(taken.dtype, taken.shape))
        else:
            return None
    return outputs


def _was_taken(walk: Walk, condition: ir.Value, is_then: bool) -> bool:
    """Whether a branch can run at the sample."""
    content = walk.shared(contents_of).of(condition)
    return content is None or bool(content.all()) == is_then


def _recurrent(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, lengths = op.node, op.input(_SEQUENCE_LENGTHS).ints
    steps = op.shape(0, 3)[op.attribute("layout", 0)]
    if not lengths or not walk.is_frozen(*op.shape(0)) or set(lengths) != {walk.sample.at(steps)}:
        return None
    slot = Slot(node, "baked-count", "sequence_lens", list(lengths))
    walk.decide.pick(slot, [Candidate(steps, rules.FULL_LENGTH)])
    walk.plan.edit(node, lambda edit: edit.set_input(node, _SEQUENCE_LENGTHS, None))
    return walk.general(op, {_SEQUENCE_LENGTHS: Fact()})


SITES: dict[str, Site] = {
    "GRU": _recurrent,
    "If": _if,
    "LSTM": _recurrent,
    "Loop": _loop,
    "RNN": _recurrent,
    "Scan": _scan,
}
