"""The pass that converts a model to another opset."""

from __future__ import annotations

from dataclasses import dataclass

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.rewriting.splicing import replace_by_piece
from onnx_mend.ir_utils.runtime import OLDEST_OPSET
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.opsets.conversion import convert_nodes, standard_nodes_at
from onnx_mend.passes.opsets.schemas import definition


@dataclass
class ConvertOpset(Pass):
    """Convert the standard operators to another opset, or name the node that prevents it."""

    name = "convert-opset"

    version: int = 18

    def __post_init__(self) -> None:
        newest = onnx.defs.onnx_opset_version()
        if not OLDEST_OPSET <= self.version <= newest:
            raise UsageError(f"opset {self.version} is not from {OLDEST_OPSET} to {newest}")

    def run(self, model: ir.Model, context: PassContext) -> bool:
        return convert_opset(model, context, self.version)


def convert_opset(model: ir.Model, context: PassContext, version: int) -> bool:
    """Converts the model to this default opset, and says whether that changed it."""
    source = model.opset_imports.get("")
    if source is None or source == version:
        return False
    if changed := inline_functions(model):
        context.invalidate()
    rewriter = Rewriter(model, context.analysis(model))
    changed |= _expand_newer_operators(model, rewriter, version)
    rewriter.finish()
    hint = f"choose another opset, or export the model at opset {version}"
    if not convert_nodes(model, context, standard_nodes_at(model, source), version, hint):
        return changed
    message = f"converted from opset {source} to {version}"
    context.report(Diagnostic(code="opset-converted", severity=Severity.NOTE, message=message))
    return True


def _expand_newer_operators(model: ir.Model, rewriter: Rewriter, version: int) -> bool:
    """Replaces the operators that the wanted opset lacks by their definitions."""
    changed = False
    for node in list(all_nodes(model.graph)):
        if not node.domain and schema_at(node.op_type, version) is None:
            body = definition(node, rewriter.analysis)
            if body is not None:
                replace_by_piece(rewriter, node, body)
                changed = True
    # A definition may use further new operators, as Gelu's uses CastLike.
    return changed and (_expand_newer_operators(model, rewriter, version) or True)
