"""One pass of the shape analysis in which literals are holes and requirements are equations."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.editing import subgraphs
from onnx_mend.ir_utils.evaluation import can_evaluate
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Fact
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.inputs.interface import image_dims
from onnx_mend.passes.sizes.constants.contents import SampleContents
from onnx_mend.passes.sizes.constants.from_content import ContentJudge
from onnx_mend.passes.sizes.constants.from_producer import Stretcher
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine import relations
from onnx_mend.passes.sizes.engine.decisions import Answer, Conflict, Edit
from onnx_mend.passes.sizes.engine.equations import Guess, Hole
from onnx_mend.passes.sizes.problem import Problem, Progress

Site: TypeAlias = Callable[["Trial", Operation], Sequence[Fact] | None]
"""An operator's part in the solver. None leaves the node, with `op.inputs`, to its shape rule."""

_Option = TypeVar("_Option")


class Trial(ShapeAnalysis):
    """Collects the edits that would make the graph dynamic, and the conflicts that remain."""

    def __init__(
        self, problem: Problem, progress: Progress, sites: Mapping[str, Site], general: Site
    ) -> None:
        super().__init__(problem.model, problem.rules)
        self.problem, self.progress = problem, progress
        self.equations, self.sample = progress.equations, progress.equations.sample
        self.opset = problem.model.opset_imports.get("", 1)
        self.edits: dict[ir.Node, list[Edit]] = {}
        self.conflicts: list[Conflict] = []
        self.limits: list[Limit] = []
        self.attention_spans: dict[int, set[bool]] = {}
        """For each size that attention spans at the sample, whether it is static."""
        self.settled_by_hand: set[tuple[ir.Node, int]] = set()
        self.contents = SampleContents(self.fact, self.sample, self.opset)
        frozen = [dims.symbol(name) for name in sorted(problem.frozen)]
        self.judge = ContentJudge(
            self.sample,
            image_dims(self.model.graph),
            progress.cache_lengths,
            frozen,
            progress.shifted,
        )
        self.stretcher = Stretcher(self, self.contents, self.judge)
        self._sites, self._general = sites, general
        self._constants: set[ir.Value] = set()
        self._is_quiet = False
        self._node: ir.Node | None = None
        self._fresh_dims: dict[ir.Node | None, list[Dim]] = {}

    # The analysis

    def declared_fact(self, value: ir.Value) -> Fact:
        """Dims that a weight fixes are numbers."""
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

    def fresh(self) -> Dim:
        """Named after its node, so that it means the same in every trial."""
        made = self._fresh_dims.setdefault(self._node, [])
        made.append(dims.symbol(f"?{self._node and self._node.name}#{len(made)}"))
        return made[-1]

    def infer_node(self, node: ir.Node) -> None:
        """Hands the node to its site, unless it only computes a constant."""
        if node not in self.problem.live:
            return
        self.edits.pop(node, None)  # a loop's body may be walked more than once
        outer, self._node = self._node, node
        op = Operation(self, node, [self.fact(value) for value in node.inputs], self.opset)
        is_constant, before = self._computes_constant(node), len(self.conflicts)
        outputs = self.apply_rule(node, op.inputs) if is_constant else self._visit(op)
        if len(self.conflicts) > before:
            self.conflicts[before:] = relations.accept(
                self.problem, self.progress, self.conflicts[before:]
            )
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

    def general(self, op: Operation) -> Sequence[Fact]:
        """The node's outputs by its shape rule, with its operands stretched to fit each other."""
        return self._general(self, op) or ()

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
        if self.problem.frozen and self.equations.holes_in(*sizes):
            return True
        return not self.problem.frozen.isdisjoint(dims.symbols_of(*sizes))

    def override(self, node: ir.Node, axis: int) -> Answer | None:
        """The size that the user set for an axis of the node's output."""
        dim = self.problem.overrides.get(node, {}).get(axis)
        if dim is None:
            return None
        self.settled_by_hand.add((node, axis))
        return Answer(dim)

    def hole(
        self,
        node: ir.Node,
        role: Hashable,
        axis: int,
        literal: int | None,
        guesses: Callable[[Sequence[Hole]], list[Guess]],
    ) -> Answer:
        """Opens a hole for a literal, or gives the answer that an earlier trial found for it."""
        return self.equations.open((node, role, axis), node, axis, literal, guesses)

    def choose(self, node: ir.Node, signature: Hashable, options: Sequence[_Option]) -> _Option:
        """The first option, unless the search picks another for this node or all like it."""
        if len(options) > 1:
            self.progress.choices.setdefault(node, {})[signature] = len(options)
        picks = self.progress.picks
        index = picks.get((node, signature), picks.get(signature, 0))
        return options[min(index, len(options) - 1)]

    def settle(self, hole: Hole) -> bool:
        """Gives a hole that no equation fixes its best guess. False if it has none."""
        equations = self.equations
        equal = [h for h in equations.equal_holes(hole) if h.node in self.problem.live]
        guesses = sorted((g for h in equal for g in h.guesses(equal)), key=lambda g: g.rank)
        usable = {g.dim: g for g in reversed(guesses) if equations.admits(hole, g.dim)}
        options = [guess for guess in guesses if usable.get(guess.dim) is guess]
        if not options:
            return False
        guess = self.choose(hole.node, tuple(option.dim for option in options), options)
        equations.assign(hole, Answer(guess.dim, guess.rule))
        equations.solve_pending()
        return True

    def repair(
        self,
        node: ir.Node,
        code: str,
        changes: Sequence[tuple[str, object, Answer]],
        apply: Callable[[Emitter], None] | None,
        used: Sequence[Dim] = (),
    ) -> None:
        """Plans an edit. Each change is a place, what stood there, and what it becomes."""
        answers = [answer for _, _, answer in changes]
        rule = next((answer.rule for answer in answers if answer.rule), None)
        forcing = next((answer.forced_by for answer in answers if answer.forced_by), None)
        message = ", ".join(
            f"{place}: {old} stays" if old == new.dim else f"{place}: {old} -> {new.dim}"
            for place, old, new in changes
        )
        names = dims.symbols_of(*used, *(answer.dim for answer in answers))
        self.plan(node, code, message, rule, forcing, names, apply)

    def plan(
        self,
        node: ir.Node,
        code: str,
        message: str,
        rule: str | None,
        forced_by: ir.Node | None,
        names: frozenset[str],
        apply: Callable[[Emitter], None] | None,
    ) -> None:
        """Plans an edit, or without `apply` notes that a literal is assumed to be meant."""
        diagnostic = Diagnostic(
            code=code if apply else "literal-kept",
            severity=Severity.REPAIR if apply else Severity.WARNING,
            node=node.name,
            message=message,
            grade=Grade.ASSUMED if rule else Grade.FORCED,
            rule=rule,
            forced_by=forced_by.name if forced_by else None,
            dims=tuple(sorted(names & self.input_symbols.keys())),
        )
        self.edits.setdefault(node, []).append(Edit(diagnostic, apply))

    def refuse(
        self, node: ir.Node, code: str, message: str, *sizes: Dim, hint: str | None = None
    ) -> None:
        """Notes a conflict."""
        self.conflicts.append(Conflict(node, code, message, sizes, hint))

    def require_opset(self, node: ir.Node, opset: int) -> None:
        """Refuses a repair that the model's opset cannot express."""
        if self.opset < opset:
            message = f"its repair needs opset {opset}, and the model has {self.opset}"
            hint = "convert the model first: onnx-mend opt --passes 'convert-opset{version=13}'"
            self.refuse(node, "opset-too-old", message, hint=hint)

    @property
    def can_emit(self) -> bool:
        """Whether the planned edits can be made, even if conflicts remain."""
        is_too_old = any(conflict.code == "opset-too-old" for conflict in self.conflicts)
        return not is_too_old and not self.equations.has_open_holes

    def note_condition(self, first: Dim, second: Dim, node: ir.Node) -> None:
        """Notes that two dims which agree at the sample must be equal."""
        if first == second or not all(map(self.is_resolved, (first, second))):
            return
        for capped, dim in ((first, second), (second, first)):
            cap = dims.cap_of(capped, dim)
            if cap is not None:
                self.limits.append(Limit(dim, "<=", cap, node.name))
                return
        self.limits.append(Limit(first, "==", second, node.name))

    @contextlib.contextmanager
    def quietly(self) -> Iterator[None]:
        """For asking a rule what it would give, without stating anything."""
        outer, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = outer

    def _visit(self, op: Operation) -> Sequence[Fact]:
        site = self._sites.get(op.node.op_type) if op.node.domain == "" else None
        try:
            outputs = site(self, op) if site else None
        except Undecided:
            outputs = None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # An axis out of range, say: the node is invalid, and its sizes cannot be judged.
            self.refuse(
                op.node, "size-unresolved", f"its operands or attributes make no sense: {error}"
            )
            return ()
        return self.general(op) if outputs is None else outputs

    def _computes_constant(self, node: ir.Node) -> bool:
        # A Resize of a table is the one node that can still make the table at other sizes.
        if node.op_type in ("Resize", "Upsample") or node in self.problem.overrides:
            return False
        if not all(value is None or self.is_constant(value) for value in node.inputs):
            return False
        return node.op_type in ("Constant", "DequantizeLinear", "QuantizeLinear") or can_evaluate(
            node, self.opset
        )

    def _measure_fresh_dims(self, op: Operation, outputs: Sequence[Fact]) -> None:
        """A dim with no formula still has a size at the sample, which the rule can tell."""
        shapes = [fact.shape for fact in op.inputs]
        if not all(self.sample.covers(*shape) for shape in shapes if shape is not None):
            return
        at_sample = [
            fact if shape is None else replace(fact, shape=tuple(map(self.sample.at, shape)))
            for fact, shape in zip(op.inputs, shapes)
        ]
        with self.quietly():
            measured = self.apply_rule(op.node, at_sample)
        for fact, static in zip(outputs, measured):
            for dim, size in zip(fact.shape or (), static.shape or ()):
                if dim in self._fresh_dims[op.node] and isinstance(size, int):
                    self.sample.sizes[str(dim)] = size

    def _is_judged(self, first: Dim, second: Dim) -> bool:
        """A zero size has no sample to mark its answers, so then every requirement is judged."""
        return self.problem.has_zero_sizes or self.is_suspect(first, second)

    def _judge_unequal(self, first: Dim, second: Dim, node: ir.Node) -> None:
        if self.sample.agree(first, second):
            self.note_condition(first, second, node)
            return
        is_dynamic = not isinstance(first, int) and not isinstance(second, int)
        has_no_formula = not all(map(self.is_resolved, (first, second)))
        if has_no_formula and (is_dynamic or not self.sample.covers(first, second)):
            return  # with no formula, there is nothing to compare
        are_unrelated = is_dynamic and dims.symbols_of(first) != dims.symbols_of(second)
        if (
            are_unrelated
            and not self.is_frozen(first, second)
            and not self.sample.covers(first, second)
        ):
            return
        message = f"needs {first} to equal {second}, which does not hold at other sizes"
        self.refuse(node, "size-conflict", message, first, second)
