"""A compiler lowers each operator only from some opset on."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.opsets.convert_opset import convert_opset
from onnx_mend.passes.targets.target import Target, TargetPass


class RaiseOpset(TargetPass):
    """Convert an old model to the opset at which {} lowers what it can."""

    name = "{}-raise-opset"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        opset, wanted = model.opset_imports.get(""), self.target.opset
        if opset is None:
            model.opset_imports[""] = wanted
            return True
        problems = [(it.name, too_old(it, opset, self.target)) for it in all_nodes(model.graph)]
        changed = opset < wanted and convert_opset(model, context, wanted)
        for name, problem in problems if model.opset_imports[""] != opset else ():
            if problem is not None:
                self.report_mended(context, "old-opset", problem, name)
        return changed


def too_old(node: ir.Node, opset: int, target: Target) -> str | None:
    """The problem, if the target lowers the node's operator only from a later opset on."""
    first = 0 if node.domain else target.measured.first_opsets.get(node.op_type, 0)
    return f"lowers {node.op_type} from opset {first} on" if first > opset else None
