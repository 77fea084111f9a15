"""Keeps a NaN alive up to the node that tests for it."""

from __future__ import annotations

import functools

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, Outputs, is_float, lowering, made_by, operands

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "GridSample", "MatMul")
"""These spread a NaN, or make no promise about it, so no model relies on one that goes in."""


def compares_with_itself(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """`x == x`, which is how JAX and older code test for NaN."""
    is_equal = is_standard(node, "Equal") and node.inputs[0] is node.inputs[1]
    return is_equal and is_float(node, analysis)


@lowering()
def is_a_number(node: ir.Node, rewriter: Rewriter) -> Outputs:
    op = Ops(rewriter)
    return [op.Not(op.IsNaN(operands(node, 2)[0]))]


def bounds_what_is_tested(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Clip, Max or Min may get a NaN first, and a later node looks for one."""
    if not is_float(node, analysis) or constant_tensor(node.inputs[0]) or _is_restored(node):
        return False
    pending, seen = [node], {node}
    while pending:
        if is_standard(step := pending.pop(), "IsNaN") or compares_with_itself(step, analysis):
            return True
        later = {it for it in step.successors() if not is_standard(it, *_LAYERS, "Shape")} - seen
        pending += later
        seen |= later
    return False


@lowering()
def bounded_or_nan(node: ir.Node, rewriter: Rewriter) -> Outputs:
    op, (x, *others) = Ops(rewriter), node.inputs
    bounds = zip(("Max", "Min") if node.op_type == "Clip" else [node.op_type] * len(others), others)

    def bounded(value: ir.Value | None, how: tuple[str, ir.Value | None]) -> ir.Value | None:
        op_type, bound = how
        return bound and op.Where(op.IsNaN(value), value, rewriter.add(op_type, value, bound))

    return [functools.reduce(bounded, (it for it in bounds if it[1]), x)]


def _is_restored(node: ir.Node) -> bool:
    """Whether it is read only where a test finds no NaN. A Gather may broadcast that test."""
    return all(
        is_standard(reader, "Where")
        and index == 2
        and made_by(operands(reader, 3)[0], "IsNaN", "Gather")
        for reader, index in node.outputs[0].uses()
    )
