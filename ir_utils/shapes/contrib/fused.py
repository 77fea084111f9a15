"""onnxruntime's fusions of activations, normalisations, products and convolutions."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import MICROSOFT, ShapeRules
from onnx_mend.ir_utils.shapes.rules.elementwise import like_input
from onnx_mend.ir_utils.shapes.rules.linear import gemm, matmul, transposed
from onnx_mend.ir_utils.shapes.rules.reshaping import divide_evenly
from onnx_mend.ir_utils.shapes.rules.sampling import grid_sample
from onnx_mend.ir_utils.shapes.rules.windows import convolve

RULES = ShapeRules()

RULES.register("Gelu", "QuickGelu", "Trilu", "Inverse", domain=MICROSOFT)(like_input)
RULES.register("GatedRMSNorm", "MoE", "QMoE", domain=MICROSOFT)(like_input)
RULES.register("GridSample", domain=MICROSOFT)(grid_sample)


@RULES.register("BiasGelu", "FastGelu", domain=MICROSOFT)
def _bias_gelu(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, with_vectors(op, op.shape(0), 1))


@RULES.register("BiasAdd", domain=MICROSOFT)
def _bias_add(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, with_vectors(op, op.match(2, *op.shape(0, 3)), 1))


@RULES.register("BiasSplitGelu", domain=MICROSOFT)
def _bias_split_gelu(op: Operation) -> Fact:
    *leading, width = with_vectors(op, op.shape(0, 3), 1)
    return Fact(op.inputs[0].dtype, (*leading, divide_evenly(op, width, 2)))


@RULES.register("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def _skip_layer_normalization(op: Operation) -> list[Fact]:
    shape = with_vectors(op, op.shape(0), 2, 3, 4)
    op.broadcast_into(shape, 1)
    result, statistic = Fact(op.inputs[0].dtype, shape), Fact(ir.DataType.FLOAT, (*shape[:-1], 1))
    return [result, statistic, statistic, result]


@RULES.register("EmbedLayerNormalization", domain=MICROSOFT)
def _embed_layer_normalization(op: Operation) -> list[Fact]:
    tokens = op.match(7, *op.match(1, *op.shape(0, 2)))
    op.broadcast_into(tokens, 8)
    hidden = op.shape(2, 2)[1]
    for index in (3, 4):
        hidden = op.match(index, None, hidden)[1]
    result = Fact(op.inputs[2].dtype, with_vectors(op, (*tokens, hidden), 5, 6))
    return [result, Fact(ir.DataType.INT32, tokens[:1]), result]


@RULES.register("GroupNorm", domain=MICROSOFT)
def _group_norm(op: Operation) -> Fact:
    op.match(2, *op.match(1, op.shape(0, 4)[-1 if op.attribute("channels_last", 1) else 1]))
    return like_input(op)


@RULES.register("FusedMatMul", "TransposeMatMul", "FusedMatMulActivation", domain=MICROSOFT)
def _fused_matmul(op: Operation) -> Fact:
    def operand(index: int, side: str) -> tuple[Dim, ...]:
        shape = op.shape(index)
        if op.attribute(f"transBatch{side}") and len(shape) > 2:
            shape = (*shape[1:-1], shape[0], shape[-1])
        return transposed(shape) if op.attribute(f"trans{side}") else shape

    return Fact(op.inputs[0].dtype, matmul(op, operand(0, "A"), operand(1, "B")))


@RULES.register("GemmFastGelu", domain=MICROSOFT)
def _gemm_fast_gelu(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, with_vectors(op, matmul(op, op.shape(0), op.shape(1, 2)), 2))


@RULES.register("FusedGemm", domain=MICROSOFT)
def _fused_gemm(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, gemm(op, 1, 2))


@RULES.register("GemmFloat8", domain=MICROSOFT)
def _gemm_float8(op: Operation) -> Fact:
    return Fact(ir.DataType(op.attribute("dtype", 1)), gemm(op, 1, 2))


@RULES.register("FusedConv", domain=MICROSOFT)
def _fused_conv(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, op.match(3, *convolve(op, 1, 2)))


@RULES.register("PythonOp", domain=MICROSOFT)
def _python_op(op: Operation) -> list[Fact]:
    """The first output is the autograd context. Attributes give the others' types and ranks."""
    kinds = zip(op.attribute("output_tensor_types", ()), op.attribute("output_tensor_ranks", ()))
    tensors = [
        Fact(ir.DataType(dtype), op.unknown_dims(rank)) if rank >= 0 else UNKNOWN
        for dtype, rank in kinds
    ]
    return [Fact(ir.DataType.INT64, ()), *tensors]


def with_vectors(op: Operation, shape: tuple[Dim, ...], *indices: int) -> tuple[Dim, ...]:
    """The shape. States that these inputs, where given, are vectors along its last axis."""
    width = shape[-1]
    for index in indices:
        (width,) = op.match(index, width)
    return (*shape[:-1], width)
