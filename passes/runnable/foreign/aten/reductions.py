"""Operators that combine or order the elements along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.runnable.foreign.aten.pointwise import logaddexp
from onnx_mend.passes.runnable.foreign.aten.types import accumulated, promoted, scalar_type
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()


def _add_total(name: str, op_type: str) -> None:
    @TABLE.row(name)
    def along(x: Tensor, dim: list[int] | None, keepdim: bool, dtype: int | None) -> Tensor:
        return accumulated(x, dtype).reduce(op_type, dim, keepdim)

    @TABLE.row(name)
    def by_attributes(x: Tensor, *, dim: list[int]) -> Tensor:
        return along(x, dim, False, None)

    @TABLE.row(name)
    def whole(x: Tensor, dtype: int | None) -> Tensor:
        return along(x, None, False, dtype)


def _add_extreme(name: str, comparison: str) -> None:
    op_type = name.capitalize()

    @TABLE.row(f"a{name}")
    def values(x: Tensor, dim: list[int] | None, keepdim: bool = False) -> Tensor:
        return x.reduce(f"Reduce{op_type}", dim, keepdim)

    @TABLE.row(f"arg{name}")
    def places(x: Tensor, dim: int | None, keepdim: bool = False) -> Tensor:
        if dim is None:
            return places(x.reshape(-1), 0).with_rank(x.rank if keepdim else 0)
        return x.op(f"Arg{op_type}", axis=x.axis(dim), keepdims=int(keepdim))

    @TABLE.row(name)
    def pair(x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
        return [values(x, [dim], keepdim), places(x, dim, keepdim)]

    @TABLE.row(name)
    def by_attributes(x: Tensor, *, dim: int) -> list[Tensor]:
        return pair(x, dim, False)

    @TABLE.row(name)
    def of_all(x: Tensor, other: Tensor | None) -> Tensor:
        if other is None:
            return values(x, None)
        a, b = promoted(x, other)
        return a.op(op_type, b)

    @TABLE.row(f"cum{name}")
    def so_far(x: Tensor, dim: int) -> list[Tensor]:
        return running_extreme(x, dim, comparison)


def _add_truth(name: str, op_type: str) -> None:
    @TABLE.row(name)
    def build(x: Tensor, dim: list[int] | None, keepdim: bool = False) -> Tensor:
        """A count also serves an empty axis. uint8 keeps its type."""
        truths = x.to(DataType.BOOL)
        found = (truths if name == "any" else ~truths).to(DataType.INT64)
        result = found.reduce("ReduceSum", dim, keepdim).op(op_type, 0)
        return result.to(DataType.UINT8) if x.dtype == DataType.UINT8 else result


def _add_spread(name: str, finish: Callable[[Tensor], Tensor]) -> None:
    @TABLE.row(f"{name}_mean", name, unbiased="correction")
    def with_mean(
        x: Tensor, dim: list[int] | None, correction: float = 1, keepdim: bool = False
    ) -> list[Tensor]:
        wide = x.precise()
        centred = wide - wide.reduce("ReduceMean", dim, keep=True)
        sizes = x.sizes().pick(0, Tensor.vector(x.drafter, dim)) if dim else x.sizes()
        count = sizes.reduce("ReduceProd").to(wide.dtype) - correction
        spread = finish(centred.reduce("ReduceSumSquare", dim, keepdim) / count.op("Relu"))
        return [it.to(x.dtype) for it in (spread, wide.reduce("ReduceMean", dim, keepdim))]

    @TABLE.row(f"{name}_mean", name)
    def whole(x: Tensor, unbiased: bool) -> list[Tensor]:
        return with_mean(x, None, unbiased)


_add_total("sum", "ReduceSum")
_add_total("mean", "ReduceMean")
_add_total("prod", "ReduceProd")
_add_extreme("max", "GreaterOrEqual")
_add_extreme("min", "LessOrEqual")
_add_truth("any", "Greater")
_add_truth("all", "Equal")
_add_spread("var", lambda variance: variance)
_add_spread("std", lambda variance: variance.op("Sqrt"))


@TABLE.row()
def count_nonzero(x: Tensor, dim: list[int] | None) -> Tensor:
    return x.to(DataType.BOOL).to(DataType.INT64).reduce("ReduceSum", dim)


@TABLE.row()
def logsumexp(x: Tensor, dim: list[int], keepdim: bool = False) -> Tensor:
    return x.reduce("ReduceLogSumExp", dim, keepdim)


@TABLE.row("norm", "linalg_vector_norm", ord="p")
def norm(
    x: Tensor,
    p: float = 2,
    dim: list[int] | None = None,
    keepdim: bool = False,
    dtype: int | None = None,
) -> Tensor:
    x = x.to(scalar_type(dtype, x.dtype))
    sizes = abs(x.precise())
    named = {1: "ReduceL1", 2: "ReduceL2", math.inf: "ReduceMax", -math.inf: "ReduceMin"}
    if p in named:
        return sizes.reduce(named[p], dim, keepdim).to(x.dtype)
    if p == 0:
        return sizes.op("Sign").reduce("ReduceSum", dim, keepdim).to(x.dtype)
    return sizes.op("Pow", p).reduce("ReduceSum", dim, keepdim).op("Pow", 1 / p).to(x.dtype)


@TABLE.row()
def frobenius_norm(x: Tensor, dim: list[int] | None, keepdim: bool = False) -> Tensor:
    return norm(x, 2, dim, keepdim)


@TABLE.row()
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    a, b = x1.expand(x2.sizes()).precise(), x2.expand(x1.sizes()).precise()
    a, b = (it / norm(it, 2, [dim], True).op("Max", eps) for it in (a, b))
    return (a * b).reduce("ReduceSum", [dim]).to(x1.dtype)


@TABLE.row()
def softmax(x: Tensor, dim: int, dtype: int | None) -> Tensor:
    return x.to(scalar_type(dtype, x.dtype)).softmax(dim)


@TABLE.row()
def log_softmax(x: Tensor, dim: int, dtype: int | None) -> Tensor:
    return x.to(scalar_type(dtype, x.dtype)).softmax(dim, "LogSoftmax")


@TABLE.row()
def topk(
    x: Tensor, k: Tensor, dim: int = -1, largest: bool = True, _sorted: bool = True
) -> list[Tensor]:
    return x.ops("TopK", 2, [k], axis=x.axis(dim), largest=int(largest))


@TABLE.row()
def sort(x: Tensor, dim: int = -1, descending: bool = False) -> list[Tensor]:
    """TopK keeps equal elements in their order, as a stable sort does."""
    return topk(x, x.size(dim), dim, descending)


@TABLE.row("sort")
def _stable_sort(x: Tensor, _stable: bool | None, dim: int, descending: bool) -> list[Tensor]:
    return sort(x, dim, descending)


@TABLE.row()
def argsort(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    return sort(x, dim, descending)[1]


@TABLE.row("argsort")
def _stable_argsort(x: Tensor, _stable: bool, dim: int, descending: bool) -> Tensor:
    return argsort(x, dim, descending)


@TABLE.row("_unique2", "_unique")
def _unique(
    x: Tensor, _sorted: bool = True, _return_inverse: bool = False, _return_counts: bool = False
) -> list[Tensor]:
    values, _, inverse, counts = x.ops("Unique", 4)
    return [values, inverse.reshape(x.sizes()), counts]


@TABLE.row()
def cumsum(x: Tensor, dim: int, dtype: int | None) -> Tensor:
    x = accumulated(x, dtype)
    return x.op("CumSum", Tensor.constant(x.drafter, dim))


@TABLE.row()
def cumprod(x: Tensor, dim: int, dtype: int | None) -> Tensor:
    return running(accumulated(x, dtype), dim, 1, lambda total, item: total * item)


@TABLE.row()
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    return running(x, dim, -math.inf, logaddexp)


def running(x: Tensor, dim: int, start: float, step: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Each element combined with all that come before it along an axis."""
    first = x.like(start).expand(x.pick(dim, 0).sizes())
    return _scan([first], [x], x.axis(dim), lambda *both: [step(*both)])[0]


def running_extreme(x: Tensor, dim: int, comparison: str) -> list[Tensor]:
    """The running extreme, and its place. The last of equals wins, and so does a NaN."""

    def step(best: Tensor, place: Tensor, item: Tensor, position: Tensor) -> list[Tensor]:
        wins = item.op(comparison, best) | ~item.equals(item)
        return [wins.choose(item, best), wins.choose(position, place)]

    axis = x.axis(dim)
    items = [x, x.size(axis).positions().along(axis, x.rank).expand(x.sizes())]
    return _scan([it.pick(axis, 0) for it in items], items, axis, step)


def _scan(
    states: Sequence[Tensor], items: Sequence[Tensor], axis: int, step: Callable[..., list[Tensor]]
) -> list[Tensor]:
    """The states after each step. Each item has the type and the other axes of its state."""
    drafter = states[0].drafter
    body = ir.Graph([], [], nodes=[], name="step")
    for like in (*states, *states):
        value = ir.Value(name=drafter.unique_name("mend/step"), type=ir.TensorType(like.dtype))
        drafter.analysis.record(value, Fact(like.dtype, like.fact.shape))
        body.inputs.append(value)
    with drafter.inside(body):
        following = step(*(Tensor(it, drafter) for it in body.inputs))
        for operand in (*following, *[it.op("Identity") for it in following]):
            operand.value.type = ir.TensorType(operand.dtype)
            body.outputs.append(operand.value)
    count, axes = len(states), [axis] * len(states)
    attributes = {"num_scan_inputs": count, "scan_input_axes": axes, "scan_output_axes": axes}
    return states[0].ops("Scan", 2 * count, *states[1:], *items, body=body, **attributes)[count:]
