"""Reads the result of arithmetic on onnx-ir's dims, which sympy prints as `floor(s/4 + 3/4)`."""

from __future__ import annotations

import ast
import math
from collections.abc import Collection

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import UsageError

_MAX_POWER = 8


def read_symbolic(text: str, names: Collection[str]) -> Dim:
    """The dim, in terms of these names. Text without a fraction or a power is one of our own."""
    if text in names or not any(sign in text.replace("//", "") for sign in ("/", "**", "Mod(")):
        return parse_dim(text, names)
    try:
        return _whole(ast.parse(text, mode="eval").body, names)
    except (SyntaxError, ValueError, ZeroDivisionError):
        raise UsageError(f"the dim {text!r} is no whole number of + - * // and %") from None


def _whole(node: ast.expr, names: Collection[str]) -> Dim:
    top, bottom = _fraction(node, names)
    if bottom != 1:
        raise ValueError
    return top


def _fraction(node: ast.expr, names: Collection[str]) -> tuple[Dim, Dim]:
    match node:
        case ast.Call(ast.Name("floor" | "ceiling" as rounding), [inner]):
            top, bottom = _fraction(inner, names)
            return top // bottom if rounding == "floor" else -(-top // bottom), 1
        case ast.Call(ast.Name("Mod"), [left, right]):
            return _whole(left, names) % _whole(right, names), 1
        case ast.UnaryOp(ast.USub(), inner):
            top, bottom = _fraction(inner, names)
            return -top, bottom
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if power <= _MAX_POWER:
            top, bottom = _fraction(base, names)
            return math.prod([top] * power), math.prod([bottom] * power)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
            (a, b), (c, d) = _fraction(left, names), _fraction(right, names)
            if isinstance(operator, ast.Mult | ast.Div):
                return (a * c, b * d) if isinstance(operator, ast.Mult) else (a * d, b * c)
            c = c if isinstance(operator, ast.Add) else -c
            return (a + c, b) if b == d else (a * d + c * b, b * d)
    return parse_dim(ast.unparse(node), names), 1
