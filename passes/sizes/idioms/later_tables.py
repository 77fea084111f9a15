"""Learned positions of a sequence that may go on from those of another one."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import SCALED_TABLE, TABLE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.caches import caches
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.origins import layout


def _decide_later_tables(walk: Walk) -> None:
    """Folded rows do not show whether they were `table[:m]` or `table[n : n + m]`."""
    tables = [] if walk.shared(caches) else list(_folded_tables(walk))
    later = _later_lengths(walk) if tables else frozenset()
    for slot, length in tables:
        others = (it for it, own in tables if own != length)
        if dims.symbols_of(length) <= later or any(_starts_in(walk, slot, it) for it in others):
            start = Slot(slot.node, "folded-tensor", "first row", 0, depends_on=[length])
            walk.decide.keep(start, TABLE, Doubt(SCALED_TABLE))


def _folded_tables(walk: Walk) -> Iterator[tuple[Slot, Dim]]:
    """Where the graph still cuts the rows from a longer table, it shows their start."""
    for decision in walk.plan.decisions:
        program = decision.choice and decision.choice.chosen.value
        if isinstance(program, Program) and program.kind == Kind.TABLE:
            ends = (it for it in program.reach if walk.sample.at(it.left) == it.right)
            yield from ((decision.slot, it.left) for it in ends)


def _starts_in(walk: Walk, slot: Slot, other: Slot) -> bool:
    """Whether one table's first row is a later row of another, and not its first one too."""
    values = (it.subject for it in (slot, other) if isinstance(it.subject, ir.Value))
    arrays = [it.squeeze() for it in map(walk.shared(contents_of).of, values) if it is not None]
    if len(arrays) != 2 or any(it.ndim != 2 or it.shape[1] != arrays[0].shape[1] for it in arrays):
        return False
    is_equal = (arrays[1] == arrays[0][0]).all(axis=1)
    return bool(is_equal.any() and not is_equal[0])


def _later_lengths(walk: Walk) -> frozenset[str]:
    """The dims that some axis has only after another restored dim."""
    found = set[str]()
    for parts in {it for shape in walk.shapes(walk.facts) for it in map(layout.parts_of, shape)}:
        first, *others = [it for it in parts if walk.is_frozen(it)] or [0]
        found |= dims.symbols_of(*others) - dims.symbols_of(first)
    return frozenset(found)


class LaterTables(Idiom):
    """Positions that go on from those of another sequence."""

    close = staticmethod(_decide_later_tables)
