"""DFT and STFT as products with the matrices of cosines and sines."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    constant_ints,
    lowering,
    operands,
    size_of,
)

LONGEST_TRANSFORM = 8192
"""Each of the two matrices of this length takes 256 MB."""


@lowering(models="axis inverse onesided")
def dft(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, length, axis_input = operands(node, 3)
    rank, inverse, onesided = (
        rewriter.rank(x),
        attribute(node, "inverse"),
        attribute(node, "onesided"),
    )
    usual = attribute(node, "axis", 1) if rewriter.opset < 20 else -2
    axis = (constant_ints(rewriter, axis_input)[0] if axis_input else usual) % rank
    given = rewriter.dims(x)[axis]
    if length is not None:
        length = size_of(rewriter, length)
    else:
        length = 2 * (given - 1) if inverse and onesided else given
    order = list(range(rank))
    order[axis], order[-2] = order[-2], order[axis]
    x = x if axis == rank - 2 else rewriter.add("Transpose", x, perm=order)
    result = _transform(rewriter, _parts(rewriter, x), length, inverse, onesided)
    return [result if axis == rank - 2 else rewriter.add("Transpose", result, perm=order)]


@lowering(models="onesided")
def stft(node: ir.Node, rewriter: Rewriter) -> Outputs:
    signal, hop, window, length = operands(node, 4)
    op, samples, hop = Ops(rewriter), rewriter.dims(signal)[1], size_of(rewriter, hop)
    if window is not None:
        length = rewriter.dims(window)[0]
    else:
        length = samples if length is None else size_of(rewriter, length)
    starts = op.Mul(rewriter.positions((samples - length) // hop + 1, 0, 2), hop)
    places = op.Add(starts, rewriter.arange(length))
    parts = [signal] if rewriter.rank(signal) == 2 else _parts(rewriter, signal)
    frames = [op.Gather(part, places, axis=1) for part in parts]
    frames = [op.Mul(part, window) if window else part for part in frames]
    return [_transform(rewriter, frames, length, False, attribute(node, "onesided", 1))]


def _parts(rewriter: Rewriter, x: ir.Value) -> list[ir.Value]:
    """The real part, and the imaginary one if there is one."""
    count = rewriter.dims(x)[-1]
    if not isinstance(count, int):
        raise CannotRewrite(f"it is not known whether {x.name!r} is real or complex")
    return [rewriter.add("Gather", x, rewriter.constant(at), axis=-1) for at in range(count)]


def _transform(
    rewriter: Rewriter, parts: list[ir.Value], length: Dim, inverse: bool, onesided: bool
) -> ir.Value:
    """Transforms along the last axis, and stacks the result's parts on a new one."""
    if isinstance(length, int) and length > LONGEST_TRANSFORM:
        raise CannotRewrite(f"a length above {LONGEST_TRANSFORM} is not covered")
    op, dtype, half = Ops(rewriter), rewriter.dtype(parts[0]), length // 2 + 1
    is_to_real = inverse and onesided
    given = rewriter.dims(parts[0])[-1]
    taken = dims.minimum(given, half if is_to_real else length)
    real, *imaginary = (it if taken == given else rewriter.slice(it, -1, 0, taken) for it in parts)
    rows = rewriter.positions(taken, 0, 2)
    columns = rewriter.arange(half if onesided and not inverse else length)
    # Whole turns are dropped as integers, so that the angles keep their precision.
    turns = op.Div(rewriter.cast(op.Mod(op.Mul(rows, columns), length), ir.DataType.FLOAT), length)
    angles = op.Mul(turns, math.tau if inverse else -math.tau)
    waves = [op.Cos(angles), op.Sin(angles)]
    if inverse:
        waves = [op.Div(wave, length) for wave in waves]
    if is_to_real:  # each bin but the first and the middle one stands for its mirror image too
        is_single = op.Equal(op.Mod(op.Mul(rows, 2), length), 0)
        waves = [op.Where(is_single, wave, op.Mul(wave, 2)) for wave in waves]
    cos, sin = (rewriter.cast(wave, dtype) for wave in waves)
    results = [op.MatMul(real, wave) for wave in ([cos] if is_to_real else [cos, sin])]
    for part in imaginary:
        results = [op.Add(it, op.MatMul(part, w)) for it, w in zip(results, (op.Neg(sin), cos))]
    return op.Concat(*(rewriter.unsqueeze(it, rewriter.rank(it)) for it in results), axis=-1)
