"""Compiled code compares few sizes, so past the end of a table it reads on and gives numbers.

It does check that an Expand's target is no longer than its input, which gives the guard.
"""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit, Severity
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.rewriting.limit_guard import excess, guard_limits, unguarded
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.lowering.base import MINIMUM_OPSET
from onnx_mend.passes.lowering.shapes.broadcasts import stretches
from onnx_mend.passes.targets.target import TargetPass


class GuardLimits(TargetPass):
    """Make a run fail outside the model's limits, such as `seq <= 128`."""

    name = "{}-guard-limits"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        analysis = context.analysis(model)
        limits = unguarded(model.graph, _limits(analysis, [*context.limits, *stored_limits(model)]))
        has_carrier = any(value.producer() for value in model.graph.outputs)
        is_possible = has_carrier and model.opset_imports.get("", 0) >= MINIMUM_OPSET
        for limit in limits:
            problem = f"does not check that {limit}"
            if is_possible:
                self.report_mended(context, "limit", problem, limit.node)
            else:
                context.report(self.target.finding(Severity.ERROR, "limit", problem, limit.node))
        if limits and is_possible:
            guard_limits(Rewriter(model, analysis), limits)
        return bool(limits) and is_possible


def _limits(analysis: ShapeAnalysis, stated: list[Limit]) -> list[Limit]:
    """Those that a repair brought, and those of the tables that the graph cuts to length."""
    cut = (
        Limit(wanted, "<=", cap, node.name)
        for node in analysis.model.graph
        if node not in analysis.malformed
        for given, wanted in _matched_dims(node, analysis)
        if (cap := dims.cap_of(given, wanted) or 0) > 1
    )
    found: dict[Dim, Limit] = {}
    for limit in (*stated, *cut):
        if excess(limit) != 0 and analysis.is_resolved(excess(limit)):
            found.setdefault(excess(limit), limit)
    return list(found.values())


def _matched_dims(node: ir.Node, analysis: ShapeAnalysis) -> Iterable[tuple[Dim, Dim]]:
    """Each dim of an input beside the dim of the result that it has to be."""
    if not is_standard(node, "Reshape"):
        return [(stretch.dim, stretch.result) for stretch in stretches(node, analysis)]
    source, result = (analysis.fact(v).shape or () for v in (node.inputs[0], node.outputs[0]))
    changed = [pair for pair in zip(source, result) if pair[0] != pair[1]]
    is_check = len(source) == len(result) and all(dims.cap_of(*pair) for pair in changed)
    return changed if is_check else []
