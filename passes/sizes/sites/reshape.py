"""Sizes in Reshape targets, and in the operators that stand for a Reshape."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Answer
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.groupings import Grouping
from onnx_mend.passes.sizes.origins.readings import (
    BY_SIZE,
    MEMORY_ORDER,
    POURED,
    Reading,
    fits,
    readings_of,
    shape_as_written,
    signature_of,
)
from onnx_mend.passes.sizes.sites.operands import fit_to_target


def _reshape(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, source = op.node, op.inputs[0].shape
    if source is None:
        _refuse_unseen_input(trial, op)
        return None
    entries = op.entries(1)
    if None in entries or entries.count(-1) > 1:
        return None
    is_static = op.inputs[0].static_shape is not None and op.inputs[1].ints is not None
    if is_static and node not in trial.problem.overrides:
        return None
    written = [entry for entry in entries if entry is not None]
    fit_to_target(trial, op, written)
    source, target = op.shape(0), list(written)
    if not op.attribute("allowzero"):
        target = [source[a] if e == 0 and a < len(source) else e for a, e in enumerate(target)]
    if (
        0 in written
        and trial.problem.has_zero_sizes
        and shape_as_written(trial, source, target) is None
    ):
        return _spread_zeros(trial, op, source, written)
    return _choose_reading(trial, op, source, written, target)


def _squeeze(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    """A Squeeze of a dim that was 1 merges it, and one without axes drops only true 1s."""
    node, shape, axes = op.node, op.shape(0), op.int_list("axes", 1)
    if axes is None or not trial.is_frozen(*shape):
        return None
    users = node.successors()
    is_undone = bool(users) and all(is_standard(user, "Unsqueeze") for user in users)
    if not axes and is_undone and any(map(trial.sample.is_unit, shape)):
        axes = tuple(axis for axis, dim in enumerate(shape) if trial.sample.at(dim) == 1)
    if axes:
        dropped = [axis % len(shape) for axis in axes]
        if not any(trial.sample.is_unit(shape[axis]) for axis in dropped):
            return None
        target = [trial.sample.at(dim) for axis, dim in enumerate(shape) if axis not in dropped]
        return _choose_reading(trial, op, shape, target, target)
    ones = [axis for axis, dim in enumerate(shape) if dim == 1]

    def apply(emit: Emitter) -> None:
        value = _data(node)
        value = emit.editor.add_with_axes("Squeeze", value, ones) if ones else value
        emit.editor.replace_node(node, value)

    rule = "a Squeeze without axes drops the dims that are always 1"
    trial.plan(
        node, "baked-squeeze", f"axes: all -> {ones}", rule, None, dims.symbols_of(*shape), apply
    )
    return [Fact(op.inputs[0].dtype, tuple(dim for dim in shape if dim != 1))]


def _unsqueeze(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    """A simplifier writes `[1*seq, n]` to `[1, seq, n]` as an Unsqueeze."""
    shape = op.shape(0)
    merged = (layout.factors_of(dim) for dim in shape if isinstance(dim, layout.Merged))
    if not any(trial.sample.is_unit(f) and trial.is_frozen(f) for fs in merged for f in fs):
        return None
    outputs = trial.general(op)
    if not outputs or outputs[0].shape is None:
        return outputs
    kept = outputs[0].shape
    others = readings_of(trial, shape, [trial.sample.at(dim) for dim in kept], None)
    options = [Reading(kept), *(reading for reading in others if reading.shape != kept)]
    reading = trial.choose(op.node, signature_of(trial, shape, kept), options)
    return outputs if reading is options[0] else _adopt(trial, op, kept, reading, {})


def _flatten(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    shape, axis = op.shape(0), op.attribute("axis", 1)
    if op.inputs[0].static_shape is not None:
        return None
    halves = (
        layout.merge(map(trial.equations.origins.recall, s)) for s in (shape[:axis], shape[axis:])
    )
    return [Fact(op.inputs[0].dtype, tuple(map(trial.equations.origins.remember, halves)))]


def _choose_reading(
    trial: Trial,
    op: Operation,
    source: Sequence[Dim],
    written: Sequence[Dim],
    target: Sequence[Dim],
) -> Sequence[Fact] | None:
    node, sample = op.node, trial.sample
    source = [trial.equations.origins.recall(dim) for dim in source]
    by_hand = {a: found for a in range(len(target)) if (found := trial.override(node, a))}
    target = [by_hand[a].dim if a in by_hand else entry for a, entry in enumerate(target)]
    inferred = target.index(-1) if -1 in target else None
    sizes = [sample.at(entry) for entry in target]
    rest: int = math.prod(sizes)
    if inferred is not None and rest:
        sizes[inferred] = math.prod(map(sample.at, source)) // -rest
    readings = readings_of(trial, source, sizes, inferred)
    kept = shape_as_written(trial, source, target)
    pinned = [a for a, entry in enumerate(target) if a in by_hand or not isinstance(entry, int)]
    fitting = [r for r in readings if all(fits(trial, r.shape[a], target[a]) for a in pinned)]
    if kept is not None or by_hand or fitting:
        readings = fitting
    in_place = [reading for reading in readings if not reading.moves]
    if len(in_place) == 1 and in_place[0] is readings[0] and in_place[0].rule == MEMORY_ORDER:
        readings[0] = replace(readings[0], rule=None)  # the pinned entries leave no choice
    if not readings and kept is None:
        return _without_reading(trial, op, source, target, bool(by_hand))
    signature = signature_of(trial, source, sizes)
    if kept is not None:
        same = [r for r in readings if all(map(sample.agree, r.shape, kept)) and not r.moves]
        if not readings or (same and not trial.is_frozen(*source)):
            as_written = same[0] if same else Reading(kept)
            is_baked = trial.is_suspect(*source) and readings and readings[0] is not as_written
            readings = [as_written, *readings[:1]] if is_baked else [as_written]
            signature = POURED
        elif not trial.is_suspect(*source):
            readings = [Reading(kept)]
    reading = trial.choose(node, signature, readings)
    shape = list(reading.shape)
    for axis in pinned:
        shape[axis] = trial.require_equal(shape[axis], target[axis], node)
    reading = Reading(tuple(shape), reading.rule, reading.grouping)
    is_kept = kept is not None and all(map(sample.agree, shape, kept)) and not reading.moves
    if is_kept and not by_hand:
        return _record(trial, op, reading)
    return _adopt(trial, op, written, reading, by_hand)


def _without_reading(
    trial: Trial, op: Operation, source: Sequence[Dim], target: Sequence[Dim], is_by_hand: bool
) -> Sequence[Fact] | None:
    """The target is no regrouping of the input: holes are in the way, or the sizes are lost."""
    node, sample = op.node, trial.sample
    if is_by_hand:
        message = f"the sizes set by hand give {list(target)}, which {list(source)} does not fill"
        trial.refuse(node, "size-conflict", message, hint="set each dynamic axis of this Reshape")
        return None
    holes = trial.equations.holes_in(*source, *target)
    if holes and sample.covers(*source, *target) and all(map(trial.settle, holes[:1])):
        trial.edits.pop(node, None)
        op.inputs = [trial.fact(value) for value in node.inputs]
        return _reshape(trial, op)
    if holes and -1 not in target:
        recall = trial.equations.origins.recall
        trial.require_equal(layout.merge(source), layout.merge(map(recall, target)), node)
        return [Fact(op.inputs[0].dtype, tuple(target))]
    if trial.is_suspect(*source, *target) and not holes:
        message = f"its target {list(target)} is no regrouping of its input's dims {list(source)}"
        hint = f"give the target's dynamic axes: --set '{node.name}:AXIS=EXPRESSION,...'"
        trial.refuse(node, "size-conflict", message, *source, *target, hint=hint)
        with trial.quietly():
            return trial.apply_rule(node, op.inputs)
    return None


def _spread_zeros(
    trial: Trial, op: Operation, source: Sequence[Dim], written: Sequence[Dim]
) -> Sequence[Fact] | None:
    """Zeros that cannot mean "copy" take, in order, the dynamic factors that no entry has."""
    recall = trial.equations.origins.recall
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
    shape = shape_as_written(trial, source, target)
    if shape is None:
        return None
    readings = readings_of(trial, source, [trial.sample.at(dim) for dim in shape], None)
    shape = next((reading.shape for reading in readings if reading.shape == shape), shape)
    rule = MEMORY_ORDER if len(zeros) > 1 else None
    return _adopt(trial, op, written, Reading(shape, rule), {}, "reshape-zero-size")


def _adopt(
    trial: Trial,
    op: Operation,
    written: Sequence[Dim],
    reading: Reading,
    by_hand: dict[int, Answer],
    code: str = "baked-reshape",
) -> Sequence[Fact]:
    node, outputs = op.node, _record(trial, op, reading)
    shape = outputs[0].shape or ()
    changes = [
        (f"shape[{axis}]", old, by_hand.get(axis, Answer(new, reading.rule, node)))
        for axis, (old, new) in enumerate(zip(written, shape))
        if old != new and (old not in (0, -1) or not isinstance(new, int) or axis in by_hand)
    ]
    if changes:
        moving = reading.grouping if reading.moves else None
        trial.repair(node, code, changes, functools.partial(_rewrite, node, shape, moving))
    return outputs


def _record(trial: Trial, op: Operation, reading: Reading) -> Sequence[Fact]:
    origins = trial.equations.origins
    if reading.rule == BY_SIZE:
        trial.progress.shifted.update(reading.shape)
    for dim, window in reading.grouping.windows if reading.grouping else ():
        origins.remember_split(dim, window)
        for hole in trial.equations.holes_in(dim):
            trial.equations.multiples[str(hole.symbol)] = window
        if trial.is_suspect(dim):
            trial.note_condition(dim % window, 0, op.node)
    shape = (origins.remember(origins.rejoin(dim)) for dim in reading.shape)
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _rewrite(node: ir.Node, shape: Sequence[Dim], moving: Grouping | None, emit: Emitter) -> None:
    entries = [dim if emit.builder.can_build(dim) else -1 for dim in shape]
    value = _data(node)
    if moving is not None:
        pieces = moving.pieces
        order = sorted(range(len(pieces)), key=lambda index: pieces[index][1])
        apart = emit.builder.reshape(value, [dim for dim, _ in pieces])
        value = emit.editor.add("Transpose", apart, perm=order)
    if node.op_type != "Reshape":
        emit.editor.replace_node(node, emit.builder.reshape(value, entries))
        return
    node.replace_input_with(0, value)
    emit.set_entries(node, 1, entries)
    if emit.editor.opset >= 14:
        node.attributes["allowzero"] = ir.AttrInt64("allowzero", int(-1 not in entries))


def _refuse_unseen_input(trial: Trial, op: Operation) -> None:
    """Behind an unknown operator, nothing tells whether a literal target is baked."""
    node = op.node
    try:
        written = op.entries(1)
    except Undecided:
        return
    by_hand = {a: found for a in range(len(written)) if (found := trial.override(node, a))}
    if by_hand:
        entries = [by_hand[a].dim if a in by_hand else e for a, e in enumerate(written)]
        changes = [(f"shape[{a}]", written[a], answer) for a, answer in by_hand.items()]
        trial.repair(
            node, "baked-reshape", changes, lambda emit: emit.set_entries(node, 1, entries)
        )
        op.inputs = [op.inputs[0], Fact(ir.DataType.INT64, (len(entries),), tuple(entries))]
    elif trial.problem.frozen and all(isinstance(e, int) for e in written) and written != (-1,):
        message = f"its input's shape is unknown, so nothing tells whether {list(written)} is baked"
        hint = f"give the target's axes: --set '{node.name}:AXIS=EXPRESSION,...'"
        trial.refuse(node, "size-unresolved", message, hint=hint)


def _data(node: ir.Node) -> ir.Value:
    value = node.inputs[0]
    assert value is not None
    return value


SITES: dict[str, Site] = {
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
}
