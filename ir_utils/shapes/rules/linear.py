"""Matrix products and the layers made of them."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import ShapeRules

RULES = ShapeRules()

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@RULES.register("MatMul")
def _matmul(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype or op.inputs[1].dtype, matmul(op, op.shape(0), op.shape(1)))


@RULES.register("MatMulInteger")
def _matmul_integer(op: Operation) -> Fact:
    return Fact(ir.DataType.INT32, matmul(op, op.shape(0), op.shape(1)))


@RULES.register("QLinearMatMul")
def _qlinear_matmul(op: Operation) -> Fact:
    return Fact(op.inputs[7].dtype, matmul(op, op.shape(0), op.shape(3)))


@RULES.register("Gemm")
def _gemm(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype or op.inputs[1].dtype, gemm(op, 1, 2))


@RULES.register("Det")
def _determinant(op: Operation) -> Fact:
    *batch, rows, columns = op.shape(0)
    op.equal(rows, columns)
    return Fact(op.inputs[0].dtype, tuple(batch))


@RULES.register("Einsum")
def _einsum(op: Operation) -> Fact:
    left, arrow, output = op.attribute("equation").replace(" ", "").partition("->")
    sizes: dict[str, Dim] = {}
    batch: tuple[Dim, ...] = ()
    for index, term in zip(range(len(op.inputs)), left.split(","), strict=True):
        front, ellipsis, back = term.partition("...")
        shape = op.shape(index, None if ellipsis else len(term))
        end = len(shape) - len(back)
        batch = op.broadcast(batch, shape[len(front) : end])
        for label, dim in zip(front + back, shape[: len(front)] + shape[end:], strict=True):
            (sizes[label],) = op.broadcast([sizes.get(label, 1)], [dim])
    if not arrow:
        output = "..." + "".join(sorted(label for label in sizes if left.count(label) == 1))
    front, ellipsis, back = output.partition("...")
    shape = (*(sizes[x] for x in front), *(batch if ellipsis else ()), *(sizes[x] for x in back))
    return Fact(op.inputs[0].dtype, shape)


@RULES.register(*_GATES)
def _recurrent(op: Operation) -> list[Fact]:
    directions = 2 if op.attribute("direction") == "bidirectional" else 1
    hidden = op.attribute("hidden_size") or op.shape(2, 3)[2]
    gates = _GATES[op.node.op_type] * hidden
    op.match(1, directions, gates, op.shape(0, 3)[2])
    op.match(2, directions, gates, hidden)
    op.match(3, directions, 2 * gates)
    return recurrent_outputs(op, directions, hidden)


def recurrent_outputs(op: Operation, directions: int, hidden: Dim) -> list[Fact]:
    """The outputs of a recurrent layer. States that lengths and first states fit the batch."""
    is_batch_first = op.attribute("layout", 0)
    steps, batch = op.shape(0, 3)[1::-1] if is_batch_first else op.shape(0, 3)[:2]
    (batch,) = op.match(4, batch)
    state: tuple[Dim, ...] = (
        (batch, directions, hidden) if is_batch_first else (directions, batch, hidden)
    )
    state = op.match(6, *op.match(5, *state))
    if is_batch_first:
        shape: tuple[Dim, ...] = (state[0], steps, directions, hidden)
    else:
        shape = (steps, directions, state[1], hidden)
    dtype = op.inputs[0].dtype
    return [Fact(dtype, shape), Fact(dtype, state), Fact(dtype, state)]


def matmul(op: Operation, left: Sequence[Dim], right: Sequence[Dim]) -> tuple[Dim, ...]:
    """The shape of a product as in `numpy.matmul`. States that the factors fit."""
    op.equal(left[-1], right[-2 if len(right) > 1 else 0])
    columns = right[-1:] if len(right) > 1 else ()
    return (*op.broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


def transposed(shape: tuple[Dim, ...]) -> tuple[Dim, ...]:
    """The shape with its last two axes swapped."""
    return (*shape[:-2], *shape[:-3:-1])


def gemm(op: Operation, right_index: int, bias_index: int) -> tuple[Dim, ...]:
    """The shape of a product with a matrix that obeys `transA` and `transB`."""
    left, right = op.shape(0, 2 if op.version < 29 else None), op.shape(right_index, 2)
    left = transposed(left) if op.attribute("transA") else left
    right = transposed(right) if op.attribute("transB") else right
    shape = matmul(op, left, right)
    op.broadcast_into(shape, bias_index)
    return shape
