"""Operators that resample, pad or rearrange an image."""

from __future__ import annotations

from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.foreign.aten.layers import for_each_axis
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()
_INTERPOLATIONS = ("linear", "nearest", "cubic")
_BORDERS = ("zeros", "border", "reflection")
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@TABLE.row("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    require(interpolation_mode in range(3), f"its interpolation_mode is {interpolation_mode}")
    require(padding_mode in range(3), f"its padding_mode is {padding_mode}")
    mode = _INTERPOLATIONS[interpolation_mode]
    x.drafter.needs(20 if 5 in (x.fact.rank, grid.fact.rank) else 16)
    return x.op(
        "GridSample",
        grid,
        mode=mode if x.drafter.opset >= 20 or mode == "nearest" else f"bi{mode}",
        padding_mode=_BORDERS[padding_mode],
        align_corners=int(align_corners),
    )


@TABLE.row()
def affine_grid_generator(theta: Tensor, size: Tensor, align_corners: bool) -> Tensor:
    return theta.op("AffineGrid", size, align_corners=int(align_corners))


def _resize(
    x: Tensor, sizes: Tensor | None, scales: list[float] | None, **attributes: str
) -> Tensor:
    require((sizes is None) != (scales is None), "it has both a size and a scale, or neither")
    if sizes is not None:
        return x.op("Resize", None, None, [x.sizes(0, 2), sizes], **attributes)
    require(len(scales or ()) == x.rank - 2, f"its scales are {scales}")
    factors = Tensor.constant(x.drafter, [1, 1, *(scales or ())], DataType.FLOAT)
    return x.op("Resize", None, factors, **attributes)


@TABLE.row(*(f"upsample_nearest{count}d" for count in (1, 2, 3)))
def _nearest(x: Tensor, output_size: Tensor | None, scale_factors: list[float] | None) -> Tensor:
    rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return _resize(x, output_size, scale_factors, **rounding)


def _add_interpolation(mode: str, *names: str) -> None:
    @TABLE.row(*(f"upsample_{name}" for name in names))
    def build(
        x: Tensor,
        output_size: Tensor | None,
        align_corners: bool,
        scale_factors: list[float] | None,
    ) -> Tensor:
        corners = "align_corners" if align_corners else "half_pixel"
        return _resize(
            x, output_size, scale_factors, mode=mode, coordinate_transformation_mode=corners
        )


_add_interpolation("linear", "linear1d", "bilinear2d", "trilinear3d")
_add_interpolation("cubic", "bicubic2d")


@TABLE.row("pad", pad="amounts")
def _pad(x: Tensor, amounts: Tensor, mode: str = "constant", value: Tensor | None = None) -> Tensor:
    """PyTorch lists both ends of the last axis first. ONNX lists all beginnings first."""
    require(mode in _PAD_MODES, f"its mode is {mode!r}")
    if mode == "circular":
        x.drafter.needs(19)
    rest = [0] * (x.rank - amounts.static_size(0) // 2)
    befores, afters = (amounts.cut(0, start, None, 2).flip(0) for start in (0, 1))
    fill = value.to(x.dtype) if value else None
    return x.op("Pad", [*rest, befores, *rest, afters], fill, mode=_PAD_MODES[mode])


@TABLE.row(pad="amounts")
def constant_pad_nd(x: Tensor, amounts: Tensor, value: Tensor | None) -> Tensor:
    return _pad(x, amounts, "constant", value)


def _add_padding(name: str, mode: str) -> None:
    @TABLE.row(*(f"{name}_pad{count}d" for count in (1, 2, 3)))
    def build(x: Tensor, padding: Tensor) -> Tensor:
        return _pad(x, padding, mode)


_add_padding("reflection", "reflect")
_add_padding("replication", "replicate")


@TABLE.row()
def pixel_shuffle(x: Tensor, upscale_factor: int) -> Tensor:
    require(x.rank == 4, "its input is not one batch of images")
    return x.op("DepthToSpace", blocksize=upscale_factor, mode="CRD")


@TABLE.row()
def pixel_unshuffle(x: Tensor, downscale_factor: int) -> Tensor:
    require(x.rank == 4, "its input is not one batch of images")
    step = downscale_factor
    height, width = x.size(2) / step, x.size(3) / step
    cells = x.reshape(x.sizes(0, 2), height, step, width, step).permute(0, 1, 3, 5, 2, 4)
    return cells.reshape(x.size(0), x.size(1) * step**2, height, width)


@TABLE.row()
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return x.reshape(x.size(0), groups, x.size(1) / groups, -1).move(1, 2).reshape(x.sizes())


def windows(x: Tensor, axis: int, size: int, step: int, dilation: int = 1) -> Tensor:
    """The axis as two: the windows along it, and the places in each."""
    require(min(size, step, dilation) > 0, "its window is empty")
    last = x.size(axis) - dilation * (size - 1)
    starts = last.like(0).op("Range", last, step).unsqueeze(1)
    return x.pick(axis, starts + Tensor.constant(x.drafter, range(0, size * dilation, dilation)))


@TABLE.row()
def unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    return windows(x, dimension, size, step).move(x.axis(dimension) + 1, -1)


@TABLE.row()
def im2col(
    x: Tensor, kernel_size: list[int], dilation: list[int], padding: list[int], stride: list[int]
) -> Tensor:
    require(x.rank == 4, "its input has no batch")
    sizes, gaps, pads, steps = (
        for_each_axis(it, 2) for it in (kernel_size, dilation, padding, stride)
    )
    cells = x.op("Pad", [0, 0, *pads] * 2)
    for axis in (1, 0):
        cells = windows(cells, 2 + axis, sizes[axis], steps[axis], gaps[axis])
    rows = x.size(1) * (sizes[0] * sizes[1])
    return cells.permute(0, 1, 3, 5, 2, 4).reshape(x.size(0), rows, cells.size(2) * cells.size(4))


@TABLE.row()
def col2im(
    x: Tensor,
    output_size: Tensor,
    kernel_size: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Tensor:
    require(x.rank == 3, "its input has no batch")
    return x.op(
        "Col2Im",
        output_size,
        for_each_axis(kernel_size, 2),
        dilations=for_each_axis(dilation, 2),
        pads=for_each_axis(padding, 2) * 2,
        strides=for_each_axis(stride, 2),
    )
