"""Products in plainer shapes, and determinants."""

from __future__ import annotations

import itertools

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, optional_input
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    CONV_ATTRIBUTES,
    Ops,
    Outputs,
    lowering,
    operands,
)

LARGEST_DETERMINANT = 5


def has_a_vector(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return 1 in (analysis.fact(value).rank for value in node.inputs)


@lowering()
def matmul(node: ir.Node, rewriter: Rewriter) -> Outputs:
    a, b = operands(node, 2)
    dropped = [axis for axis, x in ((-2, a), (-1, b)) if rewriter.rank(x) == 1]
    a = rewriter.unsqueeze(a, 0) if -2 in dropped else a
    product = rewriter.add("MatMul", a, rewriter.unsqueeze(b, 1) if -1 in dropped else b)
    rank = rewriter.rank(product)
    return [rewriter.add_with_axes("Squeeze", product, [rank + axis for axis in dropped])]


def is_no_matrix(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return analysis.fact(node.inputs[0]).rank not in (None, 2)


def lacks_a_term(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Gemm is scaled and has no bias, or has one that does not count."""
    if optional_input(node, 2) is None:
        return bool(attribute(node, "alpha", 1.0) != 1)
    return not attribute(node, "beta", 1.0)


@lowering(models="alpha beta transA transB")
def gemm(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (a, b, c), op = operands(node, 3), Ops(rewriter)
    rank, beta = rewriter.rank(a), attribute(node, "beta", 1.0)
    if attribute(node, "transA") and rank > 1:
        a = op.Transpose(a, perm=[*range(rank - 2), rank - 1, rank - 2])
    product = op.MatMul(a, op.Transpose(b, perm=[1, 0]) if attribute(node, "transB") else b)
    scaled = op.Mul(product, attribute(node, "alpha", 1.0))
    return [op.Add(scaled, op.Mul(c, beta)) if c and beta else scaled]


def is_depthwise_in_3d(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    weight = analysis.fact(node.inputs[1]).shape or ()
    return len(weight) == 5 and weight[1] == 1 and attribute(node, "group", 1) > 1


@lowering(models=CONV_ATTRIBUTES)
def depthwise_conv(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Groups of two channels: each channel comes twice, with half the weight."""
    (x, weight, bias), op = operands(node, 3), Ops(rewriter)
    twice = rewriter.constant(np.arange(attribute(node, "group")).repeat(2))
    half = op.Mul(weight, 0.5)
    inputs = (op.Gather(x, twice, axis=1), op.Concat(half, half, axis=1), bias)
    return [rewriter.add("Conv", *filter(None, inputs), **node.attributes)]


@lowering()
def determinant(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Leibniz's formula: a signed product for each permutation of the columns."""
    (x,), op = operands(node, 1), Ops(rewriter)
    *batch, _, size = rewriter.dims(x)
    if not isinstance(size, int) or not 0 < size <= LARGEST_DETERMINANT:
        raise CannotRewrite(f"only matrices of up to {LARGEST_DETERMINANT} rows are covered")
    orders = np.array(list(itertools.permutations(range(size))))
    flat = rewriter.builder.reshape(x, [*batch, size * size])
    terms = rewriter.constant(np.linalg.det(np.eye(size)[orders]), rewriter.dtype(x).numpy())
    for row, columns in enumerate(orders.T):
        terms = op.Mul(terms, op.Gather(flat, rewriter.constant(row * size + columns), axis=-1))
    return [op.ReduceSum(terms, [-1], keepdims=0)]


def has_groups_in_3d(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return analysis.fact(node.inputs[1]).rank == 5 and attribute(node, "group", 1) > 1


def has_many_groups(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it has 32 groups or more, and is not depthwise."""
    is_depthwise = (analysis.fact(node.inputs[1]).shape or ())[1:2] == (1,)
    return attribute(node, "group", 1) >= 32 and not is_depthwise


@lowering(models=CONV_ATTRIBUTES)
def conv_by_group(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """One Conv for each group."""
    groups = attribute(node, "group")
    settings = {name: it for name, it in node.attributes.items() if name != "group"}

    def part(value: ir.Value, axis: int, group: int) -> ir.Value:
        size = rewriter.dims(value)[axis] // groups
        return rewriter.slice(value, axis, group * size, (group + 1) * size)

    split = list(zip(filter(None, node.inputs), (1, 0, 0)))
    results = [
        rewriter.add("Conv", *(part(*it, group) for it in split), **settings)
        for group in range(groups)
    ]
    return [rewriter.add("Concat", *results, axis=1)]
