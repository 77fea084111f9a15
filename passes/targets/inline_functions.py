"""A compiler's importer may not look at a model's local functions."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.targets.target import TargetPass


class InlineFunctions(TargetPass):
    """Replace each call of a local function by the function's body."""

    name = "{}-inline-functions"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        for node in all_nodes(model.graph):
            if node.op_identifier() in model.functions:
                problem = f"rejects a call of the local function {node.op_type}"
                self.report_mended(context, "function", problem, node.name)
        return inline_functions(model)
