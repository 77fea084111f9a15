"""The pass that replaces an Upsample which an opset bump left behind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import nodes_of
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.opsets.upgrades import Upgrader


@dataclass
class ReplaceUpsample(Pass):
    """Turns Upsample, which ends at opset 9, into the Resize that samples the same points."""

    name: ClassVar[str] = "replace-upsample"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Resize's defaults differ from Upsample's behaviour, so the attributes are spelt out."""
        if model.opset_imports.get("", 0) < 10:
            return False
        nodes = nodes_of(model.graph, "Upsample")
        if not nodes:
            return False
        upgrader = Upgrader(Rewriter(model))
        for node in nodes:
            upgrader.upgrade(node, source=8)  # from there, its scales may be in either form
            context.report_repair(
                "upsample-deprecated", node, "Upsample -> Resize with asymmetric coordinates"
            )
        return True
