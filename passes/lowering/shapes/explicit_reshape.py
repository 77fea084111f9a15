"""Reshapes that leave nothing to guess: which dims merge, or what a 0 or a -1 stands for."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.doubts import doubts_about
from onnx_mend.passes.lowering.base import lowering, operands


def regroups_dynamic_dims(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether several dynamic dims go into a result of several axes."""
    source, result = analysis.fact(node.inputs[0]).shape, analysis.fact(node.outputs[0]).shape
    return _count_dynamic(source or ()) > 1 and len(result or ()) > 1


def merges_dynamic_dims(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether, besides, at most one dim of the result is dynamic."""
    result = analysis.fact(node.outputs[0]).shape or ()
    return regroups_dynamic_dims(node, analysis) and _count_dynamic(result) <= 1


def has_open_target(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the result is dynamic, and its computed target may hold a 0 or a -1."""
    source, result = analysis.fact(node.inputs[0]).shape, analysis.fact(node.outputs[0]).shape
    if source is None or not _count_dynamic(result or ()):
        return False
    return constant_tensor(node.inputs[1]) is None and not _is_explicit(node, analysis)


@lowering(models="allowzero")
def spell_out_target(node: ir.Node, rewriter: Rewriter) -> None:
    """Gives a Reshape the dims of its result as its target."""
    source, shape = rewriter.dims(operands(node, 2)[0]), rewriter.fact(node.outputs[0]).shape or ()
    is_known = all(rewriter.is_known_before(node, dim) for dim in shape)
    if is_known and not _may_copy_into_an_output(node, rewriter.analysis):
        target = rewriter.builder.shape(shape)
    else:
        target = _resolve_at_run_time(node, rewriter, source, len(shape))
    node.replace_input_with(1, target)
    node.attributes["allowzero"] = ir.AttrInt64("allowzero", 1)


@lowering(models="allowzero")
def through_rank_1(node: ir.Node, rewriter: Rewriter) -> None:
    """Flattens the data first, so that the Reshape only splits."""
    data = operands(node, 2)[0]
    spell_out_target.apply(node, rewriter)
    node.replace_input_with(0, rewriter.builder.reshape(data, [dims.product(rewriter.dims(data))]))


def _count_dynamic(shape: Sequence[Dim]) -> int:
    return sum(not isinstance(dim, int) for dim in shape)


def _may_copy_into_an_output(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a computed 0 copies the input's dim in some run, and an output then shows that."""
    differing = doubts_about(analysis).when_empty
    return node.outputs[0] in differing and any(
        it in differing for it in analysis.model.graph.outputs
    )


def _is_explicit(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the target holds the result's dims themselves."""
    target = operands(node, 2)[1]
    if not attribute(node, "allowzero"):
        return False
    entries = analysis.fact(target).dims
    return is_standard(target.producer(), "Abs") or (entries is not None and -1 not in entries)


def _resolve_at_run_time(
    node: ir.Node, rewriter: Rewriter, source: Sequence[Dim], rank: int
) -> ir.Value:
    """The target with its 0 and -1 worked out by the graph, where its dims do not tell them."""
    add, constant, shape = rewriter.add, rewriter.constant, rewriter.builder.shape
    target = operands(node, 2)[1]
    if not attribute(node, "allowzero"):
        copied = shape([*source, *[0] * rank][:rank])
        target = add("Where", add("Equal", target, constant(0)), copied, target)
    others = constant([1])
    for axis in range(rank):
        others = add("Mul", others, add("Abs", rewriter.slice(target, 0, axis, axis + 1)))
    rest = add("Div", shape([dims.product(source)]), add("Max", others, constant([1])))
    # The Abs changes nothing. It shows `_is_explicit` that no -1 is left.
    return add("Abs", add("Where", add("Equal", target, constant(-1)), rest, target))
