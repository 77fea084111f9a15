"""Literals in the arithmetic on a run-time size.

A tracer folds some sizes and keeps others. So `49 - h` may pad up to a fixed 49, or to a 49 that
Python computed from an `h` of 48.
"""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.thresholds import LARGEST_DENOMINATOR, SMALLEST_TELLING_SIZE

_STEPS_TO_A_DIVISOR = 3


def may_be_a_folded_size(walk: Walk, node: ir.Node, index: int) -> bool:
    """Whether the operand is added to a frozen size, or bounds it, and is about as large."""
    if not is_standard(node, "Add", "Sub", "Min", "Max") or len(node.inputs) != 2:
        return False
    literals, sizes = walk.fact(node.inputs[index]).ints, walk.fact(node.inputs[1 - index]).dims
    if not literals or not sizes or len(literals) not in (1, len(sizes)):
        return False
    return any(
        walk.is_frozen(dim)
        and dims.bounds(dim)[1] == math.inf
        and _are_alike(abs(literal), walk.sample.at(dim))
        and not _rounds_up(walk, node, literal)
        for literal, dim in zip(literals * len(sizes), sizes)
    )


def _are_alike(literal: int, size: int) -> bool:
    is_near = max(literal, size) <= LARGEST_DENOMINATOR * min(literal, size)
    return is_near and literal >= SMALLEST_TELLING_SIZE


def _rounds_up(walk: Walk, node: ir.Node, literal: int) -> bool:
    """In `(h + 6) // 7` and `(h + 7 - 1) // 7`, the divisor explains the literal."""
    frontier = {node}
    for _ in range(_STEPS_TO_A_DIVISOR):
        frontier = {user for source in frontier for user in source.successors()}
        divisions = (it for it in frontier if is_standard(it, "Div", "Mod"))
        if any(walk.fact(it.inputs[1]).ints in ((literal,), (literal + 1,)) for it in divisions):
            return True
    return False
