"""Makes the axes of a folded tensor holes, and plans its rebuilding once they are solved."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import route_through_identity
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.rules.contents import INDICES_WALK, RELATIVE_POSITIONS, TABLE, UNIFORM
from onnx_mend.passes.sizes.analyses.caches import cache_lengths
from onnx_mend.passes.sizes.analyses.windows import shifted_dims
from onnx_mend.passes.sizes.constants import fits
from onnx_mend.passes.sizes.constants.contents import UnrestorableError, contents_of
from onnx_mend.passes.sizes.constants.from_content import Recipe, judge_of
from onnx_mend.passes.sizes.constants.from_producer import Stretcher
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, text_of
from onnx_mend.passes.sizes.engine.equations import Hole
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.sites.upstream import follow_upstream, stay

Reader = Callable[[], tuple[ir.Node, int]]
"""Gives the node and the input index to rewire, once the edits are made."""


def input_of(node: ir.Node, index: int) -> Reader:
    """The reader for an input of a node."""
    return lambda: (node, index)


def open_output(walk: Walk, graph: ir.Graph, index: int, owner: ir.Node | None) -> Fact:
    """The fact of a graph's output, with holes in its dims if it is a folded tensor."""
    value = graph.outputs[index]
    fact, node = walk.fact(value), owner or value.producer() or next(reversed(graph), None)
    if node is None or not walk.problem.sample or not walk.is_constant(value):
        return fact
    axes = [axis for axis, size in enumerate(fact.static_shape or ()) if size > 1]

    def reader() -> tuple[ir.Node, int]:
        return route_through_identity(graph, index), 0

    return open_constant(walk, node, (graph, index), value, axes, reader)


def open_constant(
    walk: Walk,
    node: ir.Node,
    role: Hashable,
    value: ir.Value,
    axes: Sequence[int],
    reader: Reader,
) -> Fact:
    """Makes these axes of a constant holes, and plans its rebuilding once they are solved."""
    fact = walk.fact(value)
    static = fact.static_shape or ()
    sizes = {
        axis: walk.decide.size(
            Slot(node, "folded-tensor", f"axis {axis}", static[axis], subject=value),
            functools.partial(_candidates, walk, node, value, axis),
            role,
        )
        for axis in axes
    }
    shape = tuple(sizes.get(axis, size) for axis, size in enumerate(static))
    if shape == static:
        return fact
    for decision in walk.plan.decisions_at(node):
        if decision.choice is not None and decision.choice.chosen.rule is RELATIVE_POSITIONS:
            walk.shared(shifted_dims).add(decision.choice.chosen.value)
    if not walk.equations.holes_in(*shape):
        try:
            recipe = walk.shared(Stretcher).recipe(value, shape)
        except UnrestorableError as error:
            refuse_content(walk, node, value, shape, str(error))
        else:
            plan_rebuild(walk, node, value, shape, recipe, reader)
    return Fact(fact.dtype, shape)


def refuse_content(
    walk: Walk, node: ir.Node, value: ir.Value, shape: Sequence[Dim], reason: str
) -> None:
    """Refuses a constant whose content at other sizes is lost."""
    old = list(walk.fact(value).shape or ())
    message = (
        f"the constant {value.name!r} of shape {old} must become {text_of(shape)}, but {reason}"
    )
    array = walk.shared(contents_of).of(value)
    lost = [
        dim
        for axis, dim in enumerate(shape)
        if array is None or array.ndim != len(shape) or not fits.is_uniform(array, axis)
    ]
    # With a cache of one length, a table over the new steps is still good.
    walk.plan.refuse(node, "content-lost", message, *(walk.shared(cache_lengths) or lost))


def plan_rebuild(
    walk: Walk, node: ir.Node, value: ir.Value, shape: Sequence[Dim], recipe: Recipe, reader: Reader
) -> None:
    """Plans to replace one use of a folded tensor by its recipe."""

    def apply(edit: Rewriter) -> None:
        user, index = reader()
        edit.before(user)
        edit.set_input(user, index, recipe.build(edit))

    place, old = "table" if recipe.rule is TABLE else "constant", walk.fact(value).shape or ()
    slot = Slot(node, "folded-tensor", place, old, depends_on=shape, subject=value)
    label = text_of(shape) if tuple(shape) != old else "computed as the model runs"
    walk.decide.pick(slot, [Candidate(recipe, recipe.rule or INDICES_WALK, label=label)])
    # Expand came with opset 8, and the means to count up to a run-time size with 9.
    walk.plan.edit(node, apply, 8 if recipe.rule is UNIFORM else 9)
    walk.plan.limits += [replace(limit, node=node.name) for limit in recipe.limits]


def _candidates(
    walk: Walk, node: ir.Node, value: ir.Value, axis: int, equal: Sequence[Hole]
) -> list[Candidate[Dim]]:
    """Positions and fills follow a dim that matches them. A weight that matches does not."""
    array = walk.shared(contents_of).of(value) if walk.problem.frozen else None
    size = (walk.fact(value).static_shape or ())[axis]
    # A 2 is too common to go by, except in front of an output, where the batch belongs.
    if array is None or (size < 3 and not (axis == 0 and value.is_graph_output())):
        return [stay(size)]
    is_shifted = not dims.symbols_of(*walk.shared(shifted_dims)).isdisjoint(
        str(h.symbol) for h in equal
    )
    if size > 6 and (is_shifted or (size % 2 and not follow_upstream(walk, node, size))):
        halves = follow_upstream(
            walk, node, (size + 1) // 2, lambda dim, *_: walk.shared(judge_of).is_sequence(dim)
        )
        if halves:
            length = 2 * halves[0].value - size % 2
            return [Candidate(length, RELATIVE_POSITIONS), stay(size)]
    linear = fits.fit_linear(array, {axis: size})
    is_plain = fits.is_uniform(array, axis) or (linear and array.dtype.kind != "f")
    mask = fits.fit_band(array, {a: n for a, n in enumerate(array.shape) if n > 1}, walk.sample)
    followed = follow_upstream(walk, node, size) if is_plain or mask else []
    return [*followed, stay(size)]
