"""IREE guesses which dims a Reshape merges, and reads a -1 among computed sizes as a length.

Its guess is wrong only where several dynamic dims become one, so only such a Reshape goes through
rank 1, which leaves nothing to guess. One with at most one dynamic dim and a constant target stays.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import Workaround, operands


@dataclass
class ExplicitReshape(Workaround):
    """Spell out the target of each dynamic Reshape that IREE may misread (IREE 3.14)."""

    name = "iree-explicit-reshape"
    needed_by = "3.14"
    code = "iree-reshape"

    everywhere: bool = False
    """Send every Reshape of several dynamic dims through rank 1. Slower, and a last resort."""

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "Reshape"):
            return None
        source, result = analysis.fact(node.inputs[0]).shape, analysis.fact(node.outputs[0]).shape
        if source is None or result is None:
            return None
        if self._needs_rank_1(source, result):
            return "IREE may merge the wrong dims in a Reshape of several dynamic dims"
        is_plain = constant_tensor(node.inputs[1]) is not None
        if is_plain or _count_dynamic(result) == 0 or _is_explicit(node, analysis):
            return None
        return "IREE may misread a 0 or a -1 in the target of a dynamic Reshape"

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        data, result = node.inputs[0], node.outputs[0]
        assert data is not None
        source, shape = rewriter.dims(data), rewriter.analysis.fact(result).shape or ()
        if all(rewriter.is_known_before(node, dim) for dim in shape):
            target = rewriter.builder.shape(shape)
        else:
            target = _resolve_at_run_time(node, rewriter, source, len(shape))
        if self._needs_rank_1(source, shape):
            node.replace_input_with(0, rewriter.builder.reshape(data, [dims.product(source)]))
        node.replace_input_with(1, target)
        node.attributes["allowzero"] = ir.AttrInt64("allowzero", 1)

    def _needs_rank_1(self, source: Sequence[Dim], result: Sequence[Dim]) -> bool:
        is_guessed = self.everywhere or _count_dynamic(result) <= 1
        return is_guessed and _count_dynamic(source) > 1 and len(result) > 1


def _count_dynamic(shape: Sequence[Dim]) -> int:
    return sum(not isinstance(dim, int) for dim in shape)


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
    """The target with its 0 and -1 worked out by the graph, for one that depends on data."""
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
