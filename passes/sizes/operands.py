"""Fits a node's operands to each other: folded tensors stretch, and dropped Expands come back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard, route_through_identity
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes import formulas, layout
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.equations import Guess, Hole
from onnx_mend.passes.sizes.findings import Answer, Conflict, UnrestorableError
from onnx_mend.passes.sizes.operators import ELEMENTWISE, data_axes
from onnx_mend.passes.sizes.recipes import TABLE, UNIFORM, Recipe
from onnx_mend.passes.sizes.trial import Trial
from onnx_mend.passes.sizes.upstream import follow_upstream, stay

DROPPED_EXPAND = "a tensor that lacks a dim which was 1 at export is repeated along it"

Reader = Callable[[], tuple[ir.Node, int]]
"""Gives the node and the input index to rewire, once the edits are made."""

_OLDEST_OPSET = 10  # the first in which Slice takes run-time bounds


def fit_operands(trial: Trial, op: Operation) -> Sequence[Fact]:
    """Applies the node's shape rule, after making its operands dynamic where they must be."""
    node, inputs = op.node, list(op.inputs)
    if not trial.problem.sample:
        return trial.apply_rule(node, inputs)
    for index, (value, fact) in enumerate(zip(node.inputs, op.inputs)):
        if value is not None and fact.static_shape and trial.is_constant(value):
            axes = data_axes(node, index, len(fact.static_shape))
            axes = [a for a in axes if fact.static_shape[a] > 1 and not _is_fixed(op, index, a)]
            if axes:
                reader = input_of(node, index)
                inputs[index] = open_constant(trial, node, index, value, axes, reader)
            if inputs[index] == fact:
                _refuse_baked_position(trial, node, value)
    before = len(trial.conflicts)
    outputs = trial.apply_rule(node, inputs)
    while len(trial.conflicts) > before:
        repeated = _repeat_an_operand(trial, node, inputs, before)
        if repeated is None:
            break
        outputs = repeated
    return outputs


def input_of(node: ir.Node, index: int) -> Reader:
    """The reader for an input of a node."""
    return lambda: (node, index)


def open_output(trial: Trial, graph: ir.Graph, index: int, owner: ir.Node | None) -> Fact:
    """The fact of a graph's output, with holes in its dims if it is a folded tensor."""
    value = graph.outputs[index]
    fact, node = trial.fact(value), owner or value.producer()
    if node is None or not trial.problem.sample or not trial.is_constant(value):
        return fact
    axes = [axis for axis, size in enumerate(fact.static_shape or ()) if size > 1]

    def reader() -> tuple[ir.Node, int]:
        return route_through_identity(graph, index), 0

    return open_constant(trial, node, (graph, index), value, axes, reader)


def open_constant(
    trial: Trial,
    node: ir.Node,
    role: Hashable,
    value: ir.Value,
    axes: Sequence[int],
    reader: Reader,
) -> Fact:
    """Makes these axes of a constant holes, and plans its rebuilding once they are solved."""
    fact = trial.fact(value)
    static = fact.static_shape or ()
    answers = {
        axis: trial.hole(
            node, role, axis, static[axis], functools.partial(_guess, trial, node, value, axis)
        )
        for axis in axes
    }
    shape = tuple(answers[a].dim if a in answers else size for a, size in enumerate(static))
    if shape == static:
        return fact
    if not trial.equations.holes_in(*shape):
        changed = [answer for answer in answers.values() if not isinstance(answer.dim, int)]
        try:
            recipe = trial.stretcher.recipe(value, shape)
        except UnrestorableError as error:
            refuse_content(trial, node, value, shape, str(error))
        else:
            plan_rebuild(trial, node, value, shape, recipe, changed[0], reader)
    return Fact(fact.dtype, shape)


def refuse_content(
    trial: Trial, node: ir.Node, value: ir.Value, shape: Sequence[Dim], reason: str
) -> None:
    """Refuses a constant whose content at other sizes is lost."""
    old = list(trial.fact(value).shape or ())
    message = f"the constant {value.name!r} of shape {old} must become {_text(shape)}, but {reason}"
    array = trial.contents.of(value)
    lost = [
        dim
        for axis, dim in enumerate(shape)
        if array is None or array.ndim != len(shape) or not formulas.is_uniform(array, axis)
    ]
    trial.refuse(node, "content-lost", message, *lost)


def plan_rebuild(
    trial: Trial,
    node: ir.Node,
    value: ir.Value,
    shape: Sequence[Dim],
    recipe: Recipe,
    why: Answer,
    reader: Reader,
) -> None:
    """Plans to replace one use of a folded tensor by its recipe."""
    if trial.opset < (_OLDEST_OPSET if recipe.rule != UNIFORM else 8):
        hint = "convert the model first: onnx-mend opt --passes 'convert-opset{version=13}'"
        message = f"opset {trial.opset} cannot compute {value.name!r} at run time"
        trial.refuse(node, "opset-too-old", message, hint=hint)

    def apply(emit: Emitter) -> None:
        user, index = reader()
        emit.move_to(user)
        user.replace_input_with(index, recipe.build(emit))

    old = _text(trial.fact(value).shape or ())
    message = f"{'table' if recipe.rule == TABLE else 'constant'} {old} -> {_text(shape)}"
    rule, names = why.rule or recipe.rule, dims.symbols_of(*shape)
    trial.plan(node, "folded-tensor", message, rule, why.forced_by, names, apply)
    trial.limits += [replace(limit, node=node.name) for limit in recipe.limits]


def _is_fixed(op: Operation, index: int, axis: int) -> bool:
    """Whether another operand plainly has the same static size there, as for a bias."""
    if op.node.op_type not in ELEMENTWISE:
        return False
    own = op.inputs[index].shape or ()
    offset = axis - len(own)
    assert isinstance(op.analysis, Trial)
    return any(
        value is not None
        and not op.analysis.is_constant(value)
        and len(fact.shape or ()) >= -offset
        and (fact.shape or ())[offset] == own[axis]
        for value, fact in zip(op.node.inputs, op.inputs)
    )


def _guess(
    trial: Trial, node: ir.Node, value: ir.Value, axis: int, _: Sequence[Hole]
) -> list[Guess]:
    """Positions and fills follow a dim that matches them. A weight that matches does not."""
    array = trial.contents.of(value) if trial.problem.frozen else None
    size = (trial.fact(value).static_shape or ())[axis]
    if array is None or size < 3:
        return stay(size)
    linear = formulas.fit_linear(array, {axis: size})
    is_plain = formulas.is_uniform(array, axis) or (linear and array.dtype.kind != "f")
    mask = formulas.fit_band(
        array, {a: n for a, n in enumerate(array.shape) if n > 1}, trial.sample
    )
    followed = follow_upstream(trial, node, size, lambda *_: True) if is_plain or mask else []
    return [*followed, *stay(size)]


def _refuse_baked_position(trial: Trial, node: ir.Node, value: ir.Value) -> None:
    """With a cache, one step's row of a position table looks like a bias, and is not one."""
    fact = trial.fact(value)
    if not trial.progress.cache_lengths or not is_standard(node, "Add", "Mul"):
        return
    array = trial.contents.of(value) if (fact.rank or 0) > 1 else None
    if array is not None and array.dtype.kind == "f" and (array != array.flat[0]).any():
        message = f"the constant {value.name!r} may hold the position after a cache of one length"
        trial.refuse(node, "content-lost", message, *trial.progress.cache_lengths)


def _repeat_an_operand(
    trial: Trial, node: ir.Node, inputs: list[Fact], before: int
) -> Sequence[Fact] | None:
    """Finds the operand and axis that, repeated, remove a conflict, and gives the new outputs."""
    conflicts = trial.conflicts[before:]
    for index, axis, wide in _repeatable(trial, node, inputs, conflicts):
        narrow = inputs[index].shape or ()
        tried = list(inputs)
        tried[index] = Fact(inputs[index].dtype, (*narrow[:axis], wide, *narrow[axis + 1 :]))
        del trial.conflicts[before:]
        outputs = trial.apply_rule(node, tried)
        if len(trial.conflicts) - before < len(conflicts):
            inputs[:] = tried
            apply = functools.partial(_repeat, trial, node, index, narrow, axis, wide)
            change = (
                f"input {index}, axis {axis}",
                narrow[axis],
                Answer(wide, DROPPED_EXPAND, node),
            )
            trial.repair(node, "dropped-expand", [change], apply)
            return outputs
    trial.conflicts[before:] = conflicts
    return None


def _repeatable(
    trial: Trial, node: ir.Node, inputs: Sequence[Fact], conflicts: Sequence[Conflict]
) -> list[tuple[int, int, Dim]]:
    found = []
    for conflict in conflicts:
        for narrow, wide in (conflict.dims, conflict.dims[::-1]) if len(conflict.dims) == 2 else ():
            factors = layout.factors_of(wide)
            units = [factor for factor in factors if trial.sample.is_unit(factor)]
            rest = dims.product(factor for factor in factors if factor not in units)
            # A folded count of windows or cells is lost content, and no batch.
            if not units or rest != narrow or not all(map(dims.symbol_name, units)):
                continue
            found += [
                (index, axis, wide)
                for index, fact in enumerate(inputs)
                if fact.shape and dims.symbols_of(*units).isdisjoint(dims.symbols_of(*fact.shape))
                for axis in data_axes(node, index, len(fact.shape))
                if fact.shape[axis] == narrow
            ]
    return found


def _repeat(
    trial: Trial,
    node: ir.Node,
    index: int,
    shape: Sequence[Dim],
    axis: int,
    wide: Dim,
    emit: Emitter,
) -> None:
    value, builder = node.inputs[index], emit.builder
    assert value is not None
    factors = layout.factors_of(wide)
    if len(factors) == 1:
        result = builder.expand(value, [wide, *[1] * (len(shape) - axis - 1)])
    else:
        before, after = shape[:axis], shape[axis + 1 :]
        apart = [1 if trial.sample.is_unit(factor) else factor for factor in factors]
        result = builder.reshape(value, [*before, *apart, *after])
        result = builder.expand(result, [*factors, *[1] * len(after)])
        result = builder.reshape(result, [*before, wide, *after])
    node.replace_input_with(index, result)


def _text(shape: Sequence[Dim]) -> str:
    return f"[{', '.join(map(str, shape))}]"
