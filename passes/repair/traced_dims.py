"""The gate for the dims that were dynamic at export, and the limits that they have anyway."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import live_nodes
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.rewriting.inlining import MAX_INLINED_NODES, inline_functions, inlined_size
from onnx_mend.ir_utils.rewriting.limit_guard import guard_limits, unguarded
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules.caution import Weight
from onnx_mend.passes.sizes.engine.limits import is_periodic, merge_limits
from onnx_mend.passes.sizes.evidence.examples import observe
from onnx_mend.passes.sizes.traced import (
    contents,
    decoders,
    decompositions,
    fixed_sizes,
    loops,
    numbers,
    outputs,
    pools,
    quotients,
    rows,
    same_padding,
)
from onnx_mend.passes.sizes.traced.ranges import narrowed_ranges, recorded_ranges
from onnx_mend.passes.sizes.traced.requirements import required_limits
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_SEARCHES = (
    loops.unrolled_loops,
    loops.baked_counts,
    contents.baked_masks,
    contents.baked_positions,
    contents.filled_rows,
    decoders.lost_masks,
    decoders.baked_starts,
    fixed_sizes.fixed_pads,
    same_padding.baked_remainders,
    fixed_sizes.fixed_grids,
    numbers.baked_means,
    numbers.baked_scales,
    numbers.baked_widths,
    numbers.baked_corners,
    pools.adaptive_kernels,
    pools.baked_kernels,
    rows.poured_rows,
    decompositions.baked_shares,
    decompositions.baked_halvings,
    outputs.false_outputs,
    quotients.truncated_divisions,
)


class TracedDims:
    """Create it before the request changes any input."""

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self._model, self._context = model, context
        self._ranges = recorded_ranges(model)

    def inline_suspects(self) -> bool:
        """Inlines the local functions, if a sign lies in one. The searches do not follow calls."""
        model = self._model
        has_dims = model.functions and self._context.analysis(model).input_symbols
        if not has_dims or inlined_size(model) > MAX_INLINED_NODES:
            return False
        copy = model.clone()
        inline_functions(copy)
        analysis = ShapeAnalysis(copy, self._context.rules).run()
        is_suspect = any(True for search in _SEARCHES for _ in search(analysis))
        return is_suspect and inline_functions(model)

    def in_doubt_at(self, sizes: Mapping[str, int]) -> frozenset[str]:
        """The dims that must not be fixed at these sizes before `weigh` has seen them."""
        names: frozenset[str] = frozenset()
        for found in self._suspicions(()) if sizes else ():
            within = found.within
            if within is None or not within.symbols <= sizes.keys() or not within.holds(sizes):
                names |= dims.symbols_of(*found.sizes)
        return names

    def weigh(self, frozen: Collection[str]) -> bool:
        """Says whether it added a guard. The dims in `frozen` were static at export."""
        guarded = [limit for found in self._suspicions(frozen) for limit in self._weigh(found)]
        guarded = merge_limits(guarded, {})
        self._context.limits += merge_limits([*self._unstated_limits(), *guarded], {})
        if guarded:
            rewriter = Rewriter(self._model, self._context.analysis(self._model))
            guard_limits(rewriter, guarded)
            rewriter.finish()
        return bool(guarded)

    def _suspicions(self, frozen: Collection[str]) -> Iterator[Suspicion]:
        """Those at live nodes that neither the solver nor an earlier repair has weighed."""
        context, analysis = self._context, self._context.analysis(self._model)
        every = [it for search in _SEARCHES for it in search(analysis)]
        every += narrowed_ranges(analysis, self._ranges)
        live = live_nodes(self._model.graph) if every else set()
        for found in (it for it in every if it.node in live):
            solved = set(context.restored.sample)
            solved = solved if found.is_solved_with_a_sample else solved.intersection(frozen)
            is_settled = context.request.was_settled(found.rule.id, found.node.name)
            if not is_settled and dims.symbols_of(*found.sizes).isdisjoint(solved):
                yield found

    def _weigh(self, found: Suspicion) -> list[Limit]:
        """The limit that keeps the rival out. Without one, the finding is an assumption."""
        context, rule, name = self._context, found.rule, found.node.name
        is_assumed = context.request.assumes(rule.id, name)
        does_count = context.request.least_weight(name) <= Weight.COMMON and not is_assumed
        within = merge_limits([self._widened(found.within)], {}) if found.within else []
        limits = unguarded(self._model.graph, within)
        if found.within is None or (limits and not does_count):
            context.report_assumed(found.code, name, found.message, rule)
            return []
        if limits:
            message = f"{found.message}; the model now fails where that matters"
            context.report_repair(found.code, found.node, message)
        return [replace(it, lifted_by=assume_flag(rule.id)) for it in limits]

    def _widened(self, limit: Limit) -> Limit:
        """A bound moves out to each example, which the result then has to reproduce."""
        if limit.relation == "==" or is_periodic(limit.left):
            return limit
        outputs = {value.name for value in self._model.graph.outputs}
        whole = (it for it in self._context.request.examples if outputs <= it.outputs.keys())
        for seen in (observe(self._model, it) for it in whole):
            if (size := seen.at(limit.left)) is not None and not limit.holds(seen.sizes):
                limit = replace(limit, right=size)
        return limit

    def _unstated_limits(self) -> Iterator[Limit]:
        """The graph's own nodes fail outside these, so they need no guard."""
        model, context = self._model, self._context
        stated = {(it.symbols, it.relation) for it in (*stored_limits(model), *context.limits)}
        for limit in required_limits(context.analysis(model)):
            is_solved = not limit.symbols.isdisjoint(context.restored.sample)
            if not is_solved and (limit.symbols, limit.relation) not in stated:
                yield limit
