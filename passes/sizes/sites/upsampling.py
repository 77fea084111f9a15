"""A Tile or an Expand that repeats each step of an axis in place, as `UpSampling2D` does."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.passes.rules.sizes import OFFSET
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE


def without_squares(
    walk: Walk, slot: Slot, derived: Sequence[Candidate[Dim]]
) -> Sequence[Candidate[Dim]]:
    """An upsampling's factor is no share of its own map, whose side would then grow as an area."""
    if not derived or slot.literal >= SMALLEST_TELLING_SIZE or not _upsamples(walk, slot):
        return derived
    own = dims.symbols_of(*walk.fact(slot.node.inputs[0]).shape or ())
    return [it for it in derived if it.rule is OFFSET or not dims.symbols_of(it.value) <= own]


def _upsamples(walk: Walk, slot: Slot) -> bool:
    """Whether the next Reshape merges the repeats into the restored axis before them."""
    shape = walk.fact(slot.node.inputs[0]).shape or ()
    if not is_standard(slot.node, "Expand", "Tile") or slot.axis not in range(len(shape)):
        return False
    order, readers = list(range(len(shape))), readers_of(slot.node)
    while len(readers) == 1 and is_standard(readers[0], "Transpose"):
        moves = attribute(readers[0], "perm", range(len(order))[::-1])
        order, readers = [order[axis] for axis in moves], readers_of(readers[0])
    place = order.index(slot.axis or 0)
    if len(readers) != 1 or not is_standard(readers[0], "Reshape") or not place:
        return False
    side, target = shape[order[place - 1]], walk.problem.as_written.fact(readers[0].inputs[1]).ints
    is_merged = walk.sample.at(side) * slot.literal in (target or ())
    return shape[order[place]] == 1 and walk.is_frozen(side) and is_merged
