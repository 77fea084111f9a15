"""The pass that replaces an Upsample which an opset bump left behind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.editing import Editor, all_nodes, is_standard
from onnx_mend.passes.base import Pass, PassContext


@dataclass
class ReplaceUpsample(Pass):
    """Turns Upsample, which ends at opset 9, into the Resize that samples the same points."""

    name: ClassVar[str] = "replace-upsample"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Resize's defaults differ from Upsample's behaviour, so the attributes are spelt out."""
        if model.opset_imports.get("", 0) < 10:
            return False
        editor = Editor(model.graph)
        nodes = [node for node in all_nodes(model.graph) if is_standard(node, "Upsample")]
        for node in nodes:
            _replace(node, editor)
            context.report_repair(
                "upsample-deprecated", node, "Upsample -> Resize with asymmetric coordinates"
            )
        return bool(nodes)


def _replace(node: ir.Node, editor: Editor) -> None:
    attributes = node.attributes
    old_scales = attributes.pop("scales", None)
    scales = node.inputs[1] if old_scales is None else editor.constant(old_scales.value, np.float32)
    if attributes.get_string("mode") == "bilinear":
        attributes["mode"] = ir.AttrString("mode", "linear")
    inputs = [scales]
    if editor.opset >= 11:
        inputs.insert(0, editor.constant([], np.float32) if editor.opset < 13 else None)
        for name, value in (
            ("coordinate_transformation_mode", "asymmetric"),
            ("nearest_mode", "floor"),
        ):
            attributes[name] = ir.AttrString(name, value)
    node.op_type = "Resize"
    node.resize_inputs(1 + len(inputs))
    for index, source in enumerate(inputs, 1):
        node.replace_input_with(index, source)
