"""The gate for the dims that were dynamic at export, and the limits that they have anyway."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import live_nodes
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.rewriting.limit_guard import guard_limits, unguarded
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules.caution import Weight
from onnx_mend.passes.sizes.engine.limits import merge_limits
from onnx_mend.passes.sizes.traced import contents, fixed_sizes, loops, outputs, pools, quotients
from onnx_mend.passes.sizes.traced.requirements import required_limits
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_SEARCHES = (
    loops.unrolled_loops,
    loops.baked_counts,
    contents.baked_masks,
    contents.filled_rows,
    fixed_sizes.fixed_pads,
    fixed_sizes.fixed_grids,
    pools.one_cell_pools,
    outputs.false_outputs,
    quotients.truncated_divisions,
)


def weigh_traced_dims(model: ir.Model, context: PassContext, frozen: Collection[str]) -> bool:
    """Says whether it added a guard. The dims in `frozen` were static at export."""
    guarded = [
        limit for it in _suspicions(model, context, frozen) for limit in _weigh(model, context, it)
    ]
    guarded = merge_limits(guarded, {})
    context.limits += merge_limits([*_unstated_limits(model, context), *guarded], {})
    if guarded:
        rewriter = Rewriter(model, context.analysis(model))
        guard_limits(rewriter, guarded)
        rewriter.finish()
    return bool(guarded)


def _suspicions(
    model: ir.Model, context: PassContext, frozen: Collection[str]
) -> Iterator[Suspicion]:
    """Those at live nodes that neither the solver nor an earlier repair has weighed."""
    every = [it for search in _SEARCHES for it in search(context.analysis(model))]
    live = live_nodes(model.graph) if every else set()
    for found in (it for it in every if it.node in live):
        solved = context.restored.sample if found.is_solved_with_a_sample else frozen
        is_settled = context.request.was_settled(found.rule.id, found.node.name)
        if not is_settled and dims.symbols_of(*found.sizes).isdisjoint(solved):
            yield found


def _weigh(model: ir.Model, context: PassContext, found: Suspicion) -> list[Limit]:
    """The limit that keeps the rival out. Without one, the finding is an assumption."""
    request, rule, name = context.request, found.rule, found.node.name
    does_count = request.least_weight(name) <= Weight.COMMON and not request.assumes(rule.id, name)
    limits = unguarded(model.graph, merge_limits([found.within], {})) if found.within else []
    if found.within is None or (limits and not does_count):
        context.report_assumed(found.code, name, found.message, rule)
        return []
    if limits:
        message = f"{found.message}; the model now fails where that matters"
        context.report_repair(found.code, found.node, message)
    return [replace(it, lifted_by=assume_flag(rule.id)) for it in limits]


def _unstated_limits(model: ir.Model, context: PassContext) -> Iterator[Limit]:
    """The graph's own nodes fail outside these, so they need no guard."""
    stated = {(it.symbols, it.relation) for it in (*stored_limits(model), *context.limits)}
    for limit in required_limits(context.analysis(model)):
        is_solved = not limit.symbols.isdisjoint(context.restored.sample)
        if not is_solved and (limit.symbols, limit.relation) not in stated:
            yield limit
