"""Workarounds that are tables: for each operator, when IREE fails on it and what replaces it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import Workaround, require_unused

MICROSOFT = "com.microsoft"
CONV_ATTRIBUTES = "auto_pad dilations group kernel_shape pads strides"

Outputs: TypeAlias = "Sequence[ir.Value | None]"
Build: TypeAlias = Callable[[ir.Node, Rewriter], Outputs]
Condition: TypeAlias = Callable[[ir.Node, ShapeAnalysis], object]


@dataclass(frozen=True)
class Decomposition:
    """One way to write an operator with others."""

    build: Build
    problem: str
    """What IREE does with the node. `{op}` stands for the operator."""
    when: Condition | None
    models: tuple[str, ...]
    """The attributes that `build` is right for at any value; `*` if it hands them all on."""
    only: Mapping[str, object]
    """The attributes that it is right for at one value."""

    def require_modelled(self, node: ir.Node) -> None:
        """Declines every other attribute, also one that a later opset brings."""
        for name in () if self.models == ("*",) else node.attributes:
            given = attribute(node, name)
            if name not in self.models and (name not in self.only or self.only[name] != given):
                raise CannotRewrite(f"{name}={given} is not covered")


class Decompositions:
    """A table of decompositions by domain and operator."""

    def __init__(self, domain: str = "", problem: str = "") -> None:
        self._domain, self._problem = domain, problem
        self._rows: dict[tuple[str, str], list[Decomposition]] = {}

    def register(
        self,
        *op_types: str,
        problem: str | None = None,
        when: Condition | None = None,
        models: str = "",
        only: Mapping[str, object] | None = None,
        domain: str | None = None,
    ) -> Callable[[Build], Build]:
        """Decorates a function that gives a node's outputs. `models` is a list of words."""

        def add(build: Build) -> Build:
            text, names = problem or self._problem, tuple(models.split())
            for op_type in op_types:
                key = (self._domain if domain is None else domain, op_type)
                self._rows.setdefault(key, []).append(
                    Decomposition(build, text, when, names, only or {})
                )
            return build

        return add

    def matching(self, node: ir.Node, analysis: ShapeAnalysis) -> Iterator[Decomposition]:
        """The rows whose problem the node has."""
        for row in self._rows.get((node.domain, node.op_type), ()):
            if row.when is None or row.when(node, analysis):
                yield row


def fused_table() -> Decompositions:
    """An empty table for operators of onnxruntime."""
    problem = "{op} is onnxruntime's own, and IREE lowers few such operators"
    return Decompositions(MICROSOFT, problem)


class Decompose(Workaround):
    """Replaces each node by the first decomposition in `tables` that matches it."""

    tables: ClassVar[Sequence[Decompositions]]
    revisits = True

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        row = self._find(node, analysis)
        return None if row is None else row.problem.format(op=node.op_type)

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        row = self._find(node, rewriter.analysis)
        assert row is not None
        row.require_modelled(node)
        outputs = [*row.build(node, rewriter), *[None] * len(node.outputs)]
        require_unused(node, *(index for index, value in enumerate(outputs) if value is None))
        rewriter.before(node).replace_node(node, *outputs)

    def _find(self, node: ir.Node, analysis: ShapeAnalysis) -> Decomposition | None:
        return next((row for table in self.tables for row in table.matching(node, analysis)), None)


class Ops:
    """Adds nodes as in `op.Mul(x, 0.5)`.

    A number or a dim takes the type of the last value among the inputs, and a list is a shape.
    """

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        def add(*inputs: Any, **attributes: Any) -> ir.Value:
            like = [value for value in inputs if isinstance(value, ir.Value)][-1:]
            values = (self._value(given, *like) for given in inputs)
            return self._rewriter.add(op_type, *values, **attributes)

        return add

    def _value(self, given: Any, like: ir.Value | ir.DataType = ir.DataType.INT64) -> Any:
        if given is None or isinstance(given, ir.Value):
            return given
        if isinstance(given, list):
            return self._rewriter.builder.shape(given)
        return self._rewriter.number(given, like)


def is_integer(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the first input holds integers."""
    dtype = analysis.fact(node.inputs[0]).dtype
    return dtype is not None and dtype.is_integer()


def is_dynamic(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the first input has a dim that is not a number."""
    return analysis.fact(node.inputs[0]).static_shape is None


def statistics_type(dtype: ir.DataType) -> ir.DataType:
    """The type in which to take sums: squares overflow in half precision."""
    return dtype if dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT


def attributes_of(node: ir.Node, names: str) -> dict[str, ir.Attr]:
    """Those of these attributes that the node has, to hand on."""
    return {name: node.attributes[name] for name in names.split() if name in node.attributes}


def constant_ints(rewriter: Rewriter, value: ir.Value) -> tuple[int, ...]:
    """The elements of an input that has to be known."""
    known = rewriter.fact(value).ints
    if known is None:
        raise CannotRewrite(f"{value.name!r} is not a constant")
    return known


def size_of(rewriter: Rewriter, value: ir.Value) -> Dim:
    """An integer tensor of one element as a dim."""
    known = rewriter.fact(value).dims
    if known and rewriter.builder.can_build(known[0]):
        return known[0]
    return rewriter.dim_of(rewriter.builder.reshape(rewriter.cast(value, ir.DataType.INT64), []))


def result_dims(node: ir.Node, rewriter: Rewriter) -> list[Dim]:
    """The dims of the first output, where they follow from the inputs' dims."""
    shape = rewriter.fact(node.outputs[0]).shape
    if shape is None or not all(rewriter.is_known_before(node, dim) for dim in shape):
        raise CannotRewrite("the shape of its result is not known beforehand")
    return list(shape)
