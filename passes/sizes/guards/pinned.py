"""Axes that an equation has made static. It proves that only if its other side is sure."""

from __future__ import annotations

from collections.abc import Collection

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, optional_input
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.padding import OTHER_CROP, PAD_CROPS
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.engine.decisions import Decision, Slot
from onnx_mend.passes.sizes.engine.rivals import erased_choices
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.sites.ends import front_fills
from onnx_mend.passes.sizes.sites.upstream import is_margin


def doubt_pinned_axes(walk: Walk, layers: Collection[str]) -> None:
    """Weights are sure, unless a Reshape that has other readings lies on the way to them."""
    nodes = [choice.node for choice in erased_choices(walk)]
    for decision in list(walk.plan.decisions):
        if (lengths := _pinned_lengths(walk, decision)) is None:
            continue
        if decision.slot.node.op_type == "Pad":
            _doubt_a_cropping_pad(walk, decision.slot.node, *lengths)
        cause = decision.forced_by
        is_unsure = cause is not None and cause.op_type not in layers and not decision.choice
        if is_unsure or _moves_a_margin(walk, decision, *lengths):
            nodes.append(decision.slot.node)
    frozen = [dims.symbol(name) for name in sorted(walk.problem.frozen)]
    for node in dict.fromkeys(nodes):
        shape = list(walk.fact(node.outputs[0]).shape or ())
        slot = Slot(node, "baked-count", "output", shape, depends_on=frozen)
        walk.decide.keep(slot, rules.PINNED_AXIS, Doubt(rules.LOST_SIZE))


def _doubt_a_cropping_pad(walk: Walk, node: ir.Node, before: Dim, after: Dim) -> None:
    """Our pad crops a longer axis at the end that it fills. A Slice after it shows the source's."""
    cuts = (it for it in readers_of(node) if is_standard(it, "Slice"))
    starts = {start for it in cuts for start in walk.fact(optional_input(it, 1)).ints or ()}
    kept_end = -walk.sample.at(after) if after in walk.shared(front_fills) else 0
    if starts != {kept_end}:
        slot = Slot(node, "baked-pad", "a longer axis", "cropped", depends_on=[before])
        within = (Limit(before, "<=", after),)
        walk.decide.keep(slot, PAD_CROPS, Doubt(OTHER_CROP, within, is_as_likely=bool(starts)))


def _pinned_lengths(walk: Walk, decision: Decision) -> tuple[Dim, Dim] | None:
    """The axis before and after the node, if that takes it to a size that does not follow it."""
    node, axis = decision.slot.node, decision.slot.axis
    if axis is None or not is_standard(node, "Pad", "Resize", "Slice"):
        return None
    before, after = (walk.fact(it).shape for it in (node.inputs[0], node.outputs[0]))
    if not before or not after or decision.forced_by is node or not walk.is_frozen(before[axis]):
        return None
    batches = dims.symbols_of(*walk.batch_dims) - dims.symbols_of(before[axis])
    return (before[axis], after[axis]) if dims.symbols_of(after[axis]) <= batches else None


def _moves_a_margin(walk: Walk, decision: Decision, before: Dim, after: Dim) -> bool:
    """`x[1:31]` of 32 is seldom a crop for the weights, which may be the first rows of a table."""
    slot, is_assumed = decision.slot, decision.choice and decision.choice.is_vouched_for
    if is_assumed or slot.node.op_type == "Resize" or not walk.sample.covers(before, after):
        return False
    size, is_positive = walk.sample.at(before), isinstance(slot.literal, int) and slot.literal > 0
    return is_positive and is_margin(size - walk.sample.at(after), size)
