"""The edits that need neither a new name nor a fact: rewiring inputs, removing what is unused."""

from __future__ import annotations

import itertools
from collections.abc import Container
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes, bodies, is_dead, is_used, subgraphs

NAME_PREFIX = "mend"


def as_array(content: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> npt.NDArray[Any]:
    """The content as an array. Python integers become int64, and so does an empty list."""
    array = np.asarray(content, dtype)
    is_untyped = array.size == 0 and dtype is None and not isinstance(content, np.ndarray)
    return array.astype(np.int64) if is_untyped else array


def set_input(node: ir.Node, index: int, value: ir.Value | None) -> None:
    """Sets an input, also one past the node's last."""
    if index >= len(node.inputs):
        node.resize_inputs(index + 1)
    node.replace_input_with(index, value)


def route_through_identity(graph: ir.Graph, index: int) -> ir.Node:
    """Makes an Identity produce a graph's output, which can then be rewired like an input."""
    old = graph.outputs[index]
    node = ir.node("Identity", [old], name=f"{NAME_PREFIX}/output/{old.name}")
    new, name = node.outputs[0], old.name
    old.name = f"{NAME_PREFIX}/folded/{name}"
    inherit(new, old, name)
    graph.append(node)
    graph.outputs[index] = new
    return node


def prune(*values: ir.Value | None) -> None:
    """Removes those of the values that are unused, and then what only they used."""
    pending = list(values)
    while pending:
        value = pending.pop()
        if value is None or is_used(value) or value.is_graph_input():
            continue
        producer, graph = value.producer(), value.graph
        if producer is not None and is_dead(producer):
            pending += detach(producer)
        elif graph is not None and value.name and value.is_initializer():
            del graph.initializers[value.name]
            value.const_value = None  # An analysis keeps the value, and would keep its bytes.


def detach(node: ir.Node) -> list[ir.Value | None]:
    """Takes a node out of its graph, and returns the values that it and its bodies read."""
    read: list[ir.Value | None] = []
    readers = [node]
    for body in bodies(node):
        readers += all_nodes(body)
    for reader in readers:
        read += reader.inputs
        reader.resize_inputs(0)
    if node.graph is not None:
        node.graph.remove(node)
    return read


def inherit(new: ir.Value, old: ir.Value, name: str | None) -> None:
    """Gives `new` this name, and the annotation and metadata of `old`."""
    new.name, new.type, new.shape, new.doc_string = name, old.type, old.shape, old.doc_string
    new.metadata_props.update(old.metadata_props)


def free_name(stem: str, taken: Container[str | None]) -> str:
    """The stem, with a number if it is taken."""
    numbered = (f"{stem}_{number}" for number in itertools.count(1))
    return next(name for name in itertools.chain([stem], numbered) if name not in taken)


def named_after(value: ir.Value, replaced: ir.Node) -> ir.Value:
    """The value, whose producer now has the name by which the user knows the node it replaces."""
    if (producer := value.producer()) is not None:
        producer.name = replaced.name
    return value


def names_in(root: ir.Graph) -> set[str | None]:
    """The names of all nodes and values, in bodies too."""
    names = {*root.initializers.data, *(value.name for value in root.inputs)}
    for node in root:
        names.add(node.name)
        for value in node.outputs:
            names.add(value.name)
        for subgraph in subgraphs(node):
            names |= names_in(subgraph)
    return names
