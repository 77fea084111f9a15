"""Reads folded indices into a dynamic axis: they walk along it, and the walk goes on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.passes.rules.contents import INDICES_WALK, TABLE
from onnx_mend.passes.sizes.constants import fits
from onnx_mend.passes.sizes.constants.contents import Array, UnrestorableError
from onnx_mend.passes.sizes.constants.from_content import ContentJudge, Recipe, combined
from onnx_mend.passes.sizes.origins import layout

_INT64 = ir.DataType.INT64


class PartialWalkError(UnrestorableError):
    """The indices are linear, and only the graph's equations can tell how many there are."""


class IndexReader:
    """Splits each index into one digit for each factor of its axis, and reads every digit."""

    def __init__(self, judge: ContentJudge, shape: Sequence[Dim], hints: Sequence[Dim]) -> None:
        """`shape` is the indices' shape as far as known, and `hints` what it is likely to be."""
        self._judge, self._sample, self._hints = judge, judge.sample, hints
        self.shape = list(shape)
        self.is_changed = not all(isinstance(dim, int) for dim in shape)

    def read(self, arrays: Sequence[Array], lengths: Sequence[Dim]) -> list[Recipe]:
        """A recipe for each array of indices into an axis of that length. Completes `shape`."""
        digits = [self._digits(array, length) for array, length in zip(arrays, lengths)]
        # The dynamic digits come first: they tell the shape to which the static ones stretch.
        walks = [
            [
                None if isinstance(factor, int) else self._walk(digit, factor)
                for digit, factor in row
            ]
            for row in digits
        ]
        return [self._sum(row, found) for row, found in zip(digits, walks)]

    def _digits(self, array: Array, length: Dim) -> list[tuple[Array, Dim]]:
        factors = layout.factors_of(length) or (1,)
        sizes = [self._sample.at(factor) for factor in factors]
        size = self._sample.at(length)
        if not array.size or array.min() < -size or array.max() >= size:
            raise UnrestorableError("it is empty, or reaches past its axis")
        return list(zip(map(np.asarray, np.unravel_index(array % size, sizes)), factors))

    def _sum(self, row: Sequence[tuple[Array, Dim]], walks: Sequence[Recipe | None]) -> Recipe:
        parts = [walk or self._static(digit) for (digit, _), walk in zip(row, walks)]

        def build(edit: Rewriter, values: list[ir.Value]) -> ir.Value:
            total = values[0]
            for value, (_, factor) in zip(values[1:], row[1:]):
                scaled = edit.add("Mul", total, edit.number(factor, _INT64))
                total = edit.add("Add", scaled, value)
            return edit.builder.expand(total, self.shape) if self.shape else total

        return combined(parts, build)

    def _static(self, digit: Array) -> Recipe:
        recipe = self._judge.recipe(digit.astype(np.int64), self.shape)
        if recipe.rule == TABLE:
            raise UnrestorableError("its indices follow no pattern")
        return recipe

    def _walk(self, digit: Array, length: Dim) -> Recipe:
        size = self._sample.at(length)
        if size == 1:
            return self._ramp(np.zeros([1] * digit.ndim), self._unit_axis(length), length, 1, 0)
        if (digit == digit.flat[0]).all():
            index = int(digit.flat[0])
            is_last = index == size - 1 and size > 2
            self.is_changed |= is_last
            return Recipe(lambda edit: edit.number(length - 1 if is_last else index, _INT64))
        fit = fits.fit_linear(digit, dict(enumerate(digit.shape)))
        if fit is None:
            raise UnrestorableError(f"its indices into {length} follow no pattern")
        spans = {ramp.axis: ramp.step.item() * (digit.shape[ramp.axis] - 1) for ramp in fit.ramps}
        axis = max(spans, key=lambda axis: abs(spans[axis]))
        count, step = digit.shape[axis], spans[axis] // (digit.shape[axis] - 1)
        room = size - 1 - int(digit.max()) if step > 0 else int(digit.min())
        is_tie = sum(abs(span) == abs(spans[axis]) for span in spans.values()) > 1
        if room > abs(step) or is_tie:
            raise PartialWalkError(f"its indices cover a part of {length} that is not known")
        longer = count + (length - size + room % abs(step)) // abs(step)
        offset = 0 if step > 0 else length - size
        return self._ramp(fits.first_slice(digit, [axis]), axis, longer, step, offset)

    def _unit_axis(self, length: Dim) -> int:
        """The axis of the indices that must count a dim which was 1."""
        free = [axis for axis, dim in enumerate(self.shape) if dim in (1, length)]
        if not free:
            raise UnrestorableError(
                f"it takes one entry of {length}, which was 1, and drops the rest"
            )
        return next((a for a in free if a < len(self._hints) and self._hints[a] == length), free[0])

    def _ramp(self, base: Array, axis: int, length: Dim, step: int, offset: Dim) -> Recipe:
        known = self.shape[axis]
        if not isinstance(known, int) and not self._sample.agree(known, length):
            raise UnrestorableError(f"one of its axes walks along both {known} and {length}")
        self.shape[axis], self.is_changed = length, True
        base = fits.first_slice(base, [a for a in range(base.ndim) if fits.is_uniform(base, a)])
        linear = fits.Linear(base, (fits.Ramp(axis, length, np.array(step)),), _INT64)
        recipe = Recipe(linear.build, INDICES_WALK)
        if offset == 0:
            return recipe
        return recipe.then(lambda edit, v: edit.add("Add", v, edit.number(offset, _INT64)))


def row_offsets(edit: Rewriter, rows: Dim, axis: int, rank: int, stride: Sequence[Dim]) -> ir.Value:
    """`arange(rows) * stride` along one axis."""
    offsets, total = edit.positions(rows, axis, rank), dims.product(stride)
    return offsets if total == 1 else edit.add("Mul", offsets, edit.number(total, _INT64))
