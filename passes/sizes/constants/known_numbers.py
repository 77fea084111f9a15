"""Numbers that something other than a size explains: they were typed, or are known constants."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.passes.sizes.constants.number_signs import is_usual, nearby_dims
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.content import MASK_FILL
from onnx_mend.passes.sizes.generators.numbers import is_copy_of, is_everyday, is_short
from onnx_mend.passes.sizes.thresholds import LARGEST_EPSILON, SMALLEST_TELLING_SIZE

_MOST_TYPED_DIGITS = 2
_COARSE_ROUNDING = 6e-4
_MOST_WIDTHS = 4
_IN_LAYERS = (
    *(0.044715, 1.702, 0.044715 * math.sqrt(2 / math.pi)),  # GELU
    *(1.6732632, 1.0507010, 1.6732632 * 1.0507010),  # SELU
    *(0.001, (1 / 8 + 1 / 3) / 2),  # Keras's epsilon, and RReLU's slope
)
_IN_IMAGES = (
    *(0.299, 0.2989, 0.587, 0.114, 0.2126, 0.7152, 0.0722),  # the luma of BT.601 and BT.709
    *(0.485, 0.456, 0.406, 0.229, 0.224, 0.225),  # ImageNet's means and deviations
)
_NAMED_NUMBERS = (
    *(math.pi, math.e, math.log(2), math.log(10), math.log(10_000), math.log(2 * math.pi)),
    *(math.sqrt(math.pi), math.sqrt(2 * math.pi), math.sqrt(math.pi / 2)),
)


def is_familiar(walk: Walk, node: ir.Node, number: float, rounding: float = 0) -> bool:
    """Whether many models have the number, or it is a root of a width before the node."""
    if not LARGEST_EPSILON <= number < MASK_FILL or is_everyday(number):
        return True
    widths = [it for it in nearby_dims(walk, node) if isinstance(it, int)]
    roots = (it**power for it in (2, *widths) for power in (1 / 2, 1 / 4))
    known = [form for it in (*_NAMED_NUMBERS, *_IN_LAYERS, *roots) if it for form in (it, 1 / it)]
    return is_usual(number, rounding) or any(
        is_copy_of(number, it, rounding) for it in (*known, *_IN_IMAGES)
    )


def is_odd(walk: Walk, node: ir.Node, number: float, rounding: float) -> bool:
    """Whether a positive number has more digits than people type, and is no known constant."""
    if not LARGEST_EPSILON <= number < MASK_FILL:
        return False
    is_long = not is_short(number, 3, rounding)
    sizes = telling_sizes(walk) if is_usual(number, rounding) else telling_sizes_at(walk, node)
    if is_long and any(is_short(number * size, 1) for size in sizes):
        return True  # 0.0015625 is 0.1 over a length of 64
    # At a low precision, some multiple of a named number is near to any other.
    named = _NAMED_NUMBERS if rounding < _COARSE_ROUNDING else ()
    bases = (it for factor in (1, *named) for it in (number / factor, number * factor))
    if any(_is_typed(it**power, rounding) for it in bases for power in (1, -1)):
        return False
    is_root = _is_root_of_a_width(walk, number, rounding)
    return not is_root and not is_familiar(walk, node, number, rounding)


def is_odd_divisor(divisor: float, rounding: float) -> bool:
    """Of one as large as a mask's fill, which is added or multiplied, and never divided by."""
    is_typed = any(_is_typed(it, rounding) for it in (divisor, 1 / divisor))
    return divisor >= MASK_FILL and not is_typed


def _is_typed(number: float, rounding: float) -> bool:
    """Whether it has few digits, or is a power of 2 or the largest integer below one."""
    power = 2 ** round(math.log2(number))
    is_binary = any(math.isclose(number, it, rel_tol=rounding) for it in (power, power - 1))
    return is_short(number, _MOST_TYPED_DIGITS, rounding) or is_binary


def _is_root_of_a_width(walk: Walk, number: float, rounding: float) -> bool:
    """DeBERTa scales its scores by the root of three times the size of a head."""
    widths = {it * k for it in {1, *walk.shared(static_dims)} for k in range(1, _MOST_WIDTHS + 1)}
    widths -= {0, *telling_sizes(walk)}
    roots = (it**power for it in widths for power in (1 / 2, 1 / 4, -1 / 2, -1 / 4))
    return any(math.isclose(number, it, rel_tol=rounding) for it in roots)


def static_dims(walk: Walk) -> set[int]:
    """The static dims of all values that are computed from the inputs."""
    shapes = walk.shapes(value for value in walk.facts if not walk.is_constant(value))
    return {dim for shape in shapes for dim in shape if isinstance(dim, int)}


def telling_sizes(walk: Walk) -> list[int]:
    """The sizes of the sample that a number would hardly equal by chance."""
    return [size for size in walk.problem.sample.values() if size >= SMALLEST_TELLING_SIZE]


def telling_sizes_at(walk: Walk, node: ir.Node) -> set[int]:
    """Those, and the lengths and sides that strides or joins have made of them before a node."""
    near = (it for it in nearby_dims(walk, node) if walk.is_frozen(it) and walk.sample.covers(it))
    sizes = (size for size in map(walk.sample.at, near) if size >= SMALLEST_TELLING_SIZE)
    return {*telling_sizes(walk), *sizes}
