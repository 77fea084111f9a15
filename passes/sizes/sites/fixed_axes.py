"""Literals on an axis of a fixed length, which may still be copies of a dim: `logits[:, :n]`."""

from __future__ import annotations

from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.analyses.siblings import sibling_spans
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.sites.upstream import follow_upstream, stay_first
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE


def copied_dims(walk: Walk, node: ir.Node, literal: object, length: Dim) -> list[Candidate[Dim]]:
    """The upstream dims that the literal equalled. The axis's own length and a batch are none."""
    if not isinstance(literal, int) or not isinstance(length, int) or not walk.problem.frozen:
        return []
    if abs(literal) < SMALLEST_TELLING_SIZE or abs(literal) == length:
        return []
    return follow_upstream(walk, node, abs(literal), lambda dim, *_: dim not in walk.batch_dims)


def lone_cuts(
    walk: Walk, node: ir.Node, axis: int, literal: Dim, length: Dim
) -> list[Candidate[Dim]]:
    """The readings of `[:k]` or `[k:]`, if it has several. Slices side by side part channels."""
    if not (isinstance(literal, int) and isinstance(length, int) and abs(literal) < length):
        return []
    spans = {(start, min(end, length)) for start, end in sibling_spans(walk, node, axis)}
    is_lone = spans in ({(0, literal)}, {(literal, length)})
    found = copied_dims(walk, node, literal, length) if is_lone else []
    signed = [replace(it, value=-it.value) if literal < 0 else it for it in found]
    return stay_first(literal, signed) if signed else []


def decide_lone_cut(walk: Walk, slot: Slot, axis: int, length: Dim) -> Dim:
    """The bound that the slot's literal stands for. A dim must then fit the axis."""
    literal: Dim = slot.literal
    found = lone_cuts(walk, slot.node, axis, literal, length)
    bound = walk.decide.size(slot, lambda _: found) if found else literal
    if bound != literal and walk.is_resolved(bound):
        count = bound if walk.sample.at(bound) > 0 else -bound
        walk.plan.guard(Limit(count, "<=", length, slot.node.name))
    return bound
