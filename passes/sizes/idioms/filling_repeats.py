"""Repeats that a cut follows, and that may have been counted to fill its length."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sizes import FILLING_REPEATS, FIXED_REPEATS
from onnx_mend.passes.sizes.analyses.precision import producer_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.origins import layout


def _decide_repeats(walk: Walk) -> None:
    for node in (it for it in walk.problem.live if is_standard(it, "Slice")):
        source = producer_of(node.inputs[0])
        if source is not None and is_standard(source, "Reshape"):
            source = producer_of(source.inputs[0])
        if source is None or not is_standard(source, "Concat", "Expand", "Tile"):
            continue
        for whole, cut in _cuts_to_other_lengths(walk, node):
            first, last = layout.factors_of(whole)
            within = [Limit(cut, "<=", whole)]
            if isinstance(last, int):  # each step is repeated, so fewer repeats give other steps
                within.append(Limit(whole - whole // last + 1, "<=", cut))
            count = last if isinstance(last, int) else first
            if isinstance(count, int) and all(it.holds(walk.problem.sample) for it in within):
                slot = Slot(source, "baked-tile", "repeats", count, depends_on=[whole, cut])
                walk.decide.keep(slot, FIXED_REPEATS, Doubt(FILLING_REPEATS, tuple(within)))


def _cuts_to_other_lengths(walk: Walk, node: ir.Node) -> Iterator[tuple[Dim, Dim]]:
    """Each axis of two factors that is cut to a length which does not follow it."""
    for whole, cut in zip(*walk.shapes([*filter(None, node.inputs[:1]), node.outputs[0]])):
        is_known = walk.is_frozen(whole) and walk.sample.covers(whole, cut)
        is_apart = not dims.symbols_of(whole) & dims.symbols_of(cut)
        if is_known and is_apart and len(layout.factors_of(whole)) == 2:
            yield whole, cut


class FillingRepeats(Idiom):
    """`x.repeat(ceil(length / n))[:length]`."""

    close = staticmethod(_decide_repeats)
