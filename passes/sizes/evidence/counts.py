"""A count that follows the values of the input, and that a tracer took for a fixed number."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.evidence.export_sizes import live_constraints

_SELECTING = ("Compress", "NonMaxSuppression", "NonZero", "Unique")


def baked_counts(analysis: ShapeAnalysis) -> Iterator[tuple[ir.Node, int, ir.Node]]:
    """Each Split that a loop such as `for box in kept:` left, its count, and what selects."""
    splits = [it for it in analysis.constraints if is_standard(it.node, "Split")]
    for need in live_constraints(analysis, splits):
        for length, count in ((need.left, need.right), (need.right, need.left)):
            if isinstance(count, int) and dims.symbol_name(length) and length in analysis.sources:
                selector = analysis.sources[length][0].producer()
                if selector is not None and is_standard(selector, *_SELECTING):
                    yield need.node, count, selector
