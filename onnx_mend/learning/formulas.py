"""Formulas of the input dims. Unlike a dim, one may hold floats, powers and logarithms."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim

Number: TypeAlias = int | float
Vector: TypeAlias = npt.NDArray[Any]
Sizes: TypeAlias = Mapping[str, int]
Points: TypeAlias = Mapping[str, Vector]
"""Many sizes at once: for each dim, its value at each of them."""

ROUNDINGS = ("floor", "ceil", "round")


class _Operation(NamedTuple):
    on_vectors: Callable[..., Vector]
    on_dims: Callable[..., Dim] | None = None


def _rounded(rounding: Callable[[Vector], Vector]) -> _Operation:
    return _Operation(lambda vector: rounding(vector).astype(np.int64))


_OPERATIONS = {
    "+": _Operation(np.add, operator.add),
    "-": _Operation(np.subtract, operator.sub),
    "*": _Operation(np.multiply, operator.mul),
    "//": _Operation(np.floor_divide, operator.floordiv),
    "%": _Operation(np.mod, operator.mod),
    "min": _Operation(np.minimum, dims.minimum),
    "max": _Operation(np.maximum, dims.maximum),
    "/": _Operation(np.true_divide),
    "**": _Operation(np.float_power),
    "log": _Operation(np.log),
    "exp": _Operation(np.exp),
    "floor": _rounded(np.floor),
    "ceil": _rounded(np.ceil),
    "round": _rounded(np.round),
    "if_at_most": _Operation(lambda left, right, yes, no: np.choose(left <= right, [no, yes])),
}


@dataclass(frozen=True)
class Formula:
    """An operation on other formulas. A leaf has none, and is a dim's name or a number."""

    operation: str | None
    operands: tuple[Formula, ...] = ()
    leaf: str | Number = 0

    def at(self, points: Points) -> Vector:
        """Its value at each of the points."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._at(points, {}), count_of(points))

    def _at(self, points: Points, known: dict[int, Any]) -> Any:
        """Formulas are built from earlier ones, so one may occur many times in another."""
        if self.operation is None:
            return points[self.leaf] if isinstance(self.leaf, str) else self.leaf
        if id(self) not in known:
            operands = [it._at(points, known) for it in self.operands]
            known[id(self)] = _OPERATIONS[self.operation].on_vectors(*operands)
        return known[id(self)]

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.operation, self.operands, self.leaf))

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def dim(self) -> Dim | None:
        """The same as a dim, if it needs no float."""
        if self.operation is None:
            if isinstance(self.leaf, str):
                return dims.symbol(self.leaf)
            return self.leaf if isinstance(self.leaf, int) else None
        apply, operands = _OPERATIONS[self.operation].on_dims, [it.dim for it in self.operands]
        return None if apply is None or any(it is None for it in operands) else apply(*operands)

    @functools.cached_property
    def is_whole(self) -> bool:
        """Whether its values are integers."""
        if self.operation is None:
            return not isinstance(self.leaf, float)
        if self.operation in ROUNDINGS:
            return True
        keeps_type = self.operation == "if_at_most" or _OPERATIONS[self.operation].on_dims
        return bool(keeps_type) and all(it.is_whole for it in self.operands)

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The dims that it depends on."""
        own = [self.leaf] if isinstance(self.leaf, str) else []
        return frozenset(own).union(*(it.names for it in self.operands))

    def __add__(self, other: Formula | Number) -> Formula:
        if isinstance(other, Formula):
            return apply("+", self, other)
        return self if other == 0 else apply("+" if other > 0 else "-", self, abs(other))

    def __sub__(self, other: Formula | Number) -> Formula:
        return apply("-", self, other) if isinstance(other, Formula) else self + -other

    def __mul__(self, other: Formula | Number) -> Formula:
        return self if other == 1 else apply("*", self, other)

    def __floordiv__(self, other: Formula | int) -> Formula:
        return self if other == 1 else apply("//", self, other)

    def __mod__(self, other: Formula | int) -> Formula:
        return apply("%", self, other)

    def __str__(self) -> str:
        if self.dim is not None:
            return str(self.dim)
        if self.operation is None:
            return f"{self.leaf:.7g}"
        if self.operation == "if_at_most":
            left, right, yes, no = self.operands
            return f"{yes} if {left} <= {right} else {no}"
        if self.operation.isalpha():
            return f"{self.operation}({', '.join(map(str, self.operands))})"
        return f" {self.operation} ".join(
            str(it) if it.operation in (None, "log", "exp", "min", "max", *ROUNDINGS) else f"({it})"
            for it in self.operands
        )


def leaf(content: str | Number) -> Formula:
    """A dim, by its name, or a number."""
    return Formula(None, leaf=content.item() if isinstance(content, np.generic) else content)


def apply(operation: str, *operands: Formula | Number) -> Formula:
    """An operation on formulas and numbers."""
    return Formula(operation, tuple(it if isinstance(it, Formula) else leaf(it) for it in operands))


def on_vectors(operation: str, *operands: Vector) -> Vector:
    """What an operation gives for these values."""
    with np.errstate(all="ignore"):
        return _OPERATIONS[operation].on_vectors(*operands)


def points_of(names: Iterable[str], listed: Iterable[Sizes]) -> Points:
    """A list of sizes, by dim."""
    rows = list(listed)
    return {name: np.array([sizes[name] for sizes in rows], np.int64) for name in names}


def chosen(points: Points, mask: Vector) -> Points:
    """Some of the points."""
    return {name: sizes[mask] for name, sizes in points.items()}


def sizes_at(points: Points, index: int) -> dict[str, int]:
    """One of the points."""
    return {name: int(sizes[index]) for name, sizes in points.items()}


def count_of(points: Points) -> int:
    """How many points there are. With no dim, there is one."""
    return len(next(iter(points.values()), [0]))
