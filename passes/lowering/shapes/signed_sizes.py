"""Div and Mod of sizes, in forms that give the same whichever way a division rounds.

A compiler may turn arithmetic on sizes into that of its own scalars. There Div rounds down and Mod
takes the sign of the dividend, where ONNX has each the other way.
"""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, Outputs, is_nonnegative, lowering, made_by, operands
from onnx_mend.passes.lowering.shapes.size_lists import may_be_sizes


def may_round_otherwise(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it divides a few integers, with a remainder, of which one may be negative."""
    (result,) = node.outputs
    if not may_be_sizes(result, analysis) or analysis.fact(result).rank not in (0, 1):
        return False
    if all(is_nonnegative(it, analysis) for it in operands(node, 2)) or _is_exact(node, analysis):
        return False
    sums = result.consumers()
    takers = [node, *(it for total in sums for it in total.outputs[0].consumers())]
    return not any(node in _taken_twice(it) for it in takers)


@lowering(models="fmod")
def whichever_way(node: ir.Node, rewriter: Rewriter) -> Outputs:
    op, (dividend, divisor) = Ops(rewriter), operands(node, 2)
    if node.op_type == "Mod" and not attribute(node, "fmod"):
        return [op.Mod(op.Add(op.Mod(dividend, divisor), divisor), divisor)]
    is_positive = is_nonnegative(divisor, rewriter.analysis)
    size = divisor if is_positive else op.Abs(divisor)
    above, below = (op.Div(op.Max(it, 0), size) for it in (dividend, op.Sub(0, dividend)))
    quotient = op.Sub(above, below)
    quotient = quotient if is_positive else op.Mul(quotient, op.Sign(divisor))
    return [quotient if node.op_type == "Div" else op.Sub(dividend, op.Mul(quotient, divisor))]


def _is_exact(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    first, second = (analysis.fact(it).dims or () for it in node.inputs)
    return len(first) == len(second) == 1 and dims.divide_exactly(*first, *second) is not None


def _taken_twice(node: ir.Node) -> tuple[ir.Node, ...]:
    """The two remainders of `(a % b + b) % b`, if this node is the outer one."""
    total = made_by(operands(node, 2)[0], "Add") if is_standard(node, "Mod") else None
    inner = made_by(operands(total, 2)[0], "Mod") if total else None
    if total is None or inner is None or attribute(node, "fmod") or attribute(inner, "fmod"):
        return ()
    is_private = len(inner.outputs[0].uses()) == len(total.outputs[0].uses()) == 1
    is_same = node.inputs[1] is total.inputs[1] is inner.inputs[1]
    return (inner, node) if is_private and is_same else ()
