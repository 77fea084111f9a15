"""Finds the axes along which a node broadcasts an operand."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

_ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "Mean", "Sum", "PRelu", "Where"),
    *("And", "Or", "Xor", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
}


@dataclass(frozen=True)
class Stretch:
    """A dynamic dim of an operand that is not known to equal the dim of the result."""

    operand: int
    axis: int
    """Counted from the end, so that it is the same in all operands."""
    dim: Dim
    result: Dim

    @property
    def is_table(self) -> bool:
        """Whether the operand is the first rows of a table: as long as the result, up to a cap."""
        return (dims.cap_of(self.dim, self.result) or 0) > 1

    @property
    def may_be_one(self) -> bool:
        """Whether the operand may have one element here while the result has another number."""
        low, high = dims.bounds(self.dim)
        return low <= 1 <= high and not self.is_table


def stretches(node: ir.Node, analysis: ShapeAnalysis) -> Iterator[Stretch]:
    """Each dynamic dim that the node may have to broadcast."""
    if node.domain or not (node.op_type in _ELEMENTWISE or node.op_type in ("Expand", "MatMul")):
        return
    shapes = [analysis.fact(value).shape or () for value in node.inputs]
    result = analysis.fact(node.outputs[0]).shape
    if result is None or (node.op_type == "MatMul" and min(map(len, shapes)) < 3):
        return
    for operand, shape in enumerate(shapes[:1] if node.op_type == "Expand" else shapes):
        for axis in range(-len(shape), -2 if node.op_type == "MatMul" else 0):
            if not isinstance(shape[axis], int) and shape[axis] != result[axis]:
                yield Stretch(operand, axis, shape[axis], result[axis])
