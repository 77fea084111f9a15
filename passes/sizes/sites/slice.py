"""The bounds of a Slice."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.sequences import SHIFTED_VIEWS
from onnx_mend.passes.rules.sizes import CAP, CENTRED_CUT, CUT_TO_THE_END, LITERAL_STAYS
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax
from onnx_mend.passes.sizes.sites.cuts import (
    cuts_by_idioms,
    decide_cut,
    joint_at,
    known_entries,
    length_between,
    shifted_views,
)
from onnx_mend.passes.sizes.sites.ends import decide_front
from onnx_mend.passes.sizes.sites.fixed_axes import decide_lone_cut
from onnx_mend.passes.sizes.sites.steps import counts_from_the_front, decide_step
from onnx_mend.passes.sizes.sites.upstream import require_order, stay

_TO_THE_END = 2**63 - 1
_LEAST_ENDLESS = 2**31 - 1


def _slice(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, shape = op.node, list(op.shape(0))
    is_static = op.inputs[0].static_shape is not None and not walk.decide.is_set(node)
    if is_static and op.inputs[0].elements is not None:
        return None
    written = known_entries(op, "starts", 1), known_entries(op, "ends", 2)
    axes, steps = op.int_list("axes", 3), op.int_list("steps", 4)
    if axes is None or steps is None:
        return None
    with walk.quietly():
        by_rule = walk.apply_rule(node, op.inputs)[0].shape or shape
    starts, ends = map(list, written)
    for index, axis in enumerate(axis % len(shape) for axis in axes or range(len(starts))):
        length, step = shape[axis], steps[index] if steps else 1
        first = Slot(node, "baked-slice", f"starts[{index}]", starts[index])
        last = Slot(node, "baked-slice", f"ends[{index}]", ends[index], axis)
        if step < 1 or not (walk.decide.is_set(node, axis) or walk.is_suspect(length)):
            bounds = [
                decide_lone_cut(walk, it, axis, length) if step == 1 else it.literal
                for it in (first, last)
            ]
            shape[axis] = by_rule[axis]
            if bounds != [starts[index], ends[index]]:
                starts[index], ends[index] = bounds
                begin, stop = (_position(walk, length, it) for it in bounds)
                shape[axis] = stop - begin
            continue
        start, end = _bounds(walk, first, last, length, step)
        if start != starts[index]:
            starts[index] = _as_entry(length, start, is_end=False)
        if end != ends[index]:
            ends[index] = _as_entry(length, end, is_end=True)
        begin, stop = (_position(walk, length, bound) for bound in (start, end))
        is_moved = (start, end) != (first.literal, last.literal)
        # The tracer keeps the sizes in `x[1 : 1 + min(h, w)]`, and folds what Python did to them.
        is_traced = walk.is_frozen(length) and walk.is_frozen(last.literal)
        if is_moved or is_traced:
            require_order(walk, node, 0, begin, stop, length)
        if not is_moved and walk.sample.agree(stop, length) and dims.is_at_most(length, stop):
            stop = length  # the last of TorchScript's chunks is rounded up, and ends with the axis
        shape[axis] = length_between(walk, length, begin, stop, step)
        is_offset = is_traced and isinstance(first.literal, int) and first.literal > 0
        if step == 1 and (is_moved or is_offset or isinstance(shape[axis], int)):
            front = decide_front(walk, replace(first, literal=begin), length - shape[axis])
            if front != begin:
                starts[index], ends[index] = front, front + shape[axis]
                if isinstance(shape[axis], int):
                    walk.plan.guard(Limit(length, ">=", shape[axis], node.name))
    if (starts, ends) != written:
        is_literal = all(isinstance(entry, int) for entry in (*starts, *ends))
        # Before opset 10 the bounds were attributes.
        walk.plan.edit(
            node, functools.partial(_rewrite, node, starts, ends), 1 if is_literal else 10
        )
    elif is_static:
        return None
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _bounds(walk: Walk, first: Slot, last: Slot, length: Dim, step: int) -> tuple[Dim, Dim]:
    axis, size = last.axis, walk.sample.at(length)
    assert axis is not None
    is_literal = isinstance(first.literal, int) and isinstance(last.literal, int)
    is_free = walk.is_frozen(length) and not walk.decide.is_set(last.node, axis)
    if is_literal and is_free and (width := shifted_views(walk, last.node, axis)) is not None:
        views = [
            Candidate(first.literal + width, SHIFTED_VIEWS),
            stay(last.literal, Standing.UNSEEN),
        ]
        if first.literal > 1:
            walk.decide.keep(first, SHIFTED_VIEWS)
        end = last.literal if last.literal > size else walk.decide.pick_size(last, views)
        return first.literal, end
    is_one_step = is_literal and first.literal >= 0 and min(last.literal, size) == first.literal + 1
    is_tail = is_one_step and last.literal >= size and cuts_by_idioms(walk, first, length)
    # Of two steps, each is also all but the other.
    is_half = size == 2 and counts_from_the_front(walk, last.node)
    joints = (joint_at(walk, length, it.literal) for it in (first, last) if is_one_step)
    is_part = any(isinstance(it, Expr) and not isinstance(length - it, int) for it in joints)
    if is_one_step and size > 1 and is_free and not (is_tail or is_half or is_part):
        start = decide_step(walk, first, length)
        return start, walk.decide.equate(
            last, last.literal if start == first.literal else start + 1
        )
    if is_literal and is_free and step == 1 and (centred := _centred(walk, first, last, length)):
        return centred
    start = decide_cut(walk, first, axis, length)
    begin = _position(walk, length, start)
    if (
        is_literal
        and is_free
        and 0 < first.literal < last.literal == size
        and is_from_jax(walk.model)
    ):
        # This is how JAX writes `x[a:]`. As a hole, the end would give way to a sibling's `[:-a]`.
        whole = Candidate(length, CUT_TO_THE_END, refuted=(CAP,))
        return start, walk.decide.pick_size(last, [whole, stay(size, Standing.UNSEEN)])
    last = replace(last, from_output=lambda count: begin + count * step)
    return start, decide_cut(walk, last, axis, length)


def _centred(walk: Walk, first: Slot, last: Slot, length: Dim) -> tuple[Dim, Dim] | None:
    """The bounds of a centre crop, if `--assume` or an example says that it is one."""
    width, margin = last.literal - first.literal, first.literal
    if min(width, margin) < 1 or walk.sample.at(length) - last.literal not in (margin, margin + 1):
        return None
    is_assumed = walk.problem.evidence.request.assumes(CENTRED_CUT.id, first.node.name)
    if not is_assumed and not walk.state.tries_unseen:
        return None  # each bound has its own rivals, and this one would only repeat them
    start = (length - width) // 2
    slot = replace(first, place=f"centre of axis {last.axis}", literal="as cut")
    readings = [
        Candidate(None, LITERAL_STAYS, sizes=(margin,), refuted=LITERAL_STAYS.rivals),
        Candidate(start, CENTRED_CUT),
    ]
    if walk.decide.pick(slot, readings) is None:
        return None
    walk.plan.guard(Limit(length, ">=", width, first.node.name))
    return walk.decide.equate(first, start), walk.decide.equate(last, start + width)


def _position(walk: Walk, length: Dim, bound: Dim) -> Dim:
    """Where a bound falls on the axis, at sizes like the sample's."""
    at, size = walk.sample.at(bound), walk.sample.at(length)
    if at < 0:
        return length + bound if at >= -size else 0
    if isinstance(bound, int) and size < at < _LEAST_ENDLESS:
        return dims.minimum(length, bound)
    return length if at > size else bound


def _as_entry(length: Dim, position: Dim, is_end: bool) -> Dim:
    """The position as a literal from the back, where Slice can take it so."""
    back = position - length
    if not isinstance(back, int) or isinstance(position, int) or back > 0:
        return position
    return _TO_THE_END if back == 0 and is_end else back or position


def _rewrite(node: ir.Node, starts: Sequence[Dim], ends: Sequence[Dim], edit: Rewriter) -> None:
    for index, name, entries in ((1, "starts", starts), (2, "ends", ends)):
        if edit.opset >= 10:
            edit.set_entries(node, index, entries)
        else:
            node.attributes[name] = ir.AttrInt64s(name, [e for e in entries if isinstance(e, int)])


SITES: dict[str, Site] = {"Slice": _slice}
