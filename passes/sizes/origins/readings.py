"""The output shapes that a Reshape's target may stand for."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.analyses.windows import Windows
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.origins import areas, layout
from onnx_mend.passes.sizes.origins.groupings import Division, Grouping, match_by_size, regroup

_RULES = {
    Division.ONE_WINDOW: rules.ONE_WINDOW,
    Division.ONE_CELL: rules.ONE_WINDOW,
    Division.AREAS: rules.FIXED_AREAS,
    Division.GRID: rules.FIXED_GRID,
    Division.WINDOWS: rules.FIXED_WINDOW,
}


@dataclass(frozen=True)
class Reading:
    """One output shape that a target may stand for, with the rule that would pick it."""

    shape: tuple[Dim, ...]
    rule: Rule = rules.MEMORY_ORDER
    grouping: Grouping | None = None

    @property
    def moves(self) -> bool:
        """Whether it takes a Transpose."""
        return self.grouping is not None and self.grouping.moves

    @property
    def is_exact(self) -> bool:
        """Whether it holds at every size, and not only at whole windows."""
        return self.grouping is not None and not self.grouping.windows


def readings_of(
    walk: Walk, node: ir.Node, source: Sequence[Dim], target: Sequence[Dim]
) -> list[Reading]:
    """The readings of a target, likeliest first."""
    sizes, inferred = _at_sample(walk, source, target), target.index(-1) if -1 in target else None
    source = areas.with_areas_joined(walk, source, sizes)
    known, key = walk.shared(_groupings), (tuple(map(layout.factors_of, source)), sizes, inferred)
    if key not in known:
        origins = walk.equations.origins
        known[key] = regroup(source, sizes, inferred, walk.sample, origins, walk.batch_dims)
    order = order_after(node, len(sizes))
    groupings = sorted(known[key], key=lambda it: -_signs_for(walk, order, it))
    if cut := areas.cut_into_areas(walk, source, sizes):
        is_likelier = areas.is_likelier(walk, cut, next(iter(groupings), None))
        groupings.insert(0 if is_likelier else len(groupings), cut)
    readings = [Reading(it.shape(len(sizes)), _rule_of(it), it) for it in groupings]
    matched = match_by_size(source, sizes, walk.sample, by_factors=not readings)
    if matched is None and not any(it.is_exact for it in readings):
        matched = match_by_size(source, sizes, walk.sample, by_factors=True)
    if matched is not None and all(reading.shape != matched for reading in readings):
        # Sizes that only change places are likelier than a split that needs a divisibility.
        is_likelier = bool(groupings and groupings[0].windows)
        readings.insert(
            0 if is_likelier else len(readings), Reading(matched, rules.REORDERED_SIZES)
        )
    return readings


def shape_as_written(
    walk: Walk, source: Sequence[Dim], target: Sequence[Dim]
) -> tuple[Dim, ...] | None:
    """The output's shape if the target is left alone, provided that works at other sizes."""
    count = dims.product(source)
    if -1 in target:
        rest = -dims.product(target)
        if rest == 0:
            return None
        target = [count // rest if entry == -1 else entry for entry in target]
    return tuple(target) if walk.sample.agree(count, dims.product(target)) else None


def fits(walk: Walk, slot: Dim, entry: Dim) -> bool:
    """Whether a reading's dim can be the one that the graph computes for that entry."""
    return walk.sample.agree(slot, entry) or bool(walk.equations.holes_in(slot, entry))


def signature_of(walk: Walk, source: Sequence[Dim], target: Sequence[Dim]) -> Hashable:
    """Equal for the same Reshape in every layer, so that the search changes them together."""
    factors = (tuple(map(walk.sample.at, layout.factors_of(dim))) for dim in source)
    return tuple(factors), _at_sample(walk, source, target)


def _groupings(_: Walk) -> dict[Hashable, list[Grouping]]:
    """Kept because every layer has the same Reshapes."""
    return {}


def _at_sample(walk: Walk, source: Sequence[Dim], target: Sequence[Dim]) -> tuple[int, ...]:
    sizes = [walk.sample.at(entry) for entry in target]
    if -1 in target and (rest := -math.prod(sizes)):
        sizes[target.index(-1)] = math.prod(map(walk.sample.at, source)) // rest
    return tuple(sizes)


def _rule_of(grouping: Grouping) -> Rule:
    return next((rule for cut, rule in _RULES.items() if cut in grouping.cuts), rules.MEMORY_ORDER)


def order_after(node: ir.Node, rank: int) -> tuple[int, ...] | None:
    """The order of the Transpose that alone reads a Reshape's output."""
    users = readers_of(node)
    if len(users) != 1 or not is_standard(users[0], "Transpose"):
        return None
    order = tuple(attribute(users[0], "perm", range(rank)[::-1]))
    return order if len(order) == rank else None


def _signs_for(walk: Walk, order: tuple[int, ...] | None, grouping: Grouping) -> int:
    """How many dims it cuts as an earlier layer did, or as attention over windows does.

    The Transpose after such a cut takes the fixed pieces inwards, and the counts outwards. That
    alone also fits space-to-depth, so a grid must have the size of an earlier window too.
    """
    if order is None or not grouping.windows:
        return 0
    windows, sizes = walk.shared(Windows), {window for _, window in grouping.windows}
    is_known = sizes <= windows.sizes
    is_plain = Division.ONE_WINDOW in grouping.cuts and len(grouping.windows) > 1
    if order in windows.grids:
        is_alike = windows.grids[order] == grouping.is_grid
        is_signed = is_known or is_plain or Division.GRID in grouping.cuts
        return len(grouping.windows) if is_alike and is_signed else 0
    counts = {dim // window for dim, window in grouping.windows}
    slots = [slot for dim, slot in grouping.pieces if dim in counts]
    fixed = [slot - 1 if grouping.is_grid else slot + 1 for slot in slots]
    if Division.WINDOWS in grouping.cuts or not slots or not set(fixed) <= set(order):
        return 0
    if max(map(order.index, slots)) > min(map(order.index, fixed)):
        return 0
    return len(slots) if is_known or is_plain else 0
