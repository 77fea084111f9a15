"""Reductions, normalisations and losses."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes import arithmetic
from onnx_mend.ir_utils.shapes.facts import INTEGER_RANGES, Element, Fact, array_of, fact_with
from onnx_mend.ir_utils.shapes.operation import Operation, normalise_axes, normalise_axis
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules.elementwise import like_input

RULES = ShapeRules()

_FOLDS: dict[str, Callable[[Operation, Element, Element], Element]] = {
    "ReduceMax": arithmetic.maximum,
    "ReduceMin": arithmetic.minimum,
    "ReduceProd": arithmetic.multiply,
    "ReduceSum": arithmetic.add,
}


@RULES.register(*_FOLDS, "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare")
@RULES.register("ReduceLogSum", "ReduceLogSumExp")
def _reduce(op: Operation) -> Fact:
    data, axes, keeps = op.inputs[0], op.int_list("axes", 1), op.attribute("keepdims", 1)
    if axes is None:
        rank = len(op.shape(0))
        if keeps:
            return Fact(data.dtype, tuple(1 if dim == 1 else op.fresh() for dim in op.shape(0)))
        return Fact(data.dtype, op.unknown_dims(rank - len(op.entries(1))))
    if not axes and op.attribute("noop_with_empty_axes"):
        return like_input(op)
    if not axes and not keeps and data.shape is None:
        return Fact(data.dtype, ())
    source = op.shape(0)
    reduced = sorted({normalise_axis(axis, len(source)) for axis in axes or range(len(source))})
    shape = reduced_shape(source, reduced, keeps)
    if not data.elements or op.node.op_type not in _FOLDS or data.dtype not in INTEGER_RANGES:
        return Fact(data.dtype, shape)
    return fact_with(data.dtype, shape, _folded(op, reduced))


@RULES.register("ArgMax", "ArgMin")
def _arg_extreme(op: Operation) -> Fact:
    shape = op.shape(0)
    reduced = reduced_shape(shape, [op.axis(len(shape))], op.attribute("keepdims", 1))
    return Fact(ir.DataType.INT64, reduced)


@RULES.register("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _layer_normalization(op: Operation) -> list[Fact]:
    data, scale = op.inputs[:2]
    # These two take the type of their output from the scale.
    dtype = data.dtype if op.node.op_type == "LayerNormalization" else scale.dtype
    if data.shape is None:
        return [Fact(dtype)]
    op.broadcast_into(data.shape, 1, 2)
    normalised = range(op.axis(len(data.shape), -1), len(data.shape))
    stash_type = ir.DataType(op.attribute("stash_type", 1))
    statistic = Fact(stash_type, reduced_shape(data.shape, normalised, keeps=True))
    return [Fact(dtype, data.shape), statistic, statistic]


@RULES.register("BatchNormalization", "InstanceNormalization")
def _channel_normalization(op: Operation) -> list[Fact]:
    shape = op.shape(0)
    if len(shape) < 2 or not op.attribute("spatial", 1):
        return [like_input(op)]
    channels = shape[1]
    for index in range(1, len(op.inputs)):
        (channels,) = op.match(index, channels)
    statistic = Fact(op.input(3).dtype, (channels,))
    return [Fact(op.inputs[0].dtype, (shape[0], channels, *shape[2:])), *[statistic] * 4]


@RULES.register("GroupNormalization")
def _group_normalization(op: Operation) -> Fact:
    if op.version >= 21:
        op.match(2, *op.match(1, op.shape(0)[1]))
    return like_input(op)


@RULES.register("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def _loss(op: Operation) -> list[Fact]:
    batch, classes, *rest = op.shape(0)
    labels = op.match(1, batch, *rest)
    op.match(2, classes)
    is_reduced = op.attribute("reduction", "mean") != "none"
    return [Fact(op.inputs[0].dtype, () if is_reduced else labels), like_input(op)]


def reduced_shape(shape: Sequence[Dim], axes: Sequence[int], keeps: bool) -> tuple[Dim, ...]:
    """The shape with these axes dropped, or kept as 1."""
    axes = normalise_axes(axes, len(shape))
    return tuple(1 if i in axes else dim for i, dim in enumerate(shape) if keeps or i not in axes)


def _folded(op: Operation, axes: Sequence[int]) -> Iterator[Element]:
    data, function = op.inputs[0], _FOLDS[op.node.op_type]

    def combine(first: Element, second: Element) -> Element:
        return arithmetic.fit(op, function(op, first, second), data.dtype)

    array = np.moveaxis(array_of(data), axes, range(-len(axes), 0))
    for index in np.ndindex(array.shape[: array.ndim - len(axes)]):
        yield functools.reduce(combine, array[(*index, ...)].flat)
