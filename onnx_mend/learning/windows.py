"""Rewrites a node whose attributes follow the sizes, which only operands can do in ONNX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, is_used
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
    if attribute(node, "ceil_mode", 0):  # the last window may hang over, if it starts inside
        past_starts = add("Sub", add("Add", past_starts, stride), one)
        past_starts = add("Where", add("Less", past_starts, size), past_starts, size)
    starts = rewriter.unsqueeze(add("Range", add("Neg", before), past_starts, stride), 1)
    places = add("Add", starts, add("Range", zero, kernel, one))
    last = add("Sub", size, one)
    inside = add("Where", add("Less", places, zero), zero, places)
    inside = add("Where", add("Less", inside, size), inside, last)
    windows = add("Gather", value, inside, axis=axis)
    if node.op_type == "MaxPool":  # to repeat the edge changes no maximum
        return rewriter.add_with_axes("ReduceMax", windows, [axis + 1], keepdims=0)

    def weights(is_counted: ir.Value) -> ir.Value:
        return rewriter.unsqueeze(rewriter.cast(is_counted, dtype), *range(2, rank - axis + 1))

    def total(terms: ir.Value, along: int) -> ir.Value:
        return rewriter.add_with_axes("ReduceSum", terms, [along], keepdims=0)

    real = weights(add("Equal", places, inside))
    counted = weights(add("Less", places, end)) if attribute(node, "count_include_pad", 0) else real
    return add("Div", total(add("Mul", windows, real), axis + 1), total(counted, 1))
