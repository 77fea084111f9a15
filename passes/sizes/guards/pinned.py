"""Axes that an equation has made static. It proves that only if its other side is sure."""

from __future__ import annotations

from collections.abc import Collection

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.engine.decisions import Candidate, Decision, Slot
from onnx_mend.passes.sizes.engine.rivals import erased_choices
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.sites.upstream import is_margin


def doubt_pinned_axes(walk: Walk, layers: Collection[str]) -> None:
    """Weights are sure, unless a Reshape that has other readings lies on the way to them."""
    nodes = [choice.node for choice in erased_choices(walk)]
    for decision in walk.plan.decisions:
        cause = decision.forced_by
        is_unsure = cause is not None and cause.op_type not in layers and not decision.choice
        if (is_unsure or _moves_a_margin(walk, decision)) and _pins(walk, decision):
            nodes.append(decision.slot.node)
    frozen = [dims.symbol(name) for name in sorted(walk.problem.frozen)]
    pinned = Candidate(None, rules.PINNED_AXIS, doubts=(Doubt(rules.LOST_SIZE),))
    for node in dict.fromkeys(nodes):
        shape = list(walk.fact(node.outputs[0]).shape or ())
        walk.decide.pick(Slot(node, "baked-count", "output", shape, depends_on=frozen), [pinned])


def _moves_a_margin(walk: Walk, decision: Decision) -> bool:
    """`x[1:31]` of 32 is seldom a crop for the weights, which may be the first rows of a table."""
    node, axis, choice = decision.slot.node, decision.slot.axis, decision.choice
    if axis is None or not is_standard(node, "Pad", "Slice") or (choice and choice.is_vouched_for):
        return False
    before, after = (walk.fact(it).shape or () for it in (node.inputs[0], node.outputs[0]))
    if not walk.sample.covers(before[axis], after[axis]):
        return False
    size = walk.sample.at(before[axis])
    return is_margin(size - walk.sample.at(after[axis]), size) and decision.slot.literal > 0


def _pins(walk: Walk, decision: Decision) -> bool:
    node, axis = decision.slot.node, decision.slot.axis
    if axis is None or not is_standard(node, "Pad", "Resize", "Slice"):
        return False
    shapes = (walk.fact(it).shape or () for it in (node.inputs[0], node.outputs[0]))
    before, after = (shape[axis] if axis < len(shape) else 0 for shape in shapes)
    if not walk.is_frozen(before) or decision.forced_by is node:
        return False
    inputs = (it for it in walk.shapes(walk.model.graph.inputs) if len(it) > 1)
    batches = dims.symbols_of(*(it[0] for it in inputs)) - dims.symbols_of(before)
    return dims.symbols_of(after) <= batches
