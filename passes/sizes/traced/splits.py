"""`tensor_split`, whose parts dynamo sizes for the remainder that the traced length had."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import optional_input, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.rules.dynamic_exports import SAME_BRANCH
from onnx_mend.passes.sizes.engine.limits import is_periodic
from onnx_mend.passes.sizes.evidence.exporters import calls
from onnx_mend.passes.sizes.traced.suspicion import Suspicion


def baked_shares(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each last part. It ends at `k*(n//k) + r`, which is `n` only while `n % k` is `r`."""
    for node in standard_nodes(analysis.model.graph, ("Slice",)):
        source, _, end, axes = (analysis.fact(optional_input(node, at)) for at in range(4))
        if not calls(node, "tensor_split") or not (source.shape and axes.ints and end.dims):
            continue
        rest = source.shape[axes.ints[0]] - end.dims[0]
        if rest != 0 and analysis.is_resolved(rest) and is_periodic(rest):
            message = "dynamo shared the axis out for the remainder that it had at export"
            within = Limit(rest, "==", 0, node.name)
            yield Suspicion(node, "traced-branch", SAME_BRANCH, message, [rest], within)
