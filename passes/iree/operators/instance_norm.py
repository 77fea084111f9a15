"""IREE divides by a wrong element count in an InstanceNormalization over a dynamic dim."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.decomposition import statistics_type
from onnx_mend.passes.iree.fused.norms import divide_by_rms
from onnx_mend.passes.iree.workaround import Workaround, operands


@dataclass
class DecomposeInstanceNorm(Workaround):
    """Write an InstanceNormalization over dynamic dims with ReduceMean (IREE 3.14)."""

    name = "iree-decompose-instance-norm"
    needed_by = "3.14"
    code = "iree-instance-norm"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "InstanceNormalization"):
            return None
        shape = analysis.fact(node.inputs[0]).shape
        if shape is not None and all(isinstance(dim, int) for dim in shape[1:]):
            return None
        return "IREE gives wrong values for InstanceNormalization over a dynamic dim"

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        x, *affine = operands(node, 3)
        dtype, spatial = rewriter.dtype(x), list(range(2, rewriter.rank(x)))
        wide = rewriter.cast(x, statistics_type(dtype))
        mean = rewriter.add_with_axes("ReduceMean", wide, spatial)
        centred = rewriter.add("Sub", wide, mean)
        normal = divide_by_rms(rewriter, centred, spatial, attribute(node, "epsilon", 1e-5))
        scale, shift = (rewriter.unsqueeze(v, *(axis - 1 for axis in spatial)) for v in affine)
        scaled = rewriter.add("Mul", rewriter.cast(normal, dtype), scale)
        rewriter.replace_node(node, rewriter.plus(scaled, shift))
