"""NonMaxSuppression as a Loop. Each trip picks one box for every image and class."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.lowering.base import Ops, Outputs, lowering, operands
from onnx_mend.passes.lowering.formulas import formula
from onnx_mend.passes.lowering.loops.building import add_loop

_GONE, _NONE = -math.inf, -1


@lowering(models="center_point_box")
def suppress(node: ir.Node, rewriter: Rewriter) -> Outputs:
    boxes, scores, *settings = operands(node, 5)
    most, limit, least = (value and rewriter.builder.reshape(value, []) for value in settings)
    op, (images, classes, count) = Ops(rewriter), rewriter.dims(scores)
    slots = _slots(rewriter, most, count)
    edges, limit = _edges(node, rewriter, boxes), limit or rewriter.number(0, boxes)
    candidates = op.Max(scores, float(rewriter.dtype(scores).min))
    if least is not None:
        candidates = op.Where(op.Greater(scores, least), candidates, _GONE)
    places, turns = rewriter.arange(count), rewriter.arange(slots)

    def pick(trip: ir.Value, left: ir.Value, picks: ir.Value) -> list[ir.Value]:
        highest = rewriter.add_with_axes("ReduceMax", left, [2])
        best = rewriter.add_with_axes(
            "ReduceMin", op.Where(op.Equal(left, highest), places, count), [2]
        )
        is_best = op.Equal(places, best)
        its = [op.ReduceSum(op.Where(is_best, edge, 0), [2]) for edge in edges]
        is_covered = formula(rewriter, "boxes.overlaps", *edges, *its, limit)
        is_written = op.And(op.Equal(turns, trip), op.Greater(highest, _GONE))
        return [
            op.Where(op.Or(is_best, is_covered), _GONE, left),
            op.Where(is_written, best, picks),
        ]

    def has_more(left: ir.Value, _: ir.Value) -> ir.Value:
        return op.Greater(op.ReduceMax(left, keepdims=0), _GONE)

    blank = rewriter.builder.expand(rewriter.constant(_NONE), [images, classes, slots])
    _, picks = add_loop(rewriter, node, slots, [candidates, blank], pick, has_more)
    return [_listed(rewriter, picks, images, classes, slots)]


def _slots(rewriter: Rewriter, most: ir.Value | None, count: Dim) -> Dim:
    """How many boxes of a class can be picked."""
    known = (0,) if most is None else rewriter.fact(most).ints
    if known is None:
        return rewriter.dim_of(Ops(rewriter).Min(most, count))
    return count if known[0] >= 2**31 - 1 else dims.minimum(count, max(known[0], 0))


def _edges(node: ir.Node, rewriter: Rewriter, boxes: ir.Value) -> list[ir.Value]:
    """The two low edges and the two high ones, each as [images, 1, boxes]."""
    op, columns = Ops(rewriter), rewriter.add("Transpose", boxes, perm=[0, 2, 1])
    first, second = rewriter.slice(columns, 1, 0, 2), rewriter.slice(columns, 1, 2, 4)
    if attribute(node, "center_point_box"):
        low, high = op.Sub(first, op.Div(second, 2)), op.Add(first, op.Div(second, 2))
    else:
        low, high = op.Min(first, second), op.Max(first, second)
    return [rewriter.slice(pair, 1, at, at + 1) for pair in (low, high) for at in (0, 1)]


def _listed(rewriter: Rewriter, picks: ir.Value, images: Dim, classes: Dim, slots: Dim) -> ir.Value:
    """A row of image, class and box for each slot that was filled."""
    op, flat = Ops(rewriter), rewriter.builder.reshape(picks, [images * classes * slots])
    filled = op.Transpose(op.NonZero(op.Greater(flat, _NONE)), perm=[1, 0])
    group = op.Div(filled, dims.maximum(slots, 1))
    return op.Concat(
        op.Div(group, classes), op.Mod(group, classes), op.Gather(flat, filled), axis=1
    )
