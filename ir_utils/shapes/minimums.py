"""Lower bounds that hold because the graph ran this far: no tensor has a negative dim."""

from __future__ import annotations

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr


class Minimums:
    """After a convolution gave `length//5 - 1` frames, `length` is known to be 5 or more."""

    def __init__(self, inherited: Minimums | None = None) -> None:
        self._inherited = inherited
        self._lowest: dict[Dim, int] = {}

    def note(self, dim: Dim, lowest: int = 0) -> None:
        """Records that `dim >= lowest`."""
        if isinstance(dim, int) or dims.bounds(dim)[0] >= lowest:
            return
        constant = _constant_term(dim)
        varying, lowest = dim - constant, lowest - constant
        known = self._find(varying)
        if known is not None and known >= lowest:
            return
        self._lowest[varying] = lowest
        (monomial, factor), *others = dims.terms_of(varying)
        if others or len(monomial) != 1 or factor < 0:
            return
        atom = monomial[0]
        if factor > 1:
            self.note(varying // factor, -(-lowest // factor))
        elif atom.kind == "floordiv" and isinstance(atom.args[1], int):
            self.note(atom.args[0], lowest * atom.args[1])

    def is_nonnegative(self, dim: Dim) -> bool:
        """Whether `dim >= 0` is known."""
        if isinstance(dim, int):
            return dim >= 0
        return (
            dims.is_at_most(0, dim) or self._is_noted(dim) or dims.is_at_most(0, self._shift(dim))
        )

    def is_size(self, dim: Expr) -> bool:
        """Whether the dim is made of sizes by adding, multiplying and dividing, unlike `n % 4`."""
        return _is_sum_of_sizes(dim) or self._is_noted(dim) or _is_sum_of_sizes(self._shift(dim))

    def _is_noted(self, dim: Expr) -> bool:
        constant = _constant_term(dim)
        lowest = self._find(dim - constant)
        return lowest is not None and lowest + constant >= 0

    def _shift(self, dim: Expr) -> Dim:
        """The dim with each symbol counted from its minimum rather than from 0."""
        symbols = {name: dims.symbol(name) for name in dim.symbols}
        shifted = {name: s + lowest for name, s in symbols.items() if (lowest := self._find(s))}
        try:
            return dims.substitute(dim, shifted)
        except ZeroDivisionError:
            return dim

    def _find(self, varying: Dim) -> int | None:
        if varying in self._lowest or self._inherited is None:
            return self._lowest.get(varying)
        return self._inherited._find(varying)


def _constant_term(dim: Expr) -> int:
    monomial, coefficient = dim.terms[-1]
    return 0 if monomial else coefficient


def _is_sum_of_sizes(dim: Dim) -> bool:
    return all(
        coefficient > 0 and all(atom.low >= 0 for atom in monomial)
        for monomial, coefficient in dims.terms_of(dim)
    )
