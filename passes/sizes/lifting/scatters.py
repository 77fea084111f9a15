"""Slice assignments, which exporters write as a ScatterND with a list of every cell."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, nodes_of, produced_by
from onnx_mend.ir_utils.rewriting.editing import named_after
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.generators.content import is_uniform
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.lifting.at_sample import AtSample

_PADDED = (np.float16, np.float32, np.float64, np.int32, np.int64)  # what onnxruntime's Pad takes


def shape_scatters(edit: Rewriter, static: AtSample) -> None:
    """Gives the flat indices and updates of JAX's `x.at[...]` the shape of their block."""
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


def baked_scatters(analysis: ShapeAnalysis) -> list[ir.Node]:
    """Those whose data and indices follow no run-time shape."""
    return [
        node
        for node in nodes_of(analysis.model.graph, "ScatterND")
        if all(analysis.fact(it).static_shape for it in node.inputs[:2])
    ]


def pad_blocks(edit: Rewriter, static: AtSample, scatters: Iterable[ir.Node]) -> None:
    """A block that is written into a tensor of one value is padded with that value."""
    for node in scatters:
        buffer, updates = static.operand(node, 0), node.inputs[2]
        if buffer is None or not buffer.size or (buffer != buffer.flat[0]).any():
            continue
        is_data = updates is not None and static.operand(node, 2) is None
        is_plain = attribute(node, "reduction", "none") == "none" and buffer.dtype in _PADDED
        cells = static.operand(node, 1) if is_data and is_plain else None
        fronts = None if cells is None else _corner(cells, buffer.ndim)
        if fronts is None or len(shape := static.shape(updates)) != buffer.ndim:
            continue
        backs = np.subtract(buffer.shape, shape) - fronts
        # What is written piece by piece gets its size from all the pieces.
        if _is_written_again(node.outputs[0]) and 2 * math.prod(shape) <= buffer.size:
            continue
        amounts, fill = edit.constant([*fronts, *backs], np.int64), buffer.flat[0]
        padded = edit.before(node).add("Pad", updates, amounts, edit.constant(fill, buffer.dtype))
        edit.replace_node(node, named_after(padded, node))


def _corner(cells: Array, rank: int) -> Array | None:
    """The first cell along each axis of the data, if the cells count up from it along theirs."""
    if not cells.size or cells.ndim - 1 != cells.shape[-1] or cells.min() < 0:
        return None
    first = cells.reshape(-1, cells.shape[-1])[0]
    is_block = np.array_equal(np.moveaxis(cells - first, -1, 0), np.indices(cells.shape[:-1]))
    return np.pad(first, (0, rank - len(first))) if is_block else None


def _is_written_again(value: ir.Value) -> bool:
    return any(
        (is_standard(user, "ScatterND") and index == 0)
        or (is_standard(user, "Transpose") and _is_written_again(user.outputs[0]))
        for user, index in value.uses()
    )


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
