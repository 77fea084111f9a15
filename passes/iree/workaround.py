"""What the workarounds share: find a node that IREE gets wrong, then rewrite it."""

from __future__ import annotations

import abc
from typing import Any, ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.graph.nodes import all_nodes, attribute, bodies, is_used
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import Pass, PassContext

MINIMUM_OPSET = 17
"""The rewrites emit operators of this opset, and IREE lowers many operators from it on only."""

OBSTACLE = "onnx_mend.iree.obstacle"
"""The key in `node.meta` under which a declined rewrite leaves its reason for `check-iree`."""


class Workaround(Pass):
    """A rewrite of single nodes that only IREE needs."""

    needed_by: ClassVar[str]
    """The IREE version in which the fault was seen."""
    code: ClassVar[str]
    is_rejected: ClassVar[bool] = False
    """Whether IREE is certain to reject a node that stays as it is."""
    revisits: ClassVar[bool] = False
    """Whether the nodes that a rewrite adds may have the problem too."""

    @abc.abstractmethod
    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        """What IREE does with the node, if that is not the right thing."""

    def miscomputes(self, node: ir.Node) -> bool:
        """Whether IREE is known to give wrong values for a node that stays as it is."""
        return False

    @abc.abstractmethod
    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        """Mends a node that has a problem. New nodes go before it."""

    def run(self, model: ir.Model, context: PassContext) -> bool:
        rewriter, changed = _NotingRewriter(model, context.analysis(model)), False
        replaced: set[ir.Node] = set()
        for node in list(all_nodes(model.graph)):
            if node in replaced:
                continue
            if changed and any(rewriter.fact(value).rank is None for value in node.outputs):
                # A rewritten producer may tell more than the original.
                rewriter.analysis.infer_node(node)
            if (problem := self._mend(node, rewriter)) is None:
                continue
            changed = True
            context.report(mended(self.code, problem, node.name))
            if node.graph is None:
                replaced.update(inner for body in bodies(node) for inner in all_nodes(body))
        rewriter.finish()
        return changed

    def _mend(self, node: ir.Node, rewriter: _NotingRewriter) -> str | None:
        """The problem that was removed from the node, if any."""
        analysis = rewriter.analysis
        problem = None if node in analysis.malformed else self.problem(node, analysis)
        if problem is None:
            return None
        added = rewriter.added = []
        try:
            if rewriter.opset < MINIMUM_OPSET:
                raise CannotRewrite(f"{self.name} needs opset {MINIMUM_OPSET}")
            self.rewrite(node, rewriter.before(node))
        except CannotRewrite as reason:
            node.meta[OBSTACLE] = str(reason)
            rewriter.release(value for new in added for value in new.outputs)
            return None
        for new in added if self.revisits else ():
            if new.graph is not None:
                self._mend(new, rewriter)
        return problem


class _NotingRewriter(Rewriter):
    added: list[ir.Node]

    def insert(self, node: ir.Node) -> ir.Node:
        self.added.append(node)
        return super().insert(node)


def mended(code: str, problem: str, node: str | None = None) -> Diagnostic:
    """The diagnostic for a problem that a workaround removed."""
    return Diagnostic(code=code, severity=Severity.REPAIR, message=problem, node=node)


def operands(node: ir.Node, count: int) -> list[Any]:
    """The first `count` inputs, with None for an absent one. Further inputs must be absent."""
    for index, value in enumerate(node.inputs[count:], count):
        if value is not None:
            raise CannotRewrite(f"its input {index} is not covered")
    return [*node.inputs, *[None] * count][:count]


def require_unset(node: ir.Node, *names: str) -> None:
    """Declines a node in which one of these attributes is on."""
    for name in names:
        if attribute(node, name):
            raise CannotRewrite(f"{name}={attribute(node, name)} is not covered")


def require_unused(node: ir.Node, *indices: int) -> None:
    """Declines a node from which one of these outputs is read."""
    for index in indices:
        if index < len(node.outputs) and is_used(node.outputs[index]):
            raise CannotRewrite(f"its output {index} is not covered")
