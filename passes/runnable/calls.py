"""Looks for a fault in each call of a local function, which its merged facts would not show."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.base import PassContext

FaultTest: TypeAlias = Callable[[Operation, Sequence[Fact]], object]
"""Is true for a faulty node, given with the facts of its outputs."""


def operation_of(node: ir.Node, analysis: ShapeAnalysis) -> Operation:
    """A node outside any function, as a `FaultTest` takes it."""
    version = analysis.model.opset_imports.get(node.domain, 1)
    return Operation(analysis, node, list(map(analysis.fact, node.inputs)), version)


def inline_if_faulty(model: ir.Model, context: PassContext, is_faulty: FaultTest) -> bool:
    """Inlines the local functions if one has a fault, as each call may need another repair."""
    if not model.functions:
        return False
    search = _Search(model, context, is_faulty)
    search.run()
    if search.has_found:
        inline_functions(model)
        context.invalidate()
    return search.has_found


class _Search(ShapeAnalysis):
    walks_again = False

    def __init__(self, model: ir.Model, context: PassContext, is_faulty: FaultTest) -> None:
        super().__init__(model, context.rules)
        self._is_faulty, self._outside = is_faulty, set(all_nodes(model.graph))
        self.has_found = False

    def apply_rule(self, node: ir.Node, inputs: Sequence[Fact]) -> Sequence[Fact]:
        outputs = super().apply_rule(node, inputs)
        if not self.has_found and node not in self._outside:
            op = Operation(self, node, inputs, self.calls.opsets.get(node.domain, 1))
            with contextlib.suppress(Undecided):
                self.has_found = bool(self._is_faulty(op, outputs))
        return outputs
