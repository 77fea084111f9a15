"""Reads nodes that may be malformed: it is for the checks to say so, not for an exception."""

from __future__ import annotations

from typing import TypeVar

import onnx_ir as ir

_T = TypeVar("_T", int, float, str)


def input_at(node: ir.Node, index: int) -> ir.Value | None:
    """An input, or None if the node has none there."""
    return node.inputs[index] if 0 <= index < len(node.inputs) else None


def setting(node: ir.Node, name: str, default: _T) -> _T:
    """An attribute, or the default if it is absent, a reference, or of another type."""
    attribute = node.attributes.get(name)
    value = None if attribute is None or attribute.is_ref() else attribute.value
    return value if isinstance(value, type(default)) else default
