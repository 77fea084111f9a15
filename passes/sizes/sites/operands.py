"""Fits a node's operands to each other: folded tensors stretch, and dropped Expands come back."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, upstream_values
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import producer_of
from onnx_mend.passes.sizes.constants.axes import may_be_cut
from onnx_mend.passes.sizes.constants.choosing import input_of
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.constants.folded import open_constant
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.plan import Conflict
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.arrangement import repeated
from onnx_mend.passes.sizes.generators.content import is_uniform
from onnx_mend.passes.sizes.generators.nodes import Existing
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE, PRODUCTS, data_axes
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.upstream import is_batch

_MAX_DEPTH = 12
_LONGEST_SHAPE = 5
_REPEATS = ("Expand", "Tile")


@dataclass(frozen=True)
class _Adjustment:
    """Another dim for one axis of one operand."""

    index: int
    axis: int
    dim: Dim


def fit_operands(
    walk: Walk, op: Operation, require: Callable[[Sequence[Fact]], None] = lambda _: None
) -> Sequence[Fact]:
    """Applies the node's shape rule, after making its operands dynamic where they must be.

    `require` states what the node needs of its operands beyond what the rule does.
    """
    node = op.node
    if not walk.problem.sample:
        return walk.apply_rule(node, op.inputs)

    def apply(inputs: Sequence[Fact]) -> Sequence[Fact]:
        require(inputs)
        return walk.apply_rule(node, inputs)

    inputs = [opened_operand(walk, op, index) for index in range(len(op.inputs))]
    while True:
        attempt = walk.attempt()
        outputs, conflicts = apply(inputs), attempt.conflicts
        changes = list(_adjustments(walk, node, inputs, conflicts))
        if not changes:
            return outputs
        attempt.undo()
        for change in changes:
            shape, tried = inputs[change.index].shape or (), list(inputs)
            tried[change.index] = Fact(
                inputs[change.index].dtype, replaced(shape, change.axis, change.dim)
            )
            apply(tried)
            is_better = len(attempt.conflicts) < len(conflicts)
            attempt.undo()
            if is_better:
                _plan(walk, node, shape, change)
                inputs = tried
                break
        else:
            return apply(inputs)


def fit_to_target(walk: Walk, op: Operation, target: Sequence[Dim]) -> tuple[Dim, ...]:
    """Gives a Reshape's input the dims that its run-time target has and it has lost."""
    node, value, shape = op.node, op.node.inputs[0], op.shape(0)
    missing = dims.symbols_of(*target) - dims.symbols_of(*shape)
    lost = [dims.symbol(name) for name in sorted(missing & walk.problem.sample.keys())]
    if value is None or not lost:
        return shape
    if walk.is_constant(value) and not all(map(walk.sample.is_unit, lost)):
        axes = [axis for axis, size in enumerate(shape) if size != 1]
        shape = open_constant(walk, node, 0, value, axes, input_of(node, 0)).shape or shape
    units = [dim for dim in lost if walk.sample.is_unit(dim)]
    if len(units) == 1 and 1 in shape:
        change = _Adjustment(0, shape.index(1), units[0])
        _plan(walk, node, shape, change)
        shape = replaced(shape, change.axis, change.dim)
    return shape


def opened_operand(walk: Walk, op: Operation, index: int) -> Fact:
    """An operand's fact, with holes in its dims if it is a folded tensor."""
    node, value, fact = op.node, op.node.inputs[index], op.inputs[index]
    if value is None or not walk.is_constant(value) or (shape := fact.static_shape) is None:
        return fact
    is_small = node.op_type == "Gather" or math.prod(shape) <= _LONGEST_SHAPE
    if is_small and all(operand.elements is not None for operand in op.inputs):
        return fact  # shape arithmetic, whose elements a hole would hide
    axes = data_axes(node, index, len(shape))
    if is_standard(node, *PRODUCTS) and _is_made_of_positions(value):
        axes = list(range(len(shape)))  # no weight, so the axis that is summed over may grow too
    if is_standard(node, "Concat", *PRODUCTS):
        _keep_whole(walk, op, index, [size for a, size in enumerate(shape) if a not in axes])
    axes = [a for a in axes if shape[a] > 1 and not _is_fixed(walk, op, a - len(shape), shape[a])]
    opened = open_constant(walk, node, index, value, axes, input_of(node, index)) if axes else fact
    for idiom in idioms_of(walk) if opened == fact else ():
        opened = idiom.operand(walk, op, index, opened)
    return opened


def _keep_whole(walk: Walk, op: Operation, index: int, sizes: Sequence[int]) -> None:
    """`x @ table[:n].T` leaves the file of a dense layer that has n features by chance."""
    beside = [dim for fact in op.inputs for dim in fact.shape or ()]
    value = op.node.inputs[index]
    for dim in (it for it in dict.fromkeys(beside) if walk.is_frozen(it) and walk.is_resolved(it)):
        size = walk.sample.at(dim)
        if value and size in sizes and may_be_cut(walk, value, size):
            slot = Slot(op.node, "folded-tensor", f"input {index}", size, depends_on=[dim])
            walk.decide.keep(slot, rules.WHOLE_WEIGHT)
            return


def _is_made_of_positions(value: ir.Value) -> bool:
    """Whether the graph computes it from a Range and from single numbers alone."""
    sources = [value, *(upstream_values(node) if (node := value.producer()) else ())]
    tensors = filter(None, map(constant_tensor, sources))
    has_weights = any(it.size > 1 and it.dtype.is_floating_point() for it in tensors)
    return not has_weights and any(is_standard(it.producer(), "Range") for it in sources)


def _is_fixed(walk: Walk, op: Operation, offset: int, size: int) -> bool:
    """Whether another operand plainly has the same static size there, as for a bias."""
    return op.node.op_type in ELEMENTWISE and any(
        value is not None and not walk.is_constant(value) and _dim_at(fact, offset) == size
        for value, fact in zip(op.node.inputs, op.inputs)
    )


def _dim_at(fact: Fact, offset: int) -> Dim | None:
    """The dim that broadcasting sees, counted from the back."""
    if fact.shape is None:
        return None
    return fact.shape[offset] if len(fact.shape) >= -offset else 1


def _adjustments(
    walk: Walk, node: ir.Node, inputs: Sequence[Fact], conflicts: Sequence[Conflict]
) -> Iterator[_Adjustment]:
    pairs = [c.dims[::step] for c in conflicts if len(c.dims) == 2 for step in (1, -1)]
    for own, wanted in pairs:
        factors = layout.factors_of(wanted)
        units = [factor for factor in factors if walk.sample.is_unit(factor)]
        # A count of windows or cells that was 1 is lost content, and no batch.
        lacks_units = bool(units) and all(map(dims.symbol_name, units))
        lacks_units &= own == dims.product(factor for factor in factors if factor not in units)
        for index, fact in enumerate(inputs):
            shape = fact.shape or ()
            for axis in (a for a in data_axes(node, index, len(shape)) if shape[a] == own):
                value = node.inputs[index]
                # What is computed from the inputs has its own steps, and lacks at most the rows.
                may_lack = is_batch(walk, wanted) or (value is not None and walk.is_constant(value))
                if (
                    lacks_units
                    and may_lack
                    and dims.symbols_of(*units).isdisjoint(dims.symbols_of(*shape))
                ):
                    yield _Adjustment(index, axis, wanted)
                elif (
                    node.op_type in ELEMENTWISE
                    and own != 1
                    and is_repeat(walk, node.inputs[index], axis - len(shape))
                ):
                    yield _Adjustment(index, axis, 1)


def is_repeat(walk: Walk, value: ir.Value | None, offset: int, depth: int = 0) -> bool:
    """Whether a value is the same all along an axis, as a padding mask is along the queries."""
    if value is None or _dim_at(walk.fact(value), offset) == 1:
        return True
    if walk.is_constant(value):
        array = walk.shared(contents_of).of(value)
        return array is not None and is_uniform(array, array.ndim + offset)
    node = producer_of(value)
    if node is None or depth > _MAX_DEPTH or not is_standard(node, *_REPEATS, *ELEMENTWISE):
        return False
    sources = node.inputs[:1] if node.op_type in _REPEATS else node.inputs
    return all(is_repeat(walk, source, offset, depth + 1) for source in sources)


def _plan(walk: Walk, node: ir.Node, shape: Sequence[Dim], change: _Adjustment) -> None:
    is_shared = change.dim == 1
    code, rule = (
        ("shared-mask", rules.SHARED_REPEAT)
        if is_shared
        else ("dropped-expand", rules.DROPPED_EXPAND)
    )
    slot = Slot(node, code, f"input {change.index}, axis {change.axis}", shape[change.axis])
    # Rows are alike by nature. Along any other dim, what was 1 may have held a position.
    doubts = () if is_shared or is_batch(walk, change.dim) else (Doubt(rules.VARIED_ALONG_UNIT),)
    walk.decide.pick_size(slot, [Candidate(change.dim, rule, doubts=doubts)])
    walk.plan.edit(node, functools.partial(_adjust, node, shape, change), 9 if is_shared else 8)


def _adjust(node: ir.Node, shape: Sequence[Dim], change: _Adjustment, edit: Rewriter) -> None:
    value = node.inputs[change.index]
    assert value is not None
    if change.dim == 1:
        result = edit.slice_axes(value, [change.axis], [0], [1])
    else:
        wide = replaced(shape, change.axis, change.dim)
        result = repeated(Existing(value, edit.fact(value).dtype), shape, wide).emit(edit)
    edit.set_input(node, change.index, result)
