"""The pass that mends operands with an axis of 1 too many or too few."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.nodes import optional_input, root_graphs, standard_nodes
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.passes.base import Pass, PassContext

_CODE = "operand-rank"


@dataclass
class MendRanks(Pass):
    """Gives the operands of STFT, Range and TopK the ranks that their schemas require."""

    name: ClassVar[str] = "mend-ranks"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        changes = 0
        for graph in root_graphs(model):
            if nodes := list(standard_nodes(graph, _MENDS)):
                rewriter = Rewriter(model, context.analysis(model), graph)
                for node in nodes:
                    _MENDS[node.op_type](node, rewriter.before(node), context)
                changes += rewriter.changes
        return changes > 0


def _mend_signal(node: ir.Node, rewriter: Rewriter, context: PassContext) -> None:
    if (signal := node.inputs[0]) is not None and rewriter.fact(signal).rank == 2:
        rewriter.set_input(node, 0, rewriter.unsqueeze(signal, 2))
        context.report_repair(_CODE, node, "signal: [batch, length] -> [batch, length, 1]")


def _mend_scalars(node: ir.Node, rewriter: Rewriter, context: PassContext) -> None:
    for index, (name, value) in enumerate(zip(("start", "limit", "delta"), node.inputs)):
        if value is not None and rewriter.fact(value).shape == (1,):
            rewriter.set_input(node, index, rewriter.add_with_axes("Squeeze", value, [0]))
            context.report_repair(_CODE, node, f"{name}: [1] -> a scalar")


def _mend_count(node: ir.Node, rewriter: Rewriter, context: PassContext) -> None:
    if (count := optional_input(node, 1)) is not None and rewriter.fact(count).rank == 0:
        rewriter.set_input(node, 1, rewriter.unsqueeze(count, 0))
        context.report_repair(_CODE, node, "K: a scalar -> [1]")


_MENDS = {"STFT": _mend_signal, "Range": _mend_scalars, "TopK": _mend_count}
