"""Walks the graph until every hole is settled, under one set of picks."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.graph.annotations import claimed_dims
from onnx_mend.passes.request import set_flag
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.engine.decisions import Answer, Candidate, Choice
from onnx_mend.passes.sizes.engine.equations import Equations, Hole
from onnx_mend.passes.sizes.engine.state import Picks, SolveState
from onnx_mend.passes.sizes.engine.walk import Operators, Walk
from onnx_mend.passes.sizes.evidence.examples import Observation
from onnx_mend.passes.sizes.problem import Problem

MAX_WALKS = 8
EXAMPLE_DIFFERS = "example-differs"


def solve(
    problem: Problem,
    operators: Operators,
    picks: Picks,
    tries_unseen: bool,
    trial: tuple[Hashable, int] | None = None,
) -> Walk:
    """The last walk, which saw no open hole, or has a conflict for each that stayed open."""
    state = SolveState(Equations(Sample(problem.sample)), picks, tries_unseen, trial)
    holes = state.equations.holes
    for _ in range(MAX_WALKS):
        known, walk = len(holes), Walk(problem, state, operators)
        walk.run()
        operators.outputs(walk)
        _require_output_dims(walk)
        operators.close(walk)
        if known == len(holes):
            tied = state.relations.items()
            walk.plan.limits += [
                Limit(symbol, "==", dim, node.name) for symbol, (dim, node) in tied
            ]
            _compare_with_examples(walk)
            return walk
        if unsettled := _settle_holes(walk):
            walk.plan.conflicts.clear()
            _refuse_open_holes(walk, unsettled)
            return walk
    walk.plan.conflicts.clear()  # they are about holes, which mean nothing to a user
    message = f"its sizes did not settle in {MAX_WALKS} rounds"
    walk.plan.refuse(list(holes.values())[-1].slot.node, "size-unresolved", message)
    return walk


def _require_output_dims(walk: Walk) -> None:
    for (value, axis), wanted in walk.problem.evidence.output_dims.items():
        node, shape = value.producer(), walk.fact(value).shape or ()
        if node is not None and axis < len(shape):
            walk.require_equal(shape[axis], dims.substitute(wanted, walk.problem.fixed), node)


def _settle_holes(walk: Walk) -> list[Hole]:
    """Equations come first, then annotations for impossible literals, and candidates last."""
    equations = walk.equations
    equations.solve_pending()
    if walk.problem.has_zero_sizes:
        _consult_annotations(walk)
    for observation, _, dim, seen in _observed_dims(walk):
        walk.decide.observe(observation, dim, seen)
    holes = list(equations.holes.values())
    failed = [h for h in holes if not equations.is_solved(h) and not walk.decide.settle(h)]
    return [hole for hole in failed if not equations.is_solved(hole)]


def _consult_annotations(walk: Walk) -> None:
    equations = walk.equations
    for value in [*walk.model.graph.outputs, *walk.facts]:
        shape = walk.fact(value).shape or ()
        zeros = [hole for hole in equations.holes_in(*shape) if hole.size is None]
        claims = claimed_dims(value, len(shape), walk.input_symbols) if zeros else ()
        for dim, claim in zip(shape, claims):
            if claim is not None and not (isinstance(claim, int) and walk.problem.frozen):
                only = [Candidate(claim, rules.ANNOTATION)]
                choice = Choice(zeros[0].slot.node, None, only, only, only[0], False)
                equations.solve(dim, claim, Answer(claim, choice))
    equations.solve_pending()


def _observed_dims(walk: Walk) -> Iterator[tuple[Observation, ir.Value, Dim, int | None]]:
    for observation in walk.problem.evidence.observations:
        for value, seen in observation.shapes.items():
            shape = walk.fact(value).shape or ()
            for dim, size in zip(shape, seen) if len(shape) == len(seen) else ():
                yield observation, value, dim, size


def _compare_with_examples(walk: Walk) -> None:
    """An example's shapes are equations, and it must lie within the limits."""
    nodes = {node.name: node for node in walk.problem.live}
    for observation, value, dim, seen in _observed_dims(walk):
        node = value.producer()
        if node is not None and not observation.allows(dim, seen):
            message = f"{value.name} has an axis of {seen} in {observation.name}, and {dim} here"
            walk.plan.refuse(node, EXAMPLE_DIFFERS, message)
    for observation in walk.problem.evidence.observations:
        for limit in walk.plan.limits:
            is_told = limit.symbols <= observation.sizes.keys() and limit.node in nodes
            if is_told and not limit.holds(observation.sizes):
                message = f"it needs {limit}, and {observation.name} lies outside that"
                walk.plan.refuse(nodes[limit.node], EXAMPLE_DIFFERS, message)


def _refuse_open_holes(walk: Walk, holes: Sequence[Hole]) -> None:
    by_node: dict[ir.Node, list[Hole]] = {}
    for hole in holes:
        by_node.setdefault(hole.slot.node, []).append(hole)
    for node, own in by_node.items():
        places, is_zero = ", ".join(hole.slot.place for hole in own), own[0].size is None
        message = (
            f"{places} is 0, and nothing in the graph says what was meant"
            if is_zero
            else f"nothing in the graph says whether {own[0].size} in {places} follows the input"
        )
        axes = dict.fromkeys(hole.slot.axis for hole in own if hole.slot.axis is not None)
        names = ", ".join(walk.input_symbols) or "numbers"
        hint = f"give the output's size in terms of {names}: {set_flag(node.name, axes)}"
        code = "resize-zero-size" if is_zero else "size-unresolved"
        sizes = (dim for hole in own for dim in hole.slot.depends_on)
        walk.plan.refuse(node, code, message, *sizes, hint=hint if axes else None)
