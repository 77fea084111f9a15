"""onnxruntime's fused quantised products, tables and LSTM, as standard operators."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.passes.lowering.base import Ops, Outputs, lowering, operands
from onnx_mend.passes.lowering.loops import recurrent
from onnx_mend.passes.lowering.quantized.levels import dequantized, in_a_common_type


def scaled_product(rewriter: Rewriter, inputs: list[ir.Value]) -> ir.Value:
    """The float product of two quantised matrices, from the inputs of a MatMulIntegerToFloat."""
    a, b, a_scale, b_scale, a_zero, b_zero, bias = inputs
    dtype = rewriter.dtype(b_scale)
    a_zero, b_zero = a_zero or rewriter.number(0, a), b_zero or rewriter.number(0, b)
    product = rewriter.cast(rewriter.add("MatMulInteger", a, b, a_zero, b_zero), dtype)
    return rewriter.plus(rewriter.add("Mul", product, rewriter.add("Mul", a_scale, b_scale)), bias)


@lowering()
def matmul_integer_to_float(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [scaled_product(rewriter, operands(node, 7))]


@lowering()
def dynamic_quantize_matmul(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, b, b_scale, b_zero, bias = operands(node, 5)
    a, a_scale, a_zero = _to_bytes(rewriter, x)
    return [scaled_product(rewriter, [a, b, a_scale, b_scale, a_zero, b_zero, bias])]


def _to_bytes(rewriter: Rewriter, x: ir.Value) -> Sequence[ir.Value]:
    """The levels, the scale and the zero point."""
    quantize = rewriter.make_node("DynamicQuantizeLinear", [x], "DynamicQuantizeLinear", 3)
    return rewriter.insert(quantize).outputs


def _fields(rewriter: Rewriter, packed: ir.Value, bits: int) -> ir.Value:
    """The fields of the bytes along the last axis, lowest bits first, as int32."""
    constant, (*rows, width) = rewriter.constant, rewriter.dims(packed)
    whole = rewriter.cast(rewriter.unsqueeze(packed, len(rows) + 1), ir.DataType.INT32)
    shifted = rewriter.add("Div", whole, constant(2 ** np.arange(0, 8, bits), np.int32))
    fields = rewriter.add("Mod", shifted, constant(2**bits, np.int32))
    return rewriter.builder.reshape(fields, [*rows, width * (8 // bits)])


def _unpack(rewriter: Rewriter, packed: ir.Value, bits: int, rows: int, count: int) -> ir.Value:
    """The first `count` fields in each row of bytes."""
    fields = _fields(rewriter, rewriter.builder.reshape(packed, [rows, -1]), bits)
    return rewriter.slice(fields, 1, 0, count)


@lowering(models="K N bits block_size accuracy_level", only={"weight_prepacked": 0})
def matmul_n_bits(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """The weights stay packed in the file, and are widened by the graph."""
    x, packed, scales, zeros, groups, bias = operands(node, 6)
    depth, width, block = (attribute(node, name) for name in ("K", "N", "block_size"))
    bits, dtype, reshape = attribute(node, "bits", 4), rewriter.dtype(x), rewriter.builder.reshape
    if groups is not None or bits not in (2, 4, 8):
        raise CannotRewrite("only blocks of 2, 4 or 8 bits, without g_idx, are covered")
    blocks = -(-depth // block)
    if zeros is None:
        zeros = rewriter.number(2 ** (bits - 1), x)
    else:
        if rewriter.dtype(zeros) == ir.DataType.UINT8:
            zeros = rewriter.cast(_unpack(rewriter, zeros, bits, width, blocks), dtype)
        zeros = reshape(zeros, [width, blocks, 1])
    levels = rewriter.cast(_unpack(rewriter, packed, bits, width, blocks * block), dtype)
    centred = rewriter.add("Sub", reshape(levels, [width, blocks, block]), zeros)
    scaled = rewriter.add("Mul", centred, reshape(scales, [width, blocks, 1]))
    weight = rewriter.slice(reshape(scaled, [width, blocks * block]), 1, 0, depth)
    product = rewriter.add("MatMul", x, rewriter.add("Transpose", weight, perm=[1, 0]))
    return [rewriter.plus(product, bias)]


@lowering(models="bits block_size gather_axis quantize_axis")
def gather_block_quantized(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Only the rows that are asked for are widened."""
    (data, indices, scales, zeros), op = operands(node, 4), Ops(rewriter)
    rank, dtype, bits = rewriter.rank(data), rewriter.dtype(scales), attribute(node, "bits", 4)
    picked, axis = (
        attribute(node, *it) % rank for it in (("gather_axis", 0), ("quantize_axis", 1))
    )
    is_packed = rewriter.dtype(data) == ir.DataType.UINT8
    if picked == axis or (is_packed and axis != rank - 1):
        raise CannotRewrite("blocks along this axis are not covered")
    axis += rewriter.rank(indices) - 1 if axis > picked else 0

    def levels_of(table: ir.Value) -> ir.Value:
        rows = op.Gather(in_a_common_type(rewriter, table), indices, axis=picked)
        return rewriter.cast(_fields(rewriter, rows, bits) if is_packed else rows, dtype)

    levels = levels_of(data)
    blocks = op.Div(
        rewriter.arange(rewriter.dims(levels)[axis]), attribute(node, "block_size", 128)
    )
    if zeros is not None:
        levels = op.Sub(levels, op.Gather(levels_of(zeros), blocks, axis=axis))
    elif is_packed:
        levels = op.Sub(levels, 2 ** (bits - 1))
    return [op.Mul(levels, op.Gather(op.Gather(scales, indices, axis=picked), blocks, axis=axis))]


@lowering(models=recurrent.ATTRIBUTES)
def dynamic_quantize_lstm(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """The input is rounded to bytes as a whole, and the hidden state at each step."""
    x, w, r, *others, w_scale, w_zero, r_scale, r_zero = operands(node, 12)
    op = Ops(rewriter)

    def widened(levels: ir.Value, *given: ir.Value) -> ir.Value:
        scale, zero = (
            rewriter.builder.reshape(it, [rewriter.dims(levels)[0], 1, -1]) for it in given
        )
        return op.Transpose(dequantized(rewriter, levels, scale, zero), perm=[0, 2, 1])

    def rounded(value: ir.Value) -> ir.Value:
        return dequantized(rewriter, *_to_bytes(rewriter, value))

    inputs = [x, widened(w, w_scale, w_zero), widened(r, r_scale, r_zero), *others]
    return recurrent.in_each_direction(node, rewriter, inputs, rounded)
