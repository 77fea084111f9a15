"""Tells, before any compile, what a target will reject or may get wrong."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Limit, Severity
from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_used
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.manager import PassManager
from onnx_mend.passes.targets.input_defaults import inputs_with_defaults, lists_weights
from onnx_mend.passes.targets.legalize import Gaps, Meeting, legalize
from onnx_mend.passes.targets.measured import Fault
from onnx_mend.passes.targets.narrowed_doubles import outer_doubles
from onnx_mend.passes.targets.raise_opset import too_old
from onnx_mend.passes.targets.static_shapes import dynamic_inputs, shape_flags, starts_dynamic_dims
from onnx_mend.passes.targets.target import Target, TargetPass
from onnx_mend.passes.targets.traits import operator_of, traits_of, types_of

_EXPORT_HINT = "export the model without it, or pass --force to write the model as it is"
_FAILURES = {
    "import": "did not import",
    "compile": "did not compile",
    "run": "did not run",
    "values": "gave wrong values for",
}


@dataclass
class CheckTarget(TargetPass):
    """Report what {} rejects or may get wrong, and change nothing."""

    name = "check-{}"
    legalization: ClassVar[str]
    """The target's pipeline, without this pass."""

    legalize: bool = True
    """Legalise a copy first, and report what that mends apart from what remains."""

    def run(self, model: ir.Model, context: PassContext) -> bool:
        found = self._rehearse(model, context) if self.legalize else self._remaining(model, context)
        for diagnostic in found:
            context.report(diagnostic)
        return False

    def _rehearse(self, model: ir.Model, context: PassContext) -> Iterator[Diagnostic]:
        rehearsal = PassContext(rules=context.rules, limits=list(context.limits))
        manager, name = PassManager(f"cleanup,{self.legalization}"), self.target.name
        copy = manager.run_in_place(model.clone(), rehearsal).model
        names = {node.name for node in all_nodes(model.graph)}
        for found in rehearsal.diagnostics:
            if found.severity is Severity.ERROR:
                yield found
            elif found.code.startswith(f"{name}-") and found.node in names:
                yield dataclasses.replace(found, hint=f"`repair --target {name}` mends this")
        yield from self._remaining(copy, rehearsal)

    def _remaining(self, model: ir.Model, context: PassContext) -> Iterator[Diagnostic]:
        return _Findings(self.target, context.analysis(model)).all(context.limits)


class _Findings:
    """What stands between a model, as it is, and a target."""

    def __init__(self, target: Target, analysis: ShapeAnalysis) -> None:
        self._target, self._analysis, self._model = target, analysis, analysis.model
        self._is_narrowed = target.narrows_doubles and not outer_doubles(self._model)

    def all(self, limits: Iterable[Limit]) -> Iterator[Diagnostic]:
        if self._target.needs_static_shapes and (inputs := dynamic_inputs(self._model)):
            names = ", ".join(repr(value.name) for value in inputs)
            flags = shape_flags(self._analysis, limits)
            hint = f"give the sizes that you will run it at, such as {flags}"
            yield self._error("dynamic-shape", f"takes static shapes only, unlike {names}", hint)
            return
        yield from self._of_interface()
        unmended = self._dry_run()
        for node in all_nodes(self._model.graph):
            found = self._of_node(node, unmended.get(node)) or self._of_shapes(node)
            if found is not None:
                yield dataclasses.replace(found, node=node.name)

    def _of_interface(self) -> Iterator[Diagnostic]:
        graph, dropping = self._model.graph, f"{self._target.name}-drop-input-defaults"
        defaults = inputs_with_defaults(self._model)
        finding = self._warning if lists_weights(defaults) else self._error
        for value in defaults:
            yield finding(
                "input-default",
                f"turns the input {value.name!r} into a constant, because it has a default",
                f"first run `opt --passes {dropping}` to make it a required input, "
                "or `opt --passes drop-initializer-inputs` to keep its default for good",
            )
        for value in graph.inputs:
            if isinstance(value.type, ir.TensorType) and value.shape is None:
                problem = f"takes the input {value.name!r}, which has no rank, for a scalar"
                yield self._error("unknown-rank", problem, "give its dims with --input-shape")
        for value in (*graph.inputs, *graph.outputs):
            if isinstance(value.type, ir.SequenceType | ir.OptionalType):
                yield self._error("rejected", f"passes only tensors, and {value.name!r} is none")

    def _dry_run(self) -> dict[ir.Node, Meeting]:
        """The nodes that fall into a gap, and what legalising a copy makes of each."""
        gaps, nodes = Gaps(self._target.steps), list(all_nodes(self._model.graph))
        met = {node: it for node in nodes if (it := next(gaps.met_by(node, self._analysis), None))}
        if not met:
            return met
        copy = self._model.clone()
        originals = dict(zip(all_nodes(copy.graph), nodes))
        tried = legalize(ShapeAnalysis(copy, self._analysis.rules).run(), gaps)
        return met | {originals[it.node]: it for it in tried if originals[it.node] in met}

    def _of_node(self, node: ir.Node, meeting: Meeting | None) -> Diagnostic | None:
        if node.op_identifier() in self._model.functions:
            return self._error("rejected", f"rejects a call of the local function {node.op_type}")
        if problem := too_old(node, self._model.opset_imports.get("", 0), self._target):
            return self._error("rejected", problem)
        if "string" in types_of(node, self._analysis):
            return self._error("rejected", "has no strings")
        if node in self._analysis.malformed and not node.domain:
            problem = f"may reject it: its inputs or attributes do not fit {node.op_type}"
            return self._warning("risk", problem)
        return self._from_sweep(node) if meeting is None else self._of_gap(meeting)

    def _of_gap(self, meeting: Meeting) -> Diagnostic:
        _, step, gap, problem, obstacle = meeting
        code = "wrong-values" if gap.is_silent else "rejected"
        if obstacle is not None:
            return self._error(code, f"{problem}, and it cannot be rewritten: {obstacle}")
        hint = f"the pass {self._target.name}-{step.name} mends this"
        if step.is_precaution:
            return self._warning(step.code, problem, hint)
        return self._error(code, problem, hint)

    def _from_sweep(self, node: ir.Node) -> Diagnostic | None:
        known, operator = self._target.measured, operator_of(node)
        if not node.domain and schema_at(node.op_type, self._model.opset_imports[""]) is None:
            return self._error(
                "rejected", f"rejects {operator}, which is not in ONNX at this opset"
            )
        if operator in known.unlowered or (node.domain and operator not in known.right):
            return self._error("rejected", f"has no lowering for {operator}")
        traits = traits_of(node, self._analysis)
        if self._is_narrowed:
            traits -= {"double input", "double output"}
        if faults := [fault for fault in known.faults if fault.applies_to(operator, traits)]:
            return self._of_fault(max(faults, key=_gravity), operator)
        untried = {operator} - known.right or types_of(node, self._analysis) - known.right_types
        if untried:
            return self._warning("risk", f"{known.version} has not been tried on {min(untried)}")
        return None

    def _of_fault(self, fault: Fault, operator: str) -> Diagnostic:
        """A failure of only some such nodes shows if it strikes. Wrong values would not."""
        form = f"{operator} with {' and '.join(fault.traits)}" if fault.traits else operator
        count = f"in {fault.failed} of {fault.failed + fault.passed} cases"
        problem = f"{self._target.measured.version} {_FAILURES[fault.stage]} {form}, {count}"
        if fault.stage == "values":
            return self._error("wrong-values", problem)
        return self._warning("risk", problem) if fault.passed else self._error("rejected", problem)

    def _of_shapes(self, node: ir.Node) -> Diagnostic | None:
        """Only where a rank or a size is first lost: everything downstream follows from that."""
        if any(map(self._lacks_rank, filter(None, node.inputs))):
            return None
        for value in filter(self._lacks_rank, filter(is_used, node.outputs)):
            problem = f"takes {value.name!r}, whose rank is unknown, for a scalar"
            return self._error("unknown-rank", problem)
        if self._target.needs_static_shapes and starts_dynamic_dims(node, self._analysis):
            problem = f"takes static shapes only, and that of this {node.op_type} depends on data"
            return self._error("dynamic-shape", problem, "--target linalg takes dynamic shapes")
        return None

    def _lacks_rank(self, value: ir.Value) -> bool:
        fact = self._analysis.fact(value)
        return (fact.item or fact).rank is None and value.shape is None

    def _error(self, code: str, problem: str, hint: str = _EXPORT_HINT) -> Diagnostic:
        return self._target.finding(Severity.ERROR, code, problem, hint=hint)

    def _warning(self, code: str, problem: str, hint: str | None = None) -> Diagnostic:
        hint = hint or f"confirm the result with `verify --backend {self._target.name}`"
        return self._target.finding(Severity.WARNING, code, problem, hint=hint)


def _gravity(fault: Fault) -> tuple[bool, int]:
    return fault.stage == "values", -fault.passed
