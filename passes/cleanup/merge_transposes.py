"""The pass `merge-transposes`."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.passes.cleanup.operators import attribute
from onnx_mend.passes.cleanup.rewriter import NodePass, Rewriter
from onnx_mend.passes.cleanup.views import permutation


@dataclass
class MergeTransposes(NodePass):
    """Merges a Transpose of a Transpose into one, or into none."""

    name = "merge-transposes"
    op_types = frozenset({"Transpose"})

    def rewrite(self, node: ir.Node, source: ir.Value, rewriter: Rewriter) -> None:
        inner = source.producer()
        if inner is None or not is_standard(inner, "Transpose") or inner.inputs[0] is None:
            return
        rank = len(attribute(node, "perm") or attribute(inner, "perm") or ())
        first, second, axes = permutation(inner, rank), permutation(node, rank), list(range(rank))
        if sorted(first) != axes or sorted(second) != axes:
            return
        merged = [first[axis] for axis in second]
        if merged == axes:
            rewriter.replace(node, inner.inputs[0])
        else:
            node.attributes["perm"] = ir.AttrInt64s("perm", merged)
            rewriter.set_input(node, 0, inner.inputs[0])
