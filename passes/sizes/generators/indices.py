"""Folded indices into dynamic axes. They walk along those, so they tell their own shape too."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.generators.arrangement import Concat, Expand, Reshape
from onnx_mend.passes.sizes.generators.content import Context, first_slice, is_uniform
from onnx_mend.passes.sizes.generators.fitting import fit
from onnx_mend.passes.sizes.generators.linear import measure
from onnx_mend.passes.sizes.generators.programs import Kind, UnrestorableError
from onnx_mend.passes.sizes.generators.terms import Array, Index, Term, term
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE


class PartialWalkError(UnrestorableError):
    """The indices are linear, and only the graph's equations can tell how many there are."""


class TiedWalkError(PartialWalkError):
    """The same for indices that reach the axis's end, so that they cannot be a fixed list."""


@dataclass(frozen=True)
class Scatter:
    """What a scatter adds to its indices."""

    updates: Sequence[Dim]
    block: Callable[[int, range, Dim], tuple[Dim, Dim]]
    """The start and the count of a run along an axis of the updates, into a length."""


class IndexReader:
    """Reads arrays of one shape, each of which indexes its own axis."""

    def __init__(
        self,
        context: Context,
        shape: Sequence[Dim],
        step: Callable[[int, Dim], Dim],
        scatter: Scatter | None = None,
    ) -> None:
        """`shape` is the indices', as far as it is known. `step` decides a lone position."""
        self._context, self._at, self._step, self._scatter = context, context.at, step, scatter
        self.shape = list(shape)
        self.is_changed = not all(isinstance(dim, int) for dim in shape)

    def read(self, arrays: Sequence[Array], lengths: Sequence[Dim]) -> list[Term]:
        """A term for each array of indices into an axis of that length. Completes `shape`."""
        digits = [self._digits(array, length) for array, length in zip(arrays, lengths)]
        # The dynamic digits come first: they tell the shape to which the static ones stretch.
        walks: list[list[Term | None]] = []
        for place, (array, length) in enumerate(zip(arrays, lengths)):
            if array.flat[0] < 0 and (array == array.flat[0]).all():  # counted from the end
                digits[place] = [(array, length)]
                walks.append([term(self._step(int(array.flat[0]), length))])
            else:
                row = digits[place]
                walks.append([None if isinstance(n, int) else self._walk(it, n) for it, n in row])
        return [self._sum(row, found) for row, found in zip(digits, walks)]

    def _digits(self, array: Array, length: Dim) -> list[tuple[Array, Dim]]:
        """One digit for each factor of the axis, unless the indices run straight through it."""
        factors, size = layout.factors_of(length) or (1,), self._at(length)
        if not array.size or array.min() < -size or array.max() >= size:
            raise UnrestorableError("it is empty, or reaches past its axis")
        array, sizes = np.asarray(array % size, np.int64), [*map(self._at, factors)]
        if 1 not in sizes and size in array.shape:
            return [(array, length)]
        return list(zip(map(np.asarray, np.unravel_index(array, sizes)), factors))

    def _sum(self, row: Sequence[tuple[Array, Dim]], walks: Sequence[Term | None]) -> Term:
        parts = [walk or self._static(digit) for (digit, _), walk in zip(row, walks)]
        result = parts[0]
        for part, (_, factor) in zip(parts[1:], row[1:]):
            result = result * factor + part
        return Expand(result, tuple(self.shape)) if self.shape else result

    def _static(self, digit: Array) -> Term:
        programs = fit(digit.astype(np.int64), self.shape, self._context)
        plain = (
            p
            for p in programs
            if p.is_evident and not p.limits and p.kind not in (Kind.LENGTH, Kind.TABLE)
        )
        for program in plain:
            return program.term
        raise UnrestorableError("its indices follow no pattern")

    def _walk(self, digit: Array, length: Dim) -> Term:
        size = self._at(length)
        if size == 1:
            return self._index(self._unit_axis(length), length)
        if (digit == digit.flat[0]).all():
            index = self._step(int(digit.flat[0]), length)
            self.is_changed |= not isinstance(index, int)
            return term(index)
        slopes = measure(digit, list(range(digit.ndim)))
        if slopes is None:
            return self._piecewise(digit, length)
        spans = {axis: step.item() * (digit.shape[axis] - 1) for axis, step in slopes.steps.items()}
        axis = max(spans, key=lambda axis: abs(spans[axis]))
        step, start = int(slopes.steps[axis].item()), first_slice(digit, [axis])
        start = first_slice(start, [a for a in range(start.ndim) if is_uniform(start, a)])
        lead, room = (int(digit.min()), size - 1 - int(digit.max()))[:: 1 if step > 0 else -1]
        is_tie = sum(abs(span) == abs(spans[axis]) for span in spans.values()) > 1
        # A few wide windows that overlap look like many places of a short, dilated kernel.
        wide = [a for a in spans if 1 < abs(slopes.steps[a].item()) >= abs(spans[axis]) / 2]
        is_tie |= abs(step) == 1 and bool(wide)
        # On a padded axis, the run that is as long as the pads is likelier the kernel.
        is_tie |= len(spans) > 1 and abs(spans[axis]) == dict(dims.terms_of(length)).get((), 0)
        if self._scatter and step == 1 and start.size == 1 and not is_tie:
            written = range(int(start.item()), int(start.item()) + digit.shape[axis])
            first, count = self._scatter.block(axis, written, length)
            self.is_changed |= not isinstance(first, int)
            return self._index(axis, count) + first
        is_late = lead > abs(step) and (lead >= SMALLEST_TELLING_SIZE or lead >= abs(spans[axis]))
        if room > abs(step) or is_late:
            raise PartialWalkError(f"its indices cover a part of {length} that is not known")
        if is_tie:
            raise TiedWalkError(f"either of two axes of its indices may be what follows {length}")
        count = digit.shape[axis] + (length - size + room % abs(step)) // abs(step)
        return self._index(axis, count) * step + start + (0 if step > 0 else length - size)

    def _piecewise(self, digit: Array, length: Dim) -> Term:
        """Each index several times, as in upsampling; or a long run between short ones."""
        axes = [axis for axis in range(digit.ndim) if not is_uniform(digit, axis)]
        size = self._at(length)
        line = first_slice(digit, set(range(digit.ndim)) - set(axes)).ravel()
        repeats = len(line) // size
        if len(axes) == 1 and np.array_equal(line, np.arange(size).repeat(repeats)):
            return self._index(axes[0], length * repeats) // repeats
        runs = _runs(line) if len(axes) == 1 else []
        if 2 * max(map(len, runs), default=0) <= len(line):
            raise UnrestorableError(f"its indices into {length} follow no pattern")
        pieces = [self._run(run, length, 2 * len(run) > len(line)) for run in runs]
        index = self._index(axes[0], len(line) + length - size)
        return Reshape(Concat(tuple(pieces), 0), (index.length, *[1] * index.trailing))

    def _run(self, run: Array, length: Dim, grows: bool) -> Term:
        size = self._at(length)
        if grows and run[-1] - run[0] == len(run) - 1:
            return Index(len(run) + length - size) + int(run[0])
        if grows or run.min() < size // 2 <= run.max():
            raise UnrestorableError(f"its indices into {length} follow no pattern")
        return term(run) + (length - size if run[0] >= size // 2 else 0)

    def _unit_axis(self, length: Dim) -> int:
        """The axis of the indices that must count a dim which was 1."""
        free = [axis for axis, dim in enumerate(self.shape) if dim in (1, length)]
        if not free:
            raise UnrestorableError(
                f"it takes one entry of {length}, which was 1, and drops the rest"
            )
        written = self._scatter.updates if self._scatter else ()
        return next((a for a in free if a < len(written) and written[a] == length), free[0])

    def _index(self, axis: int, count: Dim) -> Index:
        """The coordinate along an axis of the indices, which has this length from now on."""
        known = self.shape[axis]
        if not isinstance(known, int) and not self._context.agree(known, count):
            raise UnrestorableError(f"one of its axes walks along both {known} and {count}")
        self.shape[axis] = count
        self.is_changed |= not isinstance(count, int)
        return Index(count, len(self.shape) - 1 - axis)


def _runs(line: Array) -> list[Array]:
    """The longest run that counts up by 1, with whatever is before it and after it."""
    breaks = [0, *(np.flatnonzero(np.diff(line) != 1) + 1), len(line)]
    start, end = max(itertools.pairwise(breaks), key=lambda ends: ends[1] - ends[0])
    return [run for run in np.split(line, [start, end]) if run.size]
