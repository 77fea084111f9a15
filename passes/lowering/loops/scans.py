"""Scan as a Loop."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.rewriting.splicing import splice
from onnx_mend.passes.lowering.base import Ops, Outputs, lowering, operands
from onnx_mend.passes.lowering.loops.building import add_loop


@lowering(
    models="body num_scan_inputs scan_input_axes scan_input_directions"
    " scan_output_axes scan_output_directions"
)
def scan(node: ir.Node, rewriter: Rewriter) -> Outputs:
    op, given, body = Ops(rewriter), operands(node, len(node.inputs)), attribute(node, "body")
    carried = len(given) - attribute(node, "num_scan_inputs")
    sequences, zeros = given[carried:], [0] * (len(given) + len(node.outputs))
    axes, backwards, row_axes, prepends = (
        attribute(node, f"scan_{side}_{what}", zeros)
        for side in ("input", "output")
        for what in ("axes", "directions")
    )
    length = rewriter.dims(sequences[0])[axes[0]]
    if any(rewriter.fact(value).rank is None for value in node.outputs):
        raise CannotRewrite("the rank of an output is unknown")

    def step(trip: ir.Value, *states: ir.Value) -> list[ir.Value]:
        rows = [
            op.Gather(sequence, op.Sub(length - 1, trip) if backward else trip, axis=axis)
            for sequence, axis, backward in zip(sequences, axes, backwards)
        ]
        piece = body.clone(allow_outer_scope_values=True)
        return [op.Identity(value) for value in splice(rewriter, piece, [*states, *rows])]

    outputs = list(add_loop(rewriter, node, length, given[:carried], step))
    for index, axis, prepend in zip(range(carried, len(outputs)), row_axes, prepends):
        if prepend:
            outputs[index] = op.Gather(outputs[index], op.Sub(length - 1, rewriter.arange(length)))
        order = list(range(1, rewriter.rank(node.outputs[index])))
        if axis := axis % (len(order) + 1):
            outputs[index] = op.Transpose(outputs[index], perm=[*order[:axis], 0, *order[axis:]])
    return outputs
