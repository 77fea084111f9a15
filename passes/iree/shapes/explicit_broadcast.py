"""IREE takes a dynamic dim never to be broadcast, and gives wrong values when it is 1."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.shapes.broadcasts import can_be_one, stretches
from onnx_mend.passes.iree.workaround import Workaround, operands


@dataclass
class ExplicitBroadcast(Workaround):
    """Gather an operand to full length where a dynamic dim of it may be 1 (IREE 3.14)."""

    name = "iree-explicit-broadcast"
    needed_by = "3.14"
    code = "iree-broadcast"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        for stretch in stretches(node, analysis):
            if stretch.may_be_one:
                return f"IREE does not broadcast the dynamic dim {stretch.dim} when it is 1"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        found = [stretch for stretch in stretches(node, rewriter.analysis) if stretch.may_be_one]
        lengths = {stretch.axis: _full_length(node, stretch.axis, rewriter) for stretch in found}
        for stretch in found:
            operand = operands(node, len(node.inputs))[stretch.operand]
            gathered = _repeat_if_one(rewriter, operand, stretch.axis, lengths[stretch.axis])
            node.replace_input_with(stretch.operand, gathered)


def _full_length(node: ir.Node, axis: int, rewriter: Rewriter) -> Dim:
    """The result's dim, from the operands alone."""
    if node.op_type != "Expand":
        shapes = [rewriter.dims(value) for value in filter(None, node.inputs)]
        return _broadcast([shape[axis] for shape in shapes if len(shape) >= -axis])
    data, target = operands(node, 2)
    entries = rewriter.analysis.fact(target).dims
    if entries is not None and rewriter.builder.can_build(entries[axis]):
        wanted = entries[axis]
    else:
        wanted = rewriter.dim_of(rewriter.add("Gather", target, rewriter.constant(axis)))
    return _broadcast([rewriter.dims(data)[axis], wanted])


def _broadcast(lengths: list[Dim]) -> Dim:
    whole = (length for length in lengths if not can_be_one(length))
    return next(whole, functools.reduce(dims.broadcast, lengths))


def _repeat_if_one(rewriter: Rewriter, value: ir.Value, axis: int, length: Dim) -> ir.Value:
    own, scalar = rewriter.dims(value)[axis], rewriter.builder.scalar
    is_whole = rewriter.add("Equal", scalar(own), scalar(length))
    # 2*own - 2 is 0 for one element and out of range otherwise, so that a mismatch stays an error.
    indices = rewriter.add("Where", is_whole, rewriter.arange(length), scalar(2 * own - 2))
    return rewriter.add("Gather", value, indices, axis=rewriter.rank(value) + axis)
