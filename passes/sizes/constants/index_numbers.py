"""Sizes in the arithmetic on an index: the length of a row, or of an axis that is wrapped."""

from __future__ import annotations

import itertools

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.passes.sizes.analyses.precision import producer_of, readers_of, uses_of
from onnx_mend.passes.sizes.constants.number_signs import MOVING, NEARBY_VALUES, Numbers, Readings
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators import numbers as forms
from onnx_mend.passes.sizes.generators.numbers import is_everyday
from onnx_mend.passes.sizes.origins import layout

_STEPS_TO_A_GATHER = 4


def as_row_length(walk: Walk, numbers: Numbers) -> Readings:
    """`arange(rows) * n` gives the start of each row in a tensor that was flattened."""
    node = numbers.node
    if not numbers.is_factor or node.op_type != "Mul" or numbers.array.dtype.kind != "i":
        return {}
    source = producer_of(node.inputs[1 - numbers.index])
    while source is not None and is_standard(source, *MOVING):
        source = producer_of(source.inputs[0])
    if source is None or not is_standard(source, "Range"):
        return {}
    rows, frontier = walk.fact(source.outputs[0]).shape, [node]
    for _ in range(_STEPS_TO_A_GATHER):
        uses = [use for it in frontier for use in uses_of(it.outputs[0])]
        for gather in (user for user, index in uses if index == 1 and is_standard(user, "Gather")):
            shape = walk.fact(gather.inputs[0]).shape or (1,)
            length = shape[gather.attributes.get_int("axis", 0) % len(shape)]
            factors = layout.factors_of(walk.equations.origins.recall(length))
            if factors[:1] == rows:
                found = numbers.explain(walk, 0, [dims.product(factors[1:])], [forms.SIZE])
                return {0: found} if found else {}
        frontier = [user for user, _ in uses if is_standard(user, "Add", *MOVING)]
    return {}


def in_flat_index(walk: Walk, numbers: Numbers) -> Readings:
    """`index // width` and `index % width`, for the index of a flattened map's peak."""
    is_one = numbers.array.size == 1 and not is_everyday(numbers.array.item())
    if not is_one or not is_standard(numbers.node, "Div", "Mod", "Mul"):
        return {}
    nearby = itertools.islice(upstream_values(numbers.node), NEARBY_VALUES)
    for value in nearby:
        source = value.producer()
        if source is None or not is_standard(source, "ArgMax", "ArgMin", "TopK"):
            if is_standard(source, "Conv", "Gemm", "MatMul"):
                break
        elif value is source.outputs[-1]:
            shape = walk.fact(source.inputs[0]).shape or (1,)
            axis = source.attributes.get_int("axis", -1 if source.op_type == "TopK" else 0)
            factors = layout.factors_of(shape[axis % len(shape)])
            rows = [dims.product(factors[place:]) for place in range(1, len(factors))]
            if _divides_a_quotient(numbers, source):
                rows = list(factors[:-1])
            found = numbers.explain(walk, 0, rows, (forms.SIZE, forms.INVERSE))
            return {0: found[:1]} if found and numbers.array.item() not in rows else {}
    return {}


def _divides_a_quotient(numbers: Numbers, peak: ir.Node) -> bool:
    """`index // width` is a row, and is normalised by the height."""
    node, is_fraction = numbers.node, abs(numbers.array.item()) < 1
    if node.op_type != ("Mul" if is_fraction else "Div"):
        return False
    above = producer_of(node.inputs[1 - numbers.index])
    while above is not None and above is not peak and not is_standard(above, "Div", "Mod"):
        above = producer_of(above.inputs[0]) if above.inputs else None
    return is_standard(above, "Div")


def in_wrapped_index(walk: Walk, numbers: Numbers) -> Readings:
    """`where(i < 0, i + n, i)` counts an index from the end of an axis, as JAX does for each."""
    node = numbers.node
    if not is_standard(node, "Add") or numbers.array.size != 1 or numbers.array.dtype.kind != "i":
        return {}
    index, users = node.inputs[1 - numbers.index], readers_of(node)
    is_choice = len(users) == 1 and is_standard(users[0], "Where") and users[0].inputs[2] is index
    test = producer_of(users[0].inputs[0]) if is_choice else None
    if test is None or not is_standard(test, "Less") or walk.fact(test.inputs[1]).ints != (0,):
        return {}
    # Only one axis of the whole model may have had that length, or a table's may be meant.
    lengths = dict.fromkeys(it for shape in walk.shapes(walk.facts) for it in shape)
    found = numbers.explain(walk, 0, lengths, [forms.SIZE])
    return {0: found} if len(found) == 1 and numbers.array.item() not in lengths else {}
