"""Pools along one axis, over windows whose places are computed at run time."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter


def pool_windows(
    rewriter: Rewriter,
    value: ir.Value,
    axis: int,
    rank: int,
    windows: tuple[ir.Value, ir.Value, ir.Value],
    divisors: ir.Value | None,
) -> ir.Value:
    """Each window's sum over its divisor, or with no divisors its maximum.

    `windows` is a column of starts, a column of ends, and a row that counts up to the greatest
    width. The divisors are a column of floats.
    """
    starts, ends, steps = windows
    taps = rewriter.add("Add", starts, steps)
    is_inside = rewriter.add("Less", taps, ends)
    cells = rewriter.add("Gather", value, rewriter.add("Where", is_inside, taps, starts), axis=axis)
    if divisors is None:
        return rewriter.add_with_axes("ReduceMax", cells, [axis + 1], keepdims=0)
    weights = rewriter.add("Div", rewriter.cast(is_inside, rewriter.dtype(divisors)), divisors)
    weighted = rewriter.add("Mul", cells, rewriter.unsqueeze(weights, *range(2, rank - axis + 1)))
    return rewriter.add_with_axes("ReduceSum", weighted, [axis + 1], keepdims=0)
