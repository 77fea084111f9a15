"""Operators that move elements, written with Gather and ScatterND."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    attributes_of,
    constant_ints,
    is_dynamic,
    lowering,
    operands,
    result_dims,
)
from onnx_mend.passes.lowering.operators.flat_indices import flat_places


@lowering(models="axis")
def compress(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x, condition), op = operands(node, 2), Ops(rewriter)
    if "axis" not in node.attributes:
        x = rewriter.builder.reshape(x, [dims.product(rewriter.dims(x))])
    axis = attribute(node, "axis", 0)
    length = dims.minimum(rewriter.dims(x)[axis], rewriter.dims(condition)[0])
    kept = op.Squeeze(op.NonZero(rewriter.slice(condition, 0, 0, length)), [0])
    return [op.Gather(x, kept, axis=axis)]


def may_share_its_buffer(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    producer = operands(node, 1)[0].producer()
    is_lengthened = (
        is_standard(producer, "Concat") and constant_tensor(producer.inputs[-1]) is not None
    )
    return is_dynamic(node, analysis) and not is_lengthened


@lowering()
def nonzero(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Each gets a size of its own, from a number of extra zeros that no other has."""
    (x,), op = operands(node, 1), Ops(rewriter)
    shape, extra = rewriter.dims(x), rewriter.constant([False] * (rewriter.changes + 1))
    flat = rewriter.builder.reshape(rewriter.cast(x, ir.DataType.BOOL), [dims.product(shape)])
    rest = op.NonZero(op.Concat(flat, extra, axis=0))
    rows: list[ir.Value] = []
    for length in reversed(shape[1:]):
        divisor = dims.maximum(length, 1)
        rows, rest = [op.Mod(rest, divisor), *rows], op.Div(rest, divisor)
    return [op.Concat(rest, *rows, axis=0) if rows else rest]


@lowering(models="batch_axis time_axis")
def reverse_sequence(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x, lengths), op = operands(node, 2), Ops(rewriter)
    shape, time = rewriter.dims(x), attribute(node, "time_axis", 0)
    if time not in (0, 1):
        raise CannotRewrite(f"time_axis={time} is not covered")
    steps, lengths = rewriter.positions(shape[time], time, 2), rewriter.unsqueeze(lengths, time)
    sources = op.Where(op.Less(steps, lengths), op.Sub(op.Sub(lengths, 1), steps), steps)
    spread = rewriter.builder.expand(rewriter.unsqueeze(sources, *range(2, len(shape))), shape)
    return [op.GatherElements(x, spread, axis=time)]


@lowering(models="axis mode")
def tensor_scatter(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (cache, update, starts), op = operands(node, 3), Ops(rewriter)
    shape, rank = rewriter.dims(cache), rewriter.rank(cache)
    axis = attribute(node, "axis", -2) % rank
    offsets, length = rewriter.positions(shape[axis], axis, rank), rewriter.dims(update)[axis]
    if starts is not None:
        offsets = op.Sub(offsets, rewriter.unsqueeze(starts, *range(1, rank)))
    if attribute(node, "mode") == "circular":
        offsets = op.Mod(offsets, shape[axis])
    sources = op.Max(op.Min(offsets, length - 1), 0)
    written = op.GatherElements(update, rewriter.builder.expand(sources, shape), axis=axis)
    return [
        op.Where(op.And(op.GreaterOrEqual(offsets, 0), op.Less(offsets, length)), written, cache)
    ]


@lowering(models="dilations pads strides")
def columns_to_image(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Along each side, a product with the matrix that says where each cell of each block lies."""
    (x, image, block), op, reshape = operands(node, 3), Ops(rewriter), rewriter.builder.reshape
    sides, cells = rewriter.fact(image).dims, constant_ints(rewriter, block)
    if sides is None:
        raise CannotRewrite("its image_shape depends on data")
    rank, (images, width, _) = len(cells), rewriter.dims(x)
    strides, dilations = (attribute(node, name, [1] * rank) for name in ("strides", "dilations"))
    pads, channels = attribute(node, "pads", [0] * 2 * rank), width // math.prod(cells)
    counts = [
        (sides[at] + sum(pads[at::rank]) - (cells[at] - 1) * dilations[at] - 1) // strides[at] + 1
        for at in range(rank)
    ]
    pairs = [1 + part * rank + at for at in range(rank) for part in (0, 1)]
    x = op.Transpose(reshape(x, [images * channels, *cells, *counts]), perm=[0, *pairs])
    x = reshape(x, [images * channels, *(cell * count for cell, count in zip(cells, counts))])
    for at in range(rank):
        rows = rewriter.positions(cells[at] * counts[at], 0, 2)
        within = op.Sub(op.Mul(op.Div(rows, counts[at]), dilations[at]), pads[at])
        places = op.Add(within, op.Mul(op.Mod(rows, counts[at]), strides[at]))
        lands = rewriter.cast(op.Equal(places, rewriter.arange(sides[at])), rewriter.dtype(x))
        x = op.MatMul(op.Transpose(x, perm=[0, *range(2, rank + 1), 1]), lands)
    return [reshape(x, [images, channels, *sides])]


@lowering(models="axis reduction")
def scatter_elements(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (data, indices, updates), op, builder = operands(node, 3), Ops(rewriter), rewriter.builder
    shape, given = rewriter.dims(data), rewriter.dims(indices)
    flat = flat_places(rewriter, shape, given, {attribute(node, "axis", 0) % len(shape): indices})
    result = op.ScatterND(
        builder.reshape(data, [dims.product(shape)]),
        builder.reshape(flat, [dims.product(given), 1]),
        builder.reshape(updates, [dims.product(given)]),
        **attributes_of(node, "reduction"),
    )
    return [builder.reshape(result, shape)]


@lowering(models="reduction")
def scatter_mean(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (data, indices, updates), op = operands(node, 3), Ops(rewriter)
    one = rewriter.number(1, data)
    ones = [rewriter.builder.expand(one, rewriter.dims(value)) for value in (data, updates)]
    total, count = (
        op.ScatterND(a, indices, b, reduction="add") for a, b in ((data, updates), ones)
    )
    if rewriter.dtype(data).is_integer():  # the mean is rounded down, and Div rounds towards 0
        total = op.Sub(total, op.Mod(total, count))
    return [op.Div(total, count)]


@lowering(models="axes")
def center_crop_pad(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, op, wanted = operands(node, 2)[0], Ops(rewriter), result_dims(node, rewriter)
    for axis, (old, new) in enumerate(zip(rewriter.dims(x), wanted)):
        if old != new:
            shift = dims.maximum(old - new, 0) // 2 - dims.maximum(new - old, 0) // 2
            places = op.Add(rewriter.arange(new), shift)
            sources = op.Min(op.Max(places, 0), old - 1)
            is_inside = rewriter.unsqueeze(op.Equal(places, sources), *range(1, len(wanted) - axis))
            x = op.Where(is_inside, op.Gather(x, sources, axis=axis), 0)
    return [x]


def drops_a_dynamic_axis(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    shape, axes = analysis.fact(node.inputs[0]).shape, analysis.fact(operands(node, 2)[1]).ints
    return shape is not None and any(not isinstance(shape[axis], int) for axis in axes or ())


@lowering()
def squeeze(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, given = operands(node, 2)
    shape = rewriter.dims(x)
    axes = {axis % len(shape) for axis in constant_ints(rewriter, given)}
    return [rewriter.builder.reshape(x, [dim for at, dim in enumerate(shape) if at not in axes])]


def is_unsorted(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return not attribute(node, "sorted", 1)


@lowering(models="*")
def sorted_top_k(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """ONNX leaves the order open, so the sorted one is right too."""
    settings = {**node.attributes, "sorted": 1}
    return rewriter.insert(rewriter.make_node("TopK", node.inputs, "TopK", 2, **settings)).outputs
