"""A Resize by sizes in place of whole scales."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.editing import set_input
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import lowering, operands


def scales_dynamic_dims(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Sizes stand for the scale that they give, which is the same one only if it is whole."""
    if len(node.inputs) != 3 or "axes" in node.attributes:
        return False
    shape, scales = analysis.fact(node.inputs[0]).shape, analysis.fact(node.inputs[2]).floats
    if not shape or not scales or not all(scale.is_integer() for scale in scales):
        return False
    return not all(isinstance(dim, int) for dim in shape[2:])


@lowering(models="*")
def resize_by_sizes(node: ir.Node, rewriter: Rewriter) -> None:
    """Gives a dynamic Resize by whole scales its sizes instead."""
    x, _, scales = operands(node, 3)
    factors = rewriter.analysis.fact(scales).floats or ()
    # From its own input, so that no two Resizes share the parts of their sizes.
    whole = rewriter.constant([int(factor) for factor in factors])
    sizes = rewriter.add("Mul", rewriter.add("Shape", x), whole)
    set_input(node, 2, None)
    set_input(node, 3, sizes)
