"""Chooses the sizes at which a model is tested."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.relations import Relation
from onnx_mend.ir_utils.dims.search import MAX_SIZE, Conditions, Wish, coprime, distinct
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.conditions import condition_tiers, strictest_met
from onnx_mend.passes.batching.held import is_batch_name, is_extent_name
from onnx_mend.verification.results import Sizes

# One row for each round of sizes, one column for each dim in turn.
_FACTORS = ((0.6, 0.8, 0.7), (1.3, 1.6, 1.15), (1.55, 0.65, 1.2))
_BATCHES = (3, 2, 5)
# The same where runs are slow: the rows are tried on small inputs, and large ones on few rows.
_THRIFTY_FACTORS = ((0.35, 0.45, 0.4), (1.1, 1.15, 1.08), _FACTORS[2])
_THRIFTY_BATCHES = (2, 1, 3)
_LENGTHS = ((7, 11, 5), (13, 17, 19), (23, 9, 14))
_LONG = (1024, 4096, 16000, 48000)
_MAX_SPARE_DIMS = 8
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
        self.sample = {name: sample[name] for name in self.names if sample and name in sample}
        self.limits = list(limits)
        self.batches: list[str] = []
        """The dims that are known to be batches, whatever their names."""
        self.is_thrifty = False
        """Whether the sizes off the sample are chosen to be cheap."""
        self._tiers = condition_tiers(analysis, self.names, self.limits, self.sample)

    @functools.cached_property
    def conditions(self) -> Conditions:
        """The strictest set of conditions that some sizes meet."""
        wishes = {name: Wish(self.sample.get(name, wish.size)) for name, wish in self._round(0)}
        return strictest_met(self._tiers, {name: wishes[name] for name in self.names})

    @functools.cached_property
    def at_sample(self) -> Sizes | None:
        """The valid sizes nearest to the sample."""
        return self.near(self.sample)

    @functools.cached_property
    def row_dims(self) -> list[str]:
        """The dims that may count independent rows, the likeliest first."""
        leading: list[str] = []
        for shape in self.shapes.values():
            axes = shape[:1] if len(shape) > 3 else shape[:-1]
            for name in (dims.symbol_name(dim) for dim in axes if dim != 1):
                if name is None or is_extent_name(name):
                    break
                leading.append(name)
        named = filter(self.is_called_a_batch, self.names)
        return list(
            dict.fromkeys([*(it for it in self.batches if it in self.names), *named, *leading])
        )

    def is_called_a_batch(self, name: str) -> bool:
        """By its name. A lone letter needs a batch's place too: the `n` of `[b, n]` is a length."""
        places = (
            shape[:1] if shape and _takes_the_rows(shape[0]) else shape[:2]
            for shape in self.shapes.values()
        )
        return is_batch_name(name) and (
            len(name) > 1 or any(dims.symbol(name) in it for it in places)
        )

    def spare_work(self, is_slow: Callable[[Sizes], bool]) -> None:
        """Before any sizes are chosen: takes cheaper ones if the first off the sample is slow."""
        first = {name: wish.size for name, wish in self._round(0)}
        self.is_thrifty = bool(self.sample) and is_slow(first)

    def allows(self, sizes: Sizes) -> bool:
        """Whether these sizes meet every condition."""
        return self.broken_at(sizes) is None

    def solve(self, wishes: Mapping[str, Wish]) -> dict[str, int] | None:
        """Valid sizes near the wishes, which must cover whole groups of related dims."""
        return self.conditions.solve(wishes)

    def choose(self, wishes: Mapping[str, Wish]) -> dict[str, int] | None:
        """Valid sizes near the wishes: coprime if they can be, or else at least unequal."""
        plain = self.solve(wishes)
        if plain is None:
            return None
        for prefer in (coprime, distinct):
            # Staying close to a known solution keeps a hopeless preference cheap.
            close = {name: _around(plain[name], wish) for name, wish in wishes.items()}
            if (found := self.conditions.solve(close, prefer)) is not None:
                return found
        return plain

    def near(self, sizes: Sizes, fixed: Sizes | None = None) -> dict[str, int] | None:
        """The valid sizes nearest to `sizes` that agree with `fixed`."""
        wishes = dict(self._round(0)) | {
            name: Wish(size, min(size, 1)) for name, size in sizes.items()
        }
        wishes |= {name: Wish.exactly(size) for name, size in (fixed or {}).items()}
        return self.solve({name: wishes[name] for name in self.names})

    def toward(self, sizes: Sizes, name: str, wanted: int) -> dict[str, int] | None:
        """Valid sizes with one dim as near to `wanted` as it gets, and on that side of its size."""
        wishes = {other: Wish(size, min(size, 1)) for other, size in sizes.items()}
        size = sizes[name]
        wish = Wish(wanted, 1, size) if wanted <= size else Wish(wanted, size + 1, 2 * wanted)
        # The dims that are chosen first have their way, so this one is settled by itself.
        own = self._alone(name).solve({name: wish})
        settled = own and self.solve(wishes | {name: Wish.exactly(own[name])})
        return settled or self.solve(wishes | {name: wish})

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
        rows = set(self.row_dims)
        extents = [name for name in self.names if name not in rows]
        changes = [
            *({name: 1} for name in self.names[:_MAX_SPARE_DIMS]),
            dict.fromkeys(extents, 1),
            *(
                {name: 32 * (i + 2) for i, name in enumerate(order)}
                for order in (extents, extents[::-1])
            ),
            *(dict.fromkeys(extents, size) for size in (8, 64, 224, 256, 512)),
            dict.fromkeys(self.names, 1) | dict.fromkeys(extents, 16),
            dict.fromkeys(self.names, 16),
            *(dict.fromkeys(self.names, 1) | dict.fromkeys(extents[-1:], n) for n in _LONG),
        ]
        for change in changes:
            if (found := self.near(first, change) or self.near(first | change)) is not None:
                yield found

    def largest(self, name: str) -> int | None:
        """The largest valid size of a dim, or None if no bound on it is known."""
        others: dict[str, Dim] = {it: 1 for it in self.conditions.groups[name] if it != name}
        # A limit on a sum or a product is widest when the other dims are 1.
        own = [
            it.substitute(others)
            for it in self.conditions.relations
            if name in it.symbols and (len(it.symbols) == 1 or _is_upper_bound(it))
        ]
        alone = Conditions((it for it in own if it.symbols), [name])

        def reach(size: int) -> int | None:
            return (alone.solve({name: Wish(size, size)}) or {}).get(name)

        low, high = reach(1), MAX_SIZE // 2
        if low is None or reach(high) is not None:
            return None
        while high - low > 1:
            middle = (low + high) // 2
            found = reach(middle)
            low, high = (low, middle) if found is None else (found, max(high, found + 1))
        return low

    def pinned_by(self, name: str) -> Relation | None:
        """The condition that keeps a dim from both halving and doubling, if there is one.

        Other dims may move with it but not against it: a fixed `batch*seq` frees neither.
        """
        if (base := self.at_sample) is None:
            return None
        related = {other: base[other] for other in self.conditions.groups[name]}
        half, double = base[name] // 2, max(base[name], 1) * 2
        grown = {other: Wish(size, size) for other, size in related.items()}
        shrunk = {other: Wish(size, min(size, 1), size) for other, size in related.items()}
        grown[name] = Wish(double, double, 8 * double)
        shrunk[name] = Wish(half, 2 if half > 1 else 1, half)  # 1 broadcasts, so it shows little
        if self.solve(grown) or self.solve(shrunk):
            return None
        return self.broken_at({**base, name: double})

    def tied_by(self, first: str, second: str) -> Relation | None:
        """The condition that keeps two dims equal, if there is one."""
        base, group = self.at_sample, self.conditions.groups[first]
        if base is None or base[first] != base[second] or second not in group:
            return None
        wishes = {name: Wish(base[name]) for name in group}
        size = base[first]
        for wish in (Wish(2 * size, 2 * size), Wish(size // 2, 2, size // 2)):
            if self.solve(wishes | {first: Wish.exactly(size), second: wish}):
                return None
        return self.broken_at({**base, second: 2 * size})

    def broken_at(self, sizes: Sizes) -> Relation | None:
        """A condition that these sizes do not meet."""
        return next((it for it in self.conditions.relations if not it.holds(sizes)), None)

    def _alone(self, name: str) -> Conditions:
        return Conditions((it for it in self.conditions.relations if it.symbols == {name}), [name])

    def _choose_round(self, index: int) -> dict[str, int] | None:
        """Tries for each dim to be on the wanted side of the sample, then only to be off it."""
        wishes = dict(self._round(index))
        for name, size in self.sample.items():
            group = self.conditions.groups[name]
            wanted = wishes[name].size
            if name not in group[:_MAX_SPARE_DIMS] or wanted == size:
                continue
            below, above = Wish(wanted, 1, size - 1), Wish(wanted, size + 1, 4 * size + 64)
            for sided in (below, above) if wanted < size else (above, below):
                if self.solve({it: wishes[it] for it in group} | {name: sided}) is not None:
                    wishes[name] = sided
                    break
        return self.choose(wishes)

    def _round(self, index: int) -> Iterator[tuple[str, Wish]]:
        turns = itertools.cycle(range(3))
        factors = _THRIFTY_FACTORS if self.is_thrifty else _FACTORS
        for name in self.names:
            known = self.sample.get(name)
            if name in self.row_dims[:1] and (known or 1) <= 8:
                size = self._rows(known)[index]
            elif known is not None:
                size = round(known * factors[index][next(turns)])
                size = size if size > 1 and size != known else known + 2 + index
            else:
                size = (_SIDES if name in self._sides else _LENGTHS)[index][next(turns)]
            yield name, Wish(size, avoid=None if size == known else known)

    def _rows(self, known: int | None) -> list[int]:
        """The batch of each round. It may stay 1 where other dims leave the sample."""
        batches = (*(_THRIFTY_BATCHES if self.is_thrifty else _BATCHES), 4)
        return [n for n in batches if n != known or (n == 1 and len(self.sample) > 1)]

    @functools.cached_property
    def _sides(self) -> set[str]:
        """The dims that look like the sides of an image, which strides soon shrink."""
        images = (
            shape
            for shape in self.shapes.values()
            if len(shape) == 4 and sum(not isinstance(dim, int) for dim in shape[1:]) > 1
        )
        names = filter(None, (dims.symbol_name(dim) for shape in images for dim in shape))
        return {name for name in names if not re.search("seq|past|dim", name)}


def _takes_the_rows(first: Dim) -> bool:
    return isinstance(first, int) or is_batch_name(str(first))


def _is_upper_bound(relation: Relation) -> bool:
    return relation.relation == "<=" and isinstance(relation.right, int)


def _around(size: int, wish: Wish) -> Wish:
    reach = max(size // 3, 4)
    low = max(wish.low, size - reach, min(size, 2))
    return Wish(size, low, min(wish.high, size + reach), wish.avoid)
