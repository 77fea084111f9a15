"""Scatters and TopK at static sizes, by comparing every pair, so with no write and no sort."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    constant_tensor,
    is_used,
)
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    attributes_of,
    constant_ints,
    lowering,
    operands,
    static_shape,
)
from onnx_mend.passes.lowering.operators.flat_indices import flattened

MOST_PAIRS = 2**27
_FEW_PAIRS = 2**24
_KEPT_SHARE, _MOST_BLOCKS = 4, 32  # a block of a long TopK keeps one element in four, or fewer
_MOST_PICKS = 32

_REDUCTIONS = {
    "add": ("Sum", "Add"),
    "mul": ("Prod", "Mul"),
    "max": ("Max", "Max"),
    "min": ("Min", "Min"),
}


@lowering(models="reduction")
def scatter_nd(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (data, indices, updates), op, reshape = (
        operands(node, 3),
        Ops(rewriter),
        rewriter.builder.reshape,
    )
    shape, (*batch, depth) = static_shape(rewriter, data), static_shape(rewriter, indices)
    rows, width, count = math.prod(shape[:depth]), math.prod(shape[depth:]), math.prod(batch)
    data, updates = reshape(data, [rows, width]), reshape(updates, [count, width])
    reduction, known = attribute(node, "reduction", "none"), constant_tensor(indices)
    if reduction == "none" and known is not None:
        sources, places = (
            np.arange(rows).reshape(shape[:depth]),
            known.numpy().reshape(count, depth),
        )
        sources[tuple(places.T)] = rows + np.arange(count)
        return [
            reshape(
                op.Gather(op.Concat(data, updates, axis=0), rewriter.constant(sources.ravel())),
                shape,
            )
        ]
    _require_room(rows * count * (1 if reduction == "none" else width))
    flat = flattened(rewriter, operands(node, 3)[0], indices)[1]
    hits = op.Equal(rewriter.positions(rows, 0, 2), reshape(flat, [count]))
    if reduction == "none":
        last = rewriter.add_with_axes(
            "ReduceMax", op.Where(hits, rewriter.arange(count), -1), [1], keepdims=0
        )
        picks = op.Where(op.Less(last, 0), rewriter.arange(rows), op.Add(last, rows))
        return [reshape(op.Gather(op.Concat(data, updates, axis=0), picks), shape)]
    if reduction not in _REDUCTIONS:
        raise CannotRewrite(f"reduction={reduction} is not covered")
    over, pairwise = _REDUCTIONS[reduction]
    neutral = {"add": 0, "mul": 1}.get(reduction, rewriter.unsqueeze(data, 1))
    terms = op.Where(rewriter.unsqueeze(hits, 2), updates, neutral)
    totals = rewriter.add_with_axes(f"Reduce{over}", terms, [1], keepdims=0)
    return [reshape(rewriter.add(pairwise, data, totals), shape)]


@lowering(models="axis largest sorted")
def top_k(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """An element's place in the result is the number of those that come before it."""
    (x, k), op = operands(node, 2), Ops(rewriter)
    shape, (count,) = static_shape(rewriter, x), constant_ints(rewriter, k)
    axis = attribute(node, "axis", -1) % len(shape)
    block = max(_KEPT_SHARE * count, -(-shape[axis] // _MOST_BLOCKS))
    if math.prod(shape) * shape[axis] > _FEW_PAIRS and shape[axis] > block:
        return _top_k_of_blocks(node, rewriter, axis, count, block)
    _require_room(math.prod(shape) * shape[axis])
    own, others = rewriter.unsqueeze(x, axis), rewriter.unsqueeze(x, axis + 1)
    places, earlier = (
        rewriter.positions(shape[axis], at, len(shape) + 1) for at in (axis + 1, axis)
    )
    is_better = (op.Greater if attribute(node, "largest", 1) else op.Less)(others, own)
    is_before = op.Or(is_better, op.And(op.Equal(others, own), op.Less(earlier, places)))
    turns = op.ReduceSum(rewriter.cast(is_before, ir.DataType.INT64), [axis])
    is_next = op.Equal(turns, rewriter.positions(count, axis, len(shape) + 1))
    indices = rewriter.add_with_axes(
        "ReduceMax", op.Where(is_next, places, 0), [axis + 1], keepdims=0
    )
    return [op.GatherElements(x, indices, axis=axis), indices]


def _top_k_of_blocks(
    node: ir.Node, rewriter: Rewriter, axis: int, count: int, block: int
) -> Outputs:
    """The best of each block's best. The blocks stay in order, so ties break as before."""
    x, op = operands(node, 2)[0], Ops(rewriter)
    settings = attributes_of(node, "axis largest")

    def best(value: ir.Value, kept: int) -> Sequence[ir.Value]:
        inputs = [value, rewriter.constant([kept])]
        return rewriter.insert(rewriter.make_node("TopK", inputs, "TopK", 2, **settings)).outputs

    length, values, places = static_shape(rewriter, x)[axis], [], []
    for start in range(0, length, block):
        end = min(start + block, length)
        own, within = best(rewriter.slice(x, axis, start, end), min(count, end - start))
        values.append(own)
        places.append(op.Add(within, start))
    winners, chosen = best(op.Concat(*values, axis=axis), count)
    return [winners, op.GatherElements(op.Concat(*places, axis=axis), chosen, axis=axis)]


def takes_many_picks(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a TopK would pick many elements in turn: its k, or all if an output is unused."""
    if all(map(is_used, node.outputs)):
        picks = analysis.fact(node.inputs[-1]).ints or [0]
    else:
        picks = (analysis.fact(node.inputs[0]).static_shape or [0])[attribute(node, "axis", -1) :]
    return bool(picks) and picks[0] > _MOST_PICKS


def _require_room(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        raise CannotRewrite(f"it would take {pairs} comparisons, and the limit is {MOST_PAIRS}")
