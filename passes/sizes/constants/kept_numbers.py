"""Coordinates and outputs that a size may have gone into, and that nothing can rebuild.

Each stays, with that source as a rival.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    constant_tensor,
    is_standard,
    optional_input,
    reads_data,
    upstream_values,
)
from onnx_mend.passes.rules.contents import NUMBER_BY_CHANCE, OTHER_FUNCTION
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import quantises
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.constants.leftovers import shows_a_size
from onnx_mend.passes.sizes.constants.lists import is_filled_with_a_size, lists_a_size
from onnx_mend.passes.sizes.constants.number_signs import frozen_sizes_near
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.parameters import is_learned
from onnx_mend.passes.sizes.operand_roles import COMPARISONS
from onnx_mend.passes.sizes.slots import holds_data
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_OUTPUT

_OTHER_FUNCTION = Doubt(OTHER_FUNCTION)
_BOUNDING = ("Clip", "Equal", "Max", "Min", *COMPARISONS)
_SELECTING = {"Gather": 1, "GatherElements": 1, "GatherND": 1, "Where": 0}
"""The input that says which of the numbers act."""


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
    slot = replace(slot, may_be_idle=may_be_idle(walk, node))
    walk.decide.keep(slot, NUMBER_BY_CHANCE, *filter(None, [doubt]))


def may_be_idle(walk: Walk, node: ir.Node) -> bool:
    """Whether its number acts only on data that gets that far, so that a run need not show it."""
    result = walk.fact(node.outputs[0])
    if is_standard(node, "Expand"):  # over as many cells as the data selects
        return not all(map(walk.is_resolved, result.shape or ()))
    if is_standard(node, *_SELECTING):
        selector = optional_input(node, _SELECTING[node.op_type])
    else:
        selector = node.outputs[0] if is_standard(node, *_BOUNDING) else None
    return selector is not None and result.elements is None and reads_data(selector)


def constant_operands(walk: Walk, node: ir.Node) -> dict[int, ir.Value]:
    """By index. Sizes, positions and axes are left out, as they have sites of their own."""
    return {
        index: value
        for index, value in enumerate(node.inputs)
        if value is not None and walk.is_constant(value) and holds_data(node, index, walk.opset)
    }


def decide_layer_operands(walk: Walk, node: ir.Node) -> None:
    """A weight or a table that nobody learned may be filled with a size, such as `1/n`."""
    if quantises(node) or all(map(walk.is_constant, node.outputs)):
        return
    for index, value in constant_operands(walk, node).items():
        if is_filled_with_a_size(walk, node, value):
            keep_in_doubt(walk, node, f"input {index}", "a constant")


def decide_computed_operands(walk: Walk, node: ir.Node) -> None:
    """A constant that keeps its shape may still be computed from a size."""
    if walk.is_constant(node.outputs[0]):
        return
    for index, value in constant_operands(walk, node).items():
        if _nodes_hold_a_size(walk, node, value) or lists_a_size(walk, node, value):
            keep_in_doubt(walk, node, f"input {index}", "a constant")


def _nodes_hold_a_size(walk: Walk, node: ir.Node, value: ir.Value) -> bool:
    dtype = walk.fact(value).dtype
    if constant_tensor(value) is not None or dtype is None or not dtype.is_floating_point():
        return False
    return shows_a_size(walk, value, frozen_sizes_near(walk, node))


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


def decide_outputs(walk: Walk) -> None:
    """A model has little reason to return a constant, unless that is a size or made from one."""
    graph = walk.model.graph
    rebuilt = {it.slot.subject for it in walk.plan.decisions if it.is_change}
    for value in graph.outputs:
        node = value.producer() or next(reversed(graph), None)
        if node is None or not walk.is_constant(value) or value in rebuilt:
            continue
        if is_learned(value) and not _shows_the_sample(walk, node, value):
            continue
        array = walk.shared(contents_of).of(value)
        if array is None or array.size > 1 or (array.size and array.item() not in (0, 1)):
            keep_in_doubt(walk, node, f"output {value.name}", "a constant")


def _shows_the_sample(walk: Walk, node: ir.Node, output: ir.Value) -> bool:
    """A buffer has a parameter's name, though it may cache the anchors or biases of one size."""
    shapes = walk.shapes(it for it in walk.facts if not walk.is_constant(it))
    lengths = (it for shape in shapes for it in shape if walk.is_frozen(it))
    sizes = frozen_sizes_near(walk, node)
    reached = sizes | {walk.sample.at(it) for it in lengths if walk.sample.covers(it)}
    axes = (it for it in walk.fact(output).static_shape or () if it >= SMALLEST_TELLING_OUTPUT)
    return not reached.isdisjoint(axes) or shows_a_size(walk, output, sizes)
