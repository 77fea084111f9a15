"""Sines and cosines of positions: sinusoid and rotary tables, over a sequence or a grid."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import SCALED_TABLE, WHOLE_POSITIONS
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.generators import frequencies
from onnx_mend.passes.sizes.generators.coefficients import is_explained
from onnx_mend.passes.sizes.generators.content import Content, first_slice, precision, with_axis
from onnx_mend.passes.sizes.generators.coordinates import Coordinate, origins
from onnx_mend.passes.sizes.generators.frequencies import Spectrum
from onnx_mend.passes.sizes.generators.linear import linear, starts_far_in
from onnx_mend.passes.sizes.generators.numbers import is_everyday, is_short
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant, combine, doubted
from onnx_mend.passes.sizes.generators.terms import Array, Term, apply, total, where

# Frequencies that are only measured drift. They serve so many times the sample's length.
_REACH_IN_SINGLES, _REACH_IN_HALVES = 32, 3
_MEASURING_ERROR = 0.01
_WHOLE_ERROR = 1e-4


def waves(content: Content) -> list[Program]:
    """Each channel is a wave along one of the axes."""
    if not content.is_real or not np.isfinite(content.values).all():
        return []
    noise = noise_of(content)
    lines = {axis: _line(content, axis) for axis in content.lengths}
    channel_shape = first_slice(content.array, content.lengths).shape
    for owners in _owners(lines, noise):
        spectra = {axis: _spectrum(content, axis, lines[axis][:, owners == axis]) for axis in lines}
        found = {axis: spectrum for axis, spectrum in spectra.items() if spectrum is not None}
        if len(found) == len(lines):
            return _programs(content, found, owners.reshape(channel_shape))
    return []


def fourier_features(content: Content) -> list[Program]:
    """For each axis, a channel with a normalised coordinate, and others with waves of it."""
    if not content.is_real or not np.isfinite(content.values).all():
        return []
    lines = {axis: _line(content, axis) for axis in content.lengths}
    owners = next(_owners(lines, noise_of(content)), None)
    parts = [] if owners is None else [_features(content, a, owners == a) for a in lines]
    return combine(parts, total) if parts else []


def _features(content: Content, axis: int, is_own: Array) -> list[Program]:
    """The channels that move along one axis, with 0 in all others."""
    line, shape = _line(content, axis), first_slice(content.array, content.lengths).shape
    is_ramp = is_own & (abs(np.diff(line, 2, axis=0)) <= 8 * noise_of(content)).all(0)
    is_wave = is_own & ~is_ramp
    if is_ramp.sum() != 1 or not is_wave.any():
        return []
    ramp = line[:, is_ramp.argmax()]
    step = (ramp[-1] - ramp[0]) / (len(ramp) - 1)
    if not step:
        return []
    spectrum = frequencies.measure_each(line[:, is_wave], ramp[0] / step, 8 * noise_of(content))
    if spectrum is None or not _is_unaliased(spectrum.ratios, step):
        return []
    factors, quarters = np.zeros(len(is_own)), np.zeros(len(is_own), np.int64)
    factors[is_wave], quarters[is_wave] = spectrum.ratios / step, spectrum.quarters
    scales, turns, ramps, waved = (
        np.asarray(it).reshape(shape) for it in (factors, quarters, is_ramp * 1.0, is_wave * 1.0)
    )
    alone = with_axis([1] * len(shape), axis, content.shape[axis])
    array = ramp.reshape([*map(content.context.at, alone)]).astype(content.array.dtype)
    error = 2 * spectrum.error(len(line)) + 8 * noise_of(content)
    return [
        replace(x, term=wave(x.term * scales, turns, waved) + x.term * ramps, error=error)
        for x in linear(Content(array, alone, content.context))
        if x.reading in (Variant.BY_SIZE, Variant.BY_STEPS)
    ]


def _is_unaliased(per_row: Array, step: float) -> bool:
    """Aliasing moves a frequency by a full turn for each row, and mostly off the whole numbers."""
    numbers = np.append(per_row, 2 * np.pi) / step
    *are_whole, is_turn_whole = np.isclose(numbers, numbers.round(), rtol=0, atol=_WHOLE_ERROR)
    return (all(are_whole) and not is_turn_whole) or frequencies.is_series(per_row)


def noise_of(content: Content) -> float:
    """A table that was computed in float16 keeps that precision when it is stored wider."""
    with np.errstate(over="ignore"):
        halves = content.values.astype(np.float16)
    is_narrow = (halves == content.values).all()
    return max(
        precision(halves) if is_narrow else 0, precision(content.array), content.context.rounding
    )


def _line(content: Content, axis: int) -> Array:
    """A row for each position along the axis, and a column for each channel."""
    edge = first_slice(content.values, set(content.lengths) - {axis})
    return np.moveaxis(edge, axis, 0).reshape(edge.shape[axis], -1)


def _owners(lines: dict[int, Array], noise: float) -> Iterator[Array]:
    """Each channel's axis. The slowest cosines hardly move, so the layout must tell theirs."""
    moves = np.stack([np.ptp(line, axis=0) > 2 * noise for line in lines.values()])
    if (moves.sum(0) > 1).any() or not moves.any(1).all():
        return
    axes, count = np.array(list(lines)), moves.shape[1]
    seen, is_seen = axes[moves.argmax(0)], moves.any(0)
    blocks = (n for n in range(count // len(axes), 0, -1) if count % (n * len(axes)) == 0)
    for block, order in itertools.product(blocks, itertools.permutations(axes)):
        owners = np.array(order)[np.arange(count) // block % len(axes)]
        if (owners == seen)[is_seen].all():
            yield owners
            return
    yield seen[np.maximum.accumulate(np.where(is_seen, np.arange(count), 0))]


def _spectrum(content: Content, axis: int, line: Array) -> Spectrum | None:
    halves = origins(content.shape[axis], content.context)
    offsets = dict.fromkeys([0.0, *(content.context.at(origin) / 2 for origin in halves)])
    found = frequencies.measure(line, list(offsets), noise_of(content))
    if found is None and content.is_over_image:
        return frequencies.measure_biased(line, list(offsets), noise_of(content))
    return found


def _programs(content: Content, spectra: dict[int, Spectrum], owners: Array) -> list[Program]:
    quarters, amplitudes = np.zeros(owners.shape, np.int64), np.zeros(owners.shape)
    parts, biases = [], np.zeros(owners.shape)
    for axis, spectrum in spectra.items():
        if spectrum.is_centred:
            line = _line(content, axis)[:, owners.ravel() == axis]
            biases[owners == axis] = (line - spectrum.table(len(line))).mean(0)
        ratios = np.zeros(owners.shape)
        ratios[owners == axis] = spectrum.ratios
        quarters[owners == axis] = spectrum.quarters
        amplitudes[owners == axis] = spectrum.amplitude
        readings = _coordinates(content, axis, spectrum)
        parts.append([replace(program, term=program.term * ratios) for program in readings])
    error = max(s.error(content.array.shape[axis]) for axis, s in spectra.items())
    bias = biases if biases.any() else 0
    programs = combine(parts, lambda angles: wave(total(angles), quarters, amplitudes) + bias)
    return [replace(program, error=2 * error + noise_of(content)) for program in programs]


def wave(angles: Term, quarters: Array, amplitudes: Array) -> Term:
    """The sine of each angle after so many quarter turns."""
    is_cosine = quarters % 2 == 1
    sines, cosines = apply("Sin", angles), apply("Cos", angles)
    if is_cosine.any() == is_cosine.all():
        waved = cosines if is_cosine.all() else sines
    else:
        waved = where(is_cosine, cosines, sines)
    factors = np.where(quarters < 2, amplitudes, -amplitudes)
    return waved if (factors == 1).all() else waved * factors


def _coordinates(content: Content, axis: int, spectrum: Spectrum) -> list[Program]:
    context, length = content.context, content.shape[axis]
    halves = round(2 * spectrum.offset)
    known = [origin for origin in origins(length, context) if context.at(origin) == halves]
    tolerance = max(noise_of(content), 1e-5)
    starts: list[Dim] = known[:1] or [halves]
    is_grid = len(content.lengths) > 1 and context.is_image(length)
    if is_grid and not known:  # the middle of a larger grid, or a fixed corner of it
        starts.insert(0, 2 * ((halves + context.at(length) - length) // 2))
    readings = Coordinate(content, axis, starts[0], spectrum.top, tolerance).readings()
    for origin in starts[1:]:
        corner = Coordinate(content, axis, origin, spectrum.top, tolerance).readings()
        fixed = [
            program for program in (*readings, *corner) if program.reading == Variant.FIXED_STEP
        ]
        readings = doubted(map(_named, fixed, (Variant.CENTRE_CROP, Variant.FIXED_STEP)))
    if {-length, -2 * (length // 2)} <= {*known}:  # its centre is `n/2`, or `n//2`
        even = Limit(length % 2, "==", 0)
        readings = [replace(it, limits=(*it.limits, even)) for it in readings]
    if is_grid:
        return _on_grid(content, axis, spectrum, readings)
    is_from_end = starts[0] in (2 - 2 * length, 1 - 2 * length, -2 * length)
    is_late = not known and starts_far_in(content, axis, np.array([spectrum.offset]))
    return [_on_sequence(content, axis, spectrum, it, is_from_end or is_late) for it in readings]


def _named(program: Program, reading: str) -> Program:
    return replace(program, reading=reading)


def _on_grid(
    content: Content, axis: int, spectrum: Spectrum, readings: list[Program]
) -> list[Program]:
    """Sources that rescale positions to the grid of their training count 0, 1, ... on that grid."""
    counts = [content.array.shape[axis] for axis in content.lengths]
    is_square = len(set(counts)) < len(counts)
    if readings[0].reading == Variant.FIXED_STEP and readings[0].is_evident:
        if round(spectrum.top) > 1:
            doubts = (*readings[1].doubts, *_or_rounded(content, axis, spectrum.top))
            readings = [
                replace(readings[1], is_evident=True, doubts=doubts),
                *doubted(readings[:1]),
            ]
        elif is_square:
            readings = doubted(readings)
    waved = [replace(program, kind=Kind.WAVE) for program in readings]
    return waved if spectrum.is_exact else doubted(waved)


def _or_rounded(content: Content, axis: int, step: float) -> tuple[Doubt, ...]:
    """Whole steps may come from `arange(n) * span // n`, which looks its waves up in a table."""
    span = round(step) * content.array.shape[axis]
    within = (Limit(span % content.shape[axis], "==", 0),)
    return (Doubt(WHOLE_POSITIONS, within),) if np.isclose(step, round(step), 1e-3, 0) else ()


def _on_sequence(
    content: Content, axis: int, spectrum: Spectrum, program: Program, may_start_elsewhere: bool
) -> Program:
    """Past the sample, a sliding window or another rotary scale may have left no trace."""
    if program.reading != Variant.FIXED_STEP:
        return replace(program, kind=Kind.WAVE, is_evident=program.is_evident and spectrum.is_exact)
    drift = () if spectrum.is_exact else drift_limits(content, content.shape[axis])
    limits = (*program.limits, *drift)
    # Positions may count from the end, go on from another sequence, or span the length.
    is_open = may_start_elsewhere or program.doubts or _may_hold_a_size(content, spectrum)
    doubts = (Doubt(SCALED_TABLE),) if is_open else ()
    return replace(program, kind=Kind.CONTINUED, is_evident=False, limits=limits, doubts=doubts)


def _may_hold_a_size(content: Content, spectrum: Spectrum) -> bool:
    """A size may explain the amplitude or the base. Waves of no series may span the length."""
    ratios = np.unique(abs(spectrum.ratios))
    if not spectrum.is_exact and not np.isclose(ratios[-1], 1, _MEASURING_ERROR, 0):
        return True
    steps = len(ratios) - 1
    bases = [ratios[0] ** (-it / steps) for it in (steps, steps + 1)] if spectrum.is_exact else []
    numbers = (spectrum.amplitude, *(it for it in bases if not is_short(it, 1)))
    return is_explained([it for it in numbers if not is_everyday(it)], content)


def drift_limits(content: Content, length: Dim) -> tuple[Limit, ...]:
    """How far frequencies serve that are only measured."""
    reach = _REACH_IN_HALVES if noise_of(content) > 1e-4 else _REACH_IN_SINGLES
    return (Limit(length, "<=", reach * content.context.at(length)),)
