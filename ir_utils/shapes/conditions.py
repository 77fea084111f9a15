"""What the input dims must satisfy for a model to run."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims.relations import Relation
from onnx_mend.ir_utils.dims.search import Conditions, Wish
from onnx_mend.ir_utils.graph.nodes import attribute, optional_input, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.ir_utils.shapes.grouped_query import growing_caches

_FEW_DIMS = 4  # the search finds its way among this many
_LARGE_SIZES = (5040, 10007)  # one with many divisors, and one with none


def condition_tiers(
    analysis: ShapeAnalysis,
    names: Collection[str],
    limits: Iterable[Relation],
    sample: Mapping[str, int],
) -> list[list[Relation]]:
    """Sets of conditions on the named dims, from what good test sizes meet to the bare limits.

    The strictest may have no solution: a model can rely on a dim of 1, or on an empty tensor.
    """
    known = set(names)

    def usable(relations: Iterable[Relation]) -> list[Relation]:
        first: dict[object, Relation] = {}
        for it in relations:
            first.setdefault((it.left, it.relation, it.right), it)
        return [it for it in first.values() if it.symbols and it.symbols <= known]

    def reduced(relations: Iterable[Relation]) -> list[Relation]:
        return usable(map(_without_common_factors, usable(relations)))

    stated = reduced(limits)
    required = reduced(_relation(it, strict=False) for it in analysis.constraints)
    sized = {dim for fact in analysis.facts.values() for dim in fact.shape or () if dim != 0}
    positive = usable(Relation(1, "<=", dim) for dim in sorted(sized, key=repr))
    positive = [it for it in (*positive, *usable(_reflections(analysis))) if _holds_when_large(it)]
    wanted = reduced(_relation(it, strict=True) for it in analysis.constraints)
    wanted += [*reduced(growing_caches(analysis.model, analysis)), *positive]
    # What the export itself does not meet cannot be needed.
    wanted = [it for it in wanted if not it.symbols <= sample.keys() or it.holds(sample)]
    tiers = [wanted + required, positive + required, required]
    if len(names) > _FEW_DIMS:
        tiers[0] = reduced(_with_equal_dims_merged(tiers[0], names))
    return [*(usable(stated + tier) for tier in tiers), stated]


def strictest_met(tiers: Sequence[Sequence[Relation]], wishes: Mapping[str, Wish]) -> Conditions:
    """The first of the tiers that has a solution for the wished dims."""
    listed = (Conditions(tier, list(wishes)) for tier in tiers)
    found = next((it for it in listed if it.solve(wishes) is not None), None)
    return found or Conditions((), list(wishes))


def _reflections(analysis: ShapeAnalysis) -> Iterator[Relation]:
    """A Pad reflects an axis only once, so a centred STFT needs half a window of samples."""
    for node in standard_nodes(analysis.model.graph, ("Pad",)):
        if attribute(node, "mode") == "reflect" and optional_input(node, 3) is None:
            shape = analysis.fact(optional_input(node, 0)).shape or ()
            pads = attribute(node, "pads") or analysis.fact(optional_input(node, 1)).dims or ()
            for amount, length in zip(pads, shape * 2):
                if amount != 0:
                    yield Relation(amount + 1, "<=", length, node.name)


def _with_equal_dims_merged(relations: Iterable[Relation], names: Iterable[str]) -> list[Relation]:
    """The same conditions, with each dim that must equal an earlier one written as that one.

    Where every input names its batch anew, a search would have to guess each of them.
    """
    places = {name: place for place, name in enumerate(names)}
    earlier: dict[str, str] = {}

    def first_of(name: str) -> str:
        while name in earlier:
            name = earlier[name]
        return name

    def merged(it: Relation) -> Relation:
        with contextlib.suppress(ZeroDivisionError):
            return it.substitute({name: dims.symbol(first_of(name)) for name in it.symbols})
        return it

    equalities, others = [], []
    for relation in map(merged, relations):
        sides = {dims.symbol_name(relation.left), dims.symbol_name(relation.right)}
        if relation.relation == "==" and len(sides) == 2 and None not in sides:
            first, second = sorted(relation.symbols, key=places.__getitem__)
            earlier[second] = first
            equalities.append(relation)
        else:
            others.append(relation)
    return equalities + [it for it in map(merged, others) if it.left != it.right]


def _relation(constraint: Constraint, strict: bool) -> Relation:
    """A dim of 1 broadcasts with anything, and so tests nothing: `strict` asks for equal dims."""
    left, right = constraint.left, constraint.right
    is_loose = not strict or any(dims.is_at_most(side, 1) for side in (left, right))
    broadcasts = constraint.kind == "broadcast" and is_loose
    return Relation(left, "~" if broadcasts else "==", right, constraint.node.name)


def _without_common_factors(relation: Relation) -> Relation:
    """An equation without the dims that multiply both sides: they only widen a search."""
    left, right = relation.left, relation.right
    for name in sorted(relation.symbols) if relation.relation == "==" else ():
        first, second = (dims.divide_exactly(it, dims.symbol(name)) for it in (left, right))
        if first is not None and second is not None:
            left, right = first, second
    return dataclasses.replace(relation, left=left, right=right)


def _holds_when_large(relation: Relation) -> bool:
    """Tells a dim that shrinks to nothing with its input from one that is empty by design."""
    return all(relation.holds(dict.fromkeys(relation.symbols, size)) for size in _LARGE_SIZES)
