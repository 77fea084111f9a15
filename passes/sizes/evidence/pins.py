"""Requirements that tie a declared dim to a number, and what that number is."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable, Mapping

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.passes.sizes.operand_roles import data_axes
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

SIZES = range(1, 2**24)
ROUND_SIZE = 2**10 * 3**2 * 5 * 7
"""Stands for a dim that both sides have as a factor. Every common stride divides it."""


def is_pin(constraint: Constraint, analysis: ShapeAnalysis) -> bool:
    """Whether the requirement ties an input dim to a number, and not to other dims or a range."""
    left, right = constraint.left, constraint.right
    first, second = dims.symbols_of(left), dims.symbols_of(right)
    if not (first < second or second < first) or not analysis.is_resolved(left - right):
        return False
    if any(atom.kind in ("min", "broadcast") for m, _ in dims.terms_of(left - right) for atom in m):
        return False
    far = Sample({})
    if abs(far.at(left - right)) * 1000 < far.at(left):  # they differ by a remainder at most
        return False
    # `total == past + total` only says that past is 0, as in a first decoding step.
    return dims.divide_exactly(left - right, dims.product(map(dims.symbol, first ^ second))) is None


def broadcasts_a_length(pin: Constraint, analysis: ShapeAnalysis) -> bool:
    """A batch may be meant to broadcast against beams, and 1 channel against 3. A length is not."""
    sizes = (it for it in (pin.left, pin.right) if isinstance(it, int))
    is_length = all(analysis.input_symbols[name][1] > 0 for name in pinned_names([pin]))
    return pin.kind == "broadcast" and is_length and max(sizes, default=0) >= SMALLEST_TELLING_SIZE


def pinned_names(pins: Iterable[Constraint]) -> frozenset[str]:
    """The dims that the pins hold."""
    return dims.symbols_of(*map(difference_of, pins))


def difference_of(pin: Constraint) -> Dim:
    """What must be 0, in the pinned dims alone: `batch*seq - 10*batch` pins only seq."""
    shared = dims.symbols_of(pin.left) & dims.symbols_of(pin.right)
    return with_sizes(pin.left - pin.right, dict.fromkeys(shared, ROUND_SIZE))


def ties_two_dims(pin: Constraint) -> bool:
    """Whether the pinned dim must follow the shared one, as in `height*width == height*height`."""
    shared = dims.symbols_of(pin.left) & dims.symbols_of(pin.right)
    doubled = with_sizes(pin.left - pin.right, dict.fromkeys(shared, 2 * ROUND_SIZE))
    return _reduced(doubled) != _reduced(difference_of(pin))


def _reduced(difference: Dim) -> Dim:
    """Without a common factor, and with a positive first term."""
    terms = dims.terms_of(difference)
    scale = math.gcd(*(coefficient for _, coefficient in terms))
    return dims.from_terms((it, c // (scale if terms[0][1] > 0 else -scale)) for it, c in terms)


def limits_of(pin: Constraint) -> list[Limit]:
    """An equality in its plainest form. For one dim, that is the range of its sizes."""
    difference, node = difference_of(pin), pin.node.name
    if ties_two_dims(pin):
        return [Limit(pin.left, "==", pin.right, node)]
    name, *others = dims.symbols_of(difference)
    if not others and (sizes := solutions(difference, name)):
        dim = dims.symbol(name)
        if len(sizes) == 1:
            return [Limit(dim, "==", sizes[0], node)]
        return [Limit(dim, ">=", sizes[0], node), Limit(dim, "<=", sizes[-1], node)]
    difference = _reduced(difference)
    number = -next((c for monomial, c in dims.terms_of(difference) if not monomial), 0)
    return [Limit(difference + number, "==", number, node)]


def broadcast_limit(pin: Constraint) -> Limit:
    """That the dim is the number that it is broadcast against, or else 1."""
    dim, size = sorted((pin.left, pin.right), key=lambda it: isinstance(it, int))
    return Limit(dims.minimum(dim - 1, size - dim), "==", 0, pin.node.name)


def solutions(difference: Dim, name: str) -> range:
    """The sizes of one dim at which a difference that rises or falls with it is 0."""

    def value(size: int) -> int:
        return dims.evaluate(difference, {name: size})

    try:
        if value(SIZES[-1]) < value(SIZES[0]):
            difference = -difference
        first, last = (
            search(SIZES, 0, key=value) for search in (bisect.bisect_left, bisect.bisect)
        )
    except ZeroDivisionError:
        return range(0)
    return SIZES[first:last]


def with_sizes(dim: Dim, sizes: Mapping[str, int]) -> Dim:
    """The dim at these sizes, or as it is if it has no value there."""
    try:
        return dims.substitute(dim, sizes)
    except ZeroDivisionError:
        return dim


def is_held_by_weight(pin: Constraint, size: int, analysis: ShapeAnalysis) -> bool:
    """Whether the number is a weight's dim, which no exporter bakes."""
    if pin.kind != "equal" or is_standard(pin.node, "Reshape", "Split", "Squeeze"):
        return False
    shapes = (analysis.fact(value).shape or () for value in pin.node.inputs)
    return not any(
        shape[axis] == size
        for index, shape in enumerate(shapes)
        for axis in data_axes(pin.node, index, len(shape))
    )


def is_held_by_interface(pin: Constraint, analysis: ShapeAnalysis) -> bool:
    """Whether the number comes from an input that is declared static, as a state may be."""
    return any(_is_from_static_input(value, analysis) for value in pin.node.inputs if value)


def has_literal_target(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the node is a Reshape whose target is numbers alone."""
    target = analysis.fact(node.inputs[1]).ints if is_standard(node, "Reshape") else None
    return target is not None and 0 not in target


def _is_from_static_input(value: ir.Value, analysis: ShapeAnalysis) -> bool:
    producer = value.producer()
    sources = [value, *(upstream_values(producer) if producer else ())]
    inputs = [it for it in sources if it.is_graph_input() and not it.is_initializer()]
    return bool(inputs) and all(analysis.fact(it).static_shape is not None for it in inputs)
