"""Recognises a step's rows of a rotary or sinusoid table, which may be too few to measure."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from onnx_mend.passes.sizes.generators import frequencies
from onnx_mend.passes.sizes.generators.frequencies import Spectrum
from onnx_mend.passes.sizes.generators.terms import Array

_BASES = np.outer(10.0 ** np.arange(2, 9), [1, 1.2, 1.5, 1.6, 2, 2.5, 3, 4, 5, 6, 7.5, 8]).ravel()
_FEWEST_CHANNELS = 4


def spectrum_of(rows: Array, first: int, noise: float) -> Spectrum | None:
    """The spectrum of a table's rows from the position `first` on, if they have one."""
    if rows.shape[1] < _FEWEST_CHANNELS or not np.isfinite(rows).all():
        return None
    misses = {it: abs(it.table(1) - rows[:1]).max() for it in _usual(rows.shape[1], first)}
    nearest = min(misses, key=misses.__getitem__, default=None)
    if nearest is not None and nearest.gives(rows, noise):
        return nearest
    measured = frequencies.measure(rows, [first], noise)
    return measured if measured is not None and abs(measured.offset - first - 1) <= 1 else None


def _usual(count: int, first: int) -> Iterator[Spectrum]:
    """The powers of a round base: each twice, in two halves or side by side, or each once."""
    channels, half = np.arange(count), count // 2
    layouts: list[tuple[Array, Array | int]] = [(channels / count, 0), (channels / count, 1)]
    if count % 2 == 0:
        for powers, is_second in (
            (channels % half, channels // half),
            (channels // 2, channels % 2),
        ):
            layouts += [(powers / half, turn) for turn in (0, 1, is_second, 1 - is_second)]
    for base, (exponents, quarters) in itertools.product(_BASES, layouts):
        yield Spectrum(1.0, base**-exponents, channels * 0 + quarters, first, 1.0, is_exact=True)
