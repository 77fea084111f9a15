"""An Expand with a size for every axis of its input."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import lowering, operands


def lacks_sizes(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether an Expand has fewer sizes than its input has axes."""
    return _missing_sizes(node, analysis) > 0


@lowering(models="*")
def size_every_axis(node: ir.Node, rewriter: Rewriter) -> None:
    """Gives each Expand a size for every axis of its input."""
    data, target = operands(node, 2)
    # Not ones: the dim may be 0, and a size above a dynamic dim's own would need a broadcast.
    kept = rewriter.builder.shape(rewriter.dims(data)[: _missing_sizes(node, rewriter.analysis)])
    node.replace_input_with(1, rewriter.add("Concat", kept, target, axis=0))


def _missing_sizes(node: ir.Node, analysis: ShapeAnalysis) -> int:
    data, target = map(analysis.fact, node.inputs)
    return data.rank - target.static_shape[0] if data.rank and target.static_shape else 0
