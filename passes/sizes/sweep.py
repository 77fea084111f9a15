"""Gives a decision to each literal size that a restored dim reaches and that no site decided."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.graph.nodes import all_nodes, produced_by
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.contents import UNIFORM
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Decision, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.sites.fixed_axes import copied_dims
from onnx_mend.passes.sizes.sites.upstream import stay
from onnx_mend.passes.sizes.slots import ENDLESS, PLACES, Place, operand_named

_REPEATING = ("Cast", "Expand", "Reshape", "Tile", "Unsqueeze")
_DIVIDING = ("Reshape", "Slice", "Split")  # their literals take a fixed axis apart


def decide_what_is_left(walk: Walk) -> None:
    """Runs once the walk has found every shape."""
    if not walk.problem.frozen:
        return
    decided: dict[ir.Node, list[Decision]] = defaultdict(list)
    for decision in walk.plan.decisions:
        decided[decision.slot.node].append(decision)
    for node in all_nodes(walk.model.graph):
        if node.domain or node.op_type not in PLACES or not walk.plan.has_visited(node):
            continue
        op = Operation(walk, node, [walk.fact(value) for value in node.inputs], walk.opset)
        sizes = (it for fact in op.inputs for it in (*(fact.shape or ()), *_dims_in(fact.elements)))
        is_reached = walk.is_frozen(*sizes)
        for place in PLACES[node.op_type]:
            with contextlib.suppress(Undecided):  # its input's rank is unknown
                if is_reached:
                    _decide(walk, op, place, decided[node])
                _keep_on_fixed_axes(walk, op, place, decided[node])


def _dims_in(elements: Sequence[object] | None) -> list[Dim]:
    return [it for it in elements or () if isinstance(it, Expr)]


def _decide(walk: Walk, op: Operation, place: Place, decided: Collection[Decision]) -> None:
    node, taken = op.node, {decision.slot.place for decision in decided}
    operand = operand_named(node, place.name, walk.opset)
    is_rebuilt = operand is not None and any(
        it.slot.subject is operand for it in decided if _gives_entries(it)
    )
    if is_rebuilt or not taken.isdisjoint((place.name, *place.decided_as)):
        return
    entries = _entries(walk, op, place.name, operand)
    if entries and (rule := place.stays_by(op)):
        slot = Slot(node, "baked-count", place.name, entries)
        walk.decide.pick(slot, [Candidate(None, rule)], "setting")
        return
    lengths = place.along(op, len(entries)) if entries else ()
    for index, (entry, length) in enumerate(zip(entries, lengths)):
        name = f"{place.name}[{index}]"
        if isinstance(entry, int) and name not in taken and walk.is_frozen(length):
            slot = Slot(node, "baked-count", name, entry, depends_on=[length])
            slot = replace(slot, may_be_idle=place.may_be_idle)
            walk.decide.pick(slot, [_kept(entry, place.is_usual(entry, walk.sample.at(length)))])


def _keep_on_fixed_axes(
    walk: Walk, op: Operation, place: Place, decided: Collection[Decision]
) -> None:
    """The `k` of a TopK over 1,000 classes may be a length from further up."""
    node = op.node
    is_settled = any(it.is_change or it.forced_by for it in decided) or place.stays_by(op)
    if is_settled or node.op_type in _DIVIDING or walk.is_constant(node.outputs[0]):
        return
    entries = _entries(walk, op, place.name, operand_named(node, place.name, walk.opset))
    lengths = place.along(op, len(entries)) if entries else ()
    for index, (entry, length) in enumerate(zip(entries, lengths)):
        for copied in copied_dims(walk, node, entry, length)[:1]:
            slot = Slot(node, "baked-count", f"{place.name}[{index}]", entry)
            walk.decide.keep(replace(slot, depends_on=[copied.value]), rules.FIXED_AXIS)


def _gives_entries(decision: Decision) -> bool:
    """An index that is only repeated to a new length keeps its value."""
    choice = decision.choice
    is_content = not decision.slot.place.startswith("axis ")
    return decision.is_change and is_content and not (choice and choice.chosen.rule is UNIFORM)


def _kept(literal: int, is_usual: bool) -> Candidate[Dim]:
    if abs(literal) <= 1 or abs(literal) >= ENDLESS:
        return Candidate(literal, rules.ZERO_AND_ONE)
    return replace(stay(literal), doubts=() if is_usual else (Doubt(rules.ROUNDED_FORMULA),))


def _entries(walk: Walk, op: Operation, name: str, operand: ir.Value | None) -> list[object]:
    """Of a long list of indices, the one farthest from 0 stands for each column."""
    if operand is None:
        written = op.attribute(name, ())
        return [written] if isinstance(written, int) else list(written)
    if name != "indices" and (elements := walk.fact(operand).elements) is not None:
        return [int(it) if isinstance(it, float) and it.is_integer() else it for it in elements]
    if not op.node.op_type.endswith("ND"):
        return _farthest(walk, operand, 1)
    if walk.is_constant(operand):
        width = _width(walk, operand)
        return _farthest(walk, operand, width) if isinstance(width, int) else []
    # With a batch that was dynamic at export, the columns are still joined at run time.
    join = produced_by(operand, "Concat")
    if join is None or any(_width(walk, it) != 1 for it in join.inputs):
        return []
    return [next(iter(_farthest(walk, it, 1)), None) for it in filter(None, join.inputs)]


def _width(walk: Walk, indices: ir.Value | None) -> Dim:
    return (walk.fact(indices).shape or (0,))[-1]


def _farthest(walk: Walk, indices: ir.Value, width: int) -> list[object]:
    while not walk.is_constant(indices):
        step = produced_by(indices, *_REPEATING)
        if step is None or step.inputs[0] is None:
            return []
        indices = step.inputs[0]
        decided = walk.plan.decisions_at(step)
        if any(it.slot.subject is indices and _gives_entries(it) for it in decided):
            return []
    array = walk.shared(contents_of).of(indices)
    if array is None or not array.size:
        return []
    return [int(column[np.argmax(abs(column))]) for column in array.reshape(-1, width).T]
