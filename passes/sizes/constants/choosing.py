"""Offers a constant's programs to the solver as rival candidates, and plans the chosen one."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.passes.rules import contents as rules
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.rules.sequences import AFTER_CACHE
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Reading

Reader = Callable[[], tuple[ir.Node, int]]
"""Gives the node and the input index to rewire, once the edits are made."""

_LONGEST_FORMULA = 100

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
    Reading.BY_SIZE: rules.NORMALISED,
    Reading.BY_STEPS: rules.NORMALISED_ENDS,
    Reading.BY_LONGER_SIDE: rules.BY_LONGER_SIDE,
    Reading.BY_SHORTER_SIDE: rules.BY_SHORTER_SIDE,
    Reading.AFTER_CACHE: AFTER_CACHE,
    Reading.TRANSPOSED: rules.COLUMN_MAJOR,
    Reading.CENTRE_CROP: rules.CENTRE_CROP,
    Reading.LOGITS: rules.ANCHOR_LOGITS,
    Reading.WIDTH_FIRST: rules.WIDTH_FIRST,
    Reading.HEIGHT_FIRST: rules.HEIGHT_FIRST,
}


def input_of(node: ir.Node, index: int) -> Reader:
    """The reader for an input of a node."""
    return lambda: (node, index)


def choose(
    walk: Walk, slot: Slot, programs: Sequence[Program], reader: Reader, result: str = ""
) -> Program | None:
    """The program that is to replace one use of a constant. None if none may be taken."""
    table = next((program for program in programs if program.kind == Kind.TABLE), None)
    candidates = [replace(_candidate(p, result), sizes=_served(p, table)) for p in programs]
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
    walk.plan.limits += [replace(limit, node=slot.node.name) for limit in program.reach]
    for limit in program.limits:
        walk.plan.guard(replace(limit, node=slot.node.name))
    return program


def _served(program: Program, table: Program | None) -> tuple[Dim, ...] | None:
    """Only an example that is longer than a table tells it from its continuation."""
    if table is None or program.kind not in (Kind.TABLE, Kind.CONTINUED):
        return None
    ends = (limit for limit in (*table.reach, *table.limits) if limit.relation == "<=")
    is_cut = program.kind == Kind.TABLE
    return tuple(dims.minimum(end.left, end.right) if is_cut else end.left for end in ends)


def _candidate(program: Program, result: str) -> Candidate[Program | None]:
    standing = Standing.POSSIBLE if program.is_evident else Standing.UNSEEN
    rule = _BY_KIND[program.kind]
    if program.kind == Kind.UNCHANGED:
        return Candidate(None, rule, standing)
    if program.kind not in (Kind.TABLE, Kind.CONTINUED):
        rule = _BY_READING.get(program.reading, rule)
    if program.kind in (Kind.INTERPOLATED, Kind.UPSAMPLED):
        formula = f"resampled ({program.reading})"
    else:
        formula = textwrap.shorten(str(program), _LONGEST_FORMULA, placeholder=" ...")
    is_plain = program.kind in (Kind.UNIFORM, Kind.TABLE)
    label = result if result and is_plain else " as ".join(filter(None, [result, formula]))
    return Candidate(program, rule, standing, label=label)
