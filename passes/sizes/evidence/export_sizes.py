"""Works out, from the graph and its annotations, at which sizes a dynamic model was exported.

It looks only at a model that has shown a fault. Stale annotations, or a dim that broadcasts against
a number, are no fault by themselves: a healthy model has them too.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.graph.annotations import is_made_up
from onnx_mend.ir_utils.graph.nodes import (
    is_standard,
    live_nodes,
    nodes_of,
    root_graphs,
    upstream_values,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes.evidence.annotations import (
    Disagreements,
    SizeAtExport,
    compare_annotations,
)
from onnx_mend.passes.sizes.evidence.declared_outputs import held_outputs
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.evidence.pins import (
    SIZES,
    difference_of,
    has_literal_target,
    is_held_by_interface,
    is_held_by_weight,
    is_pin,
    pinned_names,
    solutions,
    with_sizes,
)
from onnx_mend.passes.sizes.evidence.relabelling import traced_dims


@dataclass
class ExportSizes:
    """What the file tells of its declared dims."""

    sample: dict[str, int]
    has_zero_sizes: bool
    must_be_restored: bool = False
    """If not, the model runs and meets its declared outputs, and leaving it is an answer too."""
    frozen: set[str] = field(default_factory=set)
    """Declared dims that are as good as static: the graph holds them at 1, or see `relabelled`."""
    relabelled: set[str] = field(default_factory=set)
    """Dims that were static at export, and were renamed by hand."""
    untold: set[str] = field(default_factory=set)
    """Such dims whose size at export the file does not show."""
    held_outputs: set[str] = field(default_factory=set)
    """Dims that an output is declared to follow, and that a literal holds at one size."""
    rule: Rule | None = None
    """The assumption on which the sample rests, if the equations leave a choice."""
    fixed: dict[str, tuple[int, ir.Node]] = field(default_factory=dict)
    """Dims for which a weight allows one size."""
    pins: list[Constraint] = field(default_factory=list)
    """The other requirements that tie a dim to a number."""

    @property
    def unexplained(self) -> list[Constraint]:
        """The pins on dims whose export size is not known."""
        known = self.sample.keys() | self.fixed.keys()
        return [pin for pin in self.unmet(self.pins) if not pinned_names([pin]) <= known]

    def unmet(self, pins: Iterable[Constraint]) -> list[Constraint]:
        """Less those that the sample meets at a large size of each other dim, such as the batch."""
        at = Sample(self.sample).at
        return [pin for pin in pins if at(pin.left) != at(pin.right)]


def read_export_sizes(
    analysis: ShapeAnalysis, given: Mapping[str, int], is_requested: bool, is_relabelled: bool
) -> ExportSizes:
    """`given` holds the sizes that are known already. With no fault, the sample stays empty."""
    has_zero_sizes, claims = _has_zero_sizes(analysis), compare_annotations(analysis)
    pins = live_constraints(analysis, [it for it in analysis.constraints if is_pin(it, analysis)])
    if has_zero_sizes:  # behind a zero size, the graph gives sizes that were never true
        claims = claims._replace(static_outputs=[], named_outputs=[])
    held = [] if has_zero_sizes else list(held_outputs(analysis))
    claims = claims._replace(named_outputs=list(dict.fromkeys([*claims.named_outputs, *held])))
    was_static = bool(claims.stale) or _has_static_outputs(analysis)
    literals = [pin for pin in pins if _may_be_baked(pin, analysis, was_static)]
    # A model that runs at one size alone has its dims in name only.
    held_names = pinned_names([*literals, *(pin for pin in pins if pin.kind == "broadcast")])
    has_sign = bool(claims.stale) or (was_static and bool(literals))
    is_pinned = has_sign and len(analysis.input_symbols) == len(held_names)
    is_false = is_relabelled or is_pinned or _has_false_outputs(claims, pins)
    is_false = is_false or (bool(claims.stale) and _has_placeholders_for_outputs(analysis))
    found = ExportSizes(dict(given), has_zero_sizes, is_requested or is_false or has_zero_sizes)
    is_stale = bool(claims.stale) and (found.must_be_restored or bool(literals))
    baked = {*given, *(_names(claims.stale) if is_stale else ())}
    found.fixed = _fixed_dims(pins, baked, analysis)
    fixed = {name: size for name, (size, _) in found.fixed.items()}
    pins = [pin for pin in pins if with_sizes(pin.left - pin.right, fixed) != 0]
    found.pins = [] if has_zero_sizes else pins
    if found.must_be_restored or literals:
        telling = found.pins if found.must_be_restored or is_stale else literals
        _find_sample(found, telling, claims, analysis)
    if is_relabelled or (claims.stale and found.relabelled - given.keys()):
        static = analysis.input_symbols.keys() - traced_dims(analysis) - fixed.keys()
        if not is_relabelled:  # the export's batch was dynamic, and others may have been too
            static -= read_roles(analysis).batches | claims.declared_dynamic
        found.relabelled |= static & found.sample.keys()
        found.frozen |= found.relabelled
        found.untold = static - found.sample.keys()
    found.held_outputs = set(_names(held) & found.sample.keys() - found.frozen)
    found.frozen |= found.held_outputs
    if found.rule is not None and not found.must_be_restored and not is_stale:
        # The model runs at other sizes than the guessed ones, and a repair would change it there.
        return ExportSizes({}, False, fixed=found.fixed, pins=pins)
    return found


def live_constraints(analysis: ShapeAnalysis, constraints: list[Constraint]) -> list[Constraint]:
    """Those that come from nodes which matter."""
    graph = analysis.model.graph
    live = live_nodes(graph) if constraints else set()
    return [c for c in constraints if c.node in live or c.node.graph is not graph]


def _has_zero_sizes(analysis: ShapeAnalysis) -> bool:
    return any(
        0 in (analysis.fact(node.inputs[3]).elements or ())
        for graph in root_graphs(analysis.model)
        for node in nodes_of(graph, "Resize")
        if len(node.inputs) > 3
    )


def _may_be_baked(pin: Constraint, analysis: ShapeAnalysis, was_static: bool) -> bool:
    """Whether the model fails at other sizes for a number that an exporter may have written."""
    if pin.kind != "equal":  # it runs at 1 too, unless a Reshape has poured one dim into another
        atoms = (atom for monomial, _ in dims.terms_of(pin.left - pin.right) for atom in monomial)
        return any(len(dims.symbols_of(*atom.args)) > 1 for atom in atoms)
    if is_standard(pin.node, "Squeeze"):
        return False
    size = next((side for side in (pin.left, pin.right) if isinstance(side, int)), 0)
    # A weight may be where it shows that a Reshape's -1 has taken up what a literal did not.
    is_held = is_held_by_weight(pin, size, analysis) and not (
        was_static and _is_poured(pin, analysis)
    )
    return not is_held and not is_held_by_interface(pin, analysis)


def _is_poured(pin: Constraint, analysis: ShapeAnalysis) -> bool:
    for value in upstream_values(pin.node):
        node = value.producer()
        if node is not None and has_literal_target(node, analysis):
            target, shape = analysis.fact(node.inputs[1]).ints or (), analysis.fact(value).shape
            if (
                shape
                and -1 in target
                and max(target) > 1
                and shape[target.index(-1)] in (pin.left, pin.right)
            ):
                return True
    return False


def _has_static_outputs(analysis: ShapeAnalysis) -> bool:
    outputs = analysis.model.graph.outputs
    return all(value.shape is not None and value.shape.is_static() for value in outputs)


def _has_placeholders_for_outputs(analysis: ShapeAnalysis) -> bool:
    """TorchScript makes up names where it cannot infer a static size. No author has named one."""
    claims = (dim for value in analysis.model.graph.outputs for dim in value.shape or ())
    names = [dim.value for dim in claims if not isinstance(dim, int) and dim.value]
    is_typed = not any(map(is_made_up, analysis.input_symbols))
    return is_typed and bool(names) and all(map(is_made_up, names))


def _has_false_outputs(claims: Disagreements, pins: Iterable[Constraint]) -> bool:
    """Whether an output's declared dim is false at some size at which the model runs."""
    held = pinned_names(pin for pin in pins if pin.kind == "equal")
    return not _names([*claims.static_outputs, *claims.named_outputs]) <= held


def _find_sample(
    found: ExportSizes,
    pins: Sequence[Constraint],
    claims: Disagreements,
    analysis: ShapeAnalysis,
) -> None:
    constraints = live_constraints(analysis, analysis.constraints)
    given, fixed = set(found.sample), {name: size for name, (size, _) in found.fixed.items()}
    # What an Expand is given is 1 as often as not, so its literal tells no size.
    unmet = (it for it in found.unmet(pins) if not is_standard(it.node, "Expand"))
    telling = [(difference_of(pin), 0) for pin in unmet]
    at_outputs = [*claims.static_outputs, *claims.named_outputs]
    evidence = [(with_sizes(dim, fixed), n) for dim, n in (*claims.stale, *telling, *at_outputs)]
    _solve(evidence, found.sample, analysis)
    equalities = [pin for pin in pins if pin.kind == "equal"]
    if (
        found.sample.keys()
        - given
        - pinned_names(equalities)
        - _names([*claims.stale, *at_outputs])
    ):
        found.rule = rules.SAMPLE_NOT_ONE
    _guess_by_position(found, evidence, _positional_guesses(analysis, constraints), analysis)
    was_static = _was_static(pins, claims, analysis) & found.sample.keys()
    found.relabelled = was_static - claims.declared_dynamic
    found.frozen = found.relabelled | {n for n in pinned_names(pins) if found.sample.get(n) == 1}
    # Parts that add up to a baked length were computed from it, and any of them may hold it.
    splits = (pin for pin in pins if is_standard(pin.node, "Split"))
    found.frozen |= pinned_names(splits) & found.sample.keys()


def _names(evidence: Iterable[SizeAtExport]) -> frozenset[str]:
    return dims.symbols_of(*(dim for dim, _ in evidence))


def _was_static(
    pins: Sequence[Constraint], claims: Disagreements, analysis: ShapeAnalysis
) -> set[str]:
    """A literal that pins a dim may be the tracer's. With static claims beside it, it is not."""
    are_static = _has_static_outputs(analysis)
    has_static_claims = are_static or _names(claims.static_outputs) - claims.declared_dynamic
    if claims.stale or (pins and has_static_claims):
        return set(analysis.input_symbols)
    return set(pinned_names(pin for pin in pins if has_literal_target(pin.node, analysis)))


def _guess_by_position(
    found: ExportSizes,
    evidence: Sequence[SizeAtExport],
    guesses: Iterable[Mapping[str, int]],
    analysis: ShapeAnalysis,
) -> None:
    """A product such as `batch*seq == 20` does not tell its factors, and a static shape may."""
    names = _names(evidence)
    for sizes in guesses if names - found.sample.keys() else ():
        guess = {name: sizes[name] for name in (names & sizes.keys()) - found.sample.keys()}
        left = ((with_sizes(dim, {**found.sample, **guess}), size) for dim, size in evidence)
        if guess and all(dim == size or not isinstance(dim, int) for dim, size in left):
            found.sample.update(sorted(guess.items()))
            found.rule = rules.SAMPLE_BY_POSITION
            _solve(evidence, found.sample, analysis)


def _fixed_dims(
    pins: Iterable[Constraint], baked: set[str], analysis: ShapeAnalysis
) -> dict[str, tuple[int, ir.Node]]:
    fixed = {}
    for pin in pins:
        for dim, size in ((pin.left, pin.right), (pin.right, pin.left)):
            name = dims.symbol_name(dim)
            is_open = name is not None and name not in baked
            if is_open and isinstance(size, int) and is_held_by_weight(pin, size, analysis):
                fixed[str(dim)] = (size, pin.node)
    return fixed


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
        if has_literal_target(node, analysis):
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


def _solve(
    evidence: Iterable[SizeAtExport], sample: dict[str, int], analysis: ShapeAnalysis
) -> None:
    """Adds to `sample` each dim that the evidence narrows down, one after the other."""
    pending = list(dict.fromkeys(evidence))
    while True:
        ranges: dict[str, range] = {}
        for dim, size in pending:
            rest = with_sizes(dim, sample)
            names = dims.symbols_of(rest)
            if len(names) == 1 and analysis.is_resolved(rest):
                (name,) = names
                own, so_far = solutions(rest - size, name), ranges.get(name, SIZES)
                both = range(max(own.start, so_far.start), min(own.stop, so_far.stop))
                ranges[name] = both or so_far  # the earlier evidence is the stronger
        found = {name: sizes for name, sizes in ranges.items() if sizes.stop < SIZES.stop}
        if not found:
            return
        sample.update({name: _likeliest(sizes, name, analysis) for name, sizes in found.items()})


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
