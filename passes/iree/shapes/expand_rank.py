"""IREE rejects an Expand whose target is shorter than the rank of its input."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import Workaround, operands


@dataclass
class FullRankExpand(Workaround):
    """Give each Expand a size for every axis of its input (IREE 3.14)."""

    name = "iree-full-rank-expand"
    needed_by = "3.14"
    code = "iree-expand-rank"
    is_rejected = True

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if is_standard(node, "Expand") and _missing_sizes(node, analysis) > 0:
            return "IREE rejects an Expand that has fewer sizes than its input has axes"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        data, target = operands(node, 2)
        # Not ones: IREE refuses a size above the dim's own, and the dim may be 0.
        kept = rewriter.builder.shape(
            rewriter.dims(data)[: _missing_sizes(node, rewriter.analysis)]
        )
        node.replace_input_with(1, rewriter.add("Concat", kept, target, axis=0))


def _missing_sizes(node: ir.Node, analysis: ShapeAnalysis) -> int:
    data, target = map(analysis.fact, node.inputs)
    return data.rank - target.static_shape[0] if data.rank and target.static_shape else 0
