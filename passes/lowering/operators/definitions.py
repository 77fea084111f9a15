"""Operators that ONNX defines by others, such as RMSNormalization."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.rewriting.splicing import replace_by_piece
from onnx_mend.passes.lowering.base import lowering
from onnx_mend.passes.opsets.schemas import definition


@lowering(models="*")
def by_definition(node: ir.Node, rewriter: Rewriter) -> None:
    body = definition(node, rewriter.analysis)
    if body is None:
        raise CannotRewrite("ONNX does not define it by other operators")
    replace_by_piece(rewriter, node, body)
