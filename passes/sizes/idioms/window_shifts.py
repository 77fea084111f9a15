"""Swin's Python `if`: where a side of the map is one window, the windows are not shifted."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_standard
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import producer_of, source_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.idioms.window_stages import cuts_into_windows
from onnx_mend.passes.sizes.origins.readings import order_after

_MOST_STEPS_FROM_A_SHIFT = 4
_BETWEEN = ("Pad", "Reshape", "Transpose")


def _decide_shifts(walk: Walk) -> None:
    """A shift may go at smaller sizes, and one that the sample lacks may come at larger ones."""
    cuts = [
        (choice.node, grouping.windows)
        for choice, reading, grouping in cuts_into_windows(walk)
        if len(grouping.windows) > 1 and order_after(choice.node, len(reading.shape))
    ]
    if not cuts or not any(map(pieces_of_shift, all_nodes(walk.model.graph))):
        return
    for node, windows in cuts:
        sides = [(side, size) for side, size in windows if walk.is_frozen(side)]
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
            walk.decide.pick(slot, [Candidate(None, rules.ALWAYS_SHIFTED, doubts=(doubt,))])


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
