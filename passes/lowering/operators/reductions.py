"""Reductions, running totals and normalisations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    constant_ints,
    is_dynamic,
    is_float,
    lowering,
    made_by,
    operands,
    result_dims,
    statistics_type,
)
from onnx_mend.passes.lowering.formulas import formula
from onnx_mend.passes.lowering.loops.building import add_loop

_ATTRIBUTES = "axes keepdims noop_with_empty_axes"


def _axes(node: ir.Node, rewriter: Rewriter) -> list[int]:
    x, given = operands(node, 2)
    rank = rewriter.rank(x)
    axes = constant_ints(rewriter, given) if given else attribute(node, "axes", ())
    if not axes and not attribute(node, "noop_with_empty_axes"):
        return list(range(rank))
    return sorted({axis % rank for axis in axes})


def _reduce(rewriter: Rewriter, how: str, x: ir.Value, axes: Sequence[int]) -> ir.Value:
    return rewriter.add_with_axes(f"Reduce{how}", x, axes) if axes else x


def _finish(node: ir.Node, rewriter: Rewriter, kept: ir.Value, axes: Sequence[int]) -> Outputs:
    """From a result that has kept its dims, in any type."""
    if axes and not attribute(node, "keepdims", 1):
        kept = rewriter.add_with_axes("Squeeze", kept, axes)
    return [rewriter.cast(kept, rewriter.dtype(operands(node, 2)[0]))]


@lowering(models=_ATTRIBUTES)
def log_sum_exp(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, axes = operands(node, 2)[0], _axes(node, rewriter)
    x = rewriter.cast(x, statistics_type(rewriter.dtype(x)))
    if axes:
        highest = _reduce(rewriter, "Max", x, axes)
        x = formula(rewriter, "reductions.log_sum_exp", x, highest, rewriter.constant(axes))
    return _finish(node, rewriter, x, axes)


def _for_sums(rewriter: Rewriter, x: ir.Value) -> ir.Value:
    dtype = rewriter.dtype(x)
    return rewriter.cast(x, ir.DataType.INT64 if dtype.is_integer() else statistics_type(dtype))


def may_have_no_terms(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the length of a reduced axis is 0 or depends on data, as in an EmbeddingBag."""
    source, kept = (analysis.fact(it).shape or () for it in (node.inputs[0], node.outputs[0]))
    return any(dim not in kept and (dim == 0 or not analysis.is_resolved(dim)) for dim in source)


@lowering(models=_ATTRIBUTES)
def mean_by_sum(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """The mean of no terms is 0, as in onnxruntime."""
    x, axes = operands(node, 2)[0], _axes(node, rewriter)
    count = dims.product([rewriter.dims(x)[axis] for axis in axes])
    total = _reduce(rewriter, "Sum", _for_sums(rewriter, x), axes)
    return _finish(node, rewriter, Ops(rewriter).Div(total, dims.maximum(count, 1)), axes)


def keeps_its_shape(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    shape = analysis.fact(node.inputs[0]).static_shape
    return shape is not None and shape == analysis.fact(node.outputs[0]).static_shape


@lowering(models=_ATTRIBUTES)
def function_of_a_sum(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """A ReduceL2 or a ReduceLogSum."""
    x, axes, op = operands(node, 2)[0], _axes(node, rewriter), Ops(rewriter)
    x, is_norm = _for_sums(rewriter, x), node.op_type == "ReduceL2"
    total = _reduce(rewriter, "Sum", op.Mul(x, x) if is_norm else x, axes)
    total = rewriter.cast(total, statistics_type(rewriter.dtype(total)))
    return _finish(node, rewriter, rewriter.add("Sqrt" if is_norm else "Log", total), axes)


@lowering(models=_ATTRIBUTES)
def product(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, axes = operands(node, 2)[0], _axes(node, rewriter)
    for axis in axes:
        length = rewriter.dims(x)[axis]
        running = _running(node, rewriter, Ops(rewriter).Mul, _after_a_one(rewriter, x, axis), axis)
        x = Ops(rewriter).Gather(running, [length], axis=axis)
    return _finish(node, rewriter, x, axes)


def has_many_other_axes(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the tensor is dynamic, and has three axes or more beside the node's own."""
    return (analysis.fact(node.inputs[0]).rank or 0) > 3 and is_dynamic(node, analysis)


@lowering(models="exclusive reverse")
def cumulative_sum(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, given = operands(node, 2)
    merged = _in_three_axes(rewriter, x, constant_ints(rewriter, given)[0])
    totals = rewriter.add(
        "CumSum", merged, rewriter.number(1, ir.DataType.INT64), **node.attributes
    )
    return [rewriter.builder.reshape(totals, rewriter.dims(x))]


def excludes_a_float(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return bool(attribute(node, "exclusive")) and is_float(node, analysis)


@lowering(models="exclusive reverse")
def sum_of_shifted(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """An exclusive CumSum as the inclusive one of terms that have moved on by one place."""
    (x, given), op, back = operands(node, 2), Ops(rewriter), attribute(node, "reverse", 0)
    rank = rewriter.rank(x)
    axis = constant_ints(rewriter, given)[0] % rank
    padded = op.Pad(x, [int(at == axis + back * rank) for at in range(2 * rank)])
    shifted = rewriter.slice(padded, axis, back, rewriter.dims(x)[axis] + back)
    return [op.CumSum(shifted, given, reverse=back)]


def _in_three_axes(rewriter: Rewriter, x: ir.Value, axis: int) -> ir.Value:
    """The tensor with the axes before this one merged, and those after it."""
    shape, axis = rewriter.dims(x), axis % rewriter.rank(x)
    three = [dims.product(shape[:axis]), shape[axis], dims.product(shape[axis + 1 :])]
    return rewriter.builder.reshape(x, three)


@lowering(models="exclusive reverse")
def cumulative_product(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, given = operands(node, 2)
    op, axis = Ops(rewriter), constant_ints(rewriter, given)[0] % rewriter.rank(x)
    length = rewriter.dims(x)[axis]

    def in_order(value: ir.Value) -> ir.Value:
        if not attribute(node, "reverse"):
            return value
        return op.Gather(value, op.Sub(length - 1, rewriter.arange(length)), axis=axis)

    x = in_order(x)
    if attribute(node, "exclusive"):
        x = rewriter.slice(_after_a_one(rewriter, x, axis), axis, 0, length)
    return [in_order(_running(node, rewriter, Ops(rewriter).Mul, x, axis))]


def _after_a_one(rewriter: Rewriter, x: ir.Value, axis: int) -> ir.Value:
    return Ops(rewriter).Pad(x, [int(at == axis) for at in range(2 * rewriter.rank(x))], 1)


@lowering(models="axis")
def log_cumulative_sum_exp(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), log_add = (
        operands(node, 1),
        functools.partial(formula, rewriter, "reductions.log_add_exp"),
    )
    dtype, axis = rewriter.dtype(x), attribute(node, "axis", 0) % rewriter.rank(x)
    wide = rewriter.cast(x, statistics_type(dtype))
    return [rewriter.cast(_running(node, rewriter, log_add, wide, axis), dtype)]


def _running(
    node: ir.Node, rewriter: Rewriter, combine: Callable[..., ir.Value], x: ir.Value, axis: int
) -> ir.Value:
    """Combines each element with all before it. Each round doubles how far back that reaches."""
    op, length = Ops(rewriter), rewriter.dims(x)[axis]
    places, later_axes = rewriter.arange(length), range(1, rewriter.rank(x) - axis)

    def double(totals: ir.Value, reach: ir.Value) -> list[ir.Value]:
        earlier = op.Gather(totals, op.Max(op.Sub(places, reach), 0), axis=axis)
        has_earlier = rewriter.unsqueeze(op.GreaterOrEqual(places, reach), *later_axes)
        return [op.Where(has_earlier, combine(totals, earlier), totals), op.Mul(reach, 2)]

    state = [x, rewriter.constant([1])]
    if isinstance(length, int):
        for _ in range(max(length - 1, 0).bit_length()):
            state = double(*state)
        return state[0]
    powers = [2**bit for bit in range(40)]
    rounds = op.ReduceSum(
        rewriter.cast(op.Less(rewriter.constant(powers), length), ir.DataType.INT64), keepdims=0
    )
    return add_loop(rewriter, node, rounds, state, lambda _, *state: double(*state))[0]


def takes_the_last_of_a_dynamic_axis(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return bool(attribute(node, "select_last_index")) and is_dynamic(node, analysis)


@lowering(models="axis keepdims select_last_index")
def last_extreme(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    axis, keepdims = attribute(node, "axis", 0) % rewriter.rank(x), attribute(node, "keepdims", 1)
    length = rewriter.dims(x)[axis]
    backwards = op.Gather(x, op.Sub(length - 1, rewriter.arange(length)), axis=axis)
    return [op.Sub(length - 1, rewriter.add(node.op_type, backwards, axis=axis, keepdims=keepdims))]


@lowering(models="axis keepdims select_last_index")
def search_in_three_axes(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), axis = operands(node, 1), attribute(node, "axis", -1 if node.op_type == "Hardmax" else 0)
    merged = _in_three_axes(rewriter, x, axis)
    found = rewriter.add(node.op_type, merged, **{**node.attributes, "axis": 1})
    return [rewriter.builder.reshape(found, result_dims(node, rewriter))]


def may_stay_infinite(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether all the terms of a ReduceMax can be -inf, or those of a ReduceMin inf."""
    x = operands(node, 2)[0]
    if cast := made_by(x, "Cast"):
        return is_float(node, analysis) and is_float(cast, analysis)
    bound = made_by(x, node.op_type.removeprefix("Reduce"))
    bounds = filter(None, map(constant_tensor, bound.inputs if bound else ()))
    return is_float(node, analysis) and not any(np.isfinite(it.numpy()).all() for it in bounds)


@lowering(models=_ATTRIBUTES)
def extreme_or_infinity(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """A ReduceMax that is -inf where all its terms are, or a ReduceMin that is inf."""
    (x, axes), op = operands(node, 2), Ops(rewriter)
    sign = -1 if node.op_type == "ReduceMax" else 1

    def reduced(op_type: str, terms: ir.Value) -> ir.Value:
        return rewriter.add(op_type, terms, *filter(None, [axes]), **node.attributes)

    moves = rewriter.cast(op.Not(op.Equal(x, sign * math.inf)), ir.DataType.FLOAT)
    largest = rewriter.number(sign * float(rewriter.dtype(x).max), x)
    extreme = reduced(node.op_type, rewriter.add(node.op_type.removeprefix("Reduce"), x, largest))
    return [op.Where(op.Greater(reduced("ReduceMax", moves), 0), extreme, sign * math.inf)]


@lowering(models="axis p")
def normalize(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op, axis = operands(node, 1), Ops(rewriter), attribute(node, "axis", -1)
    wide = rewriter.cast(x, statistics_type(rewriter.dtype(x)))
    if attribute(node, "p", 2) == 1:
        norm = op.ReduceSum(op.Abs(wide), [axis])
    else:
        norm = op.Sqrt(op.ReduceSum(op.Mul(wide, wide), [axis]))
    return [
        rewriter.cast(formula(rewriter, "reductions.normalized", wide, norm), rewriter.dtype(x))
    ]


@lowering(models="alpha beta bias size")
def local_response(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op, size = operands(node, 1), Ops(rewriter), attribute(node, "size")
    channels, reach = rewriter.dims(x)[1], (size - 1) // 2
    places = op.Add(rewriter.positions(channels, 0, 2), list(range(-reach, size - reach)))
    sources = op.Min(op.Max(places, 0), channels - 1)
    is_inside = rewriter.unsqueeze(op.Equal(places, sources), *range(2, rewriter.rank(x)))
    near = op.Where(is_inside, op.Gather(op.Mul(x, x), sources, axis=1), 0)
    power = op.Mul(op.ReduceSum(near, [2], keepdims=0), attribute(node, "alpha", 1e-4) / size)
    damping = op.Pow(op.Add(power, attribute(node, "bias", 1.0)), attribute(node, "beta", 0.75))
    return [op.Div(x, damping)]


@lowering(models="axis")
def hardmax(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    axis = attribute(node, "axis", -1) % rewriter.rank(x)
    places = rewriter.positions(rewriter.dims(x)[axis], axis, rewriter.rank(x))
    return [rewriter.cast(op.Equal(places, op.ArgMax(x, axis=axis)), rewriter.dtype(x))]


@lowering(models="axis keepdims select_last_index")
def least_integer(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """An ArgMin as the ArgMax of -1 - x, which cannot overflow."""
    return [rewriter.add("ArgMax", Ops(rewriter).Sub(-1, *operands(node, 1)), **node.attributes)]
