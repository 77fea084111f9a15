"""Finds out whether a batch that a model declares as dynamic serves only the export's rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, live_nodes, optional_input
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.keys import BROADCASTING, UNARY
from onnx_mend.passes.batching.traced_loop import TracedLoop
from onnx_mend.passes.rules.batching import LITERAL_ONE_IS_BATCH
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes.evidence.export_sizes import read_export_sizes
from onnx_mend.passes.sizes.evidence.relabelling import is_relabelled, traced_dims

_ROW_BY_ROW = (*UNARY, *BROADCASTING, "Clip", "Reshape")
_LAST_AXIS = ("Gemm", "LayerNormalization", "MatMul", "Softmax")


@dataclass(frozen=True)
class BakedRows:
    """A node that holds the batch at the export's `count` rows."""

    node: ir.Node
    count: int = 1
    rule: Rule | None = None


class DeclaredBatch:
    """One declared dim. Annotations say at which size it was exported, but never prove a fault."""

    def __init__(self, analysis: ShapeAnalysis, name: str, told: Mapping[str, int]) -> None:
        """`told` holds the sizes at export that the user gave."""
        self._analysis, self._graph = analysis, analysis.model.graph
        self._name, self._batch = name, dims.symbol(name)
        self._live = live_nodes(self._graph)
        self._nodes = [
            node for node in self._graph if node in self._live and not is_standard(node, "Constant")
        ]
        self._told = told
        self._sizes = {told[name]} if name in told else self._annotated_sizes()

    def baked_rows(self) -> BakedRows | None:
        """The first sign that other batches fail or go wrong."""
        if picks := TracedLoop(self._analysis, self._name).picks(self._nodes):
            return BakedRows(picks[0], len(picks))
        if self._sizes - {1}:
            return None
        literal = next(filter(self._has_literal_one, self._nodes), None)
        for node, is_exact in self._pins():
            if is_exact or self._sizes:
                return BakedRows(node)
            if node is literal:
                return BakedRows(node, rule=LITERAL_ONE_IS_BATCH)
        outputs = self._graph.outputs
        if literal is not None:
            if literal.op_type == "Resize" or any(map(self._is_falsely_declared, outputs)):
                return BakedRows(literal)
            has_rows = all(self._batch in self._shape(value) for value in outputs)
            is_static = has_rows and self._sizes and not self._has_computed_target()
            if is_static and any(map(self._may_mix_rows, self._nodes)):
                return BakedRows(literal, rule=LITERAL_ONE_IS_BATCH)
        joining = next(filter(self._joins_rows, self._nodes), None)
        # A static export copies whole shapes too, as TorchScript's does to index by a tensor.
        is_traced = self._name in traced_dims(self._analysis) and self._has_computed_target()
        if joining is not None and not is_traced and self.was_static():
            return BakedRows(joining, rule=LITERAL_ONE_IS_BATCH)
        cutting = next(filter(self._cuts_rows, self._nodes), None)
        if cutting is not None and self.was_static():
            return BakedRows(cutting, rule=LITERAL_ONE_IS_BATCH)
        return None

    def was_static(self) -> bool:
        """Whether the model has a fault which shows that this dim was a literal 1 at export."""
        analysis, told = self._analysis, self._told
        export = read_export_sizes(analysis, told, bool(told), is_relabelled(analysis))
        return self._name in export.frozen and export.sample[self._name] == 1

    def output_axes(self) -> dict[str, int]:
        """Where each output declares the batch, or else has it."""
        found: dict[str, int] = {}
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
            return axis == 0 and len(result) > 2 and result[0] == 1
        return self._has_literal_target(node) and (1,) in (result[:1], result[axis : axis + 1])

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

    def _has_literal_target(self, node: ir.Node) -> bool:
        target = self._analysis.fact(optional_input(node, 1))
        return is_standard(node, "Reshape") and target.ints is not None

    def _has_computed_target(self) -> bool:
        """Whether a Reshape computes its target from the batch."""
        reshapes = (node for node in self._nodes if is_standard(node, "Reshape"))
        targets = (self._analysis.fact(optional_input(node, 1)).dims or () for node in reshapes)
        return any(self._name in dims.symbols_of(*it) for it in targets)

    def _joins_rows(self, node: ir.Node) -> bool:
        if not is_standard(node, "Reshape", "Flatten"):
            return False
        source, result = self._shape(node.inputs[0]), self._shape(node.outputs[0])
        return self._batch in source and self._batch not in result

    def _cuts_rows(self, node: ir.Node) -> bool:
        """`x[:1]` was `x[:batch]` as likely as the first row."""
        if not is_standard(node, "Slice"):
            return False
        source, result = self._shape(node.inputs[0]), self._shape(node.outputs[0])
        is_literal = all(self._analysis.fact(it).ints is not None for it in node.inputs[1:3])
        return is_literal and any(
            old != new and self._name in dims.symbols_of(old) for old, new in zip(source, result)
        )

    def _may_mix_rows(self, node: ir.Node) -> bool:
        """Whether the node reads rows that were joined, and may work across them."""
        for value in node.inputs:
            shape = self._shape(value)
            axes = [a for a, dim in enumerate(shape) if self._name in dims.symbols_of(dim)]
            if not axes or self._batch in shape:
                continue
            is_in_order = dims.product(shape[: axes[0]]) == 1
            is_along_last = axes[-1] < len(shape) - 1 and attribute(node, "axis", -1) == -1
            is_apart = is_standard(node, *_ROW_BY_ROW) or (
                is_along_last and is_standard(node, *_LAST_AXIS)
            )
            if not is_in_order or not is_apart:
                return True
        return False
