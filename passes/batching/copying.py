"""Copies nodes that run as they are: on shared values, or on one row."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import graphs_in
from onnx_mend.passes.batching.emitter import Emitter, renewed

Copies = dict[ir.Value, ir.Value]


def copy_nodes(emit: Emitter, nodes: Iterable[ir.Node], copies: Copies) -> None:
    """Emits the nodes with their bodies. `copies` has all that they read, and gets the results."""
    for node in nodes:
        inputs = [None if value is None else copies[value] for value in node.inputs]
        attributes = {}
        for name, held in node.attributes.items():
            if graphs := [_copy_graph(emit, graph, copies) for graph in graphs_in(held)]:
                is_single = held.type is ir.AttributeType.GRAPH
                attributes[name] = ir.Attr(name, held.type, graphs[0] if is_single else graphs)
        copies.update(zip(node.outputs, emit.copy(node, inputs, attributes)))


def _copy_graph(emit: Emitter, graph: ir.Graph, copies: Copies) -> ir.Graph:
    for old in (*graph.inputs, *graph.initializers.values()):
        copies[old] = renewed(old)
        copies[old].const_value = old.const_value
    with emit.collecting() as nodes:
        copy_nodes(emit, graph, copies)
    for old in (*graph.inputs, *graph.initializers.values(), *graph.outputs):
        copies[old].shape = old.shape
    return ir.Graph(
        [copies[value] for value in graph.inputs],
        [copies[value] for value in graph.outputs],
        nodes=nodes,
        initializers=[copies[value] for value in graph.initializers.values()],
        name=graph.name,
        doc_string=graph.doc_string,
    )
