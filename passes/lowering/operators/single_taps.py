"""A strided window of one tap sums nothing, so it is a Slice."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    CONV_ATTRIBUTES,
    Ops,
    Outputs,
    attributes_of,
    lowering,
)


def skips_places(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    taps = attribute(node, "kernel_shape", ())
    if node.op_type == "Conv":  # which also sums over its group's channels
        taps = (analysis.fact(node.inputs[1]).shape or ())[1:]
    is_strided = max(attribute(node, "strides", [1])) > 1
    return set(taps) == {1} and is_strided and not any(attribute(node, "pads", ()))


@lowering(models=f"{CONV_ATTRIBUTES} count_include_pad", only={"ceil_mode": 0, "storage_order": 0})
def by_slice(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x, *parameters), strides = filter(None, node.inputs), list(attribute(node, "strides"))
    axes = list(range(2, 2 + len(strides)))
    read = Ops(rewriter).Slice(x, [0] * len(axes), rewriter.dims(x)[2:], axes, strides)
    if parameters:
        return [rewriter.add("Conv", read, *parameters, **attributes_of(node, "group"))]
    return [read]
