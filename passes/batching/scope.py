"""Walks one graph, and gives each node its batched form or a place in a Loop."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.nodes import RANDOM, all_nodes, attribute, is_standard, is_used, subgraphs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Fact
from onnx_mend.passes.batching.call import RULES, Call
from onnx_mend.passes.batching.copying import copy_nodes
from onnx_mend.passes.batching.emitter import Emitter
from onnx_mend.passes.batching.foreign import is_declared_static
from onnx_mend.passes.batching.keys import key_of
from onnx_mend.passes.batching.moves import settled
from onnx_mend.passes.batching.operand import (
    STACKED,
    NoBatchedForm,
    Operand,
)
from onnx_mend.passes.batching.regions import Region, find_regions, reads
from onnx_mend.passes.batching.row_loop import emit_row_loop
from onnx_mend.passes.batching.size_operands import SELECTORS, size_operands


class RaggedOutput(NoBatchedForm):
    """An output of the graph has another shape for each row, so its rows cannot be stacked."""

    def __init__(self, output: ir.Value, cause: ir.Node) -> None:
        super().__init__("the shape of a result differs from row to row")
        self.output, self.cause = output, cause


@dataclass(frozen=True)
class RowLoop:
    """A Loop that was emitted, with the first node that needed it."""

    loop: ir.Node
    size: int
    cause: ir.Node
    reason: str


@dataclass
class Job:
    """What the walks of the main graph and of its bodies share."""

    emit: Emitter
    analysis: ShapeAnalysis
    live: set[ir.Node]
    loops: list[RowLoop] = field(default_factory=list)
    """Also those of attempts that were given up."""
    quantisers: set[str | None] = field(default_factory=set)
    """The names of the nodes that take a range from all rows together."""
    common_symbols: set[str] = field(default_factory=set)
    """The dims that are known to be the same for all rows."""


def batch_graph(job: Job, graph: ir.Graph, given: Mapping[ir.Value, Operand]) -> list[Operand]:
    """Emits the batched form of a graph, and returns its outputs. Raises RaggedOutput."""
    nodes = [node for node in graph if node in job.live]
    forced: dict[ir.Node, str] = {}
    while True:
        with job.emit.collecting() as emitted:
            scope = Scope(job, given, forced)
            scope.walk(nodes)
            regions = find_regions(nodes, scope.looped, scope.ties) if scope.looped else []
            members = [node for region in regions for node in region]
            is_final = len(members) == len(scope.looped)
            results = scope.finish(graph, nodes, regions) if is_final else []
        if is_final:
            job.emit.nodes += emitted
            return results
        # A region took in nodes that were batched already, so all that follows them is redone.
        forced |= {node: scope.looped.get(node, "") for node in members}


class Scope:
    """One attempt at one graph."""

    def __init__(
        self, job: Job, given: Mapping[ir.Value, Operand], forced: Mapping[ir.Node, str]
    ) -> None:
        self.job, self.emit = job, job.emit
        self.looped: dict[ir.Node, str] = {}
        """Each node that runs row by row, with the reason if it lies in the node itself."""
        self.ties: list[tuple[ir.Node, ir.Node]] = []
        self._forced = forced
        self._operands: dict[ir.Value, Operand] = {}
        self._visible = ChainMap(self._operands, given)  # type: ignore[arg-type]
        self._loop_results: dict[ir.Value, Operand] = {}
        self._ragged: dict[ir.Value, ir.Node | None] = {}
        """Values that must stay in their Loop, each with the node known to vary its shape."""
        for x in given.values():
            self._note_common(x.fact)

    # What rules use

    def apply(
        self, node: ir.Node, inputs: Sequence[Operand | None], results: Sequence[Fact]
    ) -> Sequence[Operand]:
        """The node's results for all rows. Raises NoBatchedForm."""
        call = Call(self, node, inputs, results)
        is_shared = not any(x is not None and x.is_batched for x in inputs)
        if is_shared and not subgraphs(node) and not _is_random(node):
            return call.run(None)
        if key_of(node) not in RULES:
            raise NoBatchedForm("no batching rule is known for it")
        if node in self.job.analysis.malformed:
            raise NoBatchedForm("its operands or attributes are not understood")
        if node.op_type.startswith("DynamicQuantize"):
            self.job.quantisers.add(node.name)
        found, used = RULES[key_of(node)](call), map(is_used, node.outputs)
        if any(
            x.axis is not None and x.fact.shape is None for x in itertools.compress(found, used)
        ):
            raise NoBatchedForm("the rank of its result is unknown")
        return [settled(self.emit, result, inputs) for result in found]

    def infer(self, node: ir.Node, inputs: Sequence[Fact]) -> Sequence[Fact]:
        """The facts that a node which is in no graph gives."""
        with self.job.analysis.conditionally():
            return self.job.analysis.apply_rule(node, inputs) or [UNKNOWN]

    def batch_body(self, body: ir.Graph, inputs: Sequence[Operand]) -> list[Operand]:
        """Emits the batched form of a subgraph."""
        given = {
            old: self._operand(old) for node in body for old in reads(node) if old.graph is not body
        }
        given |= {old: self._hoisted(old) for old in body.initializers.values()}
        given |= {old: replace(x, fact=self.fact(old)) for old, x in zip(body.inputs, inputs)}
        return batch_graph(self.job, body, given)

    def fact(self, value: ir.Value) -> Fact:
        """What is known of one row of a value of the original."""
        return self.job.analysis.fact(value)

    # The walk

    def walk(self, nodes: Sequence[ir.Node]) -> None:
        """Emits the nodes that have a batched form, and notes the others."""
        for node in nodes:
            sources = reads(node)
            reason = self._forced.get(node)
            if reason is None and not self._ragged.keys().isdisjoint(sources):
                reason = ""
            if reason is None:
                reason = self._try_batched(node, sources)
            if reason is not None:
                self._leave_to_loop(node, sources, reason)

    def finish(
        self, graph: ir.Graph, nodes: Sequence[ir.Node], regions: Sequence[Region]
    ) -> list[Operand]:
        """Emits the Loops, and returns the graph's outputs."""
        for output in graph.outputs:
            cause = self._ragged.get(output)
            # `x[i : i + 4]` only looks ragged. Were it so after all, the Loop would fail loudly.
            if cause is not None and (_selects(cause) or not is_declared_static(output)):
                raise RaggedOutput(output, cause)
        home = {node: index for index, region in enumerate(regions) for node in region}
        leaving = set(graph.outputs)
        for node in nodes if regions else ():
            leaving |= {v for v in reads(node) if home.get(v.producer()) != home.get(node)}  # type: ignore[arg-type]
        for region in regions:
            self._emit_loop(region, leaving)
        return [self._operand(output) for output in graph.outputs]

    def _try_batched(self, node: ir.Node, sources: Sequence[ir.Value]) -> str | None:
        """Emits the node, or says why it has no batched form."""
        facts = [self.fact(value) for value in node.outputs]
        operands = {value: self._operand(value) for value in sources}
        results: Sequence[Operand]
        try:
            with self.emit.collecting() as emitted:
                if subgraphs(node) and not _differs_by_row(node, operands):
                    copies = {old: x.value for old, x in operands.items()}
                    copy_nodes(self.emit, [node], copies)
                    results = [Operand(copies[v], fact) for v, fact in zip(node.outputs, facts)]
                else:
                    results = self.apply(node, [operands.get(v) for v in node.inputs], facts)  # type: ignore[arg-type]
        except NoBatchedForm as reason:
            return str(reason)
        self.emit.nodes += emitted
        for old, fact, result in zip(node.outputs, facts, results):
            self._operands[old] = replace(result, fact=fact) if fact.shape is not None else result
            self._note_common(fact)
        return None

    def _leave_to_loop(self, node: ir.Node, sources: Sequence[ir.Value], reason: str) -> None:
        self.looped[node] = reason
        for value in sources:
            producer, x = value.producer(), self._operand(value)
            is_local = producer is not None and producer.graph is node.graph
            # No row can be taken from a batched sequence, so the Loop has to build its own.
            if value in self._ragged or (x.is_batched and x.fact.item is not None):
                if producer is None or not is_local:
                    raise NoBatchedForm("a sequence from outside its body differs from row to row")
                self.ties.append((producer, node))
        inputs = [self._visible.get(value) if value else None for value in node.inputs]
        follows_ragged = any(value in self._ragged for value in sources)
        cause = self._shape_varier(node, sources)
        for old in node.outputs:
            fact = self.fact(old)
            result = Operand(self.emit.variable(f"rows/{old.name}", fact.dtype), fact, STACKED)
            self._loop_results[old] = result
            self._operands[old] = settled(self.emit, result, inputs)
            if fact.item is not None:
                self._ragged[old] = node
            elif fact.shape is None or (
                (cause or follows_ragged or self._may_vary(old)) and not self._is_common(old)
            ):
                self._ragged[old] = cause
            else:
                self._note_common(fact)

    def _shape_varier(self, node: ir.Node, sources: Sequence[ir.Value]) -> ir.Node | None:
        """The node that lets a row's data decide the shapes of this one's results."""
        causes = (self._ragged.get(value) for value in sources if self.fact(value).item is None)
        if earlier := list(filter(None, causes)):
            return next(filter(_selects, [*earlier, node]), earlier[0])
        is_sized = any(self._operand(value).is_batched for value in size_operands(node))
        return node if is_sized or _selects(node) or is_standard(node, "If", "Loop") else None

    def _may_vary(self, value: ir.Value) -> bool:
        """Whether, for all we know of its operator, data may decide the value's shape."""
        node = value.producer()
        is_foreign = node is not None and node.domain != "" and key_of(node) not in RULES
        return is_foreign and not is_declared_static(value)

    def _is_common(self, value: ir.Value) -> bool:
        shape = self.fact(value).shape
        return shape is not None and dims.symbols_of(*shape) <= self.job.common_symbols

    def _note_common(self, fact: Fact) -> None:
        self.job.common_symbols |= dims.symbols_of(*fact.shape or ())

    def _emit_loop(self, region: Region, leaving: set[ir.Value]) -> None:
        computed = [value for node in region for value in node.outputs]
        inside = set(computed)
        inputs = {v: self._operand(v) for node in region for v in reads(node) if v not in inside}
        outputs = {value: self._loop_results[value] for value in computed if value in leaving}
        loop = emit_row_loop(self.emit, region, inputs, outputs)
        cause = next((node for node in region if self.looped[node]), region[0])
        size = sum(not is_standard(node, "Constant") for node in region)
        self.job.loops.append(RowLoop(loop, size, cause, self.looped[cause]))

    def _operand(self, old: ir.Value) -> Operand:
        return self._visible.get(old) or Operand(old, self.fact(old))

    def _hoisted(self, old: ir.Value) -> Operand:
        """A body's initializer, in the main graph: the body itself may be inlined or redone."""
        name = self.emit.unique_name(old.name or "constant")
        new = ir.Value(name=name, type=old.type, shape=old.shape, const_value=old.const_value)
        self.emit.graph.register_initializer(new)
        self.emit.constants.append(new)
        return Operand(new, self.fact(old))


def _differs_by_row(node: ir.Node, operands: Mapping[ir.Value, Operand]) -> bool:
    inner = (it for body in subgraphs(node) for it in all_nodes(body))
    return any(x.is_batched for x in operands.values()) or any(map(_is_random, inner))


def _selects(node: ir.Node) -> bool:
    inner = (it for body in subgraphs(node) for it in all_nodes(body))
    return any(key_of(it) in SELECTORS for it in (node, *inner))


def _is_random(node: ir.Node) -> bool:
    """Each row draws its own numbers, unless a seed gives every run the same."""
    return node.op_type in RANDOM and node.domain == "" and attribute(node, "seed") is None
