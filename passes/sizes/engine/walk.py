"""One run of the shape analysis in which literals are holes and requirements are equations."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.evaluation.evaluator import can_evaluate
from onnx_mend.ir_utils.graph.nodes import subgraphs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Fact
from onnx_mend.ir_utils.shapes.operation import AxisError, Operation, Undecided
from onnx_mend.passes.sizes.engine import relations
from onnx_mend.passes.sizes.engine.attempt import Attempt
from onnx_mend.passes.sizes.engine.decider import Decider
from onnx_mend.passes.sizes.engine.plan import Plan
from onnx_mend.passes.sizes.engine.state import SolveState
from onnx_mend.passes.sizes.problem import Problem

Site: TypeAlias = Callable[["Walk", Operation], Sequence[Fact] | None]
"""An operator's part in the solver. None leaves the node's outputs to `Walk.general`."""

# These are not evaluated, and give a constant for constants all the same.
_FOLDABLE = (
    *("Constant", "Conv", "DequantizeLinear", "Gelu", "LayerNormalization", "QuantizeLinear"),
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"),
)

_STEPS_PER_MEASURE, _ELEMENTS_PER_STEP = 50, 200

_Shared = TypeVar("_Shared")


@dataclass(frozen=True)
class Operators:
    """All that the engine knows of operators."""

    sites: Mapping[str, Site]
    guards: Mapping[str, Callable[[Walk, Operation], None]]
    """They run before the site, and can only refuse."""
    general: Callable[[Walk, Operation], Sequence[Fact]]
    constant: Callable[[Walk, Operation], Sequence[Fact]]
    """The outputs of a node that only computes a constant."""
    inputs: Callable[[Walk, ir.Node], None]
    """Runs before each node that reads an input of a graph."""
    outputs: Callable[[Walk], None]
    """Runs after the last node."""
    close: Callable[[Walk], None]
    """Runs once the outputs are held to the shapes that are asked of them."""
    layers: Sequence[str]
    """The operators whose weights fix the size of the axis that they sum over."""
    idioms: Sequence[Any]
    """The engine only carries them. Sites get them, with their type, from `idiom.idioms_of`."""


class Walk(ShapeAnalysis):
    """Visits each node once. Sites ask `decide` what a literal means, and put edits in `plan`."""

    walks_again = False

    def __init__(self, problem: Problem, state: SolveState, operators: Operators) -> None:
        super().__init__(problem.model, problem.rules)
        self.problem, self.state = problem, state
        self.equations, self.sample = state.equations, state.equations.sample
        self.opset = problem.model.opset_imports.get("", 1)
        self.plan = Plan(self.opset)
        self.decide = Decider(problem, state, self.plan)
        self._operators, self.idioms = operators, operators.idioms
        self._shared: dict[object, Any] = {}
        self._constants: set[ir.Value] = set()
        self._is_quiet, self._frozen = False, problem.frozen
        self._node: ir.Node | None = None
        self._fresh_dims: dict[ir.Node | None, list[Dim]] = {}

    # The analysis

    def declared_fact(self, value: ir.Value) -> Fact:
        """Dims that have one size only are numbers."""
        fact = super().declared_fact(value)
        fixed = (dims.substitute(dim, self.problem.fixed) for dim in fact.shape or ())
        return fact if fact.shape is None else replace(fact, shape=tuple(fixed))

    def fact(self, value: ir.Value | None) -> Fact:
        """Solved holes are filled in as a fact is read."""
        fact, resolve = super().fact(value), self.equations.resolve
        if not self.equations.holes or fact.shape is None:
            return fact
        shape = tuple(map(resolve, fact.shape))
        elements = fact.elements and tuple(
            resolve(element) if isinstance(element, Expr) else element for element in fact.elements
        )
        if elements == fact.elements and all(map(operator.is_, shape, fact.shape)):
            return fact
        return replace(fact, shape=shape, elements=elements)

    def shapes(self, values: Iterable[ir.Value]) -> Iterator[tuple[Dim, ...]]:
        """The shapes of many facts. They share most of their dims, which are resolved once."""
        resolved: dict[int, Dim] = {}  # by identity: equal dims may differ in their origins
        for value in values:
            shape = super().fact(value).shape or ()
            for dim in shape:
                if id(dim) not in resolved:
                    resolved[id(dim)] = self.equations.resolve(dim) if self.equations.holes else dim
            yield tuple(resolved[id(dim)] for dim in shape)

    def fresh(self) -> Dim:
        """Named after its node, so that it means the same in every walk."""
        made = self._fresh_dims.setdefault(self._node, [])
        made.append(dims.symbol(f"?{self._node and self._node.name}#{len(made)}"))
        if self._node is not None:
            self.equations.arises_at[str(made[-1])] = self._node
        return made[-1]

    def infer_node(self, node: ir.Node) -> None:
        """Hands the node to its site, unless it only computes a constant."""
        if node not in self.problem.live:
            self._infer_added(node)
            return
        self.plan.visit(node)
        self.state.steps += 1
        outer, self._node = self._node, node
        if any(value is not None and value.is_graph_input() for value in node.inputs):
            self._operators.inputs(self, node)
        op = Operation(self, node, [self.fact(value) for value in node.inputs], self.opset)
        conflicts = self.plan.conflicts
        is_constant, before = self._computes_constant(node), len(conflicts)
        outputs = self._operators.constant(self, op) if is_constant else self._visit(op)
        if len(conflicts) > before:
            conflicts[before:] = relations.accept(self.problem, self.state, conflicts[before:])
        if node in self._fresh_dims and not subgraphs(node):
            self._measure_fresh_dims(op, outputs)
        for index, value in enumerate(node.outputs):
            fact = outputs[index] if index < len(outputs) else UNKNOWN
            self.record(value, fact)
            for axis, dim in enumerate(fact.shape or ()) if node in self._fresh_dims else ():
                # A solved hole further up may have the dim too, and cannot be read for it.
                if dim in self._fresh_dims[node] and node.graph is self.model.graph:
                    self.sources[dim] = (value, axis)
            is_known = fact.elements is not None and (fact.ints or fact.floats) is not None
            (self._constants.add if is_constant or is_known else self._constants.discard)(value)
        self._node = outer

    def require_equal(self, first: Dim, second: Dim, node: ir.Node) -> Dim:
        """An equation if there are holes in it; else it holds, or is a limit, or a conflict."""
        if first == second or self._is_quiet:
            return first
        first, second = self.equations.resolve(first), self.equations.resolve(second)
        if self.equations.holes_in(first, second):
            self.equations.state(first, second, node)
        elif first != second and self._is_judged(first, second):
            self._judge_unequal(first, second, node)
        sides = (self.equations.resolve(first), self.equations.resolve(second))
        return min(sides, key=lambda dim: (isinstance(dim, int), len(self.equations.holes_in(dim))))

    def require_broadcast(self, first: Dim, second: Dim, node: ir.Node) -> Dim:
        """Two dims that are not plainly 1 are meant to be equal."""
        first, second = self.equations.resolve(first), self.equations.resolve(second)
        for one, other in ((first, second), (second, first)):
            if one == 1 or (self.sample.is_unit(one) and self.equations.holes_in(one)):
                return one if other == 1 else other
        if self._is_judged(first, second):
            return self.require_equal(first, second, node)
        return dims.broadcast(first, second)

    # What sites use

    def general(self, op: Operation, operands: Mapping[int, Fact] | None = None) -> Sequence[Fact]:
        """The node's outputs by its shape rule, with these operands in the place of its own."""
        if operands:
            inputs = [operands.get(index, fact) for index, fact in enumerate(op.inputs)]
            op = Operation(self, op.node, inputs, op.version)
        return self._operators.general(self, op)

    def shared(self, make: Callable[[Walk], _Shared]) -> _Shared:
        """The one result of `make` for this walk, through which sites share what they know."""
        if make not in self._shared:
            self._shared[make] = make(self)
        found: _Shared = self._shared[make]
        return found

    def measured(self, key: Hashable, elements: int, measure: Callable[[], _Shared]) -> _Shared:
        """The one result of `measure` for all walks. It is charged by the entries that it reads."""
        memo = self.problem.memo
        if key not in memo:
            memo[key] = measure()
            self.state.steps += _STEPS_PER_MEASURE + elements / _ELEMENTS_PER_STEP
        found: _Shared = memo[key]
        return found

    def attempt(self) -> Attempt:
        """Marks where the walk stands, so that what follows can be taken back."""
        return Attempt(self.plan, self.equations)

    @functools.cached_property
    def batch_dims(self) -> list[Dim]:
        """The input dims that count rows."""
        return [dims.symbol(name) for name in sorted(self.problem.roles.batches)]

    @functools.cached_property
    def untold_batches(self) -> list[Dim]:
        """Those that were dynamic at export, and so have no sample."""
        return [it for it in self.batch_dims if not self.sample.covers(it)]

    def times_a_batch(self, size: Dim | None) -> int:
        """The 20 of `batch * 20`, where the batch was dynamic and 20 may be a size; else 0."""
        factors = (dims.divide_exactly(size or 0, it) for it in self.untold_batches)
        return next((it for it in factors if isinstance(it, int) and it > 1), 0)

    def is_constant(self, value: ir.Value) -> bool:
        """Whether the value was folded, or could be."""
        is_initializer = value.is_initializer() and not value.is_graph_input()
        return is_initializer or value in self._constants

    def is_suspect(self, *sizes: Dim) -> bool:
        """Whether a literal can have been baked in for any of these dims."""
        names = dims.symbols_of(*sizes)
        return not names.isdisjoint(self.problem.sample) or bool(self.equations.holes_in(*sizes))

    def is_frozen(self, *sizes: Dim) -> bool:
        """Whether any of these dims was static at export."""
        if self._frozen and self.equations.holes_in(*sizes):
            return True
        return not self._frozen.isdisjoint(dims.symbols_of(*sizes))

    @contextlib.contextmanager
    def with_traced_dims_frozen(self) -> Iterator[None]:
        """For what a tracer bakes in just as a static export does: every dim of the sample."""
        self._frozen = frozenset(self.problem.sample)
        try:
            yield
        finally:
            self._frozen = self.problem.frozen

    def note_condition(self, first: Dim, second: Dim, node: ir.Node) -> None:
        """Notes that the node fails unless two dims, which agree at the sample, are equal."""
        if first == second or not all(map(self.is_resolved, (first, second))):
            return
        for capped, dim in ((first, second), (second, first)):
            cap = dims.cap_of(capped, dim)
            if cap is not None:
                self.plan.limits.append(Limit(dim, "<=", cap, node.name))
                return
        self.plan.limits.append(Limit(first, "==", second, node.name))

    @contextlib.contextmanager
    def quietly(self) -> Iterator[None]:
        """For asking a rule what it would give, without stating anything."""
        outer, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = outer

    def _visit(self, op: Operation) -> Sequence[Fact]:
        node, operators = op.node, self._operators
        if node in self.problem.composites:
            return self.problem.composites[node](self)
        op_type = node.op_type if node.domain == "" else f"{node.domain}.{node.op_type}"
        try:
            with contextlib.suppress(Undecided):
                if op_type in operators.guards:
                    operators.guards[op_type](self, op)
            outputs = operators.sites[op_type](self, op) if op_type in operators.sites else None
        except Undecided:
            outputs = None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            with self.quietly():
                self.apply_rule(node, op.inputs)
            if isinstance(error, AxisError):  # which a rule that passes its shape on never reads
                self.malformed.setdefault(node, error)
            if node not in self.malformed:
                raise  # the node is valid, so the fault is ours
            message = f"its operands or attributes make no sense: {self.malformed[node]}"
            self.plan.refuse(node, "size-unresolved", message)
            return ()
        return self.general(op) if outputs is None else outputs

    def _infer_added(self, node: ir.Node) -> None:
        """Of a dead node, or one that an edit added, only the types are of use."""
        with self.quietly():
            outputs = self.apply_rule(node, [self.fact(value) for value in node.inputs])
        self.facts.update((value, Fact(fact.dtype)) for value, fact in zip(node.outputs, outputs))

    def _computes_constant(self, node: ir.Node) -> bool:
        # A Resize of a table is the one node that can still make the table at other sizes.
        if node.op_type in ("Resize", "Upsample") or self.decide.is_set(node):
            return False
        if not all(value is None or self.is_constant(value) for value in node.inputs):
            return False
        return node.op_type in _FOLDABLE or can_evaluate(node, self.opset)

    def _measure_fresh_dims(self, op: Operation, outputs: Sequence[Fact]) -> None:
        """A dim with no formula still has a size at the sample, which the rule can tell."""
        at_sample = [
            it if it.shape is None else replace(it, shape=tuple(map(self._known_size, it.shape)))
            for it in op.inputs
        ]
        with self.quietly():
            measured = self.apply_rule(op.node, at_sample)
        for fact, static in zip(outputs, measured):
            for dim, size in zip(fact.shape or (), static.shape or ()):
                if dim in self._fresh_dims[op.node] and isinstance(size, int):
                    self.sample.sizes[str(dim)] = size

    def _known_size(self, dim: Dim) -> Dim:
        return self.sample.at(dim) if self.sample.covers(dim) else dim

    def _is_judged(self, first: Dim, second: Dim) -> bool:
        """A zero size has no sample to mark its answers, so then every requirement is judged."""
        return self.problem.has_zero_sizes or self.is_suspect(first, second)

    def _judge_unequal(self, first: Dim, second: Dim, node: ir.Node) -> None:
        if self.sample.agree(first, second):
            self.note_condition(first, second, node)
            return
        is_dynamic = not isinstance(first, int) and not isinstance(second, int)
        is_covered = self.sample.covers(first, second)
        if not all(map(self.is_resolved, (first, second))) and (is_dynamic or not is_covered):
            return  # with no formula, there is nothing to compare
        are_unrelated = is_dynamic and dims.symbols_of(first) != dims.symbols_of(second)
        if are_unrelated and not self.is_frozen(first, second) and not is_covered:
            return
        message = f"needs {first} to equal {second}, which does not hold at other sizes"
        self.plan.refuse(node, "size-conflict", message, first, second)
