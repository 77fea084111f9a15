"""What the nodes that still compute a constant show, where its content shows nothing.

At a length of 64, `n ** -0.5` is a plain 0.125. But a tracer leaves `Pow(64, -0.5)` in the file.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, optional_input
from onnx_mend.passes.sizes.analyses.precision import keeps_content, producer_of, source_of
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.constants.known_numbers import static_dims, telling_sizes
from onnx_mend.passes.sizes.constants.number_signs import Numbers, is_usual
from onnx_mend.passes.sizes.constants.odd_numbers import may_be_computed
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.parameters import is_parameter
from onnx_mend.passes.sizes.generators.content import precision
from onnx_mend.passes.sizes.generators.numbers import (
    GROWTHS,
    INVERSE,
    MOST_SIDES,
    form_of,
    is_everyday,
)
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

_CALCULATING = ("Add", "Div", "Gemm", "Log", "MatMul", "Mul", "Pow", "Reciprocal", "Sqrt", "Sub")
_FORMS = (*GROWTHS, INVERSE.times(math.pi), INVERSE.times(2 * math.pi))
_NORMALISING = ("LogSoftmax", "LpNormalization", "Softmax")


def shows_a_size(walk: Walk, value: ir.Value, sizes: Collection[int]) -> bool:
    """Whether a node behind the constant calculates with one of these sizes, or sums over one."""
    telling = [size for size in sizes if size >= SMALLEST_TELLING_SIZE]
    few = [size for size in sizes if 2 < size < SMALLEST_TELLING_SIZE]
    for node in _nodes_behind(walk, value) if telling or few else ():
        signs = (_operands_like, _summed_lengths, _picked_rows, _thinned_to)
        counts = [count for sign in signs for count in sign(walk, node, telling)]
        if _count(walk, node.outputs[0]) == 1:
            counts += (it for it in _operands_like(walk, node, few) if it in few)
        # A tracer leaves the same for a width, such as a head's.
        if counts and not static_dims(walk).issuperset(counts):
            return True
    return False


def applies_a_size(walk: Walk, node: ir.Node, shape: Sequence[Dim]) -> bool:
    """Whether a node that is to give this shape has a number that a size may have given.

    Exporters leave large tensors unfolded, and Python has computed the 8 of `table / sqrt(n)`.
    """
    lengths = [it for it in layout.all_factors(shape) if not isinstance(it, int)]
    if not lengths or not is_standard(node, "Add", "Div", "Mul", "Sub"):
        return False
    operands = enumerate(node.inputs)
    lone = ((at, it) for at, it in operands if it is not None and _count(walk, it) == 1)
    arrays = ((at, walk.shared(contents_of).of(it)) for at, it in lone)
    return any(
        _may_follow(walk, Numbers(node, at, it), lengths)
        for at, it in arrays
        if it is not None and it.dtype.kind == "f" and not is_everyday(it.item())
    )


def _may_follow(walk: Walk, numbers: Numbers, lengths: Sequence[Dim]) -> bool:
    grown = (*lengths, *(it + 1 for it in lengths), dims.product(lengths))
    sizes = {*telling_sizes(walk), *map(walk.sample.at, grown)} - static_dims(walk)
    number, rounding = numbers.array.item(), precision(numbers.array)
    if any(form_of(number, it, rounding, _FORMS) for it in sizes if it >= SMALLEST_TELLING_SIZE):
        return True
    # Settings give odd factors to the rotary waves of a long context, and to log buckets.
    scaled = producer_of(numbers.node.inputs[1 - numbers.index])
    return not is_standard(scaled, "Cos", "Log", "Sin") and may_be_computed(walk, numbers)


def _nodes_behind(walk: Walk, value: ir.Value) -> Iterator[ir.Node]:
    """Those that give its entries, and not those that give its shape."""
    nodes = list(filter(None, [value.producer()]))
    for node in nodes:
        yield node
        takes_integers = keeps_content(node) or is_standard(node, *ELEMENTWISE)
        for operand in filter(None, () if is_standard(node, "Range") else node.inputs):
            dtype, source = walk.fact(operand).dtype, operand.producer()
            is_entry = takes_integers or (dtype is not None and dtype.is_floating_point())
            # CastLike takes only a type from its data.
            if is_entry and walk.is_constant(operand) and source and source not in nodes:
                nodes.append(source)


def _operands_like(walk: Walk, node: ir.Node, sizes: Collection[int]) -> Iterator[int]:
    """Python does arithmetic on plain numbers itself, so a node that does got a traced size."""
    if not is_standard(node, *_CALCULATING):
        return
    is_on_numbers = _count(walk, node.outputs[0]) == 1
    for operand in map(source_of, filter(None, node.inputs)):
        is_leaf = constant_tensor(operand) is not None and not is_parameter(operand)
        is_list = is_leaf and _count(walk, operand) <= MOST_SIDES
        array = walk.shared(contents_of).of(operand) if is_list else None
        for number in () if array is None else map(float, array.flat):
            is_count = number >= SMALLEST_TELLING_SIZE and number.is_integer()
            is_alike = any(number < 2 * it or number % it == 0 for it in sizes)
            if number in sizes or (
                is_on_numbers and is_count and is_alike and not is_usual(number)
            ):
                yield int(number)


def _summed_lengths(walk: Walk, node: ir.Node, sizes: Collection[int]) -> Iterator[int]:
    """A sum may cover the channels too, and a parameter's own axes are no restored dims."""
    is_sum = not node.domain and node.op_type.startswith("Reduce")
    operand = node.inputs[0] if is_sum or is_standard(node, *_NORMALISING, "MatMul") else None
    if operand is None or is_parameter(source_of(operand)):
        return
    if is_sum:
        terms = _count(walk, operand) // max(_count(walk, node.outputs[0]), 1)
    else:
        terms = (walk.fact(operand).static_shape or (1,))[node.attributes.get_int("axis", -1)]
    for size in sizes:
        if terms % size == 0 and terms // size in {1, *static_dims(walk)}:
            yield size


def _picked_rows(walk: Walk, node: ir.Node, sizes: Collection[int]) -> Iterator[int]:
    """The row of the last step or of the next, unless each is picked, as an expert's is."""
    row, table = _lone_row(walk, node), optional_input(node, 0)
    if row is None or table is None:
        return
    shape = walk.fact(table).static_shape
    if row == -1 and shape and is_standard(node, "Gather") and not is_parameter(source_of(table)):
        row = shape[node.attributes.get_int("axis", 0)] - 1
    if all(_lone_row(walk, it) != row - 1 for it in table.consumers()):
        yield from (size for size in sizes if size - row in (0, 1))


def _thinned_to(walk: Walk, node: ir.Node, sizes: Collection[int]) -> Iterator[int]:
    """The `n` of `table[:: len(table) // n]`."""
    if is_standard(node, "Slice"):
        shape = walk.fact(node.inputs[0]).static_shape or ()
        axes, strides = (walk.fact(optional_input(node, it)).ints or () for it in (3, 4))
        for axis, stride in zip(axes or range(len(shape)), strides if shape else ()):
            yield from (size for size in sizes if shape[axis] // size == stride > 1)


def _lone_row(walk: Walk, node: ir.Node) -> int | None:
    if not is_standard(node, "Gather", "Slice"):
        return None
    first, end = (walk.fact(optional_input(node, it)).ints or () for it in (1, 2))
    is_one = len(first) == 1 and (node.op_type == "Gather" or end == (first[0] + 1,))
    return first[0] if is_one else None


def _count(walk: Walk, value: ir.Value) -> int:
    return math.prod(walk.fact(value).static_shape or ())
