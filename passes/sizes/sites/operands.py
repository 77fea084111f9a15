"""Fits a node's operands to each other: folded tensors stretch, and dropped Expands come back."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.sizes.constants import fits
from onnx_mend.passes.sizes.constants.folded import input_of, open_constant
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Answer, Conflict
from onnx_mend.passes.sizes.engine.walk import Trial
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE, data_axes
from onnx_mend.passes.sizes.origins import layout

DROPPED_EXPAND = "a tensor that lacks a dim which was 1 at export is repeated along it"
SHARED_REPEAT = "a tensor that is the same along an axis serves readers of any length"

_MAX_DEPTH = 12
_LONGEST_SHAPE = 5


@dataclass(frozen=True)
class _Adjustment:
    """Another dim for one axis of one operand."""

    index: int
    axis: int
    dim: Dim


def fit_operands(
    trial: Trial, op: Operation, require: Callable[[Sequence[Fact]], None] = lambda _: None
) -> Sequence[Fact]:
    """Applies the node's shape rule, after making its operands dynamic where they must be.

    `require` states what the node needs of its operands beyond what the rule does.
    """
    node = op.node
    if not trial.problem.sample:
        return trial.apply_rule(node, op.inputs)

    def apply(inputs: Sequence[Fact]) -> Sequence[Fact]:
        require(inputs)
        return trial.apply_rule(node, inputs)

    inputs = [_opened(trial, op, index) for index in range(len(op.inputs))]
    before = len(trial.conflicts)
    outputs = apply(inputs)
    while conflicts := trial.conflicts[before:]:
        for change in _adjustments(trial, node, inputs, conflicts):
            shape, tried = inputs[change.index].shape or (), list(inputs)
            tried[change.index] = Fact(
                inputs[change.index].dtype, replaced(shape, change.axis, change.dim)
            )
            del trial.conflicts[before:]
            adjusted = apply(tried)
            if len(trial.conflicts) - before < len(conflicts):
                _plan(trial, node, shape, change)
                inputs, outputs = tried, adjusted
                break
        else:
            trial.conflicts[before:] = conflicts
            break
    return outputs


def fit_to_target(trial: Trial, op: Operation, target: Sequence[Dim]) -> None:
    """Gives a Reshape's input the dims that its run-time target has and it has lost."""
    node, value, shape = op.node, op.node.inputs[0], op.shape(0)
    missing = dims.symbols_of(*target) - dims.symbols_of(*shape)
    lost = [dims.symbol(name) for name in sorted(missing & trial.problem.sample.keys())]
    if value is None or not lost:
        return
    if trial.is_constant(value) and not all(map(trial.sample.is_unit, lost)):
        axes = [axis for axis, size in enumerate(shape) if size != 1]
        shape = open_constant(trial, node, 0, value, axes, input_of(node, 0)).shape or shape
    units = [dim for dim in lost if trial.sample.is_unit(dim)]
    if len(units) == 1 and 1 in shape:
        change = _Adjustment(0, shape.index(1), units[0])
        _plan(trial, node, shape, change)
        shape = replaced(shape, change.axis, change.dim)
    op.inputs = [Fact(op.inputs[0].dtype, shape), *op.inputs[1:]]


def _opened(trial: Trial, op: Operation, index: int) -> Fact:
    node, value, fact = op.node, op.node.inputs[index], op.inputs[index]
    if value is None or not trial.is_constant(value) or not (shape := fact.static_shape):
        return fact
    is_small = node.op_type == "Gather" or math.prod(shape) <= _LONGEST_SHAPE
    if is_small and all(operand.elements is not None for operand in op.inputs):
        return fact  # shape arithmetic, whose elements a hole would hide
    axes = data_axes(node, index, len(shape))
    axes = [a for a in axes if shape[a] > 1 and not _is_fixed(trial, op, a - len(shape), shape[a])]
    opened = open_constant(trial, node, index, value, axes, input_of(node, index)) if axes else fact
    if opened == fact:
        _refuse_baked_position(trial, node, value)
    return opened


def _is_fixed(trial: Trial, op: Operation, offset: int, size: int) -> bool:
    """Whether another operand plainly has the same static size there, as for a bias."""
    return op.node.op_type in ELEMENTWISE and any(
        value is not None and not trial.is_constant(value) and _dim_at(fact, offset) == size
        for value, fact in zip(op.node.inputs, op.inputs)
    )


def _dim_at(fact: Fact, offset: int) -> Dim | None:
    """The dim that broadcasting sees, counted from the back."""
    if fact.shape is None:
        return None
    return fact.shape[offset] if len(fact.shape) >= -offset else 1


def _refuse_baked_position(trial: Trial, node: ir.Node, value: ir.Value) -> None:
    """With a cache, one step's row of a position table looks like a bias, and is not one."""
    fact = trial.fact(value)
    if not trial.progress.cache_lengths or not is_standard(node, "Add", "Mul"):
        return
    array = trial.contents.of(value) if (fact.rank or 0) > 1 else None
    if array is not None and array.dtype.kind == "f" and (array != array.flat[0]).any():
        message = f"the constant {value.name!r} may hold the position after a cache of one length"
        trial.refuse(node, "content-lost", message, *trial.progress.cache_lengths)


def _adjustments(
    trial: Trial, node: ir.Node, inputs: Sequence[Fact], conflicts: Sequence[Conflict]
) -> Iterator[_Adjustment]:
    pairs = [c.dims[::step] for c in conflicts if len(c.dims) == 2 for step in (1, -1)]
    for own, wanted in pairs:
        factors = layout.factors_of(wanted)
        units = [factor for factor in factors if trial.sample.is_unit(factor)]
        # A count of windows or cells that was 1 is lost content, and no batch.
        lacks_units = bool(units) and all(map(dims.symbol_name, units))
        lacks_units &= own == dims.product(factor for factor in factors if factor not in units)
        for index, fact in enumerate(inputs):
            shape = fact.shape or ()
            for axis in (a for a in data_axes(node, index, len(shape)) if shape[a] == own):
                if lacks_units and dims.symbols_of(*units).isdisjoint(dims.symbols_of(*shape)):
                    yield _Adjustment(index, axis, wanted)
                elif (
                    node.op_type in ELEMENTWISE
                    and own != 1
                    and _is_repeat(trial, node.inputs[index], axis - len(shape))
                ):
                    yield _Adjustment(index, axis, 1)


def _is_repeat(trial: Trial, value: ir.Value | None, offset: int, depth: int = 0) -> bool:
    """Whether a value is the same all along an axis, as a padding mask is along the queries."""
    if value is None or _dim_at(trial.fact(value), offset) == 1:
        return True
    if trial.is_constant(value):
        array = trial.contents.of(value)
        return array is not None and fits.is_uniform(array, array.ndim + offset)
    node = value.producer()
    if node is None or depth > _MAX_DEPTH or not is_standard(node, "Expand", *ELEMENTWISE):
        return False
    sources = node.inputs[:1] if node.op_type == "Expand" else node.inputs
    return all(_is_repeat(trial, source, offset, depth + 1) for source in sources)


def _plan(trial: Trial, node: ir.Node, shape: Sequence[Dim], change: _Adjustment) -> None:
    code, rule = (
        ("shared-mask", SHARED_REPEAT) if change.dim == 1 else ("dropped-expand", DROPPED_EXPAND)
    )
    place = f"input {change.index}, axis {change.axis}"
    trial.require_opset(node, 9 if change.dim == 1 else 8)
    apply = functools.partial(_adjust, node, shape, change)
    trial.repair(node, code, [(place, shape[change.axis], Answer(change.dim, rule, node))], apply)


def _adjust(node: ir.Node, shape: Sequence[Dim], change: _Adjustment, emit: Emitter) -> None:
    value = node.inputs[change.index]
    assert value is not None
    if change.dim == 1:
        result = emit.slice(value, [change.axis], [0], [1])
    else:
        result = emit.repeat(value, shape, replaced(shape, change.axis, change.dim))
    node.replace_input_with(change.index, result)
