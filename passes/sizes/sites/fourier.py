"""The length of a Fourier transform, which exporters write even where it is the signal's own."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.equations import Hole
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.sites.upstream import (
    derived_from,
    follow_upstream,
    same_origin,
    stay,
)


def _dft(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, literal = op.node, op.scalar(1) if op.has_input(1) else None
    axis = op.scalar(2) if op.has_input(2) else op.attribute("axis", -2 if op.version >= 20 else 1)
    if not isinstance(literal, int) or not isinstance(axis, int):
        return None
    own = op.shape(0)[axis]

    def candidates(_: Sequence[Hole]) -> list[Candidate[Dim]]:
        length = walk.equations.resolve(own)
        if walk.sample.at(length) == literal:
            return [Candidate(length, rules.WHOLE_SIGNAL), stay(literal)]
        # An inverse transform of half a spectrum gives back a signal from further up.
        followed = follow_upstream(walk, node, literal, lambda dim, *_: same_origin(dim, length))
        return [*followed, stay(literal), *derived_from(walk, length, literal)]

    slot = Slot(node, "baked-count", "dft_length", literal, depends_on=[own])
    if not walk.is_frozen(own):
        walk.decide.keep(slot, rules.OUT_OF_REACH)
        return None
    size = walk.decide.size(slot, candidates)
    if size != literal:
        walk.plan.edit(node, lambda edit: edit.set_input(node, 1, edit.builder.scalar(size)))
    return walk.general(op, {1: Fact(ir.DataType.INT64, (), (size,))})


SITES: dict[str, Site] = {"DFT": _dft}
