"""The counts in an exporter's `var` and `std`, which no hand-written sum over a number resembles.

JAX divides by `count - ddof`, and selects NaN unless that is positive. TorchScript multiplies a
mean of squares by the count, and divides by one less. A lone `x.mean()` in JAX leaves no such
trace: it exports to the same bytes as `x.sum() / 6`.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, optional_input
from onnx_mend.passes.sizes.analyses.precision import producer_of, readers_of, source_of, uses_of


def is_bessel_correction(node: ir.Node) -> bool:
    """Whether it is the Mul or the Div with which TorchScript makes a variance unbiased."""
    if is_standard(node, "Mul"):
        return any(is_standard(it, "Div") and is_bessel_correction(it) for it in readers_of(node))
    total = producer_of(node.inputs[0]) if is_standard(node, "Div") else None
    if total is None or not is_standard(total, "Mul"):
        return False
    count, less = (
        constant_tensor(it.inputs[1] and source_of(it.inputs[1])) for it in (total, node)
    )
    if count is None or less is None or not np.array_equal(count.numpy() - 1, less.numpy()):
        return False
    mean = producer_of(total.inputs[0])
    return mean is not None and is_standard(mean, "ReduceMean") and takes_squares(mean)


def takes_squares(mean: ir.Node) -> bool:
    """Whether a reduction is over the squares of a difference."""
    square = producer_of(mean.inputs[0])
    if square is None or not is_standard(square, "Mul", "Pow"):
        return False
    is_square = square.op_type == "Pow" or len({it and source_of(it) for it in square.inputs}) == 1
    return is_square and is_standard(producer_of(square.inputs[0]), "Sub")


def is_in_jax_variance(node: ir.Node) -> bool:
    """Whether it is a variance's Div, or that of the mean which such a variance is taken around."""
    if _is_variance(node):
        return True
    total = _sum_before(node) if is_standard(node, "Div") else None
    if total is None or total.op_type != "ReduceSum" or (data := total.inputs[0]) is None:
        return False
    centred = (user for user, index in uses_of(data) if is_standard(user, "Sub") and not index)
    squares = (it for user in centred for it in readers_of(user) if _sums_alike(it, total))
    return any(_is_variance(it) for square in squares for it in _past_broadcast(square))


def _is_variance(node: ir.Node) -> bool:
    count = producer_of(node.inputs[1]) if is_standard(node, "Div") else None
    if count is None or not is_standard(count, "Sub") or _sum_before(node) is None:
        return False
    tests = (user for user in readers_of(count) if is_standard(user, "Greater"))
    selects = {it for test in tests for it in readers_of(test) if is_standard(it, "Where")}
    return not selects.isdisjoint(readers_of(node))


def _sum_before(division: ir.Node) -> ir.Node | None:
    node = producer_of(division.inputs[0])
    while node is not None and is_standard(node, "Expand", "Reshape"):
        node = producer_of(node.inputs[0])
    return node if is_standard(node, "ReduceSum", "ReduceSumSquare") else None


def _past_broadcast(node: ir.Node) -> list[ir.Node]:
    return [
        it
        for user in readers_of(node)
        for it in (_past_broadcast(user) if is_standard(user, "Expand", "Reshape") else [user])
    ]


def _sums_alike(square: ir.Node, total: ir.Node) -> bool:
    if not is_standard(square, "ReduceSumSquare"):
        return False
    own, other = (constant_tensor(optional_input(it, 1)) for it in (square, total))
    return own is not None and other is not None and np.array_equal(own.numpy(), other.numpy())
