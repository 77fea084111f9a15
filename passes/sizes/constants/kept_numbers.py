"""Coordinates, attributes and outputs that a size may have gone into, and that nothing can rebuild.

Each stays, with that source as a rival.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    constant_tensor,
    is_standard,
    optional_input,
    upstream_values,
)
from onnx_mend.passes.rules.contents import NUMBER_BY_CHANCE, OTHER_FUNCTION
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.constants.leftovers import shows_a_size
from onnx_mend.passes.sizes.constants.number_signs import frozen_sizes_near, is_rare_count
from onnx_mend.passes.sizes.constants.odd_numbers import is_familiar, is_learned
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.operand_roles import COMPARISONS
from onnx_mend.passes.sizes.thresholds import LARGEST_EPSILON, SMALLEST_TELLING_SIZE

_TOLERANCE = 1e-6
_QUANTISED_ARITHMETIC = ("QLinearAdd", "QLinearMul")
_SCALED_PRODUCTS = ("FusedGemm", "FusedMatMul", "Gemm")
_OTHER_FUNCTION = Doubt(OTHER_FUNCTION)


def keep_in_doubt(
    walk: Walk,
    node: ir.Node,
    place: str,
    literal: object,
    sizes: Sequence[Dim] = (),
    doubt: Doubt | None = _OTHER_FUNCTION,
) -> None:
    """With no `sizes`, it may depend on any dim that was not 1."""
    seen = [dims.symbol(name) for name, size in walk.problem.sample.items() if size > 1]
    slot = Slot(node, "baked-count", place, literal, depends_on=sizes or seen)
    slot = replace(slot, may_be_idle=is_bound(walk, node))
    walk.decide.pick(slot, [Candidate(None, NUMBER_BY_CHANCE, doubts=(doubt,) if doubt else ())])


def is_bound(walk: Walk, node: ir.Node) -> bool:
    """Whether its number acts only on data that gets that far, so that a run need not show it."""
    is_on_data = walk.fact(node.outputs[0]).elements is None and not _is_of_sizes(walk, node)
    return is_on_data and is_standard(node, "Clip", "Max", "Min", *COMPARISONS)


def _is_of_sizes(walk: Walk, node: ir.Node) -> bool:
    """Whether it is computed from positions, and from no entry of an input."""
    pending, seen = [node], {node}
    while pending:
        for value in filter(None, pending.pop().inputs):
            source = value.producer()
            if value.is_graph_input():
                return False
            if source and source not in seen and not is_standard(source, "Shape", "Size"):
                seen.add(source)
                pending.append(source)
    return True


def decide_computed_operands(walk: Walk, nodes: Sequence[ir.Node]) -> None:
    """A constant that keeps its shape may still be computed from a size."""
    for node in (it for it in nodes if not walk.is_constant(it.outputs[0])):
        for index, value in enumerate(node.inputs):
            if value is None or constant_tensor(value) is not None or not walk.is_constant(value):
                continue
            dtype = walk.fact(value).dtype
            is_real = dtype is not None and dtype.is_floating_point()
            if is_real and shows_a_size(walk, value, frozen_sizes_near(walk, node)):
                keep_in_doubt(walk, node, f"input {index}", "a constant")


def decide_coordinates(walk: Walk, nodes: Sequence[ir.Node], restored: Collection[ir.Node]) -> None:
    """`restored` are the nodes at which a number was found to normalise a grid by its map."""
    for node in nodes:
        if not is_standard(node, "GridSample", "RoiAlign", "MaxRoiPool"):
            continue
        sides, places = (walk.fact(node.inputs[0]).shape or ())[2:], optional_input(node, 1)
        if places is None or not walk.is_frozen(*sides) or not _is_folded(walk, places):
            continue
        above = (value.producer() for value in upstream_values(node) if walk.is_constant(value))
        if any(it in restored for it in above):
            continue
        if restored and node.op_type == "GridSample":  # the model's other grids were normalised
            message = f"the grid {places.name!r} was folded with the size of its map in it"
            walk.plan.refuse(node, "content-lost", message, *sides)
        else:
            keep_in_doubt(walk, node, "input 1", "fixed coordinates", sides)


def _is_folded(walk: Walk, places: ir.Value) -> bool:
    """Only a flip is the same for every size: a scale of 0.5 may be 16 pixels of 32."""
    maker = places.producer()
    if maker is None or not is_standard(maker, "AffineGrid") or maker.inputs[0] is None:
        return walk.is_constant(places)
    theta = walk.shared(contents_of).of(maker.inputs[0])
    return theta is not None and bool((abs(theta) != np.eye(*theta.shape[-2:])).any())


def decide_attributes(walk: Walk, nodes: Sequence[ir.Node]) -> None:
    """A fill that equals a size, or a number that is part of a larger operator."""
    for node in nodes:
        is_open = node not in walk.malformed and not all(map(walk.is_constant, node.outputs))
        for name, number, count in _counts_in_attributes(node) if is_open else ():
            if count in frozen_sizes_near(walk, node):
                keep_in_doubt(walk, node, name, number)
        for place, number in _fused_numbers(walk, node) if is_open else ():
            sizes = frozen_sizes_near(walk, node)
            is_telling = max(sizes, default=0) >= SMALLEST_TELLING_SIZE
            is_tiny = 0 < abs(number) < LARGEST_EPSILON  # nothing is scaled by an epsilon
            if is_telling and (is_tiny or not is_familiar(walk, node, abs(number))):
                keep_in_doubt(walk, node, place, number)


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


def decide_outputs(walk: Walk) -> None:
    """A model has little reason to return a constant, unless that is a size or made from one."""
    graph = walk.model.graph
    rebuilt = {it.slot.subject for it in walk.plan.decisions if it.is_change}
    for value in graph.outputs:
        node = value.producer() or next(reversed(graph), None)
        if node is None or not walk.is_constant(value) or value in rebuilt or is_learned(value):
            continue
        array = walk.shared(contents_of).of(value)
        if array is None or array.size > 1 or (array.size and array.item() not in (0, 1)):
            keep_in_doubt(walk, node, f"output {value.name}", "a constant")


def _counts_in_attributes(node: ir.Node) -> Iterator[tuple[str, float, int]]:
    for name, given in node.attributes.items():
        is_fill = name == "value" and is_standard(node, "ConstantOfShape")
        if given.is_ref() or not (is_fill or given.type == ir.AttributeType.FLOAT):
            continue
        number = float(given.as_tensor().numpy().flat[0]) if is_fill else given.as_float()
        whole = abs(number) if is_fill or abs(number) >= 1 else 1 / (abs(number) or math.inf)
        count = round(whole) if math.isfinite(whole) else 0
        is_telling = count >= SMALLEST_TELLING_SIZE if is_fill else is_rare_count(count)
        if is_telling and math.isclose(whole, count, rel_tol=_TOLERANCE):
            yield name, number, count
