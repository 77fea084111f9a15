"""ONNX's quantised operators."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    CONV_ATTRIBUTES,
    Ops,
    Outputs,
    attributes_of,
    lowering,
    operands,
)
from onnx_mend.passes.lowering.formulas import formula
from onnx_mend.passes.lowering.operators.pool_padding import pads_to_same
from onnx_mend.passes.lowering.quantized.levels import FLOAT, along, as_float, centred, to_levels

_EXACT_IN_FLOAT32 = 2**24
_BYTES = (ir.DataType.INT8, ir.DataType.UINT8)


def is_unusual(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Anything but one scale between float32 and bytes, or from float32 to int16."""
    x, scale, *zero = map(analysis.fact, node.inputs)
    types = {x.dtype, analysis.fact(node.outputs[0]).dtype, scale.dtype}
    allowed = {FLOAT, *_BYTES} | ({ir.DataType.INT16} if x.dtype == FLOAT else set())
    is_plain = types <= allowed and scale.shape == () and len(node.inputs) == 3
    return not is_plain or zero[0].shape != ()


def _spread(node: ir.Node, rewriter: Rewriter, x: ir.Value, given: ir.Value) -> ir.Value:
    """A scale or a zero point, by axis or by block, in a shape that broadcasts to `x`."""
    rank = rewriter.rank(x)
    axis, block = attribute(node, "axis", 1) % max(rank, 1), attribute(node, "block_size")
    if not block:
        return along(rewriter, given, rank - 1 - axis)
    blocks = Ops(rewriter).Div(rewriter.arange(rewriter.dims(x)[axis]), block)
    return rewriter.add("Gather", as_float(rewriter, given), blocks, axis=axis)


@lowering(models="axis block_size output_dtype")
def dequantize(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, scale, zero = operands(node, 3)
    steps = centred(rewriter, x, zero and _spread(node, rewriter, x, zero))
    result = rewriter.add("Mul", steps, _spread(node, rewriter, x, scale))
    return [rewriter.cast(result, rewriter.dtype(node.outputs[0]))]


@lowering(models="axis block_size output_dtype saturate", only={"precision": 0})
def quantize(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, scale, zero = operands(node, 3)
    steps = rewriter.add("Div", as_float(rewriter, x), _spread(node, rewriter, x, scale))
    origin = zero and _spread(node, rewriter, x, zero)
    return [to_levels(rewriter, steps, origin, rewriter.dtype(node.outputs[0]))]


@lowering()
def quantize_dynamically(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op, uint8 = operands(node, 1), Ops(rewriter), ir.DataType.UINT8
    lowest, highest = op.ReduceMin(x, keepdims=0), op.ReduceMax(x, keepdims=0)
    scale = formula(rewriter, "quantized.step_for", lowest, highest)
    zero = op.Round(op.Clip(op.Div(op.Neg(op.Min(lowest, 0)), scale), 0, 255))
    return [to_levels(rewriter, op.Div(x, scale), zero, uint8), scale, rewriter.cast(zero, uint8)]


def with_channels_first(node: ir.Node, rewriter: Rewriter, x: ir.Value, back: bool = False) -> Any:
    """The image with its channels first, if the node has them last; or `back` again."""
    rank = rewriter.rank(x)
    order = [0, *range(2, rank), 1] if back else [0, rank - 1, *range(1, rank - 1)]
    return rewriter.add("Transpose", x, perm=order) if attribute(node, "channels_last") else x


def has_zero_by_channel(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return any(analysis.fact(zero).rank for zero in node.inputs[2:])


def is_unusual_conv(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Zero points by channel, uneven pads, or an axis with one window."""
    pads, sides = attribute(node, "pads", ()), (analysis.fact(node.outputs[0]).shape or ())[2:]
    is_uneven = pads[: len(pads) // 2] != pads[len(pads) // 2 :] or pads_to_same(node)
    return is_uneven or 1 in sides or has_zero_by_channel(node, analysis)


@lowering(models=CONV_ATTRIBUTES)
def conv_integer(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, weight, x_zero, zero = operands(node, 4)
    settings, (_, *taps) = attributes_of(node, CONV_ATTRIBUTES), rewriter.dims(weight)
    x, weight = centred(rewriter, x, x_zero), centred(rewriter, weight, zero, len(taps))
    convolve = functools.partial(rewriter.add, "Conv", x, **settings)
    return [_exactly(rewriter, convolve, weight, dims.product(taps))]


def _exactly(
    rewriter: Rewriter, multiply: Callable[[ir.Value], ir.Value], factor: ir.Value, terms: Dim
) -> ir.Value:
    """Sums of products of levels in int32. The factor goes in by digits that keep float32 exact."""
    room = _EXACT_IN_FLOAT32 // (255 * max(terms, 1)) if isinstance(terms, int) else 0
    if room < 2:
        raise CannotRewrite("its sums may be too long for float32")
    op, base, place = Ops(rewriter), 1 << room.bit_length() - 1, 1
    parts = []
    while place * base < 256:
        higher = op.Floor(op.Div(factor, base))
        parts.append((op.Sub(factor, op.Mul(higher, base)), place))
        factor, place = higher, place * base
    sums = [
        (rewriter.cast(multiply(it), ir.DataType.INT32), worth)
        for it, worth in [*parts, (factor, place)]
    ]
    return rewriter.plus(*(it if worth == 1 else op.Mul(it, worth) for it, worth in sums))


@lowering(models=f"{CONV_ATTRIBUTES} channels_last")
def qlinear_conv(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, x_scale, x_zero, weight, scale, zero, y_scale, y_zero, bias = operands(node, 9)
    op, image = Ops(rewriter), with_channels_first(node, rewriter, centred(rewriter, x, x_zero))
    weight = centred(rewriter, weight, zero, rewriter.rank(weight) - 1)
    inputs = [image, weight, *([as_float(rewriter, bias)] if bias else [])]
    sums = op.Conv(*inputs, **attributes_of(node, CONV_ATTRIBUTES))
    step = op.Mul(along(rewriter, x_scale), along(rewriter, scale, rewriter.rank(x) - 2))
    steps = op.Mul(sums, op.Div(step, along(rewriter, y_scale)))
    steps = with_channels_first(node, rewriter, steps, back=True)
    return [to_levels(rewriter, steps, y_zero, rewriter.dtype(y_zero))]


@lowering()
def qlinear_matmul(node: ir.Node, rewriter: Rewriter) -> Outputs:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = operands(node, 8)
    if any(rewriter.dims(scale) not in ([], [1]) for scale in (a_scale, y_scale)):
        raise CannotRewrite("a scale for each row is not covered")
    op = Ops(rewriter)
    sums = op.MatMul(centred(rewriter, a, a_zero), centred(rewriter, b, b_zero))
    step = op.Mul(along(rewriter, a_scale), along(rewriter, b_scale))
    steps = op.Mul(sums, op.Div(step, along(rewriter, y_scale)))
    return [to_levels(rewriter, steps, y_zero, rewriter.dtype(y_zero))]


@lowering()
def matmul_integer(node: ir.Node, rewriter: Rewriter) -> Outputs:
    a, b, a_zero, b_zero = operands(node, 4)
    factors = centred(rewriter, a, a_zero, 1), centred(rewriter, b, b_zero)
    return [rewriter.add("MatMul", *(rewriter.cast(it, ir.DataType.INT32) for it in factors))]


@lowering()
def matmul_integer_in_floats(node: ir.Node, rewriter: Rewriter) -> Outputs:
    a, b, a_zero, b_zero = operands(node, 4)
    multiply = functools.partial(rewriter.add, "MatMul", centred(rewriter, a, a_zero, 1))
    return [_exactly(rewriter, multiply, centred(rewriter, b, b_zero), rewriter.dims(a)[-1])]
