"""Moves the nodes of a model without functions to another opset, all of them or none."""

from __future__ import annotations

from collections.abc import Mapping

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import NodeForm, misfit, schema_at
from onnx_mend.ir_utils.graph.nodes import all_nodes, attribute, is_used, subgraphs
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.runtime import OLDEST_OPSET
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.opsets import onnx_converter
from onnx_mend.passes.opsets.ir_version import ir_version_for
from onnx_mend.passes.opsets.meanings import (
    SOFTMAXES,
    change_of_meaning,
    has_statistics_by_position,
)
from onnx_mend.passes.opsets.upgrades import BROADCASTING, Upgrader, has_upgrade

_REVIEWED = range(OLDEST_OPSET, 24)
"""The opsets whose every change is known to `Upgrader`, or harmless to a node that still fits."""


def standard_nodes_at(model: ir.Model, opset: int) -> dict[ir.Node, int]:
    """The `sources` of a model whose nodes were all written for one opset."""
    return {node: opset for node in all_nodes(model.graph) if not node.domain}


def convert_nodes(
    model: ir.Model, context: PassContext, sources: Mapping[ir.Node, int], target: int, hint: str
) -> bool:
    """Rewrites each node from its source opset, and relabels the model. Else refuses one node."""
    rewriter = Rewriter(model, context.analysis(model))
    pieces: dict[ir.Node, onnx.GraphProto] = {}
    for node, source in sources.items():
        try:
            if _needs_converter(node, source, target, rewriter.analysis):
                pieces[node] = onnx_converter.convert(node, rewriter.analysis, source, target)
        except CannotRewrite as reason:
            message = f"{node.op_type} cannot go from opset {source} to {target}: {reason}"
            context.refuse("opset-not-convertible", node.name, message, hint)
            return False
    rewriter.opset = target
    upgrader = Upgrader(rewriter)
    for node, source in sources.items():
        if node in pieces:
            onnx_converter.substitute(node, pieces[node], rewriter)
        else:
            upgrader.upgrade(node, source)
    _relabel(model, target)
    upgrader.finish()
    context.invalidate()
    return True


def _needs_converter(node: ir.Node, source: int, target: int, analysis: ShapeAnalysis) -> bool:
    old, new = schema_at(node.op_type, source), schema_at(node.op_type, target)
    if old is None:
        return False
    if new is None:
        raise CannotRewrite("the operator is newer than that")
    if old.since_version == new.since_version:
        return False
    _refuse_other_meaning(node, source, target, analysis)
    if subgraphs(node):
        return False  # their versions differ only in the types that they admit
    if target < source:
        return True
    if node.op_type in ("Constant", "PRelu") or (
        source >= 6 and _can_upgrade(node, source, target)
    ):
        return False
    is_reviewed = source >= _REVIEWED.start and new.since_version in _REVIEWED
    return not is_reviewed or misfit(NodeForm.of(node), target) is not None


def _can_upgrade(node: ir.Node, source: int, target: int) -> bool:
    is_first_form = "is_test" in node.attributes or "height_scale" in node.attributes
    return has_upgrade(node, source, target) and not is_first_form


def _refuse_other_meaning(node: ir.Node, source: int, target: int, analysis: ShapeAnalysis) -> None:
    """The changes that ONNX's converter overlooks and that its checker cannot see."""

    def crosses(opset: int) -> bool:
        return (source < opset) != (target < opset)

    if node.op_type in SOFTMAXES and target < 13 <= source:
        rank = analysis.fact(node.inputs[0]).rank or 0
        if attribute(node, "axis", -1) not in (-1, rank - 1):
            raise CannotRewrite("before opset 13 it cannot work on an inner axis alone")
    has_axis = node.op_type in BROADCASTING and crosses(7) and "axis" in node.attributes
    has_axis |= node.op_type == "PRelu" and crosses(7) and bool(change_of_meaning(node, analysis))
    if has_axis and any(analysis.fact(value).rank is None for value in node.inputs):
        raise CannotRewrite("it broadcasts along an axis, and an operand's rank is unknown")
    if node.op_type == "Scan" and crosses(9):
        raise CannotRewrite("its batch axis was removed in opset 9")
    if crosses(9) and has_statistics_by_position(node, analysis):
        raise CannotRewrite("statistics for each position were removed in opset 9")
    if node.op_type == "Dropout" and crosses(10) and any(map(is_used, node.outputs[1:])):
        raise CannotRewrite("its mask is boolean from opset 10 on")
    if node.op_type == "GroupNormalization" and target < 21 <= source:
        raise CannotRewrite("its scale is per group before opset 21, and per channel from then on")


def _relabel(model: ir.Model, version: int) -> None:
    if version > model.opset_imports[""]:
        model.ir_version = max(model.ir_version, ir_version_for("", version))
    model.opset_imports[""] = version
    for node in all_nodes(model.graph):
        if not node.domain:
            node.version = None
