"""Broadcasts a dynamic dim that may be 1 by a Gather, so that its reader need not."""

from __future__ import annotations

import functools

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import lowering, operands
from onnx_mend.passes.lowering.shapes.broadcasts import can_be_one, stretches


def dim_that_may_be_one(node: ir.Node, analysis: ShapeAnalysis) -> str | None:
    """The first dynamic dim of an operand that the node may have to broadcast."""
    return next((str(it.dim) for it in stretches(node, analysis) if it.may_be_one), None)


@lowering(models="*")
def gather_to_full_length(node: ir.Node, rewriter: Rewriter) -> None:
    """Gathers an operand to full length where a dynamic dim of it may be 1."""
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
