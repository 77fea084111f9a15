"""Compares lists that are sorted by a score, in which entries whose scores tie may swap."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from onnx_mend.verification.comparison import tolerance_of
from onnx_mend.verification.results import Array

_TIE = 0.1  # of the tolerance for equal values
_MAX_COLUMNS = 512
_CUT_SHARE = 10  # one entry in this many may have been swapped for one past the end of the list


def equal_up_to_ties(
    actual: Array, expected: Array, outputs: Iterable[object], slack: float
) -> bool:
    """Whether only tied entries differ, and those are merely in other places.

    The scores are a falling column of `expected`, or of another of the expected `outputs`.
    """
    holders = [it for it in (expected, *outputs) if isinstance(it, np.ndarray)]
    for axis in range(min(expected.ndim, 2)):
        lists = expected.shape[: axis + 1]
        scores = _scores(holders, lists, slack) if lists[-1] > 1 else None
        if scores is not None:
            arrays = (actual, expected, tolerance_of(expected, slack))
            given, wanted, room = (array.reshape(*scores.shape, -1) for array in arrays)
            if all(_list_agrees(*parts, slack) for parts in zip(given, wanted, room, scores)):
                return True
    return False


def _scores(holders: list[Array], lists: tuple[int, ...], slack: float) -> Array | None:
    """The column of fractions that falls along each list and has the most distinct values."""
    found = []
    for holder in holders:
        if holder.dtype.kind == "f" and holder.shape[: len(lists)] == lists and holder.size:
            table = holder.reshape(-1, lists[-1], holder.size // int(np.prod(lists)))
            for column in np.moveaxis(table[..., :_MAX_COLUMNS], -1, 0).astype(np.float64):
                falls = (np.diff(column) <= 0) | _tied(column[:, 1:], column[:, :-1], slack)
                if falls.all() and (column != np.round(column)).any():
                    found.append(column)
    return max(found, key=lambda column: np.unique(column).size, default=None)


def _list_agrees(actual: Array, expected: Array, room: Array, scores: Array, slack: float) -> bool:
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    cut = 0
    for place in np.flatnonzero(~(np.abs(actual - expected) <= room).all(-1)):
        tied = _tied(scores, scores[place], slack)
        if not (np.abs(actual[tied] - expected[place]) <= room[place]).all(-1).any():
            # An entry that ties with the last may have given way to one that was cut off.
            if np.count_nonzero(tied) < 2 or not tied[-1]:
                return False
            cut += 1
    return cut <= max(1, len(scores) // _CUT_SHARE)


def _tied(first: Array, second: Array, slack: float) -> Array:
    return np.asarray(np.abs(first - second) <= _TIE * tolerance_of(np.asarray(first), slack))
