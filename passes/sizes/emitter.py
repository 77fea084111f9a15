"""The few graph fragments that repairs are made of."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import Editor, set_input
from onnx_mend.ir_utils.shape_builder import Entry, ShapeBuilder
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.origins import layout


class Emitter:
    """An editor and a shape builder that work before the node under repair."""

    def __init__(self, analysis: ShapeAnalysis) -> None:
        self.editor = Editor(analysis.model.graph)
        self.builder = ShapeBuilder(analysis.model.graph, analysis, self.editor)
        self._scope: ir.Graph | None = None
        self._built: dict[Hashable, ir.Value] = {}

    def move_to(self, node: ir.Node) -> None:
        """Nodes must be visited in order, since what is built for one is shared with later ones."""
        self.editor.before(node)
        self._scope = node.graph

    def shared(self, key: Hashable, build: Callable[[Emitter], ir.Value]) -> ir.Value:
        """Builds a value once for each graph."""
        if (key, self._scope) not in self._built:
            self._built[key, self._scope] = build(self)
        return self._built[key, self._scope]

    def set_entries(self, node: ir.Node, index: int, entries: Sequence[Dim | None]) -> None:
        """Gives a node a new shape-like input, and never edits the old one, which may be shared.

        None keeps the old input's entry.
        """
        old = node.inputs[index] if index < len(node.inputs) else None
        kept: list[Entry] = [
            self.editor.add("Gather", old, self.editor.constant([position]))
            if entry is None
            else entry
            for position, entry in enumerate(entries)
        ]
        set_input(node, index, self.builder.shape(kept))

    def positions(self, length: Dim, axis: int, rank: int) -> ir.Value:
        """0, 1, ... along one axis of an int64 tensor whose other dims are 1."""

        def build(_: Emitter) -> ir.Value:
            editor = self.editor
            if editor.opset >= 11:
                row = editor.add(
                    "Range", editor.constant(0), self.builder.scalar(length), editor.constant(1)
                )
            else:
                ones = self.builder.expand(editor.constant(1, np.float32), [length])
                row = editor.add_with_axes("Squeeze", editor.add("NonZero", ones), [0])
            others = [other for other in range(rank) if other != axis]
            return editor.add_with_axes("Unsqueeze", row, others) if others else row

        return self.shared(("positions", length, axis, rank), build)

    def number(self, dim: Dim, dtype: ir.DataType) -> ir.Value:
        """A dim as a scalar of the given type."""
        if isinstance(dim, int):
            return self.editor.constant(dim, dtype.numpy())
        return self.cast(self.builder.scalar(dim), ir.DataType.INT64, dtype)

    def cast(self, value: ir.Value, source: ir.DataType, target: ir.DataType) -> ir.Value:
        """The value, cast if the types differ."""
        return value if source == target else self.editor.cast(value, target)

    def repeat(self, value: ir.Value, narrow: Sequence[Dim], wide: Sequence[Dim]) -> ir.Value:
        """Repeats a value along the factors that `wide` has and its own shape, `narrow`, lacks."""
        apart: list[Dim] = []
        full: list[Dim] = []
        for own, wanted in zip(narrow, wide):
            factors = [wanted] if own in (1, wanted) else layout.factors_of(wanted)
            kept = dims.symbols_of(own)
            full += factors
            apart += [f if dims.symbols_of(f) <= kept else 1 for f in factors]
        counts = [1 if own == wanted else wanted for own, wanted in zip(apart, full)]
        if len(full) == len(wide):
            return self.builder.expand(value, counts)
        repeated = self.builder.expand(self.builder.reshape(value, apart), counts)
        return self.builder.reshape(repeated, wide)

    def slice(
        self, value: ir.Value, axes: Sequence[int], starts: Sequence[Dim], ends: Sequence[Dim]
    ) -> ir.Value:
        """A Slice with run-time bounds."""
        shape = self.builder.shape
        if self.editor.opset < 10:  # its bounds were attributes
            for axis, start, end in zip(axes, starts, ends):
                rows = self.editor.add("Add", self.positions(end - start, 0, 1), shape([start]))
                value = self.editor.add("Gather", value, rows, axis=axis)
            return value
        return self.editor.add("Slice", value, shape(starts), shape(ends), shape(axes))
