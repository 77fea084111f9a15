"""What the workarounds share: find a node that IREE gets wrong, then rewrite it."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.dims import Dim, symbol, symbols_of
from onnx_mend.ir_utils.editing import Editor, all_nodes
from onnx_mend.ir_utils.shape_builder import ShapeBuilder
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import Pass, PassContext

MINIMUM_OPSET = 17
"""The rewrites emit operators of this opset, and IREE lowers many operators from it on only."""

OBSTACLE = "onnx_mend.iree.obstacle"
"""The key in `node.meta` under which a declined rewrite leaves its reason for `check-iree`."""


class CannotRewrite(Exception):
    """A rewrite does not cover this form of the node. Raise it before adding any node."""


class Rewriter:
    """The editor, the analysis and the shape builder of one pass, with shorthands over them."""

    def __init__(self, model: ir.Model, analysis: ShapeAnalysis) -> None:
        self.analysis = analysis
        self.editor = Editor(model.graph)
        self.builder = ShapeBuilder(model.graph, analysis, self.editor)
        self.add = self.editor.add

    def dtype(self, value: ir.Value) -> ir.DataType:
        """The element type."""
        dtype = self.analysis.fact(value).dtype
        if dtype is None:
            raise CannotRewrite(f"the type of {value.name!r} is unknown")
        return dtype

    def rank(self, value: ir.Value) -> int:
        """The number of axes."""
        rank = self.analysis.fact(value).rank
        if rank is None:
            raise CannotRewrite(f"the rank of {value.name!r} is unknown")
        return rank

    def dims(self, value: ir.Value) -> list[Dim]:
        """The dims, in a form that the builder can emit."""
        return [self.builder.dim(value, axis) for axis in range(self.rank(value))]

    def dim_of(self, size: ir.Value) -> Dim:
        """An int64 scalar as a dim, also where it depends on data."""
        constant = self.editor.constant
        return self.builder.dim(self.add("Range", constant(0), size, constant(1)), 0)

    def is_known_before(self, node: ir.Node, dim: Dim) -> bool:
        """Whether a dim of the node's result can be computed without running the node."""
        first_seen = (self.analysis.sources.get(symbol(name)) for name in symbols_of(dim))
        is_own = any(source is not None and source[0].producer() is node for source in first_seen)
        return not is_own and self.builder.can_build(dim)

    def number(self, number: float, like: ir.Value) -> ir.Value:
        """A scalar of the type that `like` has."""
        return self.editor.constant(number, self.dtype(like).numpy())

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        """The value in this type, with no node if it has it already."""
        return value if self.analysis.fact(value).dtype == dtype else self.editor.cast(value, dtype)

    def plus(self, value: ir.Value, *terms: ir.Value | None) -> ir.Value:
        """The sum of the value and those terms that are present."""
        for term in terms:
            value = value if term is None else self.add("Add", value, term)
        return value

    def arange(self, length: Dim) -> ir.Value:
        """The int64 vector 0, 1, ... of this length."""
        return self.add("Range", *map(self.builder.scalar, (0, length, 1)))

    def unsqueeze(self, value: ir.Value, *axes: int) -> ir.Value:
        """The value with axes of size 1 at these places of the result."""
        return self.editor.add_with_axes("Unsqueeze", value, axes) if axes else value

    def slice(self, value: ir.Value, axis: int, start: Dim, end: Dim) -> ir.Value:
        """`value[start:end]` along one axis."""
        return self.add("Slice", value, *(self.builder.shape([at]) for at in (start, end, axis)))

    def replace(self, node: ir.Node, values: Sequence[ir.Value | None]) -> None:
        """Removes the node for values that its replacement computes, which inherit the names."""
        for old, new in zip(node.outputs, values):
            if new is None or not is_used(old):
                continue
            is_inner = not (old.is_graph_output() or new.is_graph_output() or new.uses())
            self.editor.replace(old, new)
            if is_inner and new.producer() is not None:
                new.name, new.doc_string = old.name, old.doc_string
                new.metadata_props.update(old.metadata_props)
        self.editor.replace_node(node)


class Workaround(Pass):
    """A rewrite of single nodes that only IREE needs."""

    needed_by: ClassVar[str]
    """The IREE version in which the fault was seen."""
    code: ClassVar[str]
    is_rejected: ClassVar[bool] = False
    """Whether IREE is certain to reject a node that stays as it is."""

    @abc.abstractmethod
    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        """What IREE does with the node, if that is not the right thing."""

    @abc.abstractmethod
    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        """Mends a node that has a problem. New nodes go before it."""

    def run(self, model: ir.Model, context: PassContext) -> bool:
        analysis = context.analysis(model)
        rewriter: Rewriter | None = None
        changed = False
        for node in list(all_nodes(model.graph)):
            if changed and any(analysis.fact(value).rank is None for value in node.outputs):
                analysis.infer_node(node)  # a rewritten producer may tell more than the original
            problem = None if node in analysis.malformed else self.problem(node, analysis)
            if problem is None:
                continue
            try:
                if model.opset_imports.get("", 0) < MINIMUM_OPSET:
                    raise CannotRewrite(f"{self.name} needs opset {MINIMUM_OPSET}")
                rewriter = rewriter or Rewriter(model, analysis)
                rewriter.editor.before(node)
                self.rewrite(node, rewriter)
            except CannotRewrite as reason:
                node.meta[OBSTACLE] = str(reason)
                continue
            changed = True
            context.report(mended(self.code, problem, node.name))
        return changed


def mended(code: str, problem: str, node: str | None = None) -> Diagnostic:
    """The diagnostic for a problem that a workaround removed."""
    return Diagnostic(code=code, severity=Severity.REPAIR, message=problem, node=node)


def is_used(value: ir.Value) -> bool:
    """Whether a node or the caller reads the value."""
    return bool(value.uses()) or value.is_graph_output()


def operands(node: ir.Node, count: int) -> list[Any]:
    """The first `count` inputs, with None for an absent one. Further inputs must be absent."""
    for index, value in enumerate(node.inputs[count:], count):
        if value is not None:
            raise CannotRewrite(f"its input {index} is not covered")
    return [*node.inputs, *[None] * count][:count]


def setting(node: ir.Node, name: str, default: Any = None) -> Any:
    """The value of an attribute."""
    return node.attributes[name].value if name in node.attributes else default


def require_unset(node: ir.Node, *names: str) -> None:
    """Declines a node in which one of these attributes is on."""
    for name in names:
        if setting(node, name):
            raise CannotRewrite(f"{name}={setting(node, name)} is not covered")


def require_unused(node: ir.Node, *indices: int) -> None:
    """Declines a node from which one of these outputs is read."""
    for index in indices:
        if index < len(node.outputs) and is_used(node.outputs[index]):
            raise CannotRewrite(f"its output {index} is not covered")
