"""Sizes that no equation shows, because they went into a number and not into a shape."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, standard_nodes
from onnx_mend.passes.rules.contents import FIXED_NUMBER, LONGER_SIDE, RESIZE_RATIO, SHORTER_SIDE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import uses_of
from onnx_mend.passes.sizes.constants import number_signs
from onnx_mend.passes.sizes.constants.attributes import decide_attributes
from onnx_mend.passes.sizes.constants.choosing import choose, input_of
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.constants.differing_numbers import with_second_exports
from onnx_mend.passes.sizes.constants.grid_numbers import in_grids
from onnx_mend.passes.sizes.constants.index_numbers import (
    as_row_length,
    in_flat_index,
    in_wrapped_index,
)
from onnx_mend.passes.sizes.constants.kept_numbers import (
    constant_operands,
    decide_computed_operands,
    decide_coordinates,
    decide_layer_operands,
    decide_outputs,
    keep_in_doubt,
    may_be_idle,
)
from onnx_mend.passes.sizes.constants.lanes import MOST_NUMBERS
from onnx_mend.passes.sizes.constants.number_signs import Numbers, Readings
from onnx_mend.passes.sizes.constants.odd_numbers import (
    is_share_of_positions,
    is_unfamiliar,
    may_be_computed,
    ratios_of_resizes,
)
from onnx_mend.passes.sizes.constants.traced_arithmetic import may_be_a_folded_size
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.numbers import Form, with_sizes
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant, doubted
from onnx_mend.passes.sizes.generators.terms import Array, Constant
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.operand_roles import COMPARISONS, PRODUCTS
from onnx_mend.passes.sizes.slots import holds_data

_ARITHMETIC = (
    *("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Clip", "Sum", *PRODUCTS),
    *(*COMPARISONS, "Equal", "Where", "Pow", "Mean", "BitwiseAnd"),
)
_MOST_AXES = 8
_JOINING = ("Concat", "Expand", "Loop", "OneHot", "Pad", "Scan", "ScatterElements", "ScatterND")


def restore_numbers(walk: Walk) -> None:
    """Looks at each small constant in arithmetic, once the walk has found every shape."""
    if not walk.problem.frozen and (walk.problem.has_zero_sizes or not walk.problem.sample):
        return
    nodes = list(walk.problem.live)
    rebuilt = {(it.slot.node, it.slot.subject) for it in walk.plan.decisions if it.is_change}
    uses = [
        numbers
        for node in nodes
        for numbers in _numbers_of(walk, node)
        if (node, node.inputs[numbers.index]) not in rebuilt
    ]
    # Where `int(height)` went into one literal of a dynamic export, it may be in its numbers too.
    with walk.with_traced_dims_frozen():
        _decide_all(walk, nodes, uses)


def _decide_all(walk: Walk, nodes: Sequence[ir.Node], uses: Sequence[Numbers]) -> None:
    coordinates = in_grids(walk, nodes, uses)
    for numbers in uses:
        if numbers.is_traced and numbers not in coordinates:
            _keep_in_doubt(walk, numbers)
        elif numbers in coordinates or not walk.is_constant(numbers.node.outputs[0]):
            _decide(walk, numbers, coordinates.get(numbers, {}))
        elif is_share_of_positions(walk, numbers):
            _keep_in_doubt(walk, numbers)
    edited = {edit.node for edit in walk.plan.edits}
    kept = [node for node in nodes if node not in edited]
    decide_coordinates(walk, kept, {it.node for it, readings in coordinates.items() if readings})
    decide_attributes(walk, kept)
    for node in kept:
        if _is_arithmetic(walk, node):
            decide_computed_operands(walk, node)
        elif not is_standard(node, *_ARITHMETIC, *_JOINING):
            decide_layer_operands(walk, node)
    decide_outputs(walk)


def _is_arithmetic(walk: Walk, node: ir.Node) -> bool:
    """Whether it computes with its constants, or joins them to its data."""
    return is_standard(node, *_ARITHMETIC, *_JOINING) and not any(
        idiom.explains_numbers(walk, node) for idiom in idioms_of(walk)
    )


def _numbers_of(walk: Walk, node: ir.Node) -> Iterator[Numbers]:
    if not _is_arithmetic(walk, node):
        return
    # A shape has a few entries. A longer list of known integers is one of positions.
    listed = [walk.fact(value).elements for value in node.inputs if value is not None]
    is_shape_arithmetic = all(it is not None and len(it) <= _MOST_AXES for it in listed)
    if node.op_type in _JOINING:
        result = node.outputs[0]
        is_index = not all(holds_data(*use, walk.opset) for use in uses_of(result))
        is_shape_arithmetic &= walk.fact(result).elements is not None
        if is_shape_arithmetic or (is_index and node.op_type == "Expand"):
            return
    for index, value in constant_operands(walk, node).items():
        shape = walk.fact(value).static_shape
        if shape is None or not 0 < math.prod(shape) <= MOST_NUMBERS:
            continue
        is_traced = node.op_type in _ARITHMETIC and may_be_a_folded_size(walk, node, index)
        array = walk.shared(contents_of).of(value) if is_traced or not is_shape_arithmetic else None
        if array is not None and array.dtype.kind not in "bOSUc":
            yield Numbers(node, index, array, is_traced)


def _decide(walk: Walk, numbers: Numbers, in_grid: Readings) -> None:
    counts = number_signs.as_count(walk, numbers)
    addresses = in_grid or in_wrapped_index(walk, numbers) or as_row_length(walk, numbers)
    signs = counts or addresses or in_flat_index(walk, numbers)
    signs = signs or number_signs.as_rare_number(walk, numbers)
    signs = signs or number_signs.as_logarithm(walk, numbers)
    readings = signs or number_signs.as_input_size(walk, numbers)
    readings = readings or number_signs.as_share_of_count(walk, numbers)
    readings, differs = with_second_exports(walk, numbers, readings)
    node, index, literal = numbers.node, numbers.index, Constant(numbers.array)
    if not readings:
        if may_be_computed(walk, numbers):
            _keep_in_doubt(walk, numbers)
        elif ratios := ratios_of_resizes(walk, numbers):
            keep_in_doubt(walk, node, f"input {index}", literal, doubt=Doubt(RESIZE_RATIO, ratios))
        elif is_unfamiliar(walk, numbers):
            keep_in_doubt(walk, node, f"input {index}", literal, doubt=None)
        return
    computed = _computed(numbers.array, readings, Kind.COUNT if counts else Kind.SIZE)
    if addresses and not counts:  # with a fixed number, they would miss an axis of another size
        computed = [replace(it, refuted=(FIXED_NUMBER,)) for it in computed]
    if not counts and not addresses and computed[1:] and _is_lone(walk, numbers):
        computed[1:] = (_or_by_length(it, readings[0]) for it in computed[1:])
    elif not counts and not addresses and (doubts := _or_an_extreme(walk, numbers, readings)):
        computed = [replace(it, doubts=(*it.doubts, *doubts)) for it in computed]
    kept = [Program(literal, Kind.UNCHANGED)]
    programs = [*computed, *doubted(kept)] if signs or differs else [*kept, *doubted(computed)]
    sizes = [dim for found in readings.values() for _, dim in found]
    slot = Slot(
        node, "baked-count", "divisor" if counts else f"input {index}", literal, depends_on=sizes
    )
    slot = replace(slot, may_be_idle=may_be_idle(walk, node))
    choose(walk, slot, programs, input_of(node, index))


def _is_lone(walk: Walk, numbers: Numbers) -> bool:
    """A model that scales by one side of a square scales by the other too, in another place."""
    nodes = (it for it in standard_nodes(walk.model.graph, _ARITHMETIC) if it is not numbers.node)
    others = (walk.fact(value).floats for node in nodes for value in node.inputs)
    return numbers.array.size == 1 and (numbers.array.item(),) not in others


def _or_an_extreme(walk: Walk, numbers: Numbers, readings: Readings) -> list[Doubt]:
    """A number that is one of two sides, or lengths, may be whichever is the longer or shorter."""
    own, context = readings.get(0, [(None, 0)])[0][1], walk.shared(context_of)
    sides = [it for it in context.input_dims if it not in context.batches and context.at(it) > 1]
    others = [it for it in sides if it != own and context.is_image(it) == context.is_image(own)]
    if numbers.array.size > 1 or own not in sides or len(others) != 1:
        return []
    other, (form, _) = others[0], readings[0][0]
    operands = (it for node in standard_nodes(walk.model.graph, _ARITHMETIC) for it in node.inputs)
    known = (it for fact in map(walk.fact, operands) for it in fact.floats or fact.ints or ())
    if any(math.isclose(abs(it), form.at(context.at(other)), rel_tol=1e-3) for it in known):
        return []  # each side has a number of its own
    longer, shorter = _extremes(own, other)
    return [longer if context.at(own) > context.at(other) else shorter]


def _or_by_length(program: Program, found: Sequence[tuple[Form, Dim]]) -> Program:
    """A wide example does not tell the width from the longer side."""
    sides = (found[0][1], found[-1][1])
    own, other = sides if program.reading == Variant.WIDTH_FIRST else sides[::-1]
    return replace(program, doubts=_extremes(own, other))


def _extremes(own: Dim, other: Dim) -> tuple[Doubt, Doubt]:
    longer, shorter = (Limit(other, "<=", own),), (Limit(own, "<=", other),)
    return Doubt(LONGER_SIDE, longer), Doubt(SHORTER_SIDE, shorter)


def _keep_in_doubt(walk: Walk, numbers: Numbers) -> None:
    keep_in_doubt(walk, numbers.node, f"input {numbers.index}", Constant(numbers.array))


def _computed(array: Array, readings: Readings, kind: Kind) -> list[Program]:
    """Where an entry can be of several dims, only equal ones are served without a choice."""
    pairs = [pair for found in readings.values() for pair in found]
    ties = (Limit(found[0][1], "==", dim) for found in readings.values() for _, dim in found[1:])
    # Sources differ on a single cell, if they do not divide by 0 there.
    steps = tuple(dict.fromkeys(Limit(dim, ">=", 2) for form, dim in pairs if form.less))
    likeliest = with_sizes(array, {index: found[0] for index, found in readings.items()})
    best = Program(likeliest, kind, limits=(*steps, *dict.fromkeys(ties)))
    rivals = []
    for reading, picks in ((Variant.WIDTH_FIRST, (0, -1)), (Variant.HEIGHT_FIRST, (-1, 0))):
        chosen = {index: found[picks[index % 2]] for index, found in readings.items()}
        rivals.append(replace(best, term=with_sizes(array, chosen), reading=reading, limits=steps))
    return [best, *doubted(rivals)] if len(pairs) > len(readings) else [best]
