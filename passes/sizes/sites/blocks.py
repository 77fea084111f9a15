"""The block that a slice assignment such as `x[a:b] = y` writes, which ScatterND's indices list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.linear import measure
from onnx_mend.passes.sizes.sites.cuts import joint_at
from onnx_mend.passes.sizes.sites.ends import decide_front
from onnx_mend.passes.sizes.sites.upstream import (
    derived_from,
    follow_upstream,
    is_margin,
    margin,
    signed,
    stay,
)


def decide_block(
    walk: Walk, node: ir.Node, shape: Sequence[Dim], axis: int, written: range, length: Dim
) -> tuple[Dim, Dim]:
    """The start and the count of the written steps, along an axis of the updates' shape."""
    own = shape[axis] if axis < len(shape) else None
    counted = Slot(node, "baked-slice", f"count of axis {axis}", len(written), depends_on=[length])
    count = _count(walk, counted, own, written, length)
    slot = Slot(node, "baked-slice", f"start of axis {axis}", written.start)
    rest = walk.equations.resolve(length - count)
    if isinstance(rest, int) or not walk.is_resolved(rest):
        return written.start, count
    start = decide_front(walk, replace(slot, literal=_start(walk, slot, length, rest)), rest)
    # ScatterND would count a start below 0 from the end.
    for low, high in dict.fromkeys([(0, start), (start, rest)]):
        if not dims.is_at_most(low, high):
            walk.plan.guard(Limit(count + low, "<=", count + high, node.name))
    return start, count


def _count(walk: Walk, slot: Slot, own: Dim | None, written: range, length: Dim) -> Dim:
    """The updates' own length, unless that was baked too."""
    literal, size, updates = len(written), walk.sample.at(length), slot.node.inputs[2]
    is_data = updates is not None and not walk.is_constant(updates)
    if (
        is_data
        and own is not None
        and walk.is_resolved(own)
        and (literal < size or not isinstance(own, int))
    ):
        return own
    before, after = written.start, size - written.stop
    # The indices of `x[:-2] = 0` are those of `x[:20] = 0`. A frame, or data, tells more.
    is_from_end = after <= 1 or after == before or is_data
    if is_from_end and is_margin(before, size) and is_margin(after, size):
        return length - (size - literal)
    return walk.decide.size(slot, lambda _: _counts(walk, slot, written, length))


def _counts(walk: Walk, slot: Slot, written: range, length: Dim) -> list[Candidate[Dim]]:
    literal, size = len(written), walk.sample.at(length)
    first, last = (_at_a_joint(walk, length, it) for it in (written.start, written.stop))
    if first is not None and last is not None:
        return [Candidate(last - first, rules.CUT_AT_JOINT), stay(literal, Standing.UNSEEN)]
    if is_margin(literal, size):
        return [margin(literal)]
    inner = Candidate(length - (size - literal), rules.CUT_FROM_END)
    kept = [inner, stay(literal, Standing.SIGNED)] if 2 * literal > size else [stay(literal)]
    shares = derived_from(walk, length, literal)
    return [*follow_upstream(walk, slot.node, literal), *kept, *shares]


def _at_a_joint(walk: Walk, length: Dim, position: int) -> Dim | None:
    ends = {0: 0, walk.sample.at(length): length}
    return ends.get(position, joint_at(walk, length, position))


def _start(walk: Walk, slot: Slot, length: Dim, rest: Dim) -> Dim:
    """The block keeps its distance from the nearer end. That is plain only for a few steps."""
    before, size = int(slot.literal), walk.sample.at(length)
    after = walk.sample.at(rest) - before
    if not before or not after:
        return rest if before else 0
    slot, from_end = replace(slot, depends_on=[length]), Candidate(rest - after, rules.CUT_FROM_END)
    if (joint := joint_at(walk, length, before)) is not None:
        found = [Candidate(joint, rules.CUT_AT_JOINT), stay(before, Standing.UNSEEN)]
    elif not is_margin(min(before, after), size):
        centre = [rest // 2] if walk.sample.at(rest // 2) == before else []
        centred = (Candidate(it, rules.CENTRED_CUT) for it in centre)
        found = [stay(before), *signed([from_end]), *centred]
    elif before <= after:
        found = [margin(before), replace(from_end, standing=Standing.UNSEEN)]
    else:
        found = [replace(from_end, refuted=from_end.rule.rivals), stay(before, Standing.UNSEEN)]
    return walk.decide.pick_size(slot, found)


def fit_strided_buffer(walk: Walk, op: Operation, lengths: Sequence[Dim]) -> None:
    """`buffer[1::2] = x` needs a buffer that grows twice as fast as `x`."""
    node, (data, indices, _) = op.node, op.node.inputs
    is_open = data is not None and walk.is_constant(data) and walk.equations.holes_in(*lengths)
    cells = walk.shared(contents_of).of(indices) if is_open and indices is not None else None
    for column, length in zip(() if cells is None else np.moveaxis(cells, -1, 0), lengths):
        slopes = measure(column, list(range(column.ndim)))
        if slopes is None or len(slopes.steps) != 1:
            continue
        ((axis, steps),) = slopes.steps.items()
        step, size, count = int(steps.item()), walk.sample.at(length), op.shape(2)[axis]
        if step > 1 and size == step * column.shape[axis] and walk.is_frozen(count):
            walk.require_equal(length, step * count, node)
