"""Gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.batching.call import Call, rule
from onnx_mend.passes.batching.emitter import Size
from onnx_mend.passes.batching.keys import MS
from onnx_mend.passes.batching.moves import stack
from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm, Operand
from onnx_mend.passes.batching.rules.along_axes import along, normalised, together


@rule("Gather")
def _gather(call: Call) -> Sequence[Operand]:
    data, indices = call[0], call[1]
    axis = normalised(call.attribute("axis", 0), data.rank)
    if not data.is_batched:
        return _look_up(call, axis)
    if indices.is_batched:
        return _gather_from_own_row(call, axis)
    # Of each run of strings after the axis, onnxruntime copies only the first.
    is_text = data.fact.dtype == ir.DataType.STRING
    data, shift = along(call, data, range(axis, data.rank) if is_text else [axis])
    if data.layout is None or data.axis is None or shift:
        return call.run(STACKED, {0: data.value}, axis=axis + 1)
    return call.run(data.layout.at(data.axis + (indices.rank - 1) * (data.axis > axis)))


@rule(MS + "GatherBlockQuantized")
def _gather_quantised(call: Call) -> Sequence[Operand]:
    call.only(1)
    return _look_up(call, normalised(call.attribute("gather_axis", 0), call[0].rank))


def _look_up(call: Call, axis: int) -> Sequence[Operand]:
    indices = call[1]
    if indices.layout is None or indices.axis is None:
        return call.give_along(axis, call.values({})[0])
    return call.run(indices.layout.at(axis + indices.axis))


def _gather_from_own_row(call: Call, axis: int) -> Sequence[Operand]:
    emit, data, count = call.emit, call[0], call[1].rank
    front = emit.move_axis(call.stacked(0), data.rank + 1, axis + 1, 1)
    indices = call.derive_with_axes("Unsqueeze", _as_int64(call, call[1]), count)
    found = emit.add("GatherND", front, _with_row_numbers(call, indices))
    picked, skipped = range(1, 1 + count), range(1 + count, 1 + count + axis)
    order = [0, *skipped, *picked, *range(1 + count + axis, count + data.rank)]
    is_sorted = order == sorted(order)
    return call.give(STACKED, found if is_sorted else emit.add("Transpose", found, perm=order))


@rule("GatherElements", "ScatterElements", "Scatter")
def _elements(call: Call) -> Sequence[Operand]:
    axis = normalised(call.attribute("axis", 0), call[0].rank)
    operands, shift = together(call, [call[i] for i in range(len(call.inputs))], [axis])
    inputs = {index: x.value for index, x in enumerate(operands)}
    return call.run(operands[0].layout, inputs, axis=axis + shift)


@rule("GatherND")
def _gather_nd(call: Call) -> Sequence[Operand]:
    data, indices, shared = call[0], call[1], call.attribute("batch_dims", 0)
    if not data.is_batched and not shared:
        indices, _ = along(call, indices, [indices.rank - 1])
        return call.run(indices.layout, {1: indices.value})
    if shared:
        return call.run(STACKED, {0: call.stacked(0), 1: call.stacked(1)}, batch_dims=shared + 1)
    return call.run(STACKED, {0: call.stacked(0), 1: _with_row_numbers(call, indices)})


@rule("ScatterND")
def _scatter_nd(call: Call) -> Sequence[Operand]:
    indices = _with_row_numbers(call, call[1])
    return call.run(STACKED, {0: call.stacked(0), 1: indices, 2: call.stacked(2)})


@rule("Range")
def _range(call: Call) -> Sequence[Operand]:
    """`arange(start, start + n)`, as for the positions after each row's own cache."""
    call.only(0, 1)
    start, limit = call.node.inputs[:2]
    total = limit and limit.producer()
    terms = list(total.inputs) if total and is_standard(total, "Add") else []
    if start not in terms or call[0].fact.dtype != ir.DataType.INT64:
        raise NoBatchedForm("a row's data decides its length")
    terms.remove(start)
    span = (
        call.scope.operand(terms[0])
        if terms[0] and total and total.graph is call.node.graph
        else None
    )
    if span is None or span.is_batched:
        raise NoBatchedForm("a row's data decides its length")
    return [call.derive("Add", call.derive("Range", call.constant(0), span, call[2]), call[0])]


def _with_row_numbers(call: Call, indices: Operand) -> ir.Value:
    """Stacked index tuples, each of which starts with the number of its row."""
    emit = call.emit
    sizes: list[Size] = [1, *emit.sizes(indices)[:-1], 1]
    numbers = emit.expand(emit.row_numbers(indices.rank + 1), sizes)
    return emit.add("Concat", numbers, stack(emit, indices).value, axis=indices.rank)


def _as_int64(call: Call, indices: Operand) -> Operand:
    if indices.fact.dtype is None:
        raise NoBatchedForm("the type of its indices is unknown")
    is_long = indices.fact.dtype == ir.DataType.INT64
    return indices if is_long else call.derive("Cast", indices, to=int(ir.DataType.INT64))
