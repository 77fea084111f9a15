"""Convolutions and pools: operators that slide a window."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules.reshaping import divide_evenly

RULES = ShapeRules()


@RULES.register("Conv")
def _conv(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype or op.inputs[1].dtype, convolve(op, 1, 2))


@RULES.register("DeformConv")
def _deform_conv(op: Operation) -> Fact:
    batch, filters, *image = convolve(op, 1, 3)
    for index in (2, 4):
        op.match(index, batch, None, *image)
    return Fact(op.inputs[0].dtype, (batch, filters, *image))


@RULES.register("ConvInteger")
def _conv_integer(op: Operation) -> Fact:
    return Fact(ir.DataType.INT32, convolve(op, 1, None))


@RULES.register("QLinearConv")
def _qlinear_conv(op: Operation) -> Fact:
    return Fact(op.inputs[7].dtype, convolve(op, 3, 8))


@RULES.register("CausalConvWithState")
def _causal_conv(op: Operation) -> list[Fact]:
    batch, channels, length = op.shape(0, 3)
    channels, _, kernel = op.match(1, op.match(2, channels)[0], 1, None)
    state = op.match(3, batch, channels, (kernel - 1) * op.attribute("dilation", 1))
    return [Fact(op.inputs[0].dtype, shape) for shape in ((*state[:2], length), state)]


@RULES.register("ConvTranspose")
def _conv_transpose(op: Operation) -> Fact:
    weight = op.shape(1, op.inputs[0].rank)
    batch, channels, *image = op.shape(0, len(weight))
    op.equal(channels, weight[0])
    (filters,) = op.match(2, weight[1] * op.attribute("group", 1))
    if explicit := op.attribute("output_shape"):
        return Fact(op.inputs[0].dtype, (batch, filters, *explicit[-len(image) :]))
    extras = op.attribute("output_padding") or [0] * len(image)
    sizes: list[Dim] = []
    for dim, (span, stride, padding), extra in zip(image, windows_of(op, weight[2:]), extras):
        full = stride * (dim - 1) + extra + span
        if not _pads_to_same(op):
            sizes.append(dim if full - sum(padding) == dim else full - sum(padding))
        else:  # runtimes disagree where the padding would be negative
            sizes.append(dim * stride if op.is_nonnegative(full - dim * stride) else op.fresh())
    return Fact(op.inputs[0].dtype, (batch, filters, *sizes))


@RULES.register("MaxPool", "AveragePool", "LpPool")
def _pool(op: Operation) -> list[Fact]:
    shape = pool(op)
    return [Fact(op.inputs[0].dtype, shape), Fact(ir.DataType.INT64, shape)]


@RULES.register("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, global_pool(op))


@RULES.register("MaxUnpool")
def _max_unpool(op: Operation) -> Fact:
    kernel = op.attribute("kernel_shape")
    batch, channels, *image = op.match(1, *op.shape(0, len(kernel) + 2))
    if op.has_input(2):
        return Fact(op.inputs[0].dtype, tuple(map(op.or_fresh, op.entries(2))))
    windows = zip(image, windows_of(op, kernel))
    sizes = (stride * (dim - 1) + span - sum(padding) for dim, (span, stride, padding) in windows)
    return Fact(op.inputs[0].dtype, (batch, channels, *sizes))


@RULES.register("Col2Im")
def _col2im(op: Operation) -> Fact:
    batch, columns, blocks = op.shape(0, 3)
    image, kernel = ([op.or_fresh(entry) for entry in op.entries(index)] for index in (1, 2))
    op.equal(blocks, op.product(slide(op, image, kernel)))
    return Fact(op.inputs[0].dtype, (batch, divide_evenly(op, columns, op.product(kernel)), *image))


def pool(op: Operation) -> tuple[Dim, ...]:
    """The shape of the first input after pooling."""
    kernel = op.attribute("kernel_shape")
    batch, channels, *image = op.shape(0, len(kernel) + 2)
    sizes = slide(op, image, kernel)
    for axis, dilation in enumerate(op.attribute("dilations", ()) if _pads_to_same(op) else ()):
        if dilation > 1:  # onnxruntime pads as if the window were not dilated
            sizes[axis] = op.fresh()
    return (batch, channels, *sizes)


def global_pool(op: Operation) -> tuple[Dim, ...]:
    """The shape of the first input with each image pooled to one point."""
    batch, channels, *image = op.shape(0)
    return (batch, channels, *[1] * len(image))


def convolve(op: Operation, weight_index: int, bias_index: int | None) -> tuple[Dim, ...]:
    """The shape of a convolution of the first input. States that the weight and the bias fit."""
    weight = op.shape(weight_index, op.inputs[0].rank)
    batch, channels, *image = op.shape(0, len(weight))
    op.equal(channels, weight[1] * op.attribute("group", 1))
    filters = weight[0] if bias_index is None else op.match(bias_index, weight[0])[0]
    sizes = slide(op, image, weight[2:])
    if not _pads_to_same(op):
        for size in sizes:
            op.analysis.minimums.note(size, 1)
    return (batch, filters, *sizes)


def slide(op: Operation, image: Sequence[Dim], kernel: Sequence[Dim]) -> list[Dim]:
    """How many places a window takes along each axis of an image."""
    sizes: list[Dim] = []
    for dim, (span, stride, (before, after)) in zip(image, windows_of(op, kernel), strict=True):
        room = dim + before + after - span
        if _pads_to_same(op):
            size = dims.ceildiv(dim, stride)
        elif isinstance(room, int) and room < 0 and stride > 1:
            size = op.fresh()  # runtimes disagree on a window that does not fit
        elif op.attribute("ceil_mode"):
            # A last window that would start in the padding is dropped.
            size = dims.ceildiv(room, stride) + 1
            size = dims.minimum(size, dims.ceildiv(dim + before, stride))
        else:
            size = room // stride + 1
        sizes.append(dim if size == dim else size)
    return sizes


def windows_of(op: Operation, kernel: Sequence[Dim]) -> list[tuple[Dim, int, tuple[int, int]]]:
    """For each axis, the span of the dilated kernel, the stride and the padding."""
    rank = len(kernel)
    kernel = op.attribute("kernel_shape") or kernel
    strides, dilations = (op.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    is_explicit = op.attribute("auto_pad") in (None, "", "NOTSET")
    pads = (op.attribute("pads") if is_explicit else None) or [0] * (2 * rank)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    if min(strides, default=1) < 1:
        raise ValueError("a stride is not positive")
    return list(zip(spans, strides, zip(pads[:rank], pads[rank:], strict=True), strict=True))


def _pads_to_same(op: Operation) -> bool:
    return op.attribute("auto_pad") in ("SAME_UPPER", "SAME_LOWER")
