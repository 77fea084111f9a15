"""Nodes that lost their domain, and those that other tools put into the default one."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import ML_DOMAIN, schema_at
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_standard, root_graphs
from onnx_mend.ir_utils.runtime import runtime_schema
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.rules.malformed import KNOWN_DOMAIN

_RUNTIME_DOMAIN = "com.microsoft"


def is_namesake(model: ir.Model, node: ir.Node) -> bool:
    """Whether it only shares its name with an operator of a later opset, and so needs none.

    onnxruntime's optimiser writes LayerNormalization at any opset, and imports its domain.
    tf2onnx leaves TensorFlow's Expm1 and Log1p as they are.
    """
    is_fused = is_standard(node, "LayerNormalization") and _RUNTIME_DOMAIN in model.opset_imports
    is_left = is_standard(node, "Expm1", "Log1p") and model.producer_name == "tf2onnx"
    return (is_fused or is_left) and schema_at(node.op_type, model.opset_imports.get("", 0)) is None


def restore_domains(model: ir.Model, context: PassContext) -> bool:
    """Moves each operator that the default domain lacks to the known domain that has it."""
    is_modified = False
    for graph in root_graphs(model):
        nodes = [it for it in all_nodes(graph) if not it.domain]
        homes = {op_type: _home_of(op_type) for op_type in {it.op_type for it in nodes}}
        for node in nodes:
            if (domain := homes[node.op_type]) and node.op_identifier() not in model.functions:
                node.domain, node.version, is_modified = domain, None, True
                graph.opset_imports.setdefault(domain, model.opset_imports.setdefault(domain, 1))
                message = f"the default domain has no {node.op_type} -> that of {domain}"
                context.report_assumed("opset-import", node.name, message, KNOWN_DOMAIN)
    return is_modified


def _home_of(op_type: str) -> str | None:
    if onnx.defs.has(op_type) or runtime_schema("", op_type, onnx.defs.onnx_opset_version()):
        return None
    if onnx.defs.has(op_type, ML_DOMAIN):
        return ML_DOMAIN
    return _RUNTIME_DOMAIN if runtime_schema(_RUNTIME_DOMAIN, op_type, 1) else None
