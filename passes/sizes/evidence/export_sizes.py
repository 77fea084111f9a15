"""Works out, from the graph and its annotations, at which sizes a dynamic model was exported."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.probes import Sample
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.passes.sizes.evidence.annotations import Evidence, Testimony, hear
from onnx_mend.passes.sizes.operand_roles import data_axes

BY_POSITION = "an export size is that of the axis in the same place of an output or a target"
NOT_ONE = "a declared dim that is broadcast against a size had that size, and was not 1"

_SIZES = range(1, 2**24)


@dataclass
class History:
    """What the file tells of its declared dims."""

    sample: dict[str, int]
    has_zero_sizes: bool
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
    history, heard = History(dict(told), has_zero_sizes), hear(analysis)
    pins = [constraint for constraint in constraints if _pins(constraint, analysis)]
    history.fixed = _fixed_dims(pins, {*told, *_names(heard.stale)}, analysis)
    fixed = {name: size for name, (size, _) in history.fixed.items()}
    pins = [pin for pin in pins if _with_sizes(pin.left - pin.right, fixed) != 0]
    if has_zero_sizes:  # behind a zero size, the graph requires things that were never true
        pins, heard = [], heard._replace(static_outputs=[], named_outputs=[])
    # What an Expand is given is 1 as often as not, so its literal tells no size.
    telling = [pin for pin in pins if not is_standard(pin.node, "Expand")]
    at_outputs = [*heard.static_outputs, *heard.named_outputs]
    evidence = [*heard.stale, *((_without_common_factors(pin), 0) for pin in telling), *at_outputs]
    evidence = [(_with_sizes(dim, fixed), size) for dim, size in evidence]
    _solve(evidence, history.sample, analysis)
    sure = _pinned(pin for pin in pins if pin.kind == "equal") | _names([*heard.stale, *at_outputs])
    if history.sample.keys() - told.keys() - sure:
        history.rule = NOT_ONE
    _guess_by_position(history, evidence, _positional_guesses(analysis, constraints), analysis)
    history.relabelled = (_was_static(pins, heard, analysis) & history.sample.keys()) - heard.honest
    history.single_rows = {name for name in _pinned(pins) if history.sample.get(name) == 1}
    known = history.sample.keys() | fixed.keys()
    history.unexplained = [pin for pin in pins if not _pinned([pin]) <= known]
    return history


def _names(evidence: Iterable[Evidence]) -> frozenset[str]:
    return dims.symbols_of(*(dim for dim, _ in evidence))


def _pinned(pins: Iterable[Constraint]) -> frozenset[str]:
    return dims.symbols_of(*map(_without_common_factors, pins))


def _was_static(pins: Sequence[Constraint], heard: Testimony, analysis: ShapeAnalysis) -> set[str]:
    """A literal that pins a dim may be the tracer's. With static claims beside it, it is not."""
    outputs = analysis.model.graph.outputs
    are_static = all(value.shape is not None and value.shape.is_static() for value in outputs)
    if heard.stale or (pins and (are_static or _names(heard.static_outputs) - heard.honest)):
        return set(analysis.input_symbols)
    return set(_pinned(pin for pin in pins if _has_literal_target(pin.node, analysis)))


def _guess_by_position(
    history: History,
    evidence: Sequence[Evidence],
    guesses: Iterable[Mapping[str, int]],
    analysis: ShapeAnalysis,
) -> None:
    """A product such as `batch*seq == 20` does not tell its factors, and a static shape may."""
    names = _names(evidence)
    for sizes in guesses if names - history.sample.keys() else ():
        guess = {name: sizes[name] for name in (names & sizes.keys()) - history.sample.keys()}
        left = ((_with_sizes(dim, {**history.sample, **guess}), size) for dim, size in evidence)
        if guess and all(dim == size or not isinstance(dim, int) for dim, size in left):
            history.sample.update(sorted(guess.items()))
            history.rule = BY_POSITION
            _solve(evidence, history.sample, analysis)


def _fixed_dims(
    pins: Iterable[Constraint], baked: Collection[str], analysis: ShapeAnalysis
) -> dict[str, tuple[int, ir.Node]]:
    fixed = {}
    for pin in pins:
        for dim, size in ((pin.left, pin.right), (pin.right, pin.left)):
            name = dims.symbol_name(dim)
            is_open = name is not None and name not in baked
            if is_open and isinstance(size, int) and _is_fixed_by_weight(pin, size, analysis):
                fixed[str(dim)] = (size, pin.node)
    return fixed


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
    if len(shape) > 2 and all(map(dims.symbol_name, shape)):
        return {}  # with no static dim to go by, any order of the sizes fits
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
