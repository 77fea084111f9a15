"""A GridSample that stays inside its image, and needs no padding mode.

The image gets a frame of zeros, and each point is moved to no further out than that frame.
"""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import lowering, operands


@lowering(models="*")
def frame_image(node: ir.Node, rewriter: Rewriter) -> None:
    """Keeps the points of a GridSample inside a frame of zeros around the image."""
    x, grid = operands(node, 2)
    padding, add = attribute(node, "padding_mode", "zeros"), rewriter.add
    if not can_be_framed(node, rewriter.analysis):
        raise CannotRewrite("only bilinear sampling with zeros or border padding is covered")
    zero, half, one = (rewriter.number(number, grid) for number in (0, 0.5, 1))
    sides = rewriter.cast(rewriter.builder.shape(rewriter.dims(x)[:1:-1]), rewriter.dtype(grid))
    last = add("Sub", sides, one)
    # In pixels from the centre of the image, which is also the centre of the frame.
    span = last if attribute(node, "align_corners") else sides
    offsets = add("Mul", grid, add("Mul", span, half))
    if padding == "border":
        edge = add("Mul", last, half)
        offsets = add("Max", add("Min", offsets, edge), add("Sub", zero, edge))
    points = add("Div", offsets, add("Mul", add("Add", sides, one), half))
    framed = add("Pad", x, rewriter.constant([0, 0, 1, 1] * 2))
    inside = add("Clip", points, rewriter.number(-1, grid), one)
    rewriter.replace_node(node, add("GridSample", framed, inside, align_corners=1))


def can_be_framed(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it is bilinear in two dimensions, and does not reflect."""
    is_linear = attribute(node, "mode", "linear") in ("linear", "bilinear")
    is_image = analysis.fact(node.inputs[0]).rank == 4
    return is_linear and is_image and attribute(node, "padding_mode") != "reflection"


def may_leave_the_image(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    clip = operands(node, 2)[1].producer()
    if not is_standard(clip, "Clip") or attribute(node, "padding_mode", "zeros") != "zeros":
        return True
    return [analysis.fact(bound).floats for bound in clip.inputs[1:]] != [(-1.0,), (1.0,)]
