"""The output shapes that a Reshape's target may stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.engine.walk import Trial
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.groupings import Grouping, match_by_size, regroup

MEMORY_ORDER = "dims keep their order in memory, and a split keeps its inner size"
BY_SIZE = "a Reshape that only reorders sizes takes each from the input dim that matched it"
POURED = "a -1 that takes in another input dim"
"""The signature of the choice between a consistent target and one that keeps the batch apart."""


@dataclass(frozen=True)
class Reading:
    """One output shape that a target may stand for, with the rule that would pick it."""

    shape: tuple[Dim, ...]
    rule: str | None = None
    grouping: Grouping | None = None

    @property
    def moves(self) -> bool:
        """Whether it takes a Transpose."""
        return self.grouping is not None and self.grouping.moves


def readings_of(
    trial: Trial, source: Sequence[Dim], sizes: Sequence[int], inferred: int | None
) -> list[Reading]:
    """The readings of a target that had these sizes at the sample, likeliest first."""
    key = (tuple(map(layout.factors_of, source)), tuple(sizes), inferred)
    if key not in trial.progress.groupings:
        trial.progress.groupings[key] = regroup(source, sizes, inferred, trial.sample)
    groupings = trial.progress.groupings[key]
    # Moving a dim is for a graph that is otherwise inconsistent, so it is no rival reading.
    rule = MEMORY_ORDER if sum(not grouping.moves for grouping in groupings) > 1 else None
    readings = [
        Reading(g.shape(len(sizes)), MEMORY_ORDER if g.moves else rule, g) for g in groupings
    ]
    matched = match_by_size(source, sizes, trial.sample)
    if matched is not None and all(reading.shape != matched for reading in readings):
        # Sizes that only change places are likelier than a split that needs a divisibility.
        is_likelier = bool(groupings and groupings[0].windows)
        readings.insert(0 if is_likelier else len(readings), Reading(matched, BY_SIZE))
    return readings


def shape_as_written(
    trial: Trial, source: Sequence[Dim], target: Sequence[Dim]
) -> tuple[Dim, ...] | None:
    """The output's shape if the target is left alone, provided that works at other sizes."""
    count = dims.product(source)
    if -1 in target:
        rest = -dims.product(target)
        if rest == 0:
            return None
        target = [count // rest if entry == -1 else entry for entry in target]
    return tuple(target) if trial.sample.agree(count, dims.product(target)) else None


def fits(trial: Trial, slot: Dim, entry: Dim) -> bool:
    """Whether a reading's dim can be the one that the graph computes for that entry."""
    return trial.sample.agree(slot, entry) or bool(trial.equations.holes_in(slot, entry))


def signature_of(trial: Trial, source: Sequence[Dim], target: Sequence[Dim]) -> object:
    """Equal for the same Reshape in every layer, so that the search changes them together."""
    factors = (tuple(map(trial.sample.at, layout.factors_of(dim))) for dim in source)
    return tuple(factors), tuple(map(trial.sample.at, target))
