"""Calls that dynamo writes out for the traced length, and for which it records no range."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import optional_input, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.rules.dynamic_exports import SAME_BRANCH
from onnx_mend.passes.sizes.engine.limits import is_periodic
from onnx_mend.passes.sizes.evidence.exporters import calls
from onnx_mend.passes.sizes.traced.suspicion import Suspicion


def baked_shares(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """A `tensor_split` ends at `k*(n//k) + r`, which is `n` only while `n % k` is `r`."""
    for node in standard_nodes(analysis.model.graph, ("Slice",)):
        source, _, end, axes = (analysis.fact(optional_input(node, at)) for at in range(4))
        if not calls(node, "tensor_split") or not (source.shape and axes.ints and end.dims):
            continue
        rest = source.shape[axes.ints[0]] - end.dims[0]
        if rest != 0 and analysis.is_resolved(rest) and is_periodic(rest):
            message = "dynamo shared the axis out for the remainder that it had at export"
            within = Limit(rest, "==", 0, node.name)
            yield Suspicion(node, "traced-branch", SAME_BRANCH, message, [rest], within)


def baked_halvings(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """`bucketize` is a binary search, with as many steps as the traced boundaries needed."""
    steps = defaultdict[ir.Value | None, list[ir.Node]](list)
    for node in standard_nodes(analysis.model.graph, ("GatherND",)):
        if calls(node, "bucketize"):
            steps[node.inputs[0]].append(node)
    for boundaries, reads in steps.items():
        count, *others = analysis.fact(boundaries).shape or (0,)
        if not others and not isinstance(count, int) and analysis.is_resolved(count):
            message = f"dynamo wrote out {len(reads)} steps of a binary search"
            within = Limit(count, "<=", 2 ** len(reads) - 1, reads[-1].name)
            yield Suspicion(reads[-1], "traced-branch", SAME_BRANCH, message, [count], within)
