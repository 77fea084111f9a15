"""Follows each call of a local function, and keeps for its body what holds in all of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.facts import ABSENT, UNKNOWN, Fact, join
from onnx_mend.ir_utils.shapes.operation import Inference, Operation, Undecided

MAX_CALL_DEPTH = 48


class Calls:
    """The stack of calls that one analysis is in."""

    def __init__(self, model: ir.Model) -> None:
        self.opsets: Mapping[str, int] = model.opset_imports
        self._functions = model.functions
        self._attributes: list[Mapping[str, ir.Attr]] = []
        self._in_all_calls: dict[ir.Value, Fact] = {}
        self._forgotten: set[ir.Function] = set()

    def resolve(self, reference: ir.Attr) -> ir.Attr | None:
        """The attribute that a reference stands for in the current call."""
        if not self._attributes:
            raise Undecided
        return self._attributes[-1].get(reference.ref_attr_name or "")

    def infer(self, op: Operation) -> Sequence[Fact]:
        """The shape rule of a node that calls a local function."""
        analysis, function = op.analysis, self._functions[op.node.op_identifier()]
        if analysis.is_exhausted or len(self._attributes) >= MAX_CALL_DEPTH:
            raise Undecided
        inputs = [op.inputs[i] if op.has_input(i) else ABSENT for i in range(len(function.inputs))]
        values = list(_values_in(function.graph))
        self._attributes.append(self._bind(op.node, function))
        for value in values:
            analysis.facts.pop(value, None)
        outer, self.opsets = self.opsets, {**self.opsets, **function.opset_imports}
        try:
            outputs = analysis.infer_graph(function.graph, inputs)
        finally:
            self._attributes.pop()
            self.opsets = outer
        for value in values:
            self._merge_with_earlier_calls(analysis, value)
        return outputs

    def forget(self, analysis: Inference, node: ir.Node) -> None:
        """Voids the facts of all code that the node runs, for when it was not followed."""
        pending = list(ir.traversal.RecursiveGraphIterator([node]))  # type: ignore[arg-type]
        for graph in {inner.graph for inner in pending[1:]}:
            analysis.facts.update(dict.fromkeys(graph.inputs if graph else (), UNKNOWN))
        analysis.facts.update((value, UNKNOWN) for inner in pending[1:] for value in inner.outputs)
        while pending:
            function = self._functions.get(pending.pop().op_identifier())
            if function is not None and function not in self._forgotten:
                self._forgotten.add(function)
                for value in _values_in(function.graph):
                    analysis.facts[value] = self._in_all_calls[value] = UNKNOWN
                pending += function.all_nodes()

    def _bind(self, call: ir.Node, function: ir.Function) -> dict[str, ir.Attr]:
        bound = {name: a for name, a in function.attributes.items() if a.value is not None}
        for name, attribute in call.attributes.items():
            given = self.resolve(attribute) if attribute.is_ref() else attribute
            if given is not None:
                bound[name] = given
        return bound

    def _merge_with_earlier_calls(self, analysis: Inference, value: ir.Value) -> None:
        found = [table[value] for table in (self._in_all_calls, analysis.facts) if value in table]
        if found:
            merged = join(found[0], found[-1], lambda *_: analysis.fresh())
            merged = UNKNOWN if merged is ABSENT else merged
            analysis.facts[value] = self._in_all_calls[value] = merged


def _values_in(outermost: ir.Graph) -> Iterator[ir.Value]:
    for graph in (outermost, *outermost.subgraphs()):
        yield from graph.inputs
        for node in graph:
            yield from node.outputs
