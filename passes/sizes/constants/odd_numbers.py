"""Numbers that no known formula gives, and that a size may have given all the same."""

from __future__ import annotations

import itertools
import math
import re

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.passes.sizes.analyses.precision import producer_of, quantises, readers_of
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.constants.number_signs import Numbers, is_usual, nearby_dims, terms_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.content import (
    MASK_FILL,
    SINGLE_PRECISION,
    is_uniform,
    precision,
)
from onnx_mend.passes.sizes.generators.numbers import MOST_SIDES, is_everyday, is_share, is_short
from onnx_mend.passes.sizes.operand_roles import COMPARISONS
from onnx_mend.passes.sizes.sites.upstream import is_margin
from onnx_mend.passes.sizes.thresholds import LARGEST_EPSILON, SMALLEST_TELLING_SIZE

_MOST_TYPED_DIGITS = 2
_STEPS_TO_A_COUNT = 8
_STEPS_TO_A_RESIZE = 6
_SMALLEST_SHARE = 0.009  # a hundredth, however it was rounded
_MOST_WIDTHS = 4
_PARAMETER = re.compile(r"[A-Za-z_]\w*(\.\w+)+|.*(scale|weight|bias|alpha|beta|gamma)")
_TYPED_PRECISION = 6e-4  # as of 3.14 and 0.707
_IN_LAYERS = (0.044715, 1.702, 0.001)  # of GELU, and Keras's epsilon
_NAMED_NUMBERS = (
    *(math.pi, math.e, math.log(2), math.log(10), math.log(10_000), math.log(2 * math.pi)),
    *(math.sqrt(math.pi), math.sqrt(2 * math.pi), math.sqrt(math.pi / 2)),
)


def may_be_computed(walk: Walk, numbers: Numbers) -> bool:
    """Whether the number is too odd to have been typed, or cuts an axis into a few equal parts."""
    signs = (
        _is_unexplained,
        _is_in_proportion,
        _maps_coordinates,
        _bounds_a_count,
        is_share_of_positions,
    )
    return any(sign(walk, numbers) for sign in signs)


def is_unfamiliar(walk: Walk, numbers: Numbers) -> bool:
    """Whether a number or a pair is none that most models have. Any such may follow a size."""
    array, value = numbers.array, numbers.node.inputs[numbers.index]
    if array.size > 2 or value is None or is_learned(value) or not _sizes(walk):
        return False
    rounding = precision(array)
    return not all(is_familiar(walk, numbers.node, abs(float(it)), rounding) for it in array.flat)


def is_familiar(walk: Walk, node: ir.Node, number: float, rounding: float = 0) -> bool:
    """Whether many models have the number, or it is a root of a width before the node."""
    if not LARGEST_EPSILON <= number < MASK_FILL or is_everyday(number) or is_usual(number):
        return True
    widths = [it for it in nearby_dims(walk, node) if isinstance(it, int)]
    roots = (it**power for it in (2, *widths) for power in (1 / 2, 1 / 4))
    known = [form for it in (*_NAMED_NUMBERS, *_IN_LAYERS, *roots) if it for form in (it, 1 / it)]
    return any(math.isclose(number, it, rel_tol=max(rounding, _TYPED_PRECISION)) for it in known)


def ratios_of_resizes(walk: Walk, numbers: Numbers) -> tuple[Limit, ...]:
    """Where a factor equals that of a Resize beside it. A flow or a disparity is scaled by both."""
    node, array = numbers.node, numbers.array
    if not is_standard(node, "Mul", "Div") or array.size > 2 or not 0 < array.min() < MASK_FILL:
        return ()
    above = (it.producer() for it in itertools.islice(upstream_values(node), _STEPS_TO_A_RESIZE))
    below = [*readers_of(node), *(it for user in readers_of(node) for it in readers_of(user))]
    factors = {round(max(it, 1 / it), 4) for it in map(float, array.flat)}
    limits = []
    for resize in (it for it in (*above, *below) if it and is_standard(it, "Resize")):
        shapes = (walk.fact(it).shape or () for it in (resize.inputs[0], resize.outputs[0]))
        for sides in zip(*shapes):
            if walk.is_frozen(*sides) and walk.sample.covers(*sides):
                small, large = sorted(sides, key=walk.sample.at)
                ratio, rest = divmod(walk.sample.at(large), walk.sample.at(small))
                if ratio > 1 and ratio in factors and not rest and large != small * ratio:
                    limits.append(Limit(large, "==", small * ratio))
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
    (number,), sides = entries, _sizes(walk)
    ratios = (first / second for first, second in itertools.permutations(set(sides), 2))
    if not is_everyday(number) and any(_is_close(number, it) for it in ratios):
        return True
    if array.size > 1 or is_usual(number) or math.log2(number).is_integer():
        return False
    # 9.6 is 0.3 of 32, and people type the shorter of the two.
    factors = [number / it for it in sides if _SMALLEST_SHARE <= number / it < 10]
    return any(is_short(it, n) and not is_short(number, n) for it in factors for n in (1, 2))


def _is_close(number: float, other: float) -> bool:
    return math.isclose(number, other, rel_tol=8 * SINGLE_PRECISION)


def _maps_coordinates(walk: Walk, numbers: Numbers) -> bool:
    """A camera matrix is a setting in one source, and is made from the sides in another."""
    node, array = numbers.node, numbers.array.squeeze()
    if not is_standard(node, "MatMul", "Gemm") or array.shape not in ((3, 3), (4, 4)):
        return False
    last = np.eye(len(array))[-1]
    is_homogeneous = np.allclose(array[-1], last) or np.allclose(array[:, -1], last)
    return is_homogeneous and bool(_sizes(walk)) and not np.isin(array, (-1, 0, 1)).all()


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


def is_share_of_positions(walk: Walk, numbers: Numbers) -> bool:
    """`distance > 16` over 64 steps is a window of 16, or of a quarter of the steps."""
    node, array = numbers.node, numbers.array
    if not is_standard(node, *COMPARISONS) or array.size != 1 or array.dtype.kind != "i":
        return False
    bound, shape = abs(int(array.item())), walk.fact(node.outputs[0]).shape or ()
    # A folded comparison still has the sizes of the sample.
    sizes = (walk.sample.at(dim) for dim in shape if walk.is_frozen(dim) or dim in _sizes(walk))
    # Among positions it is a cut, and as open as that of a Slice. A decoder's is its own step.
    is_cut = not walk.shared(context_of).cache_lengths
    steps = _steps_along_one_axis(walk, node.inputs[1 - numbers.index]) if is_cut else 0
    return any(
        is_share(bound, size) or (size == steps > bound > 1 and not is_margin(bound, size))
        for size in sizes
    )


def _steps_along_one_axis(walk: Walk, value: ir.Value | None) -> int:
    """How many positions a constant counts. Distances vary along two axes, and give 0."""
    array = walk.shared(contents_of).of(value) if value and walk.is_constant(value) else None
    if array is None or sum(not is_uniform(array, axis) for axis in range(array.ndim)) != 1:
        return 0
    return int(np.ptp(array)) + 1


def _sizes(walk: Walk) -> list[int]:
    return [size for size in walk.problem.sample.values() if size >= SMALLEST_TELLING_SIZE]


def _is_unexplained(walk: Walk, numbers: Numbers) -> bool:
    """Whether a lone number has more digits than people type, and is no constant that is known."""
    node, array = numbers.node, numbers.array
    value, shape = node.inputs[numbers.index], walk.fact(node.outputs[0]).shape or ()
    is_lone = array.size <= MOST_SIDES and (array == array.flat[0]).all() and not _is_bias(numbers)
    if value is None or array.dtype.kind != "f" or not shape or not is_lone:
        return False
    number = abs(float(array.flat[0]))
    if not LARGEST_EPSILON <= number < MASK_FILL or node.op_type in ("Clip", "Max", "Min"):
        return False
    step = walk.shared(contents_of).rounding(value)
    rounding = max(precision(array), 8 * SINGLE_PRECISION, step / (2 * number))
    if is_learned(value):
        return False
    is_long = not is_short(number, 3, rounding)
    if is_long and any(is_short(number * size, 1) for size in _sizes(walk)):
        return True  # 0.0015625 is 0.1 over a length of 64
    # At a low precision, some multiple of a named number is near to any other.
    named = _NAMED_NUMBERS if rounding < _TYPED_PRECISION else ()
    bases = (it for factor in (1, *named) for it in (number / factor, number * factor))
    if any(_is_typed(it**power, rounding) for it in bases for power in (1, -1)):
        return False
    is_root = _is_root_of_a_width(walk, number, rounding)
    return not is_root and not is_familiar(walk, node, number, rounding)


def _is_bias(numbers: Numbers) -> bool:
    """A layer with one output has a bias of one entry, whose name a converter may not keep."""
    layer = producer_of(numbers.node.inputs[1 - numbers.index]) if numbers.index < 2 else None
    is_added = numbers.node.op_type == "Add" and is_standard(layer, "Conv", "Gemm", "MatMul")
    return numbers.array.ndim > 0 and (is_added or numbers.node.op_type in ("Gemm", "MatMul"))


def _is_typed(number: float, rounding: float) -> bool:
    """Whether it has few digits, or is a power of 2 or the largest integer below one."""
    power = 2 ** round(math.log2(number))
    is_binary = any(math.isclose(number, it, rel_tol=rounding) for it in (power, power - 1))
    return is_short(number, _MOST_TYPED_DIGITS, rounding) or is_binary


def _is_root_of_a_width(walk: Walk, number: float, rounding: float) -> bool:
    """DeBERTa scales its scores by the root of three times the size of a head."""
    widths = (it * k for it in {1, *walk.shared(static_dims)} for k in range(1, _MOST_WIDTHS + 1))
    roots = (it**power for it in widths if it for power in (1 / 2, 1 / 4, -1 / 2, -1 / 4))
    return any(math.isclose(number, it, rel_tol=rounding) for it in roots)


def static_dims(walk: Walk) -> set[int]:
    """The static dims of all values that are computed from the inputs."""
    shapes = walk.shapes(value for value in walk.facts if not walk.is_constant(value))
    return {dim for shape in shapes for dim in shape if isinstance(dim, int)}


def is_learned(value: ir.Value) -> bool:
    """Whether it is a parameter, or is computed from one."""
    sources = (value, *(upstream_values(node) if (node := value.producer()) else ()))
    # The scale of a quantised number is named like a parameter, and is none.
    scales = {it for v in sources if (n := v.producer()) and quantises(n) for it in n.inputs[1:]}
    return any(is_parameter(it) for it in sources if it not in scales)


def is_parameter(value: ir.Value) -> bool:
    """Exporters keep a parameter's dotted path as its name, and number what they make up."""
    return value.is_initializer() and bool(_PARAMETER.fullmatch(value.name or ""))
