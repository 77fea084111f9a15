"""IREE lacks some standard operators that ONNX defines by others, such as RMSNormalization."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.rewriting.splicing import replace_by_piece
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.knowledge.measured import measured
from onnx_mend.passes.iree.operators.decompose import DecomposeOperators
from onnx_mend.passes.iree.workaround import Workaround
from onnx_mend.passes.opsets.schemas import definition


@dataclass
class ExpandOperators(Workaround):
    """Replace the standard operators that IREE lacks by ONNX's definitions of them (IREE 3.14)."""

    name = "iree-expand-operators"
    needed_by = "3.14"
    code = "iree-missing-operator"
    is_rejected = True
    revisits = True

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        is_missing = not node.domain and node.op_type in measured().unlowered
        if not is_missing or DecomposeOperators().problem(node, analysis):
            return None
        return f"IREE has no lowering for {node.op_type}"

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        body = definition(node, rewriter.analysis)
        if body is None:
            raise CannotRewrite("ONNX does not define it by other operators")
        replace_by_piece(rewriter, node, body)
