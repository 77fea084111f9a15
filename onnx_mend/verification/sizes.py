"""Chooses the sizes at which a model is tested."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.conditions import Condition, condition_tiers
from onnx_mend.verification.results import Sizes
from onnx_mend.verification.search import MAX_SIZE, Wish, coprime, distinct, solve

BATCH_NAME = re.compile(r"batch|^(n|b|bs|bsz)$", re.IGNORECASE)
_EXTENT_NAME = re.compile(
    r"seq|len|time|step|token|frame|sample|height|width|depth|chan|dim|past|source|target"
    r"|src|tgt|^[tslhwcd]$",
    re.IGNORECASE,
)
# One row for each round of sizes, one column for each dim in turn.
_FACTORS = ((0.6, 0.8, 0.7), (1.3, 1.6, 1.15), (1.55, 0.65, 1.2))
_BATCHES = (3, 2, 5)
_LENGTHS = ((7, 11, 5), (13, 17, 19), (23, 9, 14))
_SIDES = ((37, 53, 23), (67, 101, 29), (97, 43, 19))


class SizeSpace:
    """The sizes that a model's input dims may take."""

    def __init__(
        self, analysis: ShapeAnalysis, limits: Iterable[Limit] = (), sample: Sizes | None = None
    ) -> None:
        self.shapes: dict[str, tuple[Dim, ...]] = {
            value.name or "": analysis.fact(value).shape or ()
            for value in analysis.model.graph.inputs
            if value.const_value is None
        }
        found = (dims.symbol_name(dim) for shape in self.shapes.values() for dim in shape)
        self.names = list(dict.fromkeys(filter(None, found)))
        self.sample = {name: size for name, size in (sample or {}).items() if name in self.names}
        self.limits = list(limits)
        self._tiers = condition_tiers(analysis, self.names, self.limits, self.sample)

    @functools.cached_property
    def conditions(self) -> list[Condition]:
        """The strictest set of conditions that some sizes meet."""
        wishes = {name: Wish(self.sample.get(name, wish.size)) for name, wish in self._round(0)}
        return next((tier for tier in self._tiers if solve(tier, wishes) is not None), [])

    @functools.cached_property
    def row_dims(self) -> list[str]:
        """The dims that may count independent rows, the likeliest first."""
        leading: list[str] = []
        for shape in self.shapes.values():
            axes = shape[:1] if len(shape) > 3 else shape[:-1]
            for name in (dims.symbol_name(dim) for dim in axes if dim != 1):
                if name is None or _EXTENT_NAME.search(name):
                    break
                leading.append(name)
        return list(dict.fromkeys([*filter(BATCH_NAME.search, self.names), *leading]))

    def allows(self, sizes: Sizes) -> bool:
        """Whether these sizes meet every condition."""
        return all(condition.holds(sizes) for condition in self.conditions)

    def solve(self, wishes: Mapping[str, Wish]) -> dict[str, int] | None:
        """Valid sizes near the wishes, which must cover every dim."""
        return solve(self.conditions, wishes)

    def choose(self, wishes: Mapping[str, Wish]) -> dict[str, int] | None:
        """Valid sizes near the wishes: coprime if they can be, or else at least unequal."""
        plain = self.solve(wishes)
        if plain is None:
            return None
        for accept in (coprime, distinct):
            # Staying close to a known solution keeps a hopeless preference cheap.
            close = {name: _around(plain[name], wish) for name, wish in wishes.items()}
            if (found := solve(self.conditions, close, accept)) is not None:
                return found
        return plain

    def near(self, sizes: Sizes, fixed: Sizes | None = None) -> dict[str, int] | None:
        """The valid sizes nearest to `sizes` that agree with `fixed`."""
        wishes = dict(self._round(0)) | {
            name: Wish(size, min(size, 1)) for name, size in sizes.items()
        }
        wishes |= {name: Wish.exactly(size) for name, size in (fixed or {}).items()}
        return self.solve({name: wishes[name] for name in self.names})

    def new_sizes(self) -> list[dict[str, int]]:
        """Up to three valid sizes: below the sample, above it, and on both sides."""
        return list(self._new_sizes)

    @functools.cached_property
    def _new_sizes(self) -> list[dict[str, int]]:
        found = (self._choose_round(index) for index in range(len(_FACTORS)))
        return list({tuple(sizes.values()): sizes for sizes in found if sizes is not None}.values())

    def spare_sizes(self) -> Iterator[dict[str, int]]:
        """More sizes, for a model that needs something the analysis does not know of."""
        first = {name: wish.size for name, wish in self._round(0)}
        extents = [name for name in self.names if name not in self.row_dims]
        changes = [
            *({name: 1} for name in self.names),
            dict.fromkeys(extents, 1),
            *(
                {name: 32 * (i + 2) for i, name in enumerate(order)}
                for order in (extents, extents[::-1])
            ),
            *(dict.fromkeys(extents, size) for size in (8, 64, 224, 256, 512)),
            dict.fromkeys(self.names, 1) | dict.fromkeys(extents, 16),
            dict.fromkeys(self.names, 16),
        ]
        for change in changes:
            if (found := self.near(first, change) or self.near(first | change)) is not None:
                yield found

    def largest(self, name: str) -> int | None:
        """The largest valid size of a dim, or None if no bound on it is known."""
        others: dict[str, Dim] = {other: 1 for other in self.names if other != name}
        # A limit on a sum or a product is widest when the other dims are 1.
        own = [
            Condition(dims.substitute(it.left, others), it.relation, it.right)
            for it in self.conditions
            if it.symbols == {name} or (it.relation == "<=" and isinstance(it.right, int))
        ]
        own = [it for it in own if it.symbols == {name}]

        def reach(size: int) -> int | None:
            return (solve(own, {name: Wish(size, size)}) or {}).get(name)

        low, high = reach(1), MAX_SIZE // 2
        if low is None or reach(high) is not None:
            return None
        while high - low > 1:
            middle = (low + high) // 2
            found = reach(middle)
            low, high = (low, middle) if found is None else (found, max(high, found + 1))
        return low

    def pinned_by(self, name: str) -> Condition | None:
        """The condition that keeps a dim from both halving and doubling, if there is one.

        Other dims may move with it but not against it: a fixed `batch*seq` frees neither.
        """
        base = self.near(self.sample)
        if base is None:
            return None
        half, double = base[name] // 2, max(base[name], 1) * 2
        grown = {other: Wish(size, size) for other, size in base.items()}
        shrunk = {other: Wish(size, min(size, 1), size) for other, size in base.items()}
        grown[name] = Wish(double, double, 8 * double)
        shrunk[name] = Wish(half, 2 if half > 1 else 1, half)  # 1 broadcasts, so it shows little
        if self.solve(grown) or self.solve(shrunk):
            return None
        return self.broken_at(base | {name: double})

    def tied_by(self, first: str, second: str) -> Condition | None:
        """The condition that keeps two dims equal, if there is one."""
        base = self.near(self.sample)
        if base is None or base[first] != base[second]:
            return None
        wishes = {name: Wish(size) for name, size in base.items()}
        size = base[first]
        for wish in (Wish(2 * size, 2 * size), Wish(size // 2, 2, size // 2)):
            if self.solve(wishes | {first: Wish.exactly(size), second: wish}):
                return None
        return self.broken_at(base | {second: 2 * size})

    def broken_at(self, sizes: Sizes) -> Condition | None:
        """A condition that these sizes do not meet."""
        return next((it for it in self.conditions if not it.holds(sizes)), None)

    def _choose_round(self, index: int) -> dict[str, int] | None:
        """Tries for each dim to be on the wanted side of the sample, then only to be off it."""
        wishes = dict(self._round(index))
        for name, size in self.sample.items():
            wanted = wishes[name].size
            below, above = Wish(wanted, 1, size - 1), Wish(wanted, size + 1, 4 * size + 64)
            for sided in (below, above) if wanted < size else (above, below):
                if self.solve(wishes | {name: sided}) is not None:
                    wishes[name] = sided
                    break
        return self.choose(wishes)

    def _round(self, index: int) -> Iterator[tuple[str, Wish]]:
        turns = itertools.cycle(range(3))
        for name in self.names:
            known = self.sample.get(name)
            if name in self.row_dims[:1] and (known or 1) <= 8:
                size = [n for n in (*_BATCHES, 4) if n != known][index]
            elif known is not None:
                size = round(known * _FACTORS[index][next(turns)])
                size = size if size > 1 and size != known else known + 2 + index
            else:
                size = (_SIDES if self._is_side(name) else _LENGTHS)[index][next(turns)]
            yield name, Wish(size, avoid=known)

    def _is_side(self, name: str) -> bool:
        """Whether the dim looks like a side of an image, which strides soon shrink."""
        symbol = dims.symbol(name)
        return any(
            len(shape) == 4
            and symbol in shape
            and sum(not isinstance(d, int) for d in shape[1:]) > 1
            for shape in self.shapes.values()
        ) and not re.search("seq|past|dim", name)


def _around(size: int, wish: Wish) -> Wish:
    reach = max(size // 3, 4)
    low = max(wish.low, size - reach, min(size, 2))
    return Wish(size, low, min(wish.high, size + reach), wish.avoid)
