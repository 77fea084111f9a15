"""Works out, from the graph and its annotations, at which sizes a dynamic model was exported."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.passes.sizes.operators import data_axes
from onnx_mend.passes.sizes.sample import Sample
from onnx_mend.passes.sizes.testimony import claimed_dims, computed_values

BY_POSITION = "an export size is that of the axis in the same place of an output or a target"
NOT_ONE = "a declared dim that is broadcast against a size had that size, and was not 1"

_SIZES = range(1, 2**24)

Evidence = tuple[Dim, int]
"""A dim, and the size that it had at export."""


@dataclass
class History:
    """What the file tells of its declared dims."""

    sample: dict[str, int]
    relabelled: set[str] = field(default_factory=set)
    """Dims that were static at export, and were renamed by hand."""
    single_rows: set[str] = field(default_factory=set)
    """Dims that the graph holds at 1, and which are therefore as good as static."""
    rule: str | None = None
    """The assumption on which the sample rests, if the equations leave a choice."""
    fixed: dict[str, tuple[int, ir.Node]] = field(default_factory=dict)
    """Dims for which a weight allows one size."""
    unexplained: list[Constraint] = field(default_factory=list)
    """Requirements that pin dims to sizes which cannot be worked out."""


def read_history(
    analysis: ShapeAnalysis,
    constraints: Sequence[Constraint],
    told: Mapping[str, int],
    has_zero_sizes: bool,
) -> History:
    """`told` holds the export-time sizes that are known already."""
    history = History(dict(told))
    stale, static_outputs, named_outputs, honest = _testimony(analysis)
    was_static = dims.symbols_of(*(dim for dim, _ in stale))
    pins = [constraint for constraint in constraints if _pins(constraint, analysis)]
    for pin in pins:
        for dim, size in ((pin.left, pin.right), (pin.right, pin.left)):
            name = dims.symbol_name(dim)
            if name is None or name in told or name in was_static or not isinstance(size, int):
                continue
            if _is_fixed_by_weight(pin, size, analysis):
                history.fixed[name] = (size, pin.node)
    fixed = {name: size for name, (size, _) in history.fixed.items()}
    pins = [pin for pin in pins if _with_sizes(pin.left - pin.right, fixed) != 0]
    if has_zero_sizes:  # behind a zero size, the graph requires things that were never true
        pins, static_outputs, named_outputs = [], [], []
    evidence = [*stale, *((_without_common_factors(pin), 0) for pin in pins)]
    evidence += [*static_outputs, *named_outputs]
    evidence = [(_with_sizes(dim, fixed), size) for dim, size in evidence]
    _solve(evidence, history.sample, analysis)
    sure = dims.symbols_of(*(pin.left - pin.right for pin in pins if pin.kind == "equal"))
    claimed = dims.symbols_of(*(dim for dim, _ in (*stale, *static_outputs, *named_outputs)))
    if history.sample.keys() - told.keys() - sure - claimed:
        history.rule = NOT_ONE
    # A product such as `batch*seq == 20` does not tell its factors, and a static shape may.
    for sizes in _positional_guesses(analysis, constraints):
        untold = dims.symbols_of(*(dim for dim, _ in evidence)) - history.sample.keys()
        guess = {name: size for name, size in sizes.items() if name in untold}
        left = ((_with_sizes(dim, {**history.sample, **guess}), size) for dim, size in evidence)
        if guess and all(dim == size or not isinstance(dim, int) for dim, size in left):
            history.sample.update(guess)
            history.rule = BY_POSITION
            _solve(evidence, history.sample, analysis)
    # A literal that pins a dim may be the tracer's. With static claims beside it, it is not.
    has_static_output = any(dims.symbols_of(dim) - honest for dim, _ in static_outputs) or all(
        value.shape is not None and value.shape.is_static()
        for value in analysis.model.graph.outputs
    )
    if stale or any(has_static_output or _has_literal_target(pin.node, analysis) for pin in pins):
        history.relabelled = history.sample.keys() - honest
    stuck = dims.symbols_of(*map(_without_common_factors, pins))
    history.single_rows = {name for name in stuck if history.sample.get(name) == 1}
    known = history.sample.keys() | fixed.keys()
    history.unexplained = [
        pin for pin in pins if not dims.symbols_of(_without_common_factors(pin)) <= known
    ]
    return history


def _is_fixed_by_weight(pin: Constraint, size: int, analysis: ShapeAnalysis) -> bool:
    if pin.kind != "equal" or is_standard(pin.node, "Reshape", "Split", "Squeeze"):
        return False
    shapes = (analysis.fact(value).shape or () for value in pin.node.inputs)
    return not any(
        shape[axis] == size
        for index, shape in enumerate(shapes)
        for axis in data_axes(pin.node, index, len(shape))
    )


def _pins(constraint: Constraint, analysis: ShapeAnalysis) -> bool:
    """Whether the requirement ties an input dim to a number, and not to other dims or a range."""
    left, right = constraint.left, constraint.right
    first, second = dims.symbols_of(left), dims.symbols_of(right)
    if not (first < second or second < first) or not analysis.is_resolved(left - right):
        return False
    if any(atom.kind in ("min", "broadcast") for m, _ in dims.terms_of(left - right) for atom in m):
        return False
    far = Sample({})
    if abs(far.at(left - right)) * 1000 < far.at(left):  # they differ by a remainder at most
        return False
    # `total == past + total` only says that past is 0, as in a first decoding step.
    return dims.divide_exactly(left - right, dims.product(map(dims.symbol, first ^ second))) is None


def _without_common_factors(pin: Constraint) -> Dim:
    """`batch*seq - 10*batch` pins seq alone."""
    difference = pin.left - pin.right
    shared = dims.symbols_of(pin.left) & dims.symbols_of(pin.right)
    return _with_sizes(difference, dict.fromkeys(shared, 2**10 * 3**2 * 5 * 7))


def _with_sizes(dim: Dim, sizes: Mapping[str, int]) -> Dim:
    """The dim at these sizes, or as it is if it has no value there."""
    try:
        return dims.substitute(dim, sizes)
    except ZeroDivisionError:
        return dim


class _Testimony(NamedTuple):
    stale: list[Evidence]
    """Static claims on dynamic dims inside the graph, which give a relabelling away."""
    static_outputs: list[Evidence]
    """Such claims on the outputs."""
    named_outputs: list[Evidence]
    """Outputs that claim an input dim where the graph gives a number."""
    honest: frozenset[str]
    """The dims that annotations inside the graph know to be dynamic."""


def _testimony(analysis: ShapeAnalysis) -> _Testimony:
    inner: dict[Evidence, None] = {}
    at_outputs: list[tuple[Dim, Dim | None]] = []
    declared_dynamic: set[Dim] = set()
    graph = analysis.model.graph
    for value in computed_values(graph):
        shape = None if value.shape is None else analysis.fact(value).shape
        if shape is None or value.shape is None or len(shape) != len(value.shape):
            continue
        if value.is_graph_output() and value.graph is graph:
            at_outputs += zip(shape, claimed_dims(value, len(shape), analysis.input_symbols))
            continue
        for dim, claim in zip(shape, value.shape):
            if isinstance(dim, int):
                continue
            if isinstance(claim, int) and claim > 0:
                inner[dim, claim] = None
            elif isinstance(claim, int) or claim.value is not None:
                declared_dynamic.add(dim)
    honest = dims.symbols_of(*declared_dynamic)
    return _Testimony(
        [
            (d, n)
            for d, n in inner
            if analysis.is_resolved(d) and honest.isdisjoint(dims.symbols_of(d))
        ],
        [(d, n) for d, n in at_outputs if isinstance(n, int) and isinstance(d, Expr)],
        [(d, n) for n, d in at_outputs if isinstance(n, int) and isinstance(d, Expr)],
        honest,
    )


def _has_literal_target(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    target = analysis.fact(node.inputs[1]).ints if is_standard(node, "Reshape") else None
    return target is not None and 0 not in target


def _positional_guesses(
    analysis: ShapeAnalysis, constraints: Sequence[Constraint]
) -> Iterator[dict[str, int]]:
    """An output keeps the input's first axes, and a Reshape its first or its last."""
    graph = analysis.model.graph
    for source, result in itertools.product(graph.inputs, graph.outputs) if constraints else ():
        shape, sizes = analysis.fact(source).shape or (), analysis.fact(result).static_shape or ()
        yield _aligned(shape, sizes)
        yield _aligned(shape[:1], sizes)
    for node in dict.fromkeys(constraint.node for constraint in constraints):
        if _has_literal_target(node, analysis):
            shape = analysis.fact(node.inputs[0]).shape or ()
            target = analysis.fact(node.inputs[1]).ints or ()
            if -1 in target:
                yield _aligned(shape[::-1], target[::-1])
            if len(target) >= len(shape) and 1 not in target[1:2]:
                yield _aligned(shape, target)


def _aligned(shape: Sequence[Dim], sizes: Sequence[int]) -> dict[str, int]:
    """The sizes that stand where the input dims do, as far as the two shapes match."""
    found = {}
    for dim, size in zip(shape, sizes):
        name = dims.symbol_name(dim)
        if name is not None and size > 0:
            found[name] = size
        elif dim != size:
            break
    return found


def _solve(evidence: Iterable[Evidence], sample: dict[str, int], analysis: ShapeAnalysis) -> None:
    """Adds to `sample` each dim that the evidence narrows down, one after the other."""
    pending = list(dict.fromkeys(evidence))
    while True:
        ranges: dict[str, range] = {}
        for dim, size in pending:
            rest = _with_sizes(dim, sample)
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
