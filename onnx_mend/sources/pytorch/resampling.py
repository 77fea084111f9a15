"""Substitutes for `interpolate`, where a Resize would bake a factor or pick other neighbours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from onnx_mend.learning.traces import Step
from onnx_mend.sources.pytorch.numbers import as_real, changes, for_each_axis
from onnx_mend.sources.pytorch.pooling import adaptive_pool

_NEAREST = ("nearest", "nearest-exact")
_CUBIC = -0.75
_EXACT_FRACTION = 64


def _interpolate(
    step: Step,
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor | None:
    """A recording has the size of the result even where the module gave a factor."""
    rank = input.dim() - 2
    sizes, factors = for_each_axis(size, rank), for_each_axis(scale_factor, rank)
    if mode == "area":
        return adaptive_pool(step, input, sizes, rank=rank)
    options = {"mode": mode, "align_corners": align_corners, "antialias": antialias}
    if scale_factor is not None and not (changes(factors) or recompute_scale_factor):
        exact = 1 if mode in _NEAREST else _EXACT_FRACTION
        if mode != "nearest-exact" and all(float(it * exact).is_integer() for it in factors):
            return functional.interpolate(input, scale_factor=scale_factor, **options)
    needs_factor = scale_factor is not None and not (recompute_scale_factor or align_corners)
    if antialias or not (mode in _NEAREST or needs_factor):
        return functional.interpolate(input, sizes, **options)
    for axis, (count, factor) in enumerate(zip(sizes, factors), 2):
        if factor is None or recompute_scale_factor:
            stride = as_real(input.shape[axis]) / as_real(count)
        else:
            stride = (1 / as_real(factor, torch.float64)).float()
        input = _resampled(input, axis, torch.arange(count).float(), stride, mode)
    return input


def _resampled(input: Tensor, axis: int, places: Tensor, stride: Tensor, mode: str) -> Tensor:
    last = as_real(input.shape[axis] - 1)

    def taken(rows: Tensor) -> Tensor:
        return input.index_select(axis, torch.minimum(rows, last).clamp(min=0).long())

    if mode in _NEAREST:
        return taken(((places + 0.5 * (mode != "nearest")) * stride).floor())
    centres = (places + 0.5) * stride - 0.5
    below, later_axes = centres.floor(), (..., *[None] * (input.dim() - axis - 1))
    taps = (-1, 0, 1, 2) if mode == "bicubic" else (0, 1)
    weights = (_weight((centres - below - tap).abs(), mode, tap) for tap in taps)
    return sum(
        taken(below + tap) * it[later_axes].to(input.dtype) for tap, it in zip(taps, weights)
    )


def _weight(distance: Tensor, mode: str, tap: int) -> Tensor:
    if mode != "bicubic":
        return 1 - distance
    if tap in (0, 1):
        return ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance * distance + 1
    return _CUBIC * (((distance - 5) * distance + 8) * distance - 4)


SUBSTITUTES: dict[str, Callable[..., Tensor | None]] = {"interpolate": _interpolate}
