"""Tells, before any compile, what IREE will reject or may get wrong."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_used
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.iree.input_defaults import DropInputDefaults, inputs_with_defaults
from onnx_mend.passes.iree.knowledge.measured import Fault, measured
from onnx_mend.passes.iree.knowledge.traits import operator_of, traits_of, types_of
from onnx_mend.passes.iree.legalization import LEGALIZATION, NODE_WORKAROUNDS
from onnx_mend.passes.iree.raise_opset import first_opset
from onnx_mend.passes.iree.workaround import OBSTACLE
from onnx_mend.passes.manager import PassManager

_EXPORT_HINT = "export the model without it, or pass --force to write the model as it is"
_WRONG = "iree-wrong-values"
_FAILURES = {
    "import": "did not import",
    "compile": "did not compile",
    "run": "did not run",
    "values": "gave wrong values for",
}


@dataclass
class CheckIree(Pass):
    """Report what IREE 3.14 rejects or may get wrong, and change nothing."""

    name = "check-iree"

    legalize: bool = True
    """Legalise a copy first, and report what that mends apart from what remains."""

    def run(self, model: ir.Model, context: PassContext) -> bool:
        found = _rehearse(model, context) if self.legalize else _remaining(context.analysis(model))
        for diagnostic in found:
            context.report(diagnostic)
        return False


def _rehearse(model: ir.Model, context: PassContext) -> Iterator[Diagnostic]:
    rehearsal = PassContext(rules=context.rules, limits=list(context.limits))
    copy = PassManager(f"cleanup,{LEGALIZATION}").run_in_place(model.clone(), rehearsal).model
    names = {node.name for node in all_nodes(model.graph)}
    for found in rehearsal.diagnostics:
        if found.severity is Severity.ERROR:
            yield found
        elif found.code.startswith("iree-") and found.node in names:
            yield dataclasses.replace(found, hint="`repair --target iree` mends this")
    yield from _remaining(rehearsal.analysis(copy))


def _remaining(analysis: ShapeAnalysis) -> Iterator[Diagnostic]:
    yield from _interface_findings(analysis.model)
    yield from _narrowed_doubles(analysis)
    for node in all_nodes(analysis.model.graph):
        found = _node_finding(node, analysis) or _unknown_rank(node, analysis)
        if found is not None:
            yield dataclasses.replace(found, node=node.name)


def _interface_findings(model: ir.Model) -> Iterator[Diagnostic]:
    for value in inputs_with_defaults(model):
        yield _warning(
            "iree-input-default",
            f"IREE turns the input {value.name!r} into a constant, because it has a default",
            f"to keep it as a required input, first run `opt --passes {DropInputDefaults.name}`",
        )
    for value in model.graph.inputs:
        if isinstance(value.type, ir.TensorType) and value.shape is None:
            yield _warning(
                "iree-unknown-rank",
                f"the input {value.name!r} has no rank, and IREE takes it for a scalar",
                "give its dims with --input-shape",
            )
    for value in (*model.graph.inputs, *model.graph.outputs):
        if isinstance(value.type, ir.SequenceType | ir.OptionalType):
            yield _warning("iree-risk", f"{value.name!r} is no tensor, which IREE's tools expect")


def _narrowed_doubles(analysis: ShapeAnalysis) -> Iterator[Diagnostic]:
    """Each such input and output, or else the first such value between them."""
    graph = analysis.model.graph
    inner = (value for node in all_nodes(graph) for value in node.outputs)
    outer = [it for it in (*graph.inputs, *graph.outputs) if it.dtype == ir.DataType.DOUBLE]
    doubles = (it for it in inner if analysis.fact(it).dtype == ir.DataType.DOUBLE)
    for value in outer or itertools.islice(doubles, 1):
        yield _warning(
            "iree-risk",
            f"{value.name!r} is float64, which IREE narrows to float32 by default",
            "compile with --iree-input-demote-f64-to-f32=false",
        )


def _node_finding(node: ir.Node, analysis: ShapeAnalysis) -> Diagnostic | None:
    if node.op_identifier() in analysis.model.functions:
        return _error(f"IREE rejects a call of the local function {node.op_type}")
    if first_opset(node) > analysis.model.opset_imports.get("", 0):
        return _error(f"IREE lowers {node.op_type} from opset {first_opset(node)} on")
    if "string" in types_of(node, analysis):
        return _error("IREE has no strings")
    if node in analysis.malformed and not node.domain:
        return _warning("iree-risk", f"its inputs or attributes do not fit {node.op_type}")
    return _unmended(node, analysis) or _from_sweep(node, analysis)


def _unmended(node: ir.Node, analysis: ShapeAnalysis) -> Diagnostic | None:
    """The problem of a workaround that was switched off, or that declined the node."""
    operator, obstacle = operator_of(node), node.meta.get(OBSTACLE)
    for workaround in () if node in analysis.malformed else NODE_WORKAROUNDS:
        if (problem := workaround.problem(node, analysis)) is None:
            continue
        message = f"{problem}, and it cannot be rewritten: {obstacle}" if obstacle else problem
        hint = None if obstacle else f"the pass {workaround.name} mends this"
        if workaround.is_rejected or node.domain or operator in measured().unlowered:
            return _error(message, hint or _EXPORT_HINT)
        if obstacle and (operator in measured().miscomputed or workaround.miscomputes(node)):
            return _error(message, code=_WRONG)
        return _warning(workaround.code, message, hint)
    return None


def _from_sweep(node: ir.Node, analysis: ShapeAnalysis) -> Diagnostic | None:
    known, operator = measured(), operator_of(node)
    if not node.domain and schema_at(node.op_type, analysis.model.opset_imports[""]) is None:
        return _error(f"IREE's importer rejects {node.op_type}, which is not in ONNX at this opset")
    if operator in known.unlowered or (node.domain and operator not in known.right):
        return _error(f"IREE has no lowering for {operator}")
    traits = traits_of(node, analysis)
    faults = [fault for fault in known.faults if fault.applies_to(operator, traits)]
    if faults:
        return _described(min(faults, key=lambda it: (it.passed, it.stage != "values")), operator)
    if operator not in known.right:
        return _warning("iree-risk", f"{operator} has not been tried in IREE {known.iree}")
    for name in sorted(types_of(node, analysis) - known.right_types):
        return _warning("iree-risk", f"{name} has not been tried in IREE {known.iree}")
    return None


def _described(fault: Fault, operator: str) -> Diagnostic:
    """A failure may not carry over to this node, and shows if it does. Wrong values would not."""
    form = f"{operator} with {' and '.join(fault.traits)}" if fault.traits else operator
    count = f"in {fault.failed} of {fault.failed + fault.passed} cases"
    message = f"IREE {measured().iree} {_FAILURES[fault.stage]} {form}, {count}"
    if fault.stage == "values" and not fault.passed:
        return _error(message, code=_WRONG)
    return _warning("iree-risk", message)


def _unknown_rank(node: ir.Node, analysis: ShapeAnalysis) -> Diagnostic | None:
    """Only where the rank is first lost: everything downstream follows from that."""
    if any(_lacks_rank(value, analysis) for value in filter(None, node.inputs)):
        return None
    for value in filter(is_used, node.outputs):
        if _lacks_rank(value, analysis):
            message = f"the rank of {value.name!r} is unknown, and IREE takes it for a scalar"
            return _warning("iree-unknown-rank", message)
    return None


def _lacks_rank(value: ir.Value, analysis: ShapeAnalysis) -> bool:
    fact = analysis.fact(value)
    return (fact.item or fact).rank is None


def _error(message: str, hint: str = _EXPORT_HINT, code: str = "iree-rejected") -> Diagnostic:
    return Diagnostic(code=code, severity=Severity.ERROR, message=message, hint=hint)


def _warning(code: str, message: str, hint: str | None = None) -> Diagnostic:
    hint = hint or "confirm the result with `verify --backend iree`"
    return Diagnostic(code=code, severity=Severity.WARNING, message=message, hint=hint)
