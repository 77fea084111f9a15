"""The shape builder for graphs that are built by hand: it needs no model, and annotates results."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.rewriting.shape_emitter import ShapeEmitter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis


class ShapeBuilder(ShapeEmitter):
    """Emits the Shape, Gather, Concat and arithmetic nodes behind a shape, and shares them.

    Shape nodes go right after the values that they read. The Expand, Reshape or Resize itself
    goes at the end of the graph. With an `analysis`, its dims are entries too.
    """

    def __init__(self, graph: ir.Graph, analysis: ShapeAnalysis | None = None) -> None:
        if "" not in graph.opset_imports:
            raise UsageError('the graph has no default opset: give it opset_imports={"": 18}')
        super().__init__(Rewriter(ir.Model(graph, ir_version=10)), analysis)

    def _result(self, value: ir.Value, name: str | None, is_shared: bool = False) -> ir.Value:
        value = super()._result(value, name, is_shared)
        if value.type is None:
            fact = self._fact(value)
            value.type = None if fact.dtype is None else ir.TensorType(fact.dtype)
            value.shape = None if fact.shape is None else ir.Shape(map(_declarable, fact.shape))
        return value


def _declarable(dim: Dim) -> int | str | None:
    """A dim as onnx-ir reads it, or None if it is no expression of named input dims."""
    if isinstance(dim, int):
        return dim
    if any(name.startswith("?") for name in dim.symbols):
        return None
    return str(dim) if dims.symbol_name(dim) or all(map(str.isidentifier, dim.symbols)) else None
