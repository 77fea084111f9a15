"""Compiled code compares few sizes, so past the end of a table it reads on and gives numbers.

It does check that an Expand's target is no longer than its input, which gives the guard.
"""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit, Severity
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.rewriting.limit_guard import excess, guard_limits, unguarded
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.lowering.base import MINIMUM_OPSET
from onnx_mend.passes.sizes.traced.requirements import required_limits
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
    cut = (it for it in required_limits(analysis) if it.relation == "<=")
    found: dict[Dim, Limit] = {}
    for limit in (*stated, *cut):
        if excess(limit) != 0 and analysis.is_resolved(excess(limit)):
            found.setdefault(excess(limit), limit)
    return list(found.values())
