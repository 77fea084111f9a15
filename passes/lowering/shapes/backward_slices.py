"""A backward Slice whose start lies inside its axis, or a Gather in its place."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Outputs, constant_ints, lowering, operands, static_shape


def may_start_past_the_end(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Slice with a negative step may start beyond its axis."""
    if len(node.inputs) < 5:
        return False
    x, starts = operands(node, 5)[:2]
    shape, known = analysis.fact(x).shape, analysis.fact(starts).dims
    if shape is None or is_standard(starts.producer(), "Min"):
        return False
    return any(
        step < 0 and not (known and dims.is_at_most(known[place], shape[axis] - 1))
        for place, (axis, step) in enumerate(_axes_and_steps(node, analysis))
    )


@lowering(models="*")
def clamp_starts(node: ir.Node, rewriter: Rewriter) -> None:
    """Keeps the start of a Slice with a negative step inside its axis."""
    x, starts = operands(node, 5)[:2]
    shape = rewriter.dims(x)
    lasts = [shape[a] - (step < 0) for a, step in _axes_and_steps(node, rewriter.analysis)]
    highest = rewriter.cast(rewriter.builder.shape(lasts), rewriter.dtype(starts))
    node.replace_input_with(1, rewriter.add("Min", starts, highest))


def _axes_and_steps(node: ir.Node, analysis: ShapeAnalysis) -> list[tuple[int, int]]:
    axes, steps = node.inputs[3], analysis.fact(node.inputs[4]).ints or ()
    return list(zip(analysis.fact(axes).ints or () if axes else range(len(steps)), steps))


def goes_backwards(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return len(node.inputs) == 5 and any(step < 0 for _, step in _axes_and_steps(node, analysis))


@lowering()
def slice_by_gather(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, starts = operands(node, 5)[:2]
    sides, counts = static_shape(rewriter, x), static_shape(rewriter, node.outputs[0])
    for start, (axis, step) in zip(
        constant_ints(rewriter, starts), _axes_and_steps(node, rewriter.analysis)
    ):
        first = min(max(start + sides[axis] * (start < 0), 0), sides[axis] - 1)
        places = rewriter.constant([first + step * at for at in range(counts[axis])], "i8")
        x = rewriter.add("Gather", x, places, axis=axis)
    return [x]
