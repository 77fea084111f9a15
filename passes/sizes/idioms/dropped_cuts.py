"""A cut that did nothing at the sample, and of which dynamo has left only the name."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sizes import DROPPED_CAP, DROPPED_CROP, IDLE_CUT
from onnx_mend.passes.sizes.analyses.rounding import before_rounding_up
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.dropped_calls import inputs_after_dropped_cut
from onnx_mend.passes.sizes.idiom import Idiom


def _decide_dropped_cuts(walk: Walk) -> None:
    for node in (it for it in walk.model.graph if it in walk.problem.live):
        cut = (it for it in inputs_after_dropped_cut(node) if not walk.is_constant(it))
        for length in dict.fromkeys(dim for shape in walk.shapes(cut) for dim in shape):
            is_known = walk.is_frozen(length) and walk.sample.covers(length)
            if is_known and not walk.sample.is_unit(length):
                _decide(walk, node, length)


def _decide(walk: Walk, node: ir.Node, length: Dim) -> None:
    """Sequences are cut to a maximum length, and any axis back to what it was rounded up from."""
    whole = before_rounding_up(walk, length, walk.sample.at(length))
    doubts = () if whole is None else (Doubt(DROPPED_CROP, (Limit(length, "==", whole),)),)
    refuted = () if walk.shared(context_of).is_sequence(length) else (DROPPED_CAP,)
    slot = Slot(node, "baked-slice", f"an index of {length}", "all of it", depends_on=[length])
    walk.decide.pick(slot, [Candidate(None, IDLE_CUT, doubts=doubts, refuted=refuted)])


class DroppedCuts(Idiom):
    """`x[:, :limit]` and `x[..., :width]`, where they took everything."""

    close = staticmethod(_decide_dropped_cuts)
