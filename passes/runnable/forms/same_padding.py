"""A dilated convolution with `auto_pad`, which onnxruntime rejects when it runs."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import optional_input
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.runnable.drafting import Drafter
from onnx_mend.passes.runnable.forms.remedy import FORM_CODE, Remedy, operand
from onnx_mend.passes.runnable.tensors import Tensor

WEIGHTS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
"""The position of each operator's weights."""
_ZERO_POINT = 2


def find(op: Operation) -> Remedy | None:
    node, mode = op.node, op.attribute("auto_pad")
    dilations = op.attribute("dilations", ())
    if mode not in ("SAME_UPPER", "SAME_LOWER") or max(dilations, default=1) == 1:
        return None
    kernel = (
        op.attribute("kernel_shape") or (op.input(WEIGHTS[node.op_type]).static_shape or ())[2:]
    )
    strides = op.attribute("strides") or [1] * len(kernel)
    if not len(kernel) == len(dilations) == len(strides) or any(op.attribute("pads", ())):
        return None
    reaches = [(size - 1) * dilation for size, dilation in zip(kernel, dilations)]

    def remedy(drafter: Drafter, context: PassContext) -> None:
        is_lower = mode == "SAME_LOWER"
        if max(strides) == 1:
            befores = [(reach + is_lower) // 2 for reach in reaches]
            pads = [*befores, *(reach - before for reach, before in zip(reaches, befores))]
            node.attributes["pads"], outcome = ir.AttrInt64s("pads", pads), f"pads {pads}"
        else:
            drafter.set_input(node, 0, _padded(node, drafter, reaches, strides, is_lower).value)
            outcome = "a Pad that follows the input's size"
        del node.attributes["auto_pad"]
        context.report_repair(FORM_CODE, node, f"{mode} with dilations -> {outcome}")

    return remedy


def _padded(
    node: ir.Node, drafter: Drafter, reaches: list[int], strides: list[int], is_lower: bool
) -> Tensor:
    """The last window starts at the last multiple of the stride, and may reach past the end."""
    x = operand(node, 0, drafter)
    last = x.sizes(2) - 1
    missing = Tensor.vector(drafter, reaches) - last.op("Mod", strides)
    total = missing * (missing > 0).to(missing.dtype)
    before = (total + int(is_lower)) / 2
    zero = optional_input(node, _ZERO_POINT) if node.op_type != "Conv" else None
    return x.op(
        "Pad", [0, 0, before, 0, 0, total - before], Tensor(zero, drafter) if zero else None
    )
