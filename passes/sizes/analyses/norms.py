"""Recognises a normalisation, as one operator or written out."""

from __future__ import annotations

import itertools
import math

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.passes.sizes.analyses.precision import producer_of, readers_of, source_of, uses_of
from onnx_mend.passes.sizes.engine.walk import Walk

_NORMS = (
    *("LayerNormalization", "LpNormalization", "MeanVarianceNormalization"),
    *("RMSNormalization", "SimplifiedLayerNormalization"),
)
_SUMS = ("ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare")
_NEARBY_VALUES = 20


def is_gain(walk: Walk, node: ir.Node) -> bool:
    """Whether the node is a Mul that alone reads a norm's result. A rotation reads it twice."""
    sources = map(producer_of, node.inputs) if is_standard(node, "Mul") else ()
    return any(it and readers_of(it) == [node] and _normalises(walk, it) for it in sources)


def _normalises(walk: Walk, node: ir.Node) -> bool:
    if node.op_type in _NORMS:
        return True
    if not is_standard(node, "Div", "Mul"):
        return False
    first, second = filter(None, node.inputs)
    for data, factor in ((first, second), (second, first)):
        shape = walk.fact(factor).static_shape
        if walk.is_constant(factor) and shape is not None and math.prod(shape) == 1:
            return is_gain(walk, node)
        if _measures(factor, data):
            return True
    return False


def _measures(factor: ir.Value, data: ir.Value) -> bool:
    """Whether the factor comes from a sum of the data's squares."""
    node = producer_of(factor)
    above = itertools.islice(upstream_values(node), _NEARBY_VALUES) if node else ()
    nearby = {node, *(value.producer() for value in above)}
    users = [user for user, _ in uses_of(source_of(data))]
    squares = (it for it in users if is_standard(it, "Pow") or len(set(it.inputs)) == 1)
    sums = [it for it in users if is_standard(it, "ReduceL2", "ReduceSumSquare")]
    sums += [it for square in squares for it in readers_of(square) if is_standard(it, *_SUMS)]
    return not nearby.isdisjoint(sums)
