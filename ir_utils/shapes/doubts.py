"""Finds the values whose facts must be neither built into a model nor declared in it.

There are two causes. A computed Reshape size is taken to mean itself, where a run copies the
input's dim if it is 0. And ONNX's inference, on which the checker and onnxruntime's optimiser
rely, gives a few operators other sizes than a run does. Each is followed through the graph from
where it arises, until the shapes agree again or a node fails.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.graph.nodes import (
    all_nodes,
    attribute,
    bodies,
    computed_values,
    standard_nodes,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint, Fact
from onnx_mend.ir_utils.shapes.fallback import infer_with_onnx
from onnx_mend.ir_utils.shapes.operation import Operation

MAX_SCENARIOS = 64
"""How many sets of sizes with a 0 or a 1 are followed. A Reshape that needs more is in doubt."""

_POOLS = frozenset({"AveragePool", "LpPool", "MaxPool"})
_ROUNDING = _POOLS | {"ConvTranspose", "Range", "Resize", "STFT", "Upsample"}


@dataclass
class Doubts:
    """The values in doubt. One whose content alone differs has no axes."""

    when_empty: dict[ir.Value, set[int]] = field(default_factory=dict)
    """The axes that a computed 0 changes, in a run that succeeds."""
    by_onnx: dict[ir.Value, set[int]] = field(default_factory=dict)
    """The axes to which ONNX's inference gives another size."""
    onnx_fails: bool = False
    """Whether ONNX's inference rejects the model, once it is told all the numbers."""

    def __contains__(self, value: object) -> bool:
        return value in self.when_empty or value in self.by_onnx


_FOUND: weakref.WeakKeyDictionary[ShapeAnalysis, Doubts] = weakref.WeakKeyDictionary()


def doubts_about(analysis: ShapeAnalysis) -> Doubts:
    """The doubts about an analysis, found once."""
    if analysis not in _FOUND:
        doubts = _FOUND[analysis] = Doubts()
        nodes = list(standard_nodes(analysis.model.graph, _ROUNDING | {"Reshape"}))
        nodes = [node for node in nodes if node not in analysis.malformed]
        _follow_onnx(analysis, [node for node in nodes if node.op_type != "Reshape"], doubts)
        _follow_zeros(analysis, [node for node in nodes if node.op_type == "Reshape"], doubts)
    return _FOUND[analysis]


def _follow_onnx(analysis: ShapeAnalysis, nodes: Sequence[ir.Node], doubts: Doubts) -> None:
    rerun = _Rerun(analysis, {})
    disputed = {node for node in nodes if _may_round(node, analysis) and rerun.is_disputed(node)}
    if disputed:
        doubts.onnx_fails = not rerun.follow(disputed, rerun.by_onnx, is_fatal=False)
        rerun.enter(doubts.by_onnx)


def _may_round(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    if node.op_type in _POOLS and not attribute(node, "ceil_mode"):
        return False
    shape = analysis.fact(node.outputs[0]).shape or ()
    return any(isinstance(dim, int) for dim in (shape if len(shape) < 3 else shape[2:]))


def _follow_zeros(analysis: ShapeAnalysis, reshapes: Sequence[ir.Node], doubts: Doubts) -> None:
    by_sizes: dict[tuple[tuple[str, int], ...], set[ir.Node]] = {}
    alike: dict[object, list[ir.Node]] = {}
    for node in reshapes:
        if len(node.inputs) == 2 and not attribute(node, "allowzero"):
            source, target = map(analysis.fact, node.inputs)
            alike.setdefault((source.shape, target.elements), []).append(node)
    for nodes in alike.values():
        for sizes in _sizes_that_copy(nodes[0], analysis):
            by_sizes.setdefault(tuple(sorted(sizes.items())), set()).update(nodes)
    for index, (pairs, starts) in enumerate(by_sizes.items()):
        rerun = _Rerun(analysis, dict(pairs))
        if index >= MAX_SCENARIOS:
            starts = set().union(*list(by_sizes.values())[index:])
            rerun.follow(starts, rerun.unknown, is_fatal=False)
            rerun.enter(doubts.when_empty)
            return
        if rerun.follow(starts, rerun.by_rule, is_fatal=True):
            rerun.enter(doubts.when_empty)


def _sizes_that_copy(node: ir.Node, analysis: ShapeAnalysis) -> Iterator[dict[str, int]]:
    """Sizes of 0 or 1 at which a computed entry is 0, and the dim that it then copies is not."""
    source, target = map(analysis.fact, node.inputs)
    names = sorted(dims.symbols_of(*source.shape or ()))
    for entry, copied in zip(target.elements or (), source.shape or ()):
        if not isinstance(entry, Expr) or entry == copied:
            continue
        if analysis.minimums.is_nonnegative(entry - 1):
            continue
        for first in ({name: size} for name in sorted(entry.symbols) for size in (0, 1)):
            for emptied in ([], *([name] for name in names if name not in first)):
                sizes = first | dict.fromkeys(emptied, 0)
                with contextlib.suppress(ZeroDivisionError):
                    if dims.substitute(entry, sizes) == 0 != dims.substitute(copied, sizes):
                        yield sizes


class _Rerun(ShapeAnalysis):
    """Infers again, at some sizes, the nodes whose inputs differ from what an analysis says."""

    def __init__(self, analysis: ShapeAnalysis, sizes: Mapping[str, int]) -> None:
        super().__init__(analysis.model, analysis.rules)
        self._analysis, self._sizes = analysis, sizes
        self._differing: dict[ir.Value, Fact] = {}

    def fresh(self) -> Dim:
        return dims.symbol(f"{super().fresh()}'")

    def follow(
        self, starts: set[ir.Node], infer: Callable[[ir.Node], Sequence[Fact]], is_fatal: bool
    ) -> bool:
        """Says whether the model runs. If failing `is_fatal`, nothing after it is looked at."""
        runs = True
        for node in self.model.graph:
            if is_fatal and node.op_type == "Reshape" and self._divides_by_zero(node):
                return False
            if bodies(node):
                self._follow_bodies(node, starts)
            elif node in starts or not self._differing.keys().isdisjoint(node.inputs):
                self.constraints.clear()
                facts = infer(node) if node in starts else self.by_rule(node)
                fails = node in self.malformed or any(map(_fails, self.constraints))
                if fails and is_fatal and node.op_type == "Concat":
                    facts = self.unknown(node)  # onnxruntime takes an empty part of any shape
                elif fails:
                    runs = False
                    if is_fatal:
                        break
                self._compare(node.outputs, facts)
        return runs

    def enter(self, axes: dict[ir.Value, set[int]]) -> None:
        """Adds the values that differ, each with the axes at which it does."""
        for value, fact in self._differing.items():
            expected = self._expected(value).shape or ()
            shape = fact.shape if fact.rank == len(expected) else None
            axes.setdefault(value, set()).update(
                axis for axis, dim in enumerate(expected) if shape is None or shape[axis] != dim
            )

    def by_rule(self, node: ir.Node) -> Sequence[Fact]:
        return self.apply_rule(node, self._inputs(node))

    def by_onnx(self, node: ir.Node) -> Sequence[Fact]:
        """Our facts, but for the numbers that ONNX has others for."""
        op = Operation(self, node, self._inputs(node), self.model.opset_imports[""])
        facts = list(self.by_rule(node))
        for index, (ours, theirs) in enumerate(zip(facts, infer_with_onnx(op))):
            if ours.shape and theirs.shape and ours.rank == theirs.rank:
                shape = tuple(
                    b if isinstance(a, int) and isinstance(b, int) else a
                    for a, b in zip(ours.shape, theirs.shape)
                )
                facts[index] = ours if shape == ours.shape else Fact(ours.dtype, shape)
        return facts

    def unknown(self, node: ir.Node) -> Sequence[Fact]:
        return [Fact(self._expected(value).dtype) for value in node.outputs]

    def is_disputed(self, node: ir.Node) -> bool:
        pairs = zip(self.by_onnx(node), map(self._expected, node.outputs))
        return any(
            isinstance(a, int) and isinstance(b, int) and a != b
            for theirs, ours in pairs
            for a, b in zip(theirs.shape or (), ours.shape or ())
        )

    def _divides_by_zero(self, node: ir.Node) -> bool:
        """Whether a Reshape has -1 beside a dim of 0, which only `allowzero` lets pass."""
        if len(node.inputs) != 2 or attribute(node, "allowzero"):
            return False
        if -1 not in (self._analysis.fact(node.inputs[1]).elements or ()):
            return False
        source, target = self._inputs(node)
        return any(it == (0, 0) for it in zip(target.elements or (), source.shape or ()))

    def _follow_bodies(self, node: ir.Node, starts: set[ir.Node]) -> None:
        """A body may not run, or run on its own results: if any of it is touched, all of it is."""
        inside = [node, *(inner for body in bodies(node) for inner in all_nodes(body))]
        read = (value for inner in inside for value in inner.inputs)
        if not starts.isdisjoint(inside) or not self._differing.keys().isdisjoint(read):
            values = [v for body in bodies(node) for v in (*body.inputs, *computed_values(body))]
            self._compare([*values, *node.outputs], [])

    def _compare(self, values: Sequence[ir.Value], facts: Sequence[Fact]) -> None:
        for index, value in enumerate(values):
            expected = self._expected(value)
            fact = facts[index] if index < len(facts) else Fact(expected.dtype)
            if fact != expected:
                self._differing[value] = fact

    def _inputs(self, node: ir.Node) -> list[Fact]:
        return [
            self._differing[value] if value in self._differing else self._expected(value)
            for value in node.inputs
        ]

    def _expected(self, value: ir.Value | None) -> Fact:
        fact = self._analysis.fact(value)
        if not self._sizes or fact.shape is None:
            return fact
        try:
            shape = tuple(dims.substitute(dim, self._sizes) for dim in fact.shape)
            elements = fact.elements and tuple(
                dims.substitute(it, self._sizes) if isinstance(it, Expr) else it
                for it in fact.elements
            )
        except ZeroDivisionError:
            return Fact(fact.dtype)
        return Fact(fact.dtype, shape, elements)


def _fails(constraint: Constraint) -> bool:
    """Whether it fails wherever the remaining dims are 1 or more."""
    left, right = constraint.left, constraint.right
    broadcasts = [] if constraint.kind == "equal" else [(left, 1), (right, 1)]
    return all(never_equal(*pair) for pair in [(left, right), *broadcasts])


def never_equal(left: Dim, right: Dim) -> bool:
    """Whether two dims are known to differ wherever their symbols are 1 or more."""
    shifted = {name: dims.symbol(name) + 1 for name in dims.symbols_of(left, right)}
    left, right = (dims.substitute(side, shifted) for side in (left, right))
    return dims.is_at_most(left + 1, right) or dims.is_at_most(right + 1, left)
