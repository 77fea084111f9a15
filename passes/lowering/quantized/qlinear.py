"""onnxruntime's QLinear operators: dequantise, apply the float operator, and quantise."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    attributes_of,
    lowering,
    operands,
)
from onnx_mend.passes.lowering.operators.pool_padding import pads_to_same
from onnx_mend.passes.lowering.quantized.levels import (
    along,
    as_float,
    centred,
    dequantized,
    quantized,
    to_levels,
)
from onnx_mend.passes.lowering.quantized.standard import with_channels_first

_POOL_ATTRIBUTES = "auto_pad ceil_mode count_include_pad kernel_shape pads strides"


def _plain(node: ir.Node) -> str:
    return node.op_type.removeprefix("QLinear")


@lowering()
def binary(node: ir.Node, rewriter: Rewriter) -> Outputs:
    *given, scale, zero = operands(node, 8)
    a, b = dequantized(rewriter, *given[:3]), dequantized(rewriter, *given[3:])
    result = rewriter.add(_plain(node), a, b)
    return [quantized(rewriter, result, scale, zero, rewriter.dtype(given[0]))]


@lowering(models=f"{_POOL_ATTRIBUTES} alpha channels_last")
def unary(node: ir.Node, rewriter: Rewriter) -> Outputs:
    *given, scale, zero = operands(node, 5)
    x = with_channels_first(node, rewriter, dequantized(rewriter, *given))
    settings = attributes_of(node, f"alpha {_POOL_ATTRIBUTES}")
    if attribute(node, "ceil_mode") and attribute(node, "count_include_pad"):
        result = _mean_of_whole_windows(node, rewriter, x, settings)
    else:
        result = rewriter.add(_plain(node), x, **settings)
    result = with_channels_first(node, rewriter, result, back=True)
    return [quantized(rewriter, result, scale, zero, rewriter.dtype(given[0]))]


def _mean_of_whole_windows(
    node: ir.Node, rewriter: Rewriter, x: ir.Value, settings: dict[str, ir.Attr]
) -> ir.Value:
    """A window that reaches past the pads is divided by its full size, unlike in AveragePool."""
    op, kernel = Ops(rewriter), attribute(node, "kernel_shape")
    result, rank = op.AveragePool(x, **settings), len(kernel)
    strides, pads = attribute(node, "strides", [1] * rank), attribute(node, "pads", [0] * 2 * rank)
    for at in () if pads_to_same(node) else range(rank):
        starts = op.Mul(
            rewriter.positions(rewriter.dims(result)[2 + at], 0, rank - at), strides[at]
        )
        taps = op.Min(op.Sub(rewriter.dims(x)[2 + at] + sum(pads[at::rank]), starts), kernel[at])
        result = op.Mul(result, op.Div(rewriter.cast(taps, ir.DataType.FLOAT), kernel[at]))
    return result


@lowering(models="axes keepdims")
def reduce_mean(node: ir.Node, rewriter: Rewriter) -> Outputs:
    *given, scale, zero = operands(node, 5)
    x, axes = dequantized(rewriter, *given), attribute(node, "axes")
    mean = rewriter.add_with_axes("ReduceMean", x, axes, **attributes_of(node, "keepdims"))
    return [quantized(rewriter, mean, scale, zero, rewriter.dtype(given[0]))]


@lowering(models="axis opset")
def softmax(node: ir.Node, rewriter: Rewriter) -> Outputs:
    *given, scale, zero = operands(node, 5)
    op, x = Ops(rewriter), dequantized(rewriter, *given)
    is_flattened = attribute(node, "opset") < 13
    axis = attribute(node, "axis", -1) % rewriter.rank(x)
    if is_flattened and axis < rewriter.rank(x) - 1:
        rows = op.Softmax(op.Flatten(x, axis=axis), axis=1)
        shares = rewriter.builder.reshape(rows, rewriter.dims(x))
    else:
        shares = op.Softmax(x, axis=axis)
    # onnxruntime rounds the number of steps in 1 down.
    steps = op.Mul(shares, op.Floor(op.Div(1, along(rewriter, scale))))
    return [to_levels(rewriter, steps, zero, rewriter.dtype(given[0]))]


@lowering(models="axis")
def concat(node: ir.Node, rewriter: Rewriter) -> Outputs:
    scale, zero, *given = operands(node, len(node.inputs))
    parts = [dequantized(rewriter, *given[at : at + 3]) for at in range(0, len(given), 3)]
    result = rewriter.add("Concat", *parts, axis=attribute(node, "axis"))
    return [quantized(rewriter, result, scale, zero, rewriter.dtype(zero))]


@lowering()
def where(node: ir.Node, rewriter: Rewriter) -> Outputs:
    condition, *given, scale, zero = operands(node, 9)
    a, b = dequantized(rewriter, *given[:3]), dequantized(rewriter, *given[3:])
    result = rewriter.add("Where", condition, a, b)
    return [quantized(rewriter, result, scale, zero, rewriter.dtype(zero))]


@lowering(models="alpha transA transB")
def gemm(node: ir.Node, rewriter: Rewriter) -> Outputs:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, y_scale, y_zero = operands(node, 9)
    if (y_scale is None) != (y_zero is None):
        raise CannotRewrite("an output with only one of a scale and a zero point is not covered")
    op = Ops(rewriter)
    a, b = (
        op.Transpose(x, perm=[1, 0]) if attribute(node, flag) else x
        for x, flag in ((as_float(rewriter, a), "transA"), (as_float(rewriter, b), "transB"))
    )
    sums = op.MatMul(centred(rewriter, a, a_zero), centred(rewriter, b, b_zero))
    sums = rewriter.plus(sums, bias and as_float(rewriter, bias))
    step = op.Mul(along(rewriter, a_scale), attribute(node, "alpha", 1.0))
    step = op.Mul(step, along(rewriter, b_scale))
    if y_scale is None:
        return [op.Mul(sums, step)]
    steps = op.Mul(sums, op.Div(step, along(rewriter, y_scale)))
    return [to_levels(rewriter, steps, y_zero, rewriter.dtype(y_zero))]
