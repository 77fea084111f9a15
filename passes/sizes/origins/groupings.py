"""The ways in which a Reshape's literal target can be read as a grouping of its input's factors.

A Reshape keeps memory order, so the input's factors fall into the target's slots in order. Two
things are left open: which piece of a split dim is the dynamic one, and where a dim of 1 belongs.
"""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.thresholds import Cost

MAX_GROUPINGS = 24
MAX_COMBINATIONS = 4096


class Division(enum.Enum):
    """What a grouping does to a dynamic factor, beyond putting it into a slot."""

    WINDOWS = "a growing number of fixed windows"
    GRID = "a fixed number of growing windows"
    ONE_WINDOW = "fixed windows, of which the sample had one"
    ONE_CELL = "a fixed grid, whose windows had one cell at the sample"
    AREAS = "a fixed number of runs of a flattened map"
    MOVED = "a dim of 1 that changes its place in memory"


@dataclass(frozen=True)
class Grouping:
    """One reading of a target: the input's factors, cut as needed, each with its slot."""

    pieces: tuple[tuple[Dim, int], ...]
    windows: tuple[tuple[Dim, int], ...] = ()
    """Each dim that must be a multiple of a number for this reading to hold."""
    cost: float = 0
    cuts: frozenset[Division] = frozenset()

    @property
    def moves(self) -> bool:
        """Whether the Reshape stood for a Transpose, which it does while a dim is 1."""
        return any(first[1] > second[1] for first, second in itertools.pairwise(self.pieces))

    @property
    def is_grid(self) -> bool:
        """Whether the outer piece of each cut dim is the fixed one."""
        return not self.cuts.isdisjoint({Division.GRID, Division.ONE_CELL})

    @property
    def joins_a_window(self) -> bool:
        """Whether a window that it cuts off one dynamic dim shares its slot with a later one."""
        counts = {dim // window for dim, window in self.windows}
        slots = {slot + 1 for dim, slot in self.pieces if dim in counts}
        inner = (dim for dim, slot in self.pieces if slot in slots)
        return not self.is_grid and not all(isinstance(dim, int) for dim in inner)

    def shape(self, rank: int) -> tuple[Dim, ...]:
        """The target's dims."""
        return tuple(
            layout.merge(dim for dim, at in self.pieces if at == slot) for slot in range(rank)
        )


def regroup(
    shape: Sequence[Dim],
    target: Sequence[int],
    inferred_slot: int | None,
    sample: Sample,
    origins: layout.Origins,
    firsts: Collection[Dim],
) -> list[Grouping]:
    """The readings of `target`, the Reshape's output shape at the sample, likeliest first.

    `firsts` are the inputs' first dims.
    """
    if math.prod(map(sample.at, shape)) != math.prod(target) or min(target, default=1) <= 0:
        return []  # under a wrong reading upstream, a length may even be negative
    choices = list(_Cutter(shape, target, inferred_slot, sample, origins, firsts).choices())
    found = []
    for picked in itertools.islice(itertools.product(*choices), MAX_COMBINATIONS):
        grouping = Grouping(
            tuple(piece for part in picked for piece in part.pieces),
            tuple(window for part in picked for window in part.windows),
            sum(part.cost for part in picked),
            frozenset(cut for part in picked for cut in part.cuts),
        )
        if _is_coherent(grouping, picked):
            found.append(grouping)
    return sorted(found, key=lambda grouping: grouping.cost)[:MAX_GROUPINGS]


def match_by_size(
    shape: Sequence[Dim], target: Sequence[int], sample: Sample, by_factors: bool
) -> tuple[Dim, ...] | None:
    """The input's dims in the target's order, for a Reshape such as `[n, n+1]` to `[n+1, n]`.

    With `by_factors`, merged dims come apart first, as from `[h*w, c]` to `[c, h, w]`.
    """
    unused = [f for dim in shape for f in layout.factors_of(dim)] if by_factors else list(shape)
    result: list[Dim] = []
    for size in target:
        matches = [dim for dim in unused if sample.at(dim) == size]
        if by_factors and len({isinstance(dim, int) for dim in matches}) > 1:
            return None  # a dynamic dim and a static one of one size: nothing tells their order
        if not matches and not (by_factors and size == 1):
            return None
        result.append(matches[0] if matches else 1)
        if matches:
            unused.remove(matches[0])
    return None if unused else tuple(result)


def _is_coherent(grouping: Grouping, picked: Sequence[Grouping]) -> bool:
    """Height and width are cut alike, and a count that was 1 is believed only in its own slot."""
    cuts, slots = grouping.cuts, [slot for _, slot in grouping.pieces]
    if cuts & {Division.WINDOWS, Division.ONE_WINDOW} and grouping.is_grid:
        return False
    counts = (
        part.pieces[Division.ONE_CELL in part.cuts][1]
        for part in picked
        if part.cuts & {Division.ONE_WINDOW, Division.ONE_CELL}
    )
    return grouping.moves == (Division.MOVED in cuts) and all(slots.count(it) == 1 for it in counts)


class _Cutter:
    """Walks the input's factors, and lists for each the ways to put it into slots."""

    def __init__(
        self,
        shape: Sequence[Dim],
        target: Sequence[int],
        inferred_slot: int | None,
        sample: Sample,
        origins: layout.Origins,
        firsts: Collection[Dim],
    ) -> None:
        self._shape, self._target, self._inferred_slot = shape, target, inferred_slot
        self._sample, self._origins, self._firsts = sample, origins, firsts
        self._starts = [math.prod(target[:slot]) for slot in range(len(target) + 1)]
        self._spans = list(enumerate(itertools.pairwise(self._starts)))

    def choices(self) -> Iterator[list[Grouping]]:
        position, static, unit_axes = 1, 1, 0
        for axis, dim in enumerate(self._shape):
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
                        yield self._place_unit(position, unit_axes, axis, index)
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
        for slot, (first, last) in self._spans:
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
        return [Grouping(((factor, slot),)), *self._as_one_window(factor, slot, size)]

    def _as_one_window(self, factor: Dim, slot: int, size: int) -> Iterator[Grouping]:
        """An axis of 1 beside a whole dim may count windows. The first axis is the batch's."""
        target, count, whole = self._target, factor // size, ((factor, size),)
        if target[slot] == size and slot > 1 and target[slot - 1] == 1:
            pieces = ((count, slot - 1), (size, slot))
            yield Grouping(pieces, whole, Cost.ONE_WINDOW, frozenset({Division.ONE_WINDOW}))
        if target[slot] == size and slot + 2 < len(target) and target[slot + 1] == 1:
            cells = ((size, slot), (count, slot + 1))
            yield Grouping(cells, whole, Cost.ONE_CELL, frozenset({Division.ONE_CELL}))

    def _split(self, factor: Dim, sizes: dict[int, int], dynamic_slot: int) -> Grouping:
        window = math.prod(size for slot, size in sizes.items() if slot != dynamic_slot)
        pieces = tuple(
            (factor // window if slot == dynamic_slot else size, slot)
            for slot, size in sizes.items()
        )
        is_inner = dynamic_slot != min(sizes)
        if self._origins.divides_anyway(factor, window):
            is_written = dynamic_slot != self._inferred_slot
            return Grouping(pieces, cost=is_written * (1 + is_inner) * Cost.SLOT_DISTANCE)
        cut = Division.GRID if is_inner else Division.WINDOWS
        return Grouping(pieces, ((factor, window),), is_inner * Cost.GRID, frozenset({cut}))

    def _place_unit(self, position: int, axes_before: int, axis: int, index: int) -> list[Grouping]:
        """Every slot that a factor of 1 may have gone into. `axes_before` counts the 1s before."""
        factors = layout.factors_of(self._shape[axis])
        factor, is_merged = factors[index], len(factors) > 1
        units = [slot for slot, size in enumerate(self._target) if size == 1]
        own = [slot for slot in units if self._starts[slot] == position]
        costs = {slot: 0.0 for slot, (first, last) in self._spans if first < position < last}
        if dims.symbol_name(factor):
            # A length follows the batch, also where the batch had no axis before.
            axes_before = axes_before or int(position == 1 and factor not in self._firsts)
            for count, slot in enumerate(own):
                is_taken = is_merged and count < axes_before
                costs[slot] = Cost.SLOT_DISTANCE * abs(count - axes_before) + is_taken * Cost.TAKEN
        else:
            costs |= self._costs_for_a_map(own, position, axis, index)
        has_own = any(costs[slot] < Cost.TAKEN for slot in own)
        left = [slot for slot, (first, last) in self._spans if first < last == position]
        right = [slot for slot, (first, last) in self._spans if position == first < last]
        # It stays with the factors that it was merged with, and out of the feature axis.
        prefers_left = index > 0 if is_merged else right == [len(self._target) - 1]
        for slots, is_preferred in ((left, prefers_left), (right, not prefers_left)):
            for slot in slots:
                costs[slot] = has_own * Cost.SHARED_SLOT + (not is_preferred) * Cost.OTHER_SIDE
        moved, cut = [slot for slot in units if slot not in own], frozenset({Division.MOVED})
        return [
            *(Grouping(((factor, slot),), cost=cost) for slot, cost in costs.items()),
            *(Grouping(((factor, slot),), cost=Cost.MOVED, cuts=cut) for slot in moved),
        ]

    def _costs_for_a_map(
        self, own: Sequence[int], position: int, axis: int, index: int
    ) -> dict[int, float]:
        """The sides of a 1x1 map, or of a grid of one window, take the last axes of 1 in order.

        The first axis is the batch's. Windows join it, and the cells of a map do not.
        """
        factors = [f for dim in self._shape[axis:] for f in layout.factors_of(dim) or (1,)][index:]
        after = len(list(itertools.takewhile(lambda f: self._sample.at(f) == 1, factors[1:])))
        # Windows are put back together where sizes and counts alternate.
        is_count = self._origins.counts_windows
        is_rejoined = not after and any(map(is_count, factors[1:]))
        joins_batch = is_count(factors[0]) and not own[1:] and not is_rejoined
        free = own[1:] if position == 1 and self._inferred_slot != 0 and not joins_batch else own
        best = max(len(free) - 1 - after, 0)
        costs = {slot: Cost.SLOT_DISTANCE * abs(count - best) for count, slot in enumerate(free)}
        return {**dict.fromkeys(own, Cost.TAKEN), **costs}
