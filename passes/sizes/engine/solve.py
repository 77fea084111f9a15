"""Runs trials until every hole is settled, under one set of picks."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.annotations import claimed_dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.probes import Sample
from onnx_mend.passes.sizes.constants.folded import open_output
from onnx_mend.passes.sizes.engine.decisions import Answer
from onnx_mend.passes.sizes.engine.equations import Equations, Hole
from onnx_mend.passes.sizes.engine.walk import Trial
from onnx_mend.passes.sizes.guards import mixed_rows as mixing_sites
from onnx_mend.passes.sizes.guards.outputs import judge_output
from onnx_mend.passes.sizes.problem import Problem, Progress
from onnx_mend.passes.sizes.sites import arithmetic as value_sites
from onnx_mend.passes.sizes.sites import control_flow as flow_sites
from onnx_mend.passes.sizes.sites import cuts as cut_sites
from onnx_mend.passes.sizes.sites import indices as index_sites
from onnx_mend.passes.sizes.sites import pad as growth_sites
from onnx_mend.passes.sizes.sites import pool as window_sites
from onnx_mend.passes.sizes.sites import reshape as reshape_sites
from onnx_mend.passes.sizes.sites import resize as resize_sites
from onnx_mend.passes.sizes.sites import table as count_sites
from onnx_mend.passes.sizes.sites.operands import fit_operands

MAX_TRIALS = 8
ANNOTATED = "an annotation is the only evidence"

_SITES = (
    count_sites.SITES
    | cut_sites.SITES
    | flow_sites.SITES
    | growth_sites.SITES
    | index_sites.SITES
    | mixing_sites.SITES
    | reshape_sites.SITES
    | resize_sites.SITES
    | value_sites.SITES
    | window_sites.SITES
)


def solve(problem: Problem, picks: Mapping[Hashable, int]) -> Trial:
    """The last trial, which saw no open hole, or has a conflict for each that stayed open."""
    progress = Progress(Equations(Sample(problem.sample)), picks)
    equations = progress.equations
    for _ in range(MAX_TRIALS):
        known = len(equations.holes), len(progress.cache_lengths)
        trial = _run(problem, progress)
        if known == (len(equations.holes), len(progress.cache_lengths)):
            return trial
        unsettled = _settle_holes(trial)
        if unsettled:
            trial.conflicts.clear()
            _refuse_open_holes(trial, unsettled)
            return trial
    last = list(equations.holes.values())[-1]
    trial.refuse(last.node, "size-unresolved", f"its sizes did not settle in {MAX_TRIALS} rounds")
    return trial


def _run(problem: Problem, progress: Progress) -> Trial:
    trial = Trial(problem, progress, _SITES, fit_operands)
    trial.run()
    graph = problem.model.graph
    for index, value in enumerate(graph.outputs):
        open_output(trial, graph, index, None)
        judge_output(trial, value)
    trial.limits += [
        Limit(symbol, "==", dim, node.name) for symbol, (dim, node) in progress.relations.items()
    ]
    return trial


def _settle_holes(trial: Trial) -> list[Hole]:
    """Equations come first, then annotations for impossible literals, and guesses last."""
    equations = trial.equations
    equations.solve_pending()
    if trial.problem.has_zero_sizes:
        _consult_annotations(trial)
    holes = list(equations.holes.values())
    failed = [hole for hole in holes if not equations.is_solved(hole) and not trial.settle(hole)]
    return [hole for hole in failed if not equations.is_solved(hole)]


def _consult_annotations(trial: Trial) -> None:
    equations = trial.equations
    for value in [*trial.model.graph.outputs, *trial.facts]:
        shape = trial.fact(value).shape or ()
        if not any(hole.literal is None for hole in equations.holes_in(*shape)):
            continue
        for dim, claim in zip(shape, claimed_dims(value, len(shape), trial.input_symbols)):
            is_stale = isinstance(claim, int) and bool(trial.problem.frozen)
            if claim is not None and not is_stale:
                equations.solve(dim, claim, Answer(0, ANNOTATED))
    equations.solve_pending()


def _refuse_open_holes(trial: Trial, holes: Sequence[Hole]) -> None:
    by_node: dict[ir.Node, list[Hole]] = {}
    for hole in holes:
        by_node.setdefault(hole.node, []).append(hole)
    for node, own in by_node.items():
        axes = [hole.axis for hole in own]
        which = f"{'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"
        is_zero = own[0].literal is None
        message = (
            f"its size is 0 on {which}, and nothing in the graph says what was meant"
            if is_zero
            else f"nothing in the graph says whether {own[0].literal} on {which} follows the input"
        )
        flag = f"--set '{node.name}:{','.join(f'{axis}=EXPRESSION' for axis in axes)}'"
        names = ", ".join(trial.input_symbols) or "numbers"
        hint = f"settle it with {flag}, giving the output's size in terms of {names}"
        trial.refuse(node, "resize-zero-size" if is_zero else "size-unresolved", message, hint=hint)
