"""One window at several stages of a network, which a fixed number of windows would not leave."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.passes.rules.sizes import FIXED_TOTAL, GROWING_WINDOWS, PAD_TO_WINDOW
from onnx_mend.passes.sizes.engine.decisions import Choice
from onnx_mend.passes.sizes.engine.rivals import own_choices
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.origins.readings import Reading

_Cut = tuple[Choice, Sequence[tuple[Dim, int]]]
"""A choice, with each side that it cuts into windows and the size of those."""


def _cuts_into_windows(walk: Walk) -> Iterator[_Cut]:
    """Each Reshape that was read as windows of a fixed size."""
    for choice in own_choices(walk):
        reading = choice.chosen.value
        grouping = reading.grouping if isinstance(reading, Reading) else None
        if grouping and grouping.windows and not grouping.is_grid:
            yield choice, grouping.windows


def _fills_of_windows(walk: Walk) -> Iterator[_Cut]:
    """Each pad that was read as a fill up to such windows."""
    for choice, decision in own_choices(walk).items():
        fill, slot = choice.chosen.value, decision.slot
        is_fill = choice.chosen.rule is PAD_TO_WINDOW and slot.code == "baked-pad"
        if is_fill and isinstance(fill, Expr) and math.isfinite(longest := dims.bounds(fill)[1]):
            sides = map(walk.equations.resolve, slot.depends_on)
            yield choice, [(side + fill, int(longest) + 1) for side in sides]


def _at_several_stages(walk: Walk, cuts: Sequence[_Cut]) -> Iterator[Choice]:
    lengths: dict[tuple[frozenset[str], int], set[int]] = defaultdict(set)
    for _, windows in cuts:
        for side, window in windows:
            lengths[dims.symbols_of(side), window].add(walk.sample.at(side))
    for choice, windows in cuts:
        if windows and all(len(lengths[dims.symbols_of(side), it]) > 1 for side, it in windows):
            yield choice


def _compare_stages(walk: Walk) -> None:
    """Maps of several sizes with the same window would each need their own count or total."""
    # A pad may fill up to a stride, so it says nothing of another node's cut.
    fills = list(_fills_of_windows(walk))
    for cuts in (list(_cuts_into_windows(walk)), fills):
        walk.plan.refuted |= {(it, GROWING_WINDOWS) for it in _at_several_stages(walk, cuts)}
    acting = [it for it in fills if walk.sample.at(it[0].chosen.value)]
    walk.plan.refuted |= {(it, FIXED_TOTAL) for it in _at_several_stages(walk, acting)}


class WindowStages(Idiom):
    """The same window at several stages."""

    close = staticmethod(_compare_stages)
