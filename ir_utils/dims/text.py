"""Reads dim expressions such as `(height + 15)//16`. The text is parsed, never run as Python."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NoReturn

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.errors import UsageError, suggest

MAX_TEXT_LENGTH = 2000
MAX_NESTING = 32
MAX_TERMS = 256

_TOKEN = re.compile(r'\s*([0-9]+|[^\W\d]\w*|"(?:[^"]|"")*"|//|\S)')
_FUNCTIONS: dict[str, dims.AtomKind] = {"min": "min", "max": "max"}


def parse_dim(text: str, names: Collection[str] | None = None) -> Dim:
    """Parses integers, names, `+ - * // %`, `min`, `max` and parentheses.

    A name that is no identifier goes in double quotes. If `names` is given, others are errors.
    """
    if names is not None and text.strip() in names:
        return dims.symbol(text.strip())
    if len(text) > MAX_TEXT_LENGTH:
        raise UsageError(f"a dim expression may have {MAX_TEXT_LENGTH} characters at most")
    return _Parser(text, names).parse()


class _Parser:
    def __init__(self, text: str, names: Collection[str] | None) -> None:
        self._text, self._names = text, names
        self._tokens: list[str] = ["", *reversed(_TOKEN.findall(text))]

    def parse(self) -> Dim:
        try:
            result = self._sum(0)
        except ZeroDivisionError:
            self._fail("it divides by zero")
        self._expect("")
        return result

    def _sum(self, depth: int) -> Dim:
        result = self._product(depth)
        while self._tokens[-1] in ("+", "-"):
            sign = 1 if self._tokens.pop() == "+" else -1
            result = result + sign * self._product(depth)
        return result

    def _product(self, depth: int) -> Dim:
        result = self._operand(depth)
        while self._tokens[-1] in ("*", "//", "%"):
            operator, right = self._tokens.pop(), self._operand(depth)
            if len(dims.terms_of(result)) * len(dims.terms_of(right)) > MAX_TERMS:
                self._fail(f"it expands to more than {MAX_TERMS} terms")
            if operator == "*":
                result = result * right
            else:
                result = result // right if operator == "//" else result % right
            if isinstance(result, dims.Expr) and len(result.key) > 4 * MAX_TEXT_LENGTH:
                self._fail("it is too large")
        return result

    def _operand(self, depth: int) -> Dim:
        if depth > MAX_NESTING:
            self._fail(f"it is nested more than {MAX_NESTING} deep")
        token = self._tokens.pop()
        if token == "-":
            return -self._operand(depth + 1)
        if token == "(":
            inner = self._sum(depth + 1)
            self._expect(")")
            return inner
        if token.isascii() and token.isdigit():
            return int(token) if int(token) < 2**63 else self._fail(f"{token} is too large")
        if token in _FUNCTIONS and self._tokens[-1] == "(":
            return dims.apply_atom(_FUNCTIONS[token], self._arguments(depth))
        if len(token) > 1 and token.startswith('"'):
            return self._symbol(token[1:-1].replace('""', '"'))
        if token.isidentifier():
            return self._symbol(token)
        self._fail(f"expected a number or a name, found {_describe(token)}")

    def _arguments(self, depth: int) -> list[Dim]:
        self._expect("(")
        args = [self._sum(depth + 1)]
        while self._tokens[-1] == ",":
            self._tokens.pop()
            args.append(self._sum(depth + 1))
        self._expect(")")
        return args

    def _symbol(self, name: str) -> Dim:
        if self._names is not None and name not in self._names:
            self._fail(f"no input dim is named {name!r}. {suggest(name, self._names)}")
        return dims.symbol(name)

    def _expect(self, wanted: str) -> None:
        token = self._tokens.pop()
        if token != wanted:
            hint = " (floor division is written //)" if token == "/" else ""
            self._fail(f"expected {_describe(wanted)}, found {_describe(token)}{hint}")

    def _fail(self, reason: str) -> NoReturn:
        raise UsageError(f"cannot read the dim expression {self._text!r}: {reason}")


def _describe(token: str) -> str:
    return repr(token) if token else "the end"
