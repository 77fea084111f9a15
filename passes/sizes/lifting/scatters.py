"""Gives the indices of JAX's `x.at[...]` the shape of the block that they write.

jax2onnx computes them from literal ranges, as a flat list, and flattens the updates too.
"""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, nodes_of, produced_by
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
    while (node := produced_by(value, "Gather", "Reshape")) and (source := node.inputs[0]):
        if node.op_type == "Gather":
            rows, every = static.operand(node, 1), np.arange(math.prod(static.shape(source)[:1]))
            if rows is None or attribute(node, "axis", 0) or not np.array_equal(rows, every):
                break
        elif len(static.shape(value)) > 2:
            break
        value = source
    return value
