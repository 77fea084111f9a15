"""Holds the names of the inputs' dims against what the graph does with those dims."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import computed_values
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.axes_apart import AxesApart
from onnx_mend.ir_utils.shapes.doubts import never_equal
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.inputs.interface import Axis
from onnx_mend.passes.sizes.evidence.pins import is_held_by_weight


def wrongly_shared(model: ir.Model, context: PassContext) -> list[Axis]:
    """The axes whose shared name the graph contradicts. Left so, they would pass for a fault."""
    named = context.analysis(model)
    if not AxesApart(model).twins or not any(_contradictions(named)):
        return []
    apart = context.sound_analysis(model)
    if not isinstance(apart, AxesApart):
        return []
    wrong: set[str] = set()
    for it in apart.constraints:
        sides = it.left, it.right
        if never_equal(*map(apart.by_names, sides)) and not never_equal(*sides):
            wrong |= apart.twins_in(*sides)
    for dim in _named_outputs(apart):
        if isinstance(apart.by_names(dim), int):
            wrong |= apart.twins_in(dim)
    # A weight fixes the second axis of `[N, N]`, and says nothing of the first.
    fixed = set(_fixed_by_weights(apart))
    for twin, name in apart.twins.items():
        is_one_input = apart.input_symbols[twin][0] is apart.input_symbols[name][0]
        if is_one_input and (twin in fixed) != (name in fixed) and twin in apart.unrelated:
            wrong.add(twin)
    return [apart.input_symbols[twin] for twin in apart.twins if twin in wrong]


def _contradictions(named: ShapeAnalysis) -> Iterator[bool]:
    """A cheap sign, so that most models are spared the second analysis here."""
    yield from (never_equal(*sides) for sides in {(it.left, it.right) for it in named.constraints})
    yield from (isinstance(dim, int) for dim in _named_outputs(named))
    yield from map(bool, _fixed_by_weights(named))


def _named_outputs(analysis: ShapeAnalysis) -> Iterator[Dim]:
    """The dims that the outputs declare by an input's name."""
    for value in analysis.model.graph.outputs:
        for dim, claim in zip(analysis.fact(value).shape or (), value.shape or ()):
            if not isinstance(claim, int) and claim.value in analysis.input_symbols:
                yield dim


def _fixed_by_weights(analysis: ShapeAnalysis) -> Iterator[str]:
    for it in analysis.constraints:
        for dim, size in ((it.left, it.right), (it.right, it.left)):
            name = dims.symbol_name(dim)
            if name and isinstance(size, int) and is_held_by_weight(it, size, analysis):
                yield name


def cancelling_names(analysis: ShapeAnalysis) -> dict[str, str]:
    """Dims of different inputs that the file takes to be equal, each with the earlier one.

    tf2onnx gives each input's batch a name of its own. `b.reshape(len(a), -1)` then has the width
    `6*unk__2//unk__1`, and the 6 that the file expects there is no baked size.
    """
    found: dict[str, str] = {}
    if len({value for value, _ in analysis.input_symbols.values()}) < 2:
        return found
    places = {name: place for place, name in enumerate(analysis.input_symbols)}
    for left, right in dict.fromkeys(_expectations(analysis)):
        if analysis.is_resolved(left - right) and _divides_by_a_dim(left - right):
            pairs = _counterparts(
                sorted(dims.symbols_of(left, right), key=places.__getitem__), analysis
            )
            if _holds_only_if_equal(left - right, pairs):
                found = pairs | found
    for name in sorted(found, key=places.__getitem__):
        found[name] = found.get(found[name], found[name])
    return found


def _expectations(analysis: ShapeAnalysis) -> Iterator[tuple[Dim, Dim]]:
    """Each dim that a node or an annotation expects to be one of fewer input dims."""
    for it in analysis.constraints:
        if dims.symbols_of(it.left) != dims.symbols_of(it.right):
            yield it.left, it.right
    for value in computed_values(analysis.model.graph):
        for dim, claim in zip(analysis.fact(value).shape or (), value.shape or ()):
            if isinstance(claim, int) and not isinstance(dim, int):
                yield dim, claim


def _divides_by_a_dim(dim: Dim) -> bool:
    return any(
        (atom.kind == "floordiv" and not isinstance(atom.args[1], int))
        or any(map(_divides_by_a_dim, atom.args))
        for monomial, _ in dims.terms_of(dim)
        for atom in monomial
    )


def _counterparts(names: list[str], analysis: ShapeAnalysis) -> dict[str, str]:
    """Pairs the dims of different inputs: two with each other, and more by their axes."""
    firsts: dict[int, str] = {}
    pairs = {}
    for name in names:
        value, axis = analysis.input_symbols[name]
        first = firsts.setdefault(axis if len(names) > 2 else 0, name)
        if analysis.input_symbols[first][0] is not value:
            pairs[name] = first
    return pairs


def _holds_only_if_equal(difference: Dim, pairs: dict[str, str]) -> bool:
    """Query heads that are a multiple of the key heads cancel too, and need not be equal."""
    same = {a: dims.symbol(b) for a, b in pairs.items()}
    doubled = [
        it for a, b in pairs.items() for it in (same | {a: 2 * same[a]}, same | {b: 2 * same[a]})
    ]
    return _is_zero(difference, same) and not any(_is_zero(difference, it) for it in doubled)


def _is_zero(difference: Dim, values: Mapping[str, Dim]) -> bool:
    try:
        return dims.substitute(difference, values) == 0
    except ZeroDivisionError:
        return False
