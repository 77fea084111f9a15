"""Finds the axes along which a node broadcasts an operand."""

from __future__ import annotations

import math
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
        common_factor = math.gcd(*(factor for _, factor in dims.terms_of(self.dim)))
        return low <= 1 <= high and common_factor == 1 and not self.is_table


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
            dim = shape[axis]
            if not isinstance(dim, int) and _folded(dim) != _folded(result[axis]):
                yield Stretch(operand, axis, dim, result[axis])


def _folded(dim: Dim) -> Dim:
    """Reads `max(a, b)*min(a, b, 1)`, as the builder spells a broadcast, as that broadcast."""
    terms = dims.terms_of(dim)
    for atom in terms[0][0] if len(terms) == 1 else ():
        if atom.kind == "broadcast" and not isinstance(dim, int) and dim.atom is atom:
            return dims.apply_atom("broadcast", map(_folded, atom.args))
        if atom.kind == "max":
            spelled = dims.apply_atom("max", atom.args) * dims.apply_atom("min", [*atom.args, 1])
            if dim == spelled:
                return dims.apply_atom("broadcast", map(_folded, atom.args))
    return dim
