"""Recognises folded tensors that are a simple function of their indices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.probes import Sample
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.passes.sizes.constants.contents import Array

_INT64, _FLOAT = ir.DataType.INT64, ir.DataType.FLOAT
_MASK_FILL = 9_000  # exporters fill masks with -10,000 or less


@dataclass(frozen=True)
class Ramp:
    """`step * (index + shift) * scale / divisor` along one axis."""

    axis: int
    length: Dim
    step: Array
    shift: Dim = 0
    scale: Dim = 1
    divisor: Dim = 1
    centre: float = 0
    """Added to the index as well: 0.5 for the centres of normalised cells."""


@dataclass(frozen=True)
class Linear:
    """A base plus ramps. Base and steps span the static axes, and have dims of 1 on the others."""

    base: Array
    ramps: tuple[Ramp, ...]
    dtype: ir.DataType

    def build(self, edit: Rewriter) -> ir.Value:
        """The tensor at run time. It broadcasts to the full shape."""
        work = _INT64 if self.dtype.is_integer() else _FLOAT
        terms = [self._ramp(ramp, work, edit) for ramp in self.ramps]
        if self.base.any() or not terms or self.base.size > 1:
            terms.append(edit.constant(self.base, work.numpy()))
        total = terms[0]
        for term in terms[1:]:
            total = edit.add("Add", total, term)
        return edit.cast(total, self.dtype)

    def _ramp(self, ramp: Ramp, work: ir.DataType, edit: Rewriter) -> ir.Value:
        value = edit.cast(edit.positions(ramp.length, ramp.axis, self.base.ndim), work)
        if ramp.centre:
            value = edit.add("Add", value, edit.constant(ramp.centre, work.numpy()))
        for op_type, operand, neutral in (
            ("Add", ramp.shift, 0),
            ("Mul", ramp.scale, 1),
            ("Div", ramp.divisor, 1),
        ):
            if operand != neutral:
                value = edit.add(op_type, value, edit.number(operand, work))
        if (ramp.step == 1).all():
            return value
        return edit.add("Mul", value, edit.constant(ramp.step, work.numpy()))


@dataclass(frozen=True)
class Band:
    """`inside` where `low <= column - row <= high`, and `outside` elsewhere."""

    axes: tuple[int, int]
    lengths: tuple[Dim, Dim]
    rank: int
    low: Dim | None
    high: Dim | None
    inside: Array
    outside: Array

    def build(self, edit: Rewriter) -> ir.Value:
        """The mask at run time, as a comparison of two Ranges."""
        rows, columns = (edit.positions(n, a, self.rank) for n, a in zip(self.lengths, self.axes))
        offsets = edit.add("Sub", columns, rows)
        tests = [
            edit.add(op_type, offsets, edit.number(bound + margin, _INT64))
            for op_type, bound, margin in (("Greater", self.low, -1), ("Less", self.high, 1))
            if bound is not None
        ]
        mask = tests[0] if len(tests) == 1 else edit.add("And", *tests)
        if self.inside.dtype == np.bool_:
            return mask if self.inside else edit.add("Not", mask)
        if self.inside == 1 and self.outside == 0:
            return edit.cast(mask, ir.DataType.from_numpy(self.inside.dtype))
        return edit.add("Where", mask, edit.constant(self.inside), edit.constant(self.outside))


def first_slice(array: Array, axes: Iterable[int]) -> Array:
    """The array with these axes cut to their first entry."""
    chosen = set(axes)
    return np.asarray(array[tuple(slice(1 if a in chosen else None) for a in range(array.ndim))])


def is_uniform(array: Array, axis: int) -> bool:
    """Whether the array is the same everywhere along the axis."""
    first = first_slice(array, [axis])
    return bool((array == first).all()) or (array.dtype.kind == "f" and _is_close(array, first, 2))


def fit_linear(array: Array, lengths: dict[int, Dim]) -> Linear | None:
    """The array as a linear function of the indices along these axes, if it is one."""
    dtype = ir.DataType.from_numpy(array.dtype)
    if not (dtype.is_integer() or dtype.is_floating_point()):
        return None
    values = array.astype(np.int64 if dtype.is_integer() else np.float64)
    if not np.isfinite(values).all():
        return None
    base = first_slice(values, lengths)
    predicted, ramps = base, []
    for axis, length in lengths.items():
        count = array.shape[axis]
        edge = first_slice(values, set(lengths) - {axis})
        rise = np.take(edge, [count - 1], axis) - base
        step = rise // max(count - 1, 1) if dtype.is_integer() else rise / max(count - 1, 1)
        if count < 3 and not _is_whole(step):  # any two rows lie on a line
            return None
        index = np.arange(count).reshape([-1 if a == axis else 1 for a in range(array.ndim)])
        predicted = predicted + step * index
        if step.any():
            ramps.append(Ramp(axis, length, step))
    fits = (predicted == values).all() if dtype.is_integer() else _is_close(array, predicted, 8)
    return Linear(base, tuple(ramps), dtype) if fits else None


def tie_to_sizes(
    linear: Linear, sample: Sample, cached: Iterable[Dim], strides: Iterable[Dim]
) -> Linear:
    """Finds the numbers in a fit that were sizes themselves: `n-1-i`, `i*width + j`, `i/n`.

    `cached` holds the lengths of caches, from which positions count on, and `strides` further
    dims that an integer step may be.
    """
    base, ramps = linear.base, []
    unit_lengths = [ramp.length for ramp in linear.ramps if (abs(ramp.step) <= 1).all()]
    if linear.dtype.is_integer():
        unit_lengths += [dim for dim in strides if sample.at(dim) > 2]
    for ramp in linear.ramps:
        count, moving = sample.at(ramp.length), ramp.step != 0
        start, step = base[moving], ramp.step[moving]
        past = next((p for p in cached if np.allclose(start, step * sample.at(p))), None)
        stride = next(
            (n for n in unit_lengths if n != ramp.length and (step == sample.at(n)).all()), None
        )
        normalised = _normalised(ramp, count, base)
        if normalised is not None:
            ramp, base = normalised
        elif past is not None:
            ramp, base = replace(ramp, shift=past), np.where(moving, 0, base)
        elif count > 2 and np.allclose(start, step * (1 - count)):
            ramp, base = replace(ramp, shift=1 - ramp.length), np.where(moving, 0, base)
        elif count > 2 and np.allclose(start, step * -count):
            ramp, base = replace(ramp, shift=-ramp.length), np.where(moving, 0, base)
        elif count > 2 and np.allclose(start, step * -(count // 2)) and not base[~moving].any():
            ramp, base = replace(ramp, shift=-(ramp.length // 2)), np.where(moving, 0, base)
        elif stride is not None and sample.at(stride) > 1:
            ramp = replace(ramp, step=moving.astype(base.dtype), scale=stride)
        ramps.append(ramp)
    return Linear(base, tuple(ramps), linear.dtype)


def fit_band(array: Array, lengths: dict[int, Dim], sample: Sample) -> Band | None:
    """The array as a mask over `column - row`, if it is one."""
    if len(lengths) != 2 or array.size != np.prod([array.shape[axis] for axis in lengths]):
        return None
    (row_axis, rows), (column_axis, columns) = lengths.items()
    matrix = array.reshape(array.shape[row_axis], array.shape[column_axis])
    offsets = np.arange(matrix.shape[1]) - np.arange(matrix.shape[0])[:, None]
    inside = matrix[-1, -1]
    is_inside = matrix == inside
    others = matrix[~is_inside]
    low, high = int(offsets[is_inside].min()), int(offsets[is_inside].max())
    is_band = (is_inside == ((low <= offsets) & (offsets <= high))).all()
    if not is_band or not others.size or (others != others[0]).any():
        return None
    # More keys than queries: the band follows the last query, unless it plainly follows the first.
    extra = columns - rows
    if high == 0 and sample.at(extra) > 0:
        extra = 0
    shift = extra - sample.at(extra)
    return Band(
        (row_axis, column_axis),
        (rows, columns),
        array.ndim,
        low + shift if low > offsets.min() else None,
        high + shift if high < offsets.max() else None,
        np.asarray(inside),
        np.asarray(others[0]),
    )


def _normalised(ramp: Ramp, count: int, base: Array) -> tuple[Ramp, Array] | None:
    """Coordinates that span [0, 1] or [-1, 1] whatever the length is."""
    moving = ramp.step != 0
    if _is_whole(ramp.step):
        return None
    readings: Sequence[tuple[Dim, int, float]] = (
        (ramp.length - 1, count - 1, 0),
        (ramp.length, count, 0),
        (ramp.length, count, 0.5),
        (ramp.length, count, 1),
    )
    for divisor, size, centre in readings:
        spans, origin = ramp.step * size, base - centre * ramp.step
        spans_one_or_two = any(np.allclose(abs(spans[moving]), s, atol=2e-3) for s in (1, 2))
        if spans_one_or_two and _is_whole(2 * origin[moving], 2e-3):
            origin = np.where(moving, np.round(2 * origin) / 2, base)
            return replace(ramp, step=np.round(spans), divisor=divisor, centre=centre), origin
    return None


def _is_whole(array: Array, tolerance: float = 1e-6) -> bool:
    return bool(np.allclose(array, np.round(array), rtol=0, atol=tolerance))


def _is_close(array: Array, predicted: Array, roundings: int) -> bool:
    """Equal but for a few roundings of the array's own type, relative to its largest entry."""
    values = array.astype(np.float64)
    if not np.isfinite(values).all():
        return False
    precision = 1e-3 / 8 if array.dtype.itemsize <= 2 else float(np.finfo(np.float32).eps)
    # A mask's huge fill value must not drown the bias that it was added to.
    scale = np.maximum(abs(values), abs(values[abs(values) < _MASK_FILL]).max(initial=0))
    return bool((abs(values - predicted.astype(np.float64)) <= roundings * precision * scale).all())
