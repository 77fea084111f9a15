"""IREE scatters in place, also into a tensor that another scatter starts from.

It merges equal tensors itself, so a plain copy does not help. Each scatter gets a copy that goes
through a choice which always falls the same way, and which IREE can neither decide nor merge.
"""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import has_one_use, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.decomposition import Ops
from onnx_mend.passes.iree.workaround import Workaround, operands

_SCATTERS = ("ScatterND", "ScatterElements")
_BELOW_EVERY_SUM = -(2**62)
# onnxruntime has no Where for the first of each pair.
_CHOSEN_AS = {ir.DataType.BOOL: ir.DataType.UINT8, ir.DataType.INT8: ir.DataType.INT32}


@dataclass
class OwnScatterTargets(Workaround):
    """Give each scatter a tensor of its own to write into (IREE 3.14)."""

    name = "iree-own-scatter-targets"
    needed_by = "3.14"
    code = "iree-shared-scatter"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, *_SCATTERS) or _is_its_own(operands(node, 3)[0], node, analysis):
            return None
        return f"IREE may let {node.op_type} write into a tensor that is shared"

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        (data, indices, _), op = operands(node, 3), Ops(rewriter)
        dtype, total = rewriter.dtype(data), rewriter.cast(indices, ir.DataType.INT64)
        always = op.Greater(op.ReduceSum(total, keepdims=0), _BELOW_EVERY_SUM - rewriter.changes)
        copy = op.Where(always, rewriter.cast(data, _CHOSEN_AS.get(dtype, dtype)), 1)
        rewriter.set_input(node, 0, rewriter.cast(copy, dtype))


def _is_its_own(data: ir.Value, scatter: ir.Node, analysis: ShapeAnalysis) -> bool:
    """An input of the graph, the result of the scatter before it, or such a copy."""
    if not has_one_use(data) or data.graph is not scatter.graph:
        return False
    producer = data.producer()
    if producer is None:
        return data.is_graph_input()
    if is_standard(producer, "Cast"):
        return _is_its_own(operands(producer, 1)[0], scatter, analysis)
    if is_standard(producer, "Where"):
        test = operands(producer, 3)[0]
        return analysis.fact(test).rank == 0 and is_standard(test.producer(), "Greater")
    return is_standard(producer, *_SCATTERS)
