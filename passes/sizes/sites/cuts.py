"""Sizes in the operators that cut an axis: Slice and Split."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided, replaced
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Answer
from onnx_mend.passes.sizes.engine.equations import Guess, Hole
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.upstream import (
    LAST_RESORT,
    STAYS,
    follow_upstream,
    same_origin,
    stay,
)

AT_A_JOINT = "a cut where tensors were joined stays at that joint"
FROM_THE_END = "a cut at the end of an axis, or next to it, stays so"
EQUAL_PARTS = "a cut into equal parts stays so"

_TO_THE_END = 2**63 - 1
_MOST_CUTS = 4


def _slice(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, shape = op.node, list(op.shape(0))
    if op.inputs[0].static_shape is not None and node not in trial.problem.overrides:
        return None
    starts, ends = (known_entries(op, name, index) for name, index in (("starts", 1), ("ends", 2)))
    axes, steps = op.int_list("axes", 3), op.int_list("steps", 4)
    if axes is None or steps is None:
        return None
    with trial.quietly():
        by_rule = trial.apply_rule(node, op.inputs)[0].shape or shape
    new_starts, new_ends, changes = list(starts), list(ends), []
    for index, axis in enumerate(axis % len(shape) for axis in axes or range(len(starts))):
        length, step, by_hand = (
            shape[axis],
            steps[index] if steps else 1,
            trial.override(node, axis),
        )
        if step < 1 or not (by_hand or trial.is_suspect(length)):
            shape[axis] = by_rule[axis]
            continue
        first, last = _slice_bounds(trial, op, axis, starts[index], 0 if by_hand else ends[index])
        begin = _position(trial, length, first.dim)
        last = Answer(begin + by_hand.dim * step) if by_hand else last
        for name, entries, answer in (("starts", new_starts, first), ("ends", new_ends, last)):
            if answer.dim != entries[index] or (answer.rule == STAYS and trial.is_frozen(length)):
                changes.append((f"{name}[{index}]", entries[index], answer))
                entries[index] = _as_entry(length, answer.dim, name == "ends")
        shape[axis] = _between(trial, length, begin, _position(trial, length, last.dim), step)
    if changes:
        is_changed = (new_starts, new_ends) != (list(starts), list(ends))
        apply = functools.partial(_rewrite_slice, node, new_starts, new_ends)
        trial.repair(node, "baked-slice", changes, apply if is_changed else None)
        if not all(isinstance(e, int) for e in (*new_starts, *new_ends)):
            trial.require_opset(node, 10)  # its bounds were attributes
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def known_entries(op: Operation, name: str, index: int) -> list[Dim]:
    """Ends the site, and leaves the node to its shape rule, if an entry is unknown."""
    entries = op.entries(index) if op.has_input(index) else op.attribute(name, ())
    if None in entries:
        raise Undecided
    return [entry for entry in entries if entry is not None]


def _slice_bounds(trial: Trial, op: Operation, axis: int, start: Dim, end: Dim) -> list[Answer]:
    node, length = op.node, op.shape(0)[axis]
    size = trial.sample.at(length)
    if trial.is_frozen(length) and isinstance(start, int) and start >= 0 and size > 1:
        cuts = _sibling_cuts(trial, node, axis)
        inner = {cut for cut in cuts if 0 < cut < size and _joint(trial, length, cut) is None}
        if len(inner) > _MOST_CUTS or (size > 2 and len(inner) == size - 1):
            message = f"it is one of many slices along {length}: a loop was unrolled at one size"
            trial.refuse(node, "content-lost", message, length)
        if isinstance(end, int) and min(end, size) == start + 1 and end > 0:  # one step
            if start == size - 1 and size > 2:
                return [Answer(length - 1, FROM_THE_END), Answer(length, FROM_THE_END)]
            return [Answer(start), Answer(end)]
    return [_cut(trial, node, role, axis, length, at) for role, at in enumerate((start, end))]


def _sibling_cuts(trial: Trial, node: ir.Node, axis: int) -> list[int]:
    """The literal bounds of all Slices of this node's input along the axis."""
    data, cuts = node.inputs[0], []
    assert data is not None
    rank = trial.fact(data).rank or 1
    for user, index in data.uses():
        if is_standard(user, "Slice") and index == 0 and len(user.inputs) > 3:
            starts, ends, axes = (trial.fact(value).ints or () for value in user.inputs[1:4])
            cuts += [c for *pair, a in zip(starts, ends, axes) if a % rank == axis for c in pair]
    return cuts


def _cut(trial: Trial, node: ir.Node, role: int, axis: int, length: Dim, literal: Dim) -> Answer:
    """What a position along a dynamic axis stands for."""
    size = trial.sample.at(length)
    if not isinstance(literal, int) or not 0 < literal <= size or not trial.sample.covers(length):
        return Answer(literal)
    if trial.is_frozen(length):
        joint = _joint(trial, length, literal)
        if joint is not None:
            return Answer(joint, AT_A_JOINT)
        if size == 1:
            return Answer(length, FROM_THE_END)
    if literal == 1 or isinstance(length, int):
        return Answer(literal)
    guesses = functools.partial(_guess_cut, trial, node, axis, literal)
    return trial.hole(node, role, axis, literal, guesses)


def _joint(trial: Trial, length: Dim, literal: int) -> Dim | None:
    length = trial.equations.origins.recall(length)
    parts, factors = layout.parts_of(length), layout.factors_of(length)
    if len(parts) == 1 and len(factors) > 1 and isinstance(factors[0], int):
        parts = (layout.merge(factors[1:]),) * factors[0]
    joints = (layout.join(parts[:count]) for count in range(1, len(parts)))
    return next((joint for joint in joints if trial.sample.at(joint) == literal), None)


def _guess_cut(
    trial: Trial, node: ir.Node, axis: int, literal: int, _: Sequence[Hole]
) -> list[Guess]:
    length = (trial.fact(node.inputs[0]).shape or ())[axis]
    if not trial.is_frozen(length):
        return stay(literal)
    size = trial.sample.at(length)
    guesses = follow_upstream(trial, node, literal, lambda dim, *_: same_origin(dim, length))
    if size - literal <= 1:
        guesses.append(Guess(length - (size - literal), FROM_THE_END, LAST_RESORT - 1))
    is_shared = node.op_type == "Split" or _sibling_cuts(trial, node, axis).count(literal) > 1
    if 2 * literal == size and is_shared:
        guesses.append(Guess(length // 2, EQUAL_PARTS, LAST_RESORT - 1))
    # Past the middle, a count from the front and one from the back are equally likely.
    return [*guesses, *stay(literal)] if guesses or 2 * literal <= size else []


def _position(trial: Trial, length: Dim, bound: Dim) -> Dim:
    """Where a bound falls on the axis, at sizes like the sample's."""
    at, size = trial.sample.at(bound), trial.sample.at(length)
    if at < 0:
        return length + bound if at >= -size else 0
    if isinstance(bound, int) and size < at < 2**31 - 1:
        return dims.minimum(length, bound)
    return length if at > size else bound


def _between(trial: Trial, length: Dim, begin: Dim, end: Dim, step: int) -> Dim:
    if step > 1:
        return dims.ceildiv(end - begin, step)
    parts = layout.parts_of(trial.equations.origins.recall(length))
    joints = [0, *itertools.accumulate(parts)]
    if begin in joints and end in joints and joints.index(begin) < joints.index(end):
        return layout.join(parts[joints.index(begin) : joints.index(end)])
    return end if begin == 0 else end - begin


def _as_entry(length: Dim, position: Dim, is_end: bool) -> Dim:
    """The position as a literal from the back, where Slice can take it so."""
    back = position - length
    if not isinstance(back, int) or isinstance(position, int) or back > 0:
        return position
    return _TO_THE_END if back == 0 and is_end else back or position


def _rewrite_slice(
    node: ir.Node, starts: Sequence[Dim | None], ends: Sequence[Dim | None], emit: Emitter
) -> None:
    for index, name, entries in ((1, "starts", starts), (2, "ends", ends)):
        if emit.editor.opset >= 10:
            emit.set_entries(node, index, entries)
        else:
            node.attributes[name] = ir.AttrInt64s(name, [e for e in entries if isinstance(e, int)])


def _split(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, shape = op.node, op.shape(0)
    axis, count = op.axis(len(shape)), len(node.outputs)
    length, written = shape[axis], op.int_list("split", 1)
    size = trial.sample.at(length)
    if written is None or not trial.is_suspect(length) or not trial.sample.covers(length):
        return None
    sizes = written or [size // count] * count
    if sum(sizes) != size or not (written or trial.is_frozen(length)):
        return None
    inner = list(itertools.accumulate(sizes[:-1]))
    is_joined = all(_joint(trial, length, cut) is not None for cut in inner)
    if not is_joined and (count > _MOST_CUTS + 1 or count == size > 2):
        message = f"it cuts {length} into {count} parts: a loop was unrolled at one size"
        trial.refuse(node, "content-lost", message, length)
    if len(set(sizes)) == 1 and not is_joined:
        cuts = [Answer(length // count * part, EQUAL_PARTS) for part in range(1, count)]
    else:
        cuts = [_cut(trial, node, part, axis, length, cut) for part, cut in enumerate(inner)]
    edges: list[Dim] = [0, *(cut.dim for cut in cuts), length]
    lengths = [_between(trial, length, *pair, 1) for pair in itertools.pairwise(edges)]
    if not written and not is_joined:
        return None
    if written or len(set(lengths)) > 1:
        why = next((cut for cut in cuts if cut.rule), cuts[0] if cuts else Answer(0, None, node))
        changes = [
            (f"split[{part}]", old, Answer(new, why.rule, why.forced_by))
            for part, (old, new) in enumerate(zip(sizes, lengths))
            if old != new
        ]
        trial.repair(
            node, "baked-split", changes, functools.partial(_rewrite_split, node, axis, edges)
        )
        trial.require_opset(node, 9)
    return [Fact(op.inputs[0].dtype, replaced(shape, axis, part)) for part in lengths]


def _rewrite_split(node: ir.Node, axis: int, edges: Sequence[Dim], emit: Emitter) -> None:
    pairs, data = list(itertools.pairwise(edges)), node.inputs[0]
    assert data is not None
    if emit.editor.opset >= 13:
        node.attributes.pop("num_outputs", None)
        emit.set_entries(node, 1, [end - start for start, end in pairs])
    else:
        emit.editor.replace_node(node, *(emit.slice(data, [axis], [a], [b]) for a, b in pairs))


SITES: dict[str, Site] = {"Slice": _slice, "Split": _split}
