"""Turns a Loop that counts in its body, as `tf.while_loop` does, into one with a trip count.

Keras's recurrent layers compare one or two counters with the length, as floats, before the Loop and
in it. They also carry their weights and their sequence from trip to trip.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.graph.nodes import attribute, is_used, nodes_of, produced_by
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.constants.contents import SampleContents

_ENDLESS = 2**31 - 1


@dataclass(frozen=True)
class _State:
    """A carried value: outside before the Loop, inside before and after a trip, and at the end."""

    first: ir.Value
    before: ir.Value
    after: ir.Value
    last: ir.Value

    @property
    def is_invariant(self) -> bool:
        return _behind(self.after, "Identity") is self.before


def count_loops(edit: Rewriter) -> None:
    """Rewrites each Loop whose every condition is a count up to one constant."""
    contents = SampleContents(edit.fact, Sample({}), edit.opset)
    for node in nodes_of(edit.graph, "Loop"):
        if node not in edit.analysis.malformed and len(node.inputs) > 1:
            loop = _Loop(node, contents)
            if (trips := loop.trips()) is not None:
                loop.rewrite(edit, trips)


class _Loop:
    def __init__(self, node: ir.Node, contents: SampleContents) -> None:
        self._node, self._contents = node, contents
        self._body: ir.Graph = attribute(node, "body")
        ends = zip(node.inputs[2:], self._body.inputs[2:], self._body.outputs[1:], node.outputs)
        self._states = [_State(first, *others) for first, *others in ends if first is not None]
        self._counters = [state for state in self._states if self._counts(state)]

    def trips(self) -> int | None:
        """The number of trips, if the conditions and the trip count all name that number."""
        most, starts = self._node.inputs[:2]
        is_plain = (
            len(self._states) + 2 == len(self._body.inputs) and not self._body.inputs[0].shape
        )
        tests = [self._test(it) for it in _conjuncts(self._body.outputs[0])] if is_plain else []
        known = [test for test in tests if test is not None]
        if not known or len(known) < len(tests) or self._number(starts) != 1:
            return None
        # After trip i, `i + ahead < bound` allows `bound - ahead + 1` trips in all.
        limit = _ENDLESS if most is None else self._number(most)
        counts = [(bound, bound - ahead + 1) for ahead, bound in known]
        if limit is None:
            return None
        counts += [(limit, limit)] if limit < _ENDLESS else []
        trips = min(count for _, count in counts)
        return trips if trips > 0 and all(bound == trips for bound, _ in counts) else None

    def rewrite(self, edit: Rewriter, trips: int) -> None:
        """Leaves a Loop of so many trips, which carries only what changes."""
        node, body = self._node, self._body
        invariants = [state for state in self._states if state.is_invariant]
        dropped = [*invariants, *(state for state in self._counters if not is_used(state.last))]
        kept = [state for state in self._states if state not in dropped]
        count, scans = len(self._states), list(body.outputs[1 + len(self._states) :])
        edit.release(list(body.outputs))
        edit.before(body[0])
        body.outputs.clear()
        body.outputs.extend(
            [edit.add("Identity", body.inputs[1]), *(it.after for it in kept), *scans]
        )
        for state in self._counters:
            edit.replace(state.before, edit.cast(body.inputs[0], edit.dtype(state.first)))
        for state in invariants:
            edit.replace(state.before, state.first)
            edit.replace(state.last, state.first)
        for state in dict.fromkeys(dropped):
            body.inputs.remove(state.before)
        results = [*(state.last for state in kept), *node.outputs[count:]]
        inputs = [edit.constant(trips), edit.constant(True), *(state.first for state in kept)]
        counted = edit.make_node("Loop", inputs, "Loop", len(results))
        counted.name, counted.attributes["body"] = node.name, node.attributes.pop("body")
        edit.before(node).insert(counted)
        new = dict(zip(results, counted.outputs))
        edit.replace_node(node, *map(new.get, node.outputs))

    def _number(self, value: ir.Value | None) -> int | None:
        """The whole number that a value has on every trip."""
        value = None if value is None else _behind(value, "Cast", "Identity")
        value = next(
            (it.first for it in self._states if it.is_invariant and it.before is value), value
        )
        array = None if value is None else self._contents.of(value)
        is_whole = array is not None and array.size == 1 and float(array.item()).is_integer()
        return int(array.item()) if array is not None and is_whole else None

    def _counts(self, state: _State) -> bool:
        """Whether it holds the number of the trip."""
        if self._ahead(state.after, [state.before]) != 1:
            return False
        first = self._contents.of(state.first)
        return first is not None and first.dtype.kind == "i" and not first.ndim and not first

    def _ahead(self, value: ir.Value | None, counters: Sequence[ir.Value]) -> int | None:
        """By how much the value exceeds these counters."""
        value = None if value is None else _behind(value, "Cast", "Identity")
        if (node := produced_by(value, "Add")) is None:
            return 0 if value in counters else None
        ahead = self._ahead(node.inputs[0], counters)
        step = None if ahead is None else self._number(node.inputs[1])
        return None if ahead is None or step is None else ahead + step

    def _test(self, condition: ir.Value) -> tuple[int, int] | None:
        """The two numbers in `trip + ahead < bound`."""
        if (node := produced_by(condition, "Less")) is None:
            return None
        counters = [self._body.inputs[0], *(state.before for state in self._counters)]
        ahead, bound = self._ahead(node.inputs[0], counters), self._number(node.inputs[1])
        return None if ahead is None or bound is None else (ahead, bound)


def _conjuncts(condition: ir.Value) -> Iterator[ir.Value]:
    condition = _behind(condition, "Identity")
    if (node := produced_by(condition, "And")) is None:
        yield condition
        return
    for operand in filter(None, node.inputs):
        yield from _conjuncts(operand)


def _behind(value: ir.Value, *op_types: str) -> ir.Value:
    while (node := produced_by(value, *op_types)) and node.inputs[0]:
        value = node.inputs[0]
    return value
