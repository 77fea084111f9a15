"""What a dynamic export has kept of the one run that was traced: a count, a mask or a cache."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    constant_tensor,
    is_standard,
    optional_input,
    standard_nodes,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.evidence.export_sizes import live_constraints

_SELECTING = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
_MASK_RANK = 5  # batch, window, head, query, key


def baked_counts(analysis: ShapeAnalysis) -> Iterator[tuple[ir.Node, int, ir.Node]]:
    """Each Split that a loop such as `for box in kept:` left, its count, and what selects."""
    splits = [it for it in analysis.constraints if is_standard(it.node, "Split")]
    for need in live_constraints(analysis, splits):
        for length, count in ((need.left, need.right), (need.right, need.left)):
            if isinstance(count, int) and dims.symbol_name(length) and length in analysis.sources:
                selector = analysis.sources[length][0].producer()
                if selector is not None and is_standard(selector, *_SELECTING):
                    yield need.node, count, selector


def baked_masks(analysis: ShapeAnalysis) -> Iterator[tuple[ir.Node, int, Dim]]:
    """Each Add of a mask for a fixed number of windows, that number, and how many there are.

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
                    yield node, shape[1], windows


def filled_rows(analysis: ShapeAnalysis) -> Iterator[Limit]:
    """The end of each cache that is cut to length, and that the traced run filled only so far."""
    for node in standard_nodes(analysis.model.graph, ("Slice",)):
        table = constant_tensor(optional_input(node, 0))
        shape = analysis.fact(node.outputs[0]).shape or ()
        growing = [axis for axis, dim in enumerate(shape) if not isinstance(dim, int)]
        if table is None or len(growing) != 1 or not table.dtype.is_floating_point():
            continue
        (axis,), starts = growing, analysis.fact(optional_input(node, 1)).ints
        if starts is not None and not any(starts) and analysis.is_resolved(shape[axis]):
            rows = np.moveaxis(table.numpy(), axis, 0)
            if len(rows) > 1 and not rows[len(rows) // 2 :].any() and rows.any():
                yield Limit(shape[axis], "<=", int(rows.nonzero()[0].max()) + 1, node.name)
