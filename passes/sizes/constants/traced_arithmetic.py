"""Literals in the arithmetic on a run-time size.

A tracer folds some sizes and keeps others. So `49 - h` may pad up to a fixed 49, or to a 49 that
Python computed from an `h` of 48.
"""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Expr
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.facts import Ratio
from onnx_mend.passes.sizes.constants.number_signs import frozen_sizes_near, is_rare_count
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.numbers import is_share
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.thresholds import LARGEST_DENOMINATOR, SMALLEST_TELLING_SIZE

FACTOR_OF_ROWS = "the factor in"
"""Begins the place of a slot that decides the 20 in an entry of `batch * 20`."""
_STEPS_TO_A_DIVISOR = 3


def may_be_a_folded_size(walk: Walk, node: ir.Node, index: int) -> bool:
    """Whether the operand of this node is a literal that a size nearby may have given."""
    if len(node.inputs) != 2:
        return False
    own, others = (walk.fact(node.inputs[at]).elements or () for at in (index, 1 - index))
    literals = own * len(others) if len(own) == 1 else own
    sizes = [it.numerator if isinstance(it, Ratio) else it for it in others]
    if len(own) == len(sizes) == 1 and _meets_an_untold_size(walk, node, own[0], sizes[0]):
        is_weighed = any(map(walk.times_a_batch, walk.fact(node.outputs[0]).dims or ()))
        return not _is_left_to_sites(walk, node, is_weighed)
    return any(
        isinstance(literal, int | float)
        and isinstance(size, Expr)
        and walk.is_frozen(size)
        and dims.bounds(size)[1] == math.inf
        and _is_suspect(walk, node, abs(literal), walk.sample.at(size))
        for literal, size in zip(literals, sizes)
    ) and not _is_left_to_sites(walk, node, node.op_type == "Div")


def _meets_an_untold_size(walk: Walk, node: ir.Node, literal: object, size: object) -> bool:
    """Beside a dim that was dynamic at export, a static one is a literal: `batch * 48 * 40`."""
    is_untold = isinstance(size, Expr) and walk.is_resolved(size) and not walk.sample.covers(size)
    if not is_untold or not isinstance(literal, int | float):
        return False
    telling = (it for it in frozen_sizes_near(walk, node) if it >= SMALLEST_TELLING_SIZE)
    is_a_size = any(abs(literal) in (it, it - 1) for it in telling)
    is_cancelled = all(walk.is_constant(it.outputs[0]) for it in node.successors())
    return is_a_size and not is_cancelled and not _rounds_up(walk, node, int(literal))


def _is_suspect(walk: Walk, node: ir.Node, number: float, size: int) -> bool:
    if not SMALLEST_TELLING_SIZE <= number < math.inf or number % 1:
        return False
    literal, nearby = int(number), frozen_sizes_near(walk, node)
    if is_standard(node, "Add", "Sub", "Min", "Max"):
        is_alike = max(literal, size) <= LARGEST_DENOMINATOR * min(literal, size)
        is_like_a_size = is_alike or any(is_share(literal, it) for it in nearby)
        return is_like_a_size and not _rounds_up(walk, node, literal)
    # A stride or a window is a share of most sides, and equals the side of some map.
    is_shift = node.op_type == "Mod" and walk.fact(node.inputs[0]).ints is not None  # of a roll
    is_telling = is_shift or is_rare_count(literal)
    is_odd_share = is_telling and any(is_share(literal, it) for it in nearby)
    is_window = any(idiom.explains(walk, literal) for idiom in idioms_of(walk))
    is_window |= node.op_type == "Mod" and literal == size  # nobody writes `h % h`
    return (literal in nearby or is_odd_share) and not is_window


def _rounds_up(walk: Walk, node: ir.Node, literal: int) -> bool:
    """In `(h + 6) // 7` and `(h + 7 - 1) // 7`, the divisor explains the literal."""
    frontier = {node}
    for _ in range(_STEPS_TO_A_DIVISOR):
        frontier = {user for source in frontier for user in source.successors()}
        divisions = (it for it in frontier if is_standard(it, "Div", "Mod"))
        if any(walk.fact(it.inputs[1]).ints in ((literal,), (literal + 1,)) for it in divisions):
            return True
    return False


def _is_left_to_sites(walk: Walk, node: ir.Node, is_weighed: bool) -> bool:
    """Whether the result goes only into sizes that were replaced, or that weigh it themselves."""
    is_a_size = walk.fact(node.outputs[0]).elements is not None
    if not is_a_size:
        decisions = walk.plan.decisions_at(node)
        if is_standard(node, "Reshape"):
            return is_weighed or any(it.is_change for it in decisions)
        return any(it.slot.place.startswith(FACTOR_OF_ROWS) for it in decisions)
    users = [user for user in node.successors() if user in walk.problem.live]
    return bool(users) and all(_is_left_to_sites(walk, it, is_weighed) for it in users)
