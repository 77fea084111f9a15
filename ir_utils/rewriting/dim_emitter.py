"""Turns dim expressions into int64 vectors that are computed at run time, each node once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Atom, Dim
from onnx_mend.ir_utils.rewriting.placement import EarliestPlacement

_INT64, _FLOAT = int(ir.DataType.INT64), int(ir.DataType.FLOAT)


class NodeMaker(Protocol):
    """What the emitters need of the `Rewriter`."""

    graph: ir.Graph
    opset: int

    def unique_name(self, stem: str) -> str: ...
    def constant(self, content: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> ir.Value: ...
    def add(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value: ...
    def make_node(
        self, op_type: str, inputs: Sequence[ir.Value | None], label: str, /, **attributes: Any
    ) -> ir.Node: ...


class DimEmitter:
    """The node-level half of `ShapeEmitter`."""

    def __init__(self, maker: NodeMaker, source_of: Callable[[str], tuple[ir.Value, int]]) -> None:
        self._maker, self._source_of = maker, source_of
        self._placement = EarliestPlacement(maker.graph)
        self._nodes: dict[Hashable, ir.Node] = {}

    def node(self, op_type: str, label: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        """The output of a node with these inputs and attributes, which is added if it is new."""
        key = (op_type, inputs, tuple(attributes.items()))
        node = self._nodes.get(key)
        if node is None or node.graph is None or tuple(node.inputs) != inputs:
            node = self._nodes[key] = self._maker.make_node(op_type, inputs, label, **attributes)
            self._placement.insert(node)
        return node.outputs[0]

    def with_axis_0(self, op_type: str, value: ir.Value) -> ir.Value:
        """A Squeeze or an Unsqueeze of the first axis."""
        label = f"{op_type}({value.name})"
        if self._maker.opset >= 13:
            return self.node(op_type, label, value, self._maker.constant([0]))
        return self.node(op_type, label, value, axes=(0,))

    def axes_of(self, value: ir.Value, axes: Sequence[int], rank: int | None) -> ir.Value:
        """The sizes of some axes of a value."""
        label = f"{value.name}.shape[{','.join(map(str, axes))}]"
        start, end = axes[0], axes[-1] + 1
        is_run = list(axes) == list(range(start, end)) and (start >= 0 or end <= 0)
        if is_run and (start, end) == (0, rank):
            return self._shape_of(value)
        if is_run and self._maker.opset >= 15:
            ends = {} if end == 0 else {"end": end}
            return self.node("Shape", label, value, start=start, **ends)
        return self.node("Gather", label, self._shape_of(value), self._maker.constant(list(axes)))

    def scalar_axis_of(self, value: ir.Value, axis: int) -> ir.Value:
        """The size of one axis of a value, with rank 0."""
        index = self._maker.constant(axis)
        return self.node("Gather", f"{value.name}.size({axis})", self._shape_of(value), index)

    def vector(self, dim: Dim) -> ir.Value:
        """A dim as a tensor of one element."""
        if isinstance(dim, int):
            return self._maker.constant([dim])
        label = str(dim).replace('"', "")
        if dim.atom is not None:
            return self._atom(dim.atom, label)
        terms = sorted(dim.terms, key=lambda term: term[1] < 0)
        if len(terms) > 1:
            rest, last = dims.from_terms(terms[:-1]), dims.from_terms(terms[-1:])
            op_type, right = ("Add", last) if terms[-1][1] > 0 else ("Sub", -last)
            return self.node(op_type, label, self.vector(rest), self.vector(right))
        monomial, coefficient = terms[0]
        right = coefficient if coefficient != 1 else dims.from_terms([(monomial[-1:], 1)])
        left = dims.from_terms([(monomial if coefficient != 1 else monomial[:-1], 1)])
        return self.node("Mul", label, self.vector(left), self.vector(right))

    def _shape_of(self, value: ir.Value) -> ir.Value:
        return self.node("Shape", f"{value.name}.shape", value)

    def _atom(self, atom: Atom, label: str) -> ir.Value:
        if atom.kind == "symbol":
            value, axis = self._source_of(atom.name)
            return self.axes_of(value, [axis], None)
        args = [self.vector(arg) for arg in atom.args]
        if atom.kind == "floordiv":
            if all(dims.is_at_most(0, arg) for arg in atom.args):
                return self.node("Div", label, *args)
            return self._floor_divide(label, *args)
        if atom.kind == "broadcast":
            nonzero = self.extreme("Min", label, [*args, self.vector(1)])
            return self.node("Mul", label, self.extreme("Max", label, args), nonzero)
        return self.extreme(atom.kind.title(), label, args)

    def _floor_divide(self, label: str, numerator: ir.Value, divisor: ir.Value) -> ir.Value:
        """ONNX's Div truncates, which differs from floor division where the signs differ."""
        node = self.node
        if self._maker.opset >= 10:
            exact = node("Sub", label, numerator, node("Mod", label, numerator, divisor))
            return node("Div", label, exact, divisor)
        floats = (node("Cast", label, value, to=_FLOAT) for value in (numerator, divisor))
        return node("Cast", label, node("Floor", label, node("Div", label, *floats)), to=_INT64)

    def extreme(self, op_type: str, label: str, args: Sequence[ir.Value]) -> ir.Value:
        """The Min or the Max of int64 values."""
        pair = functools.partial(self.node, op_type, label)
        if self._maker.opset >= 12:
            return functools.reduce(pair, args)
        # Min and Max took floats only, which lose the last digits of a large size.
        if self._maker.opset >= 9:
            test = "Less" if op_type == "Min" else "Greater"
            return functools.reduce(
                lambda a, b: self.node("Where", label, self.node(test, label, a, b), a, b), args
            )
        floats = [self.node("Cast", label, value, to=_FLOAT) for value in args]
        return self.node("Cast", label, functools.reduce(pair, floats), to=_INT64)
