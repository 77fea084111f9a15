"""Finds the adaptive pools that dynamo spells out, where the cells do not divide the map.

It gathers every window, and then takes a mean, or masks and adds the taps one by one. No ONNX
operator equals that, so the nodes cannot be lifted. They are known by what they compute.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.evaluation.evaluator import evaluate_node
from onnx_mend.ir_utils.graph.nodes import is_standard, produced_by, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.generators.content import precision
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.lifting.at_sample import AtSample

_INNER = ("Add", "Gather", "Transpose", "Where")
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
    """Those of the main graph."""
    static: AtSample | None = None
    for gather in standard_nodes(analysis.model.graph, ("GatherND",)):
        shape = analysis.fact(gather.inputs[1]).static_shape or ()
        moved = produced_by(gather.inputs[0], "Transpose")
        if len(shape) == _INDEX_RANK and moved and moved.inputs[0]:
            static = static or AtSample(analysis, sample)
            inner, (last, *others) = _spread_from(gather)
            pool = SpeltPool(moved, inner, last or gather, (shape[0], shape[2]))
            if not others and is_standard(last, "Div", "ReduceMean") and _pools(static, pool):
                yield pool


def _spread_from(gather: ir.Node) -> tuple[tuple[ir.Node, ...], list[ir.Node | None]]:
    """The nodes that move and add the taps, and what reads those. None is the model's caller."""
    inner, readers = {gather: None}, dict[ir.Node | None, None]()
    pending = [gather]
    while pending:
        value = pending.pop().outputs[0]
        if value.is_graph_output():
            readers[None] = None
        for user in (it for it in value.consumers() if it not in inner):
            if is_standard(user, *_INNER):
                inner[user] = None
                pending.append(user)
            else:
                readers[user] = None
    return tuple(it for it in gather.graph or () if it in inner), [*readers] or [None]


def _pools(static: AtSample, pool: SpeltPool) -> bool:
    """Whether the nodes give the adaptive pool of one random map."""
    shape, dtype = static.shape(pool.source), static.fact(pool.source).dtype
    if len(shape) < 2 or dtype is None or not dtype.is_floating_point():
        return False
    if static.operand(pool.first, 0) is not None:
        return False  # a table that is pooled is a folded tensor
    if not any(size % count for size, count in zip(shape[-2:], pool.cells)):
        return False  # a pool of a fixed kernel gives that too, and dynamo writes one node for it
    image = np.random.default_rng(0).normal(size=shape[-2:]).astype(dtype.numpy())
    known: dict[ir.Value | None, Array] = {pool.source: image[(None,) * (len(shape) - 2)]}
    for node in (pool.first, *pool.inner, pool.last):
        inputs = [
            known[value] if value in known else static.operand(node, index)
            for index, value in enumerate(node.inputs)
        ]
        outputs = evaluate_node(node, inputs, static.model.opset_imports.get("", 1))
        if outputs is None:
            return False
        known[node.outputs[0]] = outputs[0]
    rows, columns = map(_averages, image.shape, pool.cells)
    expected, actual = rows @ image @ columns.T, known[pool.last.outputs[0]]
    is_alike = actual.shape == (1,) * (len(shape) - 2) + pool.cells
    return is_alike and np.allclose(actual, expected, 0, _ROUNDINGS * precision(image))


def _averages(size: int, count: int) -> Array:
    """A row for each cell, with equal weights on the steps that it touches."""
    steps, cells = np.arange(size), np.arange(count)[:, None]
    touches = ((steps + 1) * count > cells * size) & (steps * count < (cells + 1) * size)
    return np.asarray(touches / touches.sum(1, keepdims=True))
