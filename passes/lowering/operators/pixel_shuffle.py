"""DepthToSpace and SpaceToDepth with Reshape and Transpose."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.lowering.base import lowering, operands

# Where the axes of the split channels and of the image go in [n, c, h, block, w, block].
_TO_SPACE = {"DCR": [0, 3, 4, 1, 5, 2], "CRD": [0, 1, 4, 2, 5, 3]}


@lowering(models="*")
def pixel_shuffle(node: ir.Node, rewriter: Rewriter) -> None:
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
