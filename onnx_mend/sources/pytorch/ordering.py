"""Substitutes for the order statistics, which neither exporter has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from onnx_mend.learning.traces import Step
from onnx_mend.sources.pytorch.numbers import Size, as_real


def _kth_value(step: Step, input: Tensor, k: Size, dim: int = -1, keepdim: bool = False) -> Any:
    place = torch.zeros(1, dtype=torch.int64) + (k - 1)
    taken = (it.index_select(dim, place) for it in input.sort(dim))
    return [it if keepdim else it.select(dim, 0) for it in taken]


def _median(step: Step, input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Of an even count, PyTorch takes the lower of the two in the middle."""
    if dim is None:
        return _median(step, input.flatten(), 0)[0]
    return _kth_value(step, input, (input.shape[dim] + 1) // 2, dim, keepdim)


def _quantile(
    step: Step, input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False
) -> Tensor | None:
    if (torch.is_tensor(q) and q.dim()) or (dim is None and keepdim):
        return None
    input, axis = (input.flatten(), 0) if dim is None else (input, dim)
    place = as_real(input.shape[axis] - 1) * q
    below, above = (
        _kth_value(step, input, it.long() + 1, axis, keepdim)[0]
        for it in (place.floor(), place.ceil())
    )
    return below + (above - below) * (place - place.floor())


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "kthvalue": _kth_value,
    "median": _median,
    "quantile": _quantile,
}
