"""Operators that make a tensor from a shape, or a shape from a tensor."""

from __future__ import annotations

import itertools
import math

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.shapes import arithmetic
from onnx_mend.ir_utils.shapes.facts import (
    Element,
    Fact,
    Ratio,
    fact_of_tensor,
    fact_with,
    rearranged,
)
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided, normalise_axis
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules.elementwise import spread

RULES = ShapeRules()

_INT64 = ir.DataType.INT64
_LITERAL_TYPES = {"int": _INT64, "float": ir.DataType.FLOAT, "string": ir.DataType.STRING}


@RULES.register("Constant")
def _constant(op: Operation) -> Fact:
    for name in op.node.attributes.data:
        value = op.attribute(name)
        if value is None:
            continue
        if name == "value":
            return fact_of_tensor(value)
        dtype = _LITERAL_TYPES.get(name.removeprefix("value_").removesuffix("s"))
        if dtype is not None:
            shape, items = ((len(value),), value) if name.endswith("s") else ((), [value])
            return fact_with(dtype, shape, (arithmetic.fit(op, item, dtype) for item in items))
    raise Undecided


@RULES.register("Shape")
def _shape(op: Operation) -> Fact:
    shape = op.inputs[0].shape
    if shape is None:
        return Fact(_INT64, (op.fresh(),))
    part = shape[op.attribute("start", 0) : op.attribute("end")]
    return fact_with(_INT64, (len(part),), part)


@RULES.register("Size")
def _size(op: Operation) -> Fact:
    shape = op.inputs[0].shape
    return fact_with(_INT64, (), [None if shape is None else op.product(shape)])


@RULES.register("ConstantOfShape")
def _constant_of_shape(op: Operation) -> Fact:
    value = op.attribute("value")
    fill = Fact(ir.DataType.FLOAT, (), (0.0,)) if value is None else fact_of_tensor(value)
    shape = tuple(map(op.or_fresh, op.entries(0)))
    result = Fact(fill.dtype, shape)
    if result.static_shape is None or not fill.elements:
        return result
    count = min(math.prod(result.static_shape), 1 << 16)
    return fact_with(fill.dtype, shape, itertools.repeat(fill.elements[0], count))


@RULES.register("Expand")
def _expand(op: Operation) -> Fact:
    source, entries = op.shape(0), op.entries(1)
    target = [1 if entry is None or _is_negative(entry) else entry for entry in entries]
    shape = list(op.broadcast(source, target))
    for axis, entry in enumerate(entries, len(shape) - len(entries)):
        is_unknown = entry is None or (entry != -1 and _is_negative(entry))
        if is_unknown and not op.is_nonnegative(shape[axis] - 2):
            shape[axis] = op.fresh()
        elif entry is None and op.inputs[0].elements is not None:
            op.broadcast([shape[axis]], [op.fresh()])  # it may fail, so its facts cannot replace it
    result = Fact(op.inputs[0].dtype, tuple(shape))
    if op.inputs[0].elements is None or (static := result.static_shape) is None:
        return result
    return fact_with(result.dtype, static, spread(op.inputs[0], static))


@RULES.register("Tile", since=6)
def _tile(op: Operation) -> Fact:
    data = op.inputs[0]
    repeats = (None,) * len(op.shape(0)) if op.input(1).static_shape is None else op.entries(1)
    pairs = zip(op.shape(0, len(repeats)), repeats)
    shape = [op.product((dim, op.or_fresh(count))) for dim, count in pairs]
    counts = op.inputs[1].ints
    if counts is None or 0 in shape:
        return Fact(data.dtype, tuple(shape))
    return rearranged(data, shape, lambda array: np.tile(array, counts))


@RULES.register("Range")
def _range(op: Operation) -> Fact:
    start, limit, step = map(op.scalar, range(3))
    dtype = op.inputs[0].dtype or op.inputs[1].dtype
    count = op.or_fresh(_range_length(op, start, limit, step))
    if isinstance(count, int) and isinstance(start, int | Expr) and isinstance(step, int):
        return fact_with(dtype, (count,), (start + step * index for index in range(count)))
    return Fact(dtype, (count,))


@RULES.register("RandomNormalLike", "RandomUniformLike", "Bernoulli", "EyeLike")
def _like(op: Operation) -> Fact:
    data, dtype = op.inputs[0], op.attribute("dtype")
    return Fact(data.dtype if dtype is None else ir.DataType(dtype), data.shape)


@RULES.register("OneHot")
def _one_hot(op: Operation) -> Fact:
    shape = op.shape(0)
    axis = normalise_axis(op.attribute("axis", -1), len(shape) + 1)
    depth = op.or_fresh(arithmetic.cast(op, op.scalar(1), _INT64))
    return Fact(op.inputs[2].dtype, (*shape[:axis], depth, *shape[axis:]))


def _range_length(op: Operation, start: Element, limit: Element, step: Element) -> Dim | None:
    if isinstance(start, float) and isinstance(limit, float) and isinstance(step, float):
        steps = (limit - start) / step
        # Runtimes divide in float or in double, which may fall on either side of an integer.
        is_clear = abs(steps - round(steps)) > 1e-5 * abs(steps)
        if is_clear or all(x.is_integer() and abs(x) < 1 << 23 for x in (start, limit, step)):
            return max(math.ceil(steps), 0)
        return max(int(steps), 0) if steps.is_integer() and (1024 * step).is_integer() else None
    span = limit if start == 0 else arithmetic.subtract(op, limit, start)
    if isinstance(step, float):
        span, step = arithmetic.ceil(op, arithmetic.divide(op, span, step)), 1
        span = arithmetic.cast(op, span, _INT64) if isinstance(span, Ratio | float) else None
    if not isinstance(span, int | Expr) or not isinstance(step, int):
        return None
    count = span if step == 1 else dims.ceildiv(span, step)
    return count if op.is_nonnegative(count) else dims.maximum(count, 0)


def _is_negative(dim: Dim) -> bool:
    return isinstance(dim, int) and dim < 0
