"""A Loop that runs to its trip count, and has no scan outputs."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    all_graphs,
    attribute,
)
from onnx_mend.ir_utils.rewriting.editing import set_input
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import lowering
from onnx_mend.passes.lowering.loops.trip_counts import count_trips


def has_scan_outputs(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return bool(_scan_outputs(node))


@lowering(models="body")
def carry_outputs(node: ir.Node, rewriter: Rewriter) -> None:
    """Counts the trips of a Loop, and turns its scan outputs into buffers with a row for each."""
    body, rows, constant = attribute(node, "body"), _scan_outputs(node), rewriter.constant
    layouts = [(rewriter.dtype(row), row_shape(node, row, rewriter)) for row in rows]
    trips = count_trips(node, rewriter)
    for dtype, shape in layouts:
        count = rewriter.add("Max", rewriter.builder.reshape(trips, [1]), constant([0]))
        size = rewriter.add("Concat", count, rewriter.builder.shape(shape), axis=0)
        zero = ir.tensor([0], dtype=dtype)
        set_input(node, len(node.inputs), rewriter.add("ConstantOfShape", size, value=zero))
    _append_to_body(body, rewriter, rows)


def _scan_outputs(node: ir.Node) -> list[ir.Value]:
    body: ir.Graph = attribute(node, "body")
    return list(body.outputs[len(body.inputs) - 1 :])


def row_shape(loop: ir.Node, row: ir.Value, rewriter: Rewriter) -> tuple[Dim, ...]:
    """The shape of a value in a Loop's body, if it is the same on every trip."""
    shape, inside = rewriter.fact(row).shape, all_graphs(attribute(loop, "body"))
    sources = (
        rewriter.analysis.sources.get(dims.symbol(it)) for it in dims.symbols_of(*shape or ())
    )
    varies = any(source[0].graph in inside for source in filter(None, sources))
    if shape is None or varies or not all(map(rewriter.builder.can_build, shape)):
        raise CannotRewrite(f"the shape of {row.name!r} is not known before the Loop")
    return shape


def _append_to_body(body: ir.Graph, rewriter: Rewriter, rows: list[ir.Value]) -> None:
    """Makes the body write each row into a buffer that it carries."""
    # The editor inserts before a node, and the body may have none. A Loop reads as a counted one
    # only if an Identity hands the condition on, so that serves as the last node.
    last = rewriter.make_node("Identity", [body.inputs[1]], "Identity")
    body.append(last)
    rewriter.release([body.outputs[0]])
    body.outputs[0] = last.outputs[0]
    rewriter.before(last)
    for index, row in enumerate(rows, len(body.outputs) - len(rows)):
        buffer = ir.Value(name=rewriter.unique_name(f"{row.name}/rows"))
        buffer.dtype = rewriter.dtype(row)
        body.inputs.append(buffer)
        trip = rewriter.builder.reshape(body.inputs[0], [1, 1])
        body.outputs[index] = rewriter.add("ScatterND", buffer, trip, rewriter.unsqueeze(row, 0))
