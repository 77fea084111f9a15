"""A tensor of its own for each scatter, which may then work in place.

A compiler merges equal tensors, so a plain copy does not help. Each scatter gets a copy that goes
through a choice which always falls the same way, and which can be neither decided nor merged.
"""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    has_one_use,
    is_standard,
    produced_by,
    reads_data,
    required_inputs,
)
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, is_dynamic, lowering, operands
from onnx_mend.passes.lowering.operators.pool_padding import pads_to_same

_SCATTERS = ("ScatterND", "ScatterElements")
_BELOW_EVERY_SUM = -(2**62)
# onnxruntime has no Where for the first of each pair.
_CHOSEN_AS = {ir.DataType.BOOL: ir.DataType.UINT8, ir.DataType.INT8: ir.DataType.INT32}


def may_share_its_target(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return not _is_its_own(operands(node, 3)[0], node, analysis)


@lowering(models="*")
def copy_target(node: ir.Node, rewriter: Rewriter) -> None:
    """Gives each scatter a tensor of its own to write into."""
    data, indices, updates = operands(node, 3)
    if not reads_data(terms := indices):  # a compiler would sum those itself
        given = (updates, data, *required_inputs(rewriter.model))
        unknown = (it for it in given if reads_data(it) and rewriter.fact(it).dtype)
        terms = rewriter.cast(next(unknown, indices), ir.DataType.BOOL)
    rewriter.set_input(node, 0, _copy(rewriter, data, terms))


def pads_a_scatter(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the node pads the dynamic result of a scatter, or may do so for its windows."""
    is_padding = node.op_type == "Pad" or any(attribute(node, "pads", ())) or pads_to_same(node)
    return (
        is_padding and is_dynamic(node, analysis) and bool(produced_by(node.inputs[0], *_SCATTERS))
    )


@lowering(models="*")
def copy_result(node: ir.Node, rewriter: Rewriter) -> None:
    """Keeps the scatter from being moved into the padded tensor."""
    (data, *_) = operands(node, len(node.inputs))
    rewriter.set_input(node, 0, _copy(rewriter, data, rewriter.cast(data, ir.DataType.BOOL)))


def _copy(rewriter: Rewriter, data: ir.Value, terms: ir.Value) -> ir.Value:
    """The choice asks whether the sum of `terms` is above a bound that no sum falls below."""
    op, dtype = Ops(rewriter), rewriter.dtype(data)
    total = rewriter.cast(terms, ir.DataType.INT64)
    always = op.Greater(op.ReduceSum(total, keepdims=0), _BELOW_EVERY_SUM - rewriter.changes)
    copy = op.Where(always, rewriter.cast(data, _CHOSEN_AS.get(dtype, dtype)), 1)
    return rewriter.cast(copy, dtype)


def _is_its_own(data: ir.Value, scatter: ir.Node, analysis: ShapeAnalysis) -> bool:
    """An input of the graph, the result of the scatter before it, or such a copy."""
    if not has_one_use(data) or data.graph is not scatter.graph:
        return False
    producer = data.producer()
    if producer is None:
        return data.is_graph_input()
    if is_standard(producer, "Cast"):
        return _is_its_own(operands(producer, 1)[0], scatter, analysis)
    if is_standard(producer, "Where"):
        test = operands(producer, 3)[0]
        return analysis.fact(test).rank == 0 and is_standard(test.producer(), "Greater")
    return is_standard(producer, *_SCATTERS)
