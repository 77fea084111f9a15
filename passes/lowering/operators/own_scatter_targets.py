"""A tensor of its own for each scatter, which may then work in place.

A compiler merges equal tensors, so a plain copy does not help. Each scatter gets a copy that goes
through a choice which always falls the same way, and which can be neither decided nor merged.
"""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import has_one_use, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, lowering, operands

_SCATTERS = ("ScatterND", "ScatterElements")
_BELOW_EVERY_SUM = -(2**62)
# onnxruntime has no Where for the first of each pair.
_CHOSEN_AS = {ir.DataType.BOOL: ir.DataType.UINT8, ir.DataType.INT8: ir.DataType.INT32}


def may_share_its_target(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return not _is_its_own(operands(node, 3)[0], node, analysis)


@lowering(models="*")
def copy_target(node: ir.Node, rewriter: Rewriter) -> None:
    """Gives each scatter a tensor of its own to write into."""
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
