"""The pass that mends versions which the installed libraries do not take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import ML_DOMAIN, schema_at
from onnx_mend.ir_utils.graph.nodes import model_nodes, root_graphs
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.runtime import (
    OLDEST_OPSET,
    is_too_old_for_runtime,
    runtime_loads,
    runtime_schema,
)
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.opsets.conversion import convert_nodes, standard_nodes_at
from onnx_mend.passes.opsets.ir_version import greatest_need

# Every onnxruntime that we support loads these, so it need not be asked.
_SAFE_IR_VERSION = 10
_SAFE_OPSETS = {"": 21, ML_DOMAIN: 4, "com.microsoft": 1}
_SAFE_OPSETS |= {"ai.onnx.training": 1, "ai.onnx.preview.training": 1}


@dataclass
class MendVersions(Pass):
    """Changes an IR version or an opset that onnx or onnxruntime refuses and no node needs."""

    name: ClassVar[str] = "mend-versions"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """A version that they load is no fault, however new."""
        changes = [_mend_opset(model, context, domain) for domain in _SAFE_OPSETS]
        changes.append(_mend_old_opset(model, context))
        return _mend_ir_version(model, context) or any(changes)


def _mend_old_opset(model: ir.Model, context: PassContext) -> bool:
    declared = model.opset_imports.get("", OLDEST_OPSET)
    if declared >= OLDEST_OPSET:
        return False
    standard = (it for it in model_nodes(model) if not it.domain)
    node = next((it for it in standard if is_too_old_for_runtime(it.op_type, declared)), None)
    if node is None:
        return False
    message = f"onnxruntime has no {node.op_type} of opset {declared} -> opset {OLDEST_OPSET}"
    context.report_repair("opset-too-old", node, message)
    if inline_functions(model):
        context.invalidate()
    sources = standard_nodes_at(model, declared)
    hint = "export the model again, or keep its opset with --skip-pass mend-versions"
    return convert_nodes(model, context, sources, OLDEST_OPSET, hint)


def _mend_opset(model: ir.Model, context: PassContext, domain: str) -> bool:
    declared, safe = model.opset_imports.get(domain, 0), _SAFE_OPSETS[domain]
    if declared <= safe or runtime_loads(domain=domain, opset=declared):
        return False
    names = {node.op_type for node in model_nodes(model) if node.domain == domain}
    schemas = (
        schema_at(it, declared, domain) or runtime_schema(domain, it, declared) for it in names
    )
    needed = max([safe, *(schema.since_version if schema else declared for schema in schemas)])
    if not runtime_loads(domain=domain, opset=needed):
        return False
    for graph in root_graphs(model):
        if domain in graph.opset_imports:
            graph.opset_imports[domain] = min(graph.opset_imports[domain], needed)
    name = f"version {declared} of {domain}" if domain else f"opset {declared}"
    message = f"the installed onnxruntime refuses {name}, and no node needs it -> {needed}"
    context.report_repair("opset-too-new", None, message)
    return True


def _mend_ir_version(model: ir.Model, context: PassContext) -> bool:
    declared = model.ir_version
    if declared <= _SAFE_IR_VERSION:
        return False
    is_known = declared <= onnx.IR_VERSION
    needed = greatest_need(model).version
    if needed >= declared or (is_known and runtime_loads(declared)):
        return False
    model.ir_version = needed
    library = "onnxruntime" if is_known else "onnx"
    message = (
        f"the installed {library} refuses IR version {declared}, which the content does not need"
    )
    context.report_repair("ir-version-too-new", None, f"{message} -> {needed}")
    return True
