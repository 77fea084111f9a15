"""Finds a Python loop over the rows, which a tracer leaves as one pick for each row that it saw."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.regions import reads


class TracedLoop:
    """Looks for an output that is to have all rows, and gets its data from the first ones alone."""

    def __init__(self, analysis: ShapeAnalysis, name: str) -> None:
        self._analysis, self._fact, self._batch = analysis, analysis.fact, dims.symbol(name)

    def picks(self, nodes: Sequence[ir.Node]) -> list[ir.Node]:
        """The nodes that pick rows 0, 1, ... for such an output. Empty if there is none."""
        if all(self._picked_row(node) is None for node in nodes):
            return []
        graph = self._analysis.model.graph
        whole = {value for value in graph.inputs if self._batch in (self._fact(value).shape or ())}
        picks: dict[ir.Value, dict[int, ir.Node]] = {}
        scattered: set[ir.Value] = set()
        for node in nodes:
            sources = [] if is_standard(node, "Shape", "Size") else reads(node)
            rows = {row: it for value in sources for row, it in picks.get(value, {}).items()}
            if not whole.isdisjoint(sources):
                if (row := self._picked_row(node)) is None:
                    whole.update(node.outputs)
                    continue
                rows[row] = node
            if rows:
                picks.update(dict.fromkeys(node.outputs, rows))
                if self._fills_rows(node) or not scattered.isdisjoint(sources):
                    scattered.update(node.outputs)
        for output in graph.outputs:
            rows = picks.get(output, {})
            is_batch = output in scattered or self._claims_rows(output, len(rows))
            if rows and is_batch and sorted(rows) == list(range(len(rows))):
                return [rows[row] for row in sorted(rows)]
        return []

    def _picked_row(self, node: ir.Node) -> int | None:
        is_pick = is_standard(node, "Gather", "Slice", "SequenceAt") and len(node.inputs) > 1
        first = self._fact(node.inputs[1]).ints if is_pick else None
        if first is None or len(first) != 1 or node in self._analysis.malformed:
            return None
        data, axis = node.inputs[0], attribute(node, "axis", 0)
        source = data and data.producer()
        if source and is_standard(source, "SplitToSequence"):
            data, axis = source.inputs[0], attribute(source, "axis", 0)
        elif node.op_type == "Slice":
            ends, axes, *_ = (*(self._fact(v).ints for v in node.inputs[2:] if v), (0,))
            if ends != (first[0] + 1,) or not axes:
                return None
            axis = axes[0]
        shape = self._fact(data).shape
        return first[0] if shape and shape[axis] == self._batch else None

    def _fills_rows(self, node: ir.Node) -> bool:
        if not is_standard(node, "ScatterND") or node in self._analysis.malformed:
            return False
        data, indices = map(self._fact, node.inputs[:2])
        return (data.shape or ())[:1] == (self._batch,) and indices.static_shape is not None

    def _claims_rows(self, output: ir.Value, count: int) -> bool:
        pairs = zip(self._fact(output).shape or (), output.shape or ())
        fixed = (count, dims.minimum(self._batch, count))
        return any(dim in fixed and str(claim) == str(self._batch) for dim, claim in pairs)
