"""IREE rejects most of the fused operators that onnxruntime's optimisers write."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree import fused_attention, fused_math, fused_norms, fused_quantized
from onnx_mend.passes.iree.workaround import Workaround

DECOMPOSITIONS = {
    # onnxruntime keeps this one operator of its own in the default domain.
    ("" if op_type == "SimplifiedLayerNormalization" else "com.microsoft", op_type): decomposition
    for family in (fused_math, fused_norms, fused_attention, fused_quantized)
    for op_type, decomposition in family.DECOMPOSITIONS.items()
}


@dataclass
class DecomposeFused(Workaround):
    """Write onnxruntime's fused operators with standard ones (IREE 3.14)."""

    name = "iree-decompose-fused"
    needed_by = "3.14"
    code = "iree-fused-operator"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if (node.domain, node.op_type) not in DECOMPOSITIONS:
            return None
        return f"{node.op_type} is onnxruntime's own, and IREE lowers few such operators"

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        rewriter.replace_node(node, *DECOMPOSITIONS[node.domain, node.op_type](node, rewriter))
