"""IREE rejects a SpaceToDepth over a dynamic side."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import CannotRewrite, Rewriter, Workaround, operands, setting


@dataclass
class DecomposeSpaceToDepth(Workaround):
    """Write a dynamic SpaceToDepth with Reshape and Transpose (IREE 3.14)."""

    name = "iree-decompose-space-to-depth"
    needed_by = "3.14"
    code = "iree-space-to-depth"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if is_standard(node, "SpaceToDepth") and not analysis.fact(node.inputs[0]).static_shape:
            return "IREE rejects a SpaceToDepth over a dynamic dim"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        if setting(node, "mode", "DCR") != "DCR":
            raise CannotRewrite("only the mode DCR is covered")
        (x,), block, reshape = (
            operands(node, 1),
            setting(node, "blocksize"),
            rewriter.builder.reshape,
        )
        batch, channels, height, width = rewriter.dims(x)
        rows, columns = height // block, width // block
        tiles = reshape(x, [batch, channels, rows, block, columns, block])
        moved = rewriter.add("Transpose", tiles, perm=[0, 3, 5, 1, 2, 4])
        rewriter.replace(node, [reshape(moved, [batch, channels * block**2, rows, columns])])
