"""Operators with bodies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.shapes.facts import VARYING, Element, Fact, Ratio, fact_with, join
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules.sequences import any_item, stacked

RULES = ShapeRules()

MAX_WIDENING_ROUNDS = 8


@RULES.register("If")
def _if(op: Operation) -> list[Fact]:
    branches, condition = (op.attribute("then_branch"), op.attribute("else_branch")), op.scalar(0)
    if condition is not None:
        return op.analysis.infer_graph(branches[0 if condition else 1], [])
    results = []
    for branch in branches:
        with op.analysis.conditionally():
            results.append(op.analysis.infer_graph(branch, []))
    merged: dict[tuple[Dim, Dim], Dim] = {}
    return [
        join(first, second, lambda *pair: merged.setdefault(pair, op.fresh()))
        for first, second in zip(*results, strict=True)
    ]


@RULES.register("Loop")
def _loop(op: Operation) -> list[Fact]:
    first_unknown, count = len(op.analysis.unknowns), len(op.inputs[2:])
    counter = _body_scalar(op, 0, ir.DataType.INT64, None)
    condition = _body_scalar(op, 1, ir.DataType.BOOL, op.scalar(1) if op.has_input(1) else 1)
    (going, *carried), outputs = _fixed_point(
        op, [condition, *op.inputs[2:]], lambda state: _infer_body(op, [counter, *state])
    )
    results = _seen_from_outside(op, [*carried, *outputs[1 + count :]], first_unknown)
    limit = op.scalar(0)
    if going.elements == (1,) and isinstance(limit, int | Expr):
        trips = limit if op.is_nonnegative(limit) else dims.maximum(limit, 0)
    else:
        trips = op.fresh()
    return [*results[:count], *(stacked(fact, trips, 0) for fact in results[count:])]


@RULES.register("Scan", since=9)
def _scan(op: Operation) -> list[Fact]:
    first_unknown = len(op.analysis.unknowns)
    count = len(op.inputs) - op.attribute("num_scan_inputs")
    axes = op.attribute("scan_input_axes") or [0] * len(op.inputs[count:])
    slices, trips = [], None
    for fact, axis in zip(op.inputs[count:], axes, strict=True):
        slices.append(Fact(fact.dtype, None if fact.shape is None else replaced(fact.shape, axis)))
        if fact.shape is not None:
            trips = fact.shape[axis] if trips is None else op.equal(trips, fact.shape[axis])
    carried, outputs = _fixed_point(
        op, op.inputs[:count], lambda state: _infer_body(op, [*state, *slices])
    )
    results = _seen_from_outside(op, [*carried, *outputs[count:]], first_unknown)
    axes = op.attribute("scan_output_axes") or [0] * len(outputs[count:])
    trips = op.or_fresh(trips)
    return [*results[:count], *(stacked(f, trips, axis) for f, axis in zip(results[count:], axes))]


@RULES.register("SequenceMap")
def _sequence_map(op: Operation) -> list[Fact]:
    first_unknown = len(op.analysis.unknowns)
    outputs = _infer_body(op, [any_item(op, fact) if fact.item else fact for fact in op.inputs])
    return _seen_from_outside(op, [Fact(item=fact) for fact in outputs], first_unknown)


def _infer_body(op: Operation, inputs: Sequence[Fact]) -> list[Fact]:
    body = op.attribute("body")
    if len(inputs) != len(body.inputs):
        raise ValueError("the body has another number of inputs than the node gives it")
    with op.analysis.conditionally():
        return op.analysis.infer_graph(body, inputs)


def _fixed_point(
    op: Operation, initial: Sequence[Fact], trip: Callable[[Sequence[Fact]], list[Fact]]
) -> tuple[list[Fact], list[Fact]]:
    """Widens the carried facts until they hold before every trip. Also gives the body's outputs."""
    state = list(initial)
    widened: set[Dim] = set()

    def widen(before: Dim, after: Dim) -> Dim:
        if before not in widened:
            widened.add(before := op.fresh())
        return before

    for _ in range(MAX_WIDENING_ROUNDS):
        if op.analysis.is_exhausted:
            break
        outputs = trip(state)
        joined = [join(a, b, widen) for a, b in zip(state, outputs[: len(state)], strict=True)]
        if joined == state:
            return state, outputs
        state = joined
    state = [Fact(fact.dtype) for fact in state]
    return state, trip(state)


def _seen_from_outside(op: Operation, facts: Iterable[Fact], first_unknown: int) -> list[Fact]:
    """The facts without the symbols of the body, which have another value on each trip."""
    local = dims.symbols_of(*op.analysis.unknowns[first_unknown:])

    def is_local(element: object) -> bool:
        element = element.numerator if isinstance(element, Ratio) else element
        return isinstance(element, Expr) and not local.isdisjoint(element.symbols)

    def outside(fact: Fact, is_item: bool = False) -> Fact:
        unknown = (lambda: VARYING) if is_item else op.fresh
        return Fact(
            fact.dtype,
            fact.shape and tuple(unknown() if is_local(dim) else dim for dim in fact.shape),
            fact.elements and tuple(None if is_local(x) else x for x in fact.elements),
            fact.item and outside(fact.item, is_item=True),
            fact.items and tuple(map(outside, fact.items)),
            fact.is_optional,
        )

    return [outside(fact) for fact in facts]


def _body_scalar(op: Operation, index: int, dtype: ir.DataType, element: Element) -> Fact:
    """A Loop's counter or condition. onnxruntime gives it the rank that the body declares."""
    declared = op.attribute("body").inputs[index].shape
    if declared is None:
        is_scalar = not op.has_input(index) or op.inputs[index].rank == 0
        return fact_with(dtype, (), [element]) if is_scalar else Fact(dtype)
    return fact_with(dtype, (1,) if declared.rank() else (), [element])
