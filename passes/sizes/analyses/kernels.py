"""The kernel of a convolution or a pool, the frames that a Gather cuts, and the pads for them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    constant_tensor,
    is_standard,
    optional_input,
    standard_nodes,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE

_WEIGHT = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
CONVOLUTIONS = tuple(_WEIGHT)
PADS_AS_INPUT = 11
"""The opset from which the amounts of a Pad can be computed at run time."""
_MOST_STEPS_TO_A_KERNEL = 3
_MOVING = ("Reshape", "Slice", "Transpose", "Unsqueeze")


@dataclass(frozen=True)
class Frames:
    """Runs of steps along a signal, one every `hop` steps from its start."""

    count: int
    length: int
    hop: int

    def indices(self) -> Array:
        """The steps of each frame."""
        return np.add.outer(self.hop * np.arange(self.count), np.arange(self.length))

    def pad_for_every_hop(self, samples: Dim) -> Dim:
        """The pad at the end with which a frame starts at every hop of the signal."""
        last_start = (dims.ceildiv(samples, self.hop) - 1) * self.hop
        return dims.maximum(last_start + self.length - samples, 0)


def frames_of(indices: Array | None) -> Frames | None:
    """The frames that these indices are, if there are several."""
    if indices is None or indices.ndim != 2 or len(indices) < 2 or not indices.size:
        return None
    frames = Frames(len(indices), indices.shape[1], int(indices[1, 0]))
    return frames if frames.hop > 0 and np.array_equal(indices, frames.indices()) else None


def frames_cut_by(node: ir.Node) -> Frames | None:
    """The frames of a Gather by constant indices."""
    tensor = constant_tensor(node.inputs[1]) if is_standard(node, "Gather") else None
    return None if tensor is None else frames_of(tensor.numpy())


def kernel_of(walk: Walk, node: ir.Node) -> Sequence[int]:
    """Empty if the node has none, or if it is not known."""
    if frames := frames_cut_by(node):
        return (frames.length,)
    return written_kernel(walk.problem.as_written, node)


def written_kernel(analysis: ShapeAnalysis, node: ir.Node) -> Sequence[int]:
    """That of a convolution or a pool, by its attribute or else by its weight."""
    kernel: Sequence[int] = attribute(node, "kernel_shape", ())
    if kernel or node.op_type not in _WEIGHT:
        return kernel
    weight = analysis.fact(node.inputs[_WEIGHT[node.op_type]])
    return (weight.static_shape or ())[2:]


def written_pads(analysis: ShapeAnalysis, pad: ir.Node) -> Sequence[int]:
    """The amounts of a Pad, which were an attribute before opset 11. Empty if unknown."""
    return analysis.fact(optional_input(pad, 1)).ints or attribute(pad, "pads", ())


def pads_of_kernels(walk: Walk, node: ir.Node) -> set[int]:
    """The pads that keep a length, or divide it by the stride, under the kernels that follow."""
    next_to_it = _readers_past(node, _MOVING)
    # As in SSIM, which blurs products of the padded images. That a pad of 0 fits them says nothing.
    farther = _readers_past(node, (*_MOVING, *ELEMENTWISE, "Concat"))
    found = _fitting_pads(walk, next_to_it) | _fitting_pads(walk, farther) - {0}
    if any(is_standard(user, "Gather") for user in next_to_it):  # an unfold, which a fold undoes
        found |= walk.shared(_fold_pads)
    return found


def _readers_past(node: ir.Node, skipped: Sequence[str]) -> set[ir.Node]:
    users = set(readers_of(node))
    for _ in range(_MOST_STEPS_TO_A_KERNEL):
        users = {
            it
            for user in users
            for it in (readers_of(user) if is_standard(user, *skipped) else [user])
        }
    return users


def _fitting_pads(walk: Walk, users: Iterable[ir.Node]) -> set[int]:
    found = set()
    for user in users:
        if is_standard(user, "STFT"):  # each frame is centred on its step
            found |= {size - size % 2 for size in _frame_length(walk, user)}
        dilation, stride = (max(attribute(user, name, [1])) for name in ("dilations", "strides"))
        own = attribute(user, "pads", ())
        for axis, size in enumerate(kernel := kernel_of(walk, user)):
            if any(own[axis :: len(kernel)]):  # it pads for itself
                continue
            reach = (size - 1) * dilation
            found |= {reach, reach + reach % 2, reach + 1 - stride} - ({0} if stride > 1 else set())
    return found


def _frame_length(walk: Walk, stft: ir.Node) -> Sequence[int]:
    window, length = (walk.problem.as_written.fact(optional_input(stft, at)) for at in (2, 3))
    return length.ints or window.static_shape or ()


def _fold_pads(walk: Walk) -> set[int]:
    pads = (attribute(it, "pads", [0]) for it in standard_nodes(walk.model.graph, ("Col2Im",)))
    return {2 * amount for amounts in pads for amount in amounts}
