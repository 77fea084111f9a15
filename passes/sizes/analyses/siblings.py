"""The Slices that read one tensor along one axis."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard, optional_input
from onnx_mend.passes.sizes.analyses.precision import uses_of
from onnx_mend.passes.sizes.engine.walk import Walk


def sibling_cuts(walk: Walk, node: ir.Node, axis: int) -> list[int]:
    """The literal bounds of all Slices of this node's input along the axis."""
    return [cut for span in sibling_spans(walk, node, axis) for cut in span]


def sibling_spans(walk: Walk, node: ir.Node, axis: int) -> list[tuple[int, int]]:
    """The same, as the start and the end of each Slice."""
    data, spans = node.inputs[0], []
    assert data is not None
    rank, written = walk.fact(data).rank or 1, walk.problem.as_written.fact
    for user, index in uses_of(data):
        if is_standard(user, "Slice") and index == 0:
            starts, ends, listed = (optional_input(user, at) for at in (1, 2, 3))
            axes = range(rank) if listed is None else written(listed).ints or ()
            bounds = zip(written(starts).ints or (), written(ends).ints or (), axes)
            spans += [(start, end) for start, end, a in bounds if a % rank == axis]
    return spans
