"""Nodes that sum up an axis of a folded tensor, as in `x / x[-1]` and `x - x.mean()`.

Their results have no axis that grows, and yet they change when the tensor does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, optional_input, upstream_values
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.sizes.generators.programs import UnrestorableError

Shape = tuple[Dim, ...]


class Summaries:
    """Remembers which folded tensors grow, and tells the nodes that sum up such an axis."""

    def __init__(self, fact_of: Callable[[ir.Value], Fact]) -> None:
        self._fact_of = fact_of
        self._grown: dict[ir.Value, set[Shape]] = defaultdict(set)
        self.count = 0
        """Of the grown shapes that some node sums up. Earlier results are stale if it rises."""

    def note(self, value: ir.Value, shape: Shape) -> None:
        """Records that the value is wanted at a dynamic shape."""
        if shape not in self._grown[value]:
            self._grown[value].add(shape)
            readers = (node for node, index in value.uses() if index == 0)
            self.count += any(self._sums_up(node, shape) for node in readers)

    def reach(self, value: ir.Value) -> bool:
        """Whether the value is computed from a summary of an axis that grows."""
        node = value.producer()
        if node is None or not self.count:
            return False
        earlier = filter(None, (it.producer() for it in upstream_values(node)))
        return any(map(self.is_summary, (node, *earlier)))

    def is_summary(self, node: ir.Node) -> bool:
        """Whether the node sums up an axis that grows."""
        return bool(self._shapes(node))

    def operand_shape(self, node: ir.Node, result: Shape) -> Shape:
        """The grown shape of which a summary gives `result`."""
        axes, wanted = self._axes(node), _dynamic(result)
        fitting = [
            shape
            for shape in self._shapes(node)
            if _dynamic(tuple(dim for a, dim in enumerate(shape) if a not in axes)) == wanted
        ]
        if len(fitting) != 1:
            raise UnrestorableError("it sums up an axis whose length is not known")
        return fitting[0]

    def _shapes(self, node: ir.Node) -> list[Shape]:
        source = optional_input(node, 0)
        grown = self._grown.get(source, ()) if source else ()
        return [shape for shape in grown if self._sums_up(node, shape)]

    def _sums_up(self, node: ir.Node, shape: Shape) -> bool:
        return any(not isinstance(shape[axis], int) for axis in self._axes(node))

    def _axes(self, node: ir.Node) -> set[int]:
        """The axes that the node reduces, or of which it takes the last entry."""

        def ints(index: int) -> tuple[int, ...]:
            value = optional_input(node, index)
            return (self._fact_of(value).ints if value else None) or ()

        source = optional_input(node, 0)
        rank = (self._fact_of(source).rank if source else 0) or 0
        axes: list[int] = []
        if is_standard(node, "Slice"):
            axes = [axis for axis, start in zip(ints(3) or range(rank), ints(1)) if start == -1]
        elif is_standard(node, "Gather") and ints(1) == (-1,):
            axes = [attribute(node, "axis", 0)]
        elif not node.domain and node.op_type.startswith("Reduce"):
            axes = list(attribute(node, "axes") or ints(1) or range(rank))
        return {axis % rank for axis in axes if rank}


def _dynamic(shape: Shape) -> list[Dim]:
    return [dim for dim in shape if not isinstance(dim, int)]
