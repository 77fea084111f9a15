"""Moves the nodes of a small graph, built aside, into the model."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_graphs
from onnx_mend.ir_utils.rewriting.editing import NAME_PREFIX
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter


def replace_by_piece(
    rewriter: Rewriter,
    node: ir.Node,
    piece: ir.Graph,
    inputs: Sequence[ir.Value | None] | None = None,
) -> None:
    """Replaces a node by a piece that has one output for each of the node's named outputs."""
    results = iter(splice(rewriter.before(node), piece, inputs or node.inputs))
    rewriter.replace_node(node, *[next(results) if value.name else None for value in node.outputs])


def splice(
    rewriter: Rewriter, piece: ir.Graph, inputs: Sequence[ir.Value | None]
) -> list[ir.Value]:
    """Inserts the piece with `inputs` for its inputs, and returns its outputs. It is used up."""
    bound = dict(zip(piece.inputs, [*inputs, *[None] * len(piece.inputs)]))
    for value in piece.initializers.values():
        if value not in bound and value.const_value is not None:
            bound[value] = rewriter.constant(value.const_value.numpy())
    for formal, actual in bound.items():
        for user, index in tuple(formal.uses()):
            user.replace_input_with(index, actual)
    for graph in all_graphs(piece):
        for node in graph:
            node.name = rewriter.unique_name(f"{NAME_PREFIX}/{node.op_type}")
            node.version = None
            for index, value in enumerate(node.outputs):
                if value.name:
                    value.name = rewriter.unique_name(f"{node.name}:{index}")
                    value.shape = None
    outputs, nodes = list(piece.outputs), list(piece)
    piece.outputs.clear()
    piece.remove(nodes)
    for node in nodes:
        rewriter.insert(node)
    return [bound.get(value) or value for value in outputs]
