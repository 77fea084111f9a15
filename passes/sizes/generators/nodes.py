"""Terms for what the graph already has: a value as it is, and a node with other operands."""

from __future__ import annotations

import functools
import textwrap
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.generators.terms import Array, SizeOf, Term

_LONGEST_TEXT = 80


class _FromGraph(Term):
    """Its content is the runtime's to compute: it may hold weights, or any operator."""

    def evaluate(self, size_of: SizeOf) -> Array:
        raise TypeError(f"{self} is computed by the graph's own nodes")


@dataclass(frozen=True)
class Existing(_FromGraph):
    """A value of the graph."""

    value: ir.Value
    element_type: ir.DataType | None

    @property
    def dtype(self) -> ir.DataType:
        return self.element_type or ir.DataType.UNDEFINED

    def build(self, rewriter: Rewriter) -> ir.Value:
        return self.value

    def __str__(self) -> str:
        return repr(self.value.name)


@dataclass(frozen=True, eq=False)
class Recomputed(_FromGraph):
    """The node that gave `value` once more, with these for the first operands that it has."""

    value: ir.Value
    element_type: ir.DataType | None
    operands: tuple[Term, ...]

    @property
    def dtype(self) -> ir.DataType:
        return self.element_type or ir.DataType.UNDEFINED

    @property
    def _node(self) -> ir.Node:
        node = self.value.producer()
        assert node is not None
        return node

    def build(self, rewriter: Rewriter) -> ir.Value:
        node, operands = self._node, iter([operand.emit(rewriter) for operand in self.operands])
        inputs = [None if old is None else next(operands, old) for old in node.inputs]
        again = rewriter.make_node(node.op_type, inputs, node.op_type, **node.attributes)
        again.domain = node.domain
        return rewriter.insert(again).outputs[0]

    @functools.cached_property
    def _text(self) -> str:
        operands = textwrap.shorten(", ".join(map(str, self.operands)), _LONGEST_TEXT)
        return f"{self._node.op_type}({operands})"

    def __str__(self) -> str:
        return self._text
