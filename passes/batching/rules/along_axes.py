"""Operators that work along some axes, and alike at each position of the others."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

import onnx_ir as ir

from onnx_mend.passes.batching.call import RULES, Call, rule
from onnx_mend.passes.batching.keys import MS, names
from onnx_mend.passes.batching.moves import stack, to_layout
from onnx_mend.passes.batching.operand import STACKED, Layout, NoBatchedForm, Operand
from onnx_mend.passes.batching.size_operands import REDUCTIONS

# The operators with an attribute `axis` whose results have the input's rank, with its default.
_ONE_AXIS = {
    **dict.fromkeys(names("Hardmax LogSoftmax Softmax LpNormalization TopK"), -1),
    **dict.fromkeys(names("LogCumSumExp Split"), 0),
    MS + "QLinearSoftmax": -1,
}
# The operators that work on their last axes, with the number of these.
_LAST_AXES = {
    **dict.fromkeys(["Det", "Trilu", MS + "Trilu", MS + "Inverse"], 2),
    **dict.fromkeys(names("BiasGelu FastGelu", MS), 1),
}


def normalised(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise NoBatchedForm(f"it has no axis {axis}")
    return axis % rank


def along(call: Call, x: Operand, axes: Collection[int]) -> tuple[Operand, int]:
    """The operand with the batch in none of these axes, and by how much its axes have shifted."""
    (x,), shift = together(call, [x], axes)
    return x, shift


def together(call: Call, xs: Sequence[Operand], axes: Collection[int]) -> tuple[list[Operand], int]:
    """As `along`, for operands of one rank, which all get the same layout."""
    offers = (
        x.layout
        for x in xs
        if x.layout is not None and x.axis is not None and x.axis not in axes
        if all(other.rank == x.rank and other.shape[x.axis] == x.shape[x.axis] for other in xs)
    )
    layout = next(offers, STACKED)
    return [to_layout(call.emit, x, layout) for x in xs], int(layout == STACKED)


def without(x: Operand, removed: Collection[int]) -> Layout | None:
    """The layout of the operand once these axes are gone."""
    if x.layout is None or x.axis is None:
        return x.layout
    return x.layout.at(x.axis - sum(axis < x.axis for axis in removed))


def run_with_list(
    call: Call, layout: Layout | None, data: ir.Value, name: str, numbers: list[int], since: int
) -> list[Operand]:
    """Emits the node with a list that is an attribute before an opset, and input 1 from then on."""
    if call.opset >= since:
        return call.run(layout, {0: data, 1: call.emit.constant(numbers)})
    return call.run(layout, {0: data}, **{name: numbers})


def axes_of_one_axis(call: Call, default: int) -> range:
    """Before opset 13, a Softmax took all axes from `axis` on, and by default from 1."""
    flattens = "max" in call.node.op_type and call.attribute("opset", call.opset) < 13
    default = 1 if flattens and not call.node.domain else default
    axis = normalised(call.attribute("axis", default), call[0].rank)
    return range(axis, call[0].rank if flattens else axis + 1)


def reduced_axes(call: Call) -> list[int] | None:
    """None for a reduction that does nothing."""
    listed, rank = call.ints("axes", 1), call[0].rank
    if not listed and call.attribute("noop_with_empty_axes"):
        return None
    return [normalised(axis, rank) for axis in listed or range(rank)]


def _one_axis(call: Call, default: int) -> Sequence[Operand]:
    call.only(0)
    axes = axes_of_one_axis(call, default)
    x, shift = along(call, call[0], axes)
    return call.run(x.layout, {0: x.value}, **({"axis": axes[0] + 1} if shift else {}))


def _last_axes(call: Call, count: int) -> Sequence[Operand]:
    call.only(0)
    x, _ = along(call, call[0], range(call[0].rank - count, call[0].rank))
    return call.run(x.layout, {0: x.value})


RULES.update({key: functools.partial(_one_axis, default=it) for key, it in _ONE_AXIS.items()})
RULES.update({key: functools.partial(_last_axes, count=it) for key, it in _LAST_AXES.items()})


@rule(*REDUCTIONS)
def _reduce(call: Call) -> Sequence[Operand]:
    call.only(0)
    x, keeps = call[0], call.attribute("keepdims", 1)
    if (axes := reduced_axes(call)) is None:
        return call.run(x.layout)
    since = 13 if call.node.op_type == "ReduceSum" else 18
    if not axes:  # an empty list would reduce the batch
        column = call.emit.unsqueeze(x.value, 1)
        reduced = run_with_list(call, STACKED, column, "axes", [1], since)[0].value
        return call.give(STACKED, call.emit.squeeze(reduced, 1) if keeps else reduced)
    x, shift = along(call, x, axes)
    layout = x.layout if keeps else without(x, axes)
    if not shift:
        return call.run(layout)
    return run_with_list(call, layout, x.value, "axes", [axis + 1 for axis in axes], since)


@rule("ArgMax", "ArgMin")
def _arg_extreme(call: Call) -> Sequence[Operand]:
    axis = normalised(call.attribute("axis", 0), call[0].rank)
    x, shift = along(call, call[0], [axis])
    layout = x.layout if call.attribute("keepdims", 1) else without(x, [axis])
    return call.run(layout, {0: x.value}, axis=axis + shift)


@rule("CumSum", "CumProd")
def _cumulative(call: Call) -> Sequence[Operand]:
    call.only(0)
    axis = normalised((call.ints("axis", 1) or (0,))[0], call[0].rank)
    x, shift = along(call, call[0], [axis])
    return call.run(x.layout, {0: x.value, 1: call.emit.constant(axis + shift)})


@rule("MeanVarianceNormalization")
def _mean_variance(call: Call) -> Sequence[Operand]:
    if call.opset < 9:
        raise NoBatchedForm("its batched form needs opset 9")
    axes = [normalised(axis, call[0].rank) for axis in call.attribute("axes", (0, 2, 3))]
    x, shift = along(call, call[0], axes)
    return call.run(x.layout, {0: x.value}, axes=[axis + shift for axis in axes])


@rule("DFT")
def _dft(call: Call) -> Sequence[Operand]:
    call.only(0)
    rank = call[0].rank
    axis = normalised((call.ints("axis", 2) or (-2 if call.opset >= 20 else 1,))[0], rank)
    x, shift = along(call, call[0], [axis, rank - 1])
    if call.opset >= 20:
        return call.run(x.layout, {0: x.value, 2: call.emit.constant(axis + shift)})
    return call.run(x.layout, {0: x.value}, axis=axis + shift)


@rule("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _layer_norm(call: Call) -> Sequence[Operand]:
    x, rank = call[0], call[0].rank
    axis = normalised(call.attribute("axis", -1), rank)
    weights = [it for it in call.inputs[1:] if it is not None]
    if call.is_batched(1, 2) and not call.gives(1) and not call.gives(2):
        return [_with_row_weights(call, axis)]
    call.only(0)
    x, shift = along(call, x, range(min(axis, *(rank - it.rank for it in weights)), rank))
    return call.run(x.layout, {0: x.value}, **({"axis": axis + 1} if shift else {}))


def _with_row_weights(call: Call, axis: int) -> Operand:
    """An adaptive normalisation, as a plain one and a product."""
    x, scale, bias = call[0], call[1], call.get(2)
    if scale.fact.dtype is None:
        raise NoBatchedForm("the type of its scale is unknown")
    one = call.emit.constant([1], scale.fact.dtype.numpy())
    ones = call.emit.expand(one, call.emit.sizes(x)[axis:])
    x, shift = along(call, x, range(axis, x.rank)) if x.is_batched else (x, 0)
    plain = call.run(
        x.layout, {0: x.value, 1: ones, **({2: None} if bias else {})}, axis=axis + shift
    )
    scaled = call.derive("Mul", plain[0], scale)
    return scaled if bias is None else call.derive("Add", scaled, bias)


@rule("Concat")
def _concat(call: Call, indices: Sequence[int] | None = None) -> Sequence[Operand]:
    indices = range(len(call.inputs)) if indices is None else indices
    axis = normalised(call.attribute("axis"), len(call.shape))
    parts = [call[index] for index in indices]
    if all(x.axis == axis and x.layout == Layout(axis, x.shape[axis]) for x in parts):  # type: ignore[arg-type]
        # Whole batches are joined, as for classifier-free guidance.
        return call.run(Layout(axis, sum(x.layout.outer for x in parts if x.layout)))
    parts, shift = together(call, parts, [axis])
    return call.run(
        parts[0].layout, {i: x.value for i, x in zip(indices, parts)}, axis=axis + shift
    )


@rule(MS + "QLinearConcat")
def _quantised_concat(call: Call) -> Sequence[Operand]:
    indices = range(2, len(call.inputs), 3)
    call.only(*indices)
    return _concat(call, indices)  # type: ignore[call-arg]


@rule("Compress")
def _compress(call: Call) -> Sequence[Operand]:
    call.only(0)
    if call.attribute("axis") is None:
        x = stack(call.emit, call.derive("Reshape", call[0], call.constant([-1])))
        return call.run(STACKED, {0: x.value}, axis=1)
    axis = normalised(call.attribute("axis"), call[0].rank)
    x, shift = along(call, call[0], [axis])
    return call.run(x.layout, {0: x.value}, axis=axis + shift)


@rule("OneHot")
def _one_hot(call: Call) -> Sequence[Operand]:
    call.only(0)
    x = call[0]
    axis = normalised(call.attribute("axis", -1), x.rank + 1)
    if x.layout is None or x.axis is None:
        return call.run(STACKED, axis=axis + 1)
    return call.run(x.layout.at(x.axis + (axis <= x.axis)))
