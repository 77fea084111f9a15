"""Learned position tables, resampled to another grid as PyTorch's `interpolate` does it.

The weights are a term and not a Resize, which has antialiasing only from opset 18 on.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import OTHER_FILTER
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.generators.arrangement import Mix
from onnx_mend.passes.sizes.generators.content import Content, precision
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.generators.terms import (
    Array,
    Index,
    Term,
    apply,
    less,
    maximum,
    term,
    where,
)

_REACH = 2  # of the cubic kernel, in cells
_SPARE_ROWS = 2  # a table that has fewer rows than this beyond its rank may have it by chance
_ROWS_OF_A_LINE = 2  # coordinates are as much a table of two rows, and go on differently
_LONGEST_SIDE = 512
_ERROR = 1e-5  # of weights in float32, relative to the table's largest entry


@dataclass(frozen=True)
class Filter:
    """One setting of `interpolate`."""

    name: str
    is_cubic: bool
    aligns_corners: bool = False
    antialiases: bool = False

    @property
    def has_twin(self) -> bool:
        """Bilinear upsampling is the same with antialiasing and without; downsampling is not."""
        return not self.is_cubic and not self.aligns_corners

    def weights(self, count: int, length: Dim) -> Term:
        """For each of `count` rows of a table, its share in each of `length` new ones."""
        if self.aligns_corners:
            centres = Index(length) * (count - 1) / dims.maximum(length - 1, 1)
        else:
            centres = (Index(length) + 0.5) * count / length - 0.5
        if self.antialiases:
            width = maximum(term(count) / length, 1)
            shares = self._kernel((centres - np.arange(count)[:, None]) / width)
            return shares / Mix(shares, 0, 2, term(np.ones((count, 1))))
        # A tap past the table's edge reads the row at the edge.
        taps = np.arange(-_REACH, count + _REACH)
        rows = np.eye(count)[taps.clip(0, count - 1)]
        return Mix(self._kernel(centres - taps[:, None]), 0, 2, term(rows))

    def _kernel(self, offsets: Term) -> Term:
        x = apply("Abs", offsets)
        if not self.is_cubic:
            return maximum(term(1) - x, 0)
        a = -0.5 if self.antialiases else -0.75
        near = (x * (a + 2) - (a + 3)) * x * x + 1
        far = (((x - 5) * x + 8) * x - 4) * a
        return where(less(x, 1), near, where(less(x, _REACH), far, 0))


FILTERS = (
    Filter("bicubic", is_cubic=True),
    Filter("bicubic-antialias", is_cubic=True, antialiases=True),
    Filter("bilinear", is_cubic=False),
    Filter("bilinear-antialias", is_cubic=False, antialiases=True),
    Filter("bicubic-corners", is_cubic=True, aligns_corners=True),
    Filter("bilinear-corners", is_cubic=False, aligns_corners=True),
)


def interpolated(content: Content) -> Iterator[Program]:
    """The table as it is at the sample, and resampled at every other size."""
    if _is_table(content):
        for setting in FILTERS:
            grid = resampled(content.values, content, setting)
            error = _ERROR * abs(content.values).max()
            program = Program(grid, Kind.INTERPOLATED, setting.name, is_evident=False, error=error)
            at = content.context.at
            larger = tuple(Limit(length, ">=", at(length)) for length in content.lengths.values())
            yield replace(program, doubts=(Doubt(OTHER_FILTER, larger),) * setting.has_twin)


def upsampled(content: Content) -> Iterator[Program]:
    """A smaller table that the source itself resampled: the result still determines it."""
    if not _is_table(content):
        return
    counts = {axis: _rank(content, axis) for axis in content.lengths}
    if not all(1 < n <= content.array.shape[axis] - _SPARE_ROWS for axis, n in counts.items()):
        return
    if min(counts.values()) == _ROWS_OF_A_LINE:
        return
    for setting in FILTERS:
        table = content.values
        for axis, count in counts.items():
            weights = setting.weights(count, content.shape[axis]).evaluate(content.context.at)
            inverse = np.linalg.pinv(weights.astype(np.float64))
            table = np.swapaxes(np.swapaxes(table, axis, -1) @ inverse, axis, -1)
        program = Program(resampled(table, content, setting), Kind.UPSAMPLED, setting.name)
        limits = [
            Limit(content.shape[axis], ">=", n) for axis, n in counts.items() if setting.has_twin
        ]
        yield replace(program, limits=tuple(limits), error=_ERROR * abs(content.values).max())


def resampled(table: Array, content: Content, setting: Filter) -> Term:
    """The table with the content's dynamic dims."""
    result = term(table)
    for axis, length in content.lengths.items():
        result = Mix(result, axis, table.ndim, setting.weights(table.shape[axis], length))
    return result


def _is_table(content: Content) -> bool:
    is_grid = content.is_over_image and not content.is_pairwise
    return is_grid and content.is_real and bool(np.isfinite(content.values).all())


def _rank(content: Content, axis: int) -> int:
    """How many rows along the axis all others are mixed from; 0 if it is too long to tell."""
    rows = np.moveaxis(content.values, axis, 0).reshape(content.array.shape[axis], -1)
    if len(rows) > _LONGEST_SIDE:
        return 0
    energies = np.linalg.eigvalsh(rows @ rows.T)
    return int((energies > energies[-1] * max(4 * precision(content.array), 1e-5) ** 2).sum())
