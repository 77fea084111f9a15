"""Operators of which the analysis knows nothing. Only annotations tell of their results."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact


def analysis_with_declared_ranks(analysis: ShapeAnalysis) -> ShapeAnalysis:
    """The analysis, continued past such operators, so that a Loop need not go on to the outputs."""
    foreign = (node for node in all_nodes(analysis.model.graph) if node.domain)
    if not any(_has_only_claim(v, analysis.fact(v)) for node in foreign for v in node.outputs):
        return analysis
    return _WithDeclaredRanks(analysis.model, analysis.rules).run()


def is_declared_static(value: ir.Value) -> bool:
    """Whether the annotation says that a result has the same shape whatever the data."""
    return value.shape is not None and value.shape.is_static()


def _has_only_claim(value: ir.Value, fact: Fact) -> bool:
    return fact.shape is None and value.shape is not None and isinstance(value.type, ir.TensorType)


class _WithDeclaredRanks(ShapeAnalysis):
    """It takes the type and the rank. A false rank fails loudly, and a false size would not."""

    def infer_node(self, node: ir.Node) -> None:
        super().infer_node(node)
        for value in node.outputs if node.domain else ():
            if _has_only_claim(value, self.facts[value]):
                self.record(
                    value, Fact(value.dtype, tuple(self.fresh() for _ in value.shape or ()))
                )
