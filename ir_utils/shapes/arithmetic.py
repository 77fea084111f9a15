"""ONNX's arithmetic on single elements. None goes in and comes out for what is not known."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.shapes.facts import INTEGER_RANGES, Element, Ratio
from onnx_mend.ir_utils.shapes.operation import Operation

MAX_DIM_IN_FLOAT32 = 16_000_000
"""Claims about dims that pass through floats hold while no dim is larger."""

_EXACT_IN_FLOAT32 = 1 << 24
_FLOATS: dict[ir.DataType | None, Any] = {
    ir.DataType.FLOAT16: np.float16,
    ir.DataType.FLOAT: np.float32,
    ir.DataType.DOUBLE: np.float64,
}


def fit(op: Operation, element: Element, dtype: ir.DataType | None) -> Element:
    """The element as the type stores it: rounded, or unknown if it may have wrapped around."""
    if isinstance(element, float):
        if dtype not in _FLOATS or not abs(element) <= float(np.finfo(_FLOATS[dtype]).max):
            return None
        return float(_FLOATS[dtype](element))
    if isinstance(element, Ratio):
        is_wide = dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE)
        return element if is_wide and _is_exact_in_float32(op, element) else None
    if element is None or dtype == ir.DataType.BOOL:
        return element
    if dtype is None or dtype not in INTEGER_RANGES:
        return None
    valid = INTEGER_RANGES[dtype]
    if isinstance(element, int):
        return element if element in valid else None
    if dtype in (ir.DataType.INT32, ir.DataType.INT64):
        is_modest = all(abs(factor) < valid.stop >> 8 for _, factor in element.terms)
        return element if is_modest else None
    low, high = dims.bounds(element)
    return element if valid.start <= low and high < valid.stop else None


def cast(op: Operation, element: Element, dtype: ir.DataType | None) -> Element:
    """Converts an element, which is still to be `fit` to the type."""
    if element is None:
        return None
    if dtype == ir.DataType.BOOL:
        return logical_not(op, equal(op, element, 0))
    if dtype in _FLOATS:
        if isinstance(element, int):  # rounding twice, through a double, may differ
            return float(element) if abs(element) < 1 << 53 else None
        return Ratio(element, 1) if isinstance(element, Expr) else element
    if isinstance(element, Ratio):
        return _truncate(op, element.numerator, element.denominator)
    if isinstance(element, float):
        return int(element) if math.isfinite(element) else None
    return element


def add(op: Operation, first: Element, second: Element) -> Element:
    """`first + second`."""
    return _sum(operator.add, first, second)


def subtract(op: Operation, first: Element, second: Element) -> Element:
    """`first - second`."""
    return _sum(operator.sub, first, second)


def multiply(op: Operation, first: Element, second: Element) -> Element:
    """`first * second`."""
    for ratio, factor in ((first, second), (second, first)):
        if isinstance(ratio, Ratio) and isinstance(factor, float) and 0 < factor < 1:
            over, under = factor.as_integer_ratio()
            return _divide_ratio(ratio, under) if over == 1 else None
    return _ring(operator.mul, first, second)


def divide(op: Operation, first: Element, second: Element) -> Element:
    """`first / second`, which for integers rounds towards zero."""
    if second == 0:
        return None
    if isinstance(first, int | Expr) and isinstance(second, int | Expr):
        return _truncate(op, first, second)
    if isinstance(first, float) and isinstance(second, float):
        return first / second
    divisor = _whole(second)
    if isinstance(first, Ratio) and isinstance(divisor, int) and divisor > 0:
        return _divide_ratio(first, divisor)
    return None


def modulo(op: Operation, first: Element, second: Element) -> Element:
    """The remainder, with the sign of the divisor unless `fmod` is set."""
    if not isinstance(first, int | Expr) or not isinstance(second, int | Expr) or second == 0:
        return None
    if op.attribute("fmod", 0):
        return subtract(op, first, multiply(op, second, _truncate(op, first, second)))
    return first % second


def power(op: Operation, base: Element, exponent: Element) -> Element:
    """Powers that are exact: runtimes round the others differently."""
    if isinstance(base, float) and isinstance(exponent, int | float) and 0 < base < 1 << 24:
        result = float(base**exponent) if abs(exponent * math.log2(base)) < 100 else math.nan
        if float(np.float32(result)) == result:
            return result
    if isinstance(base, int) and isinstance(exponent, int) and 0 <= exponent < 53:
        whole = int(base**exponent)
        return whole if abs(whole) < 1 << 53 else None
    if exponent == 1:
        return base
    return multiply(op, base, base) if exponent == 2 else None


def square_root(op: Operation, element: Element) -> Element:
    """The root of a known float."""
    return math.sqrt(element) if isinstance(element, float) and element >= 0 else None


def reciprocal(op: Operation, element: Element) -> Element:
    """`1 / element`."""
    return divide(op, 1.0, element)


def negate(op: Operation, element: Element) -> Element:
    """`-element`."""
    if isinstance(element, Ratio):
        return _ratio(-element.numerator, element.denominator)
    return None if element is None else -element


def absolute(op: Operation, element: Element) -> Element:
    """The magnitude."""
    return maximum(op, element, negate(op, element))


def sign(op: Operation, element: Element) -> Element:
    """-1, 0 or 1."""
    if isinstance(element, float):
        return None if math.isnan(element) else float(np.sign(element))
    return maximum(op, minimum(op, element, 1), -1) if isinstance(element, int | Expr) else None


def floor(op: Operation, element: Element) -> Element:
    """Rounds down."""
    if isinstance(element, Ratio):
        return _ratio(element.numerator // element.denominator, 1)
    return float(np.floor(element)) if isinstance(element, float) else element


def ceil(op: Operation, element: Element) -> Element:
    """Rounds up."""
    return negate(op, floor(op, negate(op, element)))


def round_to_even(op: Operation, element: Element) -> Element:
    """Rounds to the nearest integer."""
    if isinstance(element, float):
        return float(np.rint(element))
    return None if _whole(element) is None else element


def minimum(op: Operation, first: Element, second: Element) -> Element:
    """The smaller element."""
    if less_or_equal(op, first, second):
        return first
    return second if less_or_equal(op, second, first) else _exact(dims.minimum, first, second)


def maximum(op: Operation, first: Element, second: Element) -> Element:
    """The larger element."""
    if less_or_equal(op, second, first):
        return first
    return second if less_or_equal(op, first, second) else _exact(dims.maximum, first, second)


def less_or_equal(op: Operation, first: Element, second: Element) -> int | None:
    """1 or 0, if the answer is the same at all sizes."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return int(first <= second)
    left, right = _whole(first), _whole(second)
    if left is None or right is None:
        return None
    if op.is_nonnegative(right - left):
        return 1
    return 0 if op.is_nonnegative(left - right - 1) else None


def less(op: Operation, first: Element, second: Element) -> int | None:
    """1 or 0, if the answer is the same at all sizes."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return int(first < second)
    return logical_not(op, less_or_equal(op, second, first))


def equal(op: Operation, first: Element, second: Element) -> int | None:
    """1 or 0, if the answer is the same at all sizes."""
    return logical_and(op, less_or_equal(op, first, second), less_or_equal(op, second, first))


def logical_not(op: Operation, element: Element) -> int | None:
    """Negation."""
    return 1 - element if isinstance(element, int) else None


def logical_and(op: Operation, first: Element, second: Element) -> int | None:
    """Conjunction, which one false operand decides."""
    if first == 0 or second == 0:
        return 0
    return 1 if first == second == 1 else None


def logical_or(op: Operation, first: Element, second: Element) -> int | None:
    """Disjunction, which one true operand decides."""
    return logical_not(op, logical_and(op, logical_not(op, first), logical_not(op, second)))


def where(op: Operation, condition: Element, first: Element, second: Element) -> Element:
    """`first if condition else second`."""
    if condition is None:
        return first if first == second else None
    return first if condition else second


def _is_exact_in_float32(op: Operation, ratio: Ratio) -> bool:
    significand: Dim = ratio.numerator
    if ratio.denominator.bit_count() == 1:
        common = math.gcd(1 << 30, *(factor for _, factor in ratio.numerator.terms))
        significand = significand // common
    return significand in op.analysis.sources or _magnitude(significand) <= _EXACT_IN_FLOAT32


def _magnitude(dim: Dim) -> int:
    """A bound on the absolute value."""

    def of_atom(atom: dims.Atom) -> int:
        if atom.kind == "floordiv" and isinstance(atom.args[1], int):
            return _magnitude(atom.args[0]) // atom.args[1] + 1
        return max(map(_magnitude, atom.args), default=MAX_DIM_IN_FLOAT32)

    return sum(abs(c) * math.prod(map(of_atom, monomial)) for monomial, c in dims.terms_of(dim))


def _truncate(op: Operation, numerator: Dim, divisor: Dim) -> Dim | None:
    if divisor == 1:
        return numerator
    if not op.is_nonnegative(divisor):
        return _truncate(op, -numerator, -divisor) if op.is_nonnegative(-divisor) else None
    if op.is_nonnegative(numerator) or dims.divide_exactly(numerator, divisor) is not None:
        return numerator // divisor
    if isinstance(numerator, Expr):
        op.analysis.unsigned.add(numerator)
    return dims.maximum(numerator, 0) // divisor - dims.maximum(-numerator, 0) // divisor


def _sum(function: Callable[[Any, Any], Any], first: Element, second: Element) -> Element:
    """Halves and quarters are exact in a float, and stay so when a whole number is added."""
    if isinstance(first, Ratio) and first.denominator.bit_count() == 1:
        whole = _whole(second)
        if whole is not None:
            return _ratio(function(first.numerator, whole * first.denominator), first.denominator)
    return _ring(function, first, second)


def _ring(function: Callable[[Any, Any], Any], first: Element, second: Element) -> Element:
    if isinstance(first, float) and isinstance(second, float):
        return float(function(first, second))
    return _exact(function, first, second)


def _exact(function: Callable[[Dim, Dim], Dim], first: Element, second: Element) -> Element:
    """Applies a function of integers, also to floats that hold integers."""
    left, right = _whole(first), _whole(second)
    if left is None or right is None:
        return None
    result = function(left, right)
    return result if isinstance(first, int | Expr) else _ratio(result, 1)


def _whole(element: Element) -> Dim | None:
    if isinstance(element, Ratio):
        return element.numerator if element.denominator == 1 else None
    if isinstance(element, float):
        return int(element) if element.is_integer() and abs(element) < _EXACT_IN_FLOAT32 else None
    return element


def _divide_ratio(ratio: Ratio, divisor: int) -> Element:
    denominator = ratio.denominator * divisor
    is_rounded_twice = ratio.denominator.bit_count() > 1 and divisor.bit_count() > 1
    if is_rounded_twice or denominator >= _EXACT_IN_FLOAT32:
        return None
    return _ratio(ratio.numerator, denominator)


def _ratio(numerator: Dim, denominator: int) -> Element:
    common = math.gcd(denominator, *(factor for _, factor in dims.terms_of(numerator)))
    if common > 1:
        numerator, denominator = numerator // common, denominator // common
    return numerator / denominator if isinstance(numerator, int) else Ratio(numerator, denominator)
