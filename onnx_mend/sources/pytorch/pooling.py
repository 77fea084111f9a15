"""Substitutes for the calls that slide a window whose size changes, or that is chosen to fit."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from onnx_mend.learning.traces import Step
from onnx_mend.sources.pytorch.numbers import Size, changes, for_each_axis


def adaptive_pool(
    step: Step, input: Tensor, output_size: Any, *, rank: int, is_max: bool = False, **_: Any
) -> Tensor | None:
    """One axis after the other. TorchScript exports only an average of everything."""
    counts = for_each_axis(output_size, rank)
    if len(step.shapes) > 1 or (not is_max and not changes(counts) and set(counts) == {1}):
        return None
    for axis, count in enumerate(counts, input.dim() - rank):
        if count is not None:
            size, places = input.shape[axis], torch.arange(count)
            starts = torch.div(places * size, count, rounding_mode="trunc")
            ends = torch.div((places + 1) * size + count - 1, count, rounding_mode="trunc")
            width = (size + count - 1) // count + 1
            input = _reduced(input, axis, starts, ends, width, None if is_max else ends - starts)
    return input


def _average_pool(
    step: Step,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
    *,
    rank: int,
) -> Tensor | None:
    if not (ceil_mode or changes(kernel_size, stride, padding)) or divisor_override is not None:
        return None
    return _pool(input, rank, (kernel_size, stride, padding), ceil_mode, count_include_pad)


def _max_pool(
    step: Step,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    rank: int,
) -> Tensor | None:
    is_plain = not return_indices and set(for_each_axis(dilation, 1)) == {1}
    if not changes(kernel_size, stride, padding) or not is_plain:
        return None
    return _pool(input, rank, (kernel_size, stride, padding), ceil_mode, None)


def _pool(
    input: Tensor,
    rank: int,
    window: tuple[Any, Any, Any],
    ceil_mode: bool,
    counts_pads: bool | None,
) -> Tensor:
    """`counts_pads` is None for a maximum."""
    kernels, strides, pads = window
    strides = (
        kernels
        if strides is None or (isinstance(strides, list | tuple) and not strides)
        else strides
    )
    settings = zip(*(for_each_axis(it, rank) for it in (kernels, strides, pads)))
    for axis, (kernel, stride, pad) in enumerate(settings, input.dim() - rank):
        size = input.shape[axis]
        count = (size + 2 * pad - kernel + (stride - 1 if ceil_mode else 0)) // stride + 1
        if ceil_mode:  # the last window must start inside
            inside = (size + pad - 1) // stride + 1
            count = (
                torch.min(count, inside) if torch.is_tensor(count) else torch.sym_min(count, inside)
            )
        firsts = torch.arange(count) * stride - pad
        starts, ends = firsts.clamp(min=0), _at_most(firsts + kernel, size)
        divisor = _at_most(firsts + kernel, size + pad) - firsts if counts_pads else ends - starts
        input = _reduced(
            input, axis, starts, ends, kernel, None if counts_pads is None else divisor
        )
    return input


def _at_most(places: Tensor, end: Size) -> Tensor:
    return torch.minimum(places, torch.zeros_like(places) + end)


def _reduced(
    input: Tensor, axis: int, starts: Tensor, ends: Tensor, width: Size, divisor: Tensor | None
) -> Tensor:
    """The mean of each window, or with no divisor its maximum. None is wider than `width`."""
    places = starts[:, None] + torch.arange(width)
    windows = _gathered(input, axis, torch.minimum(places, ends[:, None] - 1))
    if divisor is None:
        return windows.max(axis + 1).values
    later_axes = (..., *[None] * (input.dim() - axis - 1))
    weights = (places < ends[:, None]).to(input.dtype) / divisor[:, None].to(input.dtype)
    return (windows * weights[later_axes]).sum(axis + 1)


def _gathered(input: Tensor, axis: int, places: Tensor) -> Tensor:
    return input[(*[slice(None)] * axis, places)]


def _unfold(step: Step, input: Tensor, *args: Any, **kwargs: Any) -> Tensor | None:
    """Two functions have this name: Tensor.unfold, and the one that is called im2col."""
    is_method = step.operation.function is not functional.unfold
    if is_method:
        return _windows(input, *args, **kwargs)
    return _patches(input, *args, **kwargs) if changes(*args, *kwargs.values()) else None


def _windows(input: Tensor, dimension: int, size: Size, step: Size, dilation: Size = 1) -> Tensor:
    axis = dimension % input.dim()
    starts = torch.arange((input.shape[axis] - dilation * (size - 1) - 1) // step + 1) * step
    windows = _gathered(input, axis, starts[:, None] + torch.arange(size) * dilation)
    return windows.permute(*range(axis + 1), *range(axis + 2, windows.dim()), axis + 1)


def _patches(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    rows, columns = for_each_axis(padding, 2)
    input = functional.pad(input, (columns, columns, rows, rows))
    settings = zip(*(for_each_axis(it, 2) for it in (kernel_size, stride, dilation)))
    for axis, setting in enumerate(settings, 2):
        input = _windows(input, axis, *setting)
    return input.permute(0, 1, 4, 5, 2, 3).flatten(4).flatten(1, 3)


def _convolution(
    step: Step,
    input: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    *args: Any,
    **kwargs: Any,
) -> Tensor | None:
    if not changes(padding):
        return None
    pads = [it for it in for_each_axis(padding, weight.dim() - 2)[::-1] for _ in range(2)]
    function: Callable[..., Tensor] = step.operation.function
    return function(functional.pad(input, pads), weight, bias, stride, 0, *args, **kwargs)


def _transposed_convolution(
    step: Step,
    input: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    *args: Any,
    **kwargs: Any,
) -> Tensor | None:
    """`output_size=` sets the padding of the output. The most that it can be is added, and cut."""
    if not changes(output_padding):
        return None
    rank = weight.dim() - 2
    most = [it - 1 for it in for_each_axis(stride, rank)]
    function: Callable[..., Tensor] = step.operation.function
    output = function(input, weight, bias, stride, padding, most, *args, **kwargs)
    for axis, (added, wanted) in enumerate(zip(most, for_each_axis(output_padding, rank)), 2):
        output = output.narrow(axis, 0, output.shape[axis] - added + wanted)
    return output


SUBSTITUTES: dict[str, Callable[..., Tensor | None]] = {"unfold": _unfold}
for _rank in (1, 2, 3):
    SUBSTITUTES |= {
        f"adaptive_avg_pool{_rank}d": functools.partial(adaptive_pool, rank=_rank),
        f"adaptive_max_pool{_rank}d": functools.partial(adaptive_pool, rank=_rank, is_max=True),
        f"avg_pool{_rank}d": functools.partial(_average_pool, rank=_rank),
        f"max_pool{_rank}d": functools.partial(_max_pool, rank=_rank),
        f"conv{_rank}d": _convolution,
        f"conv_transpose{_rank}d": _transposed_convolution,
    }
