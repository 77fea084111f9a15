"""onnxruntime's fused quantised products, as standard operators."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.passes.iree.decomposition import Outputs, fused_table
from onnx_mend.passes.iree.workaround import operands

TABLE = fused_table()


def scaled_product(rewriter: Rewriter, inputs: list[ir.Value]) -> ir.Value:
    """The float product of two quantised matrices, from the inputs of a MatMulIntegerToFloat."""
    a, b, a_scale, b_scale, a_zero, b_zero, bias = inputs
    dtype = rewriter.dtype(b_scale)
    a_zero, b_zero = a_zero or rewriter.number(0, a), b_zero or rewriter.number(0, b)
    product = rewriter.cast(rewriter.add("MatMulInteger", a, b, a_zero, b_zero), dtype)
    return rewriter.plus(rewriter.add("Mul", product, rewriter.add("Mul", a_scale, b_scale)), bias)


@TABLE.register("MatMulIntegerToFloat")
def _matmul_integer_to_float(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [scaled_product(rewriter, operands(node, 7))]


@TABLE.register("DynamicQuantizeMatMul")
def _dynamic_quantize_matmul(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, b, b_scale, b_zero, bias = operands(node, 5)
    quantize = rewriter.make_node("DynamicQuantizeLinear", [x], "DynamicQuantizeLinear", 3)
    a, a_scale, a_zero = rewriter.insert(quantize).outputs
    return [scaled_product(rewriter, [a, b, a_scale, b_scale, a_zero, b_zero, bias])]


def _unpack(rewriter: Rewriter, packed: ir.Value, bits: int, rows: int, count: int) -> ir.Value:
    """The first `count` fields in each row of bytes, lowest bits first, as int32."""
    constant, builder = rewriter.constant, rewriter.builder
    whole = rewriter.cast(builder.reshape(packed, [rows, -1, 1]), ir.DataType.INT32)
    shifted = rewriter.add("Div", whole, constant(2 ** np.arange(0, 8, bits), np.int32))
    fields = rewriter.add("Mod", shifted, constant(2**bits, np.int32))
    return rewriter.slice(builder.reshape(fields, [rows, -1]), 1, 0, count)


@TABLE.register(
    "MatMulNBits", models="K N bits block_size accuracy_level", only={"weight_prepacked": 0}
)
def _matmul_n_bits(node: ir.Node, rewriter: Rewriter) -> Outputs:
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
