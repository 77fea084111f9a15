"""What the repair stage tells the later stages, and what it keeps for its next solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import onnx_ir as ir

if TYPE_CHECKING:
    from onnx_mend.passes.batching.held import HeldBatch, HeldBatches
    from onnx_mend.passes.sizes.engine.search import Search


@dataclass(kw_only=True)
class RestoredDims:
    """What became of the input dims in one solution."""

    sample: dict[str, int] = field(default_factory=dict)
    """The export-time size of each input dim, as far as the passes found it."""
    baked: set[str] = field(default_factory=set)
    """Input dims for which the original is right at the sample only."""
    is_relabelled: bool = False
    """Whether the file shows that it was a static export before its input dims were renamed."""
    dynamic_form: ir.Model | None = None
    """For a model moved to another static size: the repair before its dims were fixed again."""
    held: HeldBatches | None = None
    """The batches that `hold-batch` took out of the request, and that `add-batch` adds."""

    @property
    def batches(self) -> Sequence[HeldBatch]:
        """The held batches, if there are any."""
        return self.held.batches if self.held else ()


@dataclass
class Alternatives:
    """Where the search for other solutions stands. It outlives each copy of the model."""

    rejected: int = 0
    """How many solutions came before this one."""
    distance: float = 0
    """How far the last one that ran was from the examples."""
    has_more: bool = False
    """Set by a pass that would give another solution on a fresh copy."""
    searches: dict[tuple[str, ...], Search] = field(default_factory=dict)
    """The solver's search for each set of dims that it was asked to restore."""

    def advance(self) -> bool:
        """Rejects this solution, and says whether there is another to ask for."""
        if not self.has_more:
            return False
        self.rejected, self.has_more = self.rejected + 1, False
        return True
