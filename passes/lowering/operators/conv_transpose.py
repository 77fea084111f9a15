"""ConvTranspose in its plainest form, or as a Conv."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    CONV_ATTRIBUTES,
    Ops,
    Outputs,
    attributes_of,
    lowering,
    operands,
    static_shape,
)
from onnx_mend.passes.lowering.operators.pool_padding import (
    has_uneven_pads,
    pads_to_same,
    split_padding,
)

_ATTRIBUTES = f"{CONV_ATTRIBUTES} output_padding output_shape"


def is_grouped_or_uneven(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it has groups, or pads that may differ on the two sides."""
    return attribute(node, "group", 1) > 1 or _has_uneven_pads(node)


def crops_and_grows(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a pad takes a whole window off an axis that has an output padding."""
    kernel = (analysis.fact(node.inputs[1]).static_shape or ())[2:]
    sides = zip(attribute(node, "pads", ()), _windows(node, kernel))
    return any(extra and pad >= reach for pad, (reach, extra, _) in sides)


@lowering(models=_ATTRIBUTES)
def plain_conv_transpose(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Gives a ConvTranspose one group, and crops its result in place of uneven pads."""
    x, weight, bias = operands(node, 3)
    shape = static_shape(rewriter, weight)
    is_cropped = _has_uneven_pads(node) or crops_and_grows(node, rewriter.analysis)
    dropped = {"group", *(("pads", "auto_pad", "output_shape") if is_cropped else ())}
    crops = _pads(node, rewriter.dims(x)[2:], shape[2:]) if is_cropped else []
    if (groups := attribute(node, "group", 1)) > 1:
        weight = _block_diagonal(rewriter, weight, shape, groups)
    kept = {name: a for name, a in node.attributes.items() if name not in dropped}
    gains = [dims.maximum(-after, 0) for _, after in crops]
    if not any(gains):
        result = rewriter.add("ConvTranspose", x, weight, *filter(None, [bias]), **kept)
    else:  # an output_shape past the last window, where there is only the bias
        result = rewriter.add("ConvTranspose", x, weight, **kept)
        result = Ops(rewriter).Pad(result, [*[0] * (len(shape) + 2), *gains])
        result = rewriter.plus(result, bias and rewriter.unsqueeze(bias, *range(1, len(shape) - 1)))
    for axis, ((before, after), gain) in enumerate(zip(crops, gains), 2):
        result = rewriter.slice(result, axis, before, rewriter.dims(result)[axis] - after - gain)
    return [result]


@lowering(models=_ATTRIBUTES)
def as_conv(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """A Conv with the mirrored kernel, over the image with zeros between its pixels."""
    (x, weight, bias), op, reshape = operands(node, 3), Ops(rewriter), rewriter.builder.reshape
    (inputs, outputs, *kernel), groups = (
        static_shape(rewriter, weight),
        attribute(node, "group", 1),
    )
    crops, rank = _pads(node, rewriter.dims(x)[2:], kernel), len(kernel)
    for axis, ((before, after), (reach, extra, stride)) in enumerate(
        zip(crops, _windows(node, kernel)), 2
    ):
        shape = rewriter.dims(x)
        places = op.Add(
            rewriter.arange((shape[axis] - 1) * stride + 2 * reach - 1 + extra - before - after),
            before + 1 - reach,
        )
        sources = op.Div(op.Min(op.Max(places, 0), (shape[axis] - 1) * stride), stride)
        is_pixel = rewriter.unsqueeze(
            op.Equal(op.Mul(sources, stride), places), *range(1, rank + 2 - axis)
        )
        x = op.Where(is_pixel, op.Gather(x, sources, axis=axis), 0)
    taps = math.prod(kernel)
    weight = reshape(weight, [groups, inputs // groups, outputs, taps])
    weight = op.Gather(op.Transpose(weight, perm=[0, 2, 1, 3]), [*reversed(range(taps))], axis=3)
    weight = reshape(weight, [groups * outputs, inputs // groups, *kernel])
    return [op.Conv(x, weight, *filter(None, [bias]), **attributes_of(node, "dilations group"))]


def _has_uneven_pads(node: ir.Node) -> bool:
    return "output_shape" in node.attributes or pads_to_same(node) or has_uneven_pads(node)


def _windows(node: ir.Node, kernel: Sequence[int]) -> list[tuple[int, int, int]]:
    """For each axis: how far the kernel reaches, the output padding, and the stride."""
    dilations, extras, strides = (
        attribute(node, name, [usual] * len(kernel))
        for name, usual in (("dilations", 1), ("output_padding", 0), ("strides", 1))
    )
    reaches = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations)]
    return list(zip(reaches, extras, strides))


def _pads(node: ir.Node, sides: Sequence[Dim], kernel: Sequence[int]) -> list[tuple[Dim, Dim]]:
    """What is cropped before and after each axis. The second is negative if the axis grows."""
    rank, windows = len(kernel), _windows(node, kernel)
    totals: list[Dim]
    if wanted := attribute(node, "output_shape"):
        spans = zip(sides, windows, wanted[-rank:])
        totals = [
            (side - 1) * stride + reach + extra - size
            for side, (reach, extra, stride), size in spans
        ]
    elif pads_to_same(node):
        totals = [max(reach + extra - stride, 0) for reach, extra, stride in windows]
    else:
        pads = attribute(node, "pads", [0] * 2 * rank)
        return list(zip(pads[:rank], pads[rank:]))
    befores, _ = split_padding(node, [dims.maximum(total, 0) for total in totals])
    return [(before, total - before) for before, total in zip(befores, totals)]


def _block_diagonal(
    rewriter: Rewriter, weight: ir.Value, shape: tuple[int, ...], groups: int
) -> ir.Value:
    """The weight of one group that does the same: zero between channels of different groups."""
    inputs, outputs = shape[:2]
    columns = np.arange(outputs * groups)
    repeated = rewriter.add("Gather", weight, rewriter.constant(columns % outputs), axis=1)
    trailing = [1] * (len(shape) - 2)
    input_groups = (np.arange(inputs) // (inputs // groups)).reshape(-1, 1, *trailing)
    output_groups = (columns // outputs).reshape(-1, *trailing)
    is_same = rewriter.add("Equal", *map(rewriter.constant, (input_groups, output_groups)))
    return rewriter.add("Where", is_same, repeated, rewriter.number(0, weight))
