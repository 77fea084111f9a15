"""How every pass edits a graph: with unique names, the facts of values, and dims as nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim, Expr, symbol, symbols_of
from onnx_mend.ir_utils.graph.nodes import is_used, optional_input
from onnx_mend.ir_utils.rewriting.editing import (
    NAME_PREFIX,
    as_array,
    detach,
    inherit,
    names_in,
    prune,
    set_input,
)
from onnx_mend.ir_utils.rewriting.shape_emitter import Entry, ShapeEmitter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact


class CannotRewrite(Exception):
    """A rewrite does not cover this form of the node. Raise it before adding any node."""


class Rewriter:
    """One pass's edits of the main graph, or of a local function's `graph`.

    Visit nodes in order, call `before(node)` at each, and `finish()` at the end. New nodes go
    before that node, or else at the end of the graph.
    """

    def __init__(
        self, model: ir.Model, analysis: ShapeAnalysis | None = None, graph: ir.Graph | None = None
    ) -> None:
        self.model = model
        self.graph = model.graph if graph is None else graph
        self.opset: int = model.opset_imports.get("", 1)
        self.changes = 0
        """How many inputs were set and nodes removed."""
        self._anchor: ir.Node | None = None
        self._taken: set[str | None] | None = None
        self._suffixes: dict[str, int] = {}
        self._constants: dict[tuple[np.dtype[Any], tuple[int, ...], bytes], ir.Value] = {}
        self._released: list[ir.Value | None] = []
        self._shared: dict[Hashable, ir.Value] = {}
        if analysis is not None:
            self.analysis = analysis

    @functools.cached_property
    def analysis(self) -> ShapeAnalysis:
        """The shape analysis. If none was given, it is computed when it is first needed."""
        return ShapeAnalysis(self.model).run()

    @functools.cached_property
    def builder(self) -> ShapeEmitter:
        """Turns the analysis's dims into values."""
        return ShapeEmitter(self, self.analysis)

    def before(self, node: ir.Node | None) -> Self:
        """Moves the insertion point, also into a subgraph."""
        self._anchor = node
        return self

    def unique_name(self, stem: str) -> str:
        """`stem`, with a number if a node or a value has that name already."""
        if self._taken is None:
            self._taken = names_in(self.graph)
        name = stem
        while name in self._taken:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name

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
        """An initializer with this content. Python integers become int64; small ones are shared.

        A function has no initializers, and gets a Constant node.
        """
        array = as_array(content, dtype)
        if self.graph is not self.model.graph:
            node = self.make_node("Constant", [], "const", value=ir.tensor(array))
            self.graph[0].prepend(node)
            return node.outputs[0]
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 64 else None
        if key is not None and key in self._constants and self._constants[key].is_initializer():
            return self._constants[key]
        is_short = array.dtype == np.int64 and array.size <= 6
        label = "_".join(["const", *map(str, array.ravel() if is_short else ())])
        name = self.unique_name(f"{NAME_PREFIX}/{label}")
        # ir.tensor's test for a protocol takes longer than all the rest.
        tensor = (ir.Tensor if array.dtype.kind in "biuf" else ir.tensor)(array, name=name)
        value = ir.Value(
            name=name,
            shape=ir.Shape(array.shape),
            type=ir.TensorType(tensor.dtype),
            const_value=tensor,
        )
        self.graph.register_initializer(value)
        if key is not None:
            self._constants[key] = value
        return value

    def make_node(
        self,
        op_type: str,
        inputs: Sequence[ir.Value | None],
        label: str,
        outputs: int = 1,
        /,
        **attributes: Any,
    ) -> ir.Node:
        """A named node that is in no graph yet."""
        node = ir.node(op_type, inputs, attributes, num_outputs=outputs)
        node.name = self.unique_name(f"{NAME_PREFIX}/{label}")
        for index, value in enumerate(node.outputs):
            value.name = self.unique_name(f"{node.name}:{index}")
        return node

    def insert(self, node: ir.Node) -> ir.Node:
        """Puts a node at the insertion point."""
        if self._anchor is None:
            self.graph.append(node)
        else:
            self._anchor.prepend(node)
        return node

    def add(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        """Inserts a standard node with one output, and returns that."""
        return self.insert(self.make_node(op_type, inputs, op_type, **attributes)).outputs[0]

    def add_with_axes(
        self, op_type: str, value: ir.Value, axes: Sequence[int], **attributes: Any
    ) -> ir.Value:
        """Inserts a Squeeze, Unsqueeze or Reduce node, whose axes became an input at some opset."""
        since = 13 if op_type in ("Squeeze", "Unsqueeze", "ReduceSum") else 18
        if self.opset >= since:
            return self.add(op_type, value, self.constant(list(axes)), **attributes)
        return self.add(op_type, value, axes=list(axes), **attributes)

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
        return scalar if dtype == ir.DataType.INT64 else self.add("Cast", scalar, to=int(dtype))

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        """The value in this type, with no node if it has it already."""
        return value if self.fact(value).dtype == dtype else self.add("Cast", value, to=int(dtype))

    def plus(self, value: ir.Value, *terms: ir.Value | None) -> ir.Value:
        """The sum of the value and those terms that are present."""
        for term in terms:
            value = value if term is None else self.add("Add", value, term)
        return value

    def arange(self, length: Dim | ir.Value) -> ir.Value:
        """The int64 vector 0, 1, ... of this length, which is a dim or an int64 scalar."""
        if self.opset >= 11:
            start = self.constant(0)
            end = length if isinstance(length, ir.Value) else self.builder.scalar(length)
            return self.add("Range", start, end, self.constant(1))
        one = self.constant(1, np.float32)
        if isinstance(length, ir.Value):
            ones = self.add("Expand", one, self.unsqueeze(length, 0))
        else:
            ones = self.builder.expand(one, [length])
        return self.squeeze(self.add("NonZero", ones), 0)

    def positions(self, length: Dim, axis: int, rank: int) -> ir.Value:
        """0, 1, ... along one axis of an int64 tensor whose other dims are 1. It is shared."""
        others = [other for other in range(rank) if other != axis]
        return self.shared(
            ("positions", length, axis, rank), lambda: self.unsqueeze(self.arange(length), *others)
        )

    def unsqueeze(self, value: ir.Value, *axes: int) -> ir.Value:
        """The value with axes of size 1 at these places of the result."""
        return self.add_with_axes("Unsqueeze", value, axes) if axes else value

    def squeeze(self, value: ir.Value, *axes: int) -> ir.Value:
        """The value without these axes."""
        return self.add_with_axes("Squeeze", value, axes) if axes else value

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

        None keeps the old input's entry. So does that entry itself, if it has no formula.
        """
        old = optional_input(node, index)
        entries = [None if self._is_opaque(it, old, at) else it for at, it in enumerate(entries)]
        kept = [
            self.add("Gather", old, self.constant([position])) if entry is None else entry
            for position, entry in enumerate(entries)
        ]
        self.set_input(node, index, self.builder.shape(kept))

    def _is_opaque(self, entry: Entry | None, old: ir.Value | None, position: int) -> bool:
        if not isinstance(entry, Expr) or self.analysis.is_resolved(entry):
            return False
        return (self.analysis.fact(old).elements or ())[position : position + 1] == (entry,)

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Makes every reader of `old` read `new`. A graph output keeps its name and metadata.

        `new` must not be computed from `old`. The producer of `old` stays, unused.
        """
        for user, index in tuple(old.uses()):
            user.replace_input_with(index, new)
        graph = old.graph
        if graph is None or not old.is_graph_output():
            return
        if new.producer() is None or new.graph is not graph or new.is_graph_output():
            identity = self.make_node("Identity", [new], "Identity")
            graph.append(identity)
            new = identity.outputs[0]
        name, old.name = old.name, self.unique_name(f"{NAME_PREFIX}/replaced")
        inherit(new, old, name)
        for index, output in enumerate(graph.outputs):
            if output is old:
                graph.outputs[index] = new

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
