"""The kernel of a convolution or a pool, and the frames that a Gather cuts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.terms import Array

_WEIGHT = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
CONVOLUTIONS = tuple(_WEIGHT)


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
