"""Operators that resample an image or a signal."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes import arithmetic
from onnx_mend.ir_utils.shapes.facts import Element, Fact, elements_of
from onnx_mend.ir_utils.shapes.operation import Operation, normalise_axes, normalise_axis, replaced
from onnx_mend.ir_utils.shapes.registry import ShapeRules

RULES = ShapeRules()


@RULES.register("Resize", since=11)
def _resize(op: Operation) -> Fact:
    by_sizes = op.has_input(3) and op.inputs[3].shape != (0,)
    given = op.input(3 if by_sizes else 2)
    targets = elements_of(given)
    rank = op.inputs[0].rank
    if rank is None and targets and not op.attribute("axes"):
        rank = len(targets)
    shape = list(op.shape(0, rank))
    axes = normalise_axes(op.attribute("axes") or range(len(shape)), len(shape))
    if targets is None or len(targets) != len(axes) or _depends_on_more(op, by_sizes):
        targets = (None,) * len(axes)
    for axis, target in zip(axes, targets):
        if by_sizes:
            shape[axis] = op.fresh() if target == 0 else op.or_fresh(target)
        else:
            shape[axis] = _scaled(op, shape[axis], target)
    return Fact(op.inputs[0].dtype, tuple(shape))


@RULES.register("Resize", "Upsample")
def _upsample(op: Operation) -> Fact:
    scales: Sequence[Element] | None = op.attribute("scales") or elements_of(op.input(1))
    shape = op.shape(0, len(scales) if scales else None)
    pairs = zip(shape, scales or [None] * len(shape))
    return Fact(op.inputs[0].dtype, tuple(_scaled(op, dim, scale) for dim, scale in pairs))


@RULES.register("GridSample")
def grid_sample(op: Operation) -> Fact:
    """The rule of GridSample, in any domain."""
    batch, channels, *image = op.shape(0, op.inputs[1].rank)
    batch, *places, _ = op.match(1, batch, *[None] * len(image), len(image))
    return Fact(op.inputs[0].dtype, (batch, channels, *places))


@RULES.register("AffineGrid")
def _affine_grid(op: Operation) -> Fact:
    batch, _, *image = map(op.or_fresh, op.entries(1))
    batch = op.match(0, batch, len(image), len(image) + 1)[0]
    return Fact(op.inputs[0].dtype, (batch, *image, len(image)))


@RULES.register("RoiAlign")
def _roi_align(op: Operation) -> Fact:
    (regions,) = op.match(2, op.match(1, None, 4)[0])
    size = (op.attribute("output_height", 1), op.attribute("output_width", 1))
    return Fact(op.inputs[0].dtype, (regions, op.shape(0, 4)[1], *size))


@RULES.register("MaxRoiPool")
def _max_roi_pool(op: Operation) -> Fact:
    shape = (op.shape(1, 2)[0], op.shape(0, 4)[1], *op.attribute("pooled_shape"))
    return Fact(op.inputs[0].dtype, shape)


@RULES.register("CenterCropPad")
def _center_crop_pad(op: Operation) -> Fact:
    shape = list(op.shape(0))
    axes = normalise_axes(op.attribute("axes") or range(len(shape)), len(shape))
    for axis, entry in zip(axes, op.entries(1), strict=True):
        shape[axis] = op.or_fresh(entry)
    return Fact(op.inputs[0].dtype, tuple(shape))


@RULES.register("STFT")
def _stft(op: Operation) -> Fact:
    batch, length = op.shape(0)[:2]
    frame = op.size(3) if op.has_input(3) else op.shape(2, 1)[0]
    (frame,) = op.match(2, frame)
    frames = op.or_fresh(arithmetic.add(op, arithmetic.divide(op, length - frame, op.scalar(1)), 1))
    bins = frame // 2 + 1 if op.attribute("onesided", 1) else frame
    return Fact(op.inputs[0].dtype, (batch, frames, bins, 2))


@RULES.register("DFT")
def _dft(op: Operation) -> Fact:
    shape = op.shape(0)
    is_real = op.attribute("onesided") and op.attribute("inverse")
    parts = 1 if is_real else 2
    axis = op.scalar(2) if op.has_input(2) else op.attribute("axis", -2 if op.version >= 20 else 1)
    if not isinstance(axis, int):
        return Fact(op.inputs[0].dtype, (*op.unknown_dims(len(shape) - 1), parts))
    length = shape[normalise_axis(axis, len(shape))]
    if op.has_input(1):
        length = op.size(1)
    elif is_real:
        length = 2 * (length - 1)
    if op.attribute("onesided") and not is_real:
        length = length // 2 + 1
    return Fact(op.inputs[0].dtype, (*replaced(shape, axis, length)[:-1], parts))


@RULES.register("BlackmanWindow", "HammingWindow", "HannWindow")
def _window(op: Operation) -> Fact:
    return Fact(ir.DataType(op.attribute("output_datatype", 1)), (op.size(0),))


def _depends_on_more(op: Operation, by_sizes: bool) -> bool:
    """Whether the output's dims are not simply the sizes, or the input's dims times the scales."""
    if by_sizes:
        keeps_ratio = op.attribute("keep_aspect_ratio_policy", "stretch") != "stretch"
        return bool(keeps_ratio) or (op.inputs[3].static_shape is None and op.has_input(2))
    return bool(op.attribute("coordinate_transformation_mode") == "tf_crop_and_resize")


def _scaled(op: Operation, dim: Dim, scale: Element) -> Dim:
    """`floor(dim * scale)` as float32 computes it."""
    if scale == 1:
        return dim
    if not isinstance(scale, float) or not 2**-24 <= scale <= 2**24:
        return op.fresh()
    if isinstance(dim, int):
        return int(np.float32(dim) * np.float32(scale))
    # Any other scale is rounded, or its product is: 0.7 takes 10 to 7, not to 6.
    numerator, denominator = scale.as_integer_ratio()
    return dim * numerator // denominator if 1 in (numerator, denominator) else op.fresh()
