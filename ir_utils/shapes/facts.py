"""What the analysis knows about a value, and what a graph requires of its dims."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim, Expr

MAX_TRACKED_ELEMENTS = 64
MAX_TRACKED_FLOATS = 16


@dataclass(frozen=True, slots=True)
class Ratio:
    """A float that is an expression of dims over a positive integer, as in `ceil(height / 2.0)`."""

    numerator: Expr
    denominator: int


Element: TypeAlias = "int | Expr | float | Ratio | None"
"""One element of a small tensor. Booleans are 0 and 1; None is an element that is not known."""


@dataclass(frozen=True, slots=True)
class Fact:
    """What holds for a value in every run that succeeds. None means not known.

    A dim that is not known is a fresh symbol, so `shape` is None only for an unknown rank.
    `elements` is a small tensor's content in row-major order, and implies a static shape.
    A sequence or an optional has no dtype or shape of its own; `item` describes what it holds.
    """

    dtype: ir.DataType | None = None
    shape: tuple[Dim, ...] | None = None
    elements: tuple[Element, ...] | None = None
    item: Fact | None = None
    items: tuple[Fact, ...] | None = None
    """Each tensor of a sequence whose length is known."""

    @property
    def rank(self) -> int | None:
        """The number of axes."""
        return None if self.shape is None else len(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if every dim is a number."""
        return _all_of(self.shape, int)

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The elements, if every one is a known integer."""
        return _all_of(self.elements, int)

    @property
    def floats(self) -> tuple[float, ...] | None:
        """The elements, if every one is a known float."""
        return _all_of(self.elements, float)

    @property
    def dims(self) -> tuple[Dim, ...] | None:
        """The elements, if every one is an integer or an expression of dims."""
        return _all_of(self.elements, (int, Expr))


UNKNOWN = Fact()


@dataclass(frozen=True, slots=True)
class Constraint:
    """Two dims that `node` needs to be equal, or broadcastable, and that are not plainly so."""

    kind: Literal["equal", "broadcast"]
    left: Dim
    right: Dim
    node: ir.Node


def fact_of_tensor(tensor: ir.TensorProtocol) -> Fact:
    """The fact of a constant. Only a small one is read."""
    dtype, shape = tensor.dtype, tuple(tensor.shape.numpy())
    if math.prod(shape) > _TRACKED.get(dtype, -1):
        return Fact(dtype, shape)
    array = tensor.numpy().ravel()
    elements = array.astype(int) if dtype == ir.DataType.BOOL else array
    return Fact(dtype, shape, tuple(elements.tolist()))


def _all_of(
    items: tuple[Element, ...] | None, kind: type | tuple[type, ...]
) -> tuple[Any, ...] | None:
    if items is None or not all(isinstance(item, kind) for item in items):
        return None
    return items


_TRACKED = {
    **{dtype: MAX_TRACKED_ELEMENTS for dtype in ir.DataType if dtype.is_integer()},
    ir.DataType.BOOL: MAX_TRACKED_ELEMENTS,
    ir.DataType.FLOAT16: MAX_TRACKED_FLOATS,
    ir.DataType.FLOAT: MAX_TRACKED_FLOATS,
    ir.DataType.DOUBLE: MAX_TRACKED_FLOATS,
}
