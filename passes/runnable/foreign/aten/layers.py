"""Normalisations, products, convolutions, pools and attention."""

from __future__ import annotations

import math

import numpy as np
from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()


def for_each_axis(numbers: list[int], count: int) -> list[int]:
    """PyTorch takes one number for all the axes of a window."""
    require(len(numbers) in (1, count), f"{numbers} is not for {count} axes")
    return numbers * (count // len(numbers))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, trailing: int = 0) -> Tensor:
    for op_type, operand in (("Mul", weight), ("Add", bias)):
        x = x.op(op_type, operand.to(x.dtype).along(0, trailing + 1)) if operand else x
    return x


def _standardised(x: Tensor, axes: list[int], eps: float) -> Tensor:
    wide = x.precise()
    centred = wide - wide.reduce("ReduceMean", axes, keep=True)
    return _over_root_mean_square(centred, axes, eps).to(x.dtype)


def _over_root_mean_square(x: Tensor, axes: list[int], eps: float) -> Tensor:
    return x / ((x * x).reduce("ReduceMean", axes, keep=True) + eps).op("Sqrt")


@TABLE.row("layer_norm", "native_layer_norm")
def layer_norm(
    x: Tensor,
    normalized_shape: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float = 1e-5,
    _cudnn_enable: bool = True,
) -> Tensor:
    return normalise_layer(x, normalized_shape.with_rank(1).static_size(0), weight, bias, eps)


def normalise_layer(
    x: Tensor, count: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    """Over the last `count` axes. It is one node where the opset has that."""
    if x.drafter.opset < 17 or weight is None:
        return _affine(_standardised(x, list(range(-count, 0)), eps), weight, bias)
    return x.op("LayerNormalization", weight, bias, axis=-count, epsilon=eps)


@TABLE.row()
def rms_norm(
    x: Tensor, normalized_shape: Tensor, weight: Tensor | None, eps: float | None
) -> Tensor:
    wide, count = x.precise(), normalized_shape.with_rank(1).static_size(0)
    require(eps is not None or wide is x, "its default eps differs between versions of PyTorch")
    eps = float(np.finfo(x.dtype.numpy()).eps) if eps is None else eps
    normal = _over_root_mean_square(wide, list(range(-count, 0)), eps)
    return _affine(normal, weight, None).to(x.dtype)


@TABLE.row()
def group_norm(
    x: Tensor,
    num_groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float = 1e-5,
    _cudnn_enabled: bool = True,
) -> Tensor:
    groups = _standardised(x.op("Reshape", [0, num_groups, -1]), [2], eps)
    return _affine(groups.reshape(x.sizes()), weight, bias, x.rank - 2)


def _add_channel_norm(name: str, flag: str, batch_axes: list[int]) -> None:
    @TABLE.row(name, **{flag: "measures"})
    def build(
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        measures: bool,
        _momentum: float,
        eps: float,
        _cudnn_enabled: bool = True,
    ) -> Tensor:
        if measures or running_mean is None or running_var is None:
            require(measures, "it lacks its statistics")
            normal = _standardised(x, [*batch_axes, *range(2, x.rank)], eps)
            return _affine(normal, weight, bias, x.rank - 2)
        weight, bias = (
            it or running_mean.like(default).expand(running_mean.sizes())
            for it, default in ((weight, 1), (bias, 0))
        )
        return x.op("BatchNormalization", weight, bias, running_mean, running_var, epsilon=eps)


_add_channel_norm("batch_norm", "training", [0])
_add_channel_norm("instance_norm", "use_input_stats", [])


@TABLE.row("matmul", "mm", "bmm", "mv", "dot")
def _product(x: Tensor, other: Tensor) -> Tensor:
    return x @ other


@TABLE.row()
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _affine(x @ weight.move(0, -1), None, bias)


@TABLE.row("addmm", "baddbmm", "addmv")
def _add_product(
    x: Tensor, first: Tensor, second: Tensor, beta: float = 1, alpha: float = 1
) -> Tensor:
    """With a beta of 0, not even a NaN of `x` counts."""
    product = (first @ second).scaled(alpha)
    return product + x.scaled(beta) if beta else product


@TABLE.row("outer", "ger")
def _outer(x: Tensor, other: Tensor) -> Tensor:
    return x.unsqueeze(1) * other


@TABLE.row()
def einsum(equation: str, tensors: list[Tensor], *, _path: object = None) -> Tensor:
    return tensors[0].op("Einsum", *tensors[1:], equation=equation)


@TABLE.row("cross", "linalg_cross")
def _cross(x: Tensor, other: Tensor, dim: int) -> Tensor:
    ahead, behind = (Tensor.constant(x.drafter, it) for it in ([1, 2, 0], [2, 0, 1]))
    first = x.pick(dim, ahead) * other.pick(dim, behind)
    return first - x.pick(dim, behind) * other.pick(dim, ahead)


@TABLE.row("_convolution", "convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    _benchmark: object = None,
    _deterministic: object = None,
    _cudnn_enabled: object = None,
    _allow_tf32: object = None,
) -> Tensor:
    count = weight.rank - 2
    require(x.rank == weight.rank, "its input has no batch")
    return x.op(
        "ConvTranspose" if transposed else "Conv",
        weight,
        bias,
        strides=for_each_axis(stride, count),
        pads=for_each_axis(padding, count) * 2,
        dilations=for_each_axis(dilation, count),
        group=groups,
        output_padding=for_each_axis(output_padding, count) if transposed else None,
    )


@TABLE.row("conv1d", "conv2d", "conv3d")
def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
) -> Tensor:
    return _convolution(x, weight, bias, stride, padding, dilation, False, [0], groups)


def _add_pools(count: int) -> None:
    def window(
        x: Tensor, kernel: list[int], stride: list[int] | None, padding: list[int] | None
    ) -> dict[str, list[int]]:
        require(x.rank == count + 2, "its input has no batch")
        return {
            "kernel_shape": for_each_axis(kernel, count),
            "strides": for_each_axis(stride or kernel, count),
            "pads": for_each_axis(padding or [0], count) * 2,
        }

    def ceiling(x: Tensor, ceil_mode: bool) -> int | None:
        if ceil_mode:  # Only then does ONNX drop a last window that starts in the padding.
            x.drafter.needs(22)
        return int(ceil_mode) or None

    @TABLE.row(f"max_pool{count}d")
    def largest(
        x: Tensor,
        kernel_size: list[int],
        stride: list[int] | None,
        padding: list[int] | None,
        dilation: list[int] | None,
        ceil_mode: bool = False,
    ) -> Tensor:
        return x.op(
            "MaxPool",
            **window(x, kernel_size, stride, padding),
            dilations=for_each_axis(dilation or [1], count),
            ceil_mode=ceiling(x, ceil_mode),
        )

    @TABLE.row(f"avg_pool{count}d")
    def mean(
        x: Tensor,
        kernel_size: list[int],
        stride: list[int] | None,
        padding: list[int] | None,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Tensor:
        return x.op(
            "AveragePool",
            **window(x, kernel_size, stride, padding),
            count_include_pad=int(count_include_pad),
            ceil_mode=ceiling(x, ceil_mode),
        )

    @TABLE.row(f"adaptive_avg_pool{count}d")
    def adaptive(x: Tensor, output_size: Tensor) -> Tensor:
        return adaptive_mean(x, output_size, count)


for _count in (1, 2, 3):
    _add_pools(_count)


def adaptive_mean(x: Tensor, sizes: Tensor, count: int) -> Tensor:
    """Each axis is multiplied by a matrix of its windows, which may overlap and differ in size."""
    if set(sizes.fact.ints or ()) == {1}:
        return x.reduce("ReduceMean", range(-count, 0), keep=True)
    sizes, wide = sizes.to(DataType.INT64).expand(count), x.precise()
    for axis in range(-count, 0):
        length, cells = x.size(axis), sizes.pick(0, count + axis)
        starts = cells.positions() * length / cells
        ends = ((cells.positions() + 1) * length + cells - 1) / cells
        places = length.positions().unsqueeze(1)
        members = (~(places < starts) & (places < ends)).to(wide.dtype)
        wide = (wide.move(axis, -1) @ members / (ends - starts).to(wide.dtype)).move(-1, axis)
    return wide.to(x.dtype)


@TABLE.row()
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """A query that may see no key gives zeros."""
    require(not dropout_p, "it has dropout")
    if enable_gqa:
        heads = query.size(-3).positions() / (query.size(-3) / key.size(-3))
        key, value = key.pick(-3, heads), value.pick(-3, heads)
    scores = attention_scores(query.precise(), key.precise(), scale)
    if is_causal:
        is_ahead = query.size(-2).positions().unsqueeze(1) < key.size(-2).positions()
        scores = is_ahead.choose(-math.inf, scores)
    if attn_mask is None:
        return scores.softmax(-1).to(value.dtype) @ value
    if attn_mask.dtype == DataType.BOOL:
        scores = attn_mask.choose(scores, -math.inf)
    else:
        scores += attn_mask.to(scores.dtype)
    is_blind = scores.reduce("ReduceMax", [-1], keep=True).equals(-math.inf)
    return is_blind.choose(0, scores.softmax(-1)).to(value.dtype) @ value


def attention_scores(query: Tensor, key: Tensor, scale: float | None = None) -> Tensor:
    """Without a scale, they are divided by the root of the width."""
    products = query @ key.move(-1, -2)
    if scale is None:
        return products / query.size(-1).to(query.dtype).op("Sqrt")
    return products * scale
