"""IREE's importer does not look at a model's local functions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.iree.workaround import mended


@dataclass
class InlineFunctions(Pass):
    """Replace each call of a local function by the function's body (IREE 3.14)."""

    name = "iree-inline-functions"
    needed_by: ClassVar[str] = "3.14"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        for node in all_nodes(model.graph):
            if node.op_identifier() in model.functions:
                problem = f"IREE rejects a call of the local function {node.op_type}"
                context.report(mended("iree-function", problem, node.name))
        return inline_functions(model)
