"""A grouped convolution compiles for one image of dynamic size only without its bias."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, optional_input
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    CONV_ATTRIBUTES,
    Ops,
    Outputs,
    attributes_of,
    is_dynamic,
    lowering,
    operands,
)


def has_a_bias_for_one_image(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """A depthwise one, with a single filter for each channel, is compiled in another way."""
    groups, filters = attribute(node, "group", 1), (analysis.fact(node.inputs[1]).shape or ())[:2]
    is_grouped = groups > 1 and filters != (groups, 1) and optional_input(node, 2) is not None
    is_one_image = (analysis.fact(node.inputs[0]).shape or ())[:1] == (1,)
    return is_grouped and is_one_image and is_dynamic(node, analysis)


@lowering(models=CONV_ATTRIBUTES)
def bias_apart(node: ir.Node, rewriter: Rewriter) -> Outputs:
    op, (x, weight, bias) = Ops(rewriter), operands(node, 3)
    sums = op.Conv(x, weight, **attributes_of(node, CONV_ATTRIBUTES))
    return [op.Add(sums, op.Unsqueeze(bias, list(range(1, rewriter.rank(x) - 1))))]
