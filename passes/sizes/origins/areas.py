"""A flattened map that is cut into a fixed number of areas, with no regard to its rows."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.groupings import Division, Grouping


def areas_seen(_: Walk) -> dict[Dim, tuple[Dim, int]]:
    """For the length of an area: the map that it was cut from, and the number of areas."""
    return {}


def cut_into_areas(walk: Walk, source: Sequence[Dim], sizes: Sequence[int]) -> Grouping | None:
    """`[1, h*w, ...]` as `[count, h*w//count, ...]`, if the target has those sizes."""
    if len(source) < 3 or len(sizes) < 3 or source[0] != 1 or sizes[0] == 1:
        return None
    tokens, count, sides = source[1], sizes[0], layout.factors_of(source[1])
    is_map = len(sides) > 1 and all(walk.is_frozen(it) and walk.is_resolved(it) for it in sides)
    is_depth_fixed = all(isinstance(dim, int) for dim in source[2:])
    if not is_map or not is_depth_fixed or count * sizes[1] != walk.sample.at(tokens):
        return None
    pieces = tuple(zip((count, tokens // count, *sizes[2:]), itertools.count()))
    return Grouping(pieces, ((tokens, count),), cuts=frozenset({Division.AREAS}))


def is_likelier(walk: Walk, areas: Grouping, other: Grouping | None) -> bool:
    """Whether the other reading has no whole rows, or an earlier layer had as many areas."""
    ((_, count),) = areas.windows
    is_known = any(count == earlier for _, earlier in walk.shared(areas_seen).values())
    return other is None or bool(other.windows) or is_known


def with_areas_joined(walk: Walk, source: Sequence[Dim], sizes: Sequence[int]) -> Sequence[Dim]:
    """The source with the whole map in the place of its areas, if the target joins them."""
    whole, count = walk.shared(areas_seen).get(source[1], (1, 0)) if source[1:] else (1, 0)
    return [1, whole, *source[2:]] if count and count == source[0] and sizes[:1] == (1,) else source
