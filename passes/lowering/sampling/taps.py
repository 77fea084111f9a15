"""Reads an image at computed pixels, which GridSample, RoiAlign and DeformConv all do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.lowering.base import Ops
from onnx_mend.passes.lowering.formulas import formula


class Taps(NamedTuple):
    """Along one side of the image: whole positions, and how much each counts."""

    positions: ir.Value
    weights: ir.Value


def neighbours(rewriter: Rewriter, at: ir.Value, is_cubic: bool = False) -> Taps:
    """The pixels around each position, on a new last axis."""
    op, at = Ops(rewriter), rewriter.unsqueeze(at, rewriter.rank(at))
    offsets = rewriter.constant([-1, 0, 1, 2] if is_cubic else [0, 1], rewriter.dtype(at).numpy())
    positions = op.Add(op.Floor(at), offsets)
    distance = op.Abs(op.Sub(positions, at))
    if not is_cubic:
        return Taps(positions, formula(rewriter, "sampling.tent", distance))
    sharpness = rewriter.number(-0.75, at)
    return Taps(positions, formula(rewriter, "sampling.keys_cubic", distance, sharpness))


def zero_outside(rewriter: Rewriter, taps: Taps, side: Dim) -> Taps:
    """Gives no weight to the taps that miss the image."""
    op = Ops(rewriter)
    is_inside = op.And(op.GreaterOrEqual(taps.positions, 0), op.Less(taps.positions, side))
    return Taps(taps.positions, op.Where(is_inside, taps.weights, 0))


def read(
    rewriter: Rewriter, x: ir.Value, image: ir.Value, sides: Sequence[Taps], combine: str = "Sum"
) -> ir.Value:
    """Weighs and combines the pixels of `x`, which is [images, channels, *sides].

    `image` has some shape S, and each side's taps S and an axis more. The result is [*S, channels].
    """
    op, (images, channels, *lengths) = Ops(rewriter), rewriter.dims(x)
    rank, dtype = rewriter.rank(image), rewriter.dtype(x)
    tap_axes = list(range(rank, rank + len(sides)))
    index, weights = rewriter.unsqueeze(image, *tap_axes), None
    for axis, taps, length in zip(tap_axes, sides, lengths):
        others = [other for other in tap_axes if other != axis]
        # The second clamp is for NaN: compiled code checks no index.
        inside = rewriter.cast(op.Min(op.Max(taps.positions, 0), length), ir.DataType.INT64)
        inside = op.Min(op.Max(inside, 0), length - 1)
        index = op.Add(op.Mul(index, length), rewriter.unsqueeze(inside, *others))
        own = rewriter.unsqueeze(rewriter.cast(taps.weights, dtype), *others, tap_axes[-1] + 1)
        weights = own if weights is None else op.Mul(weights, own)
    pixels = op.Transpose(x, perm=[0, *range(2, 2 + len(sides)), 1])
    rows = rewriter.builder.reshape(pixels, [dims.product([images, *lengths]), channels])
    terms = op.Mul(op.Gather(rows, index), weights)
    return rewriter.add_with_axes(f"Reduce{combine}", terms, tap_axes, keepdims=0)


def channels_second(rewriter: Rewriter, x: ir.Value) -> ir.Value:
    """Moves the last axis to the second place."""
    last = rewriter.rank(x) - 1
    return rewriter.add("Transpose", x, perm=[0, last, *range(1, last)])
