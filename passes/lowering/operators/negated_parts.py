"""A compiler may take any `Concat(-part, part)` of one tensor for its `rotate_half`."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, optional_input
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, Outputs, is_integer, lowering, made_by, operands

_CUTS = ("Slice", "Split")


def passes_for_a_rotation(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Neg stands in that pattern, and the parts are not the halves that it assumes."""
    joins = (it for it, index in node.outputs[0].uses() if is_standard(it, "Concat") and not index)
    pairs = ((node.inputs[0], it.inputs[1]) for it in joins if len(it.inputs) == 2)
    return not is_integer(node, analysis) and any(
        not _are_swapped_halves(back, front, analysis)
        for back, front in pairs
        if back and front and made_by(back, *_CUTS) and made_by(front, *_CUTS)
    )


@lowering()
def by_product(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [Ops(rewriter).Mul(operands(node, 1)[0], -1)]


def _are_swapped_halves(back: ir.Value, front: ir.Value, analysis: ShapeAnalysis) -> bool:
    """Those of the last axis. A cut of a cut is merged into one, and then counts as another."""
    whole, *others = {it.inputs[0] for part in (back, front) if (it := part.producer())}
    if whole is None or others or made_by(whole, *_CUTS):
        return False
    *outer, last = analysis.fact(whole).shape or (1,)
    is_half = all(analysis.fact(it).shape == (*outer, last // 2) for it in (back, front))
    starts = [_start(it, last // 2, analysis) for it in (front, back)]
    return is_half and starts == [0, last // 2]


def _start(part: ir.Value, width: Dim, analysis: ShapeAnalysis) -> Dim | None:
    """Where one of two equal parts begins, if it has neighbouring entries along one axis."""
    cut = part.producer()
    if cut is None or cut.op_type == "Split":
        return width * (part.index() or 0) if cut and len(cut.outputs) == 2 else None
    starts, steps = analysis.fact(cut.inputs[1]).dims or (), optional_input(cut, 4)
    is_dense = steps is None or analysis.fact(steps).ints == (1,)
    return starts[0] if is_dense and len(starts) == 1 else None
