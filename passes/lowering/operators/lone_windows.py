"""Where an axis has one window, cuts off what lies behind it."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Outputs, lowering
from onnx_mend.passes.lowering.operators.pool_padding import pads_to_same


def unread_ends(node: ir.Node, analysis: ShapeAnalysis) -> dict[int, int]:
    """By spatial axis: how many places, pads included, lie behind its only window."""

    def sides(value: ir.Value | None) -> tuple[object, ...]:
        return (analysis.fact(value).shape or ())[2:]

    kernel = attribute(node, "kernel_shape") or sides(node.inputs[1])
    rank, ends = len(kernel), {}
    pads = attribute(node, "pads", [0] * 2 * rank)
    axes = zip(sides(node.inputs[0]), sides(node.outputs[0]), kernel)
    for axis, (side, count, taps) in enumerate(axes):
        if count == 1 and isinstance(side, int) and isinstance(taps, int):
            reach = (taps - 1) * attribute(node, "dilations", [1] * rank)[axis] + 1
            ends[axis] = pads[axis] + side + pads[rank + axis] - reach
    return {axis: unread for axis, unread in ends.items() if unread > 0}


@lowering(
    models="auto_pad count_include_pad dilations group kernel_shape pads strides",
    only={"ceil_mode": 0, "storage_order": 0},
)
def cut_off_unread(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """First from the pad, then from the image."""
    x, *parameters = filter(None, node.inputs)
    sides = rewriter.dims(x)[2:]
    pads = list(attribute(node, "pads", [0] * 2 * len(sides)))
    for axis, unread in unread_ends(node, rewriter.analysis).items():
        if unread > 1 and pads_to_same(node):
            raise CannotRewrite("its SAME pad is negative, and runtimes differ on where it starts")
        of_pad = min(unread, pads[len(sides) + axis])
        pads[len(sides) + axis] -= of_pad
        if unread > of_pad:
            x = rewriter.slice(x, axis + 2, 0, sides[axis] - (unread - of_pad))
    attributes = {**node.attributes, **({"pads": pads} if "pads" in node.attributes else {})}
    return [rewriter.add(node.op_type, x, *parameters, **attributes)]
