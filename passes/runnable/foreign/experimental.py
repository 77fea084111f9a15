"""The experimental operators that ONNX removed. onnxruntime's kernels settle what is unclear."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import Drafter, require
from onnx_mend.passes.runnable.foreign.aten.pointwise import softplus
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()
_FILL_TYPES = {*range(DataType.FLOAT, DataType.COMPLEX64)} - {DataType.STRING}


@TABLE.row("Affine")
def _affine(x: Tensor, *, alpha: float = 1, beta: float = 0) -> Tensor:
    return x * alpha + beta


@TABLE.row("Scale")
def _scale(x: Tensor, *, scale: float = 1) -> Tensor:
    return x * scale


@TABLE.row("ImageScaler")
def _image_scaler(x: Tensor, *, scale: float = 1, bias: list[float] | None = None) -> Tensor:
    if not bias:
        return x * scale
    return x * scale + Tensor.constant(x.drafter, np.reshape(bias, (-1, 1, 1)), x.dtype)


@TABLE.row("ScaledTanh")
def _scaled_tanh(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return alpha * (x * beta).op("Tanh")


@TABLE.row("ParametricSoftplus")
def _parametric_softplus(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return alpha * softplus(x * beta)


@TABLE.row("ThresholdedRelu")
def _thresholded_relu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return (x > alpha).choose(x, 0)


@TABLE.row("MeanVarianceNormalization")
def _normalise(
    x: Tensor, *, across_channels: bool = False, normalize_variance: bool = True
) -> Tensor:
    """The batch is among the axes, as it is in the operator's later version."""
    axes, wide = [0, 1, 2, 3] if across_channels else [0, 2, 3], x.precise()
    centred = wide - wide.reduce("ReduceMean", axes, keep=True)
    if normalize_variance:
        centred /= (centred * centred).reduce("ReduceMean", axes, keep=True).op("Sqrt") + 1e-9
    return centred.to(x.dtype)


@TABLE.row("Crop")
def _crop(x: Tensor, *, border: list[int] | None = None, scale: list[int] | None = None) -> Tensor:
    border = border or [0] * 4
    require(len(border) == 4 and min(border) >= 0, f"its border is {border}")
    left, top, right, bottom = border
    if not scale:
        return x.cut(2, top, -bottom or None).cut(3, left, -right or None)
    require(len(scale) == 2, f"its scale is {scale}")
    # A Gather fails on too small an image, as Crop does. A Slice would give a smaller crop.
    for axis, start, length in zip((2, 3), (top, left), scale):
        x = x.pick(axis, Tensor.constant(x.drafter, np.arange(start, start + length)))
    return x


@TABLE.row("DynamicSlice")
def _dynamic_slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None) -> Tensor:
    return x.op("Slice", starts, ends, axes)


@TABLE.row("ConstantFill")
def _constant_fill(
    drafter: Drafter,
    x: Tensor | None,
    *,
    value: float = 0,
    dtype: int = DataType.FLOAT,
    shape: list[int] | None = None,
    extra_shape: list[int] | None = None,
    input_as_shape: bool = False,
) -> Tensor:
    require(dtype in _FILL_TYPES, f"its dtype is {dtype}")
    fill = ir.tensor(np.array([value]).astype(DataType(dtype).numpy()))
    sizes = _filled_shape(drafter, x, shape, extra_shape, input_as_shape)
    return sizes.op("ConstantOfShape", value=fill)


@TABLE.row("GivenTensorFill")
def _given_tensor_fill(
    drafter: Drafter,
    x: Tensor | None,
    *,
    values: list[float],
    shape: list[int] | None = None,
    extra_shape: list[int] | None = None,
    input_as_shape: bool = False,
) -> Tensor:
    require(x or math.prod(shape or ()) == len(values), "its values do not fill its shape")
    dtype = x.dtype if x and x.dtype.is_floating_point() else DataType.FLOAT
    sizes = _filled_shape(drafter, x, shape, extra_shape, input_as_shape)
    return Tensor.constant(drafter, values, dtype).reshape(sizes)


def _filled_shape(
    drafter: Drafter,
    x: Tensor | None,
    shape: list[int] | None,
    extra: list[int] | None,
    input_as_shape: bool,
) -> Tensor:
    require(not (shape if x else extra), "it is given its shape in two ways")
    if x is None:
        return Tensor.vector(drafter, shape or [])
    sizes = x.to(DataType.INT64) if input_as_shape else x.sizes()
    return sizes.op("Concat", extra, axis=0) if extra else sizes


@TABLE.row("FC")
def _fully_connected(
    x: Tensor, weight: Tensor, bias: Tensor, *, axis: int = 1, axis_w: int = 1
) -> Tensor:
    require(axis == 1, "the rank of its result differs between its schema and Caffe2")
    rows, columns = x.op("Flatten", axis=axis), weight.op("Flatten", axis=axis_w)
    return rows.op("Gemm", columns, bias, transB=1)


@TABLE.row("GRUUnit")
def _gru_unit(
    hidden: Tensor, gates: Tensor, lengths: Tensor, step: Tensor, *, drop_states: bool = False
) -> Tensor:
    """The gates are reset, update and output. The reset gate has been applied already."""
    width = hidden.size(-1)
    update = gates.cut(-1, width, width * 2).op("Sigmoid")
    new = hidden * update + gates.cut(-1, width * 2).op("Tanh") * (1 - update)
    is_running = step.to(DataType.INT64).reshape(1) < lengths.to(DataType.INT64).reshape(-1, 1)
    return is_running.choose(new, 0 if drop_states else hidden)
