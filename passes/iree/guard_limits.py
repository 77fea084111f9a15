"""IREE compares few sizes as it runs, so past the end of a table it reads on and gives numbers.

It does check that an Expand's target is no longer than its input, which gives the guard.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Limit, Severity
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.nodes import is_standard
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.iree.shapes.broadcasts import stretches
from onnx_mend.passes.iree.workaround import MINIMUM_OPSET, mended

_CODE = "iree-limit"
# onnxruntime has a Where for these.
_CARRIERS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.INT64, ir.DataType.INT32)


@dataclass
class GuardLimits(Pass):
    """Make a run fail outside the model's limits, such as `seq <= 128` (IREE 3.14)."""

    name = "iree-guard-limits"
    needed_by: ClassVar[str] = "3.14"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        analysis = context.analysis(model)
        limits = _limits(analysis, context.limits)
        if not limits or any(map(_is_guarded, model.graph.outputs)):
            return False
        carriers = (v for v in model.graph.outputs if v.producer() and v.dtype in _CARRIERS)
        carrier = next(carriers, None) if model.opset_imports[""] >= MINIMUM_OPSET else None
        for limit in limits:
            problem = f"IREE does not check that {limit}"
            if carrier is None:
                context.report(Diagnostic(code=_CODE, severity=Severity.WARNING, message=problem))
            else:
                context.report(mended(_CODE, problem, limit.node))
        if carrier is not None:
            _guard(Rewriter(model, analysis), carrier, sum(map(_excess, limits)))
        return carrier is not None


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
        if _excess(limit) != 0 and analysis.is_resolved(_excess(limit)):
            found.setdefault(_excess(limit), limit)
    return list(found.values())


def _matched_dims(node: ir.Node, analysis: ShapeAnalysis) -> Iterable[tuple[Dim, Dim]]:
    """Each dim of an input beside the dim of the result that it has to be."""
    if not is_standard(node, "Reshape"):
        return [(stretch.dim, stretch.result) for stretch in stretches(node, analysis)]
    source, result = (analysis.fact(v).shape or () for v in (node.inputs[0], node.outputs[0]))
    changed = [pair for pair in zip(source, result) if pair[0] != pair[1]]
    is_check = len(source) == len(result) and all(dims.cap_of(*pair) for pair in changed)
    return changed if is_check else []


def _excess(limit: Limit) -> Dim:
    """0 where the limit holds, and more where it does not."""
    over = limit.left - limit.right
    return dims.maximum(over, 0 if limit.relation == "<=" else -over)


def _is_guarded(output: ir.Value) -> bool:
    node = output.producer()
    return node is not None and is_standard(node, "Where") and node.inputs[1] is node.inputs[2]


def _guard(rewriter: Rewriter, output: ir.Value, excess: Dim) -> None:
    """Hangs the check on an output by a Where that changes nothing, so that it is not dead code."""
    pair = rewriter.builder.expand(rewriter.constant([True, True]), [2 + excess])
    holds = rewriter.add("Gather", pair, rewriter.constant(0))
    choice = rewriter.insert(rewriter.make_node("Where", [holds, None, None], "Where"))
    readers = tuple(output.uses())
    rewriter.replace(output, choice.outputs[0])
    for reader, index in (*readers, (choice, 1), (choice, 2)):
        reader.replace_input_with(index, output)
