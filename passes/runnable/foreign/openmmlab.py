"""The layers among mmcv's and mmdeploy's operators. The two kits share most names."""

from __future__ import annotations

import math

from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.foreign.aten import layers, pointwise, reductions, sampling
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()
_GROUPS = {"group": "groups", "deformable_group": "deform_groups", "deform_group": "deform_groups"}

TABLE.row("grid_sampler")(sampling.grid_sampler)
TABLE.row("Gelu")(pointwise.gelu)
TABLE.rows |= {name: reductions.TABLE.rows[name] for name in ("cummax", "cummin")}


@TABLE.row("MMCVModulatedDeformConv2d", **_GROUPS, deformable_groups="deform_groups")
def _modulated_deform_conv(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    *,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    if len(padding) == 4:  # mmdeploy writes the padding of each axis twice
        require(padding[::2] == padding[1::2], f"its padding is {padding}")
        padding = padding[::2]
    return x.op(
        "DeformConv",
        weight,
        offset,
        bias,
        mask,
        strides=layers.for_each_axis(stride, 2),
        pads=layers.for_each_axis(padding, 2) * 2,
        dilations=layers.for_each_axis(dilation, 2),
        group=groups,
        offset_group=deform_groups,
    )


@TABLE.row("MMCVDeformConv2d", **_GROUPS)
def _deform_conv(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    *,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    _im2col_step: int = 32,
) -> Tensor:
    require(not bias, "it claims a bias, and has none")
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    return _modulated_deform_conv(
        x, offset, None, weight, None, **window, groups=groups, deform_groups=deform_groups
    )


@TABLE.row("MMCVCornerPool")
def _corner_pool(x: Tensor, *, mode: int) -> Tensor:
    """The modes are top, bottom, left and right. Top and left look towards the end."""
    require(mode in range(4), f"its mode is {mode}")
    axis, is_backward = 2 + mode // 2, mode % 2 == 0
    items = x.flip(axis) if is_backward else x
    largest = reductions.running(items, axis, -math.inf, lambda best, item: best.op("Max", item))
    return largest.flip(axis) if is_backward else largest


@TABLE.row("TRTInstanceNormalization", "MMCVInstanceNormalization")
def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return x.op("InstanceNormalization", scale, bias, epsilon=epsilon)


@TABLE.row("LayerNorm")
def _layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float, affine: bool = True
) -> Tensor:
    require(affine, "it has weights, and says that it has none")
    return layers.normalise_layer(x, weight.rank, weight, bias, epsilon)


@TABLE.row("AdaptiveAvgPool2d")
def _adaptive_pool(x: Tensor, output_size: Tensor) -> Tensor:
    return layers.adaptive_mean(x, output_size, 2)


@TABLE.row("GatherTopk")
def _gather_top(x: Tensor, indices: Tensor) -> Tensor:
    """The last axis of the indices picks along the same axis of `x`."""
    if indices.rank == 1:
        return x.pick(0, indices)
    places = indices.to(DataType.INT64).unsqueeze(indices.rank)
    return x.op("GatherND", places, batch_dims=indices.rank - 1)


@TABLE.row("ScaledDotProductAttentionTRT")
def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> list[Tensor]:
    scores = layers.attention_scores(query, key)
    weights = (scores + mask if mask else scores).softmax(-1)
    return [weights @ value, weights]


@TABLE.row("MMCVMultiScaleDeformableAttention")
def _deformable_attention(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    places: Tensor,
    weights: Tensor,
    *,
    _im2col_step: int = 64,
) -> Tensor:
    """From [batch, keys, heads, width] and [batch, queries, heads, levels, points, 2]."""
    batch, queries, width = value.size(0), places.size(1), value.size(3)
    rows = batch * value.size(2)
    maps, samples = value.permute(0, 2, 3, 1), []
    for level in range(shapes.static_size(0)):
        sides, start = (it.to(DataType.INT64).pick(0, level) for it in (shapes, starts))
        image = maps.cut(3, start, start + sides.reduce("ReduceProd")).reshape(rows, width, sides)
        grid = (2 * places.pick(3, level) - 1).move(2, 1).reshape(rows, queries, -1, 2)
        shares = weights.pick(3, level).move(2, 1).reshape(rows, 1, queries, -1)
        sampled = sampling.grid_sampler(image, grid, 0, 0, align_corners=False)
        samples.append((sampled * shares).reduce("ReduceSum", [3]))
    total = samples[0].op("Sum", *samples[1:])
    return total.reshape(batch, value.size(2) * width, queries).move(1, 2)
