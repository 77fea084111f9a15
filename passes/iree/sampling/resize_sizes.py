"""IREE may fail to generate code for a Resize whose dynamic sizes it computes from scales."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.editing import set_input
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import Workaround, operands


@dataclass
class ResizeBySizes(Workaround):
    """Give a dynamic Resize by whole scales its sizes instead (IREE 3.14)."""

    name = "iree-resize-by-sizes"
    needed_by = "3.14"
    code = "iree-resize-scales"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "Resize") or len(node.inputs) != 3 or "axes" in node.attributes:
            return None
        shape, scales = analysis.fact(node.inputs[0]).shape, analysis.fact(node.inputs[2]).floats
        # Sizes stand for the scale that they give, which is the same one only if it is whole.
        if not shape or not scales or not all(scale.is_integer() for scale in scales):
            return None
        if all(isinstance(dim, int) for dim in shape[2:]):
            return None
        return "IREE may fail to compile a Resize of a dynamic dim by a scale"

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        x, _, scales = operands(node, 3)
        factors = rewriter.analysis.fact(scales).floats or ()
        # From its own input: IREE mixes up sizes that several Concats put together from parts.
        whole = rewriter.constant([int(factor) for factor in factors])
        sizes = rewriter.add("Mul", rewriter.add("Shape", x), whole)
        set_input(node, 2, None)
        set_input(node, 3, sizes)
