"""A node as a shape rule sees it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.shapes.facts import ABSENT, UNKNOWN, Element, Fact, elements_of
from onnx_mend.ir_utils.shapes.minimums import Minimums

MAX_EXPRESSION_SIZE = 1500
"""Characters in an expression's canonical form. A larger one becomes a fresh symbol."""

MAX_RANK = 64


class Undecided(Exception):
    """A rule lacks something that it needs. Only the types of the node's outputs are inferred."""


class AxisError(ValueError):
    """A node names an axis that its operand lacks."""


class Inference(Protocol):
    """What a shape rule may use of the `ShapeAnalysis` that runs it."""

    facts: dict[ir.Value, Fact]
    sources: dict[Dim, tuple[ir.Value, int]]
    unknowns: list[Dim]
    unsigned: set[Dim]
    minimums: Minimums

    @property
    def is_exhausted(self) -> bool: ...
    def fresh(self) -> Dim: ...
    def is_resolved(self, dim: Dim) -> bool: ...
    def require_equal(self, first: Dim, second: Dim, node: ir.Node) -> Dim: ...
    def require_broadcast(self, first: Dim, second: Dim, node: ir.Node) -> Dim: ...
    def resolve_attribute(self, reference: ir.Attr) -> ir.Attr | None: ...
    def infer_graph(self, graph: ir.Graph, inputs: Sequence[Fact]) -> list[Fact]: ...
    def conditionally(self) -> AbstractContextManager[None]: ...


class Operation:
    """One node, the facts of its inputs, and the means to state what it requires of them."""

    __slots__ = ("analysis", "inputs", "node", "version")

    def __init__(
        self, analysis: Inference, node: ir.Node, inputs: Sequence[Fact], version: int
    ) -> None:
        self.analysis, self.node, self.inputs, self.version = analysis, node, inputs, version

    def has_input(self, index: int) -> bool:
        """Whether the node is given this optional input."""
        if index >= len(self.inputs):
            return False
        return self.node.inputs[index] is not None and self.inputs[index] is not ABSENT

    def input(self, index: int) -> Fact:
        """The fact of an input; nothing is known of one that is left out."""
        return self.inputs[index] if index < len(self.inputs) else UNKNOWN

    def shape(self, index: int, rank: int | None = None) -> tuple[Dim, ...]:
        """The dims of an input. The rule ends here if they are not `rank` many, or of no rank."""
        shape = self.input(index).shape
        if shape is None:
            if rank is None:
                raise Undecided
            return self.unknown_dims(rank)
        if rank is not None and len(shape) != rank:
            raise ValueError(f"input {index} has rank {len(shape)}, not {rank}")
        return shape

    def entries(self, index: int) -> tuple[Dim | None, ...]:
        """The elements of a list of sizes, None where unknown. Ends the rule if its length is."""
        fact = self.input(index)
        elements = elements_of(fact if fact.dtype else Fact(ir.DataType.INT64, fact.shape))
        if elements is None:
            raise Undecided
        return tuple(entry if isinstance(entry, int | Expr) else None for entry in elements)

    def scalar(self, index: int) -> Element:
        """The element of an input that has just one."""
        elements = self.input(index).elements
        return elements[0] if elements is not None and len(elements) == 1 else None

    def size(self, index: int) -> Dim:
        """The dim that an input of one element gives."""
        return self.or_fresh(self.scalar(index))

    def attribute(self, name: str, default: Any = None) -> Any:
        """The value of an attribute. In a local function, that of the call being analysed."""
        attribute = self.node.attributes.data.get(name)
        if attribute is not None and attribute.ref_attr_name is not None:
            attribute = self.analysis.resolve_attribute(attribute)
        return default if attribute is None else attribute.value

    def int_list(self, name: str, index: int) -> tuple[int, ...] | None:
        """A list that moved from an attribute to an input: empty if absent, None if unknown."""
        if not self.has_input(index):
            return tuple(self.attribute(name, ()))
        return () if self.inputs[index].shape == (0,) else self.inputs[index].ints

    def axis(self, rank: int, default: int = 0) -> int:
        """The attribute `axis`, counted from the front."""
        return normalise_axis(self.attribute("axis", default), rank)

    def fresh(self) -> Dim:
        """A new symbol, for a dim that is not known."""
        dim = self.analysis.fresh()
        self.analysis.unknowns.append(dim)
        return dim

    def or_fresh(self, element: Element) -> Dim:
        """The element if it can be a dim, and else a new symbol."""
        if isinstance(element, Expr) or (isinstance(element, int) and element >= 0):
            return element
        return self.fresh()

    def unknown_dims(self, rank: int) -> tuple[Dim, ...]:
        """A shape of which only the rank is known."""
        if not 0 <= rank <= MAX_RANK:
            raise Undecided
        return tuple(self.fresh() for _ in range(rank))

    def product(self, factors: Iterable[Dim]) -> Dim:
        """The product of dims, which is never left to grow without bound."""
        result: Dim = 1
        for factor in factors:
            if factor != 1:
                result = factor if result == 1 else result * factor
            if isinstance(result, Expr) and len(result.key) > MAX_EXPRESSION_SIZE:
                return self.fresh()
        return result

    def is_nonnegative(self, dim: Dim) -> bool:
        """Whether `dim >= 0` is known wherever this node runs."""
        return self.analysis.minimums.is_nonnegative(dim)

    def equal(self, first: Dim, second: Dim) -> Dim:
        """States that the node fails unless the dims are equal, and returns the plainer one."""
        return self.analysis.require_equal(first, second, self.node)

    def match(self, index: int, *wanted: Dim | None) -> tuple[Dim, ...]:
        """States the dims that an input must have, None for any, and returns the plainer ones."""
        shape = self.input(index).shape
        if shape is None:
            return tuple(self.fresh() if dim is None else dim for dim in wanted)
        pairs = zip(wanted, self.shape(index, len(wanted)))
        return tuple(found if dim is None else self.equal(dim, found) for dim, found in pairs)

    def broadcast(self, *shapes: Sequence[Dim]) -> tuple[Dim, ...]:
        """States that the shapes are broadcast against each other, and returns the result."""
        result = [1] * (max(map(len, shapes)) - len(shapes[0])) + list(shapes[0])
        for shape in shapes[1:]:
            for axis, dim in enumerate(shape, len(result) - len(shape)):
                known = result[axis]
                if isinstance(known, int) and known == 1:
                    result[axis] = dim
                elif dim is not known and dim != 1:
                    result[axis] = self.analysis.require_broadcast(known, dim, self.node)
        return tuple(result)

    def broadcast_into(self, shape: Sequence[Dim], *indices: int) -> None:
        """States that these inputs, where they are given, are broadcast to the shape."""
        for index in indices:
            self.broadcast(shape, self.input(index).shape or ())


def normalise_axis(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise AxisError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalise_axes(axes: Sequence[int], rank: int) -> list[int]:
    """Distinct axes counted from the front."""
    result = [normalise_axis(axis, rank) for axis in axes]
    if len(set(result)) != len(result):
        raise ValueError(f"the axes {list(axes)} repeat")
    return result


def replaced(shape: Sequence[Dim], axis: int, *new: Dim) -> tuple[Dim, ...]:
    """The shape with any number of dims in the place of one."""
    axis = normalise_axis(axis, len(shape))
    return (*shape[:axis], *new, *shape[axis + 1 :])
