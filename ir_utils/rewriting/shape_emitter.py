"""Builds run-time shape tensors from lists such as `[3, builder.dim(ids, 1), -1, 1]`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.dims.symbolic import read_symbolic
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.graph.nodes import computed_values
from onnx_mend.ir_utils.rewriting.dim_emitter import DimEmitter, NodeMaker
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact

Entry: TypeAlias = "int | Expr | ir.SymbolicDim | ir.Value | str"
"""A number, a dim, a value with one element, or the name of such a value or of an input's dim."""


class ShapeEmitter:
    """Emits the Shape, Gather, Concat and arithmetic nodes behind a shape, and shares them.

    Shape nodes go right after the values that they read. The Expand, Reshape or Resize itself
    goes to the maker's insertion point. With an `analysis`, its dims are entries too.
    """

    def __init__(self, maker: NodeMaker, analysis: ShapeAnalysis | None) -> None:
        self._maker, self._graph, self._analysis = maker, maker.graph, analysis
        self._emitter = DimEmitter(self._maker, self._source_of)
        self._symbols: dict[tuple[ir.Value, int], Expr] = {}
        self._sources: dict[str, tuple[ir.Value, int]] = {}
        self._own_analysis: ShapeAnalysis | None = None

    def dim(self, value: ir.Value | ir.SymbolicDim | str | int, axis: int | None = None) -> Dim:
        """`value.shape[axis]`, to use in a shape list as it is or with `+ - * // %`.

        Without an axis, the input dim of this name, or the dim that `x.shape[1]` gave.
        """
        if axis is None or isinstance(value, int | ir.SymbolicDim):
            return self._declared_dim(value)
        value = self._find(value)
        shape = self._fact(value).shape
        if shape is not None:
            if not -len(shape) <= axis < len(shape):
                raise UsageError(f"{value.name!r} has rank {len(shape)}, so it has no axis {axis}")
            axis %= len(shape)
            is_shared = self._analysis is not None and self.can_build(shape[axis])
            if is_shared or isinstance(shape[axis], int):
                return shape[axis]
        elif axis < 0 and self._maker.opset < 11:
            raise UsageError(f"the rank of {value.name!r} is unknown: count its axes from 0")
        if (value, axis) not in self._symbols:
            name = f"{value.name}.shape[{axis}]"
            name += f"#{len(self._sources)}" if name in self._sources else ""
            self._sources[name], self._symbols[value, axis] = (value, axis), dims.symbol(name)
        return self._symbols[value, axis]

    def min(self, first: Entry, *others: Entry) -> Dim | ir.Value:
        """The smallest of the entries, as an entry. It is a dim if they all are."""
        return self._extreme("min", [first, *others])

    def max(self, first: Entry, *others: Entry) -> Dim | ir.Value:
        """The largest of the entries, as an entry. It is a dim if they all are."""
        return self._extreme("max", [first, *others])

    def can_build(self, dim: Dim) -> bool:
        """Whether every symbol of the dim can be read from some value."""
        return all(self._find_source(name) is not None for name in dims.symbols_of(dim))

    def shape(self, entries: Sequence[Entry], *, name: str | None = None) -> ir.Value:
        """The entries as one int64 vector."""
        return self._result(self._vector(entries), name, is_shared=True)

    def scalar(self, entry: Entry, *, name: str | None = None) -> ir.Value:
        """One entry as an int64 of rank 0, as Range and Loop take it."""
        checked = self._checked(entry)
        symbol = None if isinstance(checked, ir.Value) else dims.symbol_name(checked)
        if isinstance(checked, int):
            scalar = self._maker.constant(checked)
        elif symbol is not None:
            scalar = self._emitter.scalar_axis_of(*self._source_of(symbol))
        else:
            scalar = self._emitter.with_axis_0("Squeeze", self._vector([checked]))
        return self._result(scalar, name, is_shared=True)

    def expand(
        self, value: ir.Value | str, entries: Sequence[Entry], *, name: str | None = None
    ) -> ir.Value:
        """PyTorch's `value.expand(*entries)`: -1 keeps a dim."""
        self._require_opset("Expand", 8)
        shape = self._vector([1 if _is_number(entry, -1) else entry for entry in entries])
        return self._result(self._maker.add("Expand", self._find(value), shape), name)

    def reshape(
        self, value: ir.Value | str, entries: Sequence[Entry], *, name: str | None = None
    ) -> ir.Value:
        """PyTorch's `value.reshape(*entries)`: one -1 takes the rest, and 0 is an empty axis."""
        inferred = sum(_is_number(entry, -1) for entry in entries)
        if inferred > 1:
            raise UsageError("a Reshape can infer only one dim, and more than one entry is -1")
        can_allow = not inferred and self._maker.opset >= 14
        if not can_allow and any(_is_number(entry, 0) for entry in entries):
            raise UsageError(
                "0 is an empty axis, which a Reshape cannot have beside -1 or before opset 14. "
                "To copy a dim, write builder.dim(value, axis)."
            )
        attributes = {"allowzero": 1} if needs_allowzero(entries, self._maker.opset) else {}
        source, target = self._find(value), self._vector(entries)
        return self._result(self._maker.add("Reshape", source, target, **attributes), name)

    def resize(
        self,
        value: ir.Value | str,
        entries: Sequence[Entry],
        *,
        name: str | None = None,
        **attributes: Any,
    ) -> ir.Value:
        """A Resize to these sizes, one for each axis or for each of `axes`: -1 keeps a dim."""
        self._require_opset("Resize by sizes", 11)
        value = self._find(value)
        axes = attributes.get("axes", range(len(entries)))
        wanted = len(axes) if "axes" in attributes else self._fact(value).rank
        if wanted not in (None, len(entries)):
            raise UsageError(f"resizing {value.name!r} takes {wanted} sizes, not {len(entries)}")
        sizes = [self.dim(value, a) if _is_number(e, -1) else e for a, e in zip(axes, entries)]
        unused = None if self._maker.opset >= 13 else self._maker.constant([], np.float32)
        inputs = value, unused, unused, self._vector(sizes)
        return self._result(self._maker.add("Resize", *inputs, **attributes), name)

    def _vector(self, entries: Sequence[Entry]) -> ir.Value:
        checked = [self._checked(entry) for entry in entries]
        pieces = [
            piece
            for kind, run in itertools.groupby(checked, self._kind_of)
            for piece in self._pieces(kind, list(run))
        ]
        if len(pieces) <= 1:
            return pieces[0] if pieces else self._maker.constant([])
        return self._emitter.node("Concat", f"[{_label(checked)}]", *pieces, axis=0)

    def _extreme(self, kind: Literal["min", "max"], entries: list[Entry]) -> Dim | ir.Value:
        checked = [self._checked(entry) for entry in entries]
        plain = [entry for entry in checked if not isinstance(entry, ir.Value)]
        if len(plain) == len(checked):
            return dims.apply_atom(kind, plain)
        vectors = [self._vector([entry]) for entry in checked]
        return self._emitter.extreme(kind.title(), f"{kind}({_label(checked)})", vectors)

    def _result(self, value: ir.Value, name: str | None, is_shared: bool = False) -> ir.Value:
        if name is not None:
            if not name or self._maker.unique_name(name) != name:
                raise UsageError(f"the name {name!r} is empty or taken: choose another")
            value = self._maker.add("Identity", value) if is_shared else value
            value.name = name
        return value

    def _declared_dim(self, declared: object) -> Dim:
        """Of an annotation, only the place is believed: the size is read there at run time."""
        if isinstance(declared, int):
            return declared
        if not isinstance(declared, ir.SymbolicDim | str):
            raise UsageError("say which axis of the value is meant, as in builder.dim(x, 1)")
        if isinstance(declared, ir.SymbolicDim):
            for value in (*self._graph.inputs, *computed_values(self._graph)):
                for axis, dim in enumerate(value.shape or ()):
                    if dim is declared:
                        return self.dim(value, axis)
        places = self._input_dims()
        named = read_symbolic(str(declared), places)
        return dims.substitute(named, {it: self.dim(*places[it]) for it in dims.symbols_of(named)})

    def _input_dims(self) -> dict[str, tuple[ir.Value, int]]:
        return {
            dim.value: (value, axis)
            for value in reversed(self._graph.inputs)
            for axis, dim in enumerate(value.shape or ())
            if isinstance(dim, ir.SymbolicDim) and dim.value and dim.value != "?"
        }

    def _require_opset(self, what: str, opset: int) -> None:
        if self._maker.opset < opset:
            raise UsageError(f"{what} needs opset {opset}, and the graph has {self._maker.opset}")

    def _checked(self, entry: object) -> Dim | ir.Value:
        if isinstance(entry, int | np.integer) and not isinstance(entry, bool):
            return int(entry)
        if isinstance(entry, ir.SymbolicDim):
            return self._declared_dim(entry)
        if isinstance(entry, str) and entry in self._input_dims():
            is_value = entry in ir.convenience.create_value_mapping(self._graph)
            return self._find(entry) if is_value else self._declared_dim(entry)
        if isinstance(entry, ir.Value | str):
            return self._find(entry)
        if not isinstance(entry, Expr):
            raise UsageError(
                f"{entry!r} cannot be in a shape: give an integer, a dim, a value or a value's name"
            )
        if not self.can_build(entry):
            raise UsageError(f"{entry} has a dim that is not from this builder's dim()")
        return entry

    def _kind_of(self, entry: Dim | ir.Value) -> ir.Value | str:
        """Neighbours of one kind share a node: numbers, or dims of the same value."""
        if isinstance(entry, int):
            return "numbers"
        name = None if isinstance(entry, ir.Value) else dims.symbol_name(entry)
        return "single" if name is None else self._source_of(name)[0]

    def _pieces(self, kind: ir.Value | str, run: list[Any]) -> list[ir.Value]:
        if isinstance(kind, ir.Value):
            axes = [self._source_of(str(entry))[1] for entry in run]
            return [self._emitter.axes_of(kind, axes, self._fact(kind).rank)]
        if kind == "numbers":
            return [self._maker.constant(run)]
        return [self._emitter.vector(e) if isinstance(e, Expr) else self._as_vector(e) for e in run]

    def _as_vector(self, value: ir.Value) -> ir.Value:
        fact = self._fact(value)
        if any(isinstance(dim, int) and dim != 1 for dim in fact.shape or ()):
            shape = list(fact.shape or ())
            raise UsageError(f"{value.name!r} has shape {shape}, and an entry is one number")
        node, int64 = self._emitter.node, ir.DataType.INT64
        if fact.dtype != int64:
            value = node("Cast", f"Cast({value.name})", value, to=int(int64))
        if fact.rank == 0:
            return self._emitter.with_axis_0("Unsqueeze", value)
        if fact.rank == 1:
            return value
        return node("Reshape", f"Reshape({value.name})", value, self._maker.constant([1]))

    def _fact(self, value: ir.Value) -> Fact:
        if self._analysis is not None:
            return self._analysis.fact(value)
        is_new_input = value.is_graph_input() and self._own_analysis is not None
        if self._own_analysis is None or (is_new_input and value not in self._own_analysis.facts):
            self._own_analysis = ShapeAnalysis(ir.Model(self._graph, ir_version=10)).run()
        return self._own_analysis.fact(value)

    def _find(self, value: ir.Value | str) -> ir.Value:
        if isinstance(value, ir.Value):
            return value
        known = ir.convenience.create_value_mapping(self._graph)
        if value not in known:
            advice = suggest(value, [*known, *self._input_dims()])
            raise UsageError(f"the graph has no value named {value!r}. {advice}")
        return known[value]

    def _find_source(self, name: str) -> tuple[ir.Value, int] | None:
        if name in self._sources or self._analysis is None:
            return self._sources.get(name)
        source = self._analysis.input_symbols.get(name)
        source = source or self._analysis.sources.get(dims.symbol(name))
        if source is None:
            return None
        producer = source[0].producer()
        return None if producer is not None and producer.graph is None else source

    def _source_of(self, name: str) -> tuple[ir.Value, int]:
        source = self._find_source(name)
        assert source is not None
        return source


def needs_allowzero(entries: Sequence[Entry], opset: int) -> bool:
    """Whether a Reshape needs and can have `allowzero`: without it, a 0 copies the input's dim."""
    may_be_zero = any(not isinstance(entry, int) or entry == 0 for entry in entries)
    return may_be_zero and opset >= 14 and not any(_is_number(entry, -1) for entry in entries)


def _is_number(entry: Entry, number: int) -> bool:
    return isinstance(entry, int | np.integer) and entry == number


def _label(entries: Sequence[Dim | ir.Value]) -> str:
    return ",".join(str(e.name if isinstance(e, ir.Value) else e) for e in entries).replace('"', "")
