"""InstanceNormalization with ReduceMean."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import lowering, operands, statistics_type
from onnx_mend.passes.lowering.fused.norms import divide_by_rms


def has_dynamic_rows(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a dim other than the batch is dynamic."""
    shape = analysis.fact(node.inputs[0]).shape
    return shape is None or not all(isinstance(dim, int) for dim in shape[1:])


@lowering(models="*")
def instance_norm(node: ir.Node, rewriter: Rewriter) -> None:
    x, *affine = operands(node, 3)
    dtype, spatial = rewriter.dtype(x), list(range(2, rewriter.rank(x)))
    wide = rewriter.cast(x, statistics_type(dtype))
    mean = rewriter.add_with_axes("ReduceMean", wide, spatial)
    centred = rewriter.add("Sub", wide, mean)
    normal = divide_by_rms(rewriter, centred, spatial, attribute(node, "epsilon", 1e-5))
    scale, shift = (rewriter.unsqueeze(v, *(axis - 1 for axis in spatial)) for v in affine)
    scaled = rewriter.add("Mul", rewriter.cast(normal, dtype), scale)
    rewriter.replace_node(node, rewriter.plus(scaled, shift))
