"""A cut that takes one new token from all keys, where there are to be several new tokens."""

from __future__ import annotations

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.sequences import AFTER_CACHE
from onnx_mend.passes.sizes.analyses.caches import single_step
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom


class NewSteps(Idiom):
    """As in `mask.cumsum(1)[:, past:]`, which gives the new tokens their positions."""

    def cuts(self, walk: Walk, slot: Slot, length: Dim) -> list[Candidate[Dim]]:
        """It is written from the front as the old steps, or from the end as the new ones."""
        cache = single_step(walk)
        if cache is None or length != cache.past + cache.new or not slot.place.startswith("starts"):
            return []
        start = cache.past if slot.literal > 0 else -cache.new
        return [Candidate(start, AFTER_CACHE)] * (walk.sample.at(start) == slot.literal)
