"""The kernel of a convolution or a pool."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.passes.sizes.engine.walk import Walk

_WEIGHT = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
CONVOLUTIONS = tuple(_WEIGHT)


def kernel_of(walk: Walk, node: ir.Node) -> Sequence[int]:
    """Empty if the node has none, or if it is not known."""
    kernel: Sequence[int] = attribute(node, "kernel_shape", ())
    if kernel or node.op_type not in _WEIGHT:
        return kernel
    weight = walk.problem.as_written.fact(node.inputs[_WEIGHT[node.op_type]])
    return (weight.static_shape or ())[2:]
