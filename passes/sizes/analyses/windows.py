"""What the Reshapes so far have shown of a model's windows."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes.engine.walk import Walk


class Windows:
    """Filled in as the walk goes, so a node sees what the nodes before it showed."""

    def __init__(self, _: Walk) -> None:
        self.sizes: set[int] = set()
        """The sizes of the windows into which a dynamic dim was cut."""
        self.of_hole: dict[Dim, int] = {}
        """For a hole in a dim that is cut into windows, their size."""
        self.rival_of_hole: dict[Dim, Rule] = {}
        """The reading of that cut in which the other number is the fixed one, if it is open."""
        self.whole_maps: set[int] = set()
        """The numbers of cells of the maps that the file shows cut into a single window."""
        self.spans: dict[int, set[bool]] = {}
        """For each size that attention over windows spans at the sample, whether it is static."""
        self.grids: dict[tuple[int, ...], bool] = {}
        """For the order of the Transpose after a cut, whether that cut was into a grid."""

    def has_lost_cut(self, sides: Sequence[int]) -> bool:
        """Whether a map was as large as the windows of an earlier attention, and shows no cut.

        An export that kept the cut of another such map into one window would have kept this one.
        """
        cells = math.prod(sides)
        is_one_window = True in self.spans.get(cells, ()) and set(sides) <= self.sizes
        return is_one_window and cells not in self.whole_maps


def shifted_dims(_: Walk) -> set[Dim]:
    """Dims that a Reshape swaps with others, as the shift of relative attention does."""
    return set()
