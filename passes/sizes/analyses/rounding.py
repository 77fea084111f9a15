"""Dims that are a multiple of an input's side, but for a remainder that was dropped or filled."""

from __future__ import annotations

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.engine.walk import Walk


def whole_multiple(walk: Walk, dim: Dim, side: Dim) -> Dim | None:
    """The `k*side` that the dim equals at all sizes that divide as the sample's do."""
    if dims.symbols_of(dim) != dims.symbols_of(side):
        return None
    scaled = side * (walk.sample.at(dim) // walk.sample.at(side))
    return scaled if walk.sample.agree(dim, scaled) else None


def before_rounding_up(walk: Walk, length: Dim, size: int) -> Dim | None:
    """The `k*side` that had this size at the sample, and that the length is rounded up from."""
    names = dims.symbols_of(length)
    if len(names) != 1 or not names <= walk.problem.frozen:
        return None
    (name,) = names
    side = walk.problem.sample[name]
    if not side or size % side:
        return None
    scaled = dims.symbol(name) * (size // side)
    if scaled == length or not dims.is_at_most(scaled, length):
        return None
    is_met = any(dims.evaluate(length - scaled, {name: it}) == 0 for it in range(side, 2 * side))
    return scaled if is_met else None
