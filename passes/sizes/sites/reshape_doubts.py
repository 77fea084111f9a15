"""The signs that a Reshape meant something else than its likeliest reading."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.caches import caches
from onnx_mend.passes.sizes.analyses.precision import producer_of
from onnx_mend.passes.sizes.engine.decisions import Candidate
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idioms.unit_lengths import doubts_of_joined_cells, may_misplace_a_cell
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.readings import Reading
from onnx_mend.passes.sizes.sites.upstream import is_batch
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE


def doubts_of_units(walk: Walk, source: Sequence[Dim], reading: Reading) -> tuple[Doubt, ...]:
    """Every axis of 1 looks alike, so a length of 1 may have gone into any."""
    is_placed = is_batch(walk, dims.product(reading.shape)) or _keeps_places(walk, source, reading)
    # Behind a cache it has one place, as the new steps are joined to the old ones.
    return () if is_placed or walk.shared(caches) else (Doubt(rules.MISPLACED_UNIT),)


def _keeps_places(walk: Walk, source: Sequence[Dim], reading: Reading) -> bool:
    """Whether the reading leaves the leading axes as they are, up to the last dim that was 1."""
    count = max((at for at, dim in enumerate(source, 1) if not is_batch(walk, dim)), default=0)
    return count > 0 and tuple(source[:count]) == reading.shape[:count]


def doubts_of_order(
    source: Sequence[Dim], target: Sequence[Dim], readings: Sequence[Reading]
) -> Iterator[Doubt]:
    """What else the likeliest reading may be, if the target also fits the sizes out of order."""
    likeliest, *others = readings
    if -1 not in target and any(it.rule is rules.REORDERED_SIZES for it in others):
        yield Doubt(rules.SWAPPED_SIZES)
    if likeliest.rule is rules.REORDERED_SIZES and not _swaps_lengths(source, likeliest.shape):
        yield Doubt(rules.SPLIT_OF_SIZES)
    if likeliest.grouping is not None and likeliest.grouping.joins_a_window:
        yield Doubt(rules.OTHER_PRODUCT)


def doubts_of_poured_rows(
    walk: Walk, source: Sequence[Dim], shape: Sequence[Dim]
) -> tuple[Doubt, ...]:
    """A -1 that divides rows and sides together shows nothing of what the other entries were."""
    batches = dims.symbols_of(*walk.untold_batches)
    made = (dim for dim in shape if dim not in source and walk.is_frozen(dim))
    terms = (term for dim in made for term, _ in dims.terms_of(dim))
    divided = (atom.args[0] for term in terms for atom in term if atom.kind == "floordiv")
    is_poured = any(dims.symbols_of(it) & batches for it in divided)
    return (Doubt(rules.OTHER_PRODUCT),) * is_poured


def _swaps_lengths(source: Sequence[Dim], shape: Sequence[Dim]) -> bool:
    """Whether only dims of one origin change places, as in the shift of relative attention."""
    moved = (it for pair in zip(source, shape) if pair[0] != pair[1] for it in pair)
    return len(set(map(dims.symbols_of, moved))) == 1


def with_doubts(
    walk: Walk,
    node: ir.Node,
    candidate: Candidate[Reading],
    source: Sequence[Dim],
    target: Sequence[Dim],
    kept: Sequence[Dim] | None,
) -> Candidate[Reading]:
    """Adds the sources in which the node meant just what it says."""
    shape, doubts = candidate.value.shape, list(candidate.doubts)
    if node.op_type == "Squeeze" and not walk.shared(caches):
        lost = (it for it in source if walk.sample.is_unit(it) and it not in walk.batch_dims)
        doubts += [Doubt(rules.IDLE_SQUEEZE)] * any(it not in shape for it in lost)
    if kept is not None and -1 in target[1:] and 1 not in source[1:]:
        axis = target.index(-1)
        doubts += [Doubt(rules.INFERRED_COUNT)] * (shape[axis] == 1 != kept[axis])
    if node.op_type != "Squeeze" and may_misplace_a_cell(walk, tuple(source), target, shape):
        doubts.append(Doubt(rules.MISPLACED_UNIT))
    if -1 in target and not candidate.value.is_exact and _names_a_side(walk, source, target, shape):
        doubts.append(Doubt(rules.OTHER_PRODUCT))
    if not is_standard(producer_of(node.inputs[0]), "Transpose"):
        doubts += doubts_of_joined_cells(walk, source, shape)
    if kept is not None and -1 in target and any(map(_is_whole_windows, shape, target)):
        doubts.append(Doubt(rules.INFERRED_COUNT))
    if kept is not None and -1 in target and _crosses_windows(candidate.value, target):
        doubts.append(Doubt(rules.OTHER_PRODUCT))
    return replace(candidate, doubts=tuple(dict.fromkeys(doubts)))


def _names_a_side(
    walk: Walk, source: Sequence[Dim], target: Sequence[Dim], shape: Sequence[Dim]
) -> bool:
    """Whether a literal equals a side or the area of the input, and is read as neither."""
    factors = [it for dim in source for it in layout.factors_of(dim)]
    sides = [it for it in factors if walk.is_frozen(it) and it not in walk.batch_dims]
    if dims.symbols_of(*sides) <= dims.symbols_of(*target):
        return False  # the graph computes its entries from those itself
    named = (*sides, dims.product(sides))
    sizes = {size for size in map(walk.sample.at, named) if size >= SMALLEST_TELLING_SIZE}
    return any(
        entry in sizes and dim not in named and target.count(entry) > factors.count(entry)
        for entry, dim in zip(target, shape)
    )


def _crosses_windows(reading: Reading, target: Sequence[Dim]) -> bool:
    """Whether a literal is read as the windows of one side times a piece of the other side."""
    windows = reading.grouping.windows if reading.grouping else ()
    literals = (
        dim for dim, entry in zip(reading.shape, target) if isinstance(entry, int) and entry > 0
    )
    return any(
        layout.factors_of(dim) == (side // size, piece)
        for dim in literals
        for (side, size), (_, piece) in itertools.permutations(windows, 2)
    )


def _is_whole_windows(dim: Dim, entry: Dim) -> bool:
    """Whether a literal is read as a dim that is a multiple of it at every size."""
    is_replaced = isinstance(entry, int) and entry > 1 and not isinstance(dim, int)
    return is_replaced and dims.divide_exactly(dim, entry) is not None
