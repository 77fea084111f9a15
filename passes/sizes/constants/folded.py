"""Makes the axes of a folded tensor holes, and plans its rebuilding once they are solved."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import route_through_identity
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.sizes.constants import fits
from onnx_mend.passes.sizes.constants.from_content import TABLE, UNIFORM, Recipe
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Answer, UnrestorableError
from onnx_mend.passes.sizes.engine.equations import Guess, Hole
from onnx_mend.passes.sizes.engine.walk import Trial
from onnx_mend.passes.sizes.sites.upstream import follow_upstream, stay

RELATIVE = "a table of 2n-1 or 2n rows beside a sequence of n holds relative positions"

Reader = Callable[[], tuple[ir.Node, int]]
"""Gives the node and the input index to rewire, once the edits are made."""


def input_of(node: ir.Node, index: int) -> Reader:
    """The reader for an input of a node."""
    return lambda: (node, index)


def open_output(trial: Trial, graph: ir.Graph, index: int, owner: ir.Node | None) -> Fact:
    """The fact of a graph's output, with holes in its dims if it is a folded tensor."""
    value = graph.outputs[index]
    fact, node = trial.fact(value), owner or value.producer() or next(reversed(graph), None)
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
        if array is None or array.ndim != len(shape) or not fits.is_uniform(array, axis)
    ]
    # With a cache of one length, a table over the new steps is still good.
    trial.refuse(node, "content-lost", message, *(trial.progress.cache_lengths or lost))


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
    # Expand came with opset 8, and the means to count up to a run-time size with 9.
    trial.require_opset(node, 8 if recipe.rule == UNIFORM else 9)

    def apply(emit: Emitter) -> None:
        user, index = reader()
        emit.move_to(user)
        user.replace_input_with(index, recipe.build(emit))

    old = _text(trial.fact(value).shape or ())
    message = f"{'table' if recipe.rule == TABLE else 'constant'} {old} -> {_text(shape)}"
    rule, names = why.rule or recipe.rule, dims.symbols_of(*shape)
    trial.plan(node, "folded-tensor", message, rule, why.forced_by, names, apply)
    trial.limits += [replace(limit, node=node.name) for limit in recipe.limits]


def _guess(
    trial: Trial, node: ir.Node, value: ir.Value, axis: int, equal: Sequence[Hole]
) -> list[Guess]:
    """Positions and fills follow a dim that matches them. A weight that matches does not."""
    array = trial.contents.of(value) if trial.problem.frozen else None
    size = (trial.fact(value).static_shape or ())[axis]
    # A 2 is too common to go by, except in front of an output, where the batch belongs.
    if array is None or (size < 3 and not (axis == 0 and value.is_graph_output())):
        return stay(size)
    is_shifted = not dims.symbols_of(*trial.progress.shifted).isdisjoint(
        str(h.symbol) for h in equal
    )
    if size > 6 and (is_shifted or (size % 2 and not follow_upstream(trial, node, size))):
        halves = follow_upstream(
            trial, node, (size + 1) // 2, lambda dim, *_: trial.judge.is_sequence(dim)
        )
        if halves:
            length = 2 * halves[0].dim - size % 2
            trial.progress.shifted.add(length)
            return [Guess(length, RELATIVE), *stay(size)]
    linear = fits.fit_linear(array, {axis: size})
    is_plain = fits.is_uniform(array, axis) or (linear and array.dtype.kind != "f")
    mask = fits.fit_band(array, {a: n for a, n in enumerate(array.shape) if n > 1}, trial.sample)
    followed = follow_upstream(trial, node, size) if is_plain or mask else []
    return [*followed, *stay(size)]


def _text(shape: Sequence[Dim]) -> str:
    return f"[{', '.join(map(str, shape))}]"
