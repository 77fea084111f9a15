"""Finds out whether a batch that a model declares as dynamic serves only the export's rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.nodes import attribute, is_standard, live_nodes, optional_input
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.regions import reads
from onnx_mend.passes.rules.batching import LITERAL_ONE_IS_BATCH
from onnx_mend.passes.rules.rule import Rule


@dataclass(frozen=True)
class BakedRows:
    """A node that holds the batch at the export's `count` rows."""

    node: ir.Node
    count: int = 1
    rule: Rule | None = None


class DeclaredBatch:
    """One declared dim. Annotations say at which size it was exported, but never prove a fault."""

    def __init__(self, analysis: ShapeAnalysis, name: str, told: int | None) -> None:
        self._analysis, self._graph = analysis, analysis.model.graph
        self._name, self._batch = name, dims.symbol(name)
        self._live = live_nodes(self._graph)
        self._nodes = [node for node in self._graph if node in self._live]
        self._sizes = {told} if told is not None else self._annotated_sizes()

    def baked_rows(self) -> BakedRows | None:
        """The first sign that other batches fail or go wrong."""
        if (traced := self._traced_loop()) is not None:
            return traced
        if self._sizes - {1}:
            return None
        literal = next(filter(self._has_literal_one, self._nodes), None)
        for node, is_exact in self._pins():
            if is_exact or self._sizes:
                return BakedRows(node)
            if literal is not None:
                return BakedRows(literal, rule=LITERAL_ONE_IS_BATCH)
        if literal is None:
            return None
        if literal.op_type == "Resize" or any(map(self._is_falsely_declared, self._graph.outputs)):
            return BakedRows(literal)
        is_static_export = self._sizes and not self._reads_batch()
        if is_static_export and all(self._batch in self._shape(v) for v in self._graph.outputs):
            return BakedRows(literal, rule=LITERAL_ONE_IS_BATCH)
        return None

    def output_axes(self) -> dict[str, int]:
        """Where each output declares the batch, or else has it."""
        found = {}
        for value in self._graph.outputs:
            for shape in (list(map(str, value.shape or ())), list(map(str, self._shape(value)))):
                if self._name in shape:
                    found.setdefault(value.name or "", shape.index(self._name))
        return found

    def outputs_have_room(self) -> bool:
        """Whether each output has an axis for the batch, so that one row keeps its shape."""
        named = self.output_axes()
        return all(
            value.name in named or 1 in self._shape(value) or 1 in list(value.shape or ())
            for value in self._graph.outputs
        )

    def _shape(self, value: ir.Value | None) -> tuple[Dim, ...]:
        return self._analysis.fact(value).shape or ()

    def _annotated_sizes(self) -> set[int]:
        return {
            claim
            for node in self._nodes
            for value in node.outputs
            if value.shape is not None and len(value.shape) == len(self._shape(value))
            for dim, claim in zip(self._shape(value), value.shape)
            if isinstance(claim, int) and claim > 0 and dim == self._batch
        }

    def _pins(self) -> Iterator[tuple[ir.Node, bool]]:
        """The nodes that tie the batch to a number, each with whether that is plainly 1."""
        for pin in self._analysis.constraints:
            sides = sorted((dims.symbols_of(pin.left), dims.symbols_of(pin.right)), key=len)
            if (
                pin.kind != "equal"
                or self._name not in sides[1] | sides[0]
                or pin.node not in self._live
            ):
                continue
            try:
                gaps = [dims.substitute(pin.left - pin.right, {self._name: n}) for n in (1, 2, 3)]
            except ZeroDivisionError:
                continue
            if gaps[0] == 0 != gaps[1] and gaps[2] == 2 * gaps[1]:
                yield pin.node, True
            elif (
                sides[0] < sides[1] and self._name not in sides[0] and not isinstance(gaps[0], int)
            ):
                yield pin.node, False

    def _has_literal_one(self, node: ir.Node) -> bool:
        if not is_standard(node, "Reshape", "Resize") or node in self._analysis.malformed:
            return False
        source, result = self._shape(node.inputs[0]), self._shape(node.outputs[0])
        if self._batch not in source or self._batch in result:
            return False
        axis = source.index(self._batch)
        if node.op_type == "Resize":
            return result[axis : axis + 1] == (1,)
        is_literal = self._analysis.fact(optional_input(node, 1)).ints is not None
        return is_literal and (1,) in (result[:1], result[axis : axis + 1])

    def _is_falsely_declared(self, output: ir.Value) -> bool:
        shape = self._shape(output)
        if output.shape is None or len(output.shape) != len(shape):
            return False
        return any(
            (dim == 1 and str(claim) == self._name)
            or (
                isinstance(claim, int) and dim != self._batch and self._name in dims.symbols_of(dim)
            )
            for dim, claim in zip(shape, output.shape)
        )

    def _reads_batch(self) -> bool:
        """Whether any Reshape computes its target from the batch."""
        targets = (optional_input(n, 1) for n in self._nodes if is_standard(n, "Reshape"))
        return any(
            self._name in dims.symbols_of(*self._analysis.fact(t).dims or ()) for t in targets
        )

    # A Python loop over the rows is traced as one pick for each row that it saw.

    def _traced_loop(self) -> BakedRows | None:
        """An output that is to have all rows, and gets its data from the first ones alone."""
        whole = {value for value in self._graph.inputs if self._batch in self._shape(value)}
        picks: dict[ir.Value, dict[int, ir.Node]] = {}
        scattered: set[ir.Value] = set()
        for node in self._nodes:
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
        for output in self._graph.outputs:
            rows = picks.get(output, {})
            is_batch = output in scattered or self._claims_rows(output, len(rows))
            if rows and is_batch and sorted(rows) == list(range(len(rows))):
                return BakedRows(rows[0], len(rows))
        return None

    def _picked_row(self, node: ir.Node) -> int | None:
        if (
            not is_standard(node, "Gather", "Slice", "SequenceAt")
            or node in self._analysis.malformed
        ):
            return None
        data, *lists = (self._analysis.fact(value) for value in node.inputs)
        first = lists[0].ints if lists else None
        if first is None or len(first) != 1:
            return None
        source = node.inputs[0] and node.inputs[0].producer()
        if node.op_type == "SequenceAt" and source and is_standard(source, "SplitToSequence"):
            data, axis = self._analysis.fact(source.inputs[0]), attribute(source, "axis", 0)
        elif node.op_type == "Slice":
            axis = ((lists[2].ints or (None,)) if len(lists) > 2 else (0,))[0]
            axis = axis if lists[1].ints == (first[0] + 1,) else None
        else:
            axis = attribute(node, "axis", 0)
        return (
            first[0]
            if data.shape and axis is not None and data.shape[axis] == self._batch
            else None
        )

    def _fills_rows(self, node: ir.Node) -> bool:
        is_scatter = is_standard(node, "ScatterND") and node not in self._analysis.malformed
        return (
            is_scatter
            and self._shape(node.inputs[0])[:1] == (self._batch,)
            and (self._analysis.fact(node.inputs[1]).static_shape is not None)
        )

    def _claims_rows(self, output: ir.Value, count: int) -> bool:
        pairs = zip(self._shape(output), output.shape or ())
        fixed = (count, dims.minimum(self._batch, count))
        return any(dim in fixed and str(claim) == self._name for dim, claim in pairs)
