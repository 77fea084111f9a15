"""Operators that treat each element by itself."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.batching.call import RULES, Call, rule
from onnx_mend.passes.batching.keys import BROADCASTING, ML, MS, UNARY, names
from onnx_mend.passes.batching.moves import align, stack, to_layout
from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm, Operand, leading_layout
from onnx_mend.passes.batching.rules.along_axes import along, normalised

_UNARY = [
    *UNARY,
    *names("Gelu QuickGelu QLinearLeakyRelu QLinearSigmoid MurmurHash3", MS),
    *names("Binarizer CategoryMapper LabelEncoder", ML),
]


@rule(*_UNARY)
def _unary(call: Call) -> Sequence[Operand]:
    call.only(0)
    x = call[0] if call[0].is_batched else _for_each_row(call, call[0])
    return call.run(x.layout, {0: x.value})


@rule("Dropout")
def _dropout(call: Call) -> Sequence[Operand]:
    if call[0].is_batched or call.gives(1):
        return _unary(call)
    # onnxruntime's optimiser removes a Dropout behind an Expand, unless its mask is read.
    call.only(0)
    x, dtype = _for_each_row(call, call[0]), call[0].fact.dtype
    if dtype is None:
        raise NoBatchedForm("the type of its input is unknown")
    inputs = [x.value, *(None if it is None else it.value for it in call.inputs[1:])]
    node = ir.node("Dropout", inputs, call.node.attributes, num_outputs=2, name=call.node.name)
    for value, label in zip(node.outputs, ("kept", "mask")):
        value.name = call.emit.unique_name(f"mend/{label}")
    kept, mask = call.emit.insert(node).outputs
    zero = call.emit.constant(0, dtype.numpy())
    return call.give(x.layout, call.emit.add("Where", mask, kept, zero))


@rule("RandomNormal", "RandomUniform")
def _random(call: Call) -> Sequence[Operand]:
    zeros = call.emit.expand(call.emit.constant([[0.0]], "float32"), [call.emit.batch, 1])
    shape = call.attribute("shape")
    like = call.emit.reshape(zeros, [-1, *[1] * len(shape)])
    settings = {name: it for name, it in call.node.attributes.items() if name != "shape"}
    like = call.emit.expand(like, [1, *shape])
    return call.give(STACKED, call.emit.add(f"{call.node.op_type}Like", like, **settings))


@rule("CastLike")
def _cast_like(call: Call) -> Sequence[Operand]:
    return call.run(call[0].layout)


def _broadcasting(call: Call, indices: Sequence[int] | None = None) -> Sequence[Operand]:
    indices = range(len(call.inputs)) if indices is None else indices
    call.only(*indices)
    batched = [call[index] for index in indices if call.is_batched(index)]
    if len(batched) == 1 and all(call[i].is_batched or call[i].fact.shape == () for i in indices):
        return call.run(batched[0].layout)
    operands, layout = align(
        call.emit, [call[i] for i in indices], call.shape, range(len(call.shape))
    )
    return call.run(layout, {index: x.value for index, x in zip(indices, operands)})


RULES.update(dict.fromkeys(BROADCASTING, _broadcasting))
for _name, _indices in {
    "QLinearAdd": (0, 3),
    "QLinearMul": (0, 3),
    "QLinearWhere": (0, 1, 4),
}.items():
    RULES[MS + _name] = functools.partial(_broadcasting, indices=_indices)


@rule("PRelu", "GeGLU", "SwiGLU")
def _broadcast_into_first(call: Call) -> Sequence[Operand]:
    first = call[0] if call[0].is_batched else _for_each_row(call, call[0])
    second = call[1]
    if call.node.op_type != "PRelu" and not second.is_batched:
        second = _for_each_row(call, second)
    operands, layout = align(call.emit, [first, second], call.shape, range(len(call.shape)))
    return call.run(layout, {index: x.value for index, x in enumerate(operands)})


@rule("Clip")
def _clip(call: Call) -> Sequence[Operand]:
    if not call.is_batched(1, 2):
        return call.run(call[0].layout)
    result = call[0]
    for op_type, bound in (("Max", call.get(1)), ("Min", call.get(2))):
        if bound is not None:
            bound = call.derive_with_axes("Squeeze", bound, *range(bound.rank))
            result = call.derive(op_type, result, bound)
    return [result]


@rule("QuantizeLinear", "DequantizeLinear", MS + "QuantizeLinear", MS + "DequantizeLinear")
def _quantise(call: Call) -> Sequence[Operand]:
    x, is_per_tensor = call[0], call[1].shape in ((), (1,))
    if call.attribute("block_size", 0):
        raise NoBatchedForm("its scales are per block")
    if not call.is_batched(1, 2):
        if is_per_tensor:
            return call.run(x.layout)
        axis = normalised(call.attribute("axis", 1), x.rank)
        x, shift = along(call, x, [axis])
        return call.run(x.layout, {0: x.value}, axis=axis + shift)
    if not is_per_tensor or call.opset < 13:
        raise NoBatchedForm("its scales differ from row to row")
    # One scale for each row is a scale along the batch axis.
    given = {i: call.emit.reshape(call.stacked(i), [-1]) for i in (1, 2) if call.get(i)}
    return call.run(STACKED, {0: stack(call.emit, x).value, **given}, axis=0)


@rule("DynamicQuantizeLinear")
def _dynamic_quantise(call: Call) -> Sequence[Operand]:
    """The scale is taken over the whole batch, as in a dynamic export."""
    data, scale, zero_point = call.values({})
    return [
        Operand(data, Fact(ir.DataType.UINT8, call[0].fact.shape), call[0].layout),
        Operand(scale, Fact(ir.DataType.FLOAT, ())),
        Operand(zero_point, Fact(ir.DataType.UINT8, ())),
    ]


def _for_each_row(call: Call, x: Operand) -> Operand:
    return to_layout(call.emit, x, leading_layout(x.fact))
