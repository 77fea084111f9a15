"""Makes the axes of a folded tensor holes, and plans its rebuilding once they are solved."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.editing import route_through_identity
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.rules.contents import RELATIVE_POSITIONS, SCALED_TABLE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.caches import cache_lengths
from onnx_mend.passes.sizes.analyses.windows import shifted_dims
from onnx_mend.passes.sizes.constants.axes import axis_candidates
from onnx_mend.passes.sizes.constants.choosing import Reader, choose
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.constants.differing_tensors import programs_that_agree
from onnx_mend.passes.sizes.constants.from_producer import ProgramFinder, with_doubts
from onnx_mend.passes.sizes.constants.pools import scaled_pool
from onnx_mend.passes.sizes.engine.decisions import Slot, text_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.content import is_uniform
from onnx_mend.passes.sizes.generators.fitting import fit
from onnx_mend.passes.sizes.generators.programs import Kind, Program, UnrestorableError, Variant
from onnx_mend.passes.sizes.idiom import idioms_of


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
            functools.partial(axis_candidates, walk, node, value, axis),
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
            shape = tuple(_rebuild(walk, node, value, shape, reader))
        except UnrestorableError as error:
            _refuse(walk, node, value, shape, str(error))
    return Fact(fact.dtype, shape)


def _rebuild(
    walk: Walk, node: ir.Node, value: ir.Value, shape: Sequence[Dim], reader: Reader
) -> Sequence[Dim]:
    programs = _as_divisor(walk, node, value, shape)
    programs = programs or walk.shared(ProgramFinder).programs(value, shape)
    programs = programs_that_agree(walk, value, programs)
    if is_standard(node, "GRU", "LSTM", "RNN"):  # a decoder's steps may as well count down
        programs = with_doubts(programs, (Doubt(SCALED_TABLE),))
    place = "table" if programs[0].kind >= Kind.TABLE else "constant"
    old = walk.fact(value).shape or ()
    slot = Slot(node, "folded-tensor", place, old, depends_on=shape, subject=value)
    program = choose(walk, slot, programs, reader, text_of(shape))
    if program is None:
        raise UnrestorableError(_why_not(programs[0]))
    for idiom in idioms_of(walk):
        shape = idiom.rebuilt(walk, node, program, shape, reader)
    return shape


def _why_not(likeliest: Program) -> str:
    if likeliest.kind == Kind.INTERPOLATED or likeliest.reading == Variant.FIRST_ROWS:
        return "it is a table for one image size"
    if likeliest.kind == Kind.CONTINUED:
        return "it is a table for one length"
    return "formulas that differ at other sizes give the same content at this one"


def _as_divisor(walk: Walk, node: ir.Node, value: ir.Value, shape: Sequence[Dim]) -> list[Program]:
    windows = scaled_pool(walk, node)
    array = walk.shared(contents_of).of(value) if windows else None
    context = replace(walk.shared(context_of), windows=windows)
    programs = [] if array is None else fit(array, shape, context)
    return [program for program in programs if program.kind == Kind.COVERAGE]


def _refuse(walk: Walk, node: ir.Node, value: ir.Value, shape: Sequence[Dim], reason: str) -> None:
    old = list(walk.fact(value).shape or ())
    message = (
        f"the constant {value.name!r} of shape {old} must become {text_of(shape)}, but {reason}"
    )
    array = walk.shared(contents_of).of(value)
    lost = [
        dim
        for axis, dim in enumerate(shape)
        if array is None or array.ndim != len(shape) or not is_uniform(array, axis)
    ]
    # With a cache of one length, a table over the new steps is still good.
    walk.plan.refuse(node, "content-lost", message, *(walk.shared(cache_lengths) or lost))
