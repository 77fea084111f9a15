"""Loop and If with no control flow: every trip written out, and both branches computed."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import (
    all_nodes,
    attribute,
    constant_tensor,
)
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.rewriting.splicing import splice
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Outputs,
    choose,
    constant_ints,
    lowering,
    operands,
    through_identities,
)

MOST_UNROLLED_NODES = 50_000


@lowering(models="body")
def unroll(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Each trip's condition must follow from constants, as that of a counter does."""
    trips, condition, *states = operands(node, len(node.inputs))
    body: ir.Graph = attribute(node, "body")
    most = constant_ints(rewriter, trips)[0] if trips else math.inf
    size = sum(1 for _ in all_nodes(body)) + 1
    rows: list[list[ir.Value]] = []
    condition = condition or rewriter.constant(True)
    for weight in list(body.initializers.values()):  # or each trip would get a copy
        if (tensor := constant_tensor(weight)) is not None and not weight.is_graph_output():
            weight.replace_all_uses_with(rewriter.constant(tensor.numpy()))
            del body.initializers[weight.name or ""]
    while len(rows) < most and _holds(condition, rewriter):
        if len(rows) * size > MOST_UNROLLED_NODES:
            raise CannotRewrite(f"its trips would take more than {MOST_UNROLLED_NODES} nodes")
        piece = body.clone(allow_outer_scope_values=True)
        condition, *results = splice(
            rewriter, piece, [rewriter.constant(len(rows)), condition, *states]
        )
        states, row = results[: len(states)], results[len(states) :]
        rows.append([rewriter.unsqueeze(value, 0) for value in row])
        rewriter.release([condition, *results, *rows[-1]])
    return [*states, *(rewriter.add("Concat", *column, axis=0) for column in zip(*rows))]


def _holds(condition: ir.Value, rewriter: Rewriter) -> bool:
    known = rewriter.fact(condition).ints
    if known is None:
        raise CannotRewrite("its number of trips depends on data")
    return bool(known[0])


@lowering(models="else_branch then_branch")
def select(node: ir.Node, rewriter: Rewriter) -> Outputs:
    branches: list[ir.Graph] = [attribute(node, f"{it}_branch") for it in ("then", "else")]
    for pair in zip(*(branch.outputs for branch in branches)):
        first, second = (rewriter.fact(value).static_shape for value in pair)
        if first is None or first != second:
            raise CannotRewrite("the results of its branches may differ in shape")
    condition = rewriter.builder.reshape(operands(node, 1)[0], [])
    results = [splice(rewriter, it.clone(allow_outer_scope_values=True), []) for it in branches]
    return [choose(rewriter, condition, *pair) for pair in zip(*results)]


def only_picks(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether an If has a result that neither branch computes."""

    def is_computed(value: ir.Value, branch: ir.Graph) -> bool:
        source = through_identities(value)
        return source.graph is branch and constant_tensor(source) is None

    branches = [attribute(node, f"{it}_branch") for it in ("then", "else")]
    return not all(
        any(map(is_computed, pair, branches)) for pair in zip(*(it.outputs for it in branches))
    )
