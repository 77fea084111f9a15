"""Sizes that tell when a module's own code compares them, and so where it may branch."""

from __future__ import annotations

import operator
import sys
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any


class Margins(dict[Hashable, int]):
    """For each comparison, by its place in the code and its turn: the left side minus the right."""

    def __init__(self) -> None:
        super().__init__()
        self._turns: Counter[Hashable] = Counter()

    def note(self, margin: int) -> None:
        """Takes a comparison that the caller's caller makes."""
        frame = sys._getframe(2)
        place = frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_lasti
        self._turns[place] += 1
        self[place, self._turns[place]] = margin


def _arithmetic(operation: Callable[[int, int], int], is_reflected: bool = False) -> Any:
    def method(self: Watched, other: object) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        left, right = (int(other), int(self)) if is_reflected else (int(self), int(other))
        return Watched(operation(left, right), self.margins)

    return method


def _comparison(operation: Callable[[int, int], bool]) -> Any:
    def method(self: Watched, other: object) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        self.margins.note(int(self) - int(other))
        return operation(int(self), int(other))

    return method


class Watched(int):
    """An integer that stays watched through integer arithmetic."""

    margins: Margins

    def __new__(cls, size: int, margins: Margins) -> Watched:
        self = super().__new__(cls, size)
        self.margins = margins
        return self

    def __bool__(self) -> bool:
        self.margins.note(int(self))
        return int(self) != 0

    def __neg__(self) -> Watched:
        return Watched(-int(self), self.margins)

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)

    __hash__ = int.__hash__
    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
