"""IREE reverses a whole axis rightly, and miscounts any other Slice with a negative step."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import CannotRewrite, Rewriter, Workaround, operands

_BEFORE_ANY_START = -(2**31) + 1


@dataclass
class BackwardSliceByGather(Workaround):
    """Write a Slice with a negative step with Gather (IREE 3.14)."""

    name = "iree-backward-slice-by-gather"
    needed_by = "3.14"
    code = "iree-backward-slice"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "Slice") or len(node.inputs) < 5:
            return None
        _, starts, ends, _, steps = map(analysis.fact, node.inputs)
        unknown = [None] * len(steps.ints or ())
        for start, end, step in zip(starts.ints or unknown, ends.ints or unknown, steps.ints or ()):
            is_flip = start == step == -1 and end is not None and end <= _BEFORE_ANY_START
            if step < 0 and not is_flip:
                return "IREE takes the wrong elements in a Slice with a negative step"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        x, starts, ends, axes_input, steps_input = operands(node, 5)
        add, scalar, fact = rewriter.add, rewriter.builder.scalar, rewriter.analysis.fact
        steps = fact(steps_input).ints or ()
        axes = fact(axes_input).ints if axes_input else range(len(steps))
        if axes is None:
            raise CannotRewrite("its axes depend on data")
        source, result = rewriter.dims(x), fact(node.outputs[0]).shape or ()
        starts, ends = (rewriter.cast(edges, ir.DataType.INT64) for edges in (starts, ends))
        for place, (axis, step) in enumerate(zip(axes, steps)):
            length, bounds = source[axis], (0, -1) if step < 0 else (0, 0)
            edges = []
            for given, lowest in zip((starts, ends), bounds):
                edge = add("Gather", given, scalar(place))
                is_from_end = add("Less", edge, scalar(0))
                edge = add("Add", edge, add("Where", is_from_end, scalar(length), scalar(0)))
                highest = scalar(length - 1 if step < 0 else length)
                edges.append(add("Min", add("Max", edge, scalar(lowest)), highest))
            if rewriter.is_known_before(node, result[axis]):
                # The same indices, but with a count that the analysis recognises.
                offsets = add("Mul", rewriter.arange(result[axis]), scalar(step))
                indices = add("Add", edges[0], offsets)
            else:
                indices = add("Range", *edges, scalar(step))
            x = add("Gather", x, indices, axis=axis % len(source))
        rewriter.replace(node, [x])
