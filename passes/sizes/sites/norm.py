"""A norm without weights, for which exporters write ones and zeros of the sample's size."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.constants.choosing import input_of
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.constants.folded import open_constant
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.generators.content import is_uniform


def _norm(walk: Walk, op: Operation) -> Sequence[Fact]:
    node, shape, opened = op.node, op.shape(0), {}
    for index, value in enumerate(node.inputs[1:], 1):
        own = op.inputs[index].static_shape or ()
        pairs = enumerate(zip(own, shape[len(shape) - len(own) :]))
        axes = [axis for axis, (size, dim) in pairs if size > 1 and walk.is_suspect(dim)]
        if value is None or not axes or not walk.is_constant(value):
            continue
        array = walk.shared(contents_of).of(value)
        if array is not None and all(is_uniform(array, axis) for axis in axes):
            opened[index] = open_constant(walk, node, index, value, axes, input_of(node, index))
    return walk.general(op, opened)


SITES: dict[str, Site] = dict.fromkeys(("LayerNormalization", "RMSNormalization"), _norm)
