"""The base of the cleanup passes: edits that sweep up after themselves and keep facts current."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.evaluation.evaluator import OLDEST_OPSET
from onnx_mend.ir_utils.graph.nodes import bodies, is_standard, standard_nodes
from onnx_mend.ir_utils.rewriting.editing import prune
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.doubts import Doubts, doubts_about
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.rechecking import gives_known_facts
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.cleanup.size_checks import values_carrying_checks


class CleanupRewriter(Rewriter):
    """Edits that keep every fact and every size check. What they leave unused goes at once."""

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        super().__init__(model)
        self._context = context
        self._may_know_more: dict[ir.Node, None] = {}

    @functools.cached_property
    def analysis(self) -> ShapeAnalysis:
        """The shape analysis, computed when it is first needed."""
        return self._context.sound_analysis(self.model)

    @functools.cached_property
    def _carrying_checks(self) -> set[ir.Value]:
        return values_carrying_checks(self.analysis)

    @functools.cached_property
    def _doubts(self) -> Doubts:
        return doubts_about(self.analysis)

    def fact(self, value: ir.Value | None) -> Fact:
        """What holds for a value at every size at which the model runs."""
        fact = self.analysis.fact(value)
        return Fact(fact.dtype) if value in self._doubts else fact

    def source_of(self, node: ir.Node) -> ir.Value | None:
        """The node's first input; None for a malformed node, which is left for the checker."""
        is_sound = node.inputs and node.outputs and node not in self.analysis.malformed
        return node.inputs[0] if is_sound else None

    def step_back(self, value: ir.Value, *op_types: str) -> tuple[ir.Node, ir.Value] | None:
        """The value's producer and its first input, if that is one of these standard operators."""
        producer = value.producer()
        if producer is None or not is_standard(producer, *op_types):
            return None
        source = self.source_of(producer)
        return None if source is None else (producer, source)

    def may_drop(self, *values: ir.Value | None) -> bool:
        """Whether no size check is lost if these values are no longer computed."""
        return self._carrying_checks.isdisjoint(values)

    def content(self, value: ir.Value | None) -> tuple[Dim, ...] | None:
        """The elements of an integer or boolean tensor, if they may stand in for computing it."""
        fact = self.fact(value)
        if fact.elements is None or fact.dtype is None or fact.dtype.is_floating_point():
            return None
        return fact.dims if self.may_drop(value) else None

    def replace_node(self, node: ir.Node, *values: ir.Value | None) -> None:
        """Replaces the node's first outputs by equal values, and removes it."""
        for old, new in zip(node.outputs, values):
            if self.fact(old) != self.fact(new):
                self._may_know_more.update(dict.fromkeys(old.consumers()))
        super().replace_node(node, *values)

    def release(self, values: Iterable[ir.Value | None]) -> None:
        """Prunes at once, since the next rewrite may ask whether a value has one use."""
        prune(*values)

    def share(self, key_of: Callable[[ir.Node], Hashable | None]) -> None:
        """Replaces each node by an earlier one in scope that has the same key, if it has a key."""
        self._share_in(self.graph, key_of, {})

    def _share_in(
        self,
        graph: ir.Graph,
        key_of: Callable[[ir.Node], Hashable | None],
        seen: dict[Hashable, ir.Node],
    ) -> None:
        own = []
        for node in graph:
            for body in bodies(node):
                self._share_in(body, key_of, seen)
            # An Identity that is left gives a graph output its name.
            key = key_of(node) if node.domain == "" and node.op_type != "Identity" else None
            if key is None:
                continue
            earlier = seen.get(key)
            if earlier is None or earlier.graph is None:
                seen[key] = node
                own.append(key)
            else:
                self.replace_node(node, *earlier.outputs)
        if graph is not self.graph:
            for key in own:
                seen.pop(key, None)

    def forget_facts(self) -> None:
        """Has the next pass analyse the model again. The present facts stay true."""
        self._context.invalidate()

    def finish(self) -> None:
        """Drops the analysis if a new one would know more, so that a second run finds nothing."""
        remaining = (node for node in self._may_know_more if node.graph is not None)
        if not all(gives_known_facts(node, self.analysis) for node in remaining):
            self.forget_facts()


@dataclass
class CleanupPass(Pass):
    """A pass that edits through a `CleanupRewriter`. Local functions are left alone.

    Only a subclass with options need be a dataclass of its own.
    """

    preserves_analysis = True

    def run(self, model: ir.Model, context: PassContext) -> bool:
        if model.opset_imports.get("", 0) < OLDEST_OPSET:
            return False
        rewriter = CleanupRewriter(model, context)
        self.clean(rewriter)
        rewriter.finish()
        if rewriter.changes:
            context.statistics[f"{self.name}.rewrites"] += rewriter.changes
        return rewriter.changes > 0

    @abc.abstractmethod
    def clean(self, rewriter: CleanupRewriter) -> None:
        """Makes the pass's edits."""


class NodePass(CleanupPass):
    """A cleanup that looks at each standard node of some operators in turn, in bodies too."""

    op_types: ClassVar[frozenset[str]]

    def clean(self, rewriter: CleanupRewriter) -> None:
        for node in standard_nodes(rewriter.graph, self.op_types):
            source = rewriter.source_of(node)
            if source is not None:
                self.rewrite(node, source, rewriter)

    @abc.abstractmethod
    def rewrite(self, node: ir.Node, source: ir.Value, rewriter: CleanupRewriter) -> None:
        """Rewrites one node, whose first input is `source`, or leaves it."""
