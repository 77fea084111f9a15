"""A SequenceMap over tensors in plain sight, which is how dynamo exports `hstack` and `vstack`."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, optional_input, produced_by
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.rewriting.splicing import splice
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis


def mapped_tensor(node: ir.Node, analysis: ShapeAnalysis) -> ir.Value | None:
    """The tensor from which the item of a SequenceAt is made, if a SequenceMap makes it."""
    mapping = produced_by(node.inputs[0], "SequenceMap")
    if mapping is None or len(mapping.inputs) > 1 or len(mapping.outputs) > 1:
        return None
    if (maker := produced_by(mapping.inputs[0], "SequenceConstruct")) is None:
        return None
    place = analysis.fact(optional_input(node, 1)).ints
    count = len(maker.inputs)
    return maker.inputs[place[0]] if place and -count <= place[0] < count else None


def mapped_item(node: ir.Node, rewriter: Rewriter) -> ir.Value:
    """The body of the SequenceMap, written out for the item that the SequenceAt reads."""
    (mapping,) = (it for it in node.predecessors() if is_standard(it, "SequenceMap"))
    body = attribute(mapping, "body").clone(allow_outer_scope_values=True)
    (item,) = splice(rewriter.before(node), body, [mapped_tensor(node, rewriter.analysis)])
    # The body branches on the item's rank, and the other branch does not fit the item.
    choice = produced_by(item, "If")
    if choice is None or (known := rewriter.fact(choice.inputs[0]).ints) is None:
        return item
    branch = attribute(choice, "then_branch" if known[0] else "else_branch")
    rewriter.release([item])
    return splice(rewriter, branch.clone(allow_outer_scope_values=True), [])[item.index() or 0]
