"""Many cuts or picks along a dynamic axis are the steps of a loop that was unrolled at one size."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.analyses.precision import uses_of
from onnx_mend.passes.sizes.analyses.siblings import sibling_cuts
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.sites.cuts import joint_at, known_entries, shifted_views
from onnx_mend.passes.sizes.sites.split import literal_cuts
from onnx_mend.passes.sizes.thresholds import MOST_CUTS


def _refuse(walk: Walk, op: Operation, what: str, length: Dim) -> None:
    walk.plan.refuse(op.node, "content-lost", f"{what}: a loop was unrolled at one size", length)


def _steps(walk: Walk, shape: Sequence[Dim], axis: int) -> Dim:
    """The axis's length. To read the whole of it as one window is no way round its loop."""
    whole = walk.equations.origins.unsplit(shape, axis)
    return whole if walk.sample.at(whole) == walk.sample.at(shape[axis]) else shape[axis]


def _slice(walk: Walk, op: Operation) -> None:
    shape, starts = op.shape(0), known_entries(op, "starts", 1)
    for axis, start in zip(op.int_list("axes", 3) or range(len(starts)), starts):
        length = _steps(walk, shape, axis)
        size = walk.sample.at(length)
        if walk.is_frozen(length) and isinstance(start, int) and start >= 0 and size > 1:
            cuts = sibling_cuts(walk, op.node, axis % len(shape))
            inner = {cut for cut in cuts if 0 < cut < size and joint_at(walk, length, cut) is None}
            is_many = len(inner) > MOST_CUTS or (size > 2 and len(inner) == size - 1)
            if is_many and shifted_views(walk, op.node, axis % len(shape)) is None:
                _refuse(walk, op, f"it is one of many slices along {length}", length)


def _split(walk: Walk, op: Operation) -> None:
    cuts, length = literal_cuts(walk, op) or [], op.shape(0)[op.axis(len(op.shape(0)))]
    is_joined = all(joint_at(walk, length, cut) is not None for cut in cuts)
    if not is_joined and (len(cuts) > MOST_CUTS or len(cuts) + 1 == walk.sample.at(length) > 2):
        _refuse(walk, op, f"it cuts {length} into {len(cuts) + 1} parts", length)


def _gather(walk: Walk, op: Operation) -> None:
    data, shape, indices = op.node.inputs[0], op.shape(0), op.inputs[1].ints
    axis = op.axis(len(shape))
    length = _steps(walk, shape, axis)
    if data is None or indices is None or len(indices) != 1 or not walk.is_frozen(length):
        return
    siblings = [
        walk.problem.as_written.fact(user.inputs[1]).ints or ()
        for user, index in uses_of(data)
        if is_standard(user, "Gather") and index == 0
        if user.attributes.get_int("axis", 0) % len(shape) == axis
    ]
    picks = {ints[0] for ints in siblings if len(ints) == 1 and ints[0] >= 0}
    if len(picks) > MOST_CUTS or len(picks) == walk.sample.at(length) > 1:
        _refuse(walk, op, f"it takes one of many steps along {length}", length)


GUARDS: dict[str, Callable[[Walk, Operation], None]] = {
    "Gather": _gather,
    "Slice": _slice,
    "Split": _split,
}
