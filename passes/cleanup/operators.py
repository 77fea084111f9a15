"""What the cleanup may assume of an operator."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterator
from typing import Any

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.editing import subgraphs

CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})


def standard_nodes(graph: ir.Graph, op_types: Container[str] | None = None) -> Iterator[ir.Node]:
    """The nodes of the default domain in order, with those in bodies. Edits on the way are safe.

    The subgraphs of a custom operator are not entered: only it knows what they mean.
    """
    for node in graph:
        op_type = node.op_type
        if (op_types is None or op_type in op_types) and node.domain == "":
            yield node
        if op_type in CONTROL_FLOW and node.graph is not None:
            for body in bodies(node):
                yield from standard_nodes(body, op_types)


def standard_graphs(graph: ir.Graph) -> list[ir.Graph]:
    """The graph and the bodies in it, outer ones first."""
    return [graph, *(body for node in standard_nodes(graph, CONTROL_FLOW) for body in bodies(node))]


def bodies(node: ir.Node) -> list[ir.Graph]:
    """The subgraphs of a standard control-flow node."""
    return subgraphs(node) if node.op_type in CONTROL_FLOW and node.domain == "" else []


def has_no_effects(node: ir.Node) -> bool:
    """Whether the node is known to do nothing but compute its outputs."""
    if node.domain != "" or not _has_schema(node.op_type):
        return False
    return all(has_no_effects(inner) for body in bodies(node) for inner in body)


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    """The value of an attribute."""
    found = node.attributes.get(name)
    return default if found is None else found.value


def optional_input(node: ir.Node, index: int) -> ir.Value | None:
    """An input, or None if the node leaves it out."""
    return node.inputs[index] if index < len(node.inputs) else None


def is_used(value: ir.Value) -> bool:
    """Whether a node reads the value or a graph returns it."""
    # Value.uses() copies the list, which is quadratic for a constant that many nodes share.
    return bool(value._uses) or value.is_graph_output()


def has_one_use(value: ir.Value) -> bool:
    """Whether exactly one input of one node reads the value, and no graph returns it."""
    return len(value._uses) == 1 and not value.is_graph_output()


@functools.cache
def _has_schema(op_type: str) -> bool:
    return bool(onnx.defs.has(op_type))
