"""Computes each value's dims as expressions of the input dims, never trusting an annotation."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.builtin import builtin_rules
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Constraint, Fact, fact_of_tensor
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import ShapeRules


class ShapeAnalysis:
    """A side table of facts. `run` fills it; the model is never changed."""

    def __init__(self, model: ir.Model, rules: ShapeRules | None = None) -> None:
        self.model = model
        self.rules = rules or builtin_rules()
        self.facts: dict[ir.Value, Fact] = {}
        self.constraints: list[Constraint] = []
        self.input_symbols: dict[str, tuple[ir.Value, int]] = {}
        """The symbols of the graph's inputs, each with the first axis that has it."""
        self.sources: dict[Dim, tuple[ir.Value, int]] = {}
        """For each dynamic dim, the first value of the main graph, and its axis, that has it."""
        self._fresh_count = 0

    def run(self) -> ShapeAnalysis:
        """Analyses the whole model."""
        graph = self.model.graph
        self.infer_graph(graph, [self.declared_fact(value) for value in graph.inputs])
        return self

    def fact(self, value: ir.Value | None) -> Fact:
        """What is known of a value. One that was added after `run` is inferred on demand."""
        if value is None:
            return UNKNOWN
        if value not in self.facts:
            producer = value.producer()
            if producer is not None:
                self.infer_node(producer)
            elif value.const_value is not None and not value.is_graph_input():
                self.record(value, fact_of_tensor(value.const_value))
        return self.facts.get(value, UNKNOWN)

    def declared_fact(self, value: ir.Value) -> Fact:
        """The fact of a graph input."""
        if value.shape is None:
            return Fact(value.dtype)
        shape: list[Dim] = []
        for axis, declared in enumerate(value.shape):
            if isinstance(declared, int) and declared >= 0:
                shape.append(declared)
                continue
            name = None if isinstance(declared, int) else declared.value
            shape.append(dims.symbol(name) if name and name != "?" else self.fresh())
            self.input_symbols.setdefault(str(shape[-1]), (value, axis))
        return Fact(value.dtype, tuple(shape))

    def infer_graph(self, graph: ir.Graph, inputs: Sequence[Fact]) -> list[Fact]:
        """Infers a graph or a body from the facts of its inputs, and returns its outputs'."""
        for value, fact in zip(graph.inputs, inputs):
            self.record(value, fact)
        for node in graph:
            self.infer_node(node)
        return [self.fact(value) for value in graph.outputs]

    def infer_node(self, node: ir.Node) -> None:
        """Records the facts of one node's outputs."""
        outputs = self.apply_rule(node, [self.fact(value) for value in node.inputs])
        for index, value in enumerate(node.outputs):
            self.record(value, outputs[index] if index < len(outputs) else UNKNOWN)

    def apply_rule(self, node: ir.Node, inputs: Sequence[Fact]) -> Sequence[Fact]:
        """The facts that a node gives for these inputs. Records none of them."""
        version = self.model.opset_imports.get(node.domain, 1)
        rule = self.rules.find(node.domain, node.op_type, version)
        result = rule(Operation(self, node, inputs, version)) if rule else ()
        return [result] if isinstance(result, Fact) else result

    def record(self, value: ir.Value, fact: Fact) -> None:
        """Stores a fact."""
        self.facts[value] = fact
        if value.graph is self.model.graph:
            for axis, dim in enumerate(fact.shape or ()):
                if not isinstance(dim, int):
                    self.sources.setdefault(dim, (value, axis))

    def fresh(self) -> Dim:
        """A symbol that no other dim has."""
        self._fresh_count += 1
        return dims.symbol(f"?{self._fresh_count}")

    def is_resolved(self, dim: Dim) -> bool:
        """Whether the dim is a number or an expression of the input dims alone."""
        return isinstance(dim, int) or self.input_symbols.keys() >= dim.symbols

    def require_equal(self, first: Dim, second: Dim, node: ir.Node) -> Dim:
        """Notes that `node` needs two dims to be equal, and returns the plainer one."""
        if first != second:
            self.constraints.append(Constraint("equal", first, second, node))
        return second if isinstance(second, int) else first

    def require_broadcast(self, first: Dim, second: Dim, node: ir.Node) -> Dim:
        """Notes that `node` broadcasts two dims, and returns the result."""
        if first != second and first != 1 and second != 1:
            self.constraints.append(Constraint("broadcast", first, second, node))
        return dims.broadcast(first, second)
