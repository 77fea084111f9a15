"""IREE starts a backward Slice one element too late when its start lies past the end."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import Workaround, operands


@dataclass
class ClampSliceStarts(Workaround):
    """Keep the start of a Slice with a negative step inside its axis (IREE 3.14)."""

    name = "iree-clamp-slice-starts"
    needed_by = "3.14"
    code = "iree-backward-slice"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "Slice") or len(node.inputs) < 5:
            return None
        x, starts = operands(node, 5)[:2]
        shape, known = analysis.fact(x).shape, analysis.fact(starts).dims
        if shape is None or is_standard(starts.producer(), "Min"):
            return None
        for place, (axis, step) in enumerate(_axes_and_steps(node, analysis)):
            if step < 0 and not (known and dims.is_at_most(known[place], shape[axis] - 1)):
                return "IREE reads past the end when a backward Slice starts beyond it"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        x, starts = operands(node, 5)[:2]
        shape = rewriter.dims(x)
        lasts = [shape[a] - (step < 0) for a, step in _axes_and_steps(node, rewriter.analysis)]
        highest = rewriter.cast(rewriter.builder.shape(lasts), rewriter.dtype(starts))
        node.replace_input_with(1, rewriter.add("Min", starts, highest))


def _axes_and_steps(node: ir.Node, analysis: ShapeAnalysis) -> list[tuple[int, int]]:
    axes, steps = node.inputs[3], analysis.fact(node.inputs[4]).ints or ()
    return list(zip(analysis.fact(axes).ints or () if axes else range(len(steps)), steps))
