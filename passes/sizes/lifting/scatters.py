"""Gives the indices of JAX's `x.at[...]` the shape of the block that they write.

jax2onnx computes them from literal ranges, as a flat list, and flattens the updates too.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, nodes_of
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.lifting.at_sample import AtSample


def shape_scatters(edit: Rewriter, static: AtSample) -> None:
    """Rewrites each ScatterND whose list of cells is a block, and depends on no data."""
    for node in nodes_of(edit.graph, "ScatterND"):
        cells, updates = static.operand(node, 1), node.inputs[2]
        if (
            cells is None
            or updates is None
            or cells.shape[1:] != (len(static.shape(node.inputs[0])),)
        ):
            continue
        lines = [list(dict.fromkeys(column.tolist())) for column in cells.T]
        shape = tuple(map(len, lines))
        if not cells.size or np.prod(shape) != len(cells):
            continue
        block = np.stack(np.meshgrid(*lines, indexing="ij"), -1)
        if np.array_equal(block.reshape(cells.shape), cells):
            updates = _unflattened(static, updates)
            if static.shape(updates) != shape:
                updates = edit.before(node).add("Reshape", updates, edit.constant(shape))
            edit.set_input(node, 1, edit.constant(block, np.int64))
            edit.set_input(node, 2, updates)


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
