"""What the index of one step along a dynamic axis stands for. Slice and Gather share it."""

from __future__ import annotations

from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax
from onnx_mend.passes.sizes.idioms.window_shifts import pieces_of_shift
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.upstream import is_margin, margin, out_of_reach, signed, stay
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE


def decide_step(walk: Walk, slot: Slot, length: Dim) -> Dim:
    """The index that the slot's literal stands for, along an axis that was static at export."""
    return walk.decide.pick_size(slot, _candidates(walk, slot, length))


def decide_gathered_step(walk: Walk, node: ir.Node, literal: int, length: Dim) -> None:
    """The same for a Gather's one index."""
    index = decide_step(walk, Slot(node, "baked-slice", "index", literal), length)
    indices = node.inputs[1]
    assert indices is not None

    def apply(edit: Rewriter) -> None:
        edit.set_input(node, 1, edit.add("Add", indices, edit.number(index - literal, indices)))

    if index != literal:
        walk.plan.edit(node, apply)


def counts_from_the_front(walk: Walk, node: ir.Node) -> bool:
    """Whether a -1 would have been written as `n - 1`: JAX always does so, and dynamo in a roll."""
    return is_from_jax(walk.model) or any(node in pieces_of_shift(it) for it in readers_of(node))


def _candidates(walk: Walk, slot: Slot, length: Dim) -> list[Candidate[Dim]]:
    literal = slot.literal
    size, parts = walk.sample.at(length), layout.parts_of(walk.equations.origins.recall(length))
    if literal < (parts[0] if isinstance(parts[0], int) else 1):
        return [out_of_reach(literal)]
    from_end = Candidate(length - (size - literal), rules.CUT_FROM_END)
    if size > 2 and size - literal <= (parts[-1] if isinstance(parts[-1], int) else 1):
        return [from_end, stay(literal, Standing.UNSEEN)]
    middles = [it for it in (length // 2, (length - 1) // 2) if walk.sample.at(it) == literal]
    rivals = [*(Candidate(it, rules.MIDDLE_STEP) for it in middles), from_end]
    if literal >= SMALLEST_TELLING_SIZE and 2 * literal + 2 >= size:
        return signed([rivals[0], stay(literal)])
    is_usual = literal == 1 and not (size == 2 and counts_from_the_front(walk, slot.node))
    kept = margin(literal) if is_usual or is_margin(literal, size) else stay(literal)
    return [kept, *(replace(it, standing=Standing.UNSEEN) for it in rivals)]
