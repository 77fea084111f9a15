"""Tells, before any compile, what IREE will reject or may get wrong."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.nodes import all_nodes, is_used
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.iree.input_defaults import DropInputDefaults, inputs_with_defaults
from onnx_mend.passes.iree.legalization import LEGALIZATION, NODE_WORKAROUNDS
from onnx_mend.passes.iree.support import first_opset, rejection, risk
from onnx_mend.passes.iree.workaround import OBSTACLE

_EXPORT_HINT = "export the model without it, or pass --force to write the model as it is"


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
    from onnx_mend.passes.manager import PassManager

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
        if value.dtype == ir.DataType.DOUBLE:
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
    reason = rejection(node, analysis)
    if reason is None and node in analysis.malformed:
        return _warning("iree-risk", f"its inputs or attributes do not fit {node.op_type}")
    for workaround in () if node in analysis.malformed else NODE_WORKAROUNDS:
        if (problem := workaround.problem(node, analysis)) is None:
            continue
        obstacle = node.meta.get(OBSTACLE)
        message = f"{problem}, and it cannot be rewritten: {obstacle}" if obstacle else problem
        hint = None if obstacle else f"the pass {workaround.name} mends this"
        if workaround.is_rejected or reason is not None:
            return _error(message, hint or _EXPORT_HINT)
        return _warning(workaround.code, message, hint)
    if reason is not None:
        return _error(reason)
    reason = risk(node, analysis)
    return None if reason is None else _warning("iree-risk", reason)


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


def _error(message: str, hint: str = _EXPORT_HINT) -> Diagnostic:
    return Diagnostic(code="iree-rejected", severity=Severity.ERROR, message=message, hint=hint)


def _warning(code: str, message: str, hint: str | None = None) -> Diagnostic:
    hint = hint or "confirm the result with `verify --backend iree`"
    return Diagnostic(code=code, severity=Severity.WARNING, message=message, hint=hint)
