"""Takes a quantised tensor to floats and back."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.passes.lowering.formulas import formula

FLOAT = ir.DataType.FLOAT

_AS_FLOAT = "onnx_mend.levels"
"""In a quantised value's `meta`: the same in float32. Reading that spares a Cast."""


def as_float(rewriter: Rewriter, value: ir.Value) -> ir.Value:
    """The value in float32."""
    levels = value.meta.get(_AS_FLOAT)
    if isinstance(levels, ir.Value) and levels.graph is value.graph:
        return levels
    return rewriter.cast(in_a_common_type(rewriter, value), FLOAT)


def in_a_common_type(rewriter: Rewriter, value: ir.Value) -> ir.Value:
    """Integers of fewer than 8 bits become int8, and such floats float32, if they are constant."""
    dtype = rewriter.dtype(value)
    if dtype.bitwidth > 8 or (dtype.bitwidth == 8 and dtype.is_integer()):
        return value
    if (tensor := constant_tensor(value)) is None:
        raise CannotRewrite(f"{dtype.name.lower()} is covered only in constants")
    return rewriter.constant(tensor.numpy().astype(np.int8 if dtype.is_integer() else "f4"))


def along(rewriter: Rewriter, value: ir.Value, trailing: int = 0) -> ir.Value:
    """A scale or a zero point in float32. A vector goes before `trailing` other axes."""
    value, shape = as_float(rewriter, value), rewriter.dims(value)
    if shape == [1]:
        return rewriter.builder.reshape(value, [])
    return rewriter.unsqueeze(value, *range(1, trailing + 1)) if len(shape) == 1 else value


def centred(rewriter: Rewriter, x: ir.Value, zero: ir.Value | None, trailing: int = 0) -> ir.Value:
    """`x - zero` in float32."""
    x = as_float(rewriter, x)
    return x if zero is None else rewriter.add("Sub", x, along(rewriter, zero, trailing))


def dequantized(
    rewriter: Rewriter, x: ir.Value, scale: ir.Value, zero: ir.Value | None
) -> ir.Value:
    """The floats that a tensor with one scale stands for."""
    return rewriter.add("Mul", centred(rewriter, x, zero), along(rewriter, scale))


def to_levels(
    rewriter: Rewriter, steps: ir.Value, zero: ir.Value | None, dtype: ir.DataType
) -> ir.Value:
    """The nearest levels to a number of steps from the zero point."""
    if not dtype.is_integer() or dtype.bitwidth not in (8, 16):
        raise CannotRewrite(f"quantising to {dtype.name.lower()} is not covered")
    origin = rewriter.number(0, FLOAT) if zero is None else along(rewriter, zero)
    bounds = (rewriter.number(int(bound), FLOAT) for bound in (dtype.min, dtype.max))
    levels = formula(rewriter, "quantized.to_levels", steps, origin, *bounds)
    if dtype == ir.DataType.INT16 and rewriter.opset >= 21:  # more widely known than this Cast
        neutral = rewriter.number(1, FLOAT), rewriter.number(0, dtype)
        result = rewriter.add("QuantizeLinear", levels, *neutral)
    else:
        result = rewriter.cast(levels, dtype)
    result.meta[_AS_FLOAT] = levels
    return result


def quantized(
    rewriter: Rewriter, x: ir.Value, scale: ir.Value, zero: ir.Value | None, dtype: ir.DataType
) -> ir.Value:
    """The levels for floats, with one scale."""
    return to_levels(rewriter, rewriter.add("Div", x, along(rewriter, scale)), zero, dtype)
