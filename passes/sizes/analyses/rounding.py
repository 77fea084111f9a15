"""Dims that are a multiple of an input's side, but for a remainder that was dropped or filled."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.engine.walk import Walk


def whole_multiple(walk: Walk, dim: Dim, side: Dim) -> Dim | None:
    """The `k*side` that the dim equals at all sizes that divide as the sample's do."""
    if dims.symbols_of(dim) != dims.symbols_of(side):
        return None
    scaled = side * (walk.sample.at(dim) // walk.sample.at(side))
    return scaled if walk.sample.agree(dim, scaled) else None


def before_rounding_up(walk: Walk, length: Dim, size: int, earlier: Iterable[Dim]) -> Dim | None:
    """The `k*side` or earlier dim that had this size, and that the length is rounded up from."""
    names = dims.symbols_of(length)
    if len(names) != 1 or not names <= walk.problem.frozen:
        return None
    (name,) = names
    side = walk.problem.sample[name]
    scaled = [dims.symbol(name) * (size // side)] if side else []
    for dim in itertools.chain(scaled, earlier):
        if dims.symbols_of(dim) == names and walk.sample.at(dim) == size:
            gaps = {dims.evaluate(length - dim, {name: it}) for it in range(side, 3 * side)}
            if min(gaps) == 0 < max(gaps):
                return dim
    return None
