"""Squeeze and Flatten, which a simplifier writes in the place of a Reshape."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, text_of
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.reshape import decide_target


def _squeeze(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """A Squeeze of a dim that was 1 merges it, and one without axes drops only true 1s."""
    node, shape, axes = op.node, op.shape(0), op.int_list("axes", 1)
    if axes is None or not walk.is_frozen(*shape):
        return None
    if axes:
        dropped = [axis % len(shape) for axis in axes]
        if not any(walk.sample.is_unit(shape[axis]) for axis in dropped):
            return None
        target = [walk.sample.at(dim) for axis, dim in enumerate(shape) if axis not in dropped]
        return decide_target(walk, op, shape, target, target)
    ones = [axis for axis, dim in enumerate(shape) if dim == 1]

    def apply(edit: Rewriter) -> None:
        value = node.inputs[0]
        assert value is not None
        edit.replace_node(node, edit.add_with_axes("Squeeze", value, ones) if ones else value)

    slot = Slot(node, "baked-squeeze", "axes", "all", depends_on=shape)
    walk.decide.pick(slot, [Candidate(ones, rules.SQUEEZE_ONES, label=text_of(ones))])
    walk.plan.edit(node, apply)
    return [Fact(op.inputs[0].dtype, tuple(dim for dim in shape if dim != 1))]


def _flatten(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    shape, axis, origins = op.shape(0), op.attribute("axis", 1), walk.equations.origins
    if op.inputs[0].static_shape is not None:
        return None
    halves = (layout.merge(map(origins.recall, half)) for half in (shape[:axis], shape[axis:]))
    return [Fact(op.inputs[0].dtype, tuple(map(origins.remember, halves)))]


SITES: dict[str, Site] = {"Flatten": _flatten, "Squeeze": _squeeze}
