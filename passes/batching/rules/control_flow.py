"""Branches and loops whose course is the same for all rows. Their bodies are batched."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.passes.batching.call import Call, rule
from onnx_mend.passes.batching.emitter import renewed
from onnx_mend.passes.batching.moves import stack, to_layout
from onnx_mend.passes.batching.operand import (
    STACKED,
    Layout,
    NoBatchedForm,
    Operand,
    leading_layout,
)
from onnx_mend.passes.batching.rules.sequences import stacked_sequence

_BRANCHES = ("then_branch", "else_branch")


@rule("If")
def _if(call: Call) -> Sequence[Operand]:
    emit, bodies = call.emit, [call.attribute(name) for name in _BRANCHES]
    if call[0].fact.ints:
        return call.scope.batch_body(bodies[0 if call[0].fact.ints[0] else 1], [])
    if call.is_batched(0):
        raise NoBatchedForm("its condition depends on a row's data")
    drafts = []
    for body in bodies:
        with emit.collecting() as nodes:
            drafts.append((nodes, call.scope.batch_body(body, [])))
    layouts = [
        _common_layout(first, second, fact.shape is not None)
        for first, second, fact in zip(drafts[0][1], drafts[1][1], call.results)
    ]
    branches = {}
    for name, body, (nodes, results) in zip(_BRANCHES, bodies, drafts):
        with emit.collecting() as all_nodes:
            all_nodes += nodes
            placed = [_placed(call, x, layout) for x, layout in zip(results, layouts)]
            branches[name] = emit.body(body.name, [], placed)
    values = call.values({}, **branches)
    return list(map(Operand, values, call.results, layouts))


def _common_layout(first: Operand, second: Operand, has_rank: bool) -> Layout | None:
    if not first.is_batched and not second.is_batched:
        return None
    is_alike = (
        has_rank and first.layout == second.layout and first.has_own_axis and second.has_own_axis
    )
    return first.layout if is_alike else STACKED


def _placed(call: Call, x: Operand, layout: Layout | None) -> Operand:
    if layout is None:
        return x
    if x.fact.item is not None:
        return Operand(stacked_sequence(x), x.fact, STACKED)
    return to_layout(call.emit, x, layout)


@rule("Loop")
def _loop(call: Call) -> Sequence[Operand]:
    if call.is_batched(0, 1):
        raise NoBatchedForm("its number of trips depends on a row's data")
    body, count = call.attribute("body"), len(call.inputs) - 2
    trip = _Trip(call, body, [None, None], [call[i] for i in range(2, count + 2)], [], 1)
    new_body, scanned = trip.build()
    values = call.values(dict(enumerate(trip.initial_values(), 2)), body=new_body)
    results = list(map(Operand, values, call.results, trip.carried))
    for value, fact, x in zip(values[count:], call.results[count:], scanned):
        if x.layout == STACKED:  # the trips come first, and the rows must
            value = call.emit.move_axis(value, x.rank + 2, 1, 0)
        results.append(Operand(value, fact, _with_trips(x, 0)))
    return results


@rule("Scan")
def _scan(call: Call) -> Sequence[Operand]:
    if call.opset < 9:
        raise NoBatchedForm("its batched form needs opset 9")
    operands = [call[index] for index in range(len(call.inputs))]
    count = len(operands) - call.attribute("num_scan_inputs")
    scanned = [stack(call.emit, x) if x.is_batched else x for x in operands[count:]]
    trip = _Trip(call, call.attribute("body"), [], operands[:count], [x.layout for x in scanned], 0)
    new_body, sliced = trip.build()
    values = call.values(
        dict(enumerate([*trip.initial_values(), *(x.value for x in scanned)])),
        body=new_body,
        scan_input_axes=_shifted(call.attribute("scan_input_axes"), scanned),
        scan_output_axes=_shifted(call.attribute("scan_output_axes"), sliced),
    )
    axes = call.attribute("scan_output_axes") or [0] * len(sliced)
    layouts = [*trip.carried, *map(_with_trips, sliced, axes)]
    return list(map(Operand, values, call.results, layouts))


def _with_trips(x: Operand, axis: int) -> Layout | None:
    """The layout of a scanned value once it has an axis for the trips."""
    if x.layout is None or x.axis is None:
        return x.layout
    return x.layout.at(x.axis + (axis % (x.rank + 1) <= x.axis))


def _shifted(axes: Sequence[int] | None, operands: Sequence[Operand]) -> list[int] | None:
    pairs = zip(axes or [0] * len(operands), operands)
    return [axis + (x.layout == STACKED and axis >= 0) for axis, x in pairs] or None


class _Trip:
    """A body whose inputs are `before`, the carried values and `after`.

    Its outputs are so many conditions, the carried values, and the values that are scanned.
    """

    def __init__(
        self,
        call: Call,
        body: ir.Graph,
        before: Sequence[None],
        initial: Sequence[Operand],
        after: Sequence[Layout | None],
        conditions: int,
    ) -> None:
        self._call, self._body, self._initial = call, body, initial
        self._before, self._after, self._conditions = before, after, conditions
        self._facts = [call.scope.fact(value) for value in body.inputs]
        earlier = call.scope.job.carried.get(body) or [None] * len(initial)
        self.carried = [self._layout_of(i, x) or earlier[i] for i, x in enumerate(initial)]

    def build(self) -> tuple[ir.Graph, list[Operand]]:
        """Batches the body until no further carried value turns out to differ from row to row."""
        call, first, last = self._call, self._conditions, self._conditions + len(self._initial)
        while True:
            layouts = [*self._before, *self.carried, *self._after]
            inputs = list(map(self._input, self._body.inputs, layouts))
            with call.emit.collecting():
                results = call.scope.batch_body(
                    self._body, list(map(Operand, inputs, self._facts, layouts))
                )
                if any(x.is_batched for x in results[:first]):
                    raise NoBatchedForm("its number of trips depends on a row's data")
                found = [
                    it or self._layout_of(i, results[first + i])
                    for i, it in enumerate(self.carried)
                ]
                if found == self.carried:
                    kept = [_placed(call, x, it) for x, it in zip(results[first:last], found)]
                    scanned = [
                        x if x.has_own_axis or not x.is_batched else stack(call.emit, x)
                        for x in results[last:]
                    ]
                    outputs = [*results[:first], *kept, *scanned]
                    return call.emit.body(self._body.name, inputs, outputs), scanned
            self.carried = call.scope.job.carried[self._body] = found

    def initial_values(self) -> list[ir.Value]:
        """What the node is given to carry."""
        return [_placed(self._call, x, it).value for x, it in zip(self._initial, self.carried)]

    def _layout_of(self, index: int, x: Operand) -> Layout | None:
        fact = self._facts[len(self._before) + index]
        # An empty sequence may as well be batched, and so can take batched tensors on any trip.
        if not x.is_batched and x.fact.items != ():
            return None
        is_kept = x.axis is not None and fact.shape is not None and fact.shape[x.axis] == 1
        return Layout(x.axis) if is_kept else leading_layout(fact)

    @staticmethod
    def _input(old: ir.Value, layout: Layout | None) -> ir.Value:
        new = renewed(old)
        new.shape = old.shape if layout is None else None
        return new
