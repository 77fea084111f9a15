"""Copies a slice that a graph returns, so that it is no view into a larger tensor."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Outputs, lowering

_VIEWS = ("Cast", "Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def is_returned(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a part with dynamic dims leaves its graph, perhaps in another shape."""
    return any(_needs_a_copy(value, analysis) for value in node.outputs)


@lowering(models="*")
def copied(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """The same node, and a Gather of every row of each part that is returned."""
    kind, count = node.op_type, len(node.outputs)
    twin = rewriter.make_node(kind, node.inputs, kind, count, **node.attributes)
    parts = rewriter.insert(twin).outputs
    return [
        rewriter.add("Gather", new, rewriter.arange(rewriter.dims(new)[0]), axis=0)
        if _needs_a_copy(old, rewriter.analysis)
        else new
        for old, new in zip(node.outputs, parts)
    ]


def _needs_a_copy(value: ir.Value, analysis: ShapeAnalysis) -> bool:
    fact = analysis.fact(value)
    return (fact.rank or 0) > 1 and fact.static_shape is None and _leaves_graph(value)


def _leaves_graph(value: ir.Value) -> bool:
    views = (node for node in value.consumers() if _passes_on(node, value))
    return value.is_graph_output() or any(_leaves_graph(view.outputs[0]) for view in views)


def _passes_on(node: ir.Node, value: ir.Value) -> bool:
    if is_standard(node, "Where"):  # the guard of a limit, which a compiler sees through
        return node.inputs[1] is node.inputs[2] is value
    return is_standard(node, *_VIEWS) and node.inputs[0] is value
