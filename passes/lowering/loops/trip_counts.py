"""Works out before a Loop how often it will run, so that it needs no condition."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import (
    RANDOM,
    attribute,
    constant_tensor,
    is_standard,
    optional_input,
    upstream_values,
)
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.rewriting.splicing import splice
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    choose,
    made_by,
    operands,
    through_identities,
)
from onnx_mend.passes.lowering.loops.building import MAY_RUN_ON, add_loop

_ENDLESS = 2**31 - 1
"""From here on, a trip count stands for no limit."""
_INT64, _FLOAT = ir.DataType.INT64, ir.DataType.FLOAT


def may_stop_early(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether anything but its trip count decides how often a Loop runs."""
    if optional_input(node, 0) is None or analysis.fact(optional_input(node, 1)).ints != (1,):
        return True
    return MAY_RUN_ON not in node.metadata_props and not _hands_its_condition_on(node, analysis)


def count_trips(node: ir.Node, rewriter: Rewriter) -> ir.Value:
    """Gives the Loop its true number of trips, and returns that. Its condition is then idle."""
    trips, condition = optional_input(node, 0), optional_input(node, 1)
    if trips is not None and not may_stop_early(node, rewriter.analysis):
        return trips
    op, reshape, yes = Ops(rewriter), rewriter.builder.reshape, rewriter.constant(True)
    count = op.Where(reshape(condition or yes, []), _most_trips(node, rewriter), 0)
    if not _hands_its_condition_on(node, rewriter.analysis):
        count = _counted_by_a_rehearsal(node, rewriter, count)
    rewriter.set_input(node, 0, count)
    rewriter.set_input(node, 1, yes)
    return count


def _hands_its_condition_on(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    body = attribute(node, "body")
    again = through_identities(body.outputs[0])
    return again is body.inputs[1] or analysis.fact(again).ints == (1,)


def _most_trips(node: ir.Node, rewriter: Rewriter) -> ir.Value:
    """A bound from the trip count, and from each counter that the condition keeps below a limit."""
    op, reshape, trips = Ops(rewriter), rewriter.builder.reshape, optional_input(node, 0)
    is_limited = trips is not None and (rewriter.fact(trips).ints or (0,))[0] < _ENDLESS
    bounds = [reshape(trips, [])] if trips and is_limited else []
    for test in _comparisons(attribute(node, "body").outputs[0]):
        counter, limit = operands(test, 2)[:: 1 if test.op_type.startswith("Less") else -1]
        first, last = _on_the_first_trip(node, counter, rewriter), _outside(node, limit, rewriter)
        if first is not None and last is not None:
            room = op.Sub(rewriter.cast(reshape(last, []), _FLOAT), first)
            bounds.append(op.Add(rewriter.cast(op.Min(op.Max(room, 0), _ENDLESS), _INT64), 2))
    if not bounds:
        raise CannotRewrite("neither a trip count nor a counter limits its trips")
    return functools.reduce(op.Min, bounds)


def _comparisons(condition: ir.Value) -> Iterator[ir.Node]:
    """Those that must all hold for the condition to."""
    condition = through_identities(condition)
    if both := made_by(condition, "And"):
        for part in operands(both, 2):
            yield from _comparisons(part)
    elif test := made_by(condition, "Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
        yield test


def _as_a_number(value: ir.Value) -> ir.Value:
    """The value before any copies, and Casts that keep a count."""
    cast = made_by(value := through_identities(value), "Cast")
    is_kept = cast is not None and attribute(cast, "to") in (_FLOAT, _INT64)
    return _as_a_number(operands(cast, 1)[0]) if cast and is_kept else value


def _on_the_first_trip(loop: ir.Node, value: ir.Value, rewriter: Rewriter) -> ir.Value | None:
    """In float32: at most the first value of a counter that gains 1 or more on each trip."""
    body, value = attribute(loop, "body"), _as_a_number(value)
    if (earlier := _increased(value, rewriter)) is not None:
        return _on_the_first_trip(loop, earlier, rewriter)
    if value is body.inputs[0]:
        return rewriter.number(0, _FLOAT)
    for state, update, start in _states(loop):
        if state is value and _increased(update, rewriter) is state:
            return rewriter.cast(rewriter.builder.reshape(start, []), _FLOAT)
    return None


def _increased(value: ir.Value, rewriter: Rewriter) -> ir.Value | None:
    """The value to which a positive integer is added, to give this one."""
    if (maker := made_by(value, "Add")) is None:
        return None
    earlier, step = operands(maker, 2)
    return through_identities(earlier) if min(rewriter.fact(step).ints or (0,)) > 0 else None


def _outside(loop: ir.Node, value: ir.Value, rewriter: Rewriter) -> ir.Value | None:
    """The same number before the Loop, if no trip changes it."""
    value = _as_a_number(value)
    if value.graph is not attribute(loop, "body"):
        return value
    if (tensor := constant_tensor(value)) is not None:
        return rewriter.constant(tensor.numpy())
    return next((start for it, update, start in _states(loop) if it is value is update), None)


def _states(loop: ir.Node) -> Iterator[tuple[ir.Value, ir.Value, ir.Value]]:
    """Each as the body gets it, as the body leaves it, and as it starts."""
    body, starts = attribute(loop, "body"), operands(loop, len(loop.inputs))[2:]
    return zip(body.inputs[2:], map(through_identities, body.outputs[1:]), starts)


def _counted_by_a_rehearsal(node: ir.Node, rewriter: Rewriter, most: ir.Value) -> ir.Value:
    """Runs only what the condition needs, `most` times. Once it fails, its last trip repeats."""
    body, op, reshape = attribute(node, "body"), Ops(rewriter), rewriter.builder.reshape
    starts = dict(enumerate(operands(node, len(node.inputs))[2:]))
    kept = _states_that_decide(body)
    if any(
        rewriter.fact(body.inputs[2 + at]).shape != rewriter.fact(starts[at]).shape for at in kept
    ):
        raise CannotRewrite("its number of trips depends on a value that changes its shape")

    def step(_: ir.Value, done: ir.Value, *states: ir.Value) -> list[ir.Value]:
        given = [done, rewriter.constant(True), *(starts | dict(zip(kept, states))).values()]
        again, *results = splice(rewriter, body.clone(allow_outer_scope_values=True), given)
        rewriter.release(results)
        pairs = [(op.Add(done, 1), done), *zip((results[at] for at in kept), states)]
        return [choose(rewriter, reshape(again, []), *pair) for pair in pairs]

    done = add_loop(
        rewriter, node, most, [rewriter.constant(0), *map(starts.__getitem__, kept)], step
    )[0]
    return op.Min(op.Add(done, 1), most)


def _states_that_decide(body: ir.Graph) -> list[int]:
    needed: set[ir.Value] = set()
    pending = [body.outputs[0]]
    while pending:
        maker = (value := pending.pop()).producer()
        found = {
            it for it in (value, *(upstream_values(maker) if maker else ())) if it.graph is body
        }
        pending += [
            new for old, new in zip(body.inputs[2:], body.outputs[1:]) if old in found - needed
        ]
        needed |= found
    if any(is_standard(value.producer(), *RANDOM) for value in needed):
        raise CannotRewrite("its number of trips depends on chance")
    return [at for at, state in enumerate(body.inputs[2:]) if state in needed]
