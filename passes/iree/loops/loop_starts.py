"""IREE may start a Loop from the wrong memory, when a first value shares a buffer with others.

It reads the values that a body captures rightly. So the body takes its first values from there.
"""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, is_used
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import Workaround, operands


@dataclass
class CaptureLoopStarts(Workaround):
    """Make a Loop's body pick its own first values on the first trip (IREE 3.14)."""

    name = "iree-capture-loop-starts"
    needed_by = "3.14"
    code = "iree-loop-start"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if is_standard(node, "Loop") and _exposed(node):
            return "IREE may give a Loop wrong first values"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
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
    """The carried values whose first value the body reads as IREE passes it."""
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
