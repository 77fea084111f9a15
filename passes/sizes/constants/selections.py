"""A table that is read at the cells which a TopK, an ArgMax or a NonZero has picked."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.sizes.constants.choosing import input_of
from onnx_mend.passes.sizes.constants.folded import open_constant
from onnx_mend.passes.sizes.engine.walk import Walk


def open_selected_table(walk: Walk, node: ir.Node, axes: Sequence[int]) -> Fact | None:
    """The table's new fact, if these axes of it have a row for each cell that can be picked."""
    table, indices = node.inputs[:2]
    if table is None or indices is None or walk.is_constant(indices):
        return None
    shape = walk.fact(table).static_shape
    if shape is None or not walk.is_constant(table):
        return None
    lengths = [length for length in _picked_among(walk, indices) if walk.is_frozen(length)]
    rows: dict[int, Dim] = {}
    for axis in (axis for axis in axes if shape[axis] > 1):
        found = (row for length in lengths if (row := _rows_of(walk, length, shape[axis])))
        if row := min(found, key=lambda row: row in rows.values(), default=None):
            rows[axis] = row
    if not rows:
        return None
    if node.op_type.endswith("Elements"):  # along its other axes, it is as large as the indices
        for axis, (size, dim) in enumerate(zip(shape, walk.fact(indices).shape or ())):
            if axis not in axes and walk.is_frozen(dim) and walk.sample.at(dim) == size > 1:
                rows[axis] = dim
    opened = open_constant(walk, node, 0, table, list(rows), input_of(node, 0))
    for axis, row in rows.items():
        walk.require_equal((opened.shape or ())[axis], row, node)
    return opened


def _rows_of(walk: Walk, length: Dim, count: int) -> Dim | None:
    """Scores may be flattened with their classes, and an index is then divided by those."""
    size = walk.sample.at(length) if walk.sample.covers(length) else 0
    return dims.divide_exactly(length, size // count) if size and size % count == 0 else None


def _picked_among(walk: Walk, indices: ir.Value) -> Iterator[Dim]:
    """The axes that the indices point into, through the integer nodes above them."""
    queue, seen = deque([indices]), {indices}
    while queue:
        node = queue.popleft().producer()
        if node is None or is_standard(node, "Shape", "Size") or not node.inputs:
            continue
        shape = walk.fact(node.inputs[0]).shape or ()
        if is_standard(node, "ArgMax", "ArgMin", "TopK") and shape:
            yield shape[node.attributes.get_int("axis", -1 if node.op_type == "TopK" else 0)]
        elif is_standard(node, "NonZero"):
            yield from shape
        elif is_standard(node, "NonMaxSuppression"):
            yield from shape[1:2]
        else:
            # A Gather passes on its data, and a float may be an index on its way through a Div.
            is_lookup = is_standard(node, "Gather", "GatherElements", "GatherND")
            for value in filter(None, node.inputs[:1] if is_lookup else node.inputs):
                dtype = walk.fact(value).dtype
                is_index = is_standard(node, "Cast", "Div", "Floor") or (
                    dtype and dtype.is_integer()
                )
                if is_index and value not in seen:
                    seen.add(value)
                    queue.append(value)
