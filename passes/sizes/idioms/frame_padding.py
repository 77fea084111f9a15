"""Pads at the end of a signal that is cut into frames, such as `tf.signal.frame`'s `pad_end`."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.sequences import FRAME_EVERY_HOP, FULL_LAST_WINDOW
from onnx_mend.passes.sizes.analyses.kernels import frames_cut_by
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.sites.upstream import signed, stay


def _decide_back(
    walk: Walk, op: Operation, written: Sequence[Dim], axes: Sequence[int]
) -> list[Dim] | None:
    """The pads, if the only one is what the frames after it would have called for."""
    readers, padded = readers_of(op.node), [at for at, amount in enumerate(written) if amount]
    frames = frames_cut_by(readers[0]) if len(readers) == len(padded) == 1 else None
    if frames is None or padded[0] < len(axes) or walk.decide.is_set(op.node):
        return None
    place, axis = padded[0], axes[padded[0] - len(axes)]
    length, literal = op.shape(0)[axis], written[place]
    is_framed = attribute(readers[0], "axis", 0) % len(op.shape(0)) == axis
    if not is_framed or not walk.is_frozen(length) or not isinstance(literal, int):
        return None
    readings = [
        Candidate(frames.pad_for_every_hop(length), FRAME_EVERY_HOP),
        Candidate((frames.length - length) % frames.hop, FULL_LAST_WINDOW),
    ]
    fitting = [it for it in readings if walk.sample.at(it.value) == literal]
    if not fitting:
        return None
    slot = Slot(op.node, "baked-pad", f"pads[{place}]", literal, depends_on=[length])
    back = walk.decide.pick_size(slot, signed([*fitting, stay(literal)]))
    return [*written[:place], back, *written[place + 1 :]]


class FramePadding(Idiom):
    """A pad that completes the last frames of a signal."""

    pads = staticmethod(_decide_back)
