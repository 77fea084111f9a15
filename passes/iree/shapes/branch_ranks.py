"""IREE needs one rank for each value, and `squeeze(axis)` is exported as an If that has two.

Mostly a later node takes only one of them, so the other branch could only ever lead to a failure.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, is_used
from onnx_mend.ir_utils.rewriting.limit_guard import guard_value
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.iree.workaround import Workaround, operands

_BRANCHES = {True: "then_branch", False: "else_branch"}


@dataclass
class DropFailingBranches(Workaround):
    """Of two branches that differ in rank, keep the one that later nodes accept (IREE 3.14)."""

    name = "iree-drop-failing-branches"
    needed_by = "3.14"
    code = "iree-branch-ranks"
    is_rejected = True

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "If") or analysis.fact(node.inputs[0]).ints is not None:
            return None
        results = (attribute(node, name).outputs for name in _BRANCHES.values())
        for pair in zip(*results):
            if len({analysis.fact(value).rank for value in pair} - {None}) == 2:
                return "IREE rejects an If whose branches differ in rank"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        viable = [taken for taken in _BRANCHES if not _fails_after(node, taken, rewriter.analysis)]
        if len(viable) != 1:
            raise CannotRewrite("the later nodes do not rule out either branch")
        carrier = next(filter(is_used, node.outputs))
        (condition,), taken = operands(node, 1), rewriter.constant(viable[0])
        is_other = rewriter.add("Xor", rewriter.builder.reshape(condition, []), taken)
        over = rewriter.dim_of(rewriter.cast(is_other, ir.DataType.INT64))
        rewriter.set_input(node, 0, taken)
        rewriter.analysis.infer_node(node)
        nodes = list(node.graph or ())
        rewriter.before(nodes[nodes.index(node) + 1])
        guard_value(rewriter, carrier, over, f"the {_BRANCHES[viable[0]]} of {node.name}")
        for later in nodes[nodes.index(node) + 1 :]:
            rewriter.analysis.infer_node(later)


class _Supposing(ShapeAnalysis):
    """The analysis of a run in which one If takes a given branch."""

    def __init__(self, known: ShapeAnalysis, node: ir.Node, taken: bool) -> None:
        super().__init__(known.model, known.rules)
        self._node, self._branch = node, attribute(node, _BRANCHES[taken])

    def apply_rule(self, node: ir.Node, inputs: Sequence[Fact]) -> Sequence[Fact]:
        if node is self._node:
            return self.infer_graph(self._branch, [])
        return super().apply_rule(node, inputs)


def _fails_after(node: ir.Node, taken: bool, known: ShapeAnalysis) -> bool:
    misfits = _Supposing(known, node, taken).run().malformed.keys() - known.malformed.keys()
    return any(misfit.graph is node.graph for misfit in misfits)
