"""A node as a shape rule sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Fact

if TYPE_CHECKING:
    from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis


class Operation:
    """One node, the facts of its inputs, and the means to state what it requires of them."""

    __slots__ = ("analysis", "inputs", "node", "version")

    def __init__(
        self, analysis: ShapeAnalysis, node: ir.Node, inputs: Sequence[Fact], version: int
    ) -> None:
        self.analysis, self.node, self.inputs, self.version = analysis, node, inputs, version

    def has_input(self, index: int) -> bool:
        """Whether the node is given this optional input."""
        return index < len(self.inputs) and self.node.inputs[index] is not None

    def input(self, index: int) -> Fact:
        """The fact of an input; nothing is known of one that is left out."""
        return self.inputs[index] if index < len(self.inputs) else UNKNOWN

    def attribute(self, name: str, default: Any = None) -> Any:
        """The value of an attribute."""
        attribute = self.node.attributes.get(name)
        return default if attribute is None else attribute.value

    def fresh(self) -> Dim:
        """A new symbol, for a dim that is not known."""
        return self.analysis.fresh()

    def equal(self, first: Dim, second: Dim) -> Dim:
        """States that the node fails unless the dims are equal, and returns the plainer one."""
        return self.analysis.require_equal(first, second, self.node)

    def broadcast(self, *shapes: Sequence[Dim]) -> tuple[Dim, ...]:
        """States that the shapes are broadcast against each other, and returns the result."""
        result: list[Dim] = [1] * max(map(len, shapes))
        for shape in shapes:
            for axis, dim in enumerate(shape, len(result) - len(shape)):
                result[axis] = self.analysis.require_broadcast(result[axis], dim, self.node)
        return tuple(result)
