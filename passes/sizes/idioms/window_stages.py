"""One window at several stages of a network, which a fixed number of windows would not leave."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from onnx_mend.ir_utils import dims
from onnx_mend.passes.rules.sizes import GROWING_WINDOWS
from onnx_mend.passes.sizes.engine.decisions import Choice
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.origins.groupings import Grouping
from onnx_mend.passes.sizes.origins.readings import Reading


def _cuts_into_windows(walk: Walk) -> Iterator[tuple[Choice, Reading, Grouping]]:
    """Each Reshape that was read as windows of a fixed size."""
    for choice in dict.fromkeys(it.choice for it in walk.plan.decisions if it.choice):
        reading = choice.chosen.value
        grouping = reading.grouping if isinstance(reading, Reading) else None
        if grouping and grouping.windows and not grouping.is_grid:
            yield choice, reading, grouping


def _compare_stages(walk: Walk) -> None:
    """Maps of several sizes that are cut into the same window would each need their own count."""
    cuts = list(_cuts_into_windows(walk))
    lengths: dict[tuple[frozenset[str], int], set[int]] = defaultdict(set)
    for _, _, grouping in cuts:
        for side, window in grouping.windows:
            lengths[dims.symbols_of(side), window].add(walk.sample.at(side))
    for choice, _, grouping in cuts:
        if all(len(lengths[dims.symbols_of(side), size]) > 1 for side, size in grouping.windows):
            walk.plan.refuted.add((choice, GROWING_WINDOWS))


class WindowStages(Idiom):
    """The same window at several stages."""

    close = staticmethod(_compare_stages)
