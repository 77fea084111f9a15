"""Dims that remember their origin, so that ties are broken by origin and never by value.

`height*width` and `width*height` are equal dims, but only one order splits back correctly.
"""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr


class Merged(Expr):
    """The length of an axis that several axes were flattened into, outermost first."""

    __slots__ = ("factors",)
    factors: tuple[Dim, ...]


class Joined(Expr):
    """The length of an axis along which tensors were concatenated."""

    __slots__ = ("parts",)
    parts: tuple[Dim, ...]


def merge(axes: Iterable[Dim]) -> Dim:
    """The product of the dims, with their order remembered."""
    factors: list[Dim] = []
    for factor in (factor for dim in axes for factor in factors_of(dim)):
        if factors and isinstance(factor, int) and isinstance(factors[-1], int):
            factors[-1] *= factor
        else:
            factors.append(factor)
    total = dims.product(factors)
    if len(factors) == 1 or isinstance(total, int):
        return factors[0] if len(factors) == 1 else total
    merged = Merged(total.terms)
    merged.factors = tuple(factors)
    return merged


def join(pieces: Iterable[Dim]) -> Dim:
    """The sum of the dims, with their order remembered."""
    parts = tuple(part for dim in pieces for part in parts_of(dim) if part != 0)
    total: Dim = sum(parts)
    if len(parts) == 1 or isinstance(total, int):
        return parts[0] if len(parts) == 1 else total
    joined = Joined(total.terms)
    joined.parts = parts
    return joined


def factors_of(dim: Dim) -> tuple[Dim, ...]:
    """The dim's factors in memory order; none for 1."""
    if isinstance(dim, Merged):
        return dim.factors
    if isinstance(dim, Joined) and len(set(dim.parts)) == 1:
        return (len(dim.parts), *factors_of(dim.parts[0]))
    if isinstance(dim, Joined):  # flattened maps of one depth, joined
        lasts = [(factors_of(part) or (1,))[-1] for part in dim.parts]
        depth = math.gcd(*(last if isinstance(last, int) else 1 for last in lasts))
        if depth > 1:
            parts = zip(dim.parts, lasts)
            return (join(merge([*factors_of(p)[:-1], last // depth]) for p, last in parts), depth)
    return () if dim == 1 else (dim,)


def parts_of(dim: Dim) -> tuple[Dim, ...]:
    """The lengths that were concatenated to make the dim."""
    if isinstance(dim, Merged) and isinstance(dim.factors[0], Joined):
        return tuple(merge([part, *dim.factors[1:]]) for part in dim.factors[0].parts)
    return dim.parts if isinstance(dim, Joined) else (dim,)


def all_factors(shape: Iterable[Dim]) -> list[Dim]:
    """The factors of each part of each dim."""
    return [factor for dim in shape for part in parts_of(dim) for factor in factors_of(part)]


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """`dims.substitute` that keeps the origins, of the dim and of what is put into it."""
    if isinstance(dim, int) or all(name not in values for name in dim.symbols):
        return dim
    if isinstance(dim, Merged):
        return merge(substitute(factor, values) for factor in dim.factors)
    if isinstance(dim, Joined):
        return join(substitute(part, values) for part in dim.parts)
    name = dims.symbol_name(dim)
    if name is not None:
        return values[name]
    return dims.substitute(dim, {name: values[name] for name in dim.symbols if name in values})


class Origins:
    """Gives a dim its origin back after arithmetic lost it, as in `(1 + height*width) - 1`."""

    def __init__(self) -> None:
        self._first_seen: dict[Dim, Dim] = {}
        self._wholes: dict[Dim, tuple[Dim, int]] = {}
        self._grids: dict[tuple[Dim, ...], Dim] = {}
        self._multiples: dict[Dim, int] = {}

    def remember(self, dim: Dim) -> Dim:
        """Notes the dim's origin, and returns the dim."""
        if isinstance(dim, Joined):
            # `a + (n - a)` is no origin of every later `n`.
            if dims.symbols_of(*parts_of(dim)) <= dim.symbols:
                self._first_seen.setdefault(dim, dim)
        elif isinstance(dim, Merged):
            dynamic = [factor for factor in dim.factors if not isinstance(factor, int)]
            # `2*height` alone is as likely an upsampled axis as a merged one.
            for known in (dim, merge(dynamic)) if len(dynamic) > 1 else ():
                self._first_seen.setdefault(known, known)
        return dim

    def recall(self, dim: Dim) -> Dim:
        """The dim with an origin, if it has one or an equal dim had one."""
        return dim if isinstance(dim, int | Merged | Joined) else self._first_seen.get(dim, dim)

    def remember_split(self, dim: Dim, window: int, is_grid: bool) -> None:
        """Notes that a Reshape splits the dim into windows, and so leaves no remainder."""
        self._wholes[dim // window] = (dim, window)
        if is_grid:
            self._grids[window, dim // window] = dim

    def remember_padding(self, side: Dim, multiple: int) -> None:
        """Notes that an input's side is filled up to a multiple."""
        self._multiples[side] = multiple

    def padded(self, side: Dim) -> Dim:
        """The input's side as the nodes see it."""
        return side + -side % self._multiples.get(side, 1)

    def divides_anyway(self, dim: Dim, window: int) -> bool:
        """Whether the dim has such a factor of its own, and not just from an input's padding."""
        counts = {dims.ceildiv(side, it): it for side, it in self._multiples.items()}
        multiples = (it for count, it in counts.items() if dims.divide_exactly(dim, count))
        return dims.divide_exactly(dim, window * math.prod(multiples)) is not None

    def counts_windows(self, dim: Dim) -> bool:
        """Whether any factor of the dim is what a split left dynamic."""
        return any(factor in self._wholes for factor in factors_of(dim))

    def unsplit(self, shape: Sequence[Dim], axis: int) -> Dim:
        """The dim that an axis is one window of, if the count of windows is beside it."""
        splits = filter(None, map(self._wholes.get, shape))
        return next((whole for whole, window in splits if window == shape[axis]), shape[axis])

    def rejoin_after(
        self, windows: Sequence[tuple[Dim, int]], is_grid: bool, shape: Sequence[Dim]
    ) -> list[Dim]:
        """What `rejoin` would give for each dim after these splits, which are not noted."""
        trial = copy.copy(self)
        trial._wholes, trial._grids = dict(self._wholes), dict(self._grids)
        for dim, window in windows:
            trial.remember_split(dim, window, is_grid)
        return [trial.rejoin(dim) for dim in shape]

    def rejoin(self, dim: Dim) -> Dim:
        """Turns `(height//2)*2` back into `height`, where a split showed them equal."""
        factors = list(factors_of(dim))
        for index, (count, size) in enumerate(itertools.pairwise(factors)):
            whole, window = self._wholes.get(count, (None, 0))
            if whole is not None and size == window:
                return self.rejoin(merge([*factors[:index], whole, *factors[index + 2 :]]))
        return self._grids.get(tuple(factors), dim)
