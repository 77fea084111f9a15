"""The span of attention, which shows where a model's windows were read wrongly or were lost."""

from __future__ import annotations

import math
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.analyses.windows import Windows, shifted_dims
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.areas import areas_seen
from onnx_mend.passes.sizes.origins.groupings import Division
from onnx_mend.passes.sizes.origins.readings import Reading, order_after

_OTHER_CUT = {rules.FIXED_WINDOW: rules.FIXED_GRID, rules.FIXED_GRID: rules.FIXED_WINDOW}


def _compare_spans(walk: Walk, op: Operation) -> None:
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


def _note_windows(walk: Walk, node: ir.Node, reading: Reading) -> None:
    windows, grouping = walk.shared(Windows), reading.grouping
    if reading.rule is rules.REORDERED_SIZES:
        walk.shared(shifted_dims).update(reading.shape)
    if grouping is None:
        return
    if Division.AREAS in grouping.cuts:
        walk.shared(areas_seen)[reading.shape[1]] = grouping.windows[0]
    is_assumed = walk.problem.evidence.request.assumes(reading.rule.id, node.name)
    for dim, window in grouping.windows:
        windows.sizes.add(window)
        for hole in walk.equations.holes_in(dim):
            is_strided = hole in walk.equations.holes_in(dim - hole.symbol)
            if not is_strided and hole.symbol not in windows.of_hole:
                windows.of_hole[hole.symbol] = window
                if reading.rule in _OTHER_CUT and not is_assumed:
                    windows.rival_of_hole[hole.symbol] = _OTHER_CUT[reading.rule]
    if grouping.windows and (order := order_after(node, len(reading.shape))):
        windows.grids.setdefault(order, grouping.is_grid)
    if grouping.cuts & {Division.ONE_WINDOW, Division.ONE_CELL}:
        windows.whole_maps.add(math.prod(window for _, window in grouping.windows))


def _without_baked_count(
    walk: Walk, node: ir.Node, source: Sequence[Dim], target: list[Dim]
) -> list[Dim]:
    """Decides on a traced `[n // 64, 64]`, where `n` counts the 64 cells of a grid.

    Swin takes that 64 from its mask, and means `[1, n]`. Windows of 64 cells leave the same file.
    """
    for dim in filter(walk.is_resolved, source):
        sides = [it for it in layout.factors_of(dim) if walk.is_frozen(it)]
        size = walk.sample.at(dim)
        is_grid = sum(walk.sample.at(side) > 1 for side in sides) > 1
        if is_grid and size in target and dim // size in target:
            slot = Slot(node, "baked-reshape", "the count of cells", size, depends_on=[dim])
            readings = [Candidate(dim, rules.FOLLOW_UPSTREAM), Candidate(size, rules.ONE_WINDOW)]
            if walk.decide.pick_size(slot, readings) == dim:
                return [1 if entry == dim // size else entry for entry in target]
    return target


class WindowSpans(Idiom):
    """Keeps the record of a model's windows, and holds its attention to it."""

    reshaped = staticmethod(_note_windows)
    normalised = staticmethod(_compare_spans)
    target = staticmethod(_without_baked_count)

    def explains(self, walk: Walk, count: int) -> bool:
        """A window, or the shift by half of one."""
        return any(count in (size, size // 2) for size in walk.shared(Windows).sizes)
