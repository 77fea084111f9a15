"""GridSample, RoiAlign and DeformConv, by gathering and weighing pixels."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    lowering,
    operands,
)
from onnx_mend.passes.lowering.formulas import formula
from onnx_mend.passes.lowering.sampling.grid_sample import can_be_framed
from onnx_mend.passes.lowering.sampling.taps import (
    Taps,
    channels_second,
    neighbours,
    read,
    zero_outside,
)

_FLOAT, _INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_GRID_ATTRIBUTES = "mode padding_mode align_corners"


def needs_gather(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return not can_be_framed(node, analysis)


@lowering(models=_GRID_ATTRIBUTES)
def grid_sample(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, grid = operands(node, 2)
    images, _, *lengths = rewriter.dims(x)
    sides = [
        _grid_taps(node, rewriter, rewriter.add("Gather", grid, rewriter.constant(at), axis=-1), n)
        for at, n in zip(reversed(range(len(lengths))), lengths)
    ]
    image = rewriter.positions(images, 0, 1 + len(lengths))
    return [channels_second(rewriter, read(rewriter, x, image, sides))]


def _grid_taps(node: ir.Node, rewriter: Rewriter, points: ir.Value, side: Dim) -> Taps:
    op, mode = Ops(rewriter), attribute(node, "mode", "linear")
    padding, is_cubic = attribute(node, "padding_mode", "zeros"), mode.endswith("cubic")
    points = rewriter.cast(points, _FLOAT)
    if attribute(node, "align_corners"):
        at, margin = op.Mul(op.Div(op.Add(points, 1), 2), side - 1), 0.0
    else:
        at, margin = op.Div(op.Sub(op.Mul(op.Add(points, 1), side), 1), 2), 0.5
    if mode == "nearest":
        nearest = rewriter.unsqueeze(op.Round(at), rewriter.rank(at))
        taps = Taps(
            nearest, rewriter.builder.expand(rewriter.number(1, at), rewriter.dims(nearest))
        )
    else:
        taps = neighbours(rewriter, at, is_cubic)
    if padding == "reflection":
        mirrors = rewriter.number(-margin, at), op.Add(rewriter.number(side - 1, at), margin)
        reflected = formula(rewriter, "sampling.reflect", taps.positions, *mirrors)
        return Taps(op.Round(reflected), taps.weights)
    return zero_outside(rewriter, taps, side) if padding == "zeros" else taps


@lowering(
    models="coordinate_transformation_mode mode output_height output_width"
    " sampling_ratio spatial_scale"
)
def roi_align(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, rois, images = operands(node, 3)
    op, is_max = Ops(rewriter), attribute(node, "mode") == "max"
    corners = op.Mul(rewriter.cast(rois, _FLOAT), attribute(node, "spatial_scale", 1.0))
    sides = []
    for index, (name, side) in enumerate(zip(("height", "width"), rewriter.dims(x)[2:])):
        start, end = (op.Gather(corners, [at - index], axis=1) for at in (1, 3))
        taps = _bin_taps(node, rewriter, start, end, attribute(node, f"output_{name}", 1), side)
        sides.append(Taps(*(rewriter.unsqueeze(part, 2 - index) for part in taps)))
    pooled = read(rewriter, x, rewriter.unsqueeze(images, 1, 2), sides, "Max" if is_max else "Sum")
    return [channels_second(rewriter, pooled)]


def _bin_taps(
    node: ir.Node, rewriter: Rewriter, start: ir.Value, end: ir.Value, bins: int, side: Dim
) -> Taps:
    """Two taps for each sample of each bin, as [regions, bins, taps].

    Every region has as many as the largest. A smaller one repeats its last, unweighted in a mean.
    """
    op = Ops(rewriter)
    if attribute(node, "coordinate_transformation_mode", "half_pixel") == "half_pixel":
        start, end = op.Sub(start, 0.5), op.Sub(end, 0.5)
        extent = op.Sub(end, start)
    else:
        extent = op.Max(op.Sub(end, start), 1)
    start, size = (rewriter.unsqueeze(value, 2) for value in (start, op.Div(extent, bins)))
    most: Dim = attribute(node, "sampling_ratio", 0)
    samples = rewriter.number(most, _FLOAT) if most else op.Ceil(size)
    if not most:
        most = rewriter.dim_of(rewriter.cast(op.Max(op.ReduceMax(samples, keepdims=0), 1), _INT64))
    taps, shares = rewriter.arange(2 * most), op.Max(samples, 1)
    sample, is_upper = rewriter.cast(op.Div(taps, 2), _FLOAT), op.Equal(op.Mod(taps, 2), 1)
    inner = op.Div(op.Mul(op.Add(op.Min(sample, op.Sub(shares, 1)), 0.5), size), shares)
    first = op.Add(start, op.Mul(rewriter.cast(rewriter.positions(bins, 0, 2), _FLOAT), size))
    at = op.Add(first, inner)
    counts = op.And(op.GreaterOrEqual(at, -1), op.LessOrEqual(at, side))
    at = op.Min(op.Max(at, 0), side - 1)
    below = op.Floor(at)
    weights = op.Where(is_upper, op.Sub(at, below), op.Sub(1, op.Sub(at, below)))
    if attribute(node, "mode") == "max":
        counts = op.And(counts, op.Greater(samples, 0))
    else:
        counts, weights = op.And(counts, op.Less(sample, samples)), op.Div(weights, shares)
    return Taps(op.Where(is_upper, op.Add(below, 1), below), op.Where(counts, weights, 0))


@lowering(models="dilations group kernel_shape offset_group pads strides")
def deform_conv(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, weight, offsets, bias, mask = operands(node, 5)
    op, reshape, shape = Ops(rewriter), rewriter.builder.reshape, rewriter.fact(weight).static_shape
    if shape is None or len(shape) != 4:
        raise CannotRewrite("only images, and weights of a static shape, are covered")
    (images, _, *lengths), places = rewriter.dims(x), rewriter.dims(offsets)[2:]
    channels, cells = shape[1] * attribute(node, "group", 1), math.prod(shape[2:])
    groups = attribute(node, "offset_group", 1)
    # Each group of channels that moves together is an image of its own.
    x = reshape(x, [images * groups, channels // groups, *lengths])
    offsets = reshape(offsets, [images * groups, cells, 2, *places])
    sides = []
    for axis, cell in enumerate(np.indices(shape[2:]).reshape(2, cells, 1, 1)):
        stride, dilation = (
            attribute(node, name, [1, 1])[axis] for name in ("strides", "dilations")
        )
        within = rewriter.constant(cell * dilation - attribute(node, "pads", [0] * 4)[axis])
        regular = op.Add(op.Mul(rewriter.positions(places[axis], axis, 2), stride), within)
        moved = op.Gather(offsets, rewriter.constant(axis), axis=2)
        at = op.Add(rewriter.cast(regular, _FLOAT), rewriter.cast(moved, _FLOAT))
        sides.append(zero_outside(rewriter, neighbours(rewriter, at), lengths[axis]))
    values = read(rewriter, x, rewriter.positions(images * groups, 0, 4), sides)
    if mask is not None:
        values = op.Mul(values, reshape(mask, [images * groups, cells, *places, 1]))
    columns = reshape(channels_second(rewriter, values), [images, channels * cells, *places])
    pointwise = reshape(weight, [shape[0], dims.product(shape[1:]), 1, 1])
    return [op.Conv(columns, pointwise, *filter(None, [bias]), group=attribute(node, "group", 1))]
