"""The terms that move a tensor's entries, where those in `terms` compute them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.generators.terms import Array, SizeOf, Term
from onnx_mend.passes.sizes.origins import layout


@dataclass(frozen=True)
class _Arranged(Term):
    operand: Term

    @property
    def dtype(self) -> ir.DataType:
        return self.operand.dtype

    def __str__(self) -> str:
        return str(self.operand)


@dataclass(frozen=True)
class Expand(_Arranged):
    """The operand, repeated along its axes of 1."""

    shape: tuple[Dim, ...]

    def evaluate(self, size_of: SizeOf) -> Array:
        return np.broadcast_to(self.operand.evaluate(size_of), [*map(size_of, self.shape)])

    def build(self, rewriter: Rewriter) -> ir.Value:
        return rewriter.builder.expand(self.operand.emit(rewriter), self.shape)


@dataclass(frozen=True)
class Reshape(_Arranged):
    """The operand's entries in another shape."""

    shape: tuple[Dim, ...]

    def evaluate(self, size_of: SizeOf) -> Array:
        return self.operand.evaluate(size_of).reshape([*map(size_of, self.shape)])

    def build(self, rewriter: Rewriter) -> ir.Value:
        return rewriter.builder.reshape(self.operand.emit(rewriter), self.shape)


@dataclass(frozen=True)
class Cut(_Arranged):
    """`shape` out of a table, from these starts on. It fails where the table is too short."""

    shape: tuple[Dim, ...]
    starts: tuple[tuple[int, Dim], ...]
    """Each axis that is cut, with its start."""

    def evaluate(self, size_of: SizeOf) -> Array:
        array = self.operand.evaluate(size_of)
        for axis, start in self.starts:
            rows = slice(size_of(start), size_of(start + self.shape[axis]))
            array = array[(slice(None),) * axis + (rows,)]
        return array.reshape([*map(size_of, self.shape)])

    def build(self, rewriter: Rewriter) -> ir.Value:
        axes, starts = zip(*self.starts)
        ends = [start + self.shape[axis] for axis, start in self.starts]
        rows = rewriter.slice_axes(self.operand.emit(rewriter), axes, starts, ends)
        # Slice stops at the table's end without a word, and Reshape counts.
        return rewriter.builder.reshape(rows, self.shape)

    def __str__(self) -> str:
        cuts = (f"{start}:{start + self.shape[axis]}" for axis, start in self.starts)
        return f"{self.operand}[{', '.join(cuts)}]"


@dataclass(frozen=True)
class Take(_Arranged):
    """The operand's entries at these indices along an axis."""

    axis: int
    indices: Term

    def evaluate(self, size_of: SizeOf) -> Array:
        return np.take(self.operand.evaluate(size_of), self.indices.evaluate(size_of), self.axis)

    def build(self, rewriter: Rewriter) -> ir.Value:
        table, indices = self.operand.emit(rewriter), self.indices.emit(rewriter)
        return rewriter.add("Gather", table, indices, axis=self.axis)

    def __str__(self) -> str:
        return f"{self.operand}[{self.indices}]"


@dataclass(frozen=True)
class Mix(_Arranged):
    """Weighted sums along an axis: `weights` has a row for each entry there, and a column a sum."""

    axis: int
    rank: int
    weights: Term

    def evaluate(self, size_of: SizeOf) -> Array:
        moved = np.swapaxes(self.operand.evaluate(size_of), self.axis, -1)
        return np.swapaxes(moved @ self.weights.evaluate(size_of), self.axis, -1)

    def build(self, rewriter: Rewriter) -> ir.Value:
        order = list(range(self.rank))
        order[self.axis], order[-1] = order[-1], order[self.axis]

        def swapped(value: ir.Value) -> ir.Value:
            return value if order == sorted(order) else rewriter.add("Transpose", value, perm=order)

        moved = swapped(self.operand.emit(rewriter))
        return swapped(rewriter.add("MatMul", moved, self.weights.emit(rewriter)))

    def __str__(self) -> str:
        return f"mix({self.operand}, axis {self.axis})"


@dataclass(frozen=True)
class Concat(Term):
    """Terms of full shape, joined along an axis."""

    parts: tuple[Term, ...]
    axis: int

    @property
    def dtype(self) -> ir.DataType:
        return self.parts[0].dtype

    def evaluate(self, size_of: SizeOf) -> Array:
        return np.concatenate([part.evaluate(size_of) for part in self.parts], self.axis)

    def build(self, rewriter: Rewriter) -> ir.Value:
        return rewriter.add("Concat", *(part.emit(rewriter) for part in self.parts), axis=self.axis)

    def __str__(self) -> str:
        return f"concat({', '.join(map(str, self.parts))})"


def repeated(core: Term, narrow: Sequence[Dim], wide: Sequence[Dim]) -> Term:
    """Repeats a term along the factors that `wide` has and its own shape, `narrow`, lacks."""
    apart: list[Dim] = []
    full: list[Dim] = []
    for own, wanted in zip(narrow, wide):
        factors = [wanted] if own in (1, wanted) else layout.factors_of(wanted)
        full += factors
        apart += [f if dims.symbols_of(f) <= dims.symbols_of(own) else 1 for f in factors]
    if len(full) == len(wide):
        return Expand(core, tuple(wide))
    return Reshape(Expand(Reshape(core, tuple(apart)), tuple(full)), tuple(wide))
