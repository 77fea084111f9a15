"""The signs that a number was computed from a size, where it is no coordinate of a GridSample."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.passes.sizes.analyses.precision import leads_to, producer_of
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.variances import takes_squares
from onnx_mend.passes.sizes.generators import numbers as forms
from onnx_mend.passes.sizes.generators.content import precision
from onnx_mend.passes.sizes.generators.numbers import (
    Form,
    form_of,
    is_copy_of,
    is_everyday,
    is_short,
)
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

Readings = dict[int, list[tuple[Form, Dim]]]
"""By flat index, each dim from which an entry can have come, the width before the height."""

_MOST_ROUNDING = 2**-8  # a number that was quantised more coarsely would equal any size
_SMALLEST_RARE_NUMBER = 11
NEARBY_VALUES = 32
_STEPS_FROM_A_SUM = 3
_SOFTMAX_DISTANCE = 8
_SUMS = ("ReduceSum", "ReduceMean", "ReduceSumSquare", "MatMul", "Einsum")
_SCALING = ("Add", "Div", "Mul", "Neg", "Sqrt")
MOVING = ("Expand", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_USUAL_NUMBERS = (3, 4, 6, 10, 100, 255, 127.5)  # they and their inverses are in many models


@dataclass(frozen=True, eq=False)
class Numbers:
    """A small constant, where one node reads it."""

    node: ir.Node
    index: int
    array: Array
    is_traced: bool = False
    """Whether it meets a run-time size, and may be another size that the tracer folded."""

    @property
    def is_factor(self) -> bool:
        """Whether it is one number that scales the node's other operand."""
        place = (self.node.op_type, self.index)
        return self.array.size == 1 and place in (("Div", 1), ("Mul", 0), ("Mul", 1))

    def explain(
        self, walk: Walk, entry: int, sizes: Iterable[Dim], tried: Sequence[Form] = forms.FORMS
    ) -> list[tuple[Form, Dim]]:
        """Each of the dims from which an entry can have come, and how."""
        number, rounding = float(self.array.flat[entry]), precision(self.array)
        value = self.node.inputs[self.index]
        if number and value is not None:
            step = walk.shared(contents_of).rounding(value)
            rounding = max(rounding, min(step / abs(2 * number), _MOST_ROUNDING))
        frozen = (d for d in dict.fromkeys(sizes) if walk.is_frozen(d) and walk.is_resolved(d))
        found = ((form_of(number, walk.sample.at(d), rounding, tried), d) for d in frozen)
        return [(form, dim) for form, dim in found if form is not None]


def as_count(walk: Walk, numbers: Numbers) -> Readings:
    """The n of a mean, the n-1 of a variance, or the root of n that scales a long product."""
    node, index = numbers.node, numbers.index
    if not numbers.is_factor or numbers.array.item() <= 0:
        return {}
    source, distance = _reduction_above(walk, node.inputs[1 - index])
    if source is None:
        return {}
    terms, row = terms_of(walk, source)
    is_next = distance == 0 and source.op_type != "ReduceMean"
    if is_next and not walk.is_frozen(terms) and not _feeds_softmax(node):
        terms, row = _row_of_scores(walk, source), ()
    mean = [forms.SIZE if node.op_type == "Div" else forms.INVERSE]
    found = numbers.explain(walk, 0, [terms], mean) if is_next else []
    if not found and source.op_type == "ReduceMean" and takes_squares(source):
        # Bessel's correction is the same few nodes, however small the count.
        found = numbers.explain(walk, 0, [terms], forms.BESSEL_FORMS[node.op_type])
    if not found and not is_everyday(numbers.array.item()):
        counts = [terms, *(terms * size for size in row)]
        for form, dim in numbers.explain(walk, 0, counts, forms.COUNT_FORMS if row else ()):
            count = walk.sample.at(dim)
            # A variance is a mean times n, and only then over n - 1.
            is_near = (distance == 0 or form.less) and dim == terms
            is_told = is_near and count >= SMALLEST_TELLING_SIZE
            found += [(form, dim)] if is_told or _is_rare(count - form.less, form) else []
    return {0: found[:1]} if found else {}


def as_share_of_count(walk: Walk, numbers: Numbers) -> Readings:
    """Any other number that scales a sum over a restored dim may have grown with that dim."""
    node, index, array = numbers.node, numbers.index, numbers.array
    if not numbers.is_factor or is_everyday(array.item()):
        return {}
    source, _ = _reduction_above(walk, node.inputs[1 - index])
    if source is None or source.op_type not in ("ReduceSum", "ReduceSumSquare"):
        return {}
    terms, mean = terms_of(walk, source)[0], forms.SIZE if node.op_type == "Div" else forms.INVERSE
    if not walk.is_frozen(terms) or not walk.is_resolved(terms) or walk.sample.is_unit(terms):
        return {}
    # The n - 1 differences of n steps are as often averaged over n, and no example tells the two.
    counts = (terms, *(it for it in walk.shared(_input_dims) if isinstance(it - terms, int)))
    factors = {it: abs(array.item()) / mean.at(walk.sample.at(it)) for it in counts}
    typed = [it for it, factor in factors.items() if is_short(factor, 2) or is_short(1 / factor, 3)]
    count = next(iter(typed), terms)
    return {0: [(mean.times(factors[count]), count)]}


def _reduction_above(walk: Walk, value: ir.Value | None) -> tuple[ir.Node | None, int]:
    for distance in range(_STEPS_FROM_A_SUM):
        node = producer_of(value)
        while node is not None and is_standard(node, *MOVING):
            node = producer_of(node.inputs[0])
        if node is None or not is_standard(node, *_SCALING):
            is_sum = is_standard(node, *_SUMS)
            return (node if is_sum else None), distance
        varying = [it for it in node.inputs if it is not None and not walk.is_constant(it)]
        value = varying[0] if len(varying) == 1 else None
    return None, 0


def terms_of(walk: Walk, source: ir.Node) -> tuple[Dim, Sequence[Dim]]:
    """How many terms each sum has, and the static dims by which a source may multiply that."""
    before, after = (walk.fact(v).shape or (1,) for v in (source.inputs[0], source.outputs[0]))
    others = [1, *(dim for dim in after if isinstance(dim, int))]
    if source.op_type == "MatMul":
        return before[-1], others
    if source.op_type == "Einsum":
        return dims.product(it for it in before if it not in after and walk.is_frozen(it)), others
    return dims.divide_exactly(dims.product(before), dims.product(after)) or 1, others


def _row_of_scores(walk: Walk, source: ir.Node) -> Dim:
    keys = (walk.fact(source.outputs[0]).shape or (1,))[-1]
    is_telling = source.op_type == "MatMul" and walk.sample.at(keys) >= SMALLEST_TELLING_SIZE
    return keys if is_telling else 1


def _feeds_softmax(node: ir.Node) -> bool:
    """Attention's scale has to do with the head size, which a short sequence may equal."""
    return leads_to(node, "Softmax", _SOFTMAX_DISTANCE)


def as_rare_number(walk: Walk, numbers: Numbers) -> Readings:
    """A side, a side less 1 or an area, where no one would choose such a number for itself."""
    context, array = walk.shared(context_of), numbers.array
    entries = [entry for entry, number in enumerate(array.flat) if not is_everyday(float(number))]
    if not context.image_dims or not entries or array.size > forms.MOST_SIDES:
        return {}
    seen, inputs = nearby_dims(walk, numbers.node), walk.shared(_input_dims)
    sizes = [dim for dim in (*seen, *inputs) if context.is_image(dim)]
    readings, has_untold_side = {}, not walk.sample.covers(*filter(context.is_image, inputs))
    for entry in entries:
        found = [
            (form, dim)
            for form, dim in numbers.explain(walk, entry, sizes)
            if form.less or dim in inputs or len(dims.symbols_of(dim)) > 1
            if _is_rare(walk.sample.at(dim) - form.less, form, is_listed=len(entries) > 1)
        ]
        is_other_side = has_untold_side or abs(float(array.flat[entry])) + 1 in seen
        if is_other_side and len(entries) > 1 and not found:
            continue  # the last cell of a side that is not being restored
        if not found or abs(float(array.flat[entry])) in seen:
            return {}
        readings[entry] = plainest(found)
    if array.size == 1 and _only_ranks_boxes(numbers.node):
        form = readings[0][0][0]
        sides = [dim for dim in inputs if context.is_image(dim)] if len(readings[0]) > 1 else []
        return {0: [(form, functools.reduce(dims.maximum, sides))]} if sides else readings
    return readings


def as_logarithm(walk: Walk, numbers: Numbers) -> Readings:
    """The logarithm of an input's dim that no one would choose, to all of a float's digits."""
    value, array = numbers.node.inputs[numbers.index], numbers.array
    is_exact = array.size == 1 and array.dtype.name in ("float32", "float64")
    is_exact = is_exact and value is not None and not walk.shared(contents_of).rounding(value)
    rare = (dim for dim in walk.shared(_input_dims) if _is_rare(walk.sample.at(dim), forms.SIZE))
    found = numbers.explain(walk, 0, rare, forms.LOGS) if is_exact else []
    return {0: found} if found else {}


def as_input_size(walk: Walk, numbers: Numbers) -> Readings:
    """Entries that equal an input's dim, or follow plainly from a dim, as they may do by chance."""
    sizes = [
        dim for dim in walk.shared(_input_dims) if walk.sample.at(dim) >= SMALLEST_TELLING_SIZE
    ]
    entries = range(numbers.array.size if numbers.array.size <= forms.MOST_SIDES else 0)
    found = {entry: numbers.explain(walk, entry, sizes, [forms.SIZE]) for entry in entries}
    if numbers.array.size == 1 and not found[0] and not is_everyday(numbers.array.item()):
        found[0] = _from_a_nearby_dim(walk, numbers, sizes)
    return {entry: pairs for entry, pairs in found.items() if pairs}


def is_usual(number: float, rounding: float = 0) -> bool:
    """Whether many models have the number, or its inverse."""
    near = (it for usual in _USUAL_NUMBERS for it in (usual, 1 / usual))
    return any(is_copy_of(abs(number), it, rounding) for it in near)


def _from_a_nearby_dim(
    walk: Walk, numbers: Numbers, sizes: Sequence[Dim]
) -> list[tuple[Form, Dim]]:
    """A number that a static dim gives as well, as a head's size does, is no sign."""
    nearby = dict.fromkeys(nearby_dims(walk, numbers.node))
    maps = [it for it in nearby if walk.sample.at(it) >= _SMALLEST_RARE_NUMBER]
    pairs = _pairs(sizes) + _pairs([it for it in maps if walk.is_frozen(it)])
    others = [*(a * b for a, b in pairs), *(a + b for a, b in pairs)]
    others += [a * a + b * b for a, b in pairs]
    others += [it for n in sizes for it in (n + 1, 2 * n - 1, 2 * n, n * n, n * (n + 1) // 2)]
    others += _terms_above(walk, numbers.node)
    found = numbers.explain(walk, 0, sizes, (*forms.STATIC_FORMS, *forms.LOGS))
    if is_usual(float(numbers.array.item())):
        found = found or numbers.explain(walk, 0, maps, (forms.SIZE, forms.INVERSE))
    else:
        found = found or numbers.explain(walk, 0, sizes, forms.FORMS)
        found = found or numbers.explain(walk, 0, [*maps, *others], forms.GROWTHS)
        is_sequence = walk.shared(context_of).is_sequence
        gaps = (it for a, b in pairs if is_sequence(a) and is_sequence(b) for it in (a - b, b - a))
        small = (it for it in (*nearby, *gaps) if walk.sample.at(it) >= SMALLEST_TELLING_SIZE)
        found = found or numbers.explain(walk, 0, small, (forms.SIZE, forms.INVERSE))
    if not found:
        return []
    number, rounding = float(numbers.array.item()), precision(numbers.array)
    statics = (size for it in nearby if isinstance(it, int) for size in (it, math.isqrt(it)))
    is_static = any(form_of(number, it, rounding, forms.STATIC_FORMS) for it in statics)
    # A detector scales its cells by their stride, and hardly anything by the root of a side.
    form, side = found[0]
    cells = (it for it in nearby if dims.symbols_of(it) == dims.symbols_of(side))
    is_stride = walk.shared(context_of).is_image(side) and form is forms.ROOTS[0]
    is_stride = is_stride and any(walk.sample.at(it) == number for it in cells)
    return [] if is_static or is_stride else [it for it in found if it[0] is found[0][0]]


def _pairs(sizes: Sequence[Dim]) -> list[tuple[Dim, Dim]]:
    """Each two that follow different input dims."""
    pairs = itertools.combinations(dict.fromkeys(sizes), 2)
    return [(a, b) for a, b in pairs if not dims.symbols_of(a) & dims.symbols_of(b)]


def _terms_above(walk: Walk, node: ir.Node) -> list[Dim]:
    """How many entries each reduction before a node takes, such as `channels*height*width`."""
    sources = (it.producer() for it in itertools.islice(upstream_values(node), NEARBY_VALUES))
    sums = (it for it in sources if it and not it.domain and it.op_type.startswith("Reduce"))
    return [terms_of(walk, it)[0] for it in sums]


def nearby_dims(walk: Walk, node: ir.Node) -> list[Dim]:
    """The dims of the values before a node, nearest first."""
    nearby = itertools.islice(upstream_values(node), NEARBY_VALUES)
    computed = (it for it in nearby if not walk.is_constant(it))  # a folded one has the sample's
    return [dim for shape in walk.shapes(computed) for dim in shape[::-1]]


def frozen_sizes_near(walk: Walk, node: ir.Node) -> set[int]:
    """What the frozen dims before a node were at the sample, and the areas of its maps."""
    shapes = walk.shapes(itertools.islice(upstream_values(node), NEARBY_VALUES))
    rows = [[it for it in shape if not isinstance(it, int)] for shape in shapes]
    sizes = {*walk.shared(_input_dims), *map(dims.product, rows), *itertools.chain(*rows)}
    return {walk.sample.at(it) for it in sizes if walk.is_frozen(it) and walk.sample.covers(it)}


def is_rare_count(count: int) -> bool:
    """Whether hardly anyone would choose this whole number for itself."""
    return _is_rare(count, forms.SIZE)


def plainest(found: Sequence[tuple[Form, Dim]]) -> list[tuple[Form, Dim]]:
    """The readings with the plainest form, one for each side: 6 is a side before half of one."""
    form = min((form for form, _ in found), key=forms.FORMS.index)
    by_side: dict[frozenset[str], Dim] = {}
    for dim in (dim for own, dim in found if own is form):
        by_side.setdefault(dims.symbols_of(dim), dim)
    return [(form, dim) for dim in by_side.values()]


def _input_dims(walk: Walk) -> list[Dim]:
    shapes = (walk.fact(value).shape or () for value in walk.model.graph.inputs)
    found = dict.fromkeys(dim for shape in shapes for dim in shape[::-1])
    return [dim for dim in found if not isinstance(dim, int)]


def _is_rare(count: int, form: Form, is_listed: bool = False) -> bool:
    """A list such as [64, 64, 64, 64] is telling even if its number alone is not."""
    is_binary = count & (count - 1) == 0 and count <= 1024
    is_decimal = count <= 100 and count % 5 == 0
    is_round = is_binary or is_decimal or count in (127, 255, 1000)
    is_root = form in forms.ROOTS
    return (
        count >= _SMALLEST_RARE_NUMBER
        and not is_root
        and (not is_round or (is_listed and not form.less))
    )


def _only_ranks_boxes(node: ir.Node) -> bool:
    """Boxes are scaled for suppression so that all lie within 1: by the longer side."""
    frontier = {node}
    for _ in range(NEARBY_VALUES):
        if any(value.is_graph_output() for user in frontier for value in user.outputs):
            return False
        users = {user for source in frontier for user in source.successors()}
        frontier = {user for user in users if not is_standard(user, "NonMaxSuppression", "Shape")}
        if not frontier:
            return True
    return False
