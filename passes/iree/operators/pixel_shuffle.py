"""Over dynamic dims, IREE rejects SpaceToDepth and may give wrong values for DepthToSpace."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import Workaround, operands

# Where the axes of the split channels and of the image go in [n, c, h, block, w, block].
_TO_SPACE = {"DCR": [0, 3, 4, 1, 5, 2], "CRD": [0, 1, 4, 2, 5, 3]}


@dataclass
class DecomposePixelShuffle(Workaround):
    """Write a dynamic DepthToSpace or SpaceToDepth with Reshape and Transpose (IREE 3.14)."""

    name = "iree-decompose-pixel-shuffle"
    needed_by = "3.14"
    code = "iree-pixel-shuffle"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        is_shuffle = is_standard(node, "DepthToSpace", "SpaceToDepth")
        if is_standard(node, "SpaceToDepth") and attribute(node, "mode", "DCR") != "DCR":
            return "IREE ignores the mode of SpaceToDepth"
        if is_shuffle and not analysis.fact(node.inputs[0]).static_shape:
            return f"IREE fails on {node.op_type} over a dynamic dim"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        (x,) = operands(node, 1)
        block, mode = attribute(node, "blocksize"), attribute(node, "mode", "DCR")
        batch, channels, height, width = rewriter.dims(x)
        order = _TO_SPACE[mode]
        if node.op_type == "DepthToSpace":
            depth = channels // block**2
            parts = [block, block, depth] if mode == "DCR" else [depth, block, block]
            split = [batch, *parts, height, width]
            result = [batch, depth, height * block, width * block]
        else:
            split = [batch, channels, height // block, block, width // block, block]
            result = [batch, channels * block**2, height // block, width // block]
            order = [order.index(axis) for axis in range(len(order))]
        moved = rewriter.add("Transpose", rewriter.builder.reshape(x, split), perm=order)
        rewriter.replace_node(node, rewriter.builder.reshape(moved, result))
