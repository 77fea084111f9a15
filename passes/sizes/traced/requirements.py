"""The sizes at which a graph fails by itself, as a traced Swin does off a multiple of 224."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.passes.sizes.engine.limits import is_periodic, merge_limits, period_of
from onnx_mend.passes.sizes.evidence.export_sizes import live_constraints
from onnx_mend.passes.sizes.evidence.pins import ROUND_SIZE, solutions, with_sizes


class _Aligned(ShapeAnalysis):
    """Takes maps that differ by a remainder to be equal, which keeps the dims after them plain."""

    def require_broadcast(self, first: Dim, second: Dim, node: ir.Node) -> Dim:
        if _differ_by_a_remainder(first, second):
            return self.require_equal(first, second, node)
        return super().require_broadcast(first, second, node)


def _differ_by_a_remainder(first: Dim, second: Dim) -> bool:
    return not isinstance(first, int) and is_periodic(first - second)


def required_limits(analysis: ShapeAnalysis) -> list[Limit]:
    """The ends of the tables that the graph cuts to length, and the sizes that its sums need."""
    broadcasts = (it for it in analysis.constraints if it.kind == "broadcast")
    if any(_differ_by_a_remainder(it.left, it.right) for it in broadcasts):
        analysis = _Aligned(analysis.model, analysis.rules).run()
    distinct = {
        (it.left, it.right): it for it in live_constraints(analysis, analysis.constraints)[::-1]
    }
    known = (it for it in distinct.values() if all(map(analysis.is_resolved, (it.left, it.right))))
    found = [limit for it in known for limit in (*_caps(it), *_remainders(it), *_only_size(it))]
    return merge_limits(found[::-1], dict.fromkeys(analysis.input_symbols, ROUND_SIZE))


def _caps(need: Constraint) -> Iterator[Limit]:
    """`table[-n:]` has the plain form of a cap only once `n` is known not to be 0."""
    positive = {name: dims.symbol(name) + 1 for name in dims.symbols_of(need.left, need.right)}
    for pair in itertools.permutations(_in_lowest_terms(need.left, need.right)):
        cap = dims.cap_of(*(dims.substitute(it, positive) for it in pair)) or 0
        if cap > 1:  # one row broadcasts
            yield Limit(pair[1], "<=", cap, need.node.name)


def _in_lowest_terms(*sides: Dim) -> list[Dim]:
    """A Reshape compares counts of elements, which have its other dims as common factors."""
    terms = [term for side in sides for term in dims.terms_of(side)] or [((), 1)]
    shared = functools.reduce(operator.and_, (Counter(atoms) for atoms, _ in terms))
    common = dims.from_terms([(tuple(shared.elements()), math.gcd(*(it for _, it in terms)))])
    return [dims.divide_exactly(side, common) or 0 for side in sides]


def _remainders(need: Constraint) -> Iterator[Limit]:
    """A count of elements is taken apart, with the other dims at a size that leaves none over."""
    names = dims.symbols_of(need.left, need.right)
    for name in sorted(names):
        others = dict.fromkeys(names - {name}, ROUND_SIZE)
        left, right = (with_sizes(it, others) for it in (need.left, need.right))
        limit = Limit(left, "==", right, need.node.name)
        if is_periodic(left - right) and (not others or limit.holds({name: ROUND_SIZE})):
            yield limit


def _only_size(need: Constraint) -> Iterator[Limit]:
    """`h == 2*h - 48` holds a dim at one size, although it has the dim on both sides."""
    names, difference = dims.symbols_of(need.left), need.left - need.right
    is_linear = dims.symbols_of(difference) == names and period_of(difference) == 1
    if need.kind == "equal" and is_linear and len(names) == 1:
        (name,) = names
        sizes = solutions(difference, name)
        yield from (Limit(dims.symbol(name), "==", it, need.node.name) for it in sizes)
