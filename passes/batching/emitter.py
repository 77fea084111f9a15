"""Makes the nodes of the batched graph, beside the original, which stays as it is."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.rewriting.shape_emitter import needs_allowzero
from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm, Operand

Size: TypeAlias = "int | ir.Value"
"""A number, or an int64 vector of one element."""

END = 2**63 - 1

_FIRST_OPSET = {
    "Expand": 8,
    "Where": 9,
    "Slice": 10,
    "Mod": 10,
    "Range": 11,
    "GatherND": 11,
}


class Emitter(Rewriter):
    """Collects new nodes in a list for each graph that is being built."""

    def __init__(self, model: ir.Model, batched_input: ir.Value, batch_axis: int) -> None:
        super().__init__(model)
        self.opset = model.opset_imports.get("", 13)
        self.nodes: list[ir.Node] = []
        """Those of the graph that is being built."""
        self.made: list[ir.Node] = []
        """All, with those of attempts that were given up."""
        self.constants: list[ir.Value] = []
        self.batch = self.entry(self.add("Shape", batched_input), batch_axis)
        self.batch_scalar = self.squeeze(self.batch, 0)

    def insert(self, node: ir.Node) -> ir.Node:
        self.nodes.append(node)
        self.made.append(node)
        return node

    def constant(self, content: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> ir.Value:
        self.constants.append(super().constant(content, dtype))
        return self.constants[-1]

    def initializer_like(self, old: ir.Value) -> ir.Value:
        """An initializer of the main graph that holds the tensor of a subgraph's."""
        if old.const_value is not None and not old.const_value.size:
            # It marks an operand as absent, which ONNX's checker sees only in the same graph.
            return self.add("Constant", value=old.const_value)
        name = self.unique_name(old.name or "constant")
        new = ir.Value(name=name, type=old.type, shape=old.shape, const_value=old.const_value)
        self.graph.register_initializer(new)
        self.constants.append(new)
        return new

    def add(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        if self.opset < _FIRST_OPSET.get(op_type, 0):
            raise NoBatchedForm(f"its batched form needs opset {_FIRST_OPSET[op_type]}")
        return super().add(op_type, *inputs, **attributes)

    @contextlib.contextmanager
    def collecting(self) -> Iterator[list[ir.Node]]:
        """Gathers the nodes that are made meanwhile, for a subgraph or for an attempt."""
        outer, self.nodes = self.nodes, []
        try:
            yield self.nodes
        finally:
            self.nodes = outer

    def copy(
        self, node: ir.Node, inputs: Sequence[ir.Value | None], attributes: Mapping[str, Any]
    ) -> Sequence[ir.Value]:
        """The node under its own names, with other inputs. An attribute of None is left out."""
        merged = {k: v for k, v in {**node.attributes, **attributes}.items() if v is not None}
        new = ir.node(
            node.op_type,
            inputs,
            merged,
            domain=node.domain,
            overload=node.overload,
            outputs=[renewed(value) for value in node.outputs],
            name=node.name,
            doc_string=node.doc_string,
            metadata_props=dict(node.metadata_props),
        )
        return self.insert(new).outputs

    def variable(self, label: str, dtype: ir.DataType | None, rank: int | None = None) -> ir.Value:
        """A named value for a body's input or a Loop's output."""
        return ir.Value(
            name=self.unique_name(f"mend/{label}"),
            type=None if dtype is None else ir.TensorType(dtype),
            shape=None if rank is None else ir.Shape([None] * rank),
        )

    def body(
        self, name: str | None, inputs: Sequence[ir.Value], results: Sequence[Operand]
    ) -> ir.Graph:
        """A subgraph of the nodes that are being collected."""
        outputs = [self._result(result) for result in results]
        return ir.Graph(inputs, outputs, nodes=self.nodes, name=name or "body")

    def _result(self, result: Operand) -> ir.Value:
        """A subgraph must compute each of its outputs itself."""
        value = result.value
        if result.fact.item is None:
            value = self.add("Identity", value)
            value.type = None if result.fact.dtype is None else ir.TensorType(result.fact.dtype)
        elif self.opset >= 14:
            value = self.add("Identity", value)
        elif value.producer() not in self.nodes:
            raise NoBatchedForm("before opset 14 a body cannot pass a sequence on")
        return value

    # Views

    def move_axis(self, value: ir.Value, rank: int, source: int, target: int) -> ir.Value:
        """A Transpose that moves one axis."""
        order = [axis for axis in range(rank) if axis != source]
        order.insert(target, source)
        return value if source == target else self.add("Transpose", value, perm=order)

    def reshape(self, value: ir.Value, sizes: Sequence[Size]) -> ir.Value:
        """A Reshape in which a size of 0 means 0, where the opset can say so."""
        attributes = {"allowzero": 1} if needs_allowzero(sizes, self.opset) else {}
        return self.add("Reshape", value, self.vector(sizes), **attributes)

    def expand(self, value: ir.Value, sizes: Sequence[Size]) -> ir.Value:
        """Repeats the axes of size 1 for which `sizes` is not 1."""
        return self.add("Expand" if self.opset >= 8 else "Tile", value, self.vector(sizes))

    # Sizes. They are values and not dims, since the analysis knows only the graph for one row.

    def entry(self, vector: ir.Value, index: int) -> ir.Value:
        """One element of a vector, as a size."""
        return self.add("Gather", vector, self.constant([index]))

    def vector(self, sizes: Sequence[Size]) -> ir.Value:
        """The sizes, or longer int64 vectors, in one vector."""
        pieces: list[ir.Value] = []
        for is_number, run in itertools.groupby(sizes, lambda size: isinstance(size, int)):
            items: list[Any] = list(run)
            pieces += [self.constant(items)] if is_number else items
        if len(pieces) > 1:
            return self.add("Concat", *pieces, axis=0)
        return pieces[0] if pieces else self.constant([])

    def times(self, *sizes: Size) -> Size:
        """The product of sizes."""
        number = math.prod(size for size in sizes if isinstance(size, int))
        values = [size for size in sizes if not isinstance(size, int)]
        if not values:
            return number
        values += [self.constant([number])] if number != 1 else []
        return functools.reduce(functools.partial(self.add, "Mul"), values)

    def over(self, size: Size, divisor: Size) -> Size:
        """The quotient of sizes."""
        if isinstance(size, int) and isinstance(divisor, int):
            return size // divisor
        if divisor == 1:
            return size
        return self.add("Div", self.vector([size]), self.vector([divisor]))

    def size(self, x: Operand, axis: int) -> Size:
        """A dim of one row."""
        dim = x.shape[axis]
        if isinstance(dim, int):
            return dim
        whole = self.entry(self.add("Shape", x.value), axis + (x.layout == STACKED))
        return self.over(whole, self.batch) if axis == x.axis else whole

    def sizes(self, x: Operand) -> list[Size]:
        """The dims of one row."""
        return [self.size(x, axis) for axis in range(x.rank)]

    def row_numbers(self, rank: int) -> ir.Value:
        """0, 1, ... along the first axis of an int64 tensor whose other dims are 1."""
        if self.opset < 9:
            raise NoBatchedForm("its batched form needs opset 9")
        return self.unsqueeze(self.arange(self.batch_scalar), *range(1, rank))


def renewed(old: ir.Value) -> ir.Value:
    """A value to take the place of another, with its name and type, and no claim to a shape."""
    return ir.Value(
        name=old.name,
        type=old.type,
        doc_string=old.doc_string,
        metadata_props=dict(old.metadata_props),
    )
