"""The pass that mends operands which onnxruntime reads in a rank that ONNX forbids."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.nodes import root_graphs, standard_nodes
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.passes.base import Pass, PassContext

_CODE = "operand-rank"


@dataclass
class MendRanks(Pass):
    """Gives a real STFT signal its last axis, and makes scalars of Range's operands."""

    name: ClassVar[str] = "mend-ranks"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        changes = 0
        for graph in root_graphs(model):
            if nodes := list(standard_nodes(graph, ("STFT", "Range"))):
                rewriter = Rewriter(model, context.analysis(model), graph)
                for node in nodes:
                    mend = _mend_signal if node.op_type == "STFT" else _mend_scalars
                    mend(node, rewriter.before(node), context)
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
