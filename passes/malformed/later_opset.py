"""Moves a model whose opset is in doubt to a later one, keeping what each node was meant to do."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import standard_nodes
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.choices import choose
from onnx_mend.passes.opsets.conversion import convert_nodes, standard_nodes_at
from onnx_mend.passes.opsets.meanings import CHANGED_OPERATORS, Change, change_of_meaning
from onnx_mend.passes.rules.malformed import DECLARED_OPSET, EARLIER_OPSET, LATER_OPSET

_CODE = "opset-ambiguous"


def changed_nodes(model: ir.Model, context: PassContext) -> dict[ir.Node, Change]:
    """The nodes whose results depend on the opset."""
    nodes = standard_nodes(model.graph, CHANGED_OPERATORS)
    changes = {node: change_of_meaning(node, context.analysis(model)) for node in nodes}
    return {node: change for node, change in changes.items() if change is not None}


def source_opset(
    context: PassContext, node: ir.Node, change: Change, possible: Collection[int], sign: str
) -> int:
    """An opset at which the node means what it was meant to. `sign` says why that is in doubt."""
    is_later = min(possible) >= change.opset
    if min(possible) < change.opset <= max(possible):
        meanings = {
            EARLIER_OPSET: f"it {change.earlier}, as before opset {change.opset}",
            LATER_OPSET: f"it {change.later}, as from opset {change.opset} on",
        }
        fault = f"{sign}, so this {node.op_type} has two meanings"
        is_later = choose(context, _CODE, node.name, fault, meanings) is LATER_OPSET
    return change.opset if is_later else change.opset - 1


def convert_or_halt(
    model: ir.Model, context: PassContext, sources: Mapping[ir.Node, int], target: int
) -> bool:
    """Says whether the model is at the target now."""
    hint = "export the model again at one opset"
    context.is_halted = context.is_halted or not convert_nodes(
        model, context, sources, target, hint
    )
    return not context.is_halted


def raise_for_types(
    model: ir.Model, context: PassContext, needs: Mapping[ir.Node, tuple[int, ir.DataType]]
) -> bool:
    """Raises the opset to the first one at which each of these nodes takes its type."""
    declared = model.opset_imports[""]
    culprit = max(needs, key=lambda node: needs[node][0])
    target = needs[culprit][0]
    sign = f"{culprit.name!r} needs opset {target} and the file declares {declared}"
    sources = standard_nodes_at(model, declared)
    for node, change in changed_nodes(model, context).items():
        if change.opset <= declared:
            continue
        if change.opset <= target or context.request.assumes(LATER_OPSET.id, node.name):
            sources[node] = source_opset(context, node, change, (declared, change.opset), sign)
        else:
            message = f"{sign} -> it {change.earlier}, as at opset {declared}"
            context.report_assumed(_CODE, node.name, message, DECLARED_OPSET, [change.later])
    target = max(target, *sources.values())
    for node, (opset, dtype) in needs.items():
        message = (
            f"{node.op_type} takes {dtype} from opset {opset} on: opset {declared} -> {target}"
        )
        context.report_repair("type-needs-opset", node, message)
    return convert_or_halt(model, context, sources, target)
