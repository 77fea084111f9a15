"""Numbers that no known formula gives, and that a size may have given all the same."""

from __future__ import annotations

import itertools
import math
from fractions import Fraction

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.passes.sizes.analyses.loops import stepping_loops
from onnx_mend.passes.sizes.analyses.precision import producer_of, readers_of
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.constants.known_numbers import (
    is_familiar,
    is_odd,
    is_odd_divisor,
    telling_sizes,
    telling_sizes_at,
)
from onnx_mend.passes.sizes.constants.number_signs import Numbers, is_usual, terms_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_pytorch
from onnx_mend.passes.sizes.evidence.parameters import is_learned
from onnx_mend.passes.sizes.generators.content import (
    MASK_FILL,
    is_uniform,
    precision,
)
from onnx_mend.passes.sizes.generators.numbers import (
    LEAST_ROUNDING,
    MOST_SIDES,
    is_everyday,
    is_share,
    is_short,
)
from onnx_mend.passes.sizes.operand_roles import COMPARISONS, PRODUCTS
from onnx_mend.passes.sizes.sites.upstream import is_margin
from onnx_mend.passes.sizes.slots import ENDLESS
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

_STEPS_TO_A_COUNT = 8
_STEPS_TO_A_RESIZE = 3
_RATIO_DIGITS = 1e-4  # people type 0.3333 for a third
_SMALLEST_SHARE = 0.009  # a hundredth, however it was rounded
_COORDINATES = (2, 3, 4)


def may_be_computed(walk: Walk, numbers: Numbers) -> bool:
    """Whether the number is too odd to have been typed, or cuts an axis into a few equal parts."""
    signs = (
        _is_unexplained,
        _is_in_proportion,
        _maps_coordinates,
        _bounds_a_count,
        _steers_a_loop,
        is_share_of_positions,
    )
    return any(sign(walk, numbers) for sign in signs)


def is_unfamiliar(walk: Walk, numbers: Numbers) -> bool:
    """Whether a number or a pair is none that most models have. Any such may follow a size."""
    array, value = numbers.array, numbers.node.inputs[numbers.index]
    if array.size > 2 or value is None or is_learned(value) or not telling_sizes(walk):
        return False
    rounding = precision(array)
    return not all(is_familiar(walk, numbers.node, abs(float(it)), rounding) for it in array.flat)


def ratios_of_resizes(walk: Walk, numbers: Numbers) -> tuple[Limit, ...]:
    """Where a factor equals that of a Resize beside it. A flow or a disparity is scaled by both."""
    node, array = numbers.node, numbers.array
    if not is_standard(node, "Mul", "Div") or array.size > 2 or not 0 < array.min() < MASK_FILL:
        return ()
    above = {node}
    for _ in range(_STEPS_TO_A_RESIZE):
        above |= {it for user in above for it in map(producer_of, user.inputs) if it}
    below = [*readers_of(node), *(it for user in readers_of(node) for it in readers_of(user))]
    factors = [max(it, 1 / it) for it in map(float, array.flat)]
    value = node.inputs[numbers.index]
    step = walk.shared(contents_of).rounding(value) if value else 0
    rounding = max(precision(array), step / (2 * float(array.min())), _RATIO_DIGITS)
    limits = []
    for resize in sorted(
        (it for it in (*above, *below) if is_standard(it, "Resize")), key=lambda it: it.name or ""
    ):
        shapes = (walk.fact(it).shape or () for it in (resize.inputs[0], resize.outputs[0]))
        for sides in zip(*shapes):
            if walk.is_frozen(*sides) and walk.sample.covers(*sides):
                small, large = sorted(sides, key=walk.sample.at)
                ratio = Fraction(walk.sample.at(large), walk.sample.at(small))
                left, right = large * ratio.denominator, small * ratio.numerator
                if (
                    ratio > 1
                    and left != right
                    and np.isclose(factors, float(ratio), rounding, 0).any()
                ):
                    limits.append(Limit(left, "==", right))
    return tuple(limits)


def _is_in_proportion(walk: Walk, numbers: Numbers) -> bool:
    """Whether it is an aspect ratio, a pair in that ratio, or a round factor times a side."""
    node, array = numbers.node, numbers.array
    value = node.inputs[numbers.index]
    is_small = array.dtype.kind == "f" and array.size <= MOST_SIDES
    if not is_small or node.op_type == "Pow" or value is None or is_learned(value):
        return False
    entries = {abs(float(it)) for it in array.flat if math.isfinite(it)} - {0}
    if len(entries) == 2:
        entries = {min(entries) / max(entries)}
    elif len(entries) != 1:
        return False
    (number,), sides = entries, telling_sizes_at(walk, node)
    pairs = itertools.permutations(set(telling_sizes(walk)), 2)
    ratios = (first / second for first, second in pairs)
    if not is_everyday(number) and any(_is_close(number, it) for it in ratios):
        return True
    if array.size > 1 or is_usual(number) or math.log2(number).is_integer():
        return False
    # 9.6 is 0.3 of 32, and people type the shorter of the two.
    factors = [number / it for it in sides if _SMALLEST_SHARE <= number / it < 10]
    return any(is_short(it, n) and not is_short(number, n) for it in factors for n in (1, 2))


def _is_close(number: float, other: float) -> bool:
    return math.isclose(number, other, rel_tol=LEAST_ROUNDING)


def _maps_coordinates(walk: Walk, numbers: Numbers) -> bool:
    """A camera matrix is a setting in one source, and is made from the sides in another."""
    array = numbers.array.squeeze()
    if not is_standard(numbers.node, *PRODUCTS) or array.ndim != 2 or not telling_sizes(walk):
        return False
    wide = array if array.shape[0] <= array.shape[1] else array.T
    rows, columns = wide.shape
    if rows not in _COORDINATES or columns not in _COORDINATES[1:] or columns > rows + 1:
        return False
    if rows == columns:
        is_affine = np.allclose(wide[-1, :-1], 0) or np.allclose(wide[:-1, -1], 0)
    else:  # without its last row, only the zeros tell it from a layer's weight
        is_affine = not np.tril(wide[:, :rows], -1).any()
    return bool(is_affine) and not np.isin(array, (-1, 0, 1)).all()


def _bounds_a_count(walk: Walk, numbers: Numbers) -> bool:
    """An expert's capacity is a share of the tokens in one source, and a setting in another."""
    node, array = numbers.node, numbers.array
    if not is_standard(node, *COMPARISONS) or not (abs(array) >= SMALLEST_TELLING_SIZE).all():
        return False
    nearby = (it.producer() for it in itertools.islice(upstream_values(node), _STEPS_TO_A_COUNT))
    return any(walk.is_frozen(_counted(walk, it)) for it in nearby if it is not None)


def _counted(walk: Walk, node: ir.Node) -> Dim:
    """The number of terms that the node may add up."""
    if is_standard(node, "ReduceSum"):
        return terms_of(walk, node)[0]
    axis = walk.fact(node.inputs[1]).ints if is_standard(node, "CumSum") else None
    shape = walk.fact(node.outputs[0]).shape
    return shape[axis[0]] if axis and shape else 1


def _steers_a_loop(walk: Walk, numbers: Numbers) -> bool:
    """Whether a Loop along a restored axis starts at it, or compares its position with it."""
    node, array = numbers.node, numbers.array
    if array.size != 1 or not 1 < abs(array.item()) < ENDLESS or array % 1:
        return False
    is_test = is_standard(node, *COMPARISONS, "Equal")
    return any(
        not is_margin(int(array.item()), walk.sample.at(length))
        for steps in walk.shared(stepping_loops)
        if node is steps.loop or (is_test and not steps.positions.isdisjoint(node.inputs))
        for length in steps.lengths
    )


def is_share_of_positions(walk: Walk, numbers: Numbers) -> bool:
    """`distance > 16` over 64 steps is a window of 16, or of a quarter of the steps."""
    node, array = numbers.node, numbers.array
    if not is_standard(node, *COMPARISONS) or array.size != 1:
        return False
    if array.dtype.kind != "i" and not (walk.is_constant(node.outputs[0]) and array % 1 == 0):
        return False
    bound, shape = abs(int(array.item())), walk.fact(node.outputs[0]).shape or ()
    # A folded comparison still has the sizes of the sample.
    frozen = (dim for dim in shape if walk.is_frozen(dim) or dim in telling_sizes(walk))
    # Among positions it is a cut, and as open as that of a Slice. A decoder's is its own step.
    is_cut = not walk.shared(context_of).cache_lengths
    steps = _steps_along_one_axis(walk, node.inputs[1 - numbers.index]) if is_cut else 0
    return any(
        is_share(bound, size) or (size == steps > bound > 1 and not is_margin(bound, size))
        for size in map(walk.sample.at, frozen)
    )


def _steps_along_one_axis(walk: Walk, value: ir.Value | None) -> int:
    """How many positions a constant counts. Distances vary along two axes, and give 0."""
    array = walk.shared(contents_of).of(value) if value and walk.is_constant(value) else None
    if array is None or sum(not is_uniform(array, axis) for axis in range(array.ndim)) != 1:
        return 0
    return int(np.ptp(array)) + 1


def _is_unexplained(walk: Walk, numbers: Numbers) -> bool:
    """Whether all entries are one odd number that nobody learned."""
    node, array = numbers.node, numbers.array
    value = node.inputs[numbers.index]
    if value is None or array.dtype.kind != "f" or (array != array.flat[0]).any():
        return False
    number = abs(float(array.flat[0]))
    if not 0 < number < math.inf or _may_be_a_weight(walk, numbers) or is_learned(value):
        return False
    step = walk.shared(contents_of).rounding(value)
    rounding = max(precision(array), LEAST_ROUNDING, step / (2 * number))
    divisor = number if node.op_type == "Div" else 1 / number
    is_large_count = numbers.is_factor and is_odd_divisor(divisor, rounding)
    return is_large_count or is_odd(walk, node, number, rounding)


def _may_be_a_weight(walk: Walk, numbers: Numbers) -> bool:
    """Whether it has a layer's place and shape. PyTorch names those, except a product's matrix."""
    node, index, array = numbers.node, numbers.index, numbers.array
    if is_standard(node, *PRODUCTS) and index < 2:
        return array.ndim > 0
    if is_from_pytorch(walk.model) or not array.ndim:
        return False
    if array.size > MOST_SIDES or node.op_type == "Gemm":
        return True
    layer = producer_of(node.inputs[1 - index]) if node.op_type == "Add" else None
    if layer is None or not is_standard(layer, "Conv", *PRODUCTS):
        return False
    shape = walk.fact(layer.outputs[0]).shape or (0, 0)
    return shape[1 if layer.op_type == "Conv" else -1] == array.size
