"""Merges the limits that many nodes state into the few that a person would say."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim

MAX_PERIOD = 8192
"""Conditions on remainders that repeat more slowly than this are left as they are."""
_NEIGHBOURHOOD = 256
_LARGEST_SIZE = 2**31


def merge_limits(limits: Iterable[Limit], sample: Mapping[str, int]) -> list[Limit]:
    """The limits in their plainest form, without those that the others imply."""
    limits = list(map(_dim_first, limits))
    lasting = _merged([it for it in limits if not it.lifted_by], sample)
    merged = _merged(limits, sample)
    is_lasting = {replace(it, node=None) for it in lasting}.__contains__
    return [
        replace(it, lifted_by=None if is_lasting(replace(it, node=None)) else _flags(it, limits))
        for it in merged
    ]


def _dim_first(limit: Limit) -> Limit:
    is_turned = limit.relation == "<=" and isinstance(limit.left, int)
    return replace(limit, left=limit.right, relation=">=", right=limit.left) if is_turned else limit


def _flags(merged: Limit, limits: Sequence[Limit]) -> str | None:
    """The flags of all limits that may have gone into this one."""
    is_bound = _is_bound(merged)
    parts = (it for it in limits if it.symbols & merged.symbols and _is_bound(it) == is_bound)
    return " ".join(dict.fromkeys(it.lifted_by for it in parts if it.lifted_by)) or None


def _is_bound(limit: Limit) -> bool:
    return limit.relation != "==" and dims.bounds(limit.left)[1] == math.inf


def _merged(limits: Sequence[Limit], sample: Mapping[str, int]) -> list[Limit]:
    stated = (_plain(limit) for limit in limits if dims.symbols_of(limit.left - limit.right))
    distinct = list({replace(limit, node=None): limit for limit in reversed([*stated])}.values())
    bounds = sorted((it for it in distinct if it.relation == "<="), key=_tightness, reverse=True)
    kept = sorted({limit.left: limit for limit in bounds}.values(), key=str)
    floors = sorted((it for it in distinct if it.relation == ">="), key=_tightness)
    floors = [it for it in floors if not dims.is_at_most(it.right, it.left)]
    kept += sorted({limit.left: limit for limit in floors}.values(), key=str)
    by_dims: dict[frozenset[str], list[Limit]] = defaultdict(list)
    for limit in sorted(distinct, key=lambda limit: (len(str(limit)), str(limit))):
        if limit.relation == "==":
            by_dims[limit.symbols].append(limit)
    equalities: list[Limit] = []
    for names in sorted(by_dims, key=lambda names: (len(names), sorted(names))):
        merged = _as_remainders(by_dims[names]) if len(names) == 1 else None
        for limit in by_dims[names] if merged is None else merged:
            if not _is_implied(limit, equalities, sample):
                equalities.append(limit)
    return [*kept, *equalities]


def _tightness(limit: Limit) -> int:
    return limit.right if isinstance(limit.right, int) else 0


def _plain(limit: Limit) -> Limit:
    """`seq + 2 <= 514` is `seq <= 512`, and `(time + 1)//2 <= 8` is `time <= 16`."""
    if limit.relation == ">=" and isinstance(limit.right, int):
        below = _plain(replace(limit, relation="<=", right=limit.right - 1))
        return replace(below, relation=">=", right=below.right + 1)
    if limit.relation != "<=" or not isinstance(limit.right, int) or is_periodic(limit.left):
        return limit
    offset = next((c for monomial, c in dims.terms_of(limit.left) if not monomial), 0)
    left, right = limit.left - offset, limit.right - offset
    atom = None if isinstance(left, int) else left.atom
    if atom is not None and atom.kind == "floordiv" and isinstance(divisor := atom.args[1], int):
        return _plain(replace(limit, left=atom.args[0], right=(right + 1) * divisor - 1))
    if atom is not None and atom.kind == "min":
        lower = [it for it in atom.args if not isinstance(it, int) or it <= right]
        if len(lower) == 1 and not isinstance(lower[0], int):
            return _plain(replace(limit, left=lower[0], right=right))
    if len(limit.symbols) == 1 and _only_grows(left):
        (name,) = limit.symbols
        sizes = range(1, _LARGEST_SIZE)
        most = bisect.bisect_right(sizes, right, key=lambda n: dims.evaluate(left, {name: n}))
        if 0 < most < len(sizes):
            left, right = dims.symbol(name), most
    return replace(limit, left=left, right=right)


def _only_grows(dim: Dim) -> bool:
    """Whether it is a sum of sizes and their strided parts, each with a positive factor."""
    return bool(period_of(dim)) and all(
        factor > 0 and (atom.kind == "symbol" or _only_grows(atom.args[0]))
        for monomial, factor in dims.terms_of(dim)
        for atom in monomial
    )


def _as_remainders(limits: Sequence[Limit]) -> list[Limit] | None:
    """Equalities in one dim as one condition on its remainder, if they come to that."""
    (name,), differences = limits[0].symbols, [limit.left - limit.right for limit in limits]
    period = math.lcm(*map(period_of, differences))
    if not 0 < period <= MAX_PERIOD or not all(map(is_periodic, differences)):
        return None
    served = [all(limit.holds({name: size}) for limit in limits) for size in range(period)]
    period = next(p for p in range(1, period + 1) if served == served[:p] * (len(served) // p))
    served = served[:period]
    starts = [size for size in range(period) if served[size] and not served[size - 1]]
    if len(starts) != 1:
        return [] if all(served) else None
    size, node = dims.symbol(name), limits[0].node
    if sum(served) == 1:
        return [Limit(size % period, "==", starts[0], node)]
    return [Limit((size - starts[0]) % period, "<=", sum(served) - 1, node)]


def is_periodic(dim: Dim) -> bool:
    """Whether the dim depends on the remainder of one size alone, as `n - 8*(n//8)` does."""
    names, period = dims.symbols_of(dim), period_of(dim)
    ends = (dims.evaluate(dim, dict.fromkeys(names, size)) for size in (0, period))
    return len(names) == 1 and period > 0 and len(set(ends)) == 1


def period_of(dim: Dim) -> int:
    """A step after which a sum of floor divisions has grown by the same amount; else 0."""
    period = 1
    for monomial, _ in dims.terms_of(dim):
        if len(monomial) > 1:
            return 0
        for atom in (atom for atom in monomial if atom.kind != "symbol"):
            if atom.kind != "floordiv" or not isinstance(atom.args[1], int):
                return 0
            period = math.lcm(period, period_of(atom.args[0]) * atom.args[1])
    return period


def _is_implied(limit: Limit, others: list[Limit], sample: Mapping[str, int]) -> bool:
    """Judged near the sample, one dim at a time: conditions on remainders repeat."""
    names = limit.symbols
    related = [other for other in others if other.symbols <= names]
    if not related or not names <= sample.keys():
        return False
    nearby = (
        {**sample, name: sample[name] + step} for name in names for step in range(_NEIGHBOURHOOD)
    )
    return all(limit.holds(sizes) for sizes in nearby if all(it.holds(sizes) for it in related))
