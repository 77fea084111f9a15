"""Offers a constant's programs to the solver as rival candidates, and plans the chosen one."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules import contents as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.rule import Rival, Rule
from onnx_mend.passes.rules.sequences import AFTER_CACHE, DISTANCE_LOOKUP, EARLY_POSITION
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.content import is_uniform
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant

Reader = Callable[[], tuple[ir.Node, int]]
"""Gives the node and the input index to rewire, once the edits are made."""

_LONGEST_FORMULA = 100
_NEARBY_VALUES = 24
_FEWEST_ROTATED = 4  # two channels are both neighbours and halves
_ROTATING = ("Mul", "QLinearMul", "RotaryEmbedding")

_BY_KIND = {
    Kind.UNCHANGED: rules.NUMBER_BY_CHANCE,
    Kind.UNIFORM: rules.UNIFORM,
    Kind.LENGTH: rules.LENGTHS,
    Kind.COUNT: rules.MEAN,
    Kind.SIZE: rules.SIZE_NUMBER,
    Kind.INDICES: rules.INDICES_WALK,
    Kind.LINEAR: rules.LINEAR,
    Kind.BAND: rules.BAND,
    Kind.COVERAGE: rules.POOL_DIVISOR,
    Kind.SHIFT_MASK: rules.SHIFT_MASK,
    Kind.BORDER: rules.BORDER,
    Kind.PERIODIC: rules.PERIODIC,
    Kind.WAVE: rules.SINE_GRID,
    Kind.UPSAMPLED: rules.UPSAMPLED_TABLE,
    Kind.TABLE: rules.TABLE,
    Kind.CONTINUED: rules.CONTINUE_TABLES,
    Kind.INTERPOLATED: rules.INTERPOLATE_POSITIONS,
}
_BY_READING: dict[str, Rule] = {
    Variant.BY_SIZE: rules.NORMALISED,
    Variant.BY_STEPS: rules.NORMALISED_ENDS,
    Variant.BY_LONGER_SIDE: rules.BY_LONGER_SIDE,
    Variant.BY_SHORTER_SIDE: rules.BY_SHORTER_SIDE,
    Variant.AFTER_CACHE: AFTER_CACHE,
    Variant.EARLY_POSITION: EARLY_POSITION,
    Variant.DISTANCE_LOOKUP: DISTANCE_LOOKUP,
    Variant.TRANSPOSED: rules.COLUMN_MAJOR,
    Variant.CENTRE_CROP: rules.CENTRE_CROP,
    Variant.LOGITS: rules.ANCHOR_LOGITS,
    Variant.FIRST_ROWS: rules.FIRST_ROWS,
    Variant.WIDTH_FIRST: rules.WIDTH_FIRST,
    Variant.HEIGHT_FIRST: rules.HEIGHT_FIRST,
}


def input_of(node: ir.Node, index: int) -> Reader:
    """The reader for an input of a node."""
    return lambda: (node, index)


def choose(
    walk: Walk, slot: Slot, programs: Sequence[Program], reader: Reader, result: str = ""
) -> Program | None:
    """The program that is to replace one use of a constant. None if none may be taken."""
    table = next((program for program in programs if program.kind == Kind.TABLE), None)
    refuted = (rules.LATER_CHANGE,) if _keeps_its_angles(walk, slot) else ()
    candidates = [
        replace(
            _candidate(program, result, refuted),
            sizes=_served(program, table),
            content=program.content,
            doubts=(*program.doubts, *(() if refuted else _later_change(walk, slot, program))),
        )
        for program in programs
    ]
    # A sine table and its cosine table, and those of every layer, change their reading together.
    signature = tuple(program.name for program in programs)
    program = walk.decide.pick(slot, candidates, signature)
    if program is None:
        return None

    def apply(edit: Rewriter) -> None:
        user, index = reader()
        edit.before(user)
        edit.set_input(user, index, program.term.emit(edit))

    # Expand came with opset 8, and the means to count up to a run-time size with 9.
    needs_positions = program.kind > Kind.COUNT or program.limits
    walk.plan.edit(slot.node, apply, 9 if needs_positions else 8)
    is_continued = program.kind == Kind.TABLE and any(p.kind == Kind.CONTINUED for p in programs)
    flag = assume_flag(rules.CONTINUE_TABLES.id) if is_continued else None
    walk.plan.limits += [replace(it, node=slot.node.name, lifted_by=flag) for it in program.reach]
    for limit in program.limits:
        walk.plan.guard(replace(limit, node=slot.node.name, lifted_by=flag))
    return program


def _later_change(walk: Walk, slot: Slot, program: Program) -> list[Doubt]:
    """A rotary scale may change at any length past the sample, by a Python `if`."""
    context = walk.shared(context_of)
    lengths = [dim for dim in slot.depends_on if walk.is_frozen(dim) and context.is_sequence(dim)]
    is_rotary = program.kind == Kind.LINEAR and _is_rotary(slot)
    if not lengths or not (is_rotary or program.kind == Kind.CONTINUED):
        return []
    total = next((past + context.new_steps for past in context.cache_lengths), lengths[-1])
    return [Doubt(rules.LATER_CHANGE, (Limit(total, "<=", context.at(total)),))]


def _is_rotary(slot: Slot) -> bool:
    if not isinstance(slot.subject, ir.Value) or slot.node.op_type not in _ROTATING:
        return False
    source = slot.subject.producer()
    above = itertools.islice(upstream_values(source), _NEARBY_VALUES) if source else ()
    return any(is_standard(it.producer(), "Cos", "Sin") for it in (slot.subject, *above))


def _keeps_its_angles(walk: Walk, slot: Slot) -> bool:
    """Whether it rotates neighbouring channels, and an example has run it past the sample.

    Published models that rescale their angles by the length pair the two halves of a head.
    """
    if not isinstance(slot.subject, ir.Value) or slot.node.op_type not in _ROTATING:
        return False
    runs, lengths = walk.problem.evidence.observations, filter(walk.is_frozen, slot.depends_on)
    if not any((run.at(it) or 0) > walk.sample.at(it) for it in lengths for run in runs):
        return False
    array = walk.shared(contents_of).of(slot.subject)
    if array is None or not array.ndim or array.shape[-1] < _FEWEST_ROTATED:
        return False
    is_paired = np.array_equal(array[..., ::2], array[..., 1::2])
    return is_paired and not is_uniform(array, array.ndim - 1)


def _served(program: Program, table: Program | None) -> tuple[Dim, ...] | None:
    """Only an example that is longer than a table tells it from its continuation."""
    if table is None or program.kind not in (Kind.TABLE, Kind.CONTINUED):
        return None
    ends = (limit for limit in (*table.reach, *table.limits) if limit.relation == "<=")
    is_cut = program.kind == Kind.TABLE
    return tuple(dims.minimum(end.left, end.right) if is_cut else end.left for end in ends)


def _candidate(
    program: Program, result: str, refuted: tuple[Rival, ...]
) -> Candidate[Program | None]:
    standing = Standing.POSSIBLE if program.is_evident else Standing.UNSEEN
    rule = _BY_KIND[program.kind]
    if program.kind == Kind.UNCHANGED:
        return Candidate(None, rule, standing)
    if program.kind not in (Kind.TABLE, Kind.CONTINUED) or program.reading == Variant.FIRST_ROWS:
        rule = _BY_READING.get(program.reading, rule)
    if program.kind in (Kind.INTERPOLATED, Kind.UPSAMPLED):
        formula = f"resampled ({program.reading})"
    else:
        formula = textwrap.shorten(str(program), _LONGEST_FORMULA, placeholder=" ...")
    is_plain = program.kind in (Kind.UNIFORM, Kind.TABLE)
    label = result if result and is_plain else " as ".join(filter(None, [result, formula]))
    # A band with an open end says so itself, in a doubt.
    refuted = (*refuted, *program.refuted, rules.LONGER_WINDOW)
    return Candidate(program, rule, standing, label=label, refuted=refuted)
