"""One quick walk that tells whether any type is wrong. It is all that a healthy model pays."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TypeAlias

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.passes.malformed.types.ties import Tie, TieReader, declared_type

_Types: TypeAlias = "tuple[DataType | None, ...]"


class _Conflict(Exception):
    pass


def has_type_fault(model: ir.Model) -> bool:
    """Whether a node gets a type that it does not take, or a declared type is false."""
    graph = model.graph
    inputs = tuple(map(declared_type, graph.inputs))
    for value, dtype in zip(graph.inputs, inputs):
        if dtype and value.const_value is not None and value.const_value.dtype != dtype:
            return True
    try:
        _Check(model).walk(graph, inputs, TieReader(model, model.opset_imports, {}))
    except _Conflict:
        return True
    return False


class _Check:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._calls: dict[Hashable, _Types] = {}

    def walk(self, graph: ir.Graph, inputs: _Types, reader: TieReader) -> _Types:
        """The types of the outputs. A function serves many types, so only its bodies have any."""
        types = dict(zip(graph.inputs, inputs))
        untyped = None if graph is self._model.graph else graph
        carried: list[tuple[ir.Value, DataType]] = []
        for tie in reader.graph(graph):
            if not isinstance(tie, Tie):
                given = tuple(types.get(value) if value else None for value in tie.inputs)
                for value, dtype in zip(tie.outputs, self._call(tie, given, reader)):
                    _assign([value], dtype, types, untyped)
                continue
            dtype = tie.stated
            for value, _, _ in tie.uses:
                if found := types.get(value):
                    if found is not (dtype := dtype or found):
                        raise _Conflict
                elif dtype and value not in types:
                    carried.append((value, dtype))
            if dtype and tie.allowed and dtype not in tie.allowed:
                raise _Conflict
            _assign(tie.results, dtype, types, untyped)
        if any(types.get(value) not in (None, dtype) for value, dtype in carried):
            raise _Conflict
        return tuple(map(types.get, graph.outputs))

    def _call(self, call: ir.Node, given: _Types, reader: TieReader) -> _Types:
        function = self._model.functions[call.op_identifier()]
        passed = {name: reader.resolve(held) for name, held in call.attributes.items()}
        arguments = {**function.attributes, **{k: held for k, held in passed.items() if held}}
        key = (function, given, *((name, _as_type(held)) for name, held in arguments.items()))
        if key not in self._calls:
            opsets = {**reader.opsets, **function.opset_imports}
            inner = TieReader(self._model, opsets, arguments)
            self._calls[key] = self.walk(function.graph, given, inner)
        return self._calls[key]


def _assign(
    values: Iterable[ir.Value],
    dtype: DataType | None,
    types: dict[ir.Value, DataType | None],
    untyped: ir.Graph | None,
) -> None:
    for value in values:
        declared = None if untyped is not None and value.graph is untyped else declared_type(value)
        if declared and dtype and declared is not dtype:
            raise _Conflict
        types[value] = dtype or declared


def _as_type(held: ir.Attr) -> Hashable:
    """As much of an argument as could decide a type."""
    if held.type is ir.AttributeType.INT:
        return held.value if held.value in range(len(DataType)) else None
    return getattr(held.value, "dtype", held.type)
