"""A length that was 1 at export, along which the file can show nothing."""

from __future__ import annotations

from onnx_mend.ir_utils import dims
from onnx_mend.passes.batching.held import is_extent_name
from onnx_mend.passes.rules.sequences import UNIT_LENGTH
from onnx_mend.passes.sizes.analyses.caches import caches
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom


def _decide_unit_lengths(walk: Walk) -> None:
    """Behind a cache, the old steps show the positions and the mask, and other idioms read them."""
    stepped = dims.symbols_of(*(dim for it in walk.shared(caches) for dim in (it.past, it.new)))
    for name in sorted(walk.problem.frozen - stepped):
        length = dims.symbol(name)
        is_batch = length in walk.first_dims and not is_extent_name(name)
        if is_batch or not walk.sample.is_unit(length):
            continue
        inputs = (it for it in walk.model.graph.inputs if length in (walk.fact(it).shape or ()))
        readers = (node for it in inputs for node in it.consumers() if node in walk.problem.live)
        if (node := next(readers, None)) is not None:
            slot = Slot(node, "baked-count", f"along {name}", "all", depends_on=[length])
            walk.decide.pick(slot, [Candidate(None, UNIT_LENGTH)])


class UnitLengths(Idiom):
    """One step's position is a bias, its mask is empty, and any order of it is the same."""

    close = staticmethod(_decide_unit_lengths)
