"""The pass `share-shapes`."""

from __future__ import annotations

from collections.abc import Hashable

import onnx_ir as ir

from onnx_mend.ir_utils.evaluation.evaluator import can_evaluate
from onnx_mend.passes.cleanup.base import CleanupPass, CleanupRewriter


class ShareShapes(CleanupPass):
    """Computes a dim or a shape once, however many routes lead to it."""

    name = "share-shapes"

    def clean(self, rewriter: CleanupRewriter) -> None:
        def key_of(node: ir.Node) -> Hashable | None:
            if len(node.outputs) != 1 or rewriter.content(node.outputs[0]) is None:
                return None
            is_plain = can_evaluate(node, rewriter.opset)
            return rewriter.fact(node.outputs[0]) if is_plain else None

        rewriter.share(key_of)
