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


def _cuts_into_windows(walk: Walk) -> Iterator[tuple[Choice, Sequence[tuple[Dim, int]]]]:
    """Each Reshape that was read as windows of a fixed size, and each Pad that fills them up."""
    for choice, decision in own_choices(walk).items():
        chosen = choice.chosen.value
        grouping = chosen.grouping if isinstance(chosen, Reading) else None
        if grouping and grouping.windows and not grouping.is_grid:
            yield choice, grouping.windows
        elif choice.chosen.rule is PAD_TO_WINDOW and isinstance(chosen, Expr):
            side = walk.equations.resolve(decision.slot.depends_on[0])
            longest = dims.bounds(chosen)[1]
            if math.isfinite(longest):
                yield choice, [(side + chosen, int(longest) + 1)]


def _compare_stages(walk: Walk) -> None:
    """Maps of several sizes that are cut into the same window would each need their own count."""
    cuts = list(_cuts_into_windows(walk))
    lengths: dict[tuple[frozenset[str], int], set[int]] = defaultdict(set)
    for _, windows in cuts:
        for side, window in windows:
            lengths[dims.symbols_of(side), window].add(walk.sample.at(side))
    for choice, windows in cuts:
        if all(len(lengths[dims.symbols_of(side), size]) > 1 for side, size in windows):
            walk.plan.refuted |= {(choice, GROWING_WINDOWS), (choice, FIXED_TOTAL)}


class WindowStages(Idiom):
    """The same window at several stages."""

    close = staticmethod(_compare_stages)
