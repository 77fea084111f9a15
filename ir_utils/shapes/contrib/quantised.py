"""onnxruntime's operators on quantised tensors."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.contrib.fused import with_vectors
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided, replaced
from onnx_mend.ir_utils.shapes.registry import MICROSOFT, ShapeRules
from onnx_mend.ir_utils.shapes.rules.elementwise import like_input
from onnx_mend.ir_utils.shapes.rules.linear import gemm, matmul, recurrent_outputs
from onnx_mend.ir_utils.shapes.rules.reductions import reduced_shape
from onnx_mend.ir_utils.shapes.rules.slicing import concatenate
from onnx_mend.ir_utils.shapes.rules.windows import convolve, global_pool, pool

RULES = ShapeRules()

RULES.register("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax", domain=MICROSOFT)(like_input)


@RULES.register("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def _binary(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, op.broadcast(op.shape(0), op.shape(3)))


@RULES.register("QLinearWhere", domain=MICROSOFT)
def _where(op: Operation) -> Fact:
    return Fact(op.inputs[1].dtype, op.broadcast(op.shape(0), op.shape(1), op.shape(4)))


@RULES.register("QLinearConcat", domain=MICROSOFT)
def _concat(op: Operation) -> Fact:
    return Fact(op.inputs[1].dtype, concatenate(op, op.inputs[2::3], op.attribute("axis")).shape)


@RULES.register("QLinearReduceMean", domain=MICROSOFT)
def _reduce_mean(op: Operation) -> Fact:
    axes = op.attribute("axes") or range(len(op.shape(0)))
    return Fact(op.inputs[0].dtype, reduced_shape(op.shape(0), axes, op.attribute("keepdims", 1)))


@RULES.register("QLinearAveragePool", domain=MICROSOFT)
def _average_pool(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, _in_either_layout(op, pool))


@RULES.register("QLinearGlobalAveragePool", domain=MICROSOFT)
def _global_average_pool(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, _in_either_layout(op, global_pool))


@RULES.register("QLinearConv", domain=MICROSOFT)
def _conv(op: Operation) -> Fact:
    return Fact(op.inputs[7].dtype, _in_either_layout(op, lambda op: convolve(op, 3, 8)))


@RULES.register("QGemm", domain=MICROSOFT)
def _gemm(op: Operation) -> Fact:
    return Fact(op.inputs[8].dtype if op.has_input(8) else ir.DataType.FLOAT, gemm(op, 3, 6))


@RULES.register("MatMulNBits", "MatMulBnb4", domain=MICROSOFT)
def _matmul_by_packed_weight(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, matmul(op, op.shape(0), (op.attribute("K"), op.attribute("N"))))


@RULES.register("DynamicQuantizeMatMul", "MatMulIntegerToFloat", domain=MICROSOFT)
def _matmul_to_float(op: Operation) -> Fact:
    shape = matmul(op, op.shape(0), op.shape(1))
    bias = 4 if op.node.op_type == "DynamicQuantizeMatMul" else 6
    return Fact(op.inputs[2].dtype, with_vectors(op, shape, bias) if shape else shape)


@RULES.register("DynamicQuantizeLSTM", domain=MICROSOFT)
def _lstm(op: Operation) -> list[Fact]:
    directions = 2 if op.attribute("direction") == "bidirectional" else 1
    hidden = op.attribute("hidden_size")
    op.match(1, directions, op.shape(0, 3)[2], 4 * hidden)
    return recurrent_outputs(op, directions, hidden)


@RULES.register("GatherBlockQuantized", domain=MICROSOFT)
def _gather_block_quantized(op: Operation) -> Fact:
    data, shape = op.inputs[0], op.shape(0)
    if data.dtype is None:
        raise Undecided
    if data.dtype == ir.DataType.UINT8:  # several elements share a byte
        shape = (*shape[:-1], shape[-1] * (8 // op.attribute("bits", 4)))
    return Fact(op.inputs[2].dtype, replaced(shape, op.attribute("gather_axis", 0), *op.shape(1)))


def _in_either_layout(
    op: Operation, shape_of: Callable[[Operation], tuple[Dim, ...]]
) -> tuple[Dim, ...]:
    """Applies a rule for channels-first images to a node that may have `channels_last` set."""
    if not op.attribute("channels_last"):
        return shape_of(op)
    batch, *image, channels = op.shape(0)
    inputs = [Fact(op.inputs[0].dtype, (batch, channels, *image)), *op.inputs[1:]]
    batch, channels, *image = shape_of(Operation(op.analysis, op.node, inputs, op.version))
    return (batch, *image, channels)
