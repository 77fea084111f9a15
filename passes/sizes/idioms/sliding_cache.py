"""A decoder's cache that keeps its length: it drops as many old steps as it takes new ones."""

from __future__ import annotations

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.sequences import SLIDING_CACHE
from onnx_mend.passes.sizes.analyses.caches import caches
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom


class SlidingCache(Idiom):
    """The cut that drops the oldest steps."""

    def cuts(self, walk: Walk, slot: Slot, length: Dim) -> list[Candidate[Dim]]:
        """It is written from the front as the new steps, or from the end as the old ones."""
        cache = next((it for it in walk.shared(caches) if it.past + it.new == length), None)
        if (
            cache is None
            or slot.literal == -1
            or (slot.literal > 0 and slot.place.startswith("ends"))
        ):
            return []
        bound = cache.new if slot.literal > 0 else -cache.past
        return [Candidate(bound, SLIDING_CACHE)] * (walk.sample.at(bound) == slot.literal)
