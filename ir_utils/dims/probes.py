"""The export-time sizes, and a test of whether two dims agree at other sizes too."""

from __future__ import annotations

import math
from collections.abc import Mapping

from onnx_mend.ir_utils.dims import Atom, Dim, symbols_of

# Adding a multiple of this to a size leaves it divisible by any stride or window that divided it.
_PERIOD = math.lcm(*range(1, 129)) * 2**12 * 3**3 * 5**2 * 7
# Stands in for a size that nobody told. It divides well, and its multiples match no literal.
_STAND_IN = 2**10 * 3**2 * 5 * 7
_LONGEST_DELIBERATE_CUT = 16


class Sample:
    """Evaluates dims at the sample, and at probes far from it."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = dict(sizes)
        self._aliases: dict[str, Dim] = {}
        self._serials: dict[str, int] = {}
        self._values: dict[tuple[Dim, int], int] = {}
        self._period = _PERIOD * math.lcm(*(size for size in sizes.values() if size))

    def covers(self, *dims: Dim) -> bool:
        """Whether the export-time size of each dim is known."""
        return all(isinstance(dim, int) or dim.symbols <= self.sizes.keys() for dim in dims)

    def at(self, dim: Dim) -> int:
        """The dim's size at the sample, with stand-ins for the symbols that have none."""
        return self._value(dim, 0)

    def is_unit(self, dim: Dim) -> bool:
        """Whether the dim is dynamic and was 1, so that the export shows no trace of it."""
        return not isinstance(dim, int) and self.at(dim) == 1

    def agree(self, first: Dim, second: Dim) -> bool:
        """Whether the dims are equal at all sizes that divide as the sample's do."""
        return first == second or all(
            self._value(first, probe) == self._value(second, probe) for probe in range(3)
        )

    def relate(self, name: str, dim: Dim) -> None:
        """From now on the symbol is taken to equal the dim, as in `total == past + seq`."""
        self._aliases[name] = dim
        self._values.clear()

    def is_related(self, dim: Dim) -> bool:
        """Whether any of the dim's symbols stands for an expression of others."""
        return not self._aliases.keys().isdisjoint(symbols_of(dim))

    def _value(self, dim: Dim, probe: int) -> int:
        if isinstance(dim, int):
            return dim
        if (dim, probe) not in self._values:
            self._values[dim, probe] = sum(
                coefficient * math.prod(self._atom_value(atom, probe) for atom in monomial)
                for monomial, coefficient in dim.terms
            )
        return self._values[dim, probe]

    def _atom_value(self, atom: Atom, probe: int) -> int:
        if atom.name in self._aliases:
            return self._value(self._aliases[atom.name], probe)
        if atom.kind == "symbol":
            serial = self._serials.setdefault(atom.name, len(self._serials))
            size = self.sizes.get(atom.name, _STAND_IN * (1009 + 2 * serial))
            return size + probe * self._period * (101 + 17 * serial + probe * serial**2)
        if atom.kind == "floordiv":
            numerator, divisor = (self._value(arg, probe) for arg in atom.args)
            return numerator // divisor if divisor else 0
        return self._value(self._operand_at_sample(atom), probe)

    def _operand_at_sample(self, atom: Atom) -> Dim:
        """A min or max follows the operand that it chose at the sample, a dynamic one on a tie."""
        args = sorted(atom.args, key=lambda arg: isinstance(arg, int))
        if atom.kind != "min":
            return max(args, key=self.at)
        if not self.covers(*args):  # a stand-in is past the end of every table
            args = [a for a in args if not isinstance(a, int) or a <= _LONGEST_DELIBERATE_CUT]
        return min(args, key=self.at)
