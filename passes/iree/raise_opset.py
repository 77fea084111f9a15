"""IREE lowers each operator only from some opset on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.iree.knowledge.measured import measured
from onnx_mend.passes.iree.workaround import MINIMUM_OPSET, mended
from onnx_mend.passes.opsets.convert_opset import convert_opset


@dataclass
class RaiseOpset(Pass):
    """Convert an old model to opset 17, at which IREE lowers what it can (IREE 3.14)."""

    name = "iree-raise-opset"
    needed_by: ClassVar[str] = "3.14"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        opset = model.opset_imports.get("")
        too_old = [node for node in all_nodes(model.graph) if first_opset(node) > (opset or 0)]
        if opset is None:
            model.opset_imports[""] = MINIMUM_OPSET
            return True
        changed = opset < MINIMUM_OPSET and convert_opset(model, context, MINIMUM_OPSET)
        if model.opset_imports[""] != opset:
            for node in too_old:
                problem = f"IREE lowers {node.op_type} from opset {first_opset(node)} on"
                context.report(mended("iree-old-opset", problem, node.name))
        return changed


def first_opset(node: ir.Node) -> int:
    """The oldest opset at which IREE lowers the node's operator."""
    return 0 if node.domain else measured().first_opsets.get(node.op_type, 0)
