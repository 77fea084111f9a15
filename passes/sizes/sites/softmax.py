"""The span of attention, which shows where a model's windows were read wrongly or were lost."""

from __future__ import annotations

from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.analyses.windows import Windows
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.attention import mask_new_steps


def _softmax(walk: Walk, op: Operation) -> None:
    mask_new_steps(walk, op)
    scores, windows = op.shape(0), walk.shared(Windows)
    if len(scores) < 3 or scores[-2] != scores[-1] or not windows.sizes:
        return
    span = walk.equations.origins.recall(scores[-1])
    size, is_static = walk.sample.at(span), isinstance(span, int)
    if is_static or (walk.is_frozen(span) and walk.equations.origins.counts_windows(span)):
        # Block and grid attention span equally many tokens, and their splits look alike.
        windows.spans.setdefault(size, set()).add(is_static)
        if len(windows.spans[size]) > 1:
            message = "one attention has a fixed window of this size, and another would grow"
            hint = "set the sizes of the Reshape that cuts the windows"
            walk.plan.refuse(op.node, "size-conflict", message, span, hint=hint)
        return
    sides = [walk.sample.at(factor) for factor in layout.factors_of(span)]
    if walk.is_frozen(span) and windows.has_lost_cut(sides):
        whole = Candidate(span, rules.WHOLE_MAP_ATTENTION)
        windowed = Candidate(size, rules.ONE_WINDOW, Standing.LOST, label=f"windows of {size}")
        walk.decide.pick(Slot(op.node, "baked-count", "span", span), [whole, windowed])


SITES: dict[str, Site] = {"Softmax": _softmax}
