"""What the Reshapes so far have shown of a model's windows."""

from __future__ import annotations

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.engine.walk import Walk


class Windows:
    """Filled in as the walk goes, so a node sees what the nodes before it showed."""

    def __init__(self, _: Walk) -> None:
        self.sizes: set[int] = set()
        """The sizes of the windows into which a dynamic dim was cut."""
        self.of_hole: dict[Dim, int] = {}
        """For a hole in a dim that is cut into windows, their size."""
        self.whole_maps: set[int] = set()
        """The numbers of cells of the maps that the file shows cut into a single window."""
        self.spans: dict[int, set[bool]] = {}
        """For each size that attention over windows spans at the sample, whether it is static."""


def shifted_dims(_: Walk) -> set[Dim]:
    """Dims that a Reshape swaps with others, as the shift of relative attention does."""
    return set()
