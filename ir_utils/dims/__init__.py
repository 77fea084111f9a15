"""The algebra of dims: integer polynomials over symbols and a few non-polynomial atoms.

A dim is a plain `int` or an `Expr`. Every operation returns a canonical form, and an `int` whenever
the result is constant, so equal dims are equal at all sizes. Unequal dims may still agree.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, TypeAlias

AtomKind: TypeAlias = Literal["symbol", "floordiv", "min", "max", "broadcast"]
Bound: TypeAlias = "int | float"  # the floats are the two infinities
Monomial: TypeAlias = "tuple[Atom, ...]"
Dim: TypeAlias = "int | Expr"

_CACHE_SIZE = 1 << 14


class Atom:
    """A symbol, or an operation that no polynomial expresses."""

    __slots__ = ("args", "high", "key", "kind", "low", "name")

    def __init__(
        self, kind: AtomKind, name: str, args: tuple[Dim, ...], low: Bound, high: Bound
    ) -> None:
        self.kind, self.name, self.args, self.low, self.high = kind, name, args, low, high
        self.key = repr(name) if kind == "symbol" else f"{kind}({','.join(map(_key, args))})"

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __lt__(self, other: Atom) -> bool:
        return self.key < other.key


class Expr:
    """A dim that depends on symbols. Immutable; supports `+ - * // %` with other dims."""

    __slots__ = ("key", "symbols", "terms")

    terms: tuple[tuple[Monomial, int], ...]
    symbols: frozenset[str]
    key: str

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms
        self.key = "+".join(f"{c}*{'*'.join(atom.key for atom in m)}" for m, c in terms)
        self.symbols = frozenset().union(*(_atom_symbols(a) for m, _ in terms for a in m))

    @property
    def atom(self) -> Atom | None:
        """The atom that this expression consists of, if it is nothing more."""
        monomial, coefficient = self.terms[0]
        return monomial[0] if len(self.terms) == len(monomial) == coefficient == 1 else None

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.key == other.key

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other) if isinstance(other, _DIM_TYPES) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other) if isinstance(other, _DIM_TYPES) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    def __str__(self) -> str:
        """Infix text that `text.parse_dim` reads, as does onnx-ir if names are identifiers."""
        if self.atom is not None and self.atom.kind == "symbol":
            return self.atom.name
        return _text(self)

    def __repr__(self) -> str:
        return _text(self)


_DIM_TYPES = (int, Expr)


def symbol(name: str) -> Expr:
    """A named size, which may be any integer from 0 up."""
    return _of_atom(Atom("symbol", name, (), 0, math.inf))


def symbol_name(dim: Dim | None) -> str | None:
    """The name of a dim that is a bare symbol."""
    atom = dim.atom if isinstance(dim, Expr) else None
    return atom.name if atom is not None and atom.kind == "symbol" else None


def symbols_of(*dims: Dim) -> frozenset[str]:
    """The names of all symbols in the given dims."""
    return frozenset().union(*(dim.symbols for dim in dims if isinstance(dim, Expr)))


def terms_of(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    """The dim as a sum of coefficient * monomial. The constant term has the empty monomial."""
    if isinstance(dim, Expr):
        return dim.terms
    return (((), dim),) if dim else ()


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    """The inverse of `terms_of`. Each monomial must be sorted."""
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    kept = sorted(((m, c) for m, c in sums.items() if c), key=lambda term: (-len(term[0]), term[0]))
    if not kept:
        return 0
    return Expr(tuple(kept)) if kept[0][0] else kept[0][1]


def product(dims: Iterable[Dim]) -> Dim:
    """The product of the dims; 1 if there are none."""
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def ceildiv(numerator: Dim, divisor: Dim) -> Dim:
    """Division rounded up."""
    return -(-numerator // divisor)


def divide_exactly(numerator: Dim, divisor: Dim) -> Dim | None:
    """The polynomial `q` with `q * divisor == numerator`, or None if there is none."""
    if divisor == 0:
        return None
    leading, leading_coefficient = terms_of(divisor)[0]
    quotient: Dim = 0
    while numerator != 0:
        monomial, coefficient = terms_of(numerator)[0]
        rest = list(monomial)
        for atom in leading:
            if atom not in rest:
                return None
            rest.remove(atom)
        if coefficient % leading_coefficient:
            return None
        step = from_terms([(tuple(rest), coefficient // leading_coefficient)])
        quotient, numerator = quotient + step, numerator - step * divisor
    return quotient


def minimum(first: Dim, second: Dim) -> Dim:
    """The smaller of two dims."""
    return _extreme("min", first, second)


def maximum(first: Dim, second: Dim) -> Dim:
    """The larger of two dims."""
    return _extreme("max", first, second)


def broadcast(first: Dim, second: Dim) -> Dim:
    """The dim that broadcasting gives, at the sizes where it succeeds."""
    if first == second or second == 1:
        return first
    if first == 1:
        return second
    for one, other in ((first, second), (second, first)):
        if isinstance(one, int):
            return one
        cap = cap_of(other, one)
        if cap is not None and cap > 0:
            return one
    for one in (first, second):
        if bounds(one)[0] > 1:
            return one
    args = sorted({*_operands("broadcast", first), *_operands("broadcast", second)}, key=_key)
    lows, highs = zip(*map(bounds, args))
    return _of_atom(Atom("broadcast", "", tuple(args), min(lows), max(highs)))


def join(first: Dim, second: Dim) -> Dim:
    """The sum, in which the two parts of a roll, `max(n - 3, 0)` and `min(n, 3)`, give `n`."""
    for head, tail in ((first, second), (second, first)):
        if len(args := _operands("min", head)) == 2:
            for whole, cut in (args, args[::-1]):
                if tail == maximum(whole - cut, 0):
                    return whole
    return first + second


def cap_of(capped: Dim, dim: Dim) -> int | None:
    """`n` if `capped` is `min(dim, n)`: the length of a table's first `dim` rows."""
    args = _operands("min", capped)
    caps = [arg for arg in args if isinstance(arg, int)]
    return caps[0] if len(args) == 2 and caps and dim in args else None


def bounds(dim: Dim) -> tuple[Bound, Bound]:
    """Bounds that hold at all sizes, not always the tightest."""
    if isinstance(dim, int):
        return dim, dim
    return _lower_bound(dim), -_lower_bound(-dim)


def is_at_most(first: Dim, second: Dim) -> bool:
    """Whether `first <= second` is known to hold at all sizes."""
    return _lower_bound(second - first) >= 0


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """Replaces symbols. Raises ZeroDivisionError if a divisor becomes 0."""
    if isinstance(dim, int) or values.keys().isdisjoint(dim.symbols):
        return dim

    def replace(atom: Atom) -> Dim:
        if atom.kind == "symbol":
            return values.get(atom.name, _of_atom(atom))
        return apply_atom(atom.kind, [substitute(arg, values) for arg in atom.args])

    return map_atoms(dim, replace)


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> int:
    """The dim's value. Raises KeyError for a symbol with no size, and ZeroDivisionError."""
    if isinstance(dim, int):
        return dim
    total = 0
    for monomial, coefficient in dim.terms:
        for atom in monomial:
            if atom.kind == "symbol":
                coefficient *= sizes[atom.name]
            else:
                value = apply_atom(atom.kind, [evaluate(arg, sizes) for arg in atom.args])
                assert isinstance(value, int)
                coefficient *= value
        total += coefficient
    return total


def map_atoms(dim: Dim, replace: Callable[[Atom], Dim]) -> Dim:
    """Rebuilds the dim with each of its outermost atoms replaced."""
    total: Dim = 0
    for monomial, coefficient in terms_of(dim):
        total = total + coefficient * product(map(replace, monomial))
    return total


def apply_atom(kind: AtomKind, args: Iterable[Dim]) -> Dim:
    """The operation that an atom of this kind stands for."""
    return functools.reduce(_OPERATIONS[kind], args)


def _key(dim: Dim) -> str:
    return dim.key if isinstance(dim, Expr) else str(dim)


def _atom_symbols(atom: Atom) -> frozenset[str]:
    return frozenset([atom.name]) if atom.kind == "symbol" else symbols_of(*atom.args)


def _of_atom(atom: Atom) -> Expr:
    return Expr((((atom,), 1),))


def _operands(kind: AtomKind, dim: Dim) -> tuple[Dim, ...]:
    atom = dim.atom if isinstance(dim, Expr) else None
    return atom.args if atom is not None and atom.kind == kind else (dim,)


@functools.lru_cache(_CACHE_SIZE)
def _add(first: Expr, second: Dim) -> Dim:
    return from_terms((*first.terms, *terms_of(second)))


@functools.lru_cache(_CACHE_SIZE)
def _multiply(first: Expr, second: Dim) -> Dim:
    return from_terms(
        (tuple(sorted(m + n)), c * d) for m, c in first.terms for n, d in terms_of(second)
    )


@functools.lru_cache(_CACHE_SIZE)
def _floordiv(numerator: Dim, divisor: Dim) -> Dim:
    if isinstance(divisor, Expr):
        exact = divide_exactly(numerator, divisor)
        if exact is not None:
            return exact
        low, high = bounds(numerator)
        if low < 0 or bounds(divisor)[0] < 0:
            low, high = -math.inf, math.inf
        return _of_atom(Atom("floordiv", "", (numerator, divisor), min(low, 0), high))
    if divisor == 0:
        raise ZeroDivisionError("a dim is divided by zero")
    if divisor < 0:
        return -numerator // -divisor
    terms = terms_of(numerator)
    whole = from_terms((m, c // divisor) for m, c in terms if not m or c % divisor == 0)
    rest = numerator - whole * divisor
    return whole if isinstance(rest, int) else whole + _divide_rest(rest, divisor)


def _divide_rest(rest: Expr, divisor: int) -> Dim:
    """Floor division of an expression from which all multiples of the divisor were taken."""
    if rest.terms[0][1] < 0:
        return -((divisor - 1 - rest) // divisor)
    common = math.gcd(divisor, *(c for m, c in rest.terms if m))
    if common > 1:
        return from_terms((m, c // common) for m, c in rest.terms) // (divisor // common)
    for monomial, coefficient in rest.terms:
        if coefficient == len(monomial) == 1 and monomial[0].kind == "floordiv":
            inner, inner_divisor = monomial[0].args
            if isinstance(inner_divisor, int):
                others = rest - _of_atom(monomial[0])
                return (inner + others * inner_divisor) // (inner_divisor * divisor)
    low, high = (b // divisor if isinstance(b, int) else b for b in bounds(rest))
    if isinstance(low, int) and low == high:
        return low
    return _of_atom(Atom("floordiv", "", (rest, divisor), low, high))


def _extreme(kind: Literal["min", "max"], first: Dim, second: Dim) -> Dim:
    pick = min if kind == "min" else max
    if isinstance(first, int) and isinstance(second, int):
        return pick(first, second)

    def beats(one: Dim, other: Dim) -> bool:
        return is_at_most(one, other) if kind == "min" else is_at_most(other, one)

    for one, other in ((first, second), (second, first)):
        if beats(one, other):
            return one
    args: list[Dim] = []
    for arg in sorted({*_operands(kind, first), *_operands(kind, second)}, key=_key):
        if not any(beats(kept, arg) for kept in args):
            args = [*(kept for kept in args if not beats(arg, kept)), arg]
    if len(args) == 1:
        return args[0]
    lows, highs = zip(*map(bounds, args))
    return _of_atom(Atom(kind, "", tuple(args), pick(lows), pick(highs)))


@functools.lru_cache(_CACHE_SIZE)
def _lower_bound(dim: Dim, depth: int = 3) -> Bound:
    """Interval arithmetic, sharpened by opening one atom so that `n - n//2` is seen to be >= 0."""
    if isinstance(dim, int):
        return dim
    term_lows = [_term_low(monomial, coefficient) for monomial, coefficient in dim.terms]
    best = -math.inf if -math.inf in term_lows else sum(term_lows)
    if depth == 0 or sum(1 for monomial, _ in dim.terms if monomial) < 2:
        return best
    for monomial, coefficient in dim.terms:
        if len(monomial) != 1 or monomial[0].kind in ("symbol", "broadcast"):
            continue
        atom = monomial[0]
        others = dim - coefficient * _of_atom(atom)
        if atom.kind != "floordiv":
            lows = [_lower_bound(others + coefficient * arg, depth - 1) for arg in atom.args]
            is_a_maximum = (atom.kind == "max") == (coefficient > 0)
            return max(best, max(lows) if is_a_maximum else min(lows))
        numerator, divisor = atom.args
        if isinstance(divisor, int):
            slack = divisor - 1 if coefficient > 0 else 0
            low = _lower_bound(others * divisor + coefficient * (numerator - slack), depth - 1)
            return max(best, -(-low // divisor)) if isinstance(low, int) else best
    return best


def _term_low(monomial: Monomial, coefficient: int) -> Bound:
    def times(first: Bound, second: Bound) -> Bound:
        if isinstance(first, int) and isinstance(second, int):
            return first * second
        if first == 0 or second == 0:
            return 0
        return math.inf if (first > 0) == (second > 0) else -math.inf

    ends: list[Bound] = [coefficient]
    for atom in monomial:
        ends = [times(end, edge) for end in ends for edge in (atom.low, atom.high)]
        ends = [min(ends), max(ends)]
    return ends[0]


def _text(dim: Dim) -> str:
    # Positive terms first: a leading minus would bind tighter than a following `//`.
    text = ""
    for monomial, coefficient in sorted(terms_of(dim), key=lambda term: term[1] < 0):
        alone = len(monomial) == abs(coefficient) == 1 and (coefficient > 0 or bool(text))
        factors = [_atom_text(atom, alone) for atom in monomial]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, str(abs(coefficient)))
        signs = (" + ", " - ") if text else ("", "-")
        text += signs[coefficient < 0] + "*".join(factors)
    return text or "0"


def _atom_text(atom: Atom, alone: bool) -> str:
    if atom.kind == "symbol":
        is_plain = atom.name.isidentifier() and atom.name.replace("_", "x").isalnum()
        return atom.name if is_plain else '"' + atom.name.replace('"', '""') + '"'
    if atom.kind == "floordiv":
        text = "//".join(
            _text(arg) if symbol_name(arg) or (isinstance(arg, int) and arg >= 0) else f"({arg!r})"
            for arg in atom.args
        )
        return text if alone else f"({text})"
    args = ", ".join(map(_text, sorted(atom.args, key=lambda arg: isinstance(arg, int))))
    if atom.kind == "broadcast":  # the largest, unless one is 0
        return f"max({args})*min({args}, 1)"
    return f"{atom.kind}({args})"


_OPERATIONS: dict[AtomKind, Callable[[Dim, Dim], Dim]] = {
    "floordiv": lambda numerator, divisor: numerator // divisor,
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}
