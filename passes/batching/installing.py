"""Puts the emitted nodes in the place of the original's, or withdraws them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_graphs, all_nodes, live_nodes
from onnx_mend.ir_utils.rewriting.editing import prune
from onnx_mend.passes.batching.emitter import Emitter


def install(emit: Emitter, outputs: Mapping[ir.Value, ir.Value]) -> set[ir.Node]:
    """`outputs` has the new value for each output of the graph. Returns the nodes that are kept."""
    graph = emit.graph
    named = _named_outputs(emit, outputs)
    old = list(all_nodes(graph))
    graph.outputs[:] = [named[value] for value in graph.outputs]
    read = _unlink(old)
    graph.remove(list(graph))
    graph.extend(emit.nodes)
    kept = live_nodes(graph)
    for body in all_graphs(graph):
        body.remove([node for node in body if node not in kept])
    discard(emit, kept)
    prune(*(value for value in read if value.is_initializer()))
    if any(node.op_type == "Loop" for node in kept):  # each was emitted after its readers
        graph.sort()
    _rename_duplicates(emit)
    return kept


def discard(emit: Emitter, kept: Collection[ir.Node] = ()) -> None:
    """Withdraws the nodes that were made and are not kept, and the constants of those alone."""
    _unlink(node for node in emit.made if node not in kept)
    prune(*emit.constants)


def _unlink(nodes: Iterable[ir.Node]) -> list[ir.Value]:
    read: list[ir.Value] = []
    for node in nodes:
        read += filter(None, node.inputs)
        node.resize_inputs(0)
    return read


def _named_outputs(emit: Emitter, outputs: Mapping[ir.Value, ir.Value]) -> dict[ir.Value, ir.Value]:
    named: dict[ir.Value, ir.Value] = {}
    taken: set[ir.Value] = set()
    for old, new in outputs.items():
        if new is not old:
            if old.is_initializer():
                old_name, old.name = old.name, emit.unique_name(f"{old.name}/row")
            else:
                old_name = old.name
            if new.producer() is None or new in taken:
                new = emit.add("Identity", new)
            new.name, new.type, new.doc_string = old_name, old.type, old.doc_string
            new.metadata_props.update(old.metadata_props)
        taken.add(new)
        named[old] = new
    return named


def _rename_duplicates(emit: Emitter) -> None:
    """Outputs take their names from earlier values, and inlined branches may share names."""
    graph = emit.graph
    owners = {
        value.name: value for value in (*graph.initializers.values(), *graph.inputs, *graph.outputs)
    }
    node_names = set()
    for body in all_graphs(graph):
        own = (
            *body.inputs,
            *body.initializers.values(),
            *(v for node in body for v in node.outputs),
        )
        for value in own:
            if value.name and owners.setdefault(value.name, value) is not value:
                value.name = emit.unique_name(value.name)
        for node in body:
            if node.name in node_names:
                node.name = emit.unique_name(node.name or node.op_type)
            node_names.add(node.name)
