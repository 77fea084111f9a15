"""A decoder step that was exported for one token has no causal mask, as it needed none."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.rules.sequences import CAUSAL_MASK
from onnx_mend.passes.sizes.analyses.caches import CacheSpan, caches, single_step
from onnx_mend.passes.sizes.analyses.precision import producer_of
from onnx_mend.passes.sizes.constants.choosing import Reader
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.generators.arrangement import Reshape, Take
from onnx_mend.passes.sizes.generators.distances import distance_between
from onnx_mend.passes.sizes.generators.nodes import Existing
from onnx_mend.passes.sizes.generators.programs import Program, UnrestorableError
from onnx_mend.passes.sizes.generators.terms import less, minimum
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.sites.operands import is_repeat

_MOST_STEPS_TO_A_MASK = 8


def _mask_new_steps(walk: Walk, op: Operation) -> None:
    """The part of a Softmax's site that puts the mask back, or refuses."""
    node, scores = op.node, op.shape(0)
    keys, cache = scores[op.axis(len(scores), -1)], single_step(walk)
    for past in walk.shared(_untraced_caches):
        message = f"{past} was 0 at export, and nothing shows where new steps go after a cache"
        walk.plan.refuse(node, "content-lost", message, past)
    if cache is None:
        return
    has_new = dims.symbols_of(cache.new) <= dims.symbols_of(keys)
    if not (has_new or walk.sample.agree(keys, cache.past + cache.new)) or _is_masked(
        walk, node.inputs[0], cache.new
    ):
        return
    if scores[-2:] != (cache.new, keys) or node.op_type != "Softmax":
        _refuse(walk, node, cache)
    elif _is_causal(walk, Slot(node, "lost-mask", "mask", "none"), "causal", cache):
        dtype = op.inputs[0].dtype or ir.DataType.FLOAT
        walk.plan.edit(node, functools.partial(_mask, node, dtype, cache.new, keys), opset=9)


def _is_causal(walk: Walk, slot: Slot, result: str, cache: CacheSpan) -> bool:
    """Whether the user or an example says so. If not, the slot is refused."""
    causal = Candidate(True, CAUSAL_MASK, Standing.UNSEEN, label=result, sizes=(cache.new,))
    is_chosen = bool(walk.decide.pick(slot, [causal]))
    if not is_chosen:
        _refuse(walk, slot.node, cache)
    return is_chosen


def _for_each_query(
    walk: Walk, node: ir.Node, program: Program, shape: Sequence[Dim], reader: Reader
) -> Sequence[Dim]:
    """A row of the last query's holds those of the earlier ones, which lie nearer to each key."""
    cache, is_step = single_step(walk), walk.shared(context_of).is_step
    if cache is None or not program.is_by_distance:
        return shape
    axis = next((at for at in range(1, len(shape)) if is_step(*shape[at - 1 : at + 1])), None)
    if axis is None:
        raise UnrestorableError("it is for one query, and has no axis for others")
    keys, wide = shape[axis], replaced(shape, axis - 1, cache.new)
    columns = minimum(distance_between(cache.new, keys), 0) + (keys - 1)

    def spread(edit: Rewriter) -> None:
        user, index = reader()
        row = user.inputs[index]
        assert row is not None
        edit.before(user)
        rows = Take(Existing(row, program.term.dtype), axis, columns)
        edit.set_input(user, index, Reshape(rows, wide).emit(edit))

    if _is_causal(walk, Slot(node, "lost-mask", "rows", "one"), "one for each query", cache):
        walk.plan.edit(node, spread, opset=9)
    return wide


def _fused(walk: Walk, op: Operation) -> None:
    """An operator that holds its own Softmax is causal by an attribute, or by its mask."""
    cache = single_step(walk)
    if cache is None or op.attribute("is_causal", 0) or op.attribute("unidirectional", 0):
        return
    shapes = (fact.shape or () for fact in op.inputs[1:])
    reads_cache = any(dims.symbols_of(cache.past) <= dims.symbols_of(*shape) for shape in shapes)
    masks = op.node.inputs[3:4] if op.node.domain == "" else op.node.inputs[5:6]
    if reads_cache and not any(_varies_by_query(walk, mask, cache.new) for mask in masks):
        _refuse(walk, op.node, cache)


def _untraced_caches(walk: Walk) -> list[Dim]:
    """An empty cache may be optimised away, and a first token alone shows no position."""
    shown = [it.past for it in walk.shared(caches) if walk.sample.at(it.new) > 1]
    empty = (dims.symbol(name) for name, size in walk.problem.sample.items() if size == 0)
    return [past for past in empty if past not in shown]


def _refuse(walk: Walk, node: ir.Node, cache: CacheSpan) -> None:
    message = f"{cache.new} was 1 at export, so nothing tells which new steps may see each other"
    walk.plan.refuse(node, "content-lost", message, cache.new)


def _is_masked(walk: Walk, scores: ir.Value | None, queries: Dim) -> bool:
    """Whether a mask that the caller gives, or that follows the positions, tells queries apart."""
    frontier = [scores]
    for _ in range(_MOST_STEPS_TO_A_MASK):
        nodes = [node for node in map(producer_of, frontier) if is_standard(node, *ELEMENTWISE)]
        frontier = [value for node in nodes if node for value in node.inputs]
        ends = [value for value in frontier if not _is_computed_further(value)]
        if any(_varies_by_query(walk, value, queries) for value in ends):
            return True
        frontier = [value for value in frontier if _is_computed_further(value)]
    return False


def _is_computed_further(value: ir.Value | None) -> bool:
    """Whether the value is the scores themselves, or is put together from parts."""
    node = producer_of(value)
    compares = is_standard(node, "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    is_product = node is not None and ("MatMul" in node.op_type or node.op_type == "Einsum")
    return is_product or (is_standard(node, *ELEMENTWISE) and not compares)


def _varies_by_query(walk: Walk, mask: ir.Value | None, queries: Dim) -> bool:
    shape = walk.fact(mask).shape or ()
    is_pairs = len(shape) > 1 and shape[-2] == queries and shape[-1] != 1
    node = producer_of(mask)
    is_given = node is None or is_standard(node, "Expand", "Unsqueeze", *ELEMENTWISE)
    return is_pairs and is_given and not is_repeat(walk, mask, -2)


def _mask(node: ir.Node, dtype: ir.DataType, queries: Dim, keys: Dim, edit: Rewriter) -> None:
    is_later = less(0, distance_between(queries, keys)).emit(edit)
    fill = edit.constant(-np.inf, dtype.numpy())
    edit.set_input(node, 0, edit.add("Where", is_later, fill, node.inputs[0]))


class CausalMask(Idiom):
    """The mask that a step of one token did not need."""

    sites: ClassVar[Mapping[str, Site]] = {
        "Attention": _fused,
        "com.microsoft.MultiHeadAttention": _fused,
        "com.microsoft.QLinearSoftmax": _mask_new_steps,
    }
    normalised = staticmethod(_mask_new_steps)
    rebuilt = staticmethod(_for_each_query)
