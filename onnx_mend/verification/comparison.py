"""Compares outputs, within tolerances that are scaled to the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_mend.verification.results import Array

RELATIVE_TOLERANCE = 1e-3
SCALED_TOLERANCE = 2e-4  # of the largest magnitude in the expected array, or in its channel
ABSOLUTE_TOLERANCE = 1e-6
LOW_PRECISION_SLACK = 50.0
MAX_CHANNELS = 1024
_MIN_CHANNEL_ELEMENTS = 16
_SEPARATE_SCALE = 16  # a channel this many times smaller than the whole is judged by itself
_LEAST_SCALE = 0.01  # of the whole's: an error is never expected to be smaller than its rounding
_MASKING_VALUE = 1e8  # anything larger stands for infinity, and says nothing of the data's scale


@dataclass(frozen=True)
class Difference:
    """How one value differs. `excess` is the largest error in units of the tolerance."""

    name: str
    reason: str
    excess: float = math.inf
    in_values: bool = False
    """Whether the shapes and types agree."""

    def __str__(self) -> str:
        return f"{self.name} {self.reason}"


def compare_outputs(
    actual: Mapping[str, Any], expected: Mapping[str, Any], slack: float = 1
) -> list[Difference]:
    """The difference of each expected output that has one."""
    found = (
        compare_values(name, actual[name], value, slack)
        if name in actual
        else Difference(name, "is missing")
        for name, value in expected.items()
    )
    return [difference for difference in found if difference]


def compare_values(name: str, actual: Any, expected: Any, slack: float = 1) -> Difference | None:
    """Compares tensors, sequences, maps or empty optionals. `slack` widens the tolerances."""
    if isinstance(actual, list) and isinstance(expected, list):
        actual, expected = dict(enumerate(actual)), dict(enumerate(expected))
    if isinstance(actual, dict) and isinstance(expected, dict):
        if actual.keys() != expected.keys():
            return Difference(name, f"has other entries ({len(actual)} against {len(expected)})")
        items = (compare_values(f"{name}[{k}]", actual[k], expected[k], slack) for k in expected)
        first = next(filter(None, items), None)
        return first and Difference(name, f"differs: {first}", first.excess)
    if type(actual) is not type(expected) and not isinstance(actual, np.ndarray | np.generic):
        return Difference(name, f"is a {type(actual).__name__}, not a {type(expected).__name__}")
    return _compare_arrays(name, np.asarray(actual), np.asarray(expected), slack)


def distance(actual: Any, expected: Any, slack: float = 1) -> float:
    """The largest error in units of the tolerance, also where it is within that."""
    found = compare_values("", actual, expected, slack)
    if found is None and isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        return float(_excess(actual, expected, slack).max(initial=0)) if expected.size else 0.0
    return found.excess if found else 0.0


def _compare_arrays(name: str, actual: Array, expected: Array, slack: float) -> Difference | None:
    if actual.shape[:1] == expected.shape[:1] == (0,) and _kind(actual) == _kind(expected):
        return None  # after a loop of no trips, onnxruntime takes the other dims from annotations
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return Difference(name, f"is {_type_of(actual)}, not {_type_of(expected)}")
    if np.array_equal(actual, expected):
        return None
    if expected.dtype.kind == "f":
        excess = _excess(actual, expected, slack)
    else:
        excess = np.where(actual == expected, 0, math.inf)
    worst = np.unravel_index(np.argmax(excess), excess.shape)
    if excess[worst] <= 1:
        return None
    return Difference(
        name,
        f"differs in {np.count_nonzero(excess > 1)} of {excess.size} elements: "
        f"{actual[worst]!s} against {expected[worst]!s} at {[int(index) for index in worst]}",
        float(excess[worst]),
        in_values=True,
    )


def tolerance_of(expected: Array, slack: float = 1) -> Array:
    """How far each element may be off. Only floats may be off at all."""
    if expected.dtype.kind != "f":
        return np.zeros(expected.shape)
    slack = max(slack, LOW_PRECISION_SLACK) if expected.dtype.itemsize < 4 else slack
    magnitude = np.abs(expected.astype(np.promote_types(expected.dtype, np.float32), copy=False))
    data = np.where(magnitude < _MASKING_VALUE, magnitude, 0)
    floor = np.maximum(SCALED_TOLERANCE * _scales(data), ABSOLUTE_TOLERANCE)
    return np.asarray(slack * (floor + RELATIVE_TOLERANCE * magnitude))


def _scales(data: Array) -> Array:
    """The largest magnitude, or that of an element's channel where this has a scale of its own."""
    whole = data.max(initial=0)
    scales = np.asarray(whole)
    for axis, size in enumerate(data.shape):
        if 1 < size <= MAX_CHANNELS and data.size >= _MIN_CHANNEL_ELEMENTS * size:
            channels = np.moveaxis(data, axis, 0).reshape(size, -1)
            tops = channels.max(axis=1)
            small = np.flatnonzero(tops * _SEPARATE_SCALE < whole)
            own = small[_are_dense(channels[small])]
            found = np.full(size, whole)
            found[own] = np.maximum(tops[own], _LEAST_SCALE * whole)
            scales = np.minimum(scales, found.reshape(size, *[1] * (data.ndim - axis - 1)))
    return scales


def _are_dense(channels: Array) -> Array:
    """A channel that was clipped or quantised to nearly nothing has the errors of the whole."""
    head = np.sort(channels[:, :: max(channels.shape[1] // 64, 1)], axis=1)
    distinct = 1 + np.count_nonzero(np.diff(head, axis=1), axis=1)
    return np.asarray(distinct > 0.6 * head.shape[1])


def _excess(actual: Array, expected: Array, slack: float) -> Array:
    """Each element's error over its tolerance. NaN and infinity must be in the same places."""
    room = tolerance_of(expected, slack)
    with np.errstate(all="ignore"):
        excess = np.abs(actual.astype(room.dtype) - expected) / room
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(excess), math.inf, excess))


def _kind(array: Array) -> tuple[object, int]:
    return array.dtype, array.ndim


def _type_of(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
