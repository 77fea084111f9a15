"""Finds the adaptive pools that dynamo spells out, where the cells do not divide the map.

It gathers every window, and then takes a mean, or masks and adds the taps one by one. No ONNX
operator equals that, so the nodes cannot be lifted. They are known by what they compute.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.evaluation.evaluator import evaluate_node
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, nodes_of, produced_by
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.generators.content import precision
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.lifting.at_sample import AtSample

_STEPS = ("Add", "Div", "Gather", "GatherND", "Mul", "ReduceMean", "Transpose", "Where")
_INDEX_RANK = 5  # the cells and the taps of two axes, and a pair of coordinates
_ROUNDINGS = 64


@dataclass(frozen=True)
class SpeltPool:
    """An average over the last two axes of a map, which the node `last` completes."""

    first: ir.Node
    """The Transpose that brings those axes to the front. Other nodes may read it too."""
    inner: tuple[ir.Node, ...]
    last: ir.Node
    cells: tuple[int, int]

    @property
    def source(self) -> ir.Value:
        """The map, which an edit further up may have replaced."""
        assert self.first.inputs[0] is not None
        return self.first.inputs[0]


def spelt_pools(analysis: ShapeAnalysis, sample: Mapping[str, int]) -> Iterator[SpeltPool]:
    """Those of the main graph, but for pools of a constant, which are folded tensors."""
    static: AtSample | None = None
    for gather in nodes_of(analysis.model.graph, "GatherND"):
        shape = analysis.fact(gather.inputs[1]).static_shape or ()
        first = produced_by(gather.inputs[0], "Transpose")
        if len(shape) != _INDEX_RANK or 0 in shape or first is None or first in analysis.malformed:
            continue
        static, cells = static or AtSample(analysis, sample), (shape[0], shape[2])
        if not _may_pool(static, first, cells):
            continue
        if (nodes := _until_pooled(static, first, gather, cells)) and _keep_to_themselves(nodes):
            yield SpeltPool(first, tuple(nodes[:-1]), nodes[-1], cells)


def _may_pool(static: AtSample, first: ir.Node, cells: tuple[int, int]) -> bool:
    """For cells that divide both sides, dynamo writes one AveragePool."""
    shape, dtype = static.shape(first.inputs[0]), static.fact(first.inputs[0]).dtype
    is_real = dtype is not None and dtype.is_floating_point()
    is_uneven = len(shape) > 1 and any(size % count for size, count in zip(shape[-2:], cells))
    return is_real and is_uneven and static.operand(first, 0) is None


def _until_pooled(
    static: AtSample, first: ir.Node, gather: ir.Node, cells: tuple[int, int]
) -> list[ir.Node]:
    """Runs one random map through the nodes from `gather` on, until one gives its adaptive pool."""
    *leading, height, width = static.shape(first.inputs[0])
    dtype, ones = static.fact(first.inputs[0]).dtype or ir.DataType.FLOAT, (1,) * len(leading)
    image = np.random.default_rng(0).normal(size=(*ones, height, width)).astype(dtype.numpy())
    expected = _averages(height, cells[0]) @ image @ _averages(width, cells[1]).T
    known: dict[ir.Value | None, Array] = {}
    moved = image.transpose(attribute(first, "perm"))
    nodes, opset = list[ir.Node](), static.model.opset_imports.get("", 1)
    for node in itertools.dropwhile(lambda it: it is not gather, gather.graph or ()):
        if node is not gather and known.keys().isdisjoint(node.inputs):
            continue
        inputs = [
            known[it] if it in known else static.operand(node, at)
            for at, it in enumerate(node.inputs)
        ]
        inputs[0] = moved if node is gather else inputs[0]
        outputs = evaluate_node(node, inputs, opset) if is_standard(node, *_STEPS) else None
        if outputs is None:
            break
        nodes.append(node)
        known[node.outputs[0]] = result = outputs[0]
        error = _ROUNDINGS * precision(image)
        is_shaped = static.shape(node.outputs[0]) == (*leading, *cells)
        if is_shaped and result.shape == expected.shape and np.allclose(result, expected, 0, error):
            return nodes
    return []


def _keep_to_themselves(nodes: Sequence[ir.Node]) -> bool:
    """Whether nothing else reads any but the last."""
    values, own = [it.outputs[0] for it in nodes[:-1]], set(nodes)
    return all(own.issuperset(it.consumers()) and not it.is_graph_output() for it in values)


def _averages(size: int, count: int) -> Array:
    """A row for each cell, with equal weights on the steps that it touches."""
    steps, cells = np.arange(size), np.arange(count)[:, None]
    touches = ((steps + 1) * count > cells * size) & (steps * count < (cells + 1) * size)
    return np.asarray(touches / touches.sum(1, keepdims=True))
