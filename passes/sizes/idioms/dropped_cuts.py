"""A cut that did nothing at the sample, and of which only its name or an idle Pad is left."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import standard_nodes
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sizes import DROPPED_CAP, DROPPED_CROP, IDLE_CUT, PAD_TO_WINDOW
from onnx_mend.passes.sizes.analyses.rounding import before_rounding_up
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.dropped_calls import inputs_after_dropped_cut
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.sites.upstream import upstream_dims


def _decide_dropped_cuts(walk: Walk) -> None:
    for node in walk.problem.live:
        cut = (it for it in inputs_after_dropped_cut(node) if not walk.is_constant(it))
        for length in dict.fromkeys(dim for shape in walk.shapes(cut) for dim in shape):
            is_known = walk.is_frozen(length) and walk.sample.covers(length)
            if is_known and not walk.sample.is_unit(length):
                _decide(walk, node, length)
    _decide_crops_of_idle_pads(walk)


def _decide_crops_of_idle_pads(walk: Walk) -> None:
    """Where windows are put together again, most sources crop off what they padded for them."""
    lengths: dict[Dim, Dim] = {}
    for decision in walk.plan.decisions:
        slot, chosen = decision.slot, decision.choice and decision.choice.chosen
        if chosen and chosen.rule is PAD_TO_WINDOW and slot.literal == 0 and slot.depends_on:
            length = walk.equations.resolve(slot.depends_on[0])
            lengths[length + walk.equations.resolve(chosen.value)] = length
    joins: dict[Dim, ir.Node] = {}
    for node in standard_nodes(walk.model.graph, ("Reshape", "Slice")) if lengths else ():
        before, after = (set(walk.fact(it).shape or ()) for it in (node.inputs[0], node.outputs[0]))
        if node.op_type == "Reshape":
            joins |= dict.fromkeys(lengths.keys() & after - before, node)
        else:
            joins = {padded: it for padded, it in joins.items() if padded not in before - after}
    for padded, node in sorted(joins.items(), key=str):
        doubt = Doubt(DROPPED_CROP, (Limit(padded, "==", lengths[padded]),))
        slot = Slot(node, "baked-slice", f"an axis of {padded}", "all of it", depends_on=[padded])
        walk.decide.keep(slot, IDLE_CUT, doubt, refuted=(DROPPED_CAP,))


def _decide(walk: Walk, node: ir.Node, length: Dim) -> None:
    """Sequences are cut to a maximum length, and any axis back to what it was rounded up from."""
    earlier = (dim for dim, _, _ in upstream_dims(walk, node))
    whole = before_rounding_up(walk, length, walk.sample.at(length), earlier)
    doubts = () if whole is None else (Doubt(DROPPED_CROP, (Limit(length, "==", whole),)),)
    refuted = () if walk.shared(context_of).is_sequence(length) else (DROPPED_CAP,)
    slot = Slot(node, "baked-slice", f"an index of {length}", "all of it", depends_on=[length])
    walk.decide.keep(slot, IDLE_CUT, *doubts, refuted=refuted)


class DroppedCuts(Idiom):
    """`x[:, :limit]` and `x[..., :width]`, where they took everything."""

    close = staticmethod(_decide_dropped_cuts)
