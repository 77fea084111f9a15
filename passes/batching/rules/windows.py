"""Operators on images for which the batch axis alone is not enough."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.passes.batching.call import Call, rule
from onnx_mend.passes.batching.moves import stack, to_layout
from onnx_mend.passes.batching.operand import FIRST_AXIS, STACKED, Layout, NoBatchedForm, Operand
from onnx_mend.passes.batching.rules.batch_operators import BatchAxes


@rule("Conv", "ConvTranspose")
def _convolution(call: Call) -> Sequence[Operand]:
    if call.is_batched(1):
        raise NoBatchedForm("its kernel differs from row to row, and its groups must be a constant")
    if not call.is_batched(2):
        return BatchAxes()(call)
    plain = call.derive(call.node.op_type, call[0], call[1], **call.node.attributes)
    return [call.derive("Add", plain, _per_channel(call, call[2]))]


@rule("BatchNormalization", "InstanceNormalization")
def _channel_norm(call: Call) -> Sequence[Operand]:
    if call.attribute("training_mode") or len(call.node.outputs) > 1:
        raise NoBatchedForm("in training mode it takes statistics over its own batch")
    indices = range(1, len(call.inputs))
    if not call.is_batched(*indices):
        return BatchAxes()(call)
    if call[0].rank < 2 or not call.attribute("spatial", 1):
        raise NoBatchedForm("it has no weights for each channel")
    # Channels are independent, so the rows can lie side by side in them.
    layouts = {0: Layout(1), **dict.fromkeys(indices, FIRST_AXIS)}
    inputs = {index: to_layout(call.emit, call[index], it).value for index, it in layouts.items()}
    return call.run(Layout(1), inputs)


@rule("MaxPool")
def _max_pool(call: Call) -> Sequence[Operand]:
    if not call.gives(1):
        return BatchAxes()(call)
    pooled, indices = call.run(FIRST_AXIS, {0: to_layout(call.emit, call[0], FIRST_AXIS).value})
    # The indices count through the whole input, so each row's start where the last row's end.
    starts = _row_starts(call, call.emit.sizes(call[0]), indices.rank)
    own = call.emit.add("Sub", stack(call.emit, indices).value, starts)
    return [pooled, Operand(own, indices.fact, STACKED)]


@rule("MaxUnpool")
def _max_unpool(call: Call) -> Sequence[Operand]:
    call.only(0, 1)
    emit, x, sizes = call.emit, call[0], call.results[0].static_shape
    if sizes is None:
        raise NoBatchedForm("the size of its result is not a constant")
    if call.get(2) is not None:
        raise NoBatchedForm("runtimes differ on what its indices mean beside an output shape")
    shifted = emit.add("Add", call.stacked(1), _row_starts(call, sizes, x.rank))
    inputs = [x, Operand(shifted, call[1].fact, STACKED)]
    return call.run(
        FIRST_AXIS, {i: to_layout(emit, it, FIRST_AXIS).value for i, it in enumerate(inputs)}
    )


@rule("RoiAlign")
def _roi_align(call: Call) -> Sequence[Operand]:
    emit, images = call.emit, call[0]
    given = {1: to_layout(emit, call[1], FIRST_AXIS).value}
    numbers = stack(emit, call[2])
    if images.is_batched:
        given[0] = to_layout(emit, images, FIRST_AXIS).value
        shifted = emit.add("Add", numbers.value, _row_starts(call, [emit.size(images, 0)], 1))
        numbers = Operand(shifted, numbers.fact, STACKED)
    return call.run(FIRST_AXIS, {**given, 2: to_layout(emit, numbers, FIRST_AXIS).value})


def _row_starts(call: Call, sizes: Sequence[int | ir.Value], rank: int) -> ir.Value:
    """Where each row starts if all are laid end to end, to add to stacked indices of this rank."""
    emit = call.emit
    return emit.add("Mul", emit.row_numbers(rank + 1), emit.vector([emit.times(*sizes)]))


def _per_channel(call: Call, vector: Operand) -> Operand:
    return call.derive_with_axes("Unsqueeze", vector, *range(1, call[0].rank - 1))
