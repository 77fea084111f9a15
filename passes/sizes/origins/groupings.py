"""The ways in which a Reshape's literal target can be read as a grouping of its input's factors.

A Reshape keeps memory order, so the input's factors fall into the target's slots in order. Two
things are left open: which piece of a split dim is the dynamic one, and where a dim of 1 belongs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.probes import Sample
from onnx_mend.passes.sizes.origins import layout

MAX_GROUPINGS = 24
_MAX_COMBINATIONS = 4096

# Costs order the readings; the search tries a dearer one only when a cheaper one conflicts.
_INNER_PIECE_DYNAMIC, _SINGLE_WINDOW = 1.5, 4.0
_SLOT_DISTANCE, _OTHER_SIDE, _SHARED_SLOT, _MOVED = 0.1, 1.0, 2.0, 5.0


@dataclass(frozen=True)
class Grouping:
    """One reading of a target: the input's factors, cut as needed, each with its slot."""

    pieces: tuple[tuple[Dim, int], ...]
    windows: tuple[tuple[Dim, int], ...] = ()
    """Each dim that must be a multiple of a number for this reading to hold."""
    cost: float = 0

    @property
    def moves(self) -> bool:
        """Whether the Reshape stood for a Transpose, which it does while a dim is 1."""
        return any(first[1] > second[1] for first, second in itertools.pairwise(self.pieces))

    def shape(self, rank: int) -> tuple[Dim, ...]:
        """The target's dims."""
        return tuple(
            layout.merge(dim for dim, at in self.pieces if at == slot) for slot in range(rank)
        )


def regroup(
    shape: Sequence[Dim], target: Sequence[int], inferred_slot: int | None, sample: Sample
) -> list[Grouping]:
    """The readings of `target`, the Reshape's output shape at the sample, likeliest first."""
    if math.prod(map(sample.at, shape)) != math.prod(target) or 0 in target:
        return []
    choices = list(_Cutter(shape, target, inferred_slot, sample).choices())
    found = []
    for picked in itertools.islice(itertools.product(*choices), _MAX_COMBINATIONS):
        grouping = Grouping(
            tuple(piece for part in picked for piece in part.pieces),
            tuple(window for part in picked for window in part.windows),
            sum(part.cost for part in picked),
        )
        is_meant_to_move = any(part.cost == _MOVED for part in picked)
        # Height and width are cut alike: both into windows, or both into a grid.
        sides = {part.cost == _INNER_PIECE_DYNAMIC for part in picked if part.windows}
        if (
            len(sides) < 2
            and grouping.moves == is_meant_to_move
            and _windows_stand_alone(grouping, picked)
        ):
            found.append(grouping)
    return sorted(found, key=lambda grouping: grouping.cost)[:MAX_GROUPINGS]


def match_by_size(
    shape: Sequence[Dim], target: Sequence[int], sample: Sample
) -> tuple[Dim, ...] | None:
    """The input's dims in the target's order, for a Reshape such as `[n, n+1]` to `[n+1, n]`."""
    unused = list(shape)
    result = []
    for size in target:
        match = next((dim for dim in unused if sample.at(dim) == size), None)
        if match is None:
            return None
        unused.remove(match)
        result.append(match)
    return None if unused else tuple(result)


def _windows_stand_alone(grouping: Grouping, picked: Sequence[Grouping]) -> bool:
    """A count of windows that was 1 is believed only in a slot of its own."""
    slots = [slot for _, slot in grouping.pieces]
    counts = (part.pieces[0] for part in picked if part.cost == _SINGLE_WINDOW and part.windows)
    return all(slots.count(slot) == 1 for _, slot in counts)


class _Cutter:
    """Walks the input's factors, and lists for each the ways to put it into slots."""

    def __init__(
        self, shape: Sequence[Dim], target: Sequence[int], inferred_slot: int | None, sample: Sample
    ) -> None:
        self._shape, self._target, self._inferred_slot = shape, target, inferred_slot
        self._sample = sample
        self._starts = [math.prod(target[:slot]) for slot in range(len(target) + 1)]

    def choices(self) -> Iterator[list[Grouping]]:
        position, static, unit_axes = 1, 1, 0
        for dim in self._shape:
            factors = layout.factors_of(dim)
            for index, factor in enumerate(factors):
                size = self._sample.at(factor)
                if isinstance(factor, int):
                    static *= factor  # neighbouring static factors may be cut anywhere
                else:
                    if static > 1:
                        yield self._cut(static, position)
                        position, static = position * static, 1
                    if size == 1:
                        yield self._place_unit(factor, position, unit_axes, index, len(factors))
                    else:
                        yield self._cut(factor, position)
                        position *= size
                unit_axes = unit_axes if size == 1 else 0
            unit_axes += self._sample.at(dim) == 1
        if static > 1:
            yield self._cut(static, position)

    def _cut(self, factor: Dim, position: int) -> list[Grouping]:
        end = position * self._sample.at(factor)
        sizes: dict[int, int] = {}
        for slot, (first, last) in enumerate(itertools.pairwise(self._starts)):
            low, high = max(first, position), min(last, end)
            if low < high:
                if high % low:
                    return []
                sizes[slot] = high // low
        if isinstance(factor, int):
            return [Grouping(tuple((size, slot) for slot, size in sizes.items()))]
        if len(sizes) > 1:
            splits = {slot: self._split(factor, sizes, slot) for slot in sizes}
            # What divides anyway, or what the target itself leaves to run time, is no guess.
            exact = [split for split in splits.values() if not split.windows]
            inferred = [split for slot, split in splits.items() if slot == self._inferred_slot]
            return exact or inferred or list(splits.values())
        ((slot, size),) = sizes.items()
        options = [Grouping(((factor, slot),))]
        if slot > 1 and self._target[slot - 1] == 1 and self._target[slot] == size:
            pieces = ((factor // size, slot - 1), (size, slot))
            options.append(Grouping(pieces, ((factor, size),), _SINGLE_WINDOW))
        return options

    def _split(self, factor: Dim, sizes: dict[int, int], dynamic_slot: int) -> Grouping:
        window = math.prod(size for slot, size in sizes.items() if slot != dynamic_slot)
        pieces = tuple(
            (factor // window if slot == dynamic_slot else size, slot)
            for slot, size in sizes.items()
        )
        is_inner = dynamic_slot != min(sizes)
        if dims.divide_exactly(factor, window) is not None:
            return Grouping(
                pieces, cost=(dynamic_slot != self._inferred_slot) * (1 + is_inner) * _SLOT_DISTANCE
            )
        return Grouping(pieces, ((factor, window),), is_inner * _INNER_PIECE_DYNAMIC)

    def _place_unit(
        self, factor: Dim, position: int, unit_axes_before: int, index: int, axis_factors: int
    ) -> list[Grouping]:
        spans = list(enumerate(itertools.pairwise(self._starts)))
        units = [slot for slot, size in enumerate(self._target) if size == 1]
        own = [slot for slot in units if self._starts[slot] == position]
        costs = {slot: _MOVED for slot in units if slot not in own}
        costs |= {slot: 0 for slot, (first, last) in spans if first < position < last}
        is_merged = axis_factors > 1
        for count, slot in enumerate(own):
            is_taken = is_merged and count < unit_axes_before
            costs[slot] = _SLOT_DISTANCE * abs(count - unit_axes_before) + is_taken * 3
        left = [slot for slot, (first, last) in spans if first < last == position]
        right = [slot for slot, (first, last) in spans if position == first < last]
        # It stays with the factors that it was merged with, and out of the feature axis.
        prefers_left = index > 0 if is_merged else right == [len(self._target) - 1]
        for slots, is_preferred in ((left, prefers_left), (right, not prefers_left)):
            for slot in slots:
                costs[slot] = bool(own) * _SHARED_SLOT + (not is_preferred) * _OTHER_SIDE
        return [Grouping(((factor, slot),), cost=cost) for slot, cost in costs.items()]
