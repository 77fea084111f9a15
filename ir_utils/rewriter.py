"""How every pass edits a graph: an editor that knows the facts of values and can compute dims."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim, Expr, symbol, symbols_of
from onnx_mend.ir_utils.editing import Editor, as_array, detach, prune, set_input
from onnx_mend.ir_utils.nodes import is_used, optional_input
from onnx_mend.ir_utils.shape_builder import Entry, ShapeBuilder
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact


class CannotRewrite(Exception):
    """A rewrite does not cover this form of the node. Raise it before adding any node."""


class Rewriter(Editor):
    """One pass's edits of the main graph, or of a local function's `graph`.

    Visit nodes in order, call `before(node)` at each, and `finish()` at the end.
    """

    def __init__(
        self, model: ir.Model, analysis: ShapeAnalysis | None = None, graph: ir.Graph | None = None
    ) -> None:
        super().__init__(model.graph if graph is None else graph, model.opset_imports.get("", 1))
        self.model = model
        self.changes = 0
        """How many inputs were set and nodes removed."""
        self._released: list[ir.Value | None] = []
        self._shared: dict[Hashable, ir.Value] = {}
        if analysis is not None:
            self.analysis = analysis

    @functools.cached_property
    def analysis(self) -> ShapeAnalysis:
        """The shape analysis. If none was given, it is computed when it is first needed."""
        return ShapeAnalysis(self.model).run()

    @functools.cached_property
    def builder(self) -> ShapeBuilder:
        """Turns the analysis's dims into values."""
        return ShapeBuilder(self.graph, self.analysis, self)

    # What is known

    def fact(self, value: ir.Value | None) -> Fact:
        """What is known of a value, also of a new one."""
        return self.analysis.fact(value)

    def dtype(self, value: ir.Value) -> ir.DataType:
        """The element type."""
        dtype = self.fact(value).dtype
        if dtype is None:
            raise CannotRewrite(f"the type of {value.name!r} is unknown")
        return dtype

    def rank(self, value: ir.Value) -> int:
        """The number of axes."""
        rank = self.fact(value).rank
        if rank is None:
            raise CannotRewrite(f"the rank of {value.name!r} is unknown")
        return rank

    def dims(self, value: ir.Value) -> list[Dim]:
        """The dims, in a form that the builder can emit."""
        return [self.builder.dim(value, axis) for axis in range(self.rank(value))]

    def dim_of(self, size: ir.Value) -> Dim:
        """An int64 scalar as a dim, also where it depends on data."""
        return self.builder.dim(self.add("Range", self.constant(0), size, self.constant(1)), 0)

    def is_known_before(self, node: ir.Node, dim: Dim) -> bool:
        """Whether a dim of the node's result can be computed without running the node."""
        first_seen = (self.analysis.sources.get(symbol(name)) for name in symbols_of(dim))
        is_own = any(source is not None and source[0].producer() is node for source in first_seen)
        return not is_own and self.builder.can_build(dim)

    # New values

    def constant(self, content: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> ir.Value:
        """An initializer with this content; in a function, which has none, a Constant node."""
        if self.graph is self.model.graph:
            return super().constant(content, dtype)
        node = self.make_node("Constant", [], "const", value=ir.tensor(as_array(content, dtype)))
        self.graph[0].prepend(node)
        return node.outputs[0]

    def shared(self, key: Hashable, build: Callable[[], ir.Value]) -> ir.Value:
        """Builds a value once for each graph, and gives that to later nodes too."""
        scoped = key, None if self._anchor is None else self._anchor.graph
        if scoped not in self._shared or self._shared[scoped].graph is None:
            self._shared[scoped] = build()
        return self._shared[scoped]

    def number(self, number: float | Dim, like: ir.Value | ir.DataType) -> ir.Value:
        """A number or a dim as a scalar of this type, or of the type that this value has."""
        dtype = like if isinstance(like, ir.DataType) else self.dtype(like)
        if not isinstance(number, Expr):
            return self.constant(number, dtype.numpy())
        scalar = self.builder.scalar(number)
        return scalar if dtype == ir.DataType.INT64 else super().cast(scalar, dtype)

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        """The value in this type, with no node if it has it already."""
        return value if self.fact(value).dtype == dtype else super().cast(value, dtype)

    def plus(self, value: ir.Value, *terms: ir.Value | None) -> ir.Value:
        """The sum of the value and those terms that are present."""
        for term in terms:
            value = value if term is None else self.add("Add", value, term)
        return value

    def arange(self, length: Dim) -> ir.Value:
        """The int64 vector 0, 1, ... of this length."""
        if self.opset >= 11:
            return self.add("Range", *map(self.builder.scalar, (0, length, 1)))
        ones = self.builder.expand(self.constant(1, np.float32), [length])
        return self.add_with_axes("Squeeze", self.add("NonZero", ones), [0])

    def positions(self, length: Dim, axis: int, rank: int) -> ir.Value:
        """0, 1, ... along one axis of an int64 tensor whose other dims are 1. It is shared."""
        others = [other for other in range(rank) if other != axis]
        return self.shared(
            ("positions", length, axis, rank), lambda: self.unsqueeze(self.arange(length), *others)
        )

    def unsqueeze(self, value: ir.Value, *axes: int) -> ir.Value:
        """The value with axes of size 1 at these places of the result."""
        return self.add_with_axes("Unsqueeze", value, axes) if axes else value

    def slice(self, value: ir.Value, axis: int, start: Dim, end: Dim) -> ir.Value:
        """`value[start:end]` along one axis."""
        return self.slice_axes(value, [axis], [start], [end])

    def slice_axes(
        self, value: ir.Value, axes: Sequence[int], starts: Sequence[Dim], ends: Sequence[Dim]
    ) -> ir.Value:
        """A Slice with run-time bounds. Before opset 10 they must lie inside their axes."""
        shape = self.builder.shape
        if self.opset >= 10:
            return self.add("Slice", value, shape(starts), shape(ends), shape(axes))
        for axis, start, end in zip(axes, starts, ends):  # Slice's bounds were attributes
            rows = self.add("Add", self.positions(end - start, 0, 1), shape([start]))
            value = self.add("Gather", value, rows, axis=axis)
        return value

    # Edits

    def set_input(self, node: ir.Node, index: int, value: ir.Value | None) -> None:
        """Sets an input, also one past the node's last."""
        old = optional_input(node, index)
        set_input(node, index, value)
        self.changes += 1
        self.release([old])

    def set_entries(self, node: ir.Node, index: int, entries: Sequence[Entry | None]) -> None:
        """Gives a node a new shape-like input, and never edits the old one, which may be shared.

        None keeps the old input's entry.
        """
        old = optional_input(node, index)
        kept = [
            self.add("Gather", old, self.constant([position])) if entry is None else entry
            for position, entry in enumerate(entries)
        ]
        self.set_input(node, index, self.builder.shape(kept))

    def replace_node(self, node: ir.Node, *values: ir.Value | None) -> None:
        """Replaces a node's first outputs by `values`, and removes it. The others must be unused.

        A value that was just built takes over the name of the one that it replaces.
        """
        for old, new in zip(node.outputs, values):
            if new is None or not is_used(old):
                continue
            is_new = new.producer() is not None and new.graph is old.graph and not is_used(new)
            takes_name = is_new and not old.is_graph_output()
            self.replace(old, new)
            if takes_name:
                new.name, new.doc_string = old.name, old.doc_string
                new.metadata_props.update(old.metadata_props)
        self.remove(node)
        self.release(values)

    def remove(self, node: ir.Node) -> None:
        """Removes a node whose outputs are unused."""
        if any(map(is_used, node.outputs)):
            raise ValueError(f"an output of {node.name!r} is still used")
        self.changes += 1
        self.release(detach(node))

    def release(self, values: Iterable[ir.Value | None]) -> None:
        """Notes values that have lost a reader. Until `finish`, later edits can still read them."""
        self._released += values

    def finish(self) -> None:
        """Removes whatever the edits have left unused."""
        prune(*self._released)
        self._released = []
