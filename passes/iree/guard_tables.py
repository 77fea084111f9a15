"""IREE does not compare the dims of elementwise operands, and reads past a table that is too short.

It does check that the input of an Expand is no shorter than the target, which gives the guard.
"""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.broadcasts import Stretch, stretches
from onnx_mend.passes.iree.workaround import CannotRewrite, Rewriter, Workaround, operands


@dataclass
class GuardTables(Workaround):
    """Make a run fail when an input is longer than the table that is cut for it (IREE 3.14)."""

    name = "iree-guard-tables"
    needed_by = "3.14"
    code = "iree-table-limit"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        for cut in _table_cuts(node, analysis):
            return f"IREE does not check that {cut.result} fits a table of {cut.dim} rows"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        cuts = _table_cuts(node, rewriter.analysis)
        if not all(rewriter.builder.can_build(cut.result) for cut in cuts):
            raise CannotRewrite("the length is known only inside the subgraph")
        for cut in cuts:
            table = operands(node, len(node.inputs))[cut.operand]
            sizes: list[Dim] = [-1] * rewriter.rank(table)
            sizes[cut.axis] = cut.result
            node.replace_input_with(cut.operand, rewriter.builder.expand(table, sizes))


def _table_cuts(node: ir.Node, analysis: ShapeAnalysis) -> list[Stretch]:
    return [s for s in stretches(node, analysis) if s.is_table and node.op_type != "Expand"]
