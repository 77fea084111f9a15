"""The quotient of a negative size, which an export truncates where Python rounds down."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.sizes import FLOORED_QUOTIENT, TRUNCATED_QUOTIENT
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.evidence.truncation import inexact_quotient

_LONGEST_STRIDE = 64


def _quotient(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """`-(-n // 2)` rounds up in Python, and down in its export. They agree at an even sample."""
    node, found = op.node, inexact_quotient(walk, op.node)
    if found is None:
        return None
    size, divisor = found
    # Where the two differ at the sample, the export shows which one the source gave.
    if not walk.is_suspect(size) or walk.sample.at(size) % divisor or not _is_negative(walk, size):
        return None
    floored, truncated = size // divisor, -(-size // divisor)
    readings: list[Candidate[bool | None]] = [
        Candidate(True, FLOORED_QUOTIENT, label=str(floored), sizes=(size % divisor,)),
        Candidate(None, TRUNCATED_QUOTIENT, sizes=(0,)),
    ]
    slot = Slot(node, "baked-count", "quotient", truncated, depends_on=[size])
    if not walk.decide.pick(slot, readings, "quotient"):
        return None

    def apply(edit: Rewriter) -> None:
        number, by = node.inputs
        edit.set_input(node, 0, edit.add("Sub", number, edit.add("Mod", number, by)))

    walk.plan.edit(node, apply, 10)
    return [replace(walk.general(op)[0], elements=(floored,))]


def _is_negative(walk: Walk, size: Dim) -> bool:
    """A difference of two maps is 0 at an even sample, and may fall below that at odd sizes."""
    sample, names = walk.problem.sample, dims.symbols_of(size)
    if walk.sample.at(size) or not names <= sample.keys() or not walk.sample.agree(size, 0):
        return walk.sample.at(size) < 0
    moved = ({it: sample[it] + step for it in names} for step in range(1, _LONGEST_STRIDE))
    return any(dims.evaluate(size, sizes) < 0 for sizes in moved)


SITES: dict[str, Site] = {"Div": _quotient}
