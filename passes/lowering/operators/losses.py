"""The loss operators, as masked sums."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    lowering,
    operands,
    statistics_type,
)


@lowering(models="ignore_index reduction")
def masked_sum(node: ir.Node, rewriter: Rewriter) -> Outputs:
    scores, labels, weights = operands(node, 3)
    op, (_, classes, *_), rank = Ops(rewriter), rewriter.dims(scores), rewriter.rank(scores)
    dtype = rewriter.dtype(scores)
    scores, weights = (it and rewriter.cast(it, statistics_type(dtype)) for it in (scores, weights))
    if node.op_type == "SoftmaxCrossEntropyLoss":
        scores = op.LogSoftmax(scores, axis=1)
    labels = rewriter.unsqueeze(rewriter.cast(labels, ir.DataType.INT64), 1)
    is_label = op.Equal(labels, rewriter.positions(classes, 1, rank))
    if "ignore_index" in node.attributes:
        is_label = op.And(is_label, op.Not(op.Equal(labels, attribute(node, "ignore_index"))))
    weights = (
        rewriter.unsqueeze(weights, *range(1, rank - 1)) if weights else rewriter.number(1, scores)
    )

    def of_label(values: ir.Value) -> ir.Value:
        return op.ReduceSum(op.Where(is_label, values, 0), [1], keepdims=0)

    loss, reduction = (
        op.Neg(of_label(op.Mul(scores, weights))),
        attribute(node, "reduction", "mean"),
    )
    if reduction != "none":
        loss = op.ReduceSum(loss, keepdims=0)
    if reduction == "mean":
        loss = op.Div(loss, op.ReduceSum(of_label(weights), keepdims=0))
    return [rewriter.cast(loss, dtype), rewriter.cast(scores, dtype)]
