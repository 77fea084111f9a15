"""Operators that take a list with an entry for each axis, and cut, pad or stretch by it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.passes.batching.call import Call, rule
from onnx_mend.passes.batching.emitter import END, Size
from onnx_mend.passes.batching.moves import nearest_layout, stack, to_layout, with_rank
from onnx_mend.passes.batching.operand import STACKED, Layout, NoBatchedForm, Operand
from onnx_mend.passes.batching.rules.along_axes import along, normalised


@rule("Slice")
def _slice(call: Call) -> Sequence[Operand]:
    call.only(0)
    listed = call.ints("axes", 3)
    if listed is None:
        count = len(call.attribute("starts")) if call.opset < 10 else call[1].shape[0]
        if not isinstance(count, int):
            raise NoBatchedForm("its axes are not known")
        listed = tuple(range(count))
    axes = [normalised(axis, call[0].rank) for axis in listed]
    if call[0].axis in axes and _takes_whole(call, axes.index(call[0].axis)):
        return _with_open_end(call, axes.index(call[0].axis))
    x, shift = along(call, call[0], axes)
    if not shift:
        return call.run(x.layout)
    shifted = [axis + 1 for axis in axes]
    if call.opset < 10:
        return call.run(STACKED, {0: x.value}, axes=shifted)
    return call.run(STACKED, {0: x.value, 3: call.emit.constant(shifted, _index_type(call))})


def _index_type(call: Call) -> np.dtype[np.integer]:
    return (call[1].fact.dtype or ir.DataType.INT64).numpy()


def _takes_whole(call: Call, position: int) -> bool:
    """Whether the Slice lists the batch's axis only to keep it, as TensorFlow's do."""
    x, steps = call[0], call.get(4)
    lists = [call[1].fact.ints, call[2].fact.ints] if call.opset >= 10 else [None]
    if x.axis is None or None in lists or (steps is not None and steps.fact.ints is None):
        return False
    step = 1 if steps is None else (steps.fact.ints or ())[position]
    return (lists[0] or ())[position] == 0 and step == 1 and call.shape[x.axis] == x.shape[x.axis]


def _with_open_end(call: Call, position: int) -> Sequence[Operand]:
    ends, dtype = list(call[2].fact.ints or ()), _index_type(call)
    ends[position] = min(END, np.iinfo(dtype).max)
    return call.run(call[0].layout, {2: call.emit.constant(ends, dtype)})


@rule("Pad")
def _pad(call: Call) -> Sequence[Operand]:
    call.only(0)
    emit, x, listed = call.emit, call[0], call.ints("axes", 3)
    axes = [normalised(axis, x.rank) for axis in (range(x.rank) if listed is None else listed)]
    pads = call.attribute("pads") or call[1].fact.elements or [None] * 2 * len(axes)
    padded = [a for i, a in enumerate(axes) if (pads[i], pads[i + len(axes)]) != (0, 0)]
    x, shift = along(call, x, padded)
    if not shift:
        return call.run(x.layout)
    if listed is not None:
        return call.run(STACKED, {0: x.value, 3: emit.constant([axis + 1 for axis in axes])})
    if call.opset < 11:
        return call.run(STACKED, {0: x.value}, pads=[0, *pads[: x.rank], 0, *pads[x.rank :]])
    entries = _entries(call, call[1])
    return call.run(
        STACKED, {0: x.value, 1: emit.vector([0, *entries[: x.rank], 0, *entries[x.rank :]])}
    )


@rule("CenterCropPad")
def _center_crop_pad(call: Call) -> Sequence[Operand]:
    call.only(0)
    axes = [
        normalised(axis, call[0].rank) for axis in call.attribute("axes") or range(call[0].rank)
    ]
    x, shift = along(call, call[0], axes)
    return call.run(x.layout, {0: x.value}, axes=[axis + shift for axis in axes])


@rule("Tile")
def _tile(call: Call) -> Sequence[Operand]:
    call.only(0)
    x, repeats = call[0], call[1].fact.elements
    count = None if x.axis is None or repeats is None else repeats[x.axis]
    if x.layout is not None and isinstance(count, int) and count > 0:
        return call.run(Layout(x.axis, x.layout.outer * count))
    return call.run(STACKED, {0: call.stacked(0), 1: call.emit.vector([1, call[1].value])})


@rule("Expand")
def _expand(call: Call) -> Sequence[Operand]:
    call.only(0)
    x = with_rank(call.emit, call[0], len(call.shape))
    if x.axis is None or x.shape[x.axis] != call.shape[x.axis]:
        return call.run(STACKED, {0: stack(call.emit, x).value})
    entries = _entries(call, call[1])
    position = x.axis - (x.rank - len(entries))
    if position < 0 or entries[position] == 1:
        return call.run(x.layout, {0: x.value})
    entries[position] = 1
    return call.run(x.layout, {0: x.value, 1: call.emit.vector(entries)})


@rule("Resize", "Upsample")
def _resize(call: Call) -> Sequence[Operand]:
    call.only(0)
    emit, x = call.emit, call[0]
    axes = [normalised(axis, x.rank) for axis in call.attribute("axes") or range(x.rank)]
    kept = [axis for axis in range(x.rank) if axis not in axes or _keeps(call, axes, axis)]
    if not kept:
        raise NoBatchedForm("it resizes every axis")
    x = to_layout(emit, x, nearest_layout(x, x.axis if x.axis in kept else kept[0]))
    assert x.axis is not None
    sizes = _sizes_of(call)
    if sizes is None or x.axis not in axes:
        return call.run(x.layout, {0: x.value})
    entries, position = _entries(call, sizes), axes.index(x.axis)
    entries[position] = emit.times(emit.batch, entries[position])
    return call.run(x.layout, {0: x.value, 3: emit.vector(entries)})


def _sizes_of(call: Call) -> Operand | None:
    sizes = call.get(3)
    return None if sizes is None or sizes.fact.shape == (0,) else sizes


def _keeps(call: Call, axes: Sequence[int], axis: int) -> bool:
    """Whether a Resize passes each position of a listed axis on as it is."""
    position, mode = axes.index(axis), call.attribute("coordinate_transformation_mode")
    if mode == "tf_crop_and_resize":
        region = call[1].fact.elements
        if region is None or (region[position], region[position + len(axes)]) != (0.0, 1.0):
            return False
    if _sizes_of(call) is not None:
        stretches = call.attribute("keep_aspect_ratio_policy", "stretch") == "stretch"
        return stretches and call.shape[axis] == call[0].shape[axis]
    scales = call.attribute("scales") or call[2 if call.opset >= 11 else 1].fact.elements
    return scales is not None and scales[position] == 1.0


def _entries(call: Call, vector: Operand) -> list[Size]:
    (count,) = vector.shape
    if not isinstance(count, int):
        raise NoBatchedForm("the length of its list of sizes is unknown")
    elements = vector.fact.elements or [None] * count
    return [
        it if isinstance(it, int) else call.emit.entry(vector.value, index)
        for index, it in enumerate(elements)
    ]
