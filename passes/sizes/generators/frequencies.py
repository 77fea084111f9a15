"""Measures the frequencies of a table whose columns are sines and cosines of its row's position."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnx_mend.passes.sizes.generators.terms import Array

_MEASURED_ROWS = 128
_FARTHEST_OFFSET = 4096
_MOST_SEARCHED_COLUMNS = 64  # they tell an offset, which is then held against all
_ALIASED_FREQUENCIES = 4  # so many of the highest may be above pi, and look like lower ones
_ROUGH_FIT = 0.25
_SAME_FREQUENCY = 1e-3
_SHORTEST_SERIES = 3  # any two frequencies are one
_NEWTON_STEPS = 6
ANGLE_ERROR = 2.0**-21  # of a float32 angle, relative to it: a power and a product were rounded


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Column c is `amplitude * sin(top * ratios[c] * (row + offset) + quarters[c] * pi/2)`."""

    top: float
    ratios: Array
    quarters: Array
    offset: float
    amplitude: float
    is_exact: bool = False
    """Whether the ratios are the powers of a round base, and not merely measured."""
    is_centred: bool = False
    """Whether each column is less its mean, because a constant of its own was added to it."""

    def centred(self, table: Array) -> Array:
        """The table as far as this spectrum tells it."""
        return table - table.mean(0) if self.is_centred else table

    def misses(self, table: Array, turn: int = 0) -> Array:
        """The table less this one."""
        return self.centred(table - self.table(len(table), turn))

    def angles(self, count: int) -> Array:
        """The angles of so many rows, without the quarter turns."""
        return np.outer(np.arange(count) + self.offset, self.top * self.ratios)

    def table(self, count: int, turn: int = 0) -> Array:
        """So many rows; with `turn` 1, their derivative by the angle."""
        angles = self.angles(count) + (self.quarters + turn) * np.pi / 2
        return np.asarray(self.amplitude * np.sin(angles))

    def error(self, count: int) -> float:
        """How far rounding the angles may move an entry."""
        return float(self.amplitude * ANGLE_ERROR * max(abs(self.angles(count)).max(), 1))

    def gives(self, table: Array, noise: float) -> bool:
        """Whether this is the table, whose entries are rounded by `noise`."""
        allowed = noise * self.amplitude + self.error(len(table))
        return bool(abs(self.misses(table)).max() <= allowed)


def measure(table: Array, offsets: Sequence[float], noise: float) -> Spectrum | None:
    """The table's spectrum, with one of these offsets or a whole one, if it has any."""
    rows = table[:_MEASURED_ROWS]
    rough = _rough_frequencies(rows, noise) if len(rows) > 2 else None
    if rough is None:
        return None
    largest = float(abs(table).max())
    amplitudes = dict.fromkeys([1.0, largest] if largest <= 1 + noise else [largest])
    for amplitude, (powers, top, ratio) in itertools.product(amplitudes, _progressions(rough)):
        start = Spectrum(top, ratio**powers, powers * 0, 0, amplitude)
        for offset in itertools.chain(offsets, _whole_offset(start, rows[0])):
            if found := _geometric(replace(start, offset=offset), powers, table, noise):
                return found
    free = (_free(rough, offset, largest, table) for offset in offsets if offset >= 0)
    return next((spectrum for spectrum in free if spectrum.gives(table, noise)), None)


def measure_each(table: Array, offset: float, noise: float) -> Spectrum | None:
    """The same for unit waves, each with a frequency of its own that is less than pi."""
    rough = _rough_frequencies(table[:_MEASURED_ROWS], noise) if len(table) > 2 else None
    spectrum = None if rough is None else _free(rough, offset, 1, table)
    return spectrum if spectrum and spectrum.gives(table, noise) else None


def is_series(measured: Array) -> bool:
    """Whether the frequencies rise by equal steps or ratios, as they do unless some are aliased.

    One above pi is measured as a lower one, which gives other values at another spacing.
    """
    ordered = np.sort(abs(measured))
    distinct = ordered[np.diff(ordered, prepend=-1) > _SAME_FREQUENCY]
    _, counts = np.unique(abs(abs(measured)[:, None] - distinct).argmin(1), return_counts=True)
    if np.ptp(counts) or counts[0] > 2:  # more than a sine and a cosine have met
        return False
    if len(distinct) < _SHORTEST_SERIES:
        return False
    steps = (np.diff(it, 2) for it in (distinct, np.log(distinct.clip(min=1e-9))))
    return any((abs(it) <= _SAME_FREQUENCY).all() for it in steps)


def measure_biased(table: Array, offsets: Sequence[float], noise: float) -> Spectrum | None:
    """The same for unit waves plus a constant for each column, such as a level's embedding."""
    rises = np.diff(table[:_MEASURED_ROWS], axis=0)  # sinusoids of the same frequencies
    noise *= 2 * max(float(abs(table).max()), 1)
    rough = _rough_frequencies(rises, noise) if len(rises) > 2 else None
    for powers, top, ratio in () if rough is None else _progressions(rough):
        for offset in offsets:
            start = Spectrum(top, ratio**powers, powers * 0, offset, 1, is_centred=True)
            if found := _geometric(start, powers, table, noise):
                return found
    return None


def _rough_frequencies(rows: Array, noise: float) -> Array | None:
    """In a sinusoid, `x[i-d] + x[i+d] == 2*cos(frequency*d) * x[i]` whatever its phase is."""
    if abs(np.diff(rows, 2, axis=0)).max() <= 4 * noise * abs(rows).max():
        return None  # a straight line passes for a wave of any small frequency
    found = np.zeros(rows.shape[1])
    for lag in (2**power for power in range(((len(rows) - 1) // 2).bit_length())):
        middle, sides = rows[lag:-lag], rows[: -2 * lag] + rows[2 * lag :]
        energy = (middle**2).sum(0)
        cosine = ((sides * middle).sum(0) / np.maximum(2 * energy, 1e-30)).clip(-1, 1)
        allowed = (8 * noise + ANGLE_ERROR * _FARTHEST_OFFSET) * abs(rows).max()
        if lag == 1 and abs(sides - 2 * cosine * middle).max() > allowed:
            return None
        is_better = (found * lag < 2.5) & (energy > noise * abs(rows).max() ** 2)
        found = np.where(is_better, np.arccos(cosine) / lag, found)
    return found


def _progressions(rough: Array) -> Iterator[tuple[Array, float, float]]:
    """Layouts of a geometric series over the columns: each one's power, the top and the ratio."""
    count = len(rough)
    for period, repeat in itertools.product(range(1, count + 1), (2, 1)):
        if count % (period * repeat):
            continue
        powers = np.arange(count) // repeat % period
        highest = np.array([rough[powers == k].max() for k in range(period)])
        if ((abs(rough - highest[powers]) > 0.1) & (rough > 0)).any():
            continue
        if period == 1 and highest[0] > 0:
            yield powers, highest[0], 1.0
        for k in range(min(period - 1, _ALIASED_FREQUENCIES)):
            ratio = highest[k + 1] / highest[k] if highest[k] else 0
            if ratio > 0 and ratio ** min(period - 1, 30) < 2**16 and (ratio < 1 or period < 32):
                yield powers, highest[k] / ratio**k, ratio


def _whole_offset(spectrum: Spectrum, first: Array) -> Iterator[float]:
    """The row of the full table that is most like this one."""
    some = slice(None, None, -(-len(first) // _MOST_SEARCHED_COLUMNS))
    angles = replace(spectrum, ratios=spectrum.ratios[some]).angles(_FARTHEST_OFFSET)
    sizes = abs(first[some]) / spectrum.amplitude
    misses = np.minimum(abs(abs(np.sin(angles)) - sizes), abs(abs(np.cos(angles)) - sizes))
    yield float(misses.sum(1).argmin())


def _turned(spectrum: Spectrum, rows: Array) -> Spectrum:
    """With the best of sin, cos, -sin and -cos for each column."""
    plain = replace(spectrum, quarters=np.zeros(rows.shape[1], np.int64))
    misses = [(plain.misses(rows, turn) ** 2).sum(0) for turn in range(4)]
    return replace(spectrum, quarters=np.argmin(misses, axis=0))


def _geometric(start: Spectrum, powers: Array, table: Array, noise: float) -> Spectrum | None:
    """Refines the top and the ratio, and prefers a round base such as 10,000."""
    rows = table[:_MEASURED_ROWS]
    # A few columns rule out most of the layouts, of which a wide table has thousands.
    for count in sorted({min(_MOST_SEARCHED_COLUMNS, len(powers)), len(powers)}):
        turned = _turned(replace(start, ratios=start.ratios[:count]), rows[:, :count])
        if abs(turned.misses(rows[:, :count])).max() >= _ROUGH_FIT * start.amplitude:
            return None
    fitted = _refined(turned, rows, np.stack([powers * 0 + 1, powers]))
    last = int(powers.max())
    for digits, steps in itertools.product((1, 2, 3), (last + 1, last) if last else ()):
        base = float(f"{fitted.ratios[powers.argmax()] ** (-steps / last):.{digits}g}")
        exact = replace(fitted, ratios=base ** (-powers / steps), is_exact=True)
        exact = _refined(exact, table, np.ones((1, len(powers))))
        if exact.gives(table, noise):
            return exact
    fitted = _refined(fitted, table, np.stack([powers * 0 + 1, powers]))
    return fitted if fitted.gives(table, noise) else None


def _refined(spectrum: Spectrum, rows: Array, directions: Array) -> Spectrum:
    """Gauss-Newton on the frequencies' logarithms, which may move along these directions."""
    for _ in range(_NEWTON_STEPS):
        slopes = spectrum.centred(spectrum.table(len(rows), 1) * spectrum.angles(len(rows)))
        misses = spectrum.misses(rows)
        normal = (directions * (slopes**2).sum(0)) @ directions.T
        moves = np.linalg.lstsq(normal, directions @ (slopes * misses).sum(0))[0].clip(-0.5, 0.5)
        ratios = spectrum.ratios * np.exp(moves[1:] @ directions[1:])
        spectrum = replace(spectrum, top=spectrum.top * float(np.exp(moves[0])), ratios=ratios)
    return spectrum


def _free(rough: Array, offset: float, largest: float, table: Array) -> Spectrum:
    """Each column with a frequency of its own, as after Llama 3's or YaRN's scaling."""
    amplitude = largest if largest > 1 else 1.0
    rows = table[:_MEASURED_ROWS]
    # A column that has hardly moved tells its frequency better by its last entry.
    last, position = abs(rows[-1] / amplitude).clip(0, 1), len(rows) - 1 + offset
    starts = np.stack([rough, np.arcsin(last) / position, np.arccos(last) / position])
    tries = [_turned(Spectrum(1, start, start, offset, amplitude), rows) for start in starts]
    best = np.argmin([abs(each.table(len(rows)) - rows).sum(0) for each in tries], axis=0)
    spectrum = _turned(replace(tries[0], ratios=np.choose(best, starts)), rows)
    for seen in (rows, rows, table, table, table):
        slopes = spectrum.table(len(seen), 1) * (np.arange(len(seen)) + offset)[:, None]
        misses = seen - spectrum.table(len(seen))
        moves = (slopes * misses).sum(0) / np.maximum((slopes**2).sum(0), 1e-9)
        spectrum = replace(spectrum, ratios=spectrum.ratios + moves)
    return spectrum
