"""Reasoning about nodes that change only a tensor's shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, optional_input
from onnx_mend.passes.cleanup.base import CleanupRewriter

VIEWS = frozenset({"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})
"""Operators that may keep the order of elements. A Transpose does if it moves only axes of 1."""


class View(NamedTuple):
    """The shape that a node gives its input, which provably has as many elements."""

    shape: tuple[Dim, ...]
    nonzero: frozenset[Dim] = frozenset()
    """Dims beside a Reshape's -1: it fails where one of them is 0."""


def view_of(node: ir.Node, rewriter: CleanupRewriter) -> View | None:
    """A node of `VIEWS` as a view, unless it moves data or may reject some sizes.

    A Reshape that may reject sizes is a check, such as the one that ends a table, and must stay.
    """
    before, after = rewriter.fact(node.inputs[0]).shape, rewriter.fact(node.outputs[0]).shape
    if before is None or after is None:
        return None
    if node.op_type == "Transpose":
        moved = [axis for axis in permutation(node, len(before)) if before[axis] != 1]
        return View(after) if moved == sorted(moved) else None
    operand = optional_input(node, 1)
    content = () if operand is None else rewriter.content(operand)
    if content is None or dims.product(before) != dims.product(after):
        return None
    # With allowzero, onnxruntime works a -1 out from the dims that are not 0.
    if node.op_type == "Reshape" and -1 in content and not attribute(node, "allowzero"):
        return View(after, frozenset(dim for dim, entry in zip(after, content) if entry != -1))
    return View(after)


def permutation(node: ir.Node, rank: int) -> list[int]:
    """The order in which a Transpose takes its input's axes."""
    return list(attribute(node, "perm") or range(rank - 1, -1, -1))


def constant_target(before: Sequence[Dim], view: View) -> list[int] | None:
    """Literals with which a Reshape gives the view at every size, 0 included; or None."""
    target, divisors = [], []
    for axis, dim in enumerate(view.shape):
        if isinstance(dim, int) and dim > 0:
            target.append(dim)
        elif axis < len(before) and before[axis] == dim:
            target.append(0)
            divisors.append(dim)
        else:
            target.append(-1)
    if -1 not in target:
        return target
    # -1 divides by the other dims, so it fails where one of them is 0.
    is_safe = all(dim in view.nonzero or dims.is_at_most(1, dim) for dim in divisors)
    return target if is_safe and target.count(-1) == 1 else None
