"""The restored axes along which a Loop steps, however its body computes the position."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, standard_nodes
from onnx_mend.passes.sizes.engine.walk import Walk

_READING = ("Gather", "GatherElements", "GatherND", "Slice")
_WRITING = ("ScatterElements", "ScatterND")
_UPDATES = 2


class Steps(NamedTuple):
    """How one Loop moves."""

    loop: ir.Node
    positions: set[ir.Value]
    """Its counters, and what the body computes from them and from constants alone."""
    lengths: list[Dim]
    """The restored axes that it reads or writes at such a position."""


def steps_of(walk: Walk, loop: ir.Node) -> Steps:
    """Call it once the walk has been through the body."""
    body: ir.Graph = attribute(loop, "body")
    facts = {value: walk.fact(value) for value in body.inputs}
    positions = {
        value
        for value, fact in facts.items()
        if fact.dtype is not None and fact.dtype.is_integer() and fact.shape in ((), (1,))
    }
    lengths: list[Dim] = []
    for node in standard_nodes(body):
        operands = [it for it in node.inputs if it is not None]
        if node.op_type in (*_READING, *_WRITING) and not positions.isdisjoint(operands[1:]):
            lengths += _indexed_lengths(walk, node)
        varying = [it for it in operands if not walk.is_constant(it)]
        if varying and positions.issuperset(varying):
            positions.update(node.outputs)
    return Steps(loop, positions, list(dict.fromkeys(lengths)))


def stepping_loops(walk: Walk) -> list[Steps]:
    """Each Loop that steps along a restored axis."""
    loops = (it for it in standard_nodes(walk.model.graph, ("Loop",)) if walk.plan.has_visited(it))
    return [steps for it in loops if (steps := steps_of(walk, it)).lengths]


def _indexed_lengths(walk: Walk, node: ir.Node) -> Iterator[Dim]:
    part = node.inputs[_UPDATES] if node.op_type in _WRITING else node.outputs[0]
    kept = list(walk.fact(part).shape or ())
    for length in walk.fact(node.inputs[0]).shape or ():
        if length in kept:
            kept.remove(length)
        elif walk.is_frozen(length) and walk.is_resolved(length):
            yield length
