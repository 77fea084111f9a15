"""Rewrites a node whose attributes follow the sizes, which only operands can do in ONNX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, is_used
from onnx_mend.ir_utils.rewriting.pooling import pool_windows
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.learning.emitting import emit
from onnx_mend.learning.formulas import Formula, leaf

Attributes = Mapping[str, Sequence[Formula]]

_INT64 = ir.DataType.INT64
_FIRST_OPSET = 11
_WINDOW = {"kernel_shape", "strides", "pads"}


def with_run_time_attributes(rewriter: Rewriter, node: ir.Node, attributes: Attributes) -> None:
    """Replaces the node. Raises CannotRewrite if no other nodes can do its work."""
    if rewriter.opset < _FIRST_OPSET:
        raise CannotRewrite(f"that needs opset {_FIRST_OPSET}")
    if is_standard(node, "AveragePool", "MaxPool") and attributes.keys() <= _WINDOW:
        _pool_by_gather(rewriter, node, attributes)
    elif is_standard(node, "Conv") and attributes.keys() == {"pads"}:
        _pad_first(rewriter, node, attributes["pads"])
    else:
        raise CannotRewrite(f"a {node.op_type}'s {', '.join(attributes)} cannot change at run time")


def _pad_first(rewriter: Rewriter, node: ir.Node, pads: Sequence[Formula]) -> None:
    half, zeros = len(pads) // 2, [leaf(0)] * 2
    entries = [emit(rewriter, it, _INT64) for it in (*zeros, *pads[:half], *zeros, *pads[half:])]
    rewriter.set_input(
        node, 0, rewriter.add("Pad", node.inputs[0], rewriter.builder.shape(entries))
    )
    del node.attributes["pads"]


def _pool_by_gather(rewriter: Rewriter, node: ir.Node, attributes: Attributes) -> None:
    """One axis after the other: gathers each window, and reduces it."""
    rank = len(attribute(node, "kernel_shape"))
    is_plain = attribute(node, "auto_pad", "NOTSET") in ("NOTSET", "VALID")
    if (
        not is_plain
        or max(attribute(node, "dilations", [1])) > 1
        or any(map(is_used, node.outputs[1:]))
    ):
        raise CannotRewrite("this form of a pool needs a fixed window")
    kernel, strides, pads = (
        attributes.get(name) or [leaf(it) for it in attribute(node, name, default)]
        for name, default in (
            ("kernel_shape", ()),
            ("strides", [1] * rank),
            ("pads", [0] * 2 * rank),
        )
    )
    value = node.inputs[0]
    assert value is not None
    for axis in range(rank):
        window = (kernel[axis], strides[axis], pads[axis], pads[axis + rank])
        value = _pool_axis(rewriter, node, value, axis + 2, rank + 2, window)
    rewriter.replace_node(node, value)


def _pool_axis(
    rewriter: Rewriter,
    node: ir.Node,
    value: ir.Value,
    axis: int,
    rank: int,
    window: Sequence[Formula],
) -> ir.Value:
    add, dtype = rewriter.add, rewriter.dtype(value)
    kernel, stride, before, after = (emit(rewriter, it, _INT64) for it in window)
    zero, one = rewriter.constant(0), rewriter.constant(1)
    size = add("Gather", add("Shape", value), rewriter.constant(axis))
    end = add("Add", size, after)
    past_starts = add("Add", add("Sub", end, kernel), one)

    def least(first: ir.Value, second: ir.Value) -> ir.Value:  # Min takes integers from opset 12
        return add("Where", add("Less", first, second), first, second)

    if attribute(node, "ceil_mode", 0):  # the last window may hang over, if it starts inside
        past_starts = least(add("Sub", add("Add", past_starts, stride), one), size)
    firsts = rewriter.unsqueeze(add("Range", add("Neg", before), past_starts, stride), 1)
    starts, stops = add("Sub", firsts, least(firsts, zero)), add("Add", firsts, kernel)
    ends, divisors = least(stops, size), None
    if node.op_type == "AveragePool":
        counts_pads = attribute(node, "count_include_pad", 0)
        counted = (least(stops, end), firsts) if counts_pads else (ends, starts)
        divisors = rewriter.cast(add("Sub", *counted), dtype)
    windows = starts, ends, add("Range", zero, kernel, one)
    return pool_windows(rewriter, value, axis, rank, windows, divisors)
