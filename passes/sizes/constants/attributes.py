"""Numbers inside an operator that a size may have gone into. Each stays, with that as a rival."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard, optional_input
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.constants.kept_numbers import keep_in_doubt
from onnx_mend.passes.sizes.constants.known_numbers import is_familiar, is_odd
from onnx_mend.passes.sizes.constants.number_signs import (
    frozen_sizes_near,
    is_rare_count,
    nearby_dims,
)
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.parameters import is_learned
from onnx_mend.passes.sizes.generators.numbers import GROWTHS, LEAST_ROUNDING, form_of, is_copy_of
from onnx_mend.passes.sizes.thresholds import LARGEST_EPSILON, SMALLEST_TELLING_SIZE

_QUANTISED_ARITHMETIC = ("QLinearAdd", "QLinearMul")
_SCALED_PRODUCTS = ("FusedGemm", "FusedMatMul", "Gemm")
_FOR_TRAINING = ("momentum", "ratio", "seed")
_HEAD_COUNTS = ("num_heads", "q_num_heads")


def decide_attributes(walk: Walk, nodes: Sequence[ir.Node]) -> None:
    """A fill, a slope, attention's scale, or a number that became part of a larger operator."""
    for node in nodes:
        if node in walk.malformed or all(map(walk.is_constant, node.outputs)):
            continue
        fused, written = dict(_fused_numbers(walk, node)), dict(_written_numbers(node))
        near = frozen_sizes_near(walk, node) if fused or written else ()
        sizes = [it for it in near if it >= SMALLEST_TELLING_SIZE]
        for place, number in (written | fused).items():
            may_follow = _factor_may_follow if place in fused else _may_follow
            if may_follow(walk, node, abs(number), sizes) or _is_count(node, abs(number), sizes):
                keep_in_doubt(walk, node, place, number)


def _written_numbers(node: ir.Node) -> Iterator[tuple[str, float]]:
    for name, given in node.attributes.items():
        if given.is_ref() or name in _FOR_TRAINING:
            continue
        if name == "value" and is_standard(node, "ConstantOfShape"):
            yield name, float(given.as_tensor().numpy().flat[0])
        elif given.type == ir.AttributeType.FLOAT:
            yield name, given.as_float()


def _is_count(node: ir.Node, number: float, sizes: Collection[int]) -> bool:
    """Whether it is a size, or one over a size that nobody would choose for itself."""
    if is_standard(node, "ConstantOfShape"):
        return number in sizes
    rare = filter(is_rare_count, sizes)
    return any(math.isclose(number, it, rel_tol=1e-6) for n in rare for it in (n, 1 / n))


def _counts_the_terms(walk: Walk, node: ir.Node, number: float) -> bool:
    """Whether a product is scaled by the length that it sums over, as a mean is."""
    shape = walk.fact(node.inputs[0]).shape or ()
    if node.op_type not in _SCALED_PRODUCTS or len(shape) < 2:
        return False
    terms = shape[-2 if node.attributes.get_int("transA", 0) else -1]
    if not walk.is_frozen(terms) or not walk.sample.covers(terms) or number == 1:
        return False
    return form_of(number, walk.sample.at(terms), LEAST_ROUNDING, GROWTHS) is not None


def _factor_may_follow(walk: Walk, node: ir.Node, number: float, sizes: Collection[int]) -> bool:
    """Of a fused number. Nothing is scaled by an epsilon, so a tiny one is not familiar here."""
    is_tiny = 0 < number < LARGEST_EPSILON
    is_unexplained = bool(sizes) and (is_tiny or not is_familiar(walk, node, number))
    return is_unexplained or _counts_the_terms(walk, node, number)


def _may_follow(walk: Walk, node: ir.Node, number: float, sizes: Collection[int]) -> bool:
    """Whether only a size explains it, or nothing does."""
    if not sizes or is_familiar(walk, node, number) or _is_scale_of_a_head(walk, node, number):
        return False
    return is_odd(walk, node, number, LEAST_ROUNDING) or any(
        form_of(number, size, LEAST_ROUNDING, GROWTHS) for size in sizes
    )


def _is_scale_of_a_head(walk: Walk, node: ir.Node, number: float) -> bool:
    """A fused attention splits its own heads, so no value has their size."""
    head = max(round(number**-2), 1)
    widths = (it for it in nearby_dims(walk, node) if isinstance(it, int))
    has_heads = any(name in node.attributes for name in _HEAD_COUNTS)
    return has_heads and is_copy_of(number, head**-0.5) and any(it % head == 0 for it in widths)


def _fused_numbers(walk: Walk, node: ir.Node) -> Iterator[tuple[str, float]]:
    """What was a Mul or an Add of its own, before an optimiser or a quantiser came."""
    alpha = node.attributes.get("alpha") if node.op_type in _SCALED_PRODUCTS else None
    if alpha is not None and alpha.type == ir.AttributeType.FLOAT and not alpha.is_ref():
        yield "alpha", alpha.as_float()
    for index in (0, 3) if node.op_type in _QUANTISED_ARITHMETIC else ():
        value = optional_input(node, index)
        is_one = value is not None and math.prod(walk.fact(value).static_shape or (1,)) == 1
        if value is not None and is_one and walk.is_constant(value) and not is_learned(value):
            operands = (optional_input(node, index + at) for at in range(3))
            level, step, zero = (walk.shared(contents_of).of(it) if it else None for it in operands)
            if level is not None and step is not None and level.size == step.size == 1:
                offset = 0 if zero is None else zero.item()
                yield f"input {index}", float(np.float32((level.item() - offset) * step.item()))
