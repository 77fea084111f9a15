"""onnxruntime's fused layer normalisations, as standard operators."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.lowering.base import Outputs, lowering, operands, statistics_type

_SKIP_EPSILON = 1e-12


def divide_by_rms(rewriter: Rewriter, x: ir.Value, axes: list[int], epsilon: float) -> ir.Value:
    """`x / sqrt(mean(x * x) + epsilon)`."""
    power = rewriter.add_with_axes("ReduceMean", rewriter.add("Mul", x, x), axes)
    root = rewriter.add("Sqrt", rewriter.plus(power, rewriter.number(epsilon, x)))
    return rewriter.add("Div", x, root)


def _rms_norm(
    rewriter: Rewriter, x: ir.Value, scale: ir.Value, axes: list[int], epsilon: float
) -> ir.Value:
    dtype = rewriter.dtype(scale)
    wide = rewriter.cast(x, statistics_type(dtype))
    normal = divide_by_rms(rewriter, wide, axes, epsilon)
    return rewriter.add("Mul", rewriter.cast(normal, dtype), scale)


@lowering(models="axis epsilon", only={"stash_type": 1})
def rms_norm(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, scale = operands(node, 2)
    axis = attribute(node, "axis", -1)
    axes = list(range(axis, 0 if axis < 0 else rewriter.rank(x)))
    return [_rms_norm(rewriter, x, scale, axes, attribute(node, "epsilon", 1e-5))]


@lowering(models="epsilon")
def skip_rms_norm(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, skip, scale, bias = operands(node, 4)
    total = rewriter.plus(x, skip, bias)
    normal = _rms_norm(rewriter, total, scale, [-1], attribute(node, "epsilon", _SKIP_EPSILON))
    return [normal, None, None, total]


def _layer_norm(node: ir.Node, rewriter: Rewriter, *inputs: ir.Value | None) -> ir.Value:
    epsilon = attribute(node, "epsilon", _SKIP_EPSILON)
    return rewriter.add("LayerNormalization", *filter(None, inputs), axis=-1, epsilon=epsilon)


@lowering(models="epsilon")
def skip_layer_norm(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, skip, scale, shift, bias = operands(node, 5)
    total = rewriter.plus(x, skip, bias)
    return [_layer_norm(node, rewriter, total, scale, shift), None, None, total]


@lowering(models="epsilon mask_index_type")
def embed(node: ir.Node, rewriter: Rewriter) -> Outputs:
    ids, segment_ids, words, positions, segments, scale, shift, mask, position_ids = operands(
        node, 9
    )
    batch, length = rewriter.dims(ids)
    total = rewriter.plus(
        rewriter.add("Gather", words, ids),
        rewriter.add("Gather", positions, position_ids or rewriter.arange(length)),
        segment_ids and rewriter.add("Gather", segments, segment_ids),
    )
    if mask is None:
        lengths = rewriter.builder.expand(rewriter.number(0, ids), [batch])
    else:
        lengths = rewriter.add_with_axes("ReduceSum", mask, [1], keepdims=0)
    return [_layer_norm(node, rewriter, total, scale, shift), lengths, total]
