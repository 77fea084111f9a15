"""Operators that work element by element."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import produced_by
from onnx_mend.ir_utils.shapes import arithmetic
from onnx_mend.ir_utils.shapes.facts import INTEGER_RANGES, Element, Fact, array_of, fact_with
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.ir_utils.shapes.registry import ShapeRules

RULES = ShapeRules()

_UNARY: dict[str, Callable[[Operation, Element], Element]] = {
    "Abs": arithmetic.absolute,
    "Ceil": arithmetic.ceil,
    "Floor": arithmetic.floor,
    "Neg": arithmetic.negate,
    "Not": arithmetic.logical_not,
    "Reciprocal": arithmetic.reciprocal,
    "Relu": lambda op, x: arithmetic.maximum(op, x, 0 * x if isinstance(x, float) else 0),
    "Round": arithmetic.round_to_even,
    "Sign": arithmetic.sign,
    "Sqrt": arithmetic.square_root,
}
_BINARY: dict[str, Callable[[Operation, Element, Element], Element]] = {
    "Add": arithmetic.add,
    "Div": arithmetic.divide,
    "Max": arithmetic.maximum,
    "Min": arithmetic.minimum,
    "Mod": arithmetic.modulo,
    "Mul": arithmetic.multiply,
    "Pow": arithmetic.power,
    "Sub": arithmetic.subtract,
    "Sum": arithmetic.add,
}
_PREDICATES: dict[str, Callable[[Operation, Element, Element], Element]] = {
    "And": arithmetic.logical_and,
    "Equal": arithmetic.equal,
    "Greater": lambda op, a, b: arithmetic.less(op, b, a),
    "GreaterOrEqual": lambda op, a, b: arithmetic.less_or_equal(op, b, a),
    "Less": arithmetic.less,
    "LessOrEqual": arithmetic.less_or_equal,
    "Or": arithmetic.logical_or,
    "Xor": lambda op, a, b: arithmetic.logical_not(op, arithmetic.equal(op, a, b)),
}


@RULES.register("Identity")
def _identity(op: Operation) -> Fact:
    return op.inputs[0]


@RULES.register("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh")
@RULES.register("Tan", "Tanh", "Erf", "Exp", "Log", "BitwiseNot", "Celu", "Elu", "Gelu", "Selu")
@RULES.register("HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Shrink", "Sigmoid", "Softplus")
@RULES.register("Softsign", "Swish", "ThresholdedRelu", "Softmax", "LogSoftmax", "Hardmax", "LRN")
@RULES.register("LpNormalization", "MeanVarianceNormalization", "CumSum", "CumProd", "Trilu")
@RULES.register("Expm1", "Log1p", "LogCumSumExp")
def like_input(op: Operation) -> Fact:
    """The rule of any operator whose output has the type and the shape of its first input."""
    data = op.inputs[0]
    return data if data.elements is None else Fact(data.dtype, data.shape)


@RULES.register("IsInf", "IsNaN", "RegexFullMatch")
def _test(op: Operation) -> Fact:
    return Fact(ir.DataType.BOOL, op.inputs[0].shape)


@RULES.register("Dropout")
def _dropout(op: Operation) -> list[Fact]:
    return [like_input(op), _test(op) if op.version >= 10 else like_input(op)]


@RULES.register("GeGLU", "SwiGLU")
def _gated(op: Operation) -> Fact:
    return Fact(op.inputs[0].dtype, op.match(1, *op.shape(0)))


@RULES.register("PRelu")
def _prelu(op: Operation) -> Fact:
    return broadcast_inputs(op, op.inputs[0].dtype)


@RULES.register(*_UNARY)
def _unary(op: Operation) -> Fact:
    data, function = op.inputs[0], _UNARY[op.node.op_type]
    return _mapped(op, data, data.dtype, lambda element: function(op, element))


@RULES.register("Cast", "CastLike")
def _cast(op: Operation) -> Fact:
    dtype = op.inputs[1].dtype if len(op.inputs) > 1 else ir.DataType(op.attribute("to"))
    if dtype is not None and dtype == op.inputs[0].dtype:
        return op.inputs[0]
    return _mapped(op, op.inputs[0], dtype, lambda element: arithmetic.cast(op, element, dtype))


@RULES.register("Clip")
def _clip(op: Operation) -> Fact:
    def clip(element: Element) -> Element:
        for index, name, limit in ((1, "min", arithmetic.maximum), (2, "max", arithmetic.minimum)):
            if op.has_input(index):
                element = limit(op, element, op.scalar(index))
            elif op.attribute(name) is not None:
                element = limit(op, element, op.attribute(name))
        return element

    return _mapped(op, op.inputs[0], op.inputs[0].dtype, clip)


@RULES.register(*_BINARY)
def _binary(op: Operation) -> Fact:
    dtype = op.inputs[0].dtype or (None if op.node.op_type == "Pow" else op.inputs[-1].dtype)
    function = _BINARY[op.node.op_type]

    def combine(first: Element, second: Element) -> Element:
        return arithmetic.fit(op, function(op, first, second), dtype)

    return broadcast_inputs(op, dtype, lambda operands: functools.reduce(combine, operands))


@RULES.register(*_PREDICATES)
def _predicate(op: Operation) -> Fact:
    function = _PREDICATES[op.node.op_type]
    return broadcast_inputs(op, ir.DataType.BOOL, lambda operands: function(op, *operands))


@RULES.register("Mean", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat")
def _untracked(op: Operation) -> Fact:
    return broadcast_inputs(op, op.inputs[0].dtype)


@RULES.register("Where")
def _where(op: Operation) -> Fact:
    dtype = op.inputs[1].dtype or op.inputs[2].dtype
    test, branches = produced_by(op.node.inputs[0], "Greater", "Less"), op.node.inputs[1:]
    if test is not None and tuple(test.inputs) == tuple(branches) and dtype in INTEGER_RANGES:
        pick = arithmetic.maximum if test.op_type == "Greater" else arithmetic.minimum
        return broadcast_inputs(op, dtype, lambda operands: pick(op, *operands[1:]))
    return broadcast_inputs(op, dtype, lambda operands: arithmetic.where(op, *operands))


def broadcast_inputs(
    op: Operation,
    dtype: ir.DataType | None,
    combine: Callable[[Sequence[Element]], Element] | None = None,
) -> Fact:
    """All inputs broadcast together. `combine` gives an element from one of each input."""
    if op.version < 7 and op.attribute("broadcast"):
        raise Undecided
    shapes, has_elements = [], False
    for fact in op.inputs:
        if fact.shape is None:
            return Fact(dtype)
        shapes.append(fact.shape)
        has_elements = has_elements or fact.elements is not None
    first, broadcast = op.inputs[0], op.broadcast(*shapes)
    is_like_first = first.elements is None and first.dtype == dtype and first.shape == broadcast
    result = first if is_like_first else Fact(dtype, broadcast)
    if combine is None or not has_elements or (shape := result.static_shape) is None:
        return result
    return fact_with(dtype, shape, map(combine, zip(*(spread(x, shape) for x in op.inputs))))


def spread(fact: Fact, shape: tuple[int, ...]) -> Iterator[Element]:
    """The elements of a tensor that is broadcast to a shape. None is computed before it is read."""
    if fact.elements is not None and fact.shape == shape:
        yield from fact.elements
    elif fact.elements is not None and _is_broadcastable(fact.static_shape or (), shape):
        yield from np.broadcast_to(array_of(fact), shape).flat
    else:
        yield from itertools.repeat(None, math.prod(shape))


def _is_broadcastable(source: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return all(dim in (1, wanted) for dim, wanted in zip(reversed(source), reversed(shape)))


def _mapped(
    op: Operation, data: Fact, dtype: ir.DataType | None, function: Callable[[Element], Element]
) -> Fact:
    if data.elements is None or data.shape is None:
        return data if dtype == data.dtype else Fact(dtype, data.shape)
    return fact_with(
        dtype, data.shape, (arithmetic.fit(op, function(x), dtype) for x in data.elements)
    )
