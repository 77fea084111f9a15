"""Producers and readers as they would be in float32, so that a precision changes no decision.

A rule that looks at a node's neighbours asks here, and never the graph itself.
"""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard

_QUANTISING = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")


def quantises(node: ir.Node | None) -> bool:
    """Whether the node takes numbers to integers or back. 16 bits have a domain of their own."""
    return node is not None and node.op_type in _QUANTISING and node.domain in ("", "com.microsoft")


def keeps_content(node: ir.Node | None) -> bool:
    """Whether the node's first output is its first input, in the same type or another."""
    return is_standard(node, "Cast", "CastLike", "Identity") or quantises(node)


def source_of(value: ir.Value) -> ir.Value:
    """The value before any change of its type."""
    node = value.producer()
    while node is not None and keeps_content(node) and not value.index() and node.inputs[0]:
        value = node.inputs[0]
        node = value.producer()
    return value


def producer_of(value: ir.Value | None) -> ir.Node | None:
    """The node that computes the value's content."""
    return None if value is None else source_of(value).producer()


def forms_of(value: ir.Value) -> list[ir.Value]:
    """The value's content in each type that the graph has it in."""
    forms = [source_of(value)]
    for form in forms:
        forms += [user.outputs[0] for user, index in form.uses() if _converts(user, index)]
    return forms


def uses_of(value: ir.Value) -> Iterator[tuple[ir.Node, int]]:
    """Each node that reads the value's content, with the index of that input."""
    for form in forms_of(value):
        yield from ((user, index) for user, index in form.uses() if not keeps_content(user))


def readers_of(node: ir.Node) -> list[ir.Node]:
    """The nodes that read the content of this node's outputs, and not just their shapes."""
    users = (user for value in node.outputs for user, _ in uses_of(value))
    return [user for user in dict.fromkeys(users) if not is_standard(user, "Shape")]


def leads_to(node: ir.Node, op_type: str, steps: int) -> bool:
    """Whether such an operator reads what the node gives, within that many steps."""
    readers = {node}
    for _ in range(steps):
        readers = {it for source in readers for it in readers_of(source)}
        if any(is_standard(it, op_type) for it in readers):
            return True
    return False


def _converts(user: ir.Node, index: int) -> bool:
    return index == 0 and keeps_content(user)
