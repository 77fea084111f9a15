"""Operators that convert to and from quantised types."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import ShapeRules

RULES = ShapeRules()


@RULES.register("QuantizeLinear", domain="com.microsoft")
@RULES.register("QuantizeLinear")
def _quantize(op: Operation) -> Fact:
    if op.has_input(2):
        return _converted(op, op.inputs[2].dtype)
    return _converted(op, ir.DataType(op.attribute("output_dtype") or ir.DataType.UINT8))


@RULES.register("DequantizeLinear", domain="com.microsoft")
@RULES.register("DequantizeLinear")
def _dequantize(op: Operation) -> Fact:
    chosen = op.attribute("output_dtype")
    return _converted(op, ir.DataType(chosen) if chosen else op.inputs[1].dtype)


@RULES.register("DynamicQuantizeLinear")
def _dynamic_quantize(op: Operation) -> list[Fact]:
    scale, zero_point = Fact(ir.DataType.FLOAT, ()), Fact(ir.DataType.UINT8, ())
    return [Fact(ir.DataType.UINT8, op.inputs[0].shape), scale, zero_point]


def _converted(op: Operation, dtype: ir.DataType | None) -> Fact:
    shape, scale = op.inputs[0].shape, op.inputs[1].shape
    if shape and scale and len(scale) == 1 and scale != (1,) and not op.attribute("block_size"):
        op.broadcast([shape[op.axis(len(shape), 1)]], scale)
    return Fact(dtype, shape)
