"""Constants that hold what the one traced run computed: masks, positions and caches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import (
    constant_tensor,
    is_standard,
    nodes_above,
    optional_input,
    standard_nodes,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.request import sample_flags
from onnx_mend.passes.rules.dynamic_exports import BLANK_ROWS, FIXED_MASK, SAME_AREA
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.evidence.parameters import is_parameter
from onnx_mend.passes.sizes.traced.suspicion import AS_STATIC, Suspicion

_MASK_RANK = 5  # batch, window, head, query, key


def baked_masks(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each Add of a mask for a fixed number of windows, where their number varies.

    `scores.view(-1, count, heads, n, n) + mask` runs at other sizes too, with the wrong masks.
    """
    for node in standard_nodes(analysis.model.graph, ("Add",)):
        for scores, mask in itertools.permutations(node.inputs, 2):
            shape, view = analysis.fact(mask).static_shape or (), scores and scores.producer()
            is_mask = len(shape) == _MASK_RANK and shape[1] > 1 and shape[-1] == shape[-2]
            if is_mask and view and is_standard(view, "Reshape"):
                merged = analysis.fact(view.inputs[0]).shape or ()
                windows = merged[0] if len(merged) == _MASK_RANK - 1 else 0
                names = dims.symbols_of(windows) & analysis.input_symbols.keys()
                if names and names - read_roles(analysis).batches:
                    message = f"it has masks for {shape[1]} windows of {windows} ({AS_STATIC})"
                    yield Suspicion(node, "folded-tensor", FIXED_MASK, message, [windows])


def baked_positions(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each table that was made for one grid, and is combined with a flattened map.

    It also fits an image that is turned by a right angle, and gives that the wrong positions.
    """
    for need in (it for it in analysis.constraints if it.kind == "broadcast"):
        cells, count = sorted((need.left, need.right), key=lambda it: isinstance(it, int))
        sides = dims.symbols_of(cells)
        if isinstance(count, int) and len(sides) > 1 and sides <= read_roles(analysis).sides:
            operands = filter(None, need.node.inputs)
            tables = (it for it in operands if count in (analysis.fact(it).shape or ()))
            if any(_is_made_for_a_grid(it, count) for it in tables):
                flags = sample_flags(sides)
                message = f"it has the positions of {count} cells (to restore them, give {flags})"
                found = Suspicion(need.node, "folded-tensor", SAME_AREA, message, [cells])
                yield replace(found, is_solved_with_a_sample=True)


def _is_made_for_a_grid(table: ir.Value, count: int) -> bool:
    """It is resized, or repeats its entries from row to row. A learned one does neither."""
    above = nodes_above(table)
    if any(is_standard(it, "Resize") for it in above):
        return True
    values = (table, *(it for node in above for it in node.inputs if it is not None))
    tensors = (constant_tensor(it) for it in values if not is_parameter(it))
    for array in (_entries(it) for it in tensors if it is not None and count in it.shape):
        if array is not None:
            cells = np.sort(np.moveaxis(array, array.shape.index(count), 0), axis=0)
            return 0 < int((cells[1:] != cells[:-1]).sum(0).max()) < count // 2
    return False


def filled_rows(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each cut of a table whose second half is 0, like a cache that one run has filled."""
    for node in standard_nodes(analysis.model.graph, ("Slice",)):
        table = constant_tensor(optional_input(node, 0))
        shape = analysis.fact(node.outputs[0]).shape or ()
        growing = [axis for axis, dim in enumerate(shape) if not isinstance(dim, int)]
        if table is None or len(growing) != 1 or not table.dtype.is_floating_point():
            continue
        (axis,), starts = growing, analysis.fact(optional_input(node, 1)).ints
        is_cut = starts is not None and not any(starts) and analysis.is_resolved(shape[axis])
        if is_cut and (count := _rows_before_zeros(table, axis)):
            filled = Limit(shape[axis], "<=", count, node.name)
            message = "it cuts a table to length, and most of the table's rows are 0"
            yield Suspicion(node, "folded-tensor", BLANK_ROWS, message, [shape[axis]], filled)


def _rows_before_zeros(table: ir.TensorProtocol, axis: int) -> int:
    """0 unless some of the first half is filled, and none of the second."""
    if (array := _entries(table)) is None:
        return 0
    rows = np.moveaxis(array, axis, 0)
    return 0 if rows[len(rows) // 2 :].any() else int(rows.nonzero()[0].max(initial=-1)) + 1


def _entries(table: ir.TensorProtocol) -> npt.NDArray[Any] | None:
    try:
        return table.numpy() if table.size else None
    except (OSError, ValueError):  # missing or short data is the loader's to report
        return None
