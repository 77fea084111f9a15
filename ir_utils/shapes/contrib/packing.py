"""onnxruntime's operators on batches from which the padding was removed."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.contrib.attention import projection_widths
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import MICROSOFT, ShapeRules

RULES = ShapeRules()


@RULES.register("RemovePadding", domain=MICROSOFT)
def _remove_padding(op: Operation) -> list[Fact]:
    batch, length, hidden = op.shape(0, 3)
    (batch,) = op.match(1, batch)
    offsets = [Fact(ir.DataType.INT32, shape) for shape in ((batch, length), (batch + 1,), (1,))]
    return [Fact(op.inputs[0].dtype, (op.fresh(), hidden)), *offsets]


@RULES.register("RestorePadding", domain=MICROSOFT)
def _restore_padding(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, (*op.shape(1, 2), op.shape(0, 2)[1]))


@RULES.register("PackedAttention", domain=MICROSOFT)
def _packed_attention(op: Operation) -> Fact:
    tokens, width = op.shape(0, 2)
    _fit_offsets(op, 3)
    return Fact(op.inputs[0].dtype, (tokens, projection_widths(op, width)[1]))


@RULES.register("PackedMultiHeadAttention", domain=MICROSOFT)
def _packed_multi_head_attention(op: Operation) -> Fact:
    _fit_offsets(op, 4)
    if op.has_input(2):
        tokens, _ = op.match(1, *op.shape(0, 2))
        return Fact(op.inputs[0].dtype, op.match(2, tokens, None))
    tokens, heads, _, size = op.match(0, None, op.attribute("num_heads"), 3, None)
    return Fact(op.inputs[0].dtype, (tokens, heads * size))


def _fit_offsets(op: Operation, index: int) -> None:
    """States that the cumulative lengths and the bias, which follow the offsets, fit them."""
    batch, length = op.shape(index, 2)
    op.match(index + 1, batch + 1)
    op.broadcast_into((batch, op.attribute("num_heads"), length, length), index + 2)
