"""Turns `tf.signal.frame` into one Gather from the signal.

TensorFlow crops the signal to whole blocks, splits it into them, and gathers each frame's blocks.
A block is the greatest common divisor of the frame and the hop.
"""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, nodes_of, produced_by
from onnx_mend.ir_utils.rewriting.editing import named_after
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.analyses.kernels import Frames, frames_of
from onnx_mend.passes.sizes.lifting.at_sample import AtSample


def gather_frames(edit: Rewriter, static: AtSample) -> None:
    """Rewrites each such Gather of blocks."""
    for node in nodes_of(edit.graph, "Gather"):
        blocks, frames = node.inputs[0], frames_of(static.operand(node, 1))
        split, shape = produced_by(blocks, "Reshape"), static.shape(blocks)
        if frames is None or split is None or not shape:
            continue
        axis = attribute(node, "axis", 0) % len(shape)
        if axis + 1 == len(shape) or math.gcd(frames.length, frames.hop) > 1:
            continue
        block = shape[axis + 1]
        cropped = (*shape[:axis], shape[axis] * block, *shape[axis + 2 :])
        signal = _uncropped(static, split, axis, block)
        if signal is None or static.shape(split.inputs[0]) != cropped:
            continue
        frames = Frames(frames.count, frames.length * block, frames.hop * block)
        if _is_whole_signal(frames, static.shape(signal)[axis]):
            indices = edit.constant(frames.indices(), np.int64)
            cut = edit.before(node).add("Gather", signal, indices, axis=axis)
            target = edit.constant(static.shape(node.outputs[0]))
            edit.replace_node(node, edit.add("Reshape", named_after(cut, node), target))


def _is_whole_signal(frames: Frames, samples: int) -> bool:
    """Whether they are all the frames that fit, and `pad_end` would have left a Pad."""
    fitting = (samples - frames.length) // frames.hop + 1
    return frames.count == fitting and frames.pad_for_every_hop(samples) != 0


def _uncropped(static: AtSample, split: ir.Node, axis: int, block: int) -> ir.Value | None:
    """The signal before the crop, which TFLite drops where it does nothing."""
    signal = split.inputs[0]
    if (crop := produced_by(signal, "Slice")) is None:
        return signal
    kept = [
        range(size // block * block if place == axis else size)
        for place, size in enumerate(static.shape(crop.inputs[0]))
    ]
    return crop.inputs[0] if static.ranges(crop) == kept else signal
