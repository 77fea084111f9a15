"""The pass `merge-transposes`."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.passes.cleanup.base import CleanupRewriter, NodePass
from onnx_mend.passes.cleanup.views import permutation


class MergeTransposes(NodePass):
    """Merges a Transpose of a Transpose into one, or into none."""

    name = "merge-transposes"
    op_types = frozenset({"Transpose"})

    def rewrite(self, node: ir.Node, source: ir.Value, rewriter: CleanupRewriter) -> None:
        found = rewriter.step_back(source, "Transpose")
        if found is None:
            return
        inner, root = found
        rank = len(attribute(node, "perm") or attribute(inner, "perm") or ())
        first, second, axes = permutation(inner, rank), permutation(node, rank), list(range(rank))
        if sorted(first) != axes or sorted(second) != axes:
            return
        merged = [first[axis] for axis in second]
        if merged == axes:
            rewriter.replace_node(node, root)
        else:
            node.attributes["perm"] = ir.AttrInt64s("perm", merged)
            rewriter.set_input(node, 0, root)
