"""Reads nodes, values and graphs. They may be malformed: it is for the checks to say so."""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Container, Iterator
from typing import Any, TypeVar

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.internals import use_count

CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})
RANDOM_NORMAL = frozenset({"RandomNormal", "RandomNormalLike"})
RANDOM_UNIFORM = frozenset({"RandomUniform", "RandomUniformLike"})
RANDOM = RANDOM_NORMAL | RANDOM_UNIFORM | {"Bernoulli", "Multinomial"}
"""The operators that always draw random numbers. Dropout does so in training mode only."""

_GRAPH_TYPES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)
_T = TypeVar("_T", int, float, str)


def is_standard(node: ir.Node | None, *op_types: str) -> bool:
    """Whether the node is one of these operators of the default domain."""
    return node is not None and node.op_type in op_types and node.domain == ""


def produced_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The value's producer, if it is one of these standard operators."""
    node = None if value is None else value.producer()
    return node if is_standard(node, *op_types) else None


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    """The value of an attribute. One that refers to a function's attribute is None."""
    found = node.attributes.data.get(name)
    return default if found is None else found.value


def typed_attribute(node: ir.Node, name: str, default: _T) -> _T:
    """An attribute, or the default if it is absent, a reference, or of another type."""
    value = attribute(node, name)
    return value if isinstance(value, type(default)) else default


def optional_input(node: ir.Node, index: int) -> ir.Value | None:
    """An input, or None if the node leaves it out."""
    return node.inputs[index] if 0 <= index < len(node.inputs) else None


def is_used(value: ir.Value) -> bool:
    """Whether a node reads the value or a graph returns it."""
    return use_count(value) > 0 or value.is_graph_output()


def has_one_use(value: ir.Value) -> bool:
    """Whether exactly one input of one node reads the value, and no graph returns it."""
    return use_count(value) == 1 and not value.is_graph_output()


def constant_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The tensor of a Constant node, or of an initializer that the caller cannot override."""
    if value is None:
        return None
    producer = value.producer()
    if producer is None:
        return None if value.is_graph_input() else value.const_value
    if producer.op_type != "Constant" or producer.domain:
        return None
    attributes = list(producer.attributes.data.values())
    if len(attributes) != 1 or attributes[0].is_ref() or attributes[0].name == "sparse_value":
        return None
    if attributes[0].type is ir.AttributeType.TENSOR:
        tensor: ir.TensorProtocol = attributes[0].value  # the general way is many times slower
        return tensor
    try:
        return ir.convenience.get_const_tensor(value)
    except (TypeError, ValueError):  # a malformed Constant is no constant
        return None


def graphs_in(held: ir.Attr) -> list[ir.Graph]:
    """The graphs that an attribute holds."""
    if held.type not in _GRAPH_TYPES or held.is_ref():
        return []
    return [held.value] if held.type is ir.AttributeType.GRAPH else list(held.value)


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    """The graphs that a node holds in its attributes."""
    found: list[ir.Graph] = []
    for held in node.attributes.data.values():
        if held.type in _GRAPH_TYPES:
            found += graphs_in(held)
    return found


def bodies(node: ir.Node) -> list[ir.Graph]:
    """The subgraphs of a standard control-flow node. Only a custom one knows what its own mean."""
    return subgraphs(node) if node.op_type in CONTROL_FLOW and node.domain == "" else []


def required_inputs(model: ir.Model) -> list[ir.Value]:
    """The inputs that have no default."""
    return [value for value in model.graph.inputs if value.const_value is None]


def root_graphs(model: ir.Model) -> list[ir.Graph]:
    """The main graph and the graph of each local function."""
    return [model.graph, *(function.graph for function in model.functions.values())]


def all_nodes(graph: ir.Graph) -> Iterator[ir.Node]:
    """Every node in order, each followed by those of its subgraphs. Edits on the way are safe."""
    for node in graph:
        yield node
        for held in node.attributes.data.values():
            if held.type in _GRAPH_TYPES:  # asked here, which spares most nodes a call
                for subgraph in subgraphs(node):
                    yield from all_nodes(subgraph)
                break


def nodes_of(graph: ir.Graph, *op_types: str) -> list[ir.Node]:
    """Those of `all_nodes` that are one of these standard operators."""
    return [node for node in all_nodes(graph) if node.op_type in op_types and not node.domain]


def all_graphs(graph: ir.Graph) -> list[ir.Graph]:
    """The graph and every subgraph in it."""
    return [graph, *(subgraph for node in all_nodes(graph) for subgraph in subgraphs(node))]


def model_nodes(model: ir.Model) -> Iterator[ir.Node]:
    """Every node of the model, in subgraphs and local functions too."""
    return itertools.chain.from_iterable(map(all_nodes, root_graphs(model)))


def standard_nodes(graph: ir.Graph, op_types: Container[str] | None = None) -> Iterator[ir.Node]:
    """The nodes of the default domain in order, with those in `bodies`. Edits are safe."""
    for node in graph:
        op_type = node.op_type
        if (op_types is None or op_type in op_types) and node.domain == "":
            yield node
        if op_type in CONTROL_FLOW and node.graph is not None:
            for body in bodies(node):
                yield from standard_nodes(body, op_types)


def standard_graphs(graph: ir.Graph) -> list[ir.Graph]:
    """The graph and the `bodies` in it, outer ones first."""
    return [graph, *(body for node in standard_nodes(graph, CONTROL_FLOW) for body in bodies(node))]


def computed_values(graph: ir.Graph) -> list[ir.Value]:
    """The values whose annotations are claims: all but the model's inputs and initializers."""
    values: list[ir.Value] = []
    for node in graph:
        values += node.outputs
        for body in subgraphs(node):
            values += [*body.inputs, *computed_values(body)]
    return values


def nodes_above(value: ir.Value) -> list[ir.Node]:
    """The nodes that have a part in the value, its producer first."""
    node = value.producer()
    above = (node, *(it.producer() for it in upstream_values(node))) if node else ()
    return list(filter(None, dict.fromkeys(above)))


def live_nodes(graph: ir.Graph) -> set[ir.Node]:
    """The nodes that the graph's outputs depend on, in subgraphs too."""
    live: set[ir.Node] = set()
    pending: list[ir.Value | None] = [*graph.outputs]
    while pending:
        value = pending.pop()
        node = None if value is None else value.producer()
        if node is not None and node not in live:
            live.add(node)
            pending += node.inputs
            for body in subgraphs(node):
                pending.extend(body.outputs)
    return live


def upstream_values(node: ir.Node) -> Iterator[ir.Value]:
    """The values that a node is computed from, nearest first."""
    queue, seen = deque([node]), set()
    while queue:
        reader = queue.popleft()
        inner = (user for graph in subgraphs(reader) for user in all_nodes(graph))
        for value in (value for user in (reader, *inner) for value in user.inputs):
            if value is not None and value not in seen:
                seen.add(value)
                yield value
                queue.extend(filter(None, [value.producer()]))


def reads_data(value: ir.Value) -> bool:
    """Whether it is computed from some entry of an input, and not just from positions."""
    pending, seen = [value], {value}
    while pending:
        if (value := pending.pop()).is_graph_input():
            return True
        source = value.producer()
        if source and not is_standard(source, "Shape", "Size"):
            pending += (new := set(filter(None, source.inputs)) - seen)
            seen |= new
    return False


def has_no_effects(node: ir.Node) -> bool:
    """Whether the node is known to do nothing but compute its outputs."""
    if node.domain != "" or not _has_schema(node.op_type):
        return False
    return all(has_no_effects(inner) for body in bodies(node) for inner in body)


def is_dead(node: ir.Node) -> bool:
    """Whether the node is in a graph and nothing needs it."""
    return node.graph is not None and not any(map(is_used, node.outputs)) and has_no_effects(node)


@functools.cache
def _has_schema(op_type: str) -> bool:
    return bool(onnx.defs.has(op_type))
