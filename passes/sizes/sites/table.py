"""Sizes in operators that are told how much to make, such as Expand, Tile and ConstantOfShape."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Answer
from onnx_mend.passes.sizes.engine.equations import Guess, Hole
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.upstream import Kinship, follow_upstream, stay


def _expand(trial: Trial, op: Operation) -> None:
    source, written = op.shape(0), op.entries(1)
    rank = max(len(source), len(written))
    answers: dict[int, Answer | None] = {}
    for index, entry in enumerate(written):
        offset = index - len(written)
        own = source[offset] if -offset <= len(source) else 1
        answer = trial.override(op.node, rank + offset)
        if answer is None and isinstance(entry, int) and entry > 1:
            if own == 1:
                answer = _count(
                    trial, op.node, rank + offset, entry, _not_the_batch([*source, *written])
                )
            elif trial.is_suspect(own) and trial.sample.at(own) == entry:
                answer = Answer(own, forced_by=op.node)
        answers[index] = answer
    _set_operand(trial, op, 1, "baked-expand", "shape", answers)


def _constant_of_shape(trial: Trial, op: Operation) -> None:
    written = op.entries(0)
    answers = {
        axis: trial.override(op.node, axis)
        or _count(trial, op.node, axis, entry, _not_the_batch(written))
        for axis, entry in enumerate(written)
    }
    _set_operand(trial, op, 0, "baked-fill", "shape", answers)


def _tile(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, source, written = op.node, op.shape(0), op.entries(1)
    answers: dict[int, Answer | None] = {}
    for axis, (own, entry) in enumerate(zip(source, written)):
        by_hand = trial.override(node, axis)
        if by_hand is not None:
            answers[axis] = Answer(by_hand.dim // own)
        else:  # repeats of a longer axis are a count, and seldom a dim
            answers[axis] = _count(
                trial, node, axis, entry, _not_the_batch(source) if own == 1 else lambda *_: False
            )
    repeats = _set_operand(trial, op, 1, "baked-tile", "repeats", answers)
    if None in repeats or len(repeats) != len(source):
        return None
    shape = (layout.merge([op.or_fresh(count), own]) for count, own in zip(repeats, source))
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _range(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    """A Range of literals is a folded tensor like any other, unless its length is set by hand."""
    node, length, dtype = op.node, trial.override(op.node, 0), op.inputs[0].dtype
    if length is None or dtype is None:
        return None

    def apply(emit: Emitter) -> None:
        start, _, step = node.inputs
        span = emit.editor.add("Mul", step, emit.number(length.dim, dtype))
        node.replace_input_with(1, emit.editor.add("Add", start, span))

    trial.repair(node, "baked-fill", [("length", op.scalar(1), length)], apply)
    return [Fact(dtype, (length.dim,))]


def _top_k(trial: Trial, op: Operation) -> None:
    """A `k` as large as the axis is a sort."""
    shape, count = op.shape(0), op.scalar(1)
    axis = op.axis(len(shape), -1)
    answer = trial.override(op.node, axis)
    if answer is None and trial.is_frozen(shape[axis]) and count == trial.sample.at(shape[axis]):
        answer = Answer(shape[axis], "a TopK of a whole axis is a sort")
    if answer is not None:
        _set_operand(trial, op, 1, "baked-count", "k", {0: answer})


def _affine_grid(trial: Trial, op: Operation) -> None:
    node, written = op.node, op.entries(1)
    batch = op.shape(0)[0]
    answers = {0: Answer(batch, forced_by=node) if trial.is_suspect(batch) else None}
    for axis, entry in enumerate(written[2:], 2):

        def is_akin(_: Dim, other_axis: int, rank: int, axis: int = axis) -> bool:
            return (other_axis, rank) == (axis, len(written))

        answers[axis] = trial.override(node, axis - 1) or _count(trial, node, axis, entry, is_akin)
    _set_operand(trial, op, 1, "baked-fill", "size", answers)


def _random(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    """Noise of a literal shape would broadcast, and give every row of a batch the same."""
    node, written = op.node, list(op.attribute("shape"))
    if not trial.problem.frozen:
        return None

    def guesses(axis: int, _: Sequence[Hole]) -> list[Guess]:
        followed = follow_upstream(trial, node, written[axis], lambda _, other, __: other == axis)
        return [*followed, *stay(written[axis])]

    answers = [
        trial.override(node, a) or trial.hole(node, "count", a, n, functools.partial(guesses, a))
        for a, n in enumerate(written)
    ]
    shape = tuple(answer.dim for answer in answers)
    dtype = ir.DataType(op.attribute("dtype", ir.DataType.FLOAT))

    def apply(emit: Emitter) -> None:
        like = emit.builder.expand(emit.editor.constant(0, dtype.numpy()), shape)
        attributes = {name: value for name, value in node.attributes.items() if name != "shape"}
        emit.editor.replace_node(node, emit.editor.add(f"{node.op_type}Like", like, **attributes))

    changes = [(f"shape[{a}]", n, answers[a]) for a, n in enumerate(written) if n != shape[a]]
    if changes:
        trial.require_opset(node, 8)
        trial.repair(node, "baked-fill", changes, apply)
    return [Fact(dtype, shape)]


def _not_the_batch(shape: Sequence[Dim | None]) -> Kinship:
    """No tensor has its leading dim, the batch, a second time."""
    batch = dims.symbols_of(*(dim for dim in shape[:1] if dim is not None))
    return lambda dim, axis, _: axis != 0 or batch.isdisjoint(dims.symbols_of(dim))


def _count(
    trial: Trial, node: ir.Node, axis: int, entry: Dim | None, is_akin: Kinship
) -> Answer | None:
    """A hole for a literal count. One of 1 stays: a missing dim is put back where it is needed."""
    if not isinstance(entry, int) or entry < 2 or not trial.problem.sample:
        return None

    def guesses(_: Sequence[Hole]) -> list[Guess]:
        return [*follow_upstream(trial, node, entry, is_akin), *stay(entry)]

    return trial.hole(node, "count", axis, entry, guesses)


def _set_operand(
    trial: Trial, op: Operation, index: int, code: str, name: str, answers: dict[int, Answer | None]
) -> list[Dim | None]:
    """Plans the operand's new entries, and shows them to the node's shape rule."""
    entries = list(op.entries(index))
    changes = []
    for position, answer in answers.items():
        if answer is not None and answer.dim != entries[position]:
            changes.append((f"{name}[{position}]", entries[position], answer))
            entries[position] = answer.dim
    if changes:
        apply = functools.partial(Emitter.set_entries, node=op.node, index=index, entries=entries)
        trial.repair(op.node, code, changes, apply)
        operand = Fact(ir.DataType.INT64, (len(entries),), tuple(entries))
        op.inputs = [*op.inputs[:index], operand, *op.inputs[index + 1 :]]
    return entries


SITES: dict[str, Site] = {
    "AffineGrid": _affine_grid,
    "ConstantOfShape": _constant_of_shape,
    "Expand": _expand,
    "RandomNormal": _random,
    "RandomUniform": _random,
    "Range": _range,
    "Tile": _tile,
    "TopK": _top_k,
}
