"""A Loop whose body captures its first values, and ignores those that it is passed."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, is_used
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import lowering, operands


def reads_its_starts(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the body reads a first value as it is passed."""
    return bool(_exposed(node))


@lowering(models="*")
def capture_starts(node: ir.Node, rewriter: Rewriter) -> None:
    """Makes a Loop's body pick its own first values on the first trip."""
    trips, condition, *starts = operands(node, len(node.inputs))
    body, fact = attribute(node, "body"), rewriter.fact
    carried, places = body.inputs[2:], _exposed(node)
    if trips is None or condition is None or not len(body):
        raise CannotRewrite("it lacks a trip count, a condition or a body")
    for place in places:
        shape = fact(carried[place]).shape
        if shape is None or shape != fact(starts[place]).shape:
            raise CannotRewrite(f"{carried[place].name!r} may change its shape on the way")
    zero, reshape = rewriter.constant(0), rewriter.builder.reshape
    has_trips = rewriter.add("Greater", reshape(trips, []), zero)
    has_run = rewriter.add("And", has_trips, reshape(condition, []))
    first = body[0]
    is_later = rewriter.before(first).add("Greater", reshape(body.inputs[0], []), zero)
    for place in places:
        first.prepend(_choice(rewriter, is_later, carried[place], starts[place]))
        if is_used(node.outputs[place]):
            node.append(_choice(rewriter, has_run, node.outputs[place], starts[place]))


def _exposed(node: ir.Node) -> list[int]:
    """The carried values whose first value the body reads as it is passed."""
    pairs = zip(attribute(node, "body").inputs[2:], node.inputs[2:])
    return [place for place, pair in enumerate(pairs) if not _is_captured(*pair)]


def _is_captured(carried: ir.Value, start: ir.Value | None) -> bool:
    readers = carried.consumers()
    is_chosen = all(is_standard(it, "Where") and it.inputs[2] is start for it in readers)
    return is_chosen and not carried.is_graph_output()


def _choice(rewriter: Rewriter, is_valid: ir.Value, value: ir.Value, start: ir.Value) -> ir.Node:
    """A node, for the caller to insert, that gives `value`'s readers `start` unless `is_valid`."""
    choice = rewriter.make_node("Where", [is_valid, None, start], "Where")
    rewriter.replace(value, choice.outputs[0])
    choice.replace_input_with(1, value)
    return choice
