"""Asks a node's rule again after an edit, which is far cheaper than a new analysis."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import bodies
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint, Fact


def infer_again(node: ir.Node, analysis: ShapeAnalysis) -> tuple[Sequence[Fact], list[Constraint]]:
    """The facts that a node gives now, and what it requires. The analysis keeps neither."""
    inputs = [analysis.fact(value) for value in node.inputs]
    count = len(analysis.constraints)
    facts = analysis.apply_rule(node, inputs)
    required = analysis.constraints[count:]
    del analysis.constraints[count:]
    return facts, required


def gives_known_facts(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the node, with the inputs that it has now, gives the facts that are on record."""
    # Inferring a body or a function again would overwrite the facts in it.
    if bodies(node) or node.op_identifier() in analysis.model.functions:
        return False
    known = [analysis.fact(value) for value in node.outputs]
    return list(infer_again(node, analysis)[0][: len(known)]) == known
