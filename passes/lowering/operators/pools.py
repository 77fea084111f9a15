"""Pools, one axis at a time: gather each window, mask what lies outside the image, and reduce."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_used
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    lowering,
    operands,
    result_dims,
)
from onnx_mend.passes.lowering.operators.pool_padding import (
    has_uneven_pads,
    pads_to_same,
    split_padding,
)

_ATTRIBUTES = "auto_pad ceil_mode dilations kernel_shape pads strides"
_PAST_EVERY_INDEX = 2**62


class _Windows(NamedTuple):
    """Along one axis, each as [windows, kernel] and then a 1 for each later axis."""

    axis: int
    sources: ir.Value
    """The nearest place in the image, without the later axes."""
    is_inside: ir.Value
    is_in_padding: ir.Value
    """Inside the image or its pads. With `ceil_mode` a window can reach past both."""


def _has_indices(node: ir.Node) -> bool:
    return len(node.outputs) > 1 and is_used(node.outputs[1])


def is_unusual(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    image = analysis.fact(node.inputs[0])
    dtype = image.dtype
    has_dynamic_side = not all(isinstance(side, int) for side in (image.shape or ())[2:])
    return bool(
        attribute(node, "ceil_mode")
        or attribute(node, "storage_order")
        or _has_indices(node)
        or (node.op_type == "MaxPool" and has_uneven_pads(node) and has_dynamic_side)
        or (pads_to_same(node) and (is_dilated(node, analysis) or (dtype and dtype.is_integer())))
    )


def _windows(node: ir.Node, rewriter: Rewriter, x: ir.Value) -> Iterator[_Windows]:
    """From the last axis on, so that the axes before the one at hand keep their numbers."""
    op, sides, kernel = Ops(rewriter), rewriter.dims(x)[2:], attribute(node, "kernel_shape")
    rank, counts = len(kernel), result_dims(node, rewriter)[2:]
    strides, dilations = (attribute(node, name, [1] * rank) for name in ("strides", "dilations"))
    pads = attribute(node, "pads", [0] * 2 * rank)
    befores, afters = pads[:rank], pads[rank:]
    if pads_to_same(node):
        spans = zip(counts, strides, kernel, dilations, sides)
        totals = [
            dims.maximum((n - 1) * s + (k - 1) * d + 1 - side, 0) for n, s, k, d, side in spans
        ]
        befores, afters = split_padding(node, totals)
    for at in reversed(range(rank)):
        starts = op.Sub(op.Mul(rewriter.positions(counts[at], 0, 2), strides[at]), befores[at])
        places = op.Add(starts, [step * dilations[at] for step in range(kernel[at])])
        sources = op.Min(op.Max(places, 0), sides[at] - 1)
        masks = op.Equal(places, sources), op.Less(places, sides[at] + afters[at])
        yield _Windows(
            at + 2, sources, *(rewriter.unsqueeze(m, *range(2, rank - at + 1)) for m in masks)
        )


def _reduce(rewriter: Rewriter, how: str, x: ir.Value, axis: int) -> ir.Value:
    return rewriter.add_with_axes(f"Reduce{how}", x, [axis], keepdims=0)


def _sums(rewriter: Rewriter, x: ir.Value, windows: _Windows) -> ir.Value:
    op = Ops(rewriter)
    terms = op.Where(windows.is_inside, op.Gather(x, windows.sources, axis=windows.axis), 0)
    return _reduce(rewriter, "Sum", terms, windows.axis + 1)


@lowering(models=f"{_ATTRIBUTES} count_include_pad")
def average_pool(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,) = operands(node, 1)
    for windows in _windows(node, rewriter, x):
        counted = (
            windows.is_in_padding if attribute(node, "count_include_pad") else windows.is_inside
        )
        count = _reduce(rewriter, "Sum", rewriter.cast(counted, rewriter.dtype(x)), 1)
        x = rewriter.add("Div", _sums(rewriter, x, windows), Ops(rewriter).Max(count, 1))
    return [x]


@lowering(models=f"{_ATTRIBUTES} p")
def lp_pool(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op, power = operands(node, 1), Ops(rewriter), attribute(node, "p", 2)
    total = op.Pow(op.Abs(x), power)
    for windows in _windows(node, rewriter, x):
        total = _sums(rewriter, total, windows)
    return [op.Pow(total, 1 / power)]


@lowering(models=f"{_ATTRIBUTES} storage_order")
def max_pool(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    shape, dtype = rewriter.dims(x), rewriter.dtype(x)
    best = rewriter.cast(x, ir.DataType.FLOAT) if dtype.is_integer() else x
    index = None
    if _has_indices(node):
        index = rewriter.builder.reshape(rewriter.arange(dims.product(shape)), shape)
    for axis, sources, is_inside, _ in _windows(node, rewriter, x):
        values = op.Where(is_inside, op.Gather(best, sources, axis=axis), -math.inf)
        best = _reduce(rewriter, "Max", values, axis + 1)
        if index is not None:
            is_best = op.Equal(values, rewriter.unsqueeze(best, axis + 1))
            own = op.Gather(index, sources, axis=axis)
            index = _reduce(rewriter, "Min", op.Where(is_best, own, _PAST_EVERY_INDEX), axis + 1)
    if index is not None and attribute(node, "storage_order"):
        index = _column_major(op, index, shape[2:])
    return [rewriter.cast(best, dtype), index]


def _column_major(op: Ops, index: ir.Value, sides: list[Dim]) -> ir.Value:
    result = op.Div(index, dims.product(sides))
    for side in reversed(sides):
        result, index = op.Add(op.Mul(result, side), op.Mod(index, side)), op.Div(index, side)
    return result


@lowering(models="kernel_shape pads strides")
def max_unpool(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, indices, wanted = operands(node, 3)
    if wanted is not None and rewriter.fact(wanted).dims is None:
        raise CannotRewrite("its output_shape depends on data")
    builder, shape = rewriter.builder, result_dims(node, rewriter)
    count = dims.product(rewriter.dims(x))
    zeros = builder.expand(rewriter.number(0, x), [dims.product(shape)])
    places, values = builder.reshape(indices, [count, 1]), builder.reshape(x, [count])
    return [builder.reshape(rewriter.add("ScatterND", zeros, places, values), shape)]


@lowering(models="p")
def global_pool(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    sides, power = range(2, rewriter.rank(x)), attribute(node, "p", 2)
    if node.op_type == "GlobalLpPool":
        return [op.Pow(op.ReduceSum(op.Pow(op.Abs(x), power), list(sides)), 1 / power)]
    how = "Max" if node.op_type == "GlobalMaxPool" else "Mean"
    return [rewriter.add_with_axes(f"Reduce{how}", x, sides)]


def is_no_image(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the first input has another number of sides than two."""
    return analysis.fact(node.inputs[0]).rank != 4


def is_dilated(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return bool(max(attribute(node, "dilations", [1])) > 1)


def is_dilated_or_uneven(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return is_dilated(node, analysis) or pads_to_same(node) or has_uneven_pads(node)
