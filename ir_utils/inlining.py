"""Replaces the calls of local functions by their bodies."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from onnx_mend.ir_utils.editing import NAME_PREFIX, Editor
from onnx_mend.ir_utils.nodes import all_nodes


def inline_functions(model: ir.Model) -> bool:
    """Inlines and removes all local functions, and says whether there were any."""
    if not model.functions:
        return False
    InlinePass()(model)
    model.functions.clear()
    editor, seen = Editor(model.graph, opset=1), set()
    for node in all_nodes(model.graph):
        if not node.name or node.name in seen:
            node.name = editor.unique_name(node.name or f"{NAME_PREFIX}/{node.op_type}")
        seen.add(node.name)
    return True
