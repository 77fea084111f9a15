"""What the input dims must satisfy for a model to run."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.verification.results import Sizes

_LARGE_SIZES = (5040, 10007)  # one with many divisors, and one with none


@dataclass(frozen=True)
class Condition:
    """A relation between two dims. `~` means that they broadcast."""

    left: Dim
    relation: Literal["<=", "==", "~"]
    right: Dim
    node: str | None = field(default=None, compare=False)

    @functools.cached_property
    def symbols(self) -> frozenset[str]:
        """The input dims that it depends on."""
        return dims.symbols_of(*self._sides)

    @functools.cached_property
    def divisors(self) -> frozenset[int]:
        """The numbers that an equation divides by."""
        sides = self._sides if self.relation != "<=" else ()
        atoms = (atom for side in sides for term, _ in dims.terms_of(side) for atom in term)
        found = (atom.args[1] for atom in atoms if atom.kind == "floordiv")
        return frozenset(divisor for divisor in found if isinstance(divisor, int))

    def holds(self, sizes: Sizes) -> bool:
        """Whether it is met at these sizes."""
        try:
            left, right = (dims.evaluate(side, sizes) for side in self._sides)
        except ZeroDivisionError:
            return False
        if self.relation == "<=":
            return left <= right
        return left == right or (self.relation == "~" and 1 in (left, right))

    @functools.cached_property
    def _sides(self) -> tuple[Dim, Dim]:
        """An equation without the dims that multiply both sides: they only widen a search."""
        left, right = self.left, self.right
        for name in sorted(dims.symbols_of(left, right)) if self.relation == "==" else ():
            first, second = (dims.divide_exactly(it, dims.symbol(name)) for it in (left, right))
            if first is not None and second is not None:
                left, right = first, second
        return left, right

    def __str__(self) -> str:
        relation = "to broadcast with" if self.relation == "~" else self.relation
        return f"{self.left!r} {relation} {self.right!r}"


def condition_tiers(
    analysis: ShapeAnalysis, names: Collection[str], limits: Iterable[Limit], sample: Sizes
) -> list[list[Condition]]:
    """Sets of conditions on the named dims, from what good test sizes meet to the bare limits.

    The strictest may have no solution: a model can rely on a dim of 1, or on an empty tensor.
    """

    def usable(conditions: Iterable[Condition]) -> list[Condition]:
        return [it for it in dict.fromkeys(conditions) if it.symbols and it.symbols <= set(names)]

    stated = usable(map(_stated, limits))
    required = usable(_condition(it, strict=False) for it in analysis.constraints)
    sized = {dim for fact in analysis.facts.values() for dim in fact.shape or () if dim != 0}
    positive = usable(Condition(1, "<=", dim) for dim in sorted(sized, key=repr))
    positive = [it for it in positive if _holds_when_large(it)]
    wanted = usable(_condition(it, strict=True) for it in analysis.constraints)
    wanted += [*usable(map(_stated, growing_caches(analysis))), *positive]
    # What the export itself does not meet cannot be needed.
    wanted = [it for it in wanted if not it.symbols <= sample.keys() or it.holds(sample)]
    tiers = (wanted + required, positive + required, required)
    return [*(usable(stated + tier) for tier in tiers), stated]


def _stated(limit: Limit) -> Condition:
    return Condition(limit.left, limit.relation, limit.right, limit.node)


def _condition(constraint: Constraint, strict: bool) -> Condition:
    """A dim of 1 broadcasts with anything, and so tests nothing: `strict` asks for equal dims."""
    sides = (constraint.left, constraint.right)
    loose = not strict or any(dims.is_at_most(side, 1) for side in sides)
    relation: Literal["==", "~"] = "~" if constraint.kind == "broadcast" and loose else "=="
    return Condition(constraint.left, relation, constraint.right, constraint.node.name)


def growing_caches(analysis: ShapeAnalysis) -> Iterator[Limit]:
    """`total == past + seq`. The operator runs on less, but then ignores part of its cache."""
    for node in analysis.model.graph:
        if node.op_type == "GroupQueryAttention" and len(node.inputs) > 6:
            query, past, total = (analysis.fact(node.inputs[index]) for index in (0, 3, 6))
            if query.rank == 3 and past.rank == 4 and query.shape and past.shape and total.dims:
                grown = past.shape[2] + query.shape[1]
                if total.dims[0] != past.shape[2]:  # else the cache is one shared buffer
                    yield Limit(total.dims[0], "==", grown, node.name)


def _holds_when_large(condition: Condition) -> bool:
    """Tells a dim that shrinks to nothing with its input from one that is empty by design."""
    return all(condition.holds(dict.fromkeys(condition.symbols, size)) for size in _LARGE_SIZES)
