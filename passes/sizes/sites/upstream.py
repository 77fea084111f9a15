"""Candidates that any literal may have: a dim that it was copied or computed from, or itself."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import upstream_values
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.engine.decisions import Candidate, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.thresholds import LARGEST_DENOMINATOR, SMALLEST_TELLING_SIZE

Kinship = Callable[[Dim, int, int], bool]
"""Whether a dim, on some axis of a value of some rank, can be the one that was copied."""

MAX_UPSTREAM_VALUES = 5000
_STEPS_PER_VALUE = 0.1
LAST_RESORT = 10**6
"""A rank after that of every upstream dim."""
_EXACT_PARTS = (8, 10, 16)
_PLAIN_PARTS, _FINER_PARTS = (2, 3, 4, 10), (8, 20, 100)


def upstream_dims(walk: Walk, node: ir.Node) -> Iterator[tuple[Dim, int, int]]:
    """Each upstream dim that is an expression of the input dims, with its axis and rank."""
    nearby = itertools.islice(upstream_values(node), MAX_UPSTREAM_VALUES)
    for shape in walk.shapes(itertools.chain(nearby, walk.model.graph.inputs)):
        walk.state.steps += _STEPS_PER_VALUE
        for axis, dim in enumerate(shape):
            if not isinstance(dim, int) and walk.is_resolved(dim):
                yield dim, axis, len(shape)


def follow_upstream(
    walk: Walk, node: ir.Node, literal: int, is_akin: Kinship = lambda *_: True
) -> list[Candidate[Dim]]:
    """The frozen dims that were `literal` at the sample and that `is_akin` accepts, nearest first.

    Dims that differ only in how they round count as one. Where two are left, each is a sign.
    """
    found: list[Candidate[Dim]] = []
    for distance, (dim, axis, rank) in enumerate(upstream_dims(walk, node)):
        is_match = walk.is_frozen(dim) and walk.sample.at(dim) == literal
        is_new = is_match and not any(walk.sample.agree(dim, it.value) for it in found)
        if is_new and is_akin(dim, axis, rank):
            found.append(Candidate(dim, rules.FOLLOW_UPSTREAM, rank=distance))
    return signed(found) if len(found) > 1 else found


def derived_from(walk: Walk, dim: Dim, literal: int) -> list[Candidate[Dim]]:
    """The plain ways to compute the literal from a frozen dim. None is taken without a reason."""
    size = walk.sample.at(dim)
    if not walk.is_frozen(dim) or size in (0, literal):
        return []
    ratio = Fraction(literal, size)
    found = [(dim * ratio.numerator, rules.WHOLE_FACTOR)]
    if ratio.denominator > 1:
        shares = dict.fromkeys([ratio, *_neighbours(ratio, size)])
        scaled = [(dim * it.numerator, it.denominator) for it in shares]
        rounded = (
            pair
            for whole, count in scaled
            for pair in (
                (whole // count, rules.FRACTION),
                (dims.ceildiv(whole, count), rules.FRACTION_UP),
            )
        )
        found = [(value, rule) for value, rule in rounded if walk.sample.at(value) == literal]
    found.append((dim + (literal - size), rules.OFFSET))
    return [Candidate(value, rule, Standing.UNSEEN, LAST_RESORT - 1) for value, rule in found]


def _neighbours(ratio: Fraction, size: int) -> Iterator[Fraction]:
    """Shares that people write, and that may round to the same. An odd one has finer ones."""
    is_simple = ratio.denominator <= LARGEST_DENOMINATOR
    for parts in _PLAIN_PARTS if is_simple else (*_PLAIN_PARTS, *_FINER_PARTS):
        for count in (math.floor(ratio * parts), math.ceil(ratio * parts)):
            if count and abs(Fraction(count, parts) - ratio) * size < 1:
                yield Fraction(count, parts)


def derived_upstream(walk: Walk, node: ir.Node, literal: int) -> list[Candidate[Dim]]:
    """The same for a count that has no dim of its own: only where the numbers are telling.

    A count next to an upstream dim, such as `n - 1`, is a sign.
    """
    found: list[Candidate[Dim]] = []
    for dim in dict.fromkeys(dim for dim, _, _ in upstream_dims(walk, node)):
        size = walk.sample.at(dim)
        for candidate in derived_from(walk, dim, literal) if size >= SMALLEST_TELLING_SIZE else ():
            if candidate.rule is not rules.OFFSET and is_simple_ratio(literal, size):
                found.append(candidate)
            elif candidate.rule is rules.OFFSET and abs(literal - size) == 1:
                found += signed([candidate])
    return found


def is_simple_ratio(literal: int, size: int) -> bool:
    """Whether the literal is a whole multiple or a simple fraction of the size."""
    return Fraction(literal, size).denominator <= LARGEST_DENOMINATOR


def stay(literal: int, standing: Standing = Standing.POSSIBLE) -> Candidate[Dim]:
    """The candidate that the literal is meant."""
    return Candidate(literal, rules.LITERAL_STAYS, standing, LAST_RESORT)


def margin(literal: int) -> Candidate[Dim]:
    """The same for a literal that something other than a dim accounts for."""
    return replace(stay(literal), refuted=(rules.FROM_A_DIM,))


def is_margin(literal: int, size: int) -> bool:
    """Whether it is a few steps, and too few to be a simple share of the axis."""
    count = abs(literal)
    is_few = count < SMALLEST_TELLING_SIZE and count * LARGEST_DENOMINATOR < size
    return is_few and not is_exact_share(count, size)


def is_exact_share(count: int, size: int) -> bool:
    """Whether it is an eighth, a tenth or a sixteenth. 1 and 2 are so by chance too often."""
    return count > 2 and size in (count * parts for parts in _EXACT_PARTS)


def out_of_reach(literal: int) -> Candidate[Dim]:
    """The only candidate for a literal that no restored dim can have given."""
    return Candidate(literal, rules.OUT_OF_REACH, rank=LAST_RESORT)


def or_stay(candidates: list[Candidate[Dim]], literal: int) -> list[Candidate[Dim]]:
    """The candidates and the literal itself, which is a sign too against a mere derivation."""
    is_derived = any(
        it.standing is Standing.SIGNED and it.rule is not rules.FOLLOW_UPSTREAM for it in candidates
    )
    return [*candidates, stay(literal, Standing.SIGNED if is_derived else Standing.POSSIBLE)]


def stay_first(literal: int, rivals: Sequence[Candidate[Dim]]) -> list[Candidate[Dim]]:
    """The literal as the likeliest reading, and then these."""
    return [replace(stay(literal), rank=-1), *rivals]


def signed(candidates: list[Candidate[Dim]]) -> list[Candidate[Dim]]:
    """The candidates, as ones of which the file shows a sign."""
    return [replace(candidate, standing=Standing.SIGNED) for candidate in candidates]


def same_origin(first: Dim, second: Dim) -> bool:
    """Whether two dims are computed from the same input dims."""
    return dims.symbols_of(first) == dims.symbols_of(second)


def is_batch(walk: Walk, dim: Dim) -> bool:
    """Whether each input dim in it that was 1 is a batch."""
    names = (name for name in dims.symbols_of(dim) if walk.problem.sample.get(name) == 1)
    return all(dims.symbol(name) in walk.batch_dims for name in names)


def require_order(walk: Walk, node: ir.Node, *positions: Dim) -> None:
    """Limits a cut or a pad to another input's length to the sizes at which it cuts, or pads.

    Past them, one source trims or pads the other input instead, and another fails.
    """
    for first, second in itertools.pairwise(map(walk.equations.resolve, positions)):
        gap = second - first
        is_known = walk.is_resolved(gap) and walk.sample.covers(gap)
        is_of_two = len(dims.symbols_of(gap)) > 1 and not walk.sample.is_related(gap)
        if is_known and is_of_two and dims.bounds(gap)[0] == -math.inf:
            walk.plan.guard(Limit(first, "<=", second, node.name))
