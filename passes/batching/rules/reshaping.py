"""Operators that give the same elements another shape or order, or that read a shape."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.shape_emitter import needs_allowzero
from onnx_mend.ir_utils.shapes.facts import UNKNOWN
from onnx_mend.passes.batching.call import Call, rule
from onnx_mend.passes.batching.emitter import Size
from onnx_mend.passes.batching.moves import stack, to_layout, whole_sizes
from onnx_mend.passes.batching.operand import (
    FIRST_AXIS,
    STACKED,
    Layout,
    NoBatchedForm,
    Operand,
    layout_within,
)
from onnx_mend.passes.batching.rules.along_axes import normalised, run_with_list, without


@rule("Shape")
def _shape(call: Call) -> Sequence[Operand]:
    axes = range(call[0].rank)[call.attribute("start", 0) : call.attribute("end")]
    return call.give(None, call.emit.vector([call.emit.size(call[0], axis) for axis in axes]))


@rule("Size")
def _size(call: Call) -> Sequence[Operand]:
    count = call.emit.times(*call.emit.sizes(call[0]))
    return call.give(None, call.emit.squeeze(call.emit.vector([count]), 0))


@rule("EyeLike")
def _eye_like(call: Call) -> Sequence[Operand]:
    dtype = call[0].fact.dtype
    if dtype is None:
        raise NoBatchedForm("the type of its input is unknown")
    like = call.emit.expand(call.emit.constant([[0]], dtype.numpy()), call.emit.sizes(call[0]))
    return call.run(None, {0: like})


@rule("Transpose")
def _transpose(call: Call) -> Sequence[Operand]:
    x = call[0]
    order = [normalised(a, x.rank) for a in call.attribute("perm") or range(x.rank)[::-1]]
    if x.layout is None or x.axis is None:
        return call.run(STACKED, perm=[0, *(axis + 1 for axis in order)])
    return call.run(x.layout.at(order.index(x.axis)))


@rule("Unsqueeze")
def _unsqueeze(call: Call) -> Sequence[Operand]:
    call.only(0)
    x, rank = call[0], len(call.shape)
    axes = [normalised(axis, rank) for axis in call.ints("axes", 1) or ()]
    if x.layout is None or x.axis is None:
        return run_with_list(call, STACKED, x.value, "axes", [axis + 1 for axis in axes], 13)
    kept = [axis for axis in range(rank) if axis not in axes]
    layout = x.layout.at(kept[x.axis])
    if x.has_own_axis or x.blocks != 1 or 0 not in axes:
        return call.run(layout)
    # `[rows * n, c]` becomes `[rows, n, c]`: the new axis is the one that the batch had once.
    return [to_layout(call.emit, call.run(layout)[0], FIRST_AXIS)]


@rule("Squeeze")
def _squeeze(call: Call) -> Sequence[Operand]:
    call.only(0)
    x, listed = call[0], call.ints("axes", 1)
    ones = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    axes = [normalised(axis, x.rank) for axis in listed or ones]
    if len(call.shape) != x.rank - len(axes):
        raise NoBatchedForm("its axes are not known")
    if not axes:
        return [x]
    if x.axis is not None and x.axis not in axes:
        return run_with_list(call, without(x, axes), x.value, "axes", axes, 13)
    return run_with_list(call, STACKED, call.stacked(0), "axes", [axis + 1 for axis in axes], 13)


@rule("Flatten")
def _flatten(call: Call) -> Sequence[Operand]:
    x, emit = call[0], call.emit
    axis = call.attribute("axis", 1)
    axis += x.rank if axis < 0 else 0
    if x.axis is not None and x.axis < axis and (layout := layout_within(call.shape, 0, x.blocks)):
        return call.run(layout)
    row = emit.sizes(x)
    x, layout = _layout_after(call, x)
    sizes = whole_sizes(emit, [emit.times(*row[:axis]), emit.times(*row[axis:])], layout, x.fact)
    return call.give(layout, emit.reshape(x.value, sizes))


@rule("Reshape")
def _reshape(call: Call) -> Sequence[Operand]:
    call.only(0)
    emit, row = call.emit, _target_sizes(call)
    x, layout = _layout_after(call, call[0], _open_axis(call))
    is_sure = dims.product(x.shape) == dims.product(call.shape)
    if layout.axis is not None and row[layout.axis] == -1 and not is_sure:
        # What does not divide a row might divide the batch, and then the rows would run together.
        x, layout = stack(emit, x), STACKED
    if layout.axis is not None and row[layout.axis] == -1:
        sizes = row
    else:
        sizes = whole_sizes(emit, row, layout, x.fact if is_sure else UNKNOWN)
    target, allows = emit.vector(sizes), needs_allowzero(sizes, emit.opset)
    return call.run(layout, {0: x.value, 1: target}, allowzero=1 if allows else None)


def _open_axis(call: Call) -> int | None:
    """The axis of a -1 that stands for the batch. A later -1 may be `view(batch, -1)`.

    It is not if the results are joined along the first axis, as those of an ensemble's members are.
    """
    target = call[1].fact.elements or ()
    readers = call.node.outputs[0].consumers()
    is_member = bool(readers) and all(
        is_standard(it, "Concat") and attribute(it, "axis") == 0 for it in readers
    )
    return next((a for a in (0, 1)[: 1 + is_member] if target[a : a + 1] == (-1,)), None)


def _target_sizes(call: Call) -> list[Size]:
    """The dims of one row of the result. One of them may be -1."""
    emit, x, target = call.emit, call[0], call[1]
    entries = target.fact.elements or [None] * len(call.shape)
    sizes: list[Size] = []
    for axis, (entry, dim) in enumerate(zip(entries, call.shape)):
        if isinstance(dim, int) and isinstance(entry, int):
            sizes.append(dim)
        elif entry == -1:
            sizes.append(-1)
        elif entry == 0:
            sizes.append(emit.size(x, axis))
        elif entry == dim:
            sizes.append(emit.entry(target.value, axis))
        else:
            return _resolved_at_run_time(call)
    return sizes


def _resolved_at_run_time(call: Call) -> list[Size]:
    """Any entry may turn out to be 0 or -1, so Reshape itself is asked what the target means."""
    emit = call.emit
    one = emit.constant(np.zeros([1] * call[0].rank, np.float32))
    blank = emit.expand(one, emit.sizes(call[0]))
    shape = emit.add("Shape", emit.add("Reshape", blank, call[1].value, **call.node.attributes))
    return [d if isinstance(d, int) else emit.entry(shape, a) for a, d in enumerate(call.shape)]


def _layout_after(call: Call, x: Operand, preferred: int | None = None) -> tuple[Operand, Layout]:
    """Where the batch is once each row has the result's shape. It moves only if it must."""
    layout = _place_in(call.shape, x, preferred)
    if layout is not None:
        return x, layout
    is_merged = x.axis is not None and bool(call.shape)
    return x if x.blocks == 1 else stack(call.emit, x), FIRST_AXIS if is_merged else STACKED


def _place_in(shape: tuple[Dim, ...], x: Operand, preferred: int | None) -> Layout | None:
    places = [it for axis in range(len(shape)) if (it := layout_within(shape, axis, x.blocks))]
    own = [layout for layout in places if shape[layout.axis or 0] == 1]
    if own:
        # Among neighbouring axes of size 1, the batch keeps its place unless one is preferred.
        opened = [layout for layout in own if layout.axis == preferred]
        same = [layout for layout in own if layout.axis == x.axis and x.has_own_axis]
        return (opened or same or own)[0]
    if x.layout == STACKED:
        return None
    # Most operators work along the last axis, so any other is better.
    inner = [layout for layout in places if layout.axis != len(shape) - 1]
    return (inner or places)[-1] if places else None
