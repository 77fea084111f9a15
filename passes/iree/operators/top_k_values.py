"""IREE sorts a TopK's values on the stack if nothing reads them, and they seldom fit there."""

from __future__ import annotations

import math
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, is_used
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.decomposition import Ops
from onnx_mend.passes.iree.workaround import Workaround, operands

_MOST_ON_THE_STACK = 4096  # 32 KiB, at 8 bytes each


@dataclass
class ReadTopKValues(Workaround):
    """Make the indices of a TopK depend on its values, where nothing else does (IREE 3.14)."""

    name = "iree-read-top-k-values"
    needed_by = "3.14"
    code = "iree-top-k"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "TopK") or is_used(node.outputs[0]):
            return None
        shape = analysis.fact(node.inputs[0]).static_shape
        if shape is not None and math.prod(shape) <= _MOST_ON_THE_STACK:
            return None
        return "IREE runs out of stack in a TopK whose values nothing reads"

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        op, settings = Ops(rewriter), node.attributes.values()
        again = ir.Node("", "TopK", operands(node, 2), settings, num_outputs=2)
        values, indices = rewriter.insert(again).outputs
        zeros = op.Cast(op.Less(values, values), to=int(ir.DataType.INT64))
        # An Add of the zeros would be fused into the sort, and IREE can fail on that.
        axis = attribute(node, "axis", -1)
        places = rewriter.arange(rewriter.dims(indices)[axis])
        places = op.Add(places, op.ReduceSum(zeros, keepdims=0))
        rewriter.replace_node(node, None, op.Gather(indices, places, axis=axis))
