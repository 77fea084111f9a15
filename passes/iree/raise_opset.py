"""IREE lowers each operator only from some opset on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.nodes import all_nodes
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.iree.support import first_opset
from onnx_mend.passes.iree.workaround import MINIMUM_OPSET, mended
from onnx_mend.passes.opsets.convert_opset import ConvertOpset


@dataclass
class RaiseOpset(Pass):
    """Convert an old model to the first opset at which IREE lowers all of it (IREE 3.14)."""

    name = "iree-raise-opset"
    needed_by: ClassVar[str] = "3.14"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        opset = model.opset_imports.get("")
        too_old = [node for node in all_nodes(model.graph) if first_opset(node) > (opset or 0)]
        wanted = max([MINIMUM_OPSET, *map(first_opset, too_old)])
        if opset is None:
            model.opset_imports[""] = wanted
            return True
        changed = opset < wanted and ConvertOpset(version=wanted).run(model, context)
        if model.opset_imports[""] != opset:
            for node in too_old:
                problem = f"IREE lowers {node.op_type} from opset {first_opset(node)} on"
                context.report(mended("iree-old-opset", problem, node.name))
        return changed
