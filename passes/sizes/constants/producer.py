"""One node on the way from a folded tensor up to what it was computed from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.sizes.constants.contents import SampleContents
from onnx_mend.passes.sizes.generators.content import Context
from onnx_mend.passes.sizes.generators.nodes import Recomputed
from onnx_mend.passes.sizes.generators.programs import Program, combine

Shape = tuple[Dim, ...]


class Finder(Protocol):
    """What a step may use of the `ProgramFinder` that takes it."""

    contents: SampleContents
    context: Context

    def fact_of(self, value: ir.Value | None) -> Fact: ...
    def programs(self, value: ir.Value, shape: Sequence[Dim]) -> list[Program]: ...


@dataclass(frozen=True)
class Producer:
    """A node, one of whose results must get this shape."""

    finder: Finder
    node: ir.Node
    result: ir.Value
    shape: Shape

    def own(self, index: int) -> tuple[int, ...]:
        """An operand's shape as it is."""
        return self.finder.fact_of(self.value(index)).static_shape or ()

    def value(self, index: int) -> ir.Value:
        """An operand."""
        value = self.node.inputs[index]
        assert value is not None
        return value

    def operand(self, index: int, shape: Sequence[Dim]) -> list[Program]:
        """The programs for an operand at a shape."""
        return self.finder.programs(self.value(index), shape)

    def broadcast(self, index: int) -> list[Program]:
        """The programs for an operand that broadcasts to the result."""
        return self.operand(index, aligned(self.own(index), self.shape))

    def again(self, *operands: list[Program]) -> list[Program]:
        """The node once more, with new leading operands."""
        dtype = self.finder.fact_of(self.result).dtype
        return combine(operands, lambda terms: Recomputed(self.result, dtype, tuple(terms)))

    def axis(self, default: int = 0) -> int:
        """The node's `axis`, counted from the front of its first operand."""
        return self.node.attributes.get_int("axis", default) % max(len(self.own(0)), 1)


def aligned(own: Sequence[int], shape: Sequence[Dim]) -> list[Dim]:
    """The shape at which an operand broadcasts to this one."""
    return [1 if size == 1 else dim for size, dim in zip(own, shape[len(shape) - len(own) :])]
