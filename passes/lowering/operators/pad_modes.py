"""Pads that copy from the tensor or crop it, with Gather and Slice."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.graph.nodes import attribute, optional_input
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, is_nonnegative, lowering, operands


def has_negative_pads(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return any(map(_is_negative, analysis.fact(optional_input(node, 1)).elements or ()))


def may_crop_at_run_time(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it fills with a constant, by an amount that is negative at some sizes."""
    pads, is_filling = optional_input(node, 1), attribute(node, "mode", "constant") == "constant"
    return is_filling and pads is not None and not is_nonnegative(pads, analysis)


def repeats_edge_at_run_time(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the mode is `edge`, and the pads are not constants."""
    return attribute(node, "mode") == "edge" and analysis.fact(optional_input(node, 1)).ints is None


def repeats_edge_of_no_image(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the mode is `edge`, and it pads anything but the sides after a batch and channels."""
    pads, rank = analysis.fact(optional_input(node, 1)).ints, analysis.fact(node.inputs[0]).rank
    if attribute(node, "mode") != "edge" or pads is None or rank is None:
        return False
    return rank > 5 or optional_input(node, 3) is not None or any(pads[:2] + pads[rank:][:2])


@lowering(models="*")
def pad_by_gather(node: ir.Node, rewriter: Rewriter) -> None:
    """Writes a Pad that copies with Gather, and negative pads with Slice."""
    x, pads, _, axes_input = operands(node, 4)
    mode, rank = attribute(node, "mode", "constant"), rewriter.rank(x)
    axes = rewriter.analysis.fact(axes_input).ints if axes_input else range(rank)
    if axes is None:
        raise CannotRewrite("its axes depend on data")
    if rewriter.fact(pads).static_shape != (2 * len(axes),):
        raise CannotRewrite("it does not have two pads for each axis")
    added, crops = zip(*(_added_and_cut(rewriter, pads, at) for at in range(2 * len(axes))))
    # A crop may reach into a constant filler. The other modes copy from what the crop leaves.
    if mode == "constant":
        x = rewriter.add("Pad", x, rewriter.builder.shape(added), *node.inputs[2:])
    for place, axis in enumerate(axes):
        before, after = crops[place :: len(axes)]
        if before != 0 or after != 0:
            x = rewriter.slice(x, axis, before, rewriter.dims(x)[axis] - after)
        if mode != "constant" and any(added[place :: len(axes)]):
            indices = _sources(rewriter, mode, rewriter.dims(x)[axis], *added[place :: len(axes)])
            x = rewriter.add("Gather", x, indices, axis=axis % rank)
    rewriter.replace_node(node, x)


def _is_negative(amount: object) -> bool:
    return isinstance(amount, int) and amount < 0


def _added_and_cut(rewriter: Rewriter, pads: ir.Value, index: int) -> tuple[Dim, Dim]:
    """The positive and the negative part of one amount."""
    known = rewriter.fact(pads).elements
    amount = known[index] if known else None
    if isinstance(amount, int | Expr) and rewriter.builder.can_build(amount):
        is_added = rewriter.analysis.minimums.is_nonnegative(amount)
        return (amount, 0) if is_added else (dims.maximum(amount, 0), dims.maximum(-amount, 0))
    op = Ops(rewriter)
    entry = op.Gather(pads, index)
    return rewriter.dim_of(op.Max(entry, 0)), rewriter.dim_of(op.Max(op.Neg(entry), 0))


def _sources(rewriter: Rewriter, mode: str, length: Dim, before: Dim, after: Dim) -> ir.Value:
    """For each position of the padded axis, the position that it copies."""
    add, scalar = rewriter.add, rewriter.builder.scalar
    positions = add("Sub", rewriter.arange(before + length + after), scalar(before))
    if mode == "edge":
        return add("Min", add("Max", positions, scalar(0)), scalar(length - 1))
    if mode == "wrap":
        return add("Mod", positions, scalar(dims.maximum(length, 1)))
    phase = add("Mod", positions, scalar(dims.maximum(2 * length - 2, 1)))
    return add("Min", phase, add("Sub", scalar(2 * length - 2), phase))
