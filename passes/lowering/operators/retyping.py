"""Runs an operator in another element type, between Casts."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.graph.nodes import (
    optional_input,
)
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Lowering,
    Outputs,
    lowering,
)


def computed_in(wide: ir.DataType) -> Lowering:
    """The lowering that takes the operands of the data's type to `wide`, and the results back."""

    @lowering(models="*")
    def between_casts(node: ir.Node, rewriter: Rewriter) -> Outputs:
        narrow, schema = data_type(node, rewriter.analysis), schema_at(node.op_type, rewriter.opset)
        if (
            schema is None
            or f"tensor({wide.name.lower()})" not in schema.inputs[_data_index(node)].types
        ):
            raise CannotRewrite(f"{node.op_type} does not take {wide.name.lower()}")
        kind = schema.inputs[_data_index(node)].type_str
        inputs = [
            rewriter.cast(it, wide) if it and _is_of(kind, schema.inputs, at) else it
            for at, it in enumerate(node.inputs)
        ]
        again = rewriter.make_node(
            node.op_type, inputs, node.op_type, len(node.outputs), **node.attributes
        )
        assert narrow is not None
        return [
            rewriter.cast(it, narrow) if _is_of(kind, schema.outputs, at) else it
            for at, it in enumerate(rewriter.insert(again).outputs)
        ]

    return between_casts


def data_type(node: ir.Node, analysis: ShapeAnalysis) -> ir.DataType | None:
    """The element type of what the node works on."""
    return analysis.fact(optional_input(node, _data_index(node))).dtype


def _data_index(node: ir.Node) -> int:
    return int(node.op_type == "Where")


def _is_of(kind: str, formals: Sequence[onnx.defs.OpSchema.FormalParameter], index: int) -> bool:
    """The last formal of a schema stands for any number of values."""
    return formals[min(index, len(formals) - 1)].type_str == kind
