"""A model's inputs and outputs as it declares them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import onnx_ir as ir

from onnx_mend.contracts.formats import VERSION, Shape


def describe(model: ir.Model) -> dict[str, Any]:
    """The inputs and outputs, as JSON data.

    A dim is a number, a name, or None if it is unknown. A shape is None if its rank is unknown.
    """
    # Before IR version 4 every weight had to be listed as an input.
    inputs = (v for v in model.graph.inputs if v.const_value is None or model.ir_version >= 4)
    return {
        "version": VERSION,
        "inputs": [
            _entry(v) | ({} if v.const_value is None else {"has_default": True}) for v in inputs
        ],
        "outputs": [_entry(value) for value in model.graph.outputs],
    }


def declared_shapes(values: Iterable[ir.Value]) -> dict[str, Shape | None]:
    """Each value's declared shape, by name."""
    return {value.name or "": _shape(value) for value in values}


def _entry(value: ir.Value) -> dict[str, Any]:
    return {"name": value.name, "dtype": _type_name(value.type), "shape": _shape(value)}


def _shape(value: ir.Value) -> list[int | str | None] | None:
    if value.shape is None:
        return None
    entries = (dim if isinstance(dim, int) else dim.value for dim in value.shape)
    return [None if _is_unknown(dim) else dim for dim in entries]


def _is_unknown(dim: int | str | None) -> bool:
    return dim < 0 if isinstance(dim, int) else dim in (None, "", "?")


def _type_name(kind: ir.TypeProtocol | None) -> str:
    if isinstance(kind, ir.SequenceType):
        return f"SEQUENCE({_type_name(kind.elem_type)})"
    if isinstance(kind, ir.OptionalType):
        return f"OPTIONAL({_type_name(kind.elem_type)})"
    if isinstance(kind, ir.TensorType | ir.SparseTensorType):
        return kind.dtype.name
    return "UNDEFINED" if kind is None else "OPAQUE"
