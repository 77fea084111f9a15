"""Walks one graph, and gives each node its batched form or a place in a Loop."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import (
    RANDOM,
    is_standard,
    is_used,
    optional_input,
    subgraphs,
)
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Fact
from onnx_mend.passes.batching.call import RULES, Call
from onnx_mend.passes.batching.copying import copy_nodes
from onnx_mend.passes.batching.job import Job
from onnx_mend.passes.batching.keys import key_of
from onnx_mend.passes.batching.mixing import rule_for_mixing
from onnx_mend.passes.batching.moves import settled
from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm, Operand
from onnx_mend.passes.batching.ragged import RaggedValues
from onnx_mend.passes.batching.regions import Region, find_regions, reads, with_inner_nodes
from onnx_mend.passes.batching.row_loop import RowLoop, emit_row_loop
from onnx_mend.passes.batching.size_operands import SELECTORS, size_operands

_FOLLOWS = ""
"""In place of a reason, for a node that is in a Loop only because of its neighbours."""


def batch_graph(job: Job, graph: ir.Graph, given: Mapping[ir.Value, Operand]) -> list[Operand]:
    """Emits the batched form of a graph, and returns its outputs. Raises NoBatchedForm."""
    nodes = [node for node in graph if node in job.live]
    while True:
        with job.emit.collecting() as emitted:
            scope = Scope(job, given, job.forced.get(graph, {}))
            scope.walk(nodes)
            regions = find_regions(nodes, scope.looped, scope.ties) if scope.looped else []
            members = [node for region in regions for node in region]
            if len(members) == len(scope.looped):
                results = scope.finish(graph, nodes, regions)
                break
        # A region took in nodes that were batched already, so all that follows them is redone.
        job.forced[graph] = {node: scope.looped.get(node, _FOLLOWS) for node in members}
    job.emit.nodes += emitted
    return results


class Scope:
    """One attempt at one graph."""

    def __init__(
        self, job: Job, given: Mapping[ir.Value, Operand], forced: Mapping[ir.Node, str]
    ) -> None:
        self.job, self.emit = job, job.emit
        self.looped: dict[ir.Node, str] = {}
        """Each node that runs row by row, with the reason."""
        self.ties: list[tuple[ir.Node, ir.Node]] = []
        """Pairs of nodes that must be in the same Loop."""
        self._forced = forced
        self._operands = dict(given)
        self._loop_results: dict[ir.Value, Operand] = {}
        self._ragged = RaggedValues(job.analysis, job.common_symbols)
        for x in given.values():
            self._ragged.note_common(x.fact)

    # What rules use

    def apply(
        self, node: ir.Node, inputs: Sequence[Operand | None], results: Sequence[Fact]
    ) -> Sequence[Operand]:
        """The node's results for all rows. Raises NoBatchedForm."""
        call = Call(self, node, inputs, results)
        is_shared = not any(x is not None and x.is_batched for x in inputs)
        if is_shared and not subgraphs(node) and not self._is_random(node):
            return call.run(None)
        if key_of(node) not in RULES:
            is_sized = key_of(node) in SELECTORS or size_operands(node)
            raise NoBatchedForm("a row's data decides a size" if is_sized else "no rule is known")
        if node in self.job.analysis.malformed:
            raise NoBatchedForm("its operands or attributes are not understood")
        found = RULES[key_of(node)](call)
        used = itertools.compress(found, map(is_used, node.outputs))
        if any(x.axis is not None and x.fact.shape is None for x in used):
            raise NoBatchedForm("the rank of its result is unknown")
        return [settled(self.emit, result, inputs) for result in found]

    def infer(self, node: ir.Node, inputs: Sequence[Fact]) -> Sequence[Fact]:
        """The facts that a node which is in no graph gives."""
        with self.job.analysis.conditionally():
            return self.job.analysis.apply_rule(node, inputs) or [UNKNOWN]

    def batch_body(self, body: ir.Graph, inputs: Sequence[Operand]) -> list[Operand]:
        """Emits the batched form of a subgraph."""
        outer = (old for node in body for old in reads(node) if old.graph is not body)
        given = {old: self.operand(old) for old in outer}
        for old in body.initializers.values():  # the body itself may be inlined, or done again
            given[old] = Operand(self.emit.initializer_like(old), self.fact(old))
        return batch_graph(self.job, body, given | dict(zip(body.inputs, inputs)))

    def fact(self, value: ir.Value) -> Fact:
        """What is known of one row of a value of the original."""
        return self.job.analysis.fact(value)

    def operand(self, old: ir.Value) -> Operand:
        """A value of the original that has been computed by now."""
        return self._operands.get(old) or Operand(old, self.fact(old))

    # The walk

    def walk(self, nodes: Sequence[ir.Node]) -> None:
        """Emits the nodes that have a batched form, and notes the others."""
        for node in nodes:
            sources = reads(node)
            self._note_mixing(node)
            if node in self._forced or any(value in self._ragged for value in sources):
                self._leave_to_loop(node, sources, self._forced.get(node, _FOLLOWS))
                continue
            try:
                with self.emit.collecting() as emitted:
                    results = self._batched(node, sources)
            except NoBatchedForm as reason:
                self._leave_to_loop(node, sources, str(reason))
            else:
                self.emit.nodes += emitted
                self._record(node, results)

    def finish(
        self, graph: ir.Graph, nodes: Sequence[ir.Node], regions: Sequence[Region]
    ) -> list[Operand]:
        """Emits the Loops, and returns the graph's outputs."""
        for output in graph.outputs:
            self._ragged.check_output(output)
        home: dict[ir.Node | None, int] = {n: i for i, region in enumerate(regions) for n in region}
        leaving = set(graph.outputs)
        for node in nodes if regions else ():
            leaving |= {v for v in reads(node) if home.get(v.producer()) != home.get(node)}
        for region in regions:
            self._emit_loop(region, leaving)
        return [self.operand(output) for output in graph.outputs]

    def _batched(self, node: ir.Node, sources: Sequence[ir.Value]) -> Sequence[Operand]:
        facts = [self.fact(value) for value in node.outputs]
        if subgraphs(node) and not self._differs_by_row(node, sources):
            copies = {old: self.operand(old).value for old in sources}
            copy_nodes(self.emit, [node], copies)
            return [Operand(copies[old], fact) for old, fact in zip(node.outputs, facts)]
        return self.apply(node, self._inputs(node), facts)

    def _note_mixing(self, node: ir.Node) -> None:
        if node not in self.job.analysis.malformed and (
            rule := rule_for_mixing(Call(self, node, self._inputs(node), ()))
        ):
            self.job.mixing[node] = rule

    def _is_random(self, node: ir.Node) -> bool:
        """Each row draws its own numbers, as each run does. A seed only starts the stream."""
        if is_standard(node, "Dropout"):
            training = optional_input(node, 2)
            return training is not None and self.fact(training).ints != (0,)
        return is_standard(node, *RANDOM)

    def _inputs(self, node: ir.Node) -> list[Operand | None]:
        return [None if value is None else self.operand(value) for value in node.inputs]

    def _differs_by_row(self, node: ir.Node, sources: Sequence[ir.Value]) -> bool:
        is_batched = any(self.operand(value).is_batched for value in sources)
        return is_batched or any(map(self._is_random, with_inner_nodes(node)))

    def _record(self, node: ir.Node, results: Sequence[Operand]) -> None:
        self.job.results[node] = results
        for old, result in zip(node.outputs, results):
            fact = self.fact(old)
            self._operands[old] = result if fact.shape is None else replace(result, fact=fact)
            self._ragged.note_common(fact)

    def _leave_to_loop(self, node: ir.Node, sources: Sequence[ir.Value], reason: str) -> None:
        self.looped[node] = reason
        self.job.results.pop(node, None)
        for value in sources:
            producer, x = value.producer(), self.operand(value)
            # No row can be taken from a batched sequence, so the Loop has to build its own.
            if value in self._ragged or (x.is_batched and x.fact.item is not None):
                if producer is None or producer.graph is not node.graph:
                    raise NoBatchedForm("a sequence from outside its body differs from row to row")
                self.ties.append((producer, node))
        is_sized = any(self.operand(value).is_batched for value in size_operands(node))
        self._ragged.follow(node, sources, is_sized)
        for old in node.outputs:
            fact = self.fact(old)
            result = Operand(self.emit.variable(f"rows/{old.name}", fact.dtype), fact, STACKED)
            self._loop_results[old] = result
            self._operands[old] = settled(self.emit, result, self._inputs(node))

    def _emit_loop(self, region: Region, leaving: set[ir.Value]) -> None:
        computed = dict.fromkeys(value for node in region for value in node.outputs)
        inputs = {v: self.operand(v) for node in region for v in reads(node) if v not in computed}
        outputs = {value: self._loop_results[value] for value in computed if value in leaving}
        loop = emit_row_loop(self.emit, region, inputs, outputs)
        cause = next((node for node in region if self.looped[node]), region[0])
        members = [node for node in region if not is_standard(node, "Constant")]
        self.job.loops.append(RowLoop(loop, members, cause, self.looped[cause]))
