"""The solver's one entry: finds the next solution for a pass, and applies or refuses it."""

from __future__ import annotations

import functools
import shlex
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.graph.nodes import all_nodes, live_nodes
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.sizes.analyses.spelt_pools import spelt_pools
from onnx_mend.passes.sizes.engine.apply import apply_edits, can_apply
from onnx_mend.passes.sizes.engine.budget import SEARCH_STEPS, Budget
from onnx_mend.passes.sizes.engine.findings import diagnostics_of, explain
from onnx_mend.passes.sizes.engine.gate import CONTESTED
from onnx_mend.passes.sizes.engine.limits import merge_limits
from onnx_mend.passes.sizes.engine.refusals import refusals
from onnx_mend.passes.sizes.engine.search import Search, Solution
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.evidence.export_sizes import ExportSizes
from onnx_mend.passes.sizes.evidence.gathered import Evidence
from onnx_mend.passes.sizes.evidence.least_sizes import least_sizes
from onnx_mend.passes.sizes.evidence.user import node_named
from onnx_mend.passes.sizes.operators import OPERATORS
from onnx_mend.passes.sizes.problem import Problem
from onnx_mend.passes.sizes.sites.spelt_pool import decide_spelt_pool

_ZERO_CODES = ("resize-zero-size", "reshape-zero-size")


class Solver:
    """Call `solve`, and unless the model is to be left as it is, `apply` and `state_limits`."""

    _solution: Solution

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self._model, self._context = model, context
        self._named_sides: dict[str, int] = {}

    def solve(self, export: ExportSizes, frozen: set[str]) -> None:
        """Finds the solution for this attempt, or the likeliest reading with its conflicts."""
        self._solution = self._next_solution(export, frozen)
        if self.is_refused and export.has_zero_sizes and not export.sample:
            self._solve_static_zeros(export)

    @property
    def is_refused(self) -> bool:
        """Whether conflicts remain."""
        return bool(self._solution.walk.plan.conflicts) and not self._named_sides

    @property
    def first_conflict(self) -> str:
        """Why the dims cannot be restored."""
        walk = self._solution.walk
        conflict, sample = walk.plan.conflicts[0], walk.problem.sample
        reason = f"no other size can be restored: at {conflict.node.name}, {conflict.message}"
        flags = " ".join(f"--sample {shlex.quote(f'{it}={sample[it]}')}" for it in sorted(sample))
        return (
            f"{reason}; {flags} shows what would settle that"
            if conflict.code == CONTESTED
            else reason
        )

    def apply(self) -> bool:
        """Reports the decisions or the refusals, makes the edits, and says if there were any."""
        walk, context, only = self._solution.walk, self._context, None
        decisions, held = walk.plan.decisions, context.restored.batches
        if self._named_sides:
            decisions = [it for it in decisions if it.slot.code in _ZERO_CODES]
            only = {decision.slot.node for decision in decisions}
        deferred: dict[str, dict[int, str]] = {}
        for batch in held:
            for name, axis in batch.inputs.items():
                deferred.setdefault(name, {})[axis] = str(batch.size or batch.name)
        errors = refusals(self._solution, OPERATORS, deferred) if self.is_refused else []
        for name in context.request.explain:
            context.diagnostics += explain(walk, node_named(self._model, name))
        if can_apply(walk):
            context.diagnostics += diagnostics_of(self._solution, decisions)
        context.diagnostics += errors
        is_edited = can_apply(walk) and apply_edits(walk, only)
        interface.replace_dims(self._model.graph.inputs, self._named_sides)
        return is_edited

    def state_limits(self) -> None:
        """Adds the solution's limits, and those that only the edited model shows."""
        walk = self._solution.walk
        if self.is_refused or self._named_sides:
            return
        sample = walk.problem.sample
        frozen = {name: size for name, size in sample.items() if name in walk.problem.frozen}
        least = least_sizes(self._context.analysis(self._model), frozen) if frozen else ()
        self._context.limits += merge_limits([*walk.plan.limits, *least], sample)

    def _next_solution(self, export: ExportSizes, frozen: set[str]) -> Solution:
        model, context = self._model, self._context
        has_lengths = any(export.sample.get(name, 1) > 1 for name in frozen)
        pools = list(spelt_pools(context.analysis(model), export.sample)) if has_lengths else []
        live = set(live_nodes(model.graph)).difference(*(it.inner for it in pools))
        problem = Problem(
            model=model,
            rules=context.rules,
            live=dict.fromkeys(node for node in all_nodes(model.graph) if node in live),
            composites={it.last: functools.partial(decide_spelt_pool, pool=it) for it in pools},
            sample=export.sample,
            frozen=frozenset(frozen),
            fixed={name: size for name, (size, _) in export.fixed.items()},
            has_zero_sizes=export.has_zero_sizes,
            evidence=Evidence.gather(model, context.request),
            as_written=context.analysis(model),
            roles=read_roles(context.analysis(model)),
        )
        alternatives, fresh = context.alternatives, Search(OPERATORS, Budget(SEARCH_STEPS))
        search = alternatives.searches.setdefault(tuple(export.sample), fresh)
        search.reject(alternatives.distance)
        solution = search.next(problem)
        alternatives.has_more = search.has_more
        for node, sizes in problem.evidence.sizes.items():
            for axis in sizes:
                if (node, axis) not in solution.walk.decide.set_by_hand:
                    message = f"{node.name} ({node.op_type}) has no size to set on axis {axis}"
                    raise UsageError(message)
        return solution

    def _solve_static_zeros(self, export: ExportSizes) -> None:
        """Numbers have no origin, so a static image's sides are named while zeros are solved."""
        graph, sides = self._model.graph, {}
        for value in graph.inputs:
            sizes = [dim if isinstance(dim, int) else 0 for dim in value.shape or ()]
            if len(sizes) >= 4 and all(sizes[1:]):
                channels = 1 if sizes[1] <= sizes[-1] else len(sizes) - 1
                for axis in set(range(1, len(sizes))) - {channels}:
                    name = interface.dim_name(value, axis, interface.dim_names(graph))
                    interface.set_dim(value, axis, name)
                    sides[name] = sizes[axis]
        found = self._next_solution(replace(export, sample=sides), set(sides)) if sides else None
        if found is not None and can_apply(found.walk) and not _doubts_a_zero(found):
            self._solution, self._named_sides = found, sides
        else:
            interface.replace_dims(graph.inputs, sides)


def _doubts_a_zero(solution: Solution) -> bool:
    return any(it.decision.slot.code in _ZERO_CODES for it in solution.verdict.refused)
