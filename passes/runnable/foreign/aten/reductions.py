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
from onnx_mend.passes.runnable.terms import Term

TABLE = ForeignTable()


def _add_total(name: str, op_type: str) -> None:
    @TABLE.row(name)
    def along(x: Term, dim: list[int] | None, keepdim: bool, dtype: int | None) -> Term:
        return accumulated(x, dtype).reduce(op_type, dim, keepdim)

    @TABLE.row(name)
    def by_attributes(x: Term, *, dim: list[int]) -> Term:
        return along(x, dim, False, None)

    @TABLE.row(name)
    def whole(x: Term, dtype: int | None) -> Term:
        return along(x, None, False, dtype)


def _add_extreme(name: str, comparison: str) -> None:
    op_type = name.capitalize()

    @TABLE.row(f"a{name}")
    def values(x: Term, dim: list[int] | None, keepdim: bool = False) -> Term:
        return x.reduce(f"Reduce{op_type}", dim, keepdim)

    @TABLE.row(f"arg{name}")
    def places(x: Term, dim: int | None, keepdim: bool = False) -> Term:
        if dim is None:
            return places(x.reshape(-1), 0).with_rank(x.rank if keepdim else 0)
        return x.op(f"Arg{op_type}", axis=x.axis(dim), keepdims=int(keepdim))

    @TABLE.row(name)
    def pair(x: Term, dim: int, keepdim: bool) -> list[Term]:
        return [values(x, [dim], keepdim), places(x, dim, keepdim)]

    @TABLE.row(name)
    def by_attributes(x: Term, *, dim: int) -> list[Term]:
        return pair(x, dim, False)

    @TABLE.row(name)
    def of_all(x: Term, other: Term | None) -> Term:
        if other is None:
            return values(x, None)
        a, b = promoted(x, other)
        return a.op(op_type, b)

    @TABLE.row(f"cum{name}")
    def so_far(x: Term, dim: int) -> list[Term]:
        return running_extreme(x, dim, comparison)


def _add_truth(name: str, op_type: str) -> None:
    @TABLE.row(name)
    def build(x: Term, dim: list[int] | None, keepdim: bool = False) -> Term:
        """A count also serves an empty axis. uint8 keeps its type."""
        truths = x.to(DataType.BOOL)
        found = (truths if name == "any" else ~truths).to(DataType.INT64)
        result = found.reduce("ReduceSum", dim, keepdim).op(op_type, 0)
        return result.to(DataType.UINT8) if x.dtype == DataType.UINT8 else result


def _add_spread(name: str, finish: Callable[[Term], Term]) -> None:
    @TABLE.row(f"{name}_mean", name, unbiased="correction")
    def with_mean(
        x: Term, dim: list[int] | None, correction: float = 1, keepdim: bool = False
    ) -> list[Term]:
        wide = x.precise()
        centred = wide - wide.reduce("ReduceMean", dim, keep=True)
        sizes = x.sizes().pick(0, Term.vector(x.drafter, dim)) if dim else x.sizes()
        count = sizes.reduce("ReduceProd").to(wide.dtype) - correction
        spread = finish(centred.reduce("ReduceSumSquare", dim, keepdim) / count.op("Relu"))
        return [it.to(x.dtype) for it in (spread, wide.reduce("ReduceMean", dim, keepdim))]

    @TABLE.row(f"{name}_mean", name)
    def whole(x: Term, unbiased: bool) -> list[Term]:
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
def count_nonzero(x: Term, dim: list[int] | None) -> Term:
    return x.to(DataType.BOOL).to(DataType.INT64).reduce("ReduceSum", dim)


@TABLE.row()
def logsumexp(x: Term, dim: list[int], keepdim: bool = False) -> Term:
    return x.reduce("ReduceLogSumExp", dim, keepdim)


@TABLE.row("norm", "linalg_vector_norm", ord="p")
def norm(
    x: Term,
    p: float = 2,
    dim: list[int] | None = None,
    keepdim: bool = False,
    dtype: int | None = None,
) -> Term:
    x = x.to(scalar_type(dtype, x.dtype))
    sizes = abs(x.precise())
    named = {1: "ReduceL1", 2: "ReduceL2", math.inf: "ReduceMax", -math.inf: "ReduceMin"}
    if p in named:
        return sizes.reduce(named[p], dim, keepdim).to(x.dtype)
    if p == 0:
        return sizes.op("Sign").reduce("ReduceSum", dim, keepdim).to(x.dtype)
    return sizes.op("Pow", p).reduce("ReduceSum", dim, keepdim).op("Pow", 1 / p).to(x.dtype)


@TABLE.row()
def frobenius_norm(x: Term, dim: list[int] | None, keepdim: bool = False) -> Term:
    return norm(x, 2, dim, keepdim)


@TABLE.row()
def cosine_similarity(x1: Term, x2: Term, dim: int = 1, eps: float = 1e-8) -> Term:
    a, b = x1.expand(x2.sizes()).precise(), x2.expand(x1.sizes()).precise()
    a, b = (it / norm(it, 2, [dim], True).op("Max", eps) for it in (a, b))
    return (a * b).reduce("ReduceSum", [dim]).to(x1.dtype)


@TABLE.row()
def softmax(x: Term, dim: int, dtype: int | None) -> Term:
    return x.to(scalar_type(dtype, x.dtype)).softmax(dim)


@TABLE.row()
def log_softmax(x: Term, dim: int, dtype: int | None) -> Term:
    return x.to(scalar_type(dtype, x.dtype)).softmax(dim, "LogSoftmax")


@TABLE.row()
def topk(x: Term, k: Term, dim: int = -1, largest: bool = True, _sorted: bool = True) -> list[Term]:
    return x.ops("TopK", 2, [k], axis=x.axis(dim), largest=int(largest))


@TABLE.row()
def sort(x: Term, dim: int = -1, descending: bool = False) -> list[Term]:
    """TopK keeps equal elements in their order, as a stable sort does."""
    return topk(x, x.size(dim), dim, descending)


@TABLE.row("sort")
def _stable_sort(x: Term, _stable: bool | None, dim: int, descending: bool) -> list[Term]:
    return sort(x, dim, descending)


@TABLE.row()
def argsort(x: Term, dim: int = -1, descending: bool = False) -> Term:
    return sort(x, dim, descending)[1]


@TABLE.row("argsort")
def _stable_argsort(x: Term, _stable: bool, dim: int, descending: bool) -> Term:
    return argsort(x, dim, descending)


@TABLE.row("_unique2", "_unique")
def _unique(
    x: Term, _sorted: bool = True, _return_inverse: bool = False, _return_counts: bool = False
) -> list[Term]:
    values, _, inverse, counts = x.ops("Unique", 4)
    return [values, inverse.reshape(x.sizes()), counts]


@TABLE.row()
def cumsum(x: Term, dim: int, dtype: int | None) -> Term:
    x = accumulated(x, dtype)
    return x.op("CumSum", Term.constant(x.drafter, dim))


@TABLE.row()
def cumprod(x: Term, dim: int, dtype: int | None) -> Term:
    return running(accumulated(x, dtype), dim, 1, lambda total, item: total * item)


@TABLE.row()
def logcumsumexp(x: Term, dim: int) -> Term:
    return running(x, dim, -math.inf, logaddexp)


def running(x: Term, dim: int, start: float, step: Callable[[Term, Term], Term]) -> Term:
    """Each element combined with all that come before it along an axis."""
    first = x.like(start).expand(x.pick(dim, 0).sizes())
    return _scan([first], [x], x.axis(dim), lambda *both: [step(*both)])[0]


def running_extreme(x: Term, dim: int, comparison: str) -> list[Term]:
    """The running extreme, and its place. The last of equals wins, and so does a NaN."""

    def step(best: Term, place: Term, item: Term, position: Term) -> list[Term]:
        wins = item.op(comparison, best) | ~item.equals(item)
        return [wins.choose(item, best), wins.choose(position, place)]

    axis = x.axis(dim)
    items = [x, x.size(axis).positions().along(axis, x.rank).expand(x.sizes())]
    return _scan([it.pick(axis, 0) for it in items], items, axis, step)


def _scan(
    states: Sequence[Term], items: Sequence[Term], axis: int, step: Callable[..., list[Term]]
) -> list[Term]:
    """The states after each step. Each item has the type and the other axes of its state."""
    drafter = states[0].drafter
    body = ir.Graph([], [], nodes=[], name="step")
    for like in (*states, *states):
        value = ir.Value(name=drafter.unique_name("mend/step"), type=ir.TensorType(like.dtype))
        drafter.analysis.record(value, Fact(like.dtype, like.fact.shape))
        body.inputs.append(value)
    with drafter.inside(body):
        following = step(*(Term(it, drafter) for it in body.inputs))
        for term in (*following, *[it.op("Identity") for it in following]):
            term.value.type = ir.TensorType(term.dtype)
            body.outputs.append(term.value)
    count, axes = len(states), [axis] * len(states)
    attributes = {"num_scan_inputs": count, "scan_input_axes": axes, "scan_output_axes": axes}
    return states[0].ops("Scan", 2 * count, *states[1:], *items, body=body, **attributes)[count:]
