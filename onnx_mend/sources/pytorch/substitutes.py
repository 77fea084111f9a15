"""Other ways to make the calls that an exporter rejects, or in which it would bake a size.

A number that changes with the sizes arrives as a tensor of rank 0, or as a symbolic integer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from onnx_mend.learning.traces import Step
from onnx_mend.sources.calling import can_bind
from onnx_mend.sources.pytorch import ordering, pooling, resampling
from onnx_mend.sources.pytorch.numbers import Size, as_real, changes, for_each_axis

_SUBSTITUTES: dict[str, Callable[..., Any]] = {
    **ordering.SUBSTITUTES,
    **pooling.SUBSTITUTES,
    **resampling.SUBSTITUTES,
}


def call_exportably(step: Step, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
    """Makes a step's call. A substitute returns None to leave it to the function itself."""
    call = step.operation
    args, kwargs = call.arguments(tensors, numbers)
    if (substitute := _SUBSTITUTES.get(call.name)) is not None:
        keywords = {key: it for key, it in kwargs.items() if key not in _PLACEMENT}
        is_known_form = can_bind(substitute, ((step, *args), keywords))
        if is_known_form and (result := substitute(step, *args, **keywords)) is not None:
            return result
    return call.function(*args, **kwargs)


_PLACEMENT = ("device", "layout", "requires_grad", "pin_memory")


def _substitute(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _SUBSTITUTES.update(dict.fromkeys(names, function))
        return function

    return register


@_substitute("tensor", "as_tensor", "scalar_tensor")
def _tensor(step: Step, data: Any, dtype: torch.dtype | None = None) -> Tensor | None:
    def built(item: Any) -> Tensor:
        if isinstance(item, list | tuple):
            return torch.stack([built(it).to(kind) for it in item])
        return torch.ones((), dtype=torch.int64) * item

    kind = dtype or (torch.float32 if _has_floats(data) else torch.int64)
    if step.reads and torch.is_tensor(data):
        return data.to(dtype or data.dtype)
    return built(data).to(kind) if changes(data) else None


def _has_floats(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_has_floats, data))
    return isinstance(data, float) or (torch.is_tensor(data) and data.is_floating_point())


@_substitute("new_tensor")
def _new_tensor(step: Step, like: Tensor, data: Any, dtype: Any = None) -> Tensor | None:
    return _tensor(step, data, dtype or like.dtype) if changes(data) else None


@_substitute("linspace")
def _linspace(step: Step, start: Any, end: Any, steps: Size, dtype: Any = None) -> Tensor | None:
    """As PyTorch does it: the second half counts back from the end."""
    if not changes(start, end, steps):
        return None
    places, last = torch.arange(steps).float(), as_real(steps - 1)
    stride = (as_real(end) - as_real(start)) / last.clamp(min=1)
    from_start, from_end = start + places * stride, end - (last - places) * stride
    is_early = places < as_real(steps // 2).clamp(min=1)
    return torch.where(is_early, from_start, from_end).to(dtype or torch.float32)


@_substitute("logspace")
def _logspace(
    step: Step, start: Any, end: Any, steps: Size, base: float = 10, dtype: Any = None
) -> Tensor:
    exponents = _linspace(step, start, end, steps)
    exponents = torch.linspace(start, end, steps) if exponents is None else exponents
    return torch.pow(as_real(base), exponents).to(dtype or torch.float32)


def _cosine_window(*weights: float) -> Callable[..., Tensor]:
    def window(step: Step, window_length: Size, periodic: bool = True, dtype: Any = None) -> Tensor:
        period = as_real(window_length - (not periodic)).clamp(min=1)
        angles = torch.arange(window_length).float() * (2 * math.pi) / period
        curve = sum(weight * torch.cos(angles * order) for order, weight in enumerate(weights))
        return torch.where(as_real(window_length) > 1, curve, as_real(1)).to(dtype or torch.float32)

    return window


_SUBSTITUTES["hann_window"] = _cosine_window(0.5, -0.5)
_SUBSTITUTES["hamming_window"] = _cosine_window(0.54, -0.46)
_SUBSTITUTES["blackman_window"] = _cosine_window(0.42, -0.5, 0.08)


@_substitute("hypot")
def _hypot(step: Step, input: Tensor, other: Tensor) -> Tensor:
    return torch.sqrt(input * input + other * other)


@_substitute("eye")
def _eye(step: Step, n: Size, m: Size | None = None, dtype: Any = None) -> Tensor:
    is_diagonal = torch.arange(n)[:, None] == torch.arange(n if m is None else m)
    return is_diagonal.to(dtype or torch.float32)


@_substitute("full")
def _full(step: Step, size: Sequence[Size], fill_value: Any, dtype: Any = None) -> Tensor | None:
    fill = _tensor(step, fill_value, dtype) if changes(fill_value) else None
    return None if fill is None else fill.expand(size).clone()


@_substitute("roll")
def _roll(step: Step, input: Tensor, shifts: Any, dims: Any = None) -> Tensor | None:
    if dims is None:
        return None
    axes = for_each_axis(dims, 1)
    for axis, shift in zip(axes, for_each_axis(shifts, len(axes))):
        size = input.shape[axis]
        cut = size - shift % size
        input = torch.cat([input.narrow(axis, cut, size - cut), input.narrow(axis, 0, cut)], axis)
    return input


@_substitute("pad")
def _pad(step: Step, input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    if mode != "circular":
        return None
    for back, (before, after) in enumerate(zip(pad[::2], pad[1::2]), 1):
        size = input.shape[-back]
        input = input.index_select(input.dim() - back, torch.arange(-before, size + after) % size)
    return input


@_substitute("diff")
def _diff(step: Step, input: Tensor, n: int = 1, dim: int = -1) -> Tensor:
    before = (slice(None),) * (dim % input.dim())
    for _ in range(n):
        input = input[(*before, slice(1, None))] - input[(*before, slice(None, -1))]
    return input


@_substitute("split")
def _split(step: Step, tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> Any:
    """The count of the pieces is part of the program."""
    lengths = split_size_or_sections
    if isinstance(lengths, list | tuple):
        return _pieces(tensor, dim, lengths[:-1]) if changes(lengths) else None
    return _pieces(tensor, dim, [lengths] * (len(step.shapes) - 1))


@_substitute("chunk")
def _chunk(step: Step, input: Tensor, chunks: Size, dim: int = 0) -> Any:
    return _pieces(input, dim, [(input.shape[dim] + chunks - 1) // chunks] * (len(step.shapes) - 1))


@_substitute("tensor_split")
def _tensor_split(step: Step, input: Tensor, parts: Any, dim: int = 0) -> Any:
    count = len(step.shapes)
    if isinstance(parts, list | tuple):
        return _pieces(input, dim, [end - start for start, end in zip([0, *parts], parts)])
    lengths = [(input.shape[dim] + count - 1 - index) // count for index in range(count - 1)]
    return _pieces(input, dim, lengths) if len(step.reads) == 1 else None


def _pieces(tensor: Tensor, axis: int, lengths: Sequence[Size]) -> list[Tensor]:
    """Pieces of these lengths, and then the rest."""
    before, start, pieces = (slice(None),) * (axis % tensor.dim()), 0, []
    for length in lengths:
        pieces.append(tensor[(*before, slice(start, start + length))])
        start = start + length
    return [*pieces, tensor[(*before, slice(start, None))]]


@_substitute("unbind")
def _unbind(step: Step, input: Tensor, dim: int = 0) -> list[Tensor]:
    return [input.select(dim, index) for index in range(len(step.shapes))]


@_substitute("squeeze")
def _squeeze(step: Step, input: Tensor, dim: Any = None) -> Tensor | None:
    """Whether the axis goes is part of the program too."""
    if len(step.shapes[0]) == input.dim():
        return input
    return input.select(dim, 0) if isinstance(dim, int) else None


@_substitute("unflatten")
def _unflatten(step: Step, input: Tensor, dim: int, sizes: Sequence[Size]) -> Tensor:
    axis = dim % input.dim()
    return input.reshape(*input.shape[:axis], *sizes, *input.shape[axis + 1 :])


@_substitute("repeat_interleave")
def _repeat_interleave(
    step: Step, input: Tensor, repeats: Any = None, dim: int | None = None, **_: Any
) -> Tensor | None:
    if len(step.reads) > 1 or repeats is None:
        return None
    input, axis = (input.flatten(), 0) if dim is None else (input, dim)
    places = torch.arange(input.shape[axis] * repeats)
    return input.index_select(axis, torch.div(places, repeats, rounding_mode="trunc"))


@_substitute("layer_norm")
def _layer_norm(
    step: Step,
    input: Tensor,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
) -> Tensor | None:
    if not changes(normalized_shape):
        return None
    return _standardised(input, list(range(-len(normalized_shape), 0)), eps)


@_substitute("instance_norm")
def _instance_norm(
    step: Step, input: Tensor, weight: Any = None, bias: Any = None, **options: Any
) -> Tensor | None:
    """Without weights, TorchScript needs a count of channels that a Reshape has hidden from it."""
    if weight is not None or not options.get("use_input_stats", True):
        return None
    return _standardised(input, list(range(2, input.dim())), options.get("eps", 1e-5))


def _standardised(input: Tensor, axes: list[int], eps: Any) -> Tensor:
    centred = input - input.mean(axes, keepdim=True)
    return centred / torch.sqrt((centred * centred).mean(axes, keepdim=True) + eps)


@_substitute("rms_norm")
def _rms_norm(
    step: Step, input: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None
) -> Tensor:
    axes = list(range(-len(normalized_shape), 0))
    eps = torch.finfo(input.dtype).eps if eps is None else eps
    scaled = input / torch.sqrt((input * input).mean(axes, keepdim=True) + eps)
    return scaled if weight is None else scaled * weight


@_substitute("scaled_dot_product_attention")
def _attention(step: Step, query: Tensor, *args: Any, scale: Any = None, **options: Any) -> Any:
    if not changes(scale):
        return None
    return functional.scaled_dot_product_attention(query * scale, *args, scale=1.0, **options)
