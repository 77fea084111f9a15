"""Takes a Pad back out of the convolution or the pool that an optimiser merged it into."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, nodes_of, optional_input
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.analyses.kernels import CONVOLUTIONS, PADS_AS_INPUT, written_kernel
from onnx_mend.passes.sizes.evidence.dropped_calls import pads_before_merging


def split_pads(edit: Rewriter) -> None:
    """The layer keeps the pads that it would have had alone, and a new Pad gets the rest."""
    for node in nodes_of(edit.graph, *CONVOLUTIONS, "AveragePool", "MaxPool"):
        kernel, dtype = written_kernel(edit.analysis, node), edit.fact(node.inputs[0]).dtype
        pads = list(attribute(node, "pads", [0] * 2 * len(kernel)))
        if not kernel or len(pads) != 2 * len(kernel) or not dtype or not _pads_with_a_value(node):
            continue
        own = pads_before_merging(node) or _plausible_part(node, kernel, pads)
        if own is None or len(own) != len(pads) or any(map(int.__gt__, own, pads)):
            continue
        extra = np.pad(np.subtract(pads, own).reshape(2, -1), ((0, 0), (2, 0))).ravel()
        pad = edit.before(node).insert(_pad(edit, node, extra.tolist(), dtype))
        pad.name = edit.unique_name(f"{node.name}/Pad")
        edit.set_input(node, 0, pad.outputs[0])
        node.attributes["pads"] = ir.AttrInt64s("pads", own)


def _pads_with_a_value(node: ir.Node) -> bool:
    """Whether a Pad can stand in for the pads. It would shift a MaxPool's indices."""
    is_counted = node.op_type != "AveragePool" or attribute(node, "count_include_pad", 0)
    is_plain = attribute(node, "auto_pad", "NOTSET") == "NOTSET" and len(node.outputs) == 1
    return bool(is_counted) and is_plain and not attribute(node, "ceil_mode", 0)


def _plausible_part(node: ir.Node, kernel: Sequence[int], pads: list[int]) -> list[int] | None:
    """The even pads that a layer has, if the kernel does not account for all of them."""
    ones = [1] * len(kernel)
    steps = zip(kernel, attribute(node, "dilations", ones), attribute(node, "strides", ones))
    own, is_usual = [], True
    for front, back, (size, dilation, stride) in zip(pads, pads[len(kernel) :], steps):
        reach, total = (size - 1) * dilation, front + back
        is_centred = abs(front - back) <= 1 and total <= reach + reach % 2
        is_full = len(kernel) == 1 and front == back <= reach  # a causal layer cuts the end off
        is_usual &= is_centred or is_full or total in (reach, reach + 1 - stride)
        own.append(min(front, back, reach // 2) if total > reach or front == back else 0)
    return None if is_usual else own * 2


def _pad(edit: Rewriter, node: ir.Node, pads: list[int], dtype: ir.DataType) -> ir.Node:
    data, fill = node.inputs[0], float(dtype.min) if node.op_type == "MaxPool" else 0.0
    if edit.opset < PADS_AS_INPUT:
        return edit.make_node("Pad", [data], "Pad", pads=pads, value=fill)
    if node.op_type in ("ConvInteger", "QLinearConv"):
        value = optional_input(node, 2)  # the zero point
    else:
        value = edit.number(fill, dtype) if fill else None
    return edit.make_node("Pad", [data, edit.constant(pads), value], "Pad")
