"""The pass `fold-reshape-targets`."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, optional_input
from onnx_mend.passes.cleanup.base import CleanupRewriter, NodePass
from onnx_mend.passes.cleanup.views import constant_target, view_of


class FoldReshapeTargets(NodePass):
    """Writes a computed Reshape target as a constant, with 0 and -1 for its dynamic dims."""

    name = "fold-reshape-targets"
    op_types = frozenset({"Reshape"})

    def rewrite(self, node: ir.Node, source: ir.Value, rewriter: CleanupRewriter) -> None:
        entries = rewriter.content(optional_input(node, 1))
        before = rewriter.fact(source).shape
        if entries is None or before is None or all(isinstance(entry, int) for entry in entries):
            return
        target = [
            0
            if axis < len(before) and not isinstance(entry, int) and entry == before[axis]
            else entry
            for axis, entry in enumerate(entries)
        ]
        literals: list[int] | None = [entry for entry in target if isinstance(entry, int)]
        needs_allowzero = (0 in entries or -1 in entries) and attribute(node, "allowzero")
        if literals != target or needs_allowzero:
            view = view_of(node, rewriter)
            literals = None if view is None else constant_target(before, view)
        if literals is not None:
            node.attributes.pop("allowzero", None)
            rewriter.set_input(node, 1, rewriter.constant(literals))
