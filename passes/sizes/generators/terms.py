"""The language: terms over coordinates, which evaluate in numpy, emit ONNX nodes and print.

Terms broadcast as numpy arrays do. Arithmetic is in int64 or float32, and needs only opset 9.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter

Array: TypeAlias = npt.NDArray[Any]
SizeOf: TypeAlias = Callable[[Dim], int]
Operand: TypeAlias = "Term | Dim | float | Array"

BOOL, INT64, FLOAT = ir.DataType.BOOL, ir.DataType.INT64, ir.DataType.FLOAT
_MOST_PRINTED_NUMBERS = 4


class Term(abc.ABC):
    """A tensor as a function of the sizes. Equal terms are emitted once."""

    @property
    @abc.abstractmethod
    def dtype(self) -> ir.DataType:
        """The element type."""

    @abc.abstractmethod
    def evaluate(self, size_of: SizeOf) -> Array:
        """The content at these sizes."""

    @abc.abstractmethod
    def build(self, rewriter: Rewriter) -> ir.Value:
        """Adds this term's own nodes; its operands come from `emit`."""

    def emit(self, rewriter: Rewriter) -> ir.Value:
        """The value that holds the content at run time."""
        return rewriter.shared(self, lambda: self.build(rewriter))

    def __add__(self, other: Operand) -> Term:
        return apply("Add", self, other)

    def __sub__(self, other: Operand) -> Term:
        return apply("Sub", self, other)

    def __mul__(self, other: Operand) -> Term:
        return apply("Mul", self, other)

    def __truediv__(self, other: Operand) -> Term:
        return apply("Div", cast(self, FLOAT), other)

    def __floordiv__(self, other: Operand) -> Term:
        """For integers that are not negative, where ONNX's truncation is the floor."""
        return apply("Div", self, other)

    def __mod__(self, other: Operand) -> Term:
        return self - self // other * other


@dataclass(frozen=True)
class Index(Term):
    """0, 1, ... along an axis that has `trailing` axes after it."""

    length: Dim
    trailing: int = 0

    @property
    def dtype(self) -> ir.DataType:
        return INT64

    def evaluate(self, size_of: SizeOf) -> Array:
        return np.arange(size_of(self.length), dtype=np.int64).reshape(-1, *[1] * self.trailing)

    def build(self, rewriter: Rewriter) -> ir.Value:
        return rewriter.positions(self.length, 0, 1 + self.trailing)

    def __str__(self) -> str:
        return f"arange({self.length})"


@dataclass(frozen=True)
class Size(Term):
    """A dim as a number."""

    dim: Expr

    @property
    def dtype(self) -> ir.DataType:
        return INT64

    def evaluate(self, size_of: SizeOf) -> Array:
        return np.array(size_of(self.dim), np.int64)

    def build(self, rewriter: Rewriter) -> ir.Value:
        return rewriter.number(self.dim, INT64)

    def __str__(self) -> str:
        return str(self.dim) if str(self.dim).isidentifier() else f"({self.dim})"


class Constant(Term):
    """Content that no size changes."""

    def __init__(self, array: Array) -> None:
        self.array = np.asarray(array)

    @functools.cached_property
    def _key(self) -> tuple[object, ...]:
        return self.array.dtype, self.array.shape, self.array.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def dtype(self) -> ir.DataType:
        return ir.DataType.from_numpy(self.array.dtype)

    def evaluate(self, size_of: SizeOf) -> Array:
        return self.array

    def build(self, rewriter: Rewriter) -> ir.Value:
        return rewriter.constant(self.array)

    def __str__(self) -> str:
        if self.array.size > _MOST_PRINTED_NUMBERS or self.array.dtype.kind in "OSU":
            return f"table{list(self.array.shape)}"
        numbers = ", ".join(f"{float(number):.6g}" for number in self.array.flat)
        return numbers if self.array.size == 1 else f"[{numbers}]"


def _divide(left: Array, right: Array) -> Array:
    quotient: Array = left / right if left.dtype.kind == "f" else left // right
    return quotient


# For each ONNX operator: numpy's equal, and how it is printed.
_OPERATORS: dict[str, tuple[Callable[..., Any], str]] = {
    "Add": (np.add, "({} + {})"),
    "Sub": (np.subtract, "({} - {})"),
    "Mul": (np.multiply, "{} * {}"),
    "Div": (_divide, "{} / {}"),
    "Abs": (np.abs, "abs({})"),
    "Sin": (np.sin, "sin({})"),
    "Cos": (np.cos, "cos({})"),
    "Log": (np.log, "log({})"),
    "Sqrt": (np.sqrt, "sqrt({})"),
    "Less": (np.less, "({} < {})"),
    "And": (np.logical_and, "({} and {})"),
    "Not": (np.logical_not, "not {}"),
    "Where": (np.where, "where({}, {}, {})"),
}


@dataclass(frozen=True)
class Elementwise(Term):
    """An operator of the table above. Make it with `apply`."""

    op_type: str
    operands: tuple[Term, ...]

    @property
    def dtype(self) -> ir.DataType:
        return BOOL if self.op_type == "Less" else self.operands[-1].dtype

    def evaluate(self, size_of: SizeOf) -> Array:
        arrays = [operand.evaluate(size_of) for operand in self.operands]
        with np.errstate(all="ignore"):
            return np.asarray(_OPERATORS[self.op_type][0](*arrays))

    def build(self, rewriter: Rewriter) -> ir.Value:
        return rewriter.add(self.op_type, *(operand.emit(rewriter) for operand in self.operands))

    def __str__(self) -> str:
        texts = [str(operand) for operand in self.operands]
        divisor = self.operands[-1] if self.op_type == "Div" else None
        if isinstance(divisor, Elementwise) and divisor.op_type in ("Mul", "Div"):
            texts[-1] = f"({texts[-1]})"
        if divisor is not None and self.dtype == INT64:
            return f"({texts[0]} // {texts[1]})"
        return _OPERATORS[self.op_type][1].format(*texts)


@dataclass(frozen=True)
class Cast(Term):
    """The operand in another type. Make it with `cast`."""

    operand: Term
    to: ir.DataType

    @property
    def dtype(self) -> ir.DataType:
        return self.to

    def evaluate(self, size_of: SizeOf) -> Array:
        with np.errstate(all="ignore"):
            return self.operand.evaluate(size_of).astype(self.to.numpy())

    def build(self, rewriter: Rewriter) -> ir.Value:
        return rewriter.add("Cast", self.operand.emit(rewriter), to=int(self.to))

    def __str__(self) -> str:
        truncates = self.operand.dtype.is_floating_point() and self.to.is_integer()
        return f"int({self.operand})" if truncates else str(self.operand)


def term(operand: Operand) -> Term:
    """A number, a dim or an array as a term in one of the language's own types."""
    if isinstance(operand, Term):
        return operand
    if isinstance(operand, Expr):
        return Size(operand)
    array = np.asarray(operand)
    kind = {"b": BOOL, "i": INT64, "u": INT64}.get(array.dtype.kind, FLOAT)
    return cast(Constant(array), kind)


def cast(operand: Term, dtype: ir.DataType) -> Term:
    """The term in this type."""
    if operand.dtype == dtype:
        return operand
    converted = Cast(operand, dtype)
    return Constant(converted.evaluate(_no_sizes)) if isinstance(operand, Constant) else converted


def apply(op_type: str, *operands: Operand) -> Term:
    """An elementwise operator. Integers become floats beside a float, and `x + 0` is `x`."""
    terms = [term(operand) for operand in operands]
    first = 1 if op_type == "Where" else 0
    if op_type in ("Sin", "Cos", "Log", "Sqrt") or any(t.dtype == FLOAT for t in terms[first:]):
        terms[first:] = [cast(each, FLOAT) for each in terms[first:]]
    neutral = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}.get(op_type)
    last = terms[-1]
    if isinstance(last, Constant) and last.array.size == 1 and last.array.item() == neutral:
        return terms[0]
    result = Elementwise(op_type, tuple(terms))
    is_constant = all(isinstance(each, Constant) for each in terms)
    return Constant(result.evaluate(_no_sizes)) if is_constant else result


def less(left: Operand, right: Operand) -> Term:
    """`left < right`."""
    return apply("Less", left, right)


def where(condition: Operand, chosen: Operand, other: Operand) -> Term:
    """`chosen` where the condition holds, and `other` elsewhere."""
    return apply("Where", condition, chosen, other)


def minimum(left: Operand, right: Operand) -> Term:
    """The smaller. Min itself takes integers only from opset 12 on."""
    return where(less(left, right), left, right)


def maximum(left: Operand, right: Operand) -> Term:
    """The larger."""
    return where(less(left, right), right, left)


def total(terms: Sequence[Term]) -> Term:
    """The sum of one or more terms."""
    return functools.reduce(Term.__add__, terms)


def _no_sizes(dim: Dim) -> int:
    raise AssertionError(f"a constant asked for the size of {dim}")
