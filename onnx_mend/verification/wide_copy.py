"""A copy of a float16 model that computes in float32, and also returns how large its values are."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.evaluation.evaluator import MOVING_OPERATORS
from onnx_mend.ir_utils.graph.nodes import bodies, is_standard
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.passes.runnable.mend_overflows import bound_fills
from onnx_mend.passes.runnable.retyping import Retyper

GAUGES = "mend/gauges"
"""The added output. For each gauged value it has the largest magnitude, and then their sum."""
OVERFLOW = 65520.0
"""The least number that float16 rounds to infinity."""


class Gauged(NamedTuple):
    """The names of a float16 value and of its node."""

    value: str
    node: str | None


class WideCopy:
    """With `fill`, infinite constants get that size. The `overflowing` values act as float16."""

    def __init__(
        self,
        source: ir.Model,
        rules: ShapeRules | None,
        fill: float | None,
        overflowing: Collection[str],
    ) -> None:
        self.model = model = source.clone()
        self.gauged: list[Gauged] = []
        inline_functions(model)
        self._rewriter = rewriter = Rewriter(model, ShapeAnalysis(model, rules).run())
        if fill is not None:
            bound_fills(rewriter, fill)
        retyper = Retyper(rewriter)
        retyper.widen(model.graph, lambda _: True)
        self._halves = {wide: half for half, wide in retyper.twins.items()}
        self._overflowing = overflowing
        gauges = self._joined(model.graph, self._gauge_graph(model.graph))
        gauges.name, gauges.shape = GAUGES, ir.Shape([None])
        model.graph.outputs.append(gauges)
        rewriter.finish()

    def _gauge_graph(self, graph: ir.Graph) -> list[ir.Value]:
        gauges = []
        for node in list(graph):
            if is_standard(node, "If", "Loop"):
                gauges += self._gauge_bodies(node)
            for value in node.outputs:
                half = self._halves.get(value)
                if half is not None and (half.is_graph_output() or _may_grow(node)):
                    self.gauged.append(Gauged(half.name or "", node.name))
                    self._rewriter.before(half.producer())
                    gauges += self._gauge(value, half.name in self._overflowing)
        return gauges

    def _gauge(self, value: ir.Value, overflows: bool) -> list[ir.Value]:
        add, readers = self._rewriter.add, list(value.uses())
        sizes = add("Abs", value)
        if overflows:  # A division by 0 gives the infinity of the right sign.
            fits = add("Less", sizes, self._rewriter.constant(OVERFLOW, np.float32))
            typed = add("Div", value, add("Cast", fits, to=int(DataType.FLOAT)))
            for user, index in readers:
                user.replace_input_with(index, typed)
        flat = add("Reshape", sizes, self._rewriter.constant([-1]))
        return [add("ReduceMax", flat), add("ReduceSum", flat)]

    def _gauge_bodies(self, node: ir.Node) -> list[ir.Value]:
        """A branch gives zeros for the other's values. A Loop gives a row for each trip."""
        rewriter, graphs = self._rewriter, bodies(node)
        start, parts = len(self.gauged), []
        for body in graphs:
            before = len(self.gauged)
            parts.append((before, self._gauge_graph(body), len(self.gauged)))
        if (end := len(self.gauged)) == start:
            return []
        for body, (first, own, last) in zip(graphs, parts):
            padded = [self._zeros(first - start), *own, self._zeros(end - last)]
            body.outputs.append(self._joined(body, padded))
        node.resize_outputs(len(node.outputs) + 1)
        gauges = node.outputs[-1]
        gauges.name = rewriter.unique_name(f"{GAUGES}/body")
        if node.op_type == "If":
            return [gauges]
        node.append(end_of_loop := rewriter.make_node("Identity", [gauges], "Identity"))
        rewriter.before(end_of_loop)
        rows = rewriter.add("Reshape", gauges, rewriter.constant([-1, 2 * (end - start)]))
        peaks = rewriter.add_with_axes("ReduceMax", rows, [0], keepdims=0)
        # A maximum may pass over a NaN. A sum does not.
        sums = rewriter.add_with_axes("ReduceSum", rows, [0], keepdims=0)
        return [
            rewriter.add("Where", rewriter.constant([True, False] * (end - start)), peaks, sums)
        ]

    def _zeros(self, count: int) -> ir.Value:
        return self._rewriter.constant(np.zeros(2 * count, np.float32))

    def _joined(self, graph: ir.Graph, vectors: list[ir.Value]) -> ir.Value:
        node = self._rewriter.make_node("Concat", [self._zeros(0), *vectors], "Concat", axis=0)
        graph.append(node)
        node.outputs[0].type = ir.TensorType(DataType.FLOAT)
        return node.outputs[0]


def _may_grow(node: ir.Node) -> bool:
    return node.op_type not in MOVING_OPERATORS and not bodies(node)
