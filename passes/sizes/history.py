"""Works out, from the graph and its annotations, at which sizes a dynamic model was exported."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.passes.sizes.operators import ELEMENTWISE
from onnx_mend.passes.sizes.sample import Sample
from onnx_mend.passes.sizes.testimony import claimed_dims, computed_values

_SIZES = range(1, 2**24)
_MAY_BAKE = ELEMENTWISE | {"Concat", "Expand", "Reshape", "Split"}

Evidence = tuple[Dim, int]
"""A dim, and the size that it had at export."""


@dataclass
class History:
    """What the file tells of its declared dims."""

    sample: dict[str, int]
    relabelled: set[str] = field(default_factory=set)
    """Dims that were static at export, and were renamed by hand."""
    fixed: dict[str, tuple[int, ir.Node]] = field(default_factory=dict)
    """Dims for which a weight allows one size."""
    unexplained: list[Constraint] = field(default_factory=list)
    """Requirements that pin dims to sizes which cannot be worked out."""


def read_history(analysis: ShapeAnalysis, live: set[ir.Node], told: Mapping[str, int]) -> History:
    """`told` holds the export-time sizes that are known already."""
    history = History(dict(told))
    pins = [c for c in analysis.constraints if c.node in live and _pins(c, analysis)]
    for pin in pins:
        for dim, size in ((pin.left, pin.right), (pin.right, pin.left)):
            name = dims.symbol_name(dim)
            is_weight = pin.node.op_type not in _MAY_BAKE
            if name and name not in told and isinstance(size, int) and is_weight:
                history.fixed[name] = (size, pin.node)
    fixed = {name: size for name, (size, _) in history.fixed.items()}
    pins = [pin for pin in pins if dims.substitute(pin.left - pin.right, fixed) != 0]
    stale, at_outputs = _testimony(analysis)
    literal_targets = [pin for pin in pins if _has_literal_target(pin.node, analysis)]
    evidence = [
        *stale,
        *((_without_common_factors(pin), 0) for pin in pins),
        *(found for pin in literal_targets for found in _leading_dims(pin.node, analysis)),
        *at_outputs,
    ]
    _solve(
        [(dims.substitute(dim, fixed), size) for dim, size in evidence], history.sample, analysis
    )
    was_static = dims.symbols_of(*(dim for dim, _ in stale), *(p.left for p in literal_targets))
    history.relabelled = set(was_static & history.sample.keys())
    known = {**history.sample, **fixed}
    history.unexplained = [
        pin
        for pin in pins
        if dims.substitute(_without_common_factors(pin), known) != 0
        if not dims.symbols_of(_without_common_factors(pin)) <= known.keys()
    ]
    return history


def _pins(constraint: Constraint, analysis: ShapeAnalysis) -> bool:
    """Whether the requirement ties an input dim to a number, and not to other dims or a range."""
    left, right = constraint.left, constraint.right
    first, second = dims.symbols_of(left), dims.symbols_of(right)
    if not (first < second or second < first) or not analysis.is_resolved(left - right):
        return False
    if any(atom.kind in ("min", "broadcast") for m, _ in dims.terms_of(left - right) for atom in m):
        return False
    # A dim that is never 2 or more broadcasts, and `total == past + total` only says `past == 0`.
    only_one_side = first ^ second
    far = Sample({})
    is_additive = far.agree(
        *(dims.substitute(d, dict.fromkeys(only_one_side, 0)) for d in (left, right))
    )
    return not is_additive and not far.agree(left, right)


def _without_common_factors(pin: Constraint) -> Dim:
    """`batch*seq - 10*batch` pins seq alone."""
    difference = pin.left - pin.right
    shared = dims.symbols_of(pin.left) & dims.symbols_of(pin.right)
    return dims.substitute(difference, dict.fromkeys(shared, 2**10 * 3**2 * 5 * 7))


def _testimony(analysis: ShapeAnalysis) -> tuple[list[Evidence], list[Evidence]]:
    """Static claims on dynamic dims: those that give a relabelling away, and those on outputs."""
    inner: dict[Evidence, None] = {}
    at_outputs: list[Evidence] = []
    declared_dynamic: set[Dim] = set()
    graph = analysis.model.graph
    for value in computed_values(graph):
        shape = None if value.shape is None else analysis.fact(value).shape
        if shape is None or value.shape is None or len(shape) != len(value.shape):
            continue
        if value.is_graph_output() and value.graph is graph:
            claims = claimed_dims(value, len(shape), analysis.input_symbols)
            at_outputs += filter(None, map(_disagreement, shape, claims))
            continue
        for dim, claim in zip(shape, value.shape):
            if isinstance(dim, int):
                continue
            if isinstance(claim, int) and claim > 0:
                inner[dim, claim] = None
            elif isinstance(claim, int) or claim.value is not None:
                declared_dynamic.add(dim)
    honest = dims.symbols_of(*declared_dynamic)
    stale = [found for found in inner if honest.isdisjoint(dims.symbols_of(found[0]))]
    return [found for found in stale if analysis.is_resolved(found[0])], at_outputs


def _disagreement(dim: Dim, claim: Dim | None) -> Evidence | None:
    if isinstance(claim, int) and not isinstance(dim, int):
        return dim, claim
    if isinstance(dim, int) and claim is not None and not isinstance(claim, int):
        return claim, dim
    return None


def _has_literal_target(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    target = analysis.fact(node.inputs[1]).ints if is_standard(node, "Reshape") else None
    return target is not None and 0 not in target


def _leading_dims(node: ir.Node, analysis: ShapeAnalysis) -> list[Evidence]:
    """`[batch, seq, 24]` to `[1, 20, 3, 8]` keeps its leading axes, if the rest then adds up."""
    source = analysis.fact(node.inputs[0]).shape or ()
    target = analysis.fact(node.inputs[1]).ints or ()
    pairs = [(dim, size) for dim, size in zip(source, target) if not isinstance(dim, int)]
    sizes = {dims.symbol_name(dim) or "": size for dim, size in pairs if size > 0}
    count, room = dims.substitute(dims.product(source), sizes), dims.product(target)
    fits = isinstance(count, int) and (count == room or (-1 in target and count % room == 0))
    return [(dims.symbol(name), size) for name, size in sizes.items() if fits and name]


def _solve(evidence: Iterable[Evidence], sample: dict[str, int], analysis: ShapeAnalysis) -> None:
    """Adds to `sample` each dim that the evidence narrows down, one after the other."""
    pending = list(dict.fromkeys(evidence))
    while True:
        ranges: dict[str, range] = {}
        for dim, size in pending:
            rest = dims.substitute(dim, sample)
            names = dims.symbols_of(rest)
            if len(names) == 1 and analysis.is_resolved(rest):
                (name,) = names
                own, so_far = _solutions(rest - size, name), ranges.get(name, _SIZES)
                both = range(max(own.start, so_far.start), min(own.stop, so_far.stop))
                ranges[name] = both or so_far  # the earlier evidence is the stronger
        found = {name: sizes for name, sizes in ranges.items() if sizes.stop < _SIZES.stop}
        if not found:
            return
        sample.update({name: _likeliest(sizes, name, analysis) for name, sizes in found.items()})


def _solutions(difference: Dim, name: str) -> range:
    def value(size: int) -> int:
        return dims.evaluate(difference, {name: size})

    try:
        if value(_SIZES[-1]) < value(_SIZES[0]):
            difference = -difference
        first, last = (
            search(_SIZES, 0, key=value) for search in (bisect.bisect_left, bisect.bisect)
        )
    except ZeroDivisionError:
        return range(0)
    return _SIZES[first:last]


def _likeliest(sizes: range, name: str, analysis: ShapeAnalysis) -> int:
    """Strides hide the last digits: prefer a size that a later map has, then the roundest."""
    source, axis = analysis.input_symbols[name]
    rank = len(source.shape or ())
    if len(sizes) > 1:
        for value in analysis.facts:
            shape = value.shape if value.producer() is not None else None
            claim = shape[axis] if shape is not None and len(shape) == rank else None
            if isinstance(claim, int) and claim in sizes:
                return claim
    return sizes[-sizes.start % len(sizes)]
