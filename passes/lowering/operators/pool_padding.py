"""A pool's `auto_pad` as a Pad before it."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Outputs, lowering, operands, require_unused


def pads_a_dynamic_side(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a pool has SAME padding and a dynamic side."""
    sides = (analysis.fact(node.inputs[0]).shape or ())[2:]
    return pads_to_same(node) and not all(isinstance(dim, int) for dim in sides)


@lowering(models="*")
def pad_then_pool(node: ir.Node, rewriter: Rewriter) -> None:
    require_unused(node, 1)
    (x,) = operands(node, 1)
    if max(attribute(node, "dilations", [1])) > 1 or not rewriter.dtype(x).is_floating_point():
        raise CannotRewrite("dilations and integers are not covered")
    sides, kernel = rewriter.dims(x)[2:], attribute(node, "kernel_shape")
    strides = attribute(node, "strides", [1] * len(kernel))
    befores, afters = split_padding(node, list(map(_padding, sides, kernel, strides)))
    pads = rewriter.builder.shape([0, 0, *befores, 0, 0, *afters])

    def pool(value: ir.Value, filler: float) -> ir.Value:
        padded = rewriter.add("Pad", value, pads, rewriter.number(filler, x))
        return rewriter.add(node.op_type, padded, kernel_shape=kernel, strides=strides)

    result = pool(x, -math.inf if node.op_type == "MaxPool" else 0)
    if node.op_type == "AveragePool" and not attribute(node, "count_include_pad"):
        ones = rewriter.builder.expand(rewriter.number(1, x), [1, 1, *sides])
        result = rewriter.add("Div", result, pool(ones, 0))
    rewriter.replace_node(node, result)


def has_idle_pads(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it has pads that its `auto_pad` overrules."""
    return attribute(node, "auto_pad") == "VALID" and any(attribute(node, "pads", ()))


@lowering(models="*")
def without_pads(node: ir.Node, rewriter: Rewriter) -> Outputs:
    kept = {name: it for name, it in node.attributes.items() if name != "pads"}
    return rewriter.insert(
        rewriter.make_node(node.op_type, node.inputs, node.op_type, len(node.outputs), **kept)
    ).outputs


def pads_to_same(node: ir.Node) -> bool:
    """Whether the node's `auto_pad` is SAME_UPPER or SAME_LOWER."""
    return str(attribute(node, "auto_pad")).startswith("SAME")


def has_uneven_pads(node: ir.Node) -> bool:
    """Whether the node's `pads` differ before and after an axis."""
    pads = list(attribute(node, "pads", []))
    return pads[: len(pads) // 2] != pads[len(pads) // 2 :]


def split_padding(node: ir.Node, totals: list[Dim]) -> tuple[list[Dim], list[Dim]]:
    """The pads before and after each axis. `auto_pad` says which side gets an odd one."""
    halves, rests = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (halves, rests) if attribute(node, "auto_pad") == "SAME_UPPER" else (rests, halves)


def _padding(side: Dim, kernel: int, stride: int) -> Dim:
    needed = (dims.ceildiv(side, stride) - 1) * stride + kernel - side
    return needed if kernel >= stride else dims.maximum(needed, 0)
