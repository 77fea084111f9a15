"""Operators that IREE rejects in float16, or sums in it: from 2048 on, adding 1 changes nothing."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.decomposition import Decompositions, Outputs

TABLE = Decompositions(problem="IREE rejects {op} in float16, or rounds each partial sum to it")

_HALF = ir.DataType.FLOAT16
_SUMS = (
    *("AveragePool", "CumSum", "GlobalAveragePool", "LogSoftmax"),
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceMean", "ReduceSum", "ReduceSumSquare"),
)


def _is_half(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return analysis.fact(node.inputs[0]).dtype == _HALF


@TABLE.register(
    *("GridSample", "GroupNormalization", "LRN", "Range", *_SUMS), when=_is_half, models="*"
)
def _in_float32(node: ir.Node, rewriter: Rewriter) -> Outputs:
    wide = (
        rewriter.cast(it, ir.DataType.FLOAT) if it and rewriter.dtype(it) == _HALF else it
        for it in node.inputs
    )
    return [rewriter.cast(rewriter.add(node.op_type, *wide, **node.attributes), _HALF)]
