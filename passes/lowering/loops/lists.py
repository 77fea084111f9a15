"""A list that a Loop appends to, and that is then joined, as a scan output of that Loop."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    has_one_use,
    is_standard,
)
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    lowering,
    operands,
)
from onnx_mend.passes.lowering.loops.loop_outputs import row_shape


def is_built_in_a_loop(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return is_standard(operands(node, 1)[0].producer(), "Loop")


@lowering(models="axis new_axis")
def join_rows(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (items,), op = operands(node, 1), Ops(rewriter)
    loop, place = items.producer(), items.index()
    body, start = attribute(loop, "body"), loop.inputs[2 + place]
    carried, longer = body.inputs[2 + place], body.outputs[1 + place]
    insertion = longer.producer()
    is_appended = is_standard(insertion, "SequenceInsert") and insertion.inputs[0] is carried
    is_private = has_one_use(items) and has_one_use(carried) and not longer.uses()
    if not (is_appended and is_private and is_standard(start.producer(), "SequenceEmpty")):
        raise CannotRewrite("only a list that starts empty and gains one item a trip is covered")
    item = operands(insertion, 2)[1]
    shape = list(row_shape(loop, item, rewriter))
    body.outputs.append(rewriter.before(insertion).add("Identity", item))
    body.outputs.pop(1 + place)
    rewriter.remove(insertion)
    body.inputs.pop(2 + place)
    rows = _without_state(loop, place, rewriter.before(loop))
    rewriter.before(node).set_input(node, 0, None)
    rewriter.remove(loop)
    is_stacked = attribute(node, "new_axis", 0)
    axis = attribute(node, "axis") % (len(shape) + is_stacked)
    rows = op.Transpose(rows, perm=[*range(1, axis + 1), 0, *range(axis + 1, len(shape) + 1)])
    if is_stacked:
        return [rows]
    shape[axis] *= rewriter.dims(rows)[axis]
    return [rewriter.builder.reshape(rows, shape)]


def _without_state(loop: ir.Node, place: int, rewriter: Rewriter) -> ir.Value:
    """Gives the body to a new Loop that lacks one state, and returns its last scan output."""
    inputs = [value for at, value in enumerate(loop.inputs) if at != 2 + place]
    body = loop.attributes.pop("body")
    new = rewriter.insert(rewriter.make_node("Loop", inputs, "Loop", len(loop.outputs), body=body))
    for old, value in zip((it for it in loop.outputs if it.index() != place), new.outputs):
        rewriter.replace(old, value)
    return new.outputs[-1]
