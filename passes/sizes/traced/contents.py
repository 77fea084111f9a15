"""Constants that hold what the one traced run computed: the masks of windows, and caches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import (
    constant_tensor,
    is_standard,
    optional_input,
    standard_nodes,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.rules.dynamic_exports import BLANK_ROWS, FIXED_MASK
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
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
    try:
        rows = np.moveaxis(table.numpy(), axis, 0)
    except (OSError, ValueError):  # missing or short data is the loader's to report
        return 0
    return 0 if rows[len(rows) // 2 :].any() else int(rows.nonzero()[0].max(initial=-1)) + 1
