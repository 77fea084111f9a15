"""Sizes in control flow and recurrence: trip counts, first states and the outputs of branches."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.sizes.constants.folded import input_of, open_constant, open_output
from onnx_mend.passes.sizes.engine.decisions import Answer
from onnx_mend.passes.sizes.engine.equations import Guess, Hole
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.guards.mixed_rows import refuse_mixed_rows
from onnx_mend.passes.sizes.sites.upstream import STAYS, follow_upstream, stay

STEPS_ALONG = "a Loop that steps along an axis runs to that axis's end"
FULL_LENGTH = "sequence lengths that all equal the export length mean the whole sequence"

_SEQUENCE_LENGTHS = 4


def _loop(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, body = op.node, op.attribute("body")
    if not trial.problem.sample and node not in trial.problem.overrides:
        return None
    trips = _trip_count(trial, op)
    states = [_first_state(trial, op, index) for index in range(2, len(node.inputs))]
    counters = [Fact(ir.DataType.INT64, ()), Fact(ir.DataType.BOOL, ())]
    is_counted = not op.has_input(1) or op.scalar(1) == 1
    if is_counted:
        counters[1] = Fact(ir.DataType.BOOL, (), (1,))
    before = len(trial.conflicts)
    trial.infer_graph(body, [*counters, *states])
    condition, *results = (open_output(trial, body, i, node) for i in range(len(body.outputs)))
    stops_early = op.has_input(1) and not (is_counted and condition.ints == (1,))
    if (
        trips is None
        or stops_early
        or not all(map(functools.partial(_is_steady, trial), states, results))
    ):
        del trial.conflicts[before:]
        count = op.input(0) if trips is None else Fact(ir.DataType.INT64, (), (trips,))
        return trial.apply_rule(node, [count, op.inputs[1], *states])
    finals = [_unified(op, state, result) for state, result in zip(states, results)]
    scans = results[len(states) :]
    return [
        *finals,
        *(Fact(s.dtype, None if s.shape is None else (trips, *s.shape)) for s in scans),
    ]


def _scan(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    """The states get their dims from one walk of the body, and the shape rule does the rest."""
    count = len(op.inputs) - op.attribute("num_scan_inputs")
    if not trial.problem.sample or op.version < 9:
        return None
    states = [_first_state(trial, op, index) for index in range(count)]
    axes = op.attribute("scan_input_axes") or [0] * len(op.inputs)
    steps = [
        Fact(op.inputs[index].dtype, replaced(op.shape(index), axis))
        for index, axis in zip(range(count, len(op.inputs)), axes)
    ]
    before = len(trial.conflicts)
    results = trial.infer_graph(op.attribute("body"), [*states, *steps])
    del trial.conflicts[before:]
    settled = [
        _unified(op, *pair) if _is_steady(trial, *pair) else pair[0]
        for pair in zip(states, results)
    ]
    return trial.apply_rule(op.node, [*settled, *op.inputs[count:]])


def _trip_count(trial: Trial, op: Operation) -> Dim | None:
    node, literal = op.node, op.scalar(0)
    answer = trial.override(node, 0)
    if answer is None and isinstance(literal, int) and literal > 1:
        answer = trial.hole(
            node, "trips", 0, literal, functools.partial(_guess_trips, trial, node, literal)
        )
    if answer is None:
        return literal if isinstance(literal, int | dims.Expr) else None
    if answer.dim != literal:
        count = answer.dim
        trial.repair(
            node,
            "baked-count",
            [("trip count", literal, answer)],
            lambda emit: node.replace_input_with(0, emit.builder.scalar(count)),
        )
    elif answer.rule == STAYS and trial.problem.frozen:
        trial.repair(node, "baked-count", [("trip count", literal, answer)], None)
    return answer.dim


def _guess_trips(trial: Trial, node: ir.Node, literal: int, _: Sequence[Hole]) -> list[Guess]:
    counter = node.attributes["body"].as_graph().inputs[0]
    for user, index in counter.uses():
        shape = trial.fact(user.inputs[0]).shape
        if is_standard(user, "Gather") and index == 1 and shape:
            length = shape[user.attributes.get_int("axis", 0)]
            spare = trial.sample.at(length) - literal
            if isinstance(length, int) or (trial.is_frozen(length) and spare in (0, 1)):
                return [Guess(length - spare, STEPS_ALONG)]
    return [*follow_upstream(trial, node, literal), *stay(literal)]


def _first_state(trial: Trial, op: Operation, index: int) -> Fact:
    """Every axis is a hole, those of 1 too: the body gives the state its batch."""
    value, fact = op.node.inputs[index], op.inputs[index]
    if value is not None and fact.static_shape and trial.is_constant(value):
        axes = [axis for axis, size in enumerate(fact.static_shape) if size]
        fact = open_constant(trial, op.node, index, value, axes, input_of(op.node, index))
    return fact if fact.shape is None else Fact(fact.dtype, fact.shape)


def _is_steady(trial: Trial, first: Fact, second: Fact) -> bool:
    if first.shape is None or second.shape is None:
        return False
    return len(first.shape) == len(second.shape) and all(
        trial.sample.at(one) == trial.sample.at(other)
        or any(hole.literal is None for hole in trial.equations.holes_in(one, other))
        for one, other in zip(first.shape, second.shape)
    )


def _unified(op: Operation, first: Fact, second: Fact) -> Fact:
    return Fact(first.dtype, tuple(map(op.equal, first.shape or (), second.shape or ())))


def _if(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, condition = op.node, op.node.inputs[0]
    is_open = trial.problem.sample or trial.problem.has_zero_sizes
    if not is_open or condition is None or op.scalar(0) is not None:
        return None
    branches = [op.attribute("then_branch"), op.attribute("else_branch")]
    results = []
    for branch in branches:
        before = len(trial.conflicts)
        trial.infer_graph(branch, [])
        results.append([open_output(trial, branch, i, node) for i in range(len(branch.outputs))])
        if not _was_taken(trial, condition, branch is branches[0]):
            del trial.conflicts[before:]  # it is for other sizes, and was not traced at these
    outputs = []
    for first, second in zip(*results):
        if _is_steady(trial, first, second):
            outputs.append(_unified(op, first, second))
        elif _was_taken(trial, condition, True) != _was_taken(trial, condition, False):
            taken = first if _was_taken(trial, condition, True) else second
            outputs.append(Fact(taken.dtype, taken.shape))
        else:
            return None
    return outputs


def _was_taken(trial: Trial, condition: ir.Value, is_then: bool) -> bool:
    """Whether a branch can run at the sample."""
    content = trial.contents.of(condition)
    return content is None or bool(content.all()) == is_then


def _recurrent(trial: Trial, op: Operation) -> None:
    node, lengths = op.node, op.input(_SEQUENCE_LENGTHS).ints
    steps = op.shape(0, 3)[op.attribute("layout", 0)]
    refuse_mixed_rows(trial, node, [steps])
    if lengths and trial.is_frozen(*op.shape(0)) and set(lengths) == {trial.sample.at(steps)}:
        change = ("sequence_lens", lengths[0], Answer(steps, FULL_LENGTH))
        trial.repair(
            node,
            "baked-count",
            [change],
            lambda _: node.replace_input_with(_SEQUENCE_LENGTHS, None),
        )
        op.inputs = [Fact() if i == _SEQUENCE_LENGTHS else f for i, f in enumerate(op.inputs)]


SITES: dict[str, Site] = {
    "GRU": _recurrent,
    "If": _if,
    "LSTM": _recurrent,
    "Loop": _loop,
    "RNN": _recurrent,
    "Scan": _scan,
}
