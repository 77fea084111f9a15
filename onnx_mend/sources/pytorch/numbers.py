"""Numbers in a replay, where one that changes with the sizes is a tensor or a symbolic integer."""

from __future__ import annotations

from typing import Any, TypeAlias

import torch

Size: TypeAlias = Any


def changes(*numbers: Any) -> bool:
    """Whether any of these numbers, or lists of numbers, changes with the sizes."""
    return any(
        changes(*it)
        if isinstance(it, list | tuple)
        else isinstance(it, torch.Tensor | torch.SymInt)
        for it in numbers
    )


def as_real(number: Any, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """A number as a float tensor of rank 0."""
    return number.to(dtype) if torch.is_tensor(number) else torch.ones((), dtype=dtype) * number


def for_each_axis(numbers: Any, count: int) -> list[Any]:
    """An argument that may be one number for all axes."""
    listed = list(numbers) if isinstance(numbers, list | tuple) else [numbers]
    return listed * count if len(listed) == 1 else listed
