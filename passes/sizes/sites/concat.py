"""A Concat has no literal, but its output remembers the joints, where later cuts fall."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.origins import layout


def _concat(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    outputs = walk.general(op)
    shape = outputs[0].shape if outputs else None
    if shape is None or any(fact.shape is None for fact in op.inputs):
        return outputs
    axis = op.axis(len(shape))
    if isinstance(shape[axis], int):
        return outputs
    origins = walk.equations.origins
    pieces = [origins.recall(op.shape(index)[axis]) for index in range(len(op.inputs))]
    return [Fact(outputs[0].dtype, replaced(shape, axis, origins.remember(layout.join(pieces))))]


SITES: dict[str, Site] = {"Concat": _concat}
