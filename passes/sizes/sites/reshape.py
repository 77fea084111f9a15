"""Sizes in Reshape targets."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.request import set_flag
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.caches import caches
from onnx_mend.passes.sizes.analyses.precision import producer_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, text_of
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.idioms.unit_lengths import doubts_of_joined_cells, may_misplace_a_cell
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.groupings import Grouping
from onnx_mend.passes.sizes.origins.readings import (
    Reading,
    readings_of,
    shape_as_written,
    signature_of,
)
from onnx_mend.passes.sizes.origins.traced_targets import TracedTarget
from onnx_mend.passes.sizes.sites.operands import fit_to_target
from onnx_mend.passes.sizes.sites.upstream import is_batch
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

_CODE = "baked-reshape"


def _reshape(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node = op.node
    if op.inputs[0].shape is None:
        return _with_unseen_input(walk, op)
    entries = op.entries(1)
    if None in entries or entries.count(-1) > 1:
        return None
    is_static = op.inputs[0].static_shape is not None and op.inputs[1].ints is not None
    if is_static and not walk.decide.is_set(node):
        return None
    written = [entry for entry in entries if entry is not None]
    source = fit_to_target(walk, op, written)
    target = list(written)
    for idiom in idioms_of(walk):
        target = idiom.target(walk, node, source, target)
    if not op.attribute("allowzero"):
        target = [source[a] if e == 0 and a < len(source) else e for a, e in enumerate(target)]
    has_zeros = 0 in written and walk.problem.has_zero_sizes
    if has_zeros and shape_as_written(walk, source, target) is None:
        return _spread_zeros(walk, op, source, written)
    outputs = decide_target(walk, op, source, written, target)
    return walk.general(op, {0: Fact(op.inputs[0].dtype, source)}) if outputs is None else outputs


def decide_target(
    walk: Walk, op: Operation, source: Sequence[Dim], written: Sequence[Dim], target: Sequence[Dim]
) -> Sequence[Fact] | None:
    """Picks a reading of `target`, which is what is `written` with its copied dims filled in."""
    node, source = op.node, [walk.equations.origins.recall(dim) for dim in source]
    by_hand = [axis for axis in range(len(target)) if walk.decide.is_set(node, axis)]
    target = [
        walk.decide.as_set(Slot(node, _CODE, f"shape[{axis}]", written[axis], axis))
        if axis in by_hand
        else entry
        for axis, entry in enumerate(target)
    ]
    readings = readings_of(walk, node, source, target)
    likeliest = [] if by_hand else readings[:1]
    if any(idiom.padded(walk, node, source, it) for it in likeliest for idiom in idioms_of(walk)):
        return _cut_padded(walk, op, written, readings[0])
    traced = TracedTarget(walk, node, source, target, by_hand)
    kept, fitting = traced.kept, traced.fitting(readings)
    if kept is not None or by_hand or fitting:
        readings = fitting
    if not readings and kept is None:
        return _without_reading(walk, op, source, target, bool(by_hand))
    if kept is not None:
        readings = _beside_kept(walk, source, readings, kept)
    signature = signature_of(walk, source, target)
    candidates = [
        as_candidate(walk, it, None if by_hand else kept, written, source) for it in readings
    ]
    if not by_hand:
        candidates = [_with_doubts(walk, node, it, source, target, kept) for it in candidates]
    doubts = (*candidates[0].doubts, *_doubts_of_order(source, target, readings))
    candidates[0] = replace(candidates[0], doubts=doubts)
    reading = walk.decide.pick(Slot(node, _CODE, "shape", list(written)), candidates, signature)
    assert reading is not None
    is_kept = not by_hand and _is_kept(walk, reading, kept)
    reading = replace(reading, shape=traced.shape_under(reading, is_kept))
    (output,) = record(walk, op, reading) if is_kept else adopt(walk, op, written, reading)
    result: Sequence[Dim] = output.shape or ()
    for idiom in idioms_of(walk):
        result = idiom.cropped(walk, node, result)
    return [Fact(output.dtype, tuple(result))]


def _doubts_of_order(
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


def _swaps_lengths(source: Sequence[Dim], shape: Sequence[Dim]) -> bool:
    """Whether only dims of one origin change places, as in the shift of relative attention."""
    moved = (it for pair in zip(source, shape) if pair[0] != pair[1] for it in pair)
    return len(set(map(dims.symbols_of, moved))) == 1


def _cut_padded(
    walk: Walk, op: Operation, written: Sequence[Dim], reading: Reading
) -> Sequence[Fact]:
    """The reading for an input that is filled up to whole windows: its counts round up."""
    assert reading.grouping is not None
    counts = {dim // size: dims.ceildiv(dim, size) for dim, size in reading.grouping.windows}
    pieces = tuple((counts.get(dim, dim), slot) for dim, slot in reading.grouping.pieces)
    grouping = replace(reading.grouping, pieces=pieces, windows=())
    reading = Reading(grouping.shape(len(written)), reading.rule, grouping)
    slot = Slot(op.node, _CODE, "shape", list(written))
    walk.decide.pick(slot, [as_candidate(walk, reading, None, written)])
    return adopt(walk, op, written, reading)


def as_candidate(
    walk: Walk,
    reading: Reading,
    kept: Sequence[Dim] | None,
    written: Sequence[Dim],
    source: Sequence[Dim] = (),
) -> Candidate[Reading]:
    """The reading as the engine takes it. One that the target gives already is no change."""
    shape = [walk.equations.origins.rejoin(dim) for dim in reading.shape]
    label = text_of(written if _is_kept(walk, reading, kept) else shape)
    label += " by a Transpose" if reading.moves else ""
    # Every axis of 1 looks alike, so a length of 1 may have gone into any.
    is_placed = is_batch(walk, dims.product(reading.shape)) or _keeps_places(walk, source, reading)
    # Behind a cache it has one place, as the new steps are joined to the old ones.
    doubts = () if is_placed or walk.shared(caches) else (Doubt(rules.MISPLACED_UNIT),)
    return Candidate(reading, reading.rule, label=label, sizes=reading.shape, doubts=doubts)


def _with_doubts(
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
        lost = (it for it in source if walk.sample.is_unit(it) and it not in walk.first_dims)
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
    return replace(candidate, doubts=tuple(dict.fromkeys(doubts)))


def _names_a_side(
    walk: Walk, source: Sequence[Dim], target: Sequence[Dim], shape: Sequence[Dim]
) -> bool:
    """Whether a literal equals a side or the area of the input, and is read as neither."""
    factors = [it for dim in source for it in layout.factors_of(dim)]
    sides = [it for it in factors if walk.is_frozen(it) and it not in walk.first_dims]
    if dims.symbols_of(*sides) <= dims.symbols_of(*target):
        return False  # the graph computes its entries from those itself
    named = (*sides, dims.product(sides))
    sizes = {size for size in map(walk.sample.at, named) if size >= SMALLEST_TELLING_SIZE}
    return any(
        entry in sizes and dim not in named and target.count(entry) > factors.count(entry)
        for entry, dim in zip(target, shape)
    )


def _is_whole_windows(dim: Dim, entry: Dim) -> bool:
    """Whether a literal is read as a dim that is a multiple of it at every size."""
    is_replaced = isinstance(entry, int) and entry > 1 and not isinstance(dim, int)
    return is_replaced and dims.divide_exactly(dim, entry) is not None


def _keeps_places(walk: Walk, source: Sequence[Dim], reading: Reading) -> bool:
    """Whether the reading leaves the leading axes as they are, up to the last dim that was 1."""
    count = max((at for at, dim in enumerate(source, 1) if not is_batch(walk, dim)), default=0)
    return count > 0 and tuple(source[:count]) == reading.shape[:count]


def _is_kept(walk: Walk, reading: Reading, kept: Sequence[Dim] | None) -> bool:
    if kept is None or reading.moves or not all(map(walk.sample.agree, reading.shape, kept)):
        return False
    # A -1 that is 1 only within the limits would hide that axis from the batch.
    return not any(own == 1 and walk.is_frozen(it) for own, it in zip(reading.shape, kept))


def _beside_kept(
    walk: Walk, source: Sequence[Dim], readings: Sequence[Reading], kept: tuple[Dim, ...]
) -> list[Reading]:
    """A target that works as it is comes first, unless its input was static at export."""
    same = [reading for reading in readings if _is_kept(walk, reading, kept)]
    if not readings or not walk.is_suspect(*source):
        return same[:1] or [Reading(kept)]
    if same and not walk.is_frozen(*source):
        return [same[0]] if readings[0] is same[0] else [same[0], readings[0]]
    return list(readings)


def _without_reading(
    walk: Walk, op: Operation, source: Sequence[Dim], target: Sequence[Dim], is_by_hand: bool
) -> Sequence[Fact] | None:
    """The target is no regrouping of the input: holes are in the way, or the sizes are lost."""
    node, plan = op.node, walk.plan
    if is_by_hand:
        message = f"the sizes set by hand give {list(target)}, which {list(source)} does not fill"
        plan.refuse(node, "size-conflict", message, hint="set each dynamic axis of this Reshape")
        return None
    holes = walk.equations.holes_in(*source, *target)
    if holes and walk.sample.covers(*source, *target) and walk.decide.settle(holes[0]):
        plan.visit(node)
        again = Operation(walk, node, [walk.fact(value) for value in node.inputs], op.version)
        return _reshape(walk, again) or walk.general(again)
    if holes and -1 not in target:
        recall = walk.equations.origins.recall
        walk.require_equal(layout.merge(source), layout.merge(map(recall, target)), node)
        return [Fact(op.inputs[0].dtype, tuple(target))]
    if walk.is_suspect(*source, *target) and not holes:
        message = f"its target {list(target)} is no regrouping of its input's dims {list(source)}"
        plan.refuse(node, "size-conflict", message, *source, *target, hint=_set_hint(op))
        with walk.quietly():
            return walk.apply_rule(node, op.inputs)
    return None


def _spread_zeros(
    walk: Walk, op: Operation, source: Sequence[Dim], written: Sequence[Dim]
) -> Sequence[Fact] | None:
    """Zeros that cannot mean "copy" take, in order, the dynamic factors that no entry has."""
    recall = walk.equations.origins.recall
    spare: list[Dim] = [
        f for dim in source for f in layout.factors_of(recall(dim)) if not isinstance(f, int)
    ]
    for factor in (f for entry in written for f in layout.factors_of(recall(entry))):
        if factor in spare:
            spare.remove(factor)
    target = list(written)
    zeros = [axis for axis, entry in enumerate(target) if entry == 0]
    if len(zeros) == len(spare) and (len(zeros) > 1 or -1 in target):
        for axis, factor in zip(zeros, spare):
            target[axis] = factor
    elif len(zeros) == 1 and -1 not in target:
        target[zeros[0]] = -1
    shape = shape_as_written(walk, source, target)
    if shape is None:
        return None
    readings = readings_of(walk, op.node, source, shape)
    shape = next((reading.shape for reading in readings if reading.shape == shape), shape)
    reading = Reading(shape, rules.ZEROS_IN_ORDER if len(zeros) > 1 else rules.MEMORY_ORDER)
    slot = Slot(op.node, "reshape-zero-size", "shape", list(written))
    walk.decide.pick(slot, [as_candidate(walk, reading, None, written)])
    return adopt(walk, op, written, reading)


def adopt(walk: Walk, op: Operation, written: Sequence[Dim], reading: Reading) -> Sequence[Fact]:
    """Plans to give the node the reading's shape."""
    outputs = record(walk, op, reading)
    shape = outputs[0].shape or ()
    if list(reading.shape) != list(written) or reading.moves:
        moving = reading.grouping if reading.moves else None
        walk.plan.edit(op.node, functools.partial(_rewrite, op.node, shape, moving))
    return outputs


def record(walk: Walk, op: Operation, reading: Reading) -> Sequence[Fact]:
    """The node's outputs under the reading, with the limits that its windows bring."""
    origins = walk.equations.origins
    for idiom in idioms_of(walk):
        idiom.reshaped(walk, op.node, reading)
    is_grid = reading.grouping is not None and reading.grouping.is_grid
    for dim, window in reading.grouping.windows if reading.grouping else ():
        origins.remember_split(dim, window, is_grid)
        if walk.is_suspect(dim):
            walk.note_condition(dim % window, 0, op.node)
    shape = (origins.remember(origins.rejoin(dim)) for dim in reading.shape)
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _rewrite(node: ir.Node, shape: Sequence[Dim], moving: Grouping | None, edit: Rewriter) -> None:
    entries = [dim if edit.builder.can_build(dim) else -1 for dim in shape]
    value = node.inputs[0]
    assert value is not None
    if moving is not None:
        pieces = moving.pieces
        order = sorted(range(len(pieces)), key=lambda index: pieces[index][1])
        apart = edit.builder.reshape(value, [dim for dim, _ in pieces])
        value = edit.add("Transpose", apart, perm=order)
    if node.op_type != "Reshape":
        edit.replace_node(node, edit.builder.reshape(value, entries))
        return
    edit.set_input(node, 0, value)
    edit.set_entries(node, 1, entries)
    if edit.opset >= 14:
        node.attributes["allowzero"] = ir.AttrInt64("allowzero", int(-1 not in entries))


def _with_unseen_input(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """Behind an unknown operator, nothing tells whether a literal target is baked."""
    node, written = op.node, op.entries(1)
    entries = tuple(
        walk.decide.as_set(Slot(node, _CODE, f"shape[{axis}]", entry, axis))
        for axis, entry in enumerate(written)
    )
    if entries != written:
        walk.plan.edit(node, lambda edit: edit.set_entries(node, 1, entries))
        return walk.general(op, {1: Fact(ir.DataType.INT64, (len(entries),), entries)})
    is_literal = all(isinstance(entry, int) for entry in written) and written != (-1,)
    if walk.problem.frozen and is_literal and not walk.decide.is_set(node):
        message = f"its input's shape is unknown, so nothing tells whether {list(written)} is baked"
        walk.plan.refuse(node, "size-unresolved", message, hint=_set_hint(op))
    return None


def _set_hint(op: Operation) -> str:
    return f"give the target's dynamic axes: {set_flag(op.node.name, ['AXIS'])}"


SITES: dict[str, Site] = {"Reshape": _reshape}
