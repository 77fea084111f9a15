"""`-(-n // 2)`, which two exporters write so that it is wrong at odd sizes."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.request import assume_flag, sample_flags
from onnx_mend.passes.rules.sizes import FLOORED_QUOTIENT, TRUNCATED_QUOTIENT
from onnx_mend.passes.sizes.evidence.truncation import inexact_quotient
from onnx_mend.passes.sizes.traced.suspicion import Suspicion


def truncated_divisions(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each Div of a negated size. Both roundings give the same where it leaves no remainder."""
    for node in standard_nodes(analysis.model.graph, ("Div",)):
        size, divisor = inexact_quotient(analysis, node) or (0, 1)
        if size != 0 and analysis.is_resolved(size) and dims.bounds(size)[1] <= 0:
            flags = f"{sample_flags(dims.symbols_of(size))} {assume_flag(FLOORED_QUOTIENT.id)}"
            yield Suspicion(
                node,
                "truncated-division",
                TRUNCATED_QUOTIENT,
                f"it rounds a negative size up, unlike Python's `//` (to round down, give {flags})",
                [size],
                Limit(-size % divisor, "==", 0, node.name),
                is_solved_with_a_sample=True,
            )
