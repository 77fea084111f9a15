"""The pass that mends operands with an axis of 1 too many or too few."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import REDUCTIONS
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, root_graphs, standard_nodes
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.rechecking import gives_known_facts, infer_again
from onnx_mend.passes.base import Pass, PassContext

_CODE = "operand-rank"
_VECTORS = {
    # At its position, the name of each input that must be a vector.
    "ConstantOfShape": ("shape",),
    "Reshape": ("", "shape"),
    "Slice": ("", "starts", "ends", "axes", "steps"),
    "Tile": ("", "repeats"),
    "TopK": ("", "K"),
    **dict.fromkeys((*REDUCTIONS, "Squeeze"), ("", "axes")),
}


@dataclass
class MendRanks(Pass):
    """Gives operands the ranks that their schemas require, where only an axis of 1 differs."""

    name: ClassVar[str] = "mend-ranks"
    preserves_analysis: ClassVar[bool] = True  # it drops the analysis itself, and only if it must

    def run(self, model: ir.Model, context: PassContext) -> bool:
        mended = []
        for graph in root_graphs(model):
            if nodes := list(standard_nodes(graph, _MENDS)):
                rewriter = Rewriter(model, context.analysis(model), graph)
                for node in nodes:
                    changes = rewriter.changes
                    _MENDS[node.op_type](node, rewriter.before(node), context)
                    if rewriter.changes > changes:
                        mended.append(node)
        if not all(_was_understood(node, context.analysis(model)) for node in mended):
            context.invalidate()
        return bool(mended)


def _was_understood(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the node's rule read the faulty operand as it reads the mended one."""
    if node.graph is not analysis.model.graph or node in analysis.malformed:
        return False
    return gives_known_facts(node, analysis) and not infer_again(node, analysis)[1]


def _mend_signal(node: ir.Node, rewriter: Rewriter, context: PassContext) -> None:
    if (signal := node.inputs[0]) is not None and rewriter.fact(signal).rank == 2:
        rewriter.set_input(node, 0, rewriter.unsqueeze(signal, 2))
        context.report_repair(_CODE, node, "signal: [batch, length] -> [batch, length, 1]")


def _mend_scalars(node: ir.Node, rewriter: Rewriter, context: PassContext) -> None:
    for index, (name, value) in enumerate(zip(("start", "limit", "delta"), node.inputs)):
        if value is not None and rewriter.fact(value).shape == (1,):
            rewriter.set_input(node, index, rewriter.squeeze(value, 0))
            context.report_repair(_CODE, node, f"{name}: [1] -> a scalar")


def _mend_vectors(node: ir.Node, rewriter: Rewriter, context: PassContext) -> None:
    for index, name in enumerate(_VECTORS[node.op_type][: len(node.inputs)]):
        if name:
            _make_vector(node, index, name, rewriter, context)


def _mend_pieces(node: ir.Node, rewriter: Rewriter, context: PassContext) -> None:
    """A shape that is put together from dims without their Unsqueeze."""
    readers = node.outputs[0].consumers()
    if any(is_standard(it, "Expand") for it in readers):
        return  # `materialise-expand` mends all the faults of an Expand's shape at once
    if attribute(node, "axis") in (0, -1) and all(
        rewriter.fact(value).rank in (0, 1) for value in node.inputs
    ):
        for index in range(len(node.inputs)):
            _make_vector(node, index, f"inputs[{index}]", rewriter, context)


def _make_vector(
    node: ir.Node, index: int, name: str, rewriter: Rewriter, context: PassContext
) -> None:
    if (value := node.inputs[index]) is not None and rewriter.fact(value).rank == 0:
        rewriter.set_input(node, index, rewriter.unsqueeze(value, 0))
        context.report_repair(_CODE, node, f"{name}: a scalar -> [1]")


_MENDS = {"STFT": _mend_signal, "Range": _mend_scalars, "Concat": _mend_pieces}
_MENDS |= dict.fromkeys(_VECTORS, _mend_vectors)
