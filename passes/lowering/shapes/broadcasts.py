"""Finds the axes along which a node broadcasts an operand."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

_ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "Mean", "Sum", "PRelu", "Where"),
    *("And", "Or", "Xor", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
}
BROADCASTING = frozenset({*_ELEMENTWISE, "Expand", "MatMul"})
_EQUAL_DIMS: WeakKeyDictionary[ShapeAnalysis, dict[Dim, Dim]] = WeakKeyDictionary()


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
        return can_be_one(self.dim) and not self.is_table


def can_be_one(dim: Dim) -> bool:
    """False if the dim's bounds or a common factor rule that out."""
    low, high = dims.bounds(dim)
    return low <= 1 <= high and math.gcd(*(factor for _, factor in dims.terms_of(dim))) == 1


def stretches(node: ir.Node, analysis: ShapeAnalysis) -> Iterator[Stretch]:
    """Each dynamic dim that the node may have to broadcast."""
    if node.domain or node.op_type not in BROADCASTING:
        return
    shapes = [analysis.fact(value).shape or () for value in node.inputs]
    result = analysis.fact(node.outputs[0]).shape
    if result is None or (node.op_type == "MatMul" and min(map(len, shapes)) < 3):
        return
    for operand, shape in enumerate(shapes[:1] if node.op_type == "Expand" else shapes):
        for axis in range(-len(shape), -2 if node.op_type == "MatMul" else 0):
            dim = shape[axis]
            if isinstance(dim, int) or dim == result[axis]:
                continue
            equal = _equal_dims(analysis)
            if _canonical(dim, equal) != _canonical(result[axis], equal):
                yield Stretch(operand, axis, dim, result[axis])


def _equal_dims(analysis: ShapeAnalysis) -> dict[Dim, Dim]:
    """Dims that every run needs to be equal, as a Concat does, each mapped to one of its set."""
    if analysis not in _EQUAL_DIMS:
        equal = _EQUAL_DIMS[analysis] = {}
        for need in analysis.constraints:
            if need.kind == "equal" and need.node.graph is analysis.model.graph:
                old, new = (equal.get(dim, dim) for dim in (need.left, need.right))
                # A dim that must be 1 is still declared dynamic, and so still needs its broadcast.
                if not isinstance(old, int) and not isinstance(new, int):
                    equal.update({dim: new for dim, kept in equal.items() if kept == old})
                    equal[old] = new
    return _EQUAL_DIMS[analysis]


def _canonical(dim: Dim, equal: dict[Dim, Dim]) -> Dim:
    """One form for equal dims. The builder spells a broadcast `max(a, b)*min(a, b, 1)`."""
    terms = dims.terms_of(dim)
    for atom in terms[0][0] if len(terms) == 1 else ():
        counts = [it for it in atom.args if it != 0]
        if atom.kind == "max" and len(counts) == 1 and dim == dims.maximum(counts[0], 0):
            return _canonical(counts[0], equal)  # a Range's length is `n` where that is a dim too
        is_plain = atom.kind == "broadcast" and dim == dims.apply_atom("broadcast", atom.args)
        if is_plain or (atom.kind == "max" and dim == _spelled(atom.args)):
            return dims.apply_atom("broadcast", (_canonical(arg, equal) for arg in atom.args))
    return equal.get(dim, dim)


def _spelled(args: tuple[Dim, ...]) -> Dim:
    return dims.apply_atom("max", args) * dims.apply_atom("min", [*args, 1])
