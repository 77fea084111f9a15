"""Gives the indices of JAX's `x.at[...]` the shape of the block that they write.

jax2onnx computes them from literal ranges, as a flat list, and flattens the updates too.
"""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, nodes_of
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.generators.content import is_uniform
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.lifting.at_sample import AtSample


def shape_scatters(edit: Rewriter, static: AtSample) -> None:
    """Rewrites each ScatterND whose list of cells is a block, and depends on no data."""
    for node in nodes_of(edit.graph, "ScatterND"):
        cells, updates = static.operand(node, 1), node.inputs[2]
        rank = len(static.shape(node.inputs[0]))
        block = _as_block(cells) if cells is not None and cells.shape[1:] == (rank,) else None
        if block is None or updates is None:
            continue
        updates = _unflattened(static, updates)
        if static.shape(updates) != block.shape[:-1]:
            updates = edit.before(node).add("Reshape", updates, edit.constant(block.shape[:-1]))
        edit.set_input(node, 1, edit.constant(block, np.int64))
        edit.set_input(node, 2, updates)


def _as_block(cells: Array) -> Array | None:
    """The list with an axis for each coordinate, if it holds every combination of them."""
    counts = [len(np.unique(column)) for column in cells.T]
    if not cells.size or math.prod(counts) != len(cells):
        return None
    # A strided or listed axis comes first in the list, wherever it is in the data.
    moving = (axis for axis, count in enumerate(counts) if count > 1)
    slowest = iter(sorted(moving, key=lambda axis: np.count_nonzero(np.diff(cells[:, axis]))))
    order = [next(slowest) if count > 1 else axis for axis, count in enumerate(counts)]
    block = cells.reshape(*(counts[axis] for axis in order), len(order))
    is_block = all(
        is_uniform(block[..., axis], other)
        for place, axis in enumerate(order)
        for other in range(len(order))
        if other != place
    )
    return block if is_block else None


def _unflattened(static: AtSample, value: ir.Value) -> ir.Value:
    """The updates before they were flattened, and those that lie outside the data were dropped."""
    while (node := value.producer()) and node.inputs and (source := node.inputs[0]):
        rows = static.operand(node, 1) if is_standard(node, "Gather") else None
        keeps_all = rows is not None and not attribute(node, "axis", 0)
        keeps_all = keeps_all and np.array_equal(rows, np.arange(static.shape(source)[0]))
        if not keeps_all and not (is_standard(node, "Reshape") and len(static.shape(value)) <= 2):
            break
        value = source
    return value
