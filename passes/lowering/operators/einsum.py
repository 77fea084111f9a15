"""Einsum, two operands at a time: Transpose, Reshape and MatMul."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
)
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    lowering,
    operands,
)

_Labels = list[str]


@lowering(models="equation")
def einsum(node: ir.Node, rewriter: Rewriter) -> Outputs:
    values = operands(node, len(node.inputs))
    terms, result = _parse(attribute(node, "equation"), [rewriter.rank(it) for it in values])
    x, labels = _reduced(rewriter, values[0], terms[0], set(result).union(*terms[1:]))
    for at in range(1, len(values)):
        later = set(result).union(*terms[at + 1 :])
        other, own = _reduced(rewriter, values[at], terms[at], later.union(labels))
        x, labels = _contracted(rewriter, x, labels, other, own, later)
    return [_ordered(rewriter, x, labels, result)]


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[_Labels], _Labels]:
    """A label for each axis. Those under an ellipsis are numbered from its end."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks)]
    if not arrow:
        right = "..." + "".join(sorted(it for it in left if it.isalpha() and left.count(it) == 1))

    def spelled(text: str, count: int) -> _Labels:
        before, dots, after = text.partition("...")
        return [*before, *(str(at) for at in range(-count, 0) if dots), *after]

    return [*map(spelled, texts, hidden)], spelled(right, max(hidden))


def _reduced(
    rewriter: Rewriter, x: ir.Value, labels: _Labels, needed: set[str]
) -> tuple[ir.Value, _Labels]:
    """Takes the diagonal of a repeated label, and sums over those that nothing else has."""
    op, shape, summed = Ops(rewriter), rewriter.dims(x), []
    for axis, label in enumerate(labels):
        if (first := labels.index(label)) < axis:
            places = (rewriter.positions(shape[axis], at, len(shape)) for at in (first, axis))
            x = op.Where(op.Equal(*places), x, 0)
        if first < axis or label not in needed:
            summed.append(axis)
    x = op.ReduceSum(x, summed, keepdims=0) if summed else x
    return x, [label for axis, label in enumerate(labels) if axis not in summed]


def _contracted(
    rewriter: Rewriter, a: ir.Value, of_a: _Labels, b: ir.Value, of_b: _Labels, later: set[str]
) -> tuple[ir.Value, _Labels]:
    batch, inner = (
        [it for it in of_a if it in of_b and (it in later) == kept] for kept in (True, False)
    )
    rows, columns = [it for it in of_a if it not in of_b], [it for it in of_b if it not in of_a]
    in_a, in_b = dict(zip(of_a, rewriter.dims(a))), dict(zip(of_b, rewriter.dims(b)))
    if any((in_a[label] == 1) != (in_b[label] == 1) for label in inner):
        raise CannotRewrite("a broadcast along an axis that is summed is not covered")

    def as_matrices(x: ir.Value, sizes: dict[str, Dim], down: _Labels, across: _Labels) -> ir.Value:
        x = _ordered(rewriter, x, list(sizes), [*batch, *down, *across])
        sides = (dims.product([sizes[label] for label in group]) for group in (down, across))
        return rewriter.builder.reshape(x, [*(sizes[label] for label in batch), *sides])

    product = rewriter.add(
        "MatMul", as_matrices(a, in_a, rows, inner), as_matrices(b, in_b, inner, columns)
    )
    shape = [
        *rewriter.dims(product)[:-2],
        *map(in_a.__getitem__, rows),
        *map(in_b.__getitem__, columns),
    ]
    return rewriter.builder.reshape(product, shape), [*batch, *rows, *columns]


def _ordered(rewriter: Rewriter, x: ir.Value, labels: _Labels, wanted: _Labels) -> ir.Value:
    return (
        x if labels == wanted else rewriter.add("Transpose", x, perm=[*map(labels.index, wanted)])
    )
