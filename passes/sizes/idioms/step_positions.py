"""An operand that keeps its shape at every cache length, and may hold a position all the same."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.sequences import NORM_GAIN, SHARED_ROW
from onnx_mend.passes.sizes.analyses.caches import cache_lengths, caches
from onnx_mend.passes.sizes.analyses.norms import is_gain
from onnx_mend.passes.sizes.constants.choosing import choose, input_of
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.programs import Kind, Program, UnrestorableError, Variant
from onnx_mend.passes.sizes.generators.terms import cast, term
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.idioms.cache_positions import CachePositions
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE, data_axes
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

_READING_ROWS = ("Add", "Mul", "QLinearAdd", "QLinearMul", "Sub")


def _restore_position(walk: Walk, op: Operation, index: int, fact: Fact) -> Fact:
    """The constant operand's fact, once it follows the cache's length. Refuses one that may."""
    node, value = op.node, op.node.inputs[index]
    # Positions are lost along a cache's length, and along a number of tokens that was 1.
    new = walk.shared(context_of).new_steps
    lost = [*walk.shared(cache_lengths), *([new] if walk.sample.is_unit(new) else [])]
    if not lost or value is None or not data_axes(node, index, max(fact.rank or 0, 1)):
        return fact
    shape = _with_new_steps(walk, op, index)
    is_number = fact.dtype is not None and fact.dtype.is_integer() and not fact.shape
    programs = _as_length(walk, op, index, walk.shared(caches)[0].past) if is_number else []
    if fact.shape:
        programs = walk.shared(CachePositions).programs(value, shape)
    slot = Slot(node, "folded-tensor", "positions", "fixed", depends_on=lost, subject=value)
    if programs and choose(walk, slot, programs, input_of(node, index)):
        return Fact(fact.dtype, shape)
    if not _may_be_position(walk, node, value):
        return fact
    if is_gain(walk, node) and not walk.shared(CachePositions).is_in(value):
        walk.decide.keep(replace(slot, literal="the row"), NORM_GAIN)
    elif _is_same_for_all_steps(walk, op, value):
        walk.decide.keep(replace(slot, literal="the row"), SHARED_ROW)
    else:
        message = f"the constant {value.name!r} may hold the position after a cache of one length"
        hint = "an export that takes position_ids as an input has no such constant"
        walk.plan.refuse(node, "content-lost", message, *lost, hint=hint)
    return fact


def _with_new_steps(walk: Walk, op: Operation, index: int) -> tuple[Dim, ...]:
    """The operand's shape, with the number of new tokens where that was 1 and is dynamic."""
    new, shape = walk.shared(context_of).new_steps, list(op.shape(index))
    for other in (fact.shape or () for fact in op.inputs if walk.sample.is_unit(new)):
        if new in other and (offset := len(other) - other.index(new)) <= len(shape):
            shape[-offset] = new
    return tuple(shape)


def _as_length(walk: Walk, op: Operation, index: int, past: Dim) -> list[Program]:
    """The number that is added to computed positions, as to a running count of tokens."""
    fact = op.inputs[index]
    is_past = fact.ints == (walk.sample.at(past),) and walk.sample.at(past) >= SMALLEST_TELLING_SIZE
    if (
        not is_past
        or isinstance(past, int)
        or fact.dtype is None
        or not is_standard(op.node, "Add")
    ):
        return []
    return [Program(cast(term(past), fact.dtype), Kind.LINEAR, Variant.AFTER_CACHE)]


def _is_same_for_all_steps(walk: Walk, op: Operation, value: ir.Value) -> bool:
    """Whether it is broadcast over several new tokens, each of which has another position."""
    new, own = walk.shared(context_of).new_steps, walk.fact(value).shape or ()
    if isinstance(new, int) or walk.sample.at(new) < 2 or not is_standard(op.node, *ELEMENTWISE):
        return False
    if walk.shared(CachePositions).is_in(value):
        return False
    shapes = (fact.shape or () for fact in op.inputs)
    offsets = (len(shape) - shape.index(new) for shape in shapes if new in shape)
    return any(offset > len(own) or own[-offset] == 1 for offset in offsets)


def _may_be_position(walk: Walk, node: ir.Node, value: ir.Value) -> bool:
    """One step's row of a learned position table looks like a bias."""
    rank = walk.fact(value).rank or 0
    if walk.shared(CachePositions).is_in(value) and rank:
        return True
    is_row = rank > 2 if node.op_type == "RotaryEmbedding" else node.op_type in _READING_ROWS
    array = walk.shared(contents_of).of(value) if is_row and rank > 1 else None
    is_real = node.op_type.startswith("QLinear") or (array is not None and array.dtype.kind == "f")
    return array is not None and is_real and bool((array != array.flat[0]).any())


class StepPositions(Idiom):
    """Constants that hold the positions of a step's new tokens."""

    operand = staticmethod(_restore_position)

    def programs(self, walk: Walk, value: ir.Value, shape: Sequence[Dim]) -> list[Program]:
        """Such a constant follows the cache's length, or is lost."""
        positions = walk.shared(CachePositions)
        if found := positions.programs(value, shape):
            return found
        if positions.may_hide_in(value, shape):
            raise UnrestorableError("it is for an empty cache, and follows no known formula")
        if all(isinstance(dim, int) for dim in shape) and positions.is_in(value):
            raise UnrestorableError("it holds the position of one step")
        return []
