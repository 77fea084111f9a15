"""What the analysis knows about a value, and what a graph requires of its dims."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim, Expr, symbol
from onnx_mend.ir_utils.graph.tensor_headers import bytes_of, header_of

MAX_TRACKED_ELEMENTS = 64
MAX_TRACKED_FLOATS = 16

INTEGER_RANGES = {
    dtype: range(int(dtype.min), int(dtype.max) + 1)
    for dtype in ir.DataType
    if dtype.is_integer() and dtype.bitwidth >= 8
}


@dataclass(frozen=True, slots=True)
class Ratio:
    """A float that is an expression of dims over a positive integer, as in `ceil(height / 2.0)`.

    Unless the denominator is a power of two the float is rounded, but never onto an integer.
    """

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
    is_optional: bool = False

    @property
    def declaration(self) -> ir.TypeProtocol | None:
        """The type that a graph would declare, if it is known."""
        if self.item is None:
            return None if self.dtype is None else ir.TensorType(self.dtype)
        inner = self.item.declaration
        return inner and (ir.OptionalType if self.is_optional else ir.SequenceType)(inner)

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
VARYING = symbol("?")
"""In an `item`, a dim that may differ from one item to the next."""
ABSENT = Fact()
"""Stands, by identity, for an optional input that the call of a local function leaves out."""


@dataclass(frozen=True, slots=True)
class Constraint:
    """Two dims that `node` needs to be equal, or broadcastable, and that are not plainly so."""

    kind: Literal["equal", "broadcast"]
    left: Dim
    right: Dim
    node: ir.Node


def fact_of_tensor(tensor: ir.TensorProtocol) -> Fact:
    """The fact of a constant. Only a small one is read."""
    dtype, shape = header_of(tensor)
    if not is_tracked(dtype, shape):
        return Fact(dtype, shape)
    try:
        return _decoded(dtype, shape, bytes_of(tensor))
    except (OSError, ValueError):  # missing or short data is the loader's to report
        return Fact(dtype, shape)


@functools.lru_cache(1 << 12)
def _decoded(dtype: ir.DataType, shape: tuple[int, ...], content: bytes) -> Fact:
    """Exports repeat the same few constants thousands of times."""
    array = np.frombuffer(content, dtype.numpy().newbyteorder("<")).reshape(math.prod(shape))
    elements = array.astype(int) if dtype == ir.DataType.BOOL else array
    return Fact(dtype, shape, tuple(elements.tolist()))


@functools.lru_cache(1 << 12)
def is_tracked(dtype: ir.DataType | None, shape: tuple[Dim, ...] | None) -> bool:
    """Whether a tensor of this type and shape is small enough for its elements to be followed."""
    static = _all_of(shape, int)
    if static is None or dtype not in _TRACKED or min(static, default=0) < 0:
        return False
    return math.prod(static) <= _TRACKED[dtype] and max(static, default=0) <= MAX_TRACKED_ELEMENTS


def fact_with(
    dtype: ir.DataType | None, shape: tuple[Dim, ...], elements: Iterable[Element]
) -> Fact:
    """A fact that keeps the elements if they are few. They are not computed otherwise."""
    if not is_tracked(dtype, shape):
        return Fact(dtype, shape)
    kept = tuple(elements)
    is_blank = bool(kept) and all(element is None for element in kept)
    return Fact(dtype, shape, None if is_blank else kept)


def elements_of(fact: Fact) -> tuple[Element, ...] | None:
    """The elements of a small tensor, with None for each one that is not known."""
    if fact.elements is not None or not is_tracked(fact.dtype, fact.shape):
        return fact.elements
    return (None,) * math.prod(fact.static_shape or ())


def array_of(fact: Fact) -> npt.NDArray[Any]:
    """The elements of a tensor that is known to be small, for numpy to move about."""
    return np.array(elements_of(fact), dtype=object).reshape(fact.static_shape or ())


def rearranged(data: Fact, shape: Iterable[Dim], move: Callable[[Any], Any]) -> Fact:
    """A tensor of the given shape, whose elements `move` picks from an array of those of `data`."""
    shape = tuple(shape)
    if data.elements is None or not is_tracked(data.dtype, shape):
        return Fact(data.dtype, shape)
    moved = np.asarray(move(array_of(data)), dtype=object)
    if moved.shape != shape:
        return Fact(data.dtype, shape)
    return fact_with(data.dtype, shape, moved.flat)


def join(first: Fact, second: Fact, merge: Callable[[Dim, Dim], Dim]) -> Fact:
    """What holds for a value that has either fact. `merge` names each pair of unequal dims."""
    if first == second:
        return first
    if first.is_optional != second.is_optional:
        return UNKNOWN
    shape = elements = item = items = None
    if first.shape is not None and second.shape is not None and first.rank == second.rank:
        shape = tuple(a if a == b else merge(a, b) for a, b in zip(first.shape, second.shape))
    if first.elements and second.elements and first.shape == second.shape:
        elements = tuple(a if a == b else None for a, b in zip(first.elements, second.elements))
    if first.item is not None and second.item is not None:
        if first.items == () or second.items == ():
            item = second.item if first.items == () else first.item
        else:
            item = join_items(first.item, second.item)
    if first.items and second.items and len(first.items) == len(second.items):
        items = tuple(join(a, b, merge) for a, b in zip(first.items, second.items))
    dtype = first.dtype if first.dtype == second.dtype else None
    return Fact(dtype, shape, elements, item, items, first.is_optional)


def join_items(first: Fact, second: Fact) -> Fact:
    """What holds for both of two items of a sequence."""
    return join(first, second, lambda *_: VARYING)


def _all_of(
    items: tuple[Element, ...] | None, kind: type | tuple[type, ...]
) -> tuple[Any, ...] | None:
    for item in items or ():
        if not isinstance(item, kind):
            return None
    return items


_TRACKED: dict[ir.DataType | None, int] = {
    **dict.fromkeys(INTEGER_RANGES, MAX_TRACKED_ELEMENTS),
    ir.DataType.BOOL: MAX_TRACKED_ELEMENTS,
    ir.DataType.FLOAT16: MAX_TRACKED_FLOATS,
    ir.DataType.FLOAT: MAX_TRACKED_FLOATS,
    ir.DataType.DOUBLE: MAX_TRACKED_FLOATS,
}
