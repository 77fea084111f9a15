"""Sizes in Reshape targets."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.request import set_flag
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, text_of
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.idiom import idioms_of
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
from onnx_mend.passes.sizes.sites.reshape_doubts import (
    doubts_of_order,
    doubts_of_poured_rows,
    doubts_of_units,
    with_doubts,
)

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
        candidates = [with_doubts(walk, node, it, source, target, kept) for it in candidates]
    doubts = (*candidates[0].doubts, *doubts_of_order(source, target, readings))
    doubts += doubts_of_poured_rows(walk, source, readings[0].shape)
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
    doubts = doubts_of_units(walk, source, reading)
    return Candidate(reading, reading.rule, label=label, sizes=reading.shape, doubts=doubts)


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
    windows = reading.grouping.windows if reading.grouping else ()
    is_grid = reading.grouping is not None and reading.grouping.is_grid
    shape = origins.rejoin_after(windows, is_grid, reading.shape)
    # `view(batch * heads, -1, size)` cuts the steps apart, and has as many again at any length.
    is_rejoined = not reading.moves and dims.product(shape) == dims.product(
        op.inputs[0].shape or ()
    )
    for dim, window in windows:
        if not is_rejoined or dim % window == 0:
            origins.remember_split(dim, window, is_grid)
            if walk.is_suspect(dim):
                _require_whole(walk, op, shape, dim, window)
    return [Fact(op.inputs[0].dtype, tuple(map(origins.remember, shape)))]


def _require_whole(walk: Walk, op: Operation, shape: Sequence[Dim], dim: Dim, window: int) -> None:
    """The node fails on a remainder by itself, unless a -1 has other factors to take it up."""
    walk.note_condition(dim % window, 0, op.node)
    inferred = (it for it, entry in zip(shape, op.input(1).elements or ()) if entry == -1)
    if dim % window != 0 and any(it != dim // window for it in inferred):
        walk.plan.guard(Limit(dim % window, "==", 0, op.node.name))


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
