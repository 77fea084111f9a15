"""Computes each value's dims as expressions of the input dims, never trusting an annotation."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.graph.nodes import all_nodes, model_nodes, subgraphs
from onnx_mend.ir_utils.shapes.builtin import builtin_rules, is_newer_than_rules
from onnx_mend.ir_utils.shapes.facts import (
    UNKNOWN,
    VARYING,
    Constraint,
    Element,
    Fact,
    Ratio,
    fact_of_tensor,
)
from onnx_mend.ir_utils.shapes.fallback import infer_with_onnx
from onnx_mend.ir_utils.shapes.functions import Calls
from onnx_mend.ir_utils.shapes.minimums import Minimums
from onnx_mend.ir_utils.shapes.operation import MAX_EXPRESSION_SIZE, MAX_RANK, Operation, Undecided
from onnx_mend.ir_utils.shapes.registry import ShapeRule, ShapeRules

MAX_BODY_VISITS = 500_000
"""Nodes inferred in bodies and functions, after which calls and carried dims are unknown."""
_VISITS_OF_ANY_MODEL, _VISITS_PER_NODE = 10_000, 64

STATED_DIMS = "onnx_mend.stated_dims"
"""The key in an input's `meta` for the dims, by axis, that the user has stated: a relation or 0.

A file's own are not believed. Exporters write `past + 1` and 0 for dims that can be anything.
"""

EQUAL_DIMS = "onnx_mend.equal_dims"
"""The key in the graph's `meta` for input dims that count as sharing another's name."""

_UNNAMED = re.compile(r"(\?[0-9]*|-1)?")
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_FIRST_IR_WITH_OVERRIDES = 4


class ShapeAnalysis:
    """A side table of facts. `run` fills it; the model is never changed."""

    walks_again = True
    """Whether to walk once more if a later node proves a sign that an earlier one lacked."""

    def __init__(self, model: ir.Model, rules: ShapeRules | None = None) -> None:
        self.model = model
        self.rules = builtin_rules() if rules is None else ShapeRules(rules, builtin_rules())
        """The given rules, and behind them the built-in ones."""
        self.facts: dict[ir.Value, Fact] = {}
        self.constraints: list[Constraint] = []
        self.input_symbols: dict[str, tuple[ir.Value, int]] = {}
        """The symbols of the graph's inputs, each with the first axis that has it."""
        self.sources: dict[Dim, tuple[ir.Value, int]] = {}
        """For each dynamic dim, the first value of the main graph, and its axis, that has it."""
        self.malformed: dict[ir.Node, Exception] = {}
        """The nodes whose rule failed on their inputs or attributes. Their dims are unknown."""
        self.unknowns: list[Dim] = []
        """The fresh symbols that rules asked for, in order."""
        self.minimums = Minimums()
        self.unsigned: set[Dim] = set()
        """Numerators whose sign was not known when they were divided."""
        self.calls = Calls(model)
        self.is_conditional = False
        """Whether the node being inferred is in a branch or a loop body that may not run."""
        self._fresh_count = 0
        self._body_visits = 0
        self._rule_cache: dict[tuple[str, str, int], ShapeRule | None] = {}

    def run(self) -> ShapeAnalysis:
        """Analyses the whole model."""
        graph = self.model.graph
        inputs = [self.declared_fact(value) for value in graph.inputs]
        self.infer_graph(graph, inputs)
        if self.walks_again and any(map(self.minimums.is_nonnegative, self.unsigned)):
            minimums, input_symbols, count = self.minimums, self.input_symbols, self._fresh_count
            ShapeAnalysis.__init__(self, self.model, self.rules)
            self.minimums, self.input_symbols, self._fresh_count = minimums, input_symbols, count
            self.infer_graph(graph, inputs)
        return self

    def fact(self, value: ir.Value | None) -> Fact:
        """What is known of a value. One that was added after `run` is inferred on demand."""
        if value is None:
            return UNKNOWN
        fact = self.facts.get(value)
        if fact is not None:
            return fact
        producer = value.producer()
        if producer is not None:
            self._infer_on_demand(producer)
        elif value.const_value is not None and not value.is_graph_input():
            self.record(value, fact_of_tensor(value.const_value))
        return self.facts.get(value, UNKNOWN)

    def declared_fact(self, value: ir.Value) -> Fact:
        """The fact of a graph input."""
        if value.const_value is not None and self.model.ir_version < _FIRST_IR_WITH_OVERRIDES:
            return fact_of_tensor(value.const_value)
        if isinstance(value.type, ir.SequenceType | ir.OptionalType):
            return _container_fact(value.type, value.shape)
        if value.shape is None:
            return Fact(value.dtype)
        shape: list[Dim] = []
        stated = value.meta.get(STATED_DIMS, {})
        names = self.named_axes(value)
        for axis, declared in enumerate(value.shape):
            if axis in stated or (isinstance(declared, int) and declared > 0):
                shape.append(stated.get(axis, declared))
                continue
            shape.append(
                self.symbol_of(value, axis, names[axis]) if axis in names else self.fresh()
            )
            self.input_symbols.setdefault(str(shape[-1]), (value, axis))
        return Fact(value.dtype, tuple(shape))

    def named_axes(self, value: ir.Value) -> dict[int, str]:
        """The name by which each dynamic axis of a graph input goes, if it has one."""
        if isinstance(value.type, ir.SequenceType | ir.OptionalType):
            return {}
        stated, equal = value.meta.get(STATED_DIMS, {}), self.model.graph.meta.get(EQUAL_DIMS, {})
        if equal:  # a request may have renamed the other dim since
            names = {str(dim) for it in self.model.graph.inputs for dim in it.shape or ()}
            equal = {name: other for name, other in equal.items() if other in names}
        return {
            axis: equal.get(name, name)
            for axis, dim in enumerate(value.shape or ())
            if axis not in stated and not isinstance(dim, int)
            if not _UNNAMED.fullmatch(name := dim.value or "")
        }

    def symbol_of(self, value: ir.Value, axis: int, name: str) -> Dim:
        """The dim of an input's axis of this name."""
        return dims.symbol(name)

    def infer_graph(self, graph: ir.Graph, inputs: Sequence[Fact]) -> list[Fact]:
        """Infers a graph or a body from the facts of its inputs, and returns its outputs'."""
        if graph is not self.model.graph:
            self._body_visits += len(graph)
        for value, fact in zip(graph.inputs, inputs):
            self.record(value, fact)
        for node in graph:
            self.infer_node(node)
        return [self.fact(value) for value in graph.outputs]

    def infer_node(self, node: ir.Node) -> None:
        """Records the facts of one node's outputs."""
        outputs = self.apply_rule(node, list(map(self.fact, node.inputs)))
        for index, value in enumerate(node.outputs):
            self.record(value, outputs[index] if index < len(outputs) else UNKNOWN)

    def apply_rule(self, node: ir.Node, inputs: Sequence[Fact]) -> Sequence[Fact]:
        """The facts that a node gives for these inputs. Records none of them."""
        domain, opsets = node.domain, self.calls.opsets
        version = opsets.get(domain) or opsets.get(domain or "ai.onnx", 1)
        key = (domain, node.op_type, version)
        if key not in self._rule_cache:
            self._rule_cache[key] = None if is_newer_than_rules(*key) else self.rules.find(*key)
        op = Operation(self, node, inputs, version)
        rule = self._rule_cache[key]
        if self.model.functions and node.op_identifier() in self.model.functions:
            rule = self.calls.infer
        try:
            result = rule(op) if rule else self._without_rule(op, types_only=False)
        except Undecided:
            return self._without_rule(op, types_only=True)
        except _MALFORMED as error:
            self.malformed[node] = error
            return self._without_rule(op, types_only=True)
        if isinstance(result, Fact):
            return [result if inputs and result is inputs[0] else _tamed(op, result)]
        return [_tamed(op, fact) for fact in result]

    def resolve_attribute(self, reference: ir.Attr) -> ir.Attr | None:
        """The attribute that a reference stands for in the call that is being inferred."""
        return self.calls.resolve(reference)

    def record(self, value: ir.Value, fact: Fact) -> None:
        """Stores a fact."""
        self.facts[value] = fact
        for axis, dim in enumerate(fact.shape or ()):
            if not isinstance(dim, int) and dim not in self.sources:
                self.minimums.note(dim)
                if value.graph is self.model.graph and value.name != "":  # "" is an omitted output
                    self.sources[dim] = (value, axis)

    def fresh(self) -> Dim:
        """A symbol that no other dim has."""
        self._fresh_count += 1
        return dims.symbol(f"?{self._fresh_count}")

    def is_resolved(self, dim: Dim) -> bool:
        """Whether the dim is a number or an expression of the input dims alone."""
        return isinstance(dim, int) or self.input_symbols.keys() >= dim.symbols

    def require_equal(self, first: Dim, second: Dim, node: ir.Node) -> Dim:
        """Notes that `node` needs two dims to be equal, and returns the plainer one."""
        if first == second:
            return first
        if not self.is_conditional:
            self.constraints.append(Constraint("equal", first, second, node))
        return second if self._complexity(second) < self._complexity(first) else first

    def require_broadcast(self, first: Dim, second: Dim, node: ir.Node) -> Dim:
        """Notes that `node` broadcasts two dims, and returns the result."""
        if first != second and first != 1 and second != 1 and not self.is_conditional:
            self.constraints.append(Constraint("broadcast", first, second, node))
        return dims.broadcast(first, second)

    @contextlib.contextmanager
    def conditionally(self) -> Iterator[None]:
        """For code that may not run: what it requires and implies holds only inside it."""
        outer = self.is_conditional, self.minimums
        self.is_conditional, self.minimums = True, Minimums(self.minimums)
        try:
            yield
        finally:
            self.is_conditional, self.minimums = outer

    @property
    def is_exhausted(self) -> bool:
        """Whether nested loops and calls have used up the work that they are allowed."""
        if self._body_visits <= _VISITS_OF_ANY_MODEL:
            return self._body_visits > MAX_BODY_VISITS
        return self._body_visits > self._allowed_visits

    @functools.cached_property
    def _allowed_visits(self) -> int:
        """A small file gets its answer soon, however often its nesting doubles the work."""
        count = sum(1 for _ in model_nodes(self.model))
        return min(MAX_BODY_VISITS, _VISITS_OF_ANY_MODEL + _VISITS_PER_NODE * count)

    def _without_rule(self, op: Operation, *, types_only: bool) -> Sequence[Fact]:
        self.calls.forget(self, op.node)
        return infer_with_onnx(op, types_only=types_only)

    def _infer_on_demand(self, wanted: ir.Node) -> None:
        """Infers a node after all that it needs, with a stack of its own: chains are long."""
        stack, entered = [(wanted, self._missing_producers(wanted))], {wanted}
        while stack:
            node, producers = stack[-1]
            producer = next((found for found in producers if found not in entered), None)
            if producer is not None:
                entered.add(producer)
                stack.append((producer, self._missing_producers(producer)))
                continue
            stack.pop()
            for value in node.inputs:  # only a cycle leaves a produced value without a fact
                if value is not None and value.producer() is not None:
                    self.facts.setdefault(value, UNKNOWN)
            is_main = node.graph is self.model.graph
            with contextlib.nullcontext() if is_main else self.conditionally():
                self.infer_node(node)

    def _missing_producers(self, node: ir.Node) -> Iterator[ir.Node]:
        inside = dict.fromkeys([node, *(it for body in subgraphs(node) for it in all_nodes(body))])
        for value in (value for user in inside for value in user.inputs):
            producer = None if value is None or value in self.facts else value.producer()
            if producer is not None and producer not in inside:
                yield producer

    def _complexity(self, dim: Dim) -> tuple[int, ...]:
        if isinstance(dim, int):
            return False, 0
        return not self.is_resolved(dim), 1 if dims.symbol_name(dim) else 2


def _tamed(op: Operation, fact: Fact) -> Fact:
    """The fact without impossible dims, and without expressions too large to work with."""
    shape, elements = fact.shape, fact.elements
    if shape and len(shape) > MAX_RANK:
        return Fact(fact.dtype)
    if shape and any(map(_is_unusable_dim, shape)):
        return Fact(fact.dtype, tuple(op.fresh() if _is_unusable_dim(d) else d for d in shape))
    if elements and any(map(_is_oversized, elements)):
        return Fact(fact.dtype, shape, tuple(None if _is_oversized(x) else x for x in elements))
    return fact


def _is_oversized(element: Element) -> bool:
    if isinstance(element, Ratio):
        element = element.numerator
    return isinstance(element, Expr) and len(element.key) > MAX_EXPRESSION_SIZE


def _is_unusable_dim(dim: Dim) -> bool:
    return not 0 <= dim < 1 << 63 if isinstance(dim, int) else len(dim.key) > MAX_EXPRESSION_SIZE


def _container_fact(declared: ir.TypeProtocol, shape: ir.Shape | None) -> Fact:
    if isinstance(declared, ir.SequenceType | ir.OptionalType):
        is_optional = isinstance(declared, ir.OptionalType)
        return Fact(item=_container_fact(declared.elem_type, shape), is_optional=is_optional)
    if shape is None:
        return Fact(declared.dtype)
    # A symbol would claim that all tensors of a sequence have the same size.
    return Fact(
        declared.dtype, tuple(d if isinstance(d, int) and d > 0 else VARYING for d in shape)
    )
