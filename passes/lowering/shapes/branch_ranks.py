"""One rank for each value. `squeeze(axis)` is exported as an If that has two.

Mostly a later node takes only one of them, so the other branch could only ever lead to a failure.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_used
from onnx_mend.ir_utils.rewriting.limit_guard import guard_value
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.lowering.base import lowering, operands

_BRANCHES = {True: "then_branch", False: "else_branch"}


def differ_in_rank(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether an If may take either branch, and their results have different ranks."""
    pairs = zip(*(attribute(node, name).outputs for name in _BRANCHES.values()))
    ranks = ({analysis.fact(value).rank for value in pair} - {None} for pair in pairs)
    return analysis.fact(node.inputs[0]).ints is None and any(len(it) == 2 for it in ranks)


@lowering(models="*")
def drop_failing_branch(node: ir.Node, rewriter: Rewriter) -> None:
    """Ofs two branches that differ in rank, keep the one that later nodes accept."""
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
