"""A nearest resize that jax2onnx wrote as one Gather for each axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax
from onnx_mend.passes.sizes.sites.resize import decide_resized_side


def resize_by_gather(walk: Walk, op: Operation, axis: int) -> Sequence[Fact] | None:
    """The outputs, if the Gather is such a resize. Indexing in JAX leaves no bare constant."""
    node, own, indices = op.node, op.shape(0)[axis], op.node.inputs[1]
    tensor = constant_tensor(indices) if is_from_jax(walk.model) else None
    if tensor is None or len(tensor.shape) != 1 or tensor.size < 2:
        return None
    # The same float32 steps as in `rewrite`.
    step = np.float32(walk.sample.at(own)) * (1 / np.float32(tensor.size))
    rows = np.floor((np.arange(tensor.size, dtype=np.float32) + 0.5) * step)
    if not np.array_equal(tensor.numpy(), rows):
        return None
    slot = Slot(node, "baked-resize", "length of indices", tensor.size, axis, subject=indices)
    size = decide_resized_side(walk, slot, own)

    def rewrite(edit: Rewriter) -> None:
        # XLA multiplies by the inverse, which decides the row where a centre lies on an edge.
        real = ir.DataType.FLOAT
        inverse = edit.add("Reciprocal", edit.number(size, real))
        step = edit.add("Mul", edit.number(own, real), inverse)
        centres = edit.add("Add", edit.cast(edit.arange(size), real), edit.number(0.5, real))
        edit.set_input(node, 1, edit.cast(edit.add("Mul", centres, step), ir.DataType.INT64))

    listed = Slot(node, "baked-resize", "indices", "a list", subject=indices)
    walk.decide.equate(listed, size, f"the nearest of {own}")
    walk.plan.edit(node, rewrite, opset=9)
    return [Fact(op.inputs[0].dtype, replaced(op.shape(0), axis, size))]
