"""Swin's Python `if`: where a side of the map is one window, the windows are not shifted."""

from __future__ import annotations

import itertools

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_standard, standard_nodes
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import producer_of, source_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.readings import order_after

_MOST_STEPS_FROM_A_SHIFT = 4
_BETWEEN = ("Pad", "Reshape", "Transpose")


def _decide_shifts(walk: Walk) -> None:
    """A shift may go at smaller sizes, and one that the sample lacks may come at larger ones."""
    graph = walk.model.graph
    found = ((node, _cut_sides(walk, node)) for node in standard_nodes(graph, ["Reshape"]))
    cuts = [(node, sides) for node, sides in found if sides]
    has_room = any(walk.sample.at(side) > size for _, sides in cuts for side, size in sides)
    if not cuts or (has_room and not any(map(pieces_of_shift, all_nodes(graph)))):
        return
    for node, sides in cuts:
        is_shifted = _follows_a_shift(node)
        if is_shifted:
            within = [
                Limit(side, ">=", size + 1) for side, size in sides if walk.sample.at(side) > size
            ]
        else:
            within = [
                Limit(side, "<=", size) for side, size in sides if walk.sample.at(side) <= size
            ]
        if within:
            doubt = Doubt(rules.DROPPED_SHIFT, tuple(within))
            slot = Slot(
                node,
                "baked-slice",
                "shift",
                "one" if is_shifted else "none",
                depends_on=[side for side, _ in sides],
            )
            walk.decide.keep(slot, rules.ALWAYS_SHIFTED, doubt)


def _cut_sides(walk: Walk, node: ir.Node) -> list[tuple[Dim, int]]:
    """The frozen sides of a map that the Reshape cuts into windows, each with its window's."""
    shape = walk.fact(node.outputs[0]).shape or ()
    sides = [
        (walk.equations.origins.rejoin(layout.merge([count, size])), size)
        for count, size in itertools.pairwise(shape)
        if len(dims.symbols_of(count)) == 1 and count not in walk.batch_dims
        if isinstance(size, int) and size > 1
    ]
    if len(sides) < 2 or node not in walk.problem.live or not order_after(node, len(shape)):
        return []
    return [it for it in sides if walk.is_frozen(it[0]) and walk.sample.covers(it[0])]


def pieces_of_shift(node: ir.Node | None) -> list[ir.Node]:
    """The two Slices of one tensor that a Concat swaps, as `torch.roll` is exported."""
    if node is None or not is_standard(node, "Concat") or len(node.inputs) != 2:
        return []
    pieces = [
        piece for piece in map(producer_of, node.inputs) if piece and is_standard(piece, "Slice")
    ]
    sources = {source_of(value) for piece in pieces for value in piece.inputs[:1] if value}
    return pieces if len(pieces) == 2 and len(sources) == 1 else []


def _follows_a_shift(cut: ir.Node) -> bool:
    node = producer_of(cut.inputs[0])
    for _ in range(_MOST_STEPS_FROM_A_SHIFT):
        if node is not None and is_standard(node, *_BETWEEN):
            node = producer_of(node.inputs[0])
    return bool(pieces_of_shift(node))


class WindowShifts(Idiom):
    """The shift between two layers of windows."""

    close = staticmethod(_decide_shifts)
