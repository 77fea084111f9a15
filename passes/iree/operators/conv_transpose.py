"""IREE compiles a ConvTranspose only with one group and with equal pads on both sides."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.operators.pool_padding import (
    has_uneven_pads,
    pads_to_same,
    split_padding,
)
from onnx_mend.passes.iree.workaround import Workaround, operands, require_unset


@dataclass
class PlainConvTranspose(Workaround):
    """Give a ConvTranspose one group, and crop its result in place of uneven pads (IREE 3.14)."""

    name = "iree-plain-conv-transpose"
    needed_by = "3.14"
    code = "iree-conv-transpose"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "ConvTranspose"):
            return None
        if attribute(node, "group", 1) > 1:
            return "IREE fails to compile a ConvTranspose with groups"
        if _has_uneven_pads(node):
            return "IREE rejects a ConvTranspose whose pads differ on the two sides"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        require_unset(node, "output_shape")
        x, weight, bias = operands(node, 3)
        shape = rewriter.analysis.fact(weight).static_shape
        if shape is None:
            raise CannotRewrite("the shape of its weight is not static")
        dropped = {"group", *(("pads", "auto_pad") if _has_uneven_pads(node) else ())}
        crops = _pads(node, shape[2:]) if _has_uneven_pads(node) else []
        if (groups := attribute(node, "group", 1)) > 1:
            weight = _block_diagonal(rewriter, weight, shape, groups)
        kept = {name: a for name, a in node.attributes.items() if name not in dropped}
        result = rewriter.add("ConvTranspose", x, weight, *filter(None, [bias]), **kept)
        for axis, (before, after) in enumerate(crops, 2):
            result = rewriter.slice(result, axis, before, rewriter.dims(result)[axis] - after)
        rewriter.replace_node(node, result)


def _has_uneven_pads(node: ir.Node) -> bool:
    return pads_to_same(node) or has_uneven_pads(node)


def _pads(node: ir.Node, kernel: tuple[int, ...]) -> list[tuple[Dim, Dim]]:
    rank = len(kernel)
    if not pads_to_same(node):
        return list(zip(attribute(node, "pads")[:rank], attribute(node, "pads")[rank:]))
    totals: list[Dim] = [
        max((size - 1) * dilation + 1 + extra - stride, 0)
        for size, dilation, extra, stride in zip(
            kernel,
            attribute(node, "dilations", [1] * rank),
            attribute(node, "output_padding", [0] * rank),
            attribute(node, "strides", [1] * rank),
        )
    ]
    return list(zip(*split_padding(node, totals)))


def _block_diagonal(
    rewriter: Rewriter, weight: ir.Value, shape: tuple[int, ...], groups: int
) -> ir.Value:
    """The weight of one group that does the same: zero between channels of different groups."""
    inputs, outputs = shape[:2]
    columns = np.arange(outputs * groups)
    repeated = rewriter.add("Gather", weight, rewriter.constant(columns % outputs), axis=1)
    trailing = [1] * (len(shape) - 2)
    input_groups = (np.arange(inputs) // (inputs // groups)).reshape(-1, 1, *trailing)
    output_groups = (columns // outputs).reshape(-1, *trailing)
    is_same = rewriter.add("Equal", *map(rewriter.constant, (input_groups, output_groups)))
    return rewriter.add("Where", is_same, repeated, rewriter.number(0, weight))
