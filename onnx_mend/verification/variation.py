"""Tells the outputs that a comparison can judge from those that show nothing on these inputs."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from onnx_mend.execution.workers import Outputs
from onnx_mend.verification.comparison import compare_values
from onnx_mend.verification.results import Array

_CONSTANT = "constant or saturated"


def blank_reason(value: Array) -> str | None:
    """Why one value shows nothing by itself, if it does not."""
    if not np.size(value):
        return "empty"
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return "NaN or infinite" if is_float and not np.isfinite(value).any() else None


def is_nan(value: object) -> bool:
    """Whether a value has NaN and no number. Infinity alone may be meant, as in a mask."""
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    array = np.asarray(value if is_float else 0.0)
    return bool(not np.isfinite(array).any() and np.isnan(array).any())


class Variation:
    """Watches outputs until each has been seen to move with the input."""

    def __init__(self, names: Collection[str]) -> None:
        self.runs = 0
        self._names = names
        self._first: dict[str, Array] = {}
        self._seen: dict[str, str | None] = {}
        """Why each output has shown nothing so far; None once it has moved."""

    def observe(self, outputs: Outputs) -> None:
        """Takes the outputs of one more run, on other inputs than the runs before."""
        self.runs += 1
        for name, value in outputs.items():
            if name in self._names and self._seen.get(name, "") is not None:
                self._seen[name] = self._reason(name, value)

    @property
    def unmoved(self) -> dict[str, str]:
        """Each output that has shown nothing, with the reason as a sentence."""
        blanks = self.blanks.items()
        return {name: f"{name} is {what} for every input that was tried" for name, what in blanks}

    @property
    def blanks(self) -> dict[str, str]:
        """Each output that has shown nothing, with what it is instead."""
        return {
            name: reason
            for name, reason in self._seen.items()
            if reason is not None and (self.runs > 1 or reason != _CONSTANT)
        }

    def _reason(self, name: str, value: object) -> str | None:
        if not isinstance(value, np.ndarray):
            return None if value else "empty"
        if (reason := blank_reason(value)) is not None:
            return self._seen.get(name) or reason
        first = self._first.setdefault(name, value)
        if first.ndim != value.ndim:
            return None
        common = tuple(slice(min(pair)) for pair in zip(first.shape, value.shape))
        moved = compare_values(name, value[common], first[common]) is not None
        return None if moved else _CONSTANT
