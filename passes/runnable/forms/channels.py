"""An operand with one entry for each channel, which the node lines up with another axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.choices import choose
from onnx_mend.passes.rules.runnable import AXIS_THAT_FITS, FIRST_FITTING_AXIS, LAST_FITTING_AXIS
from onnx_mend.passes.runnable.drafting import Drafter
from onnx_mend.passes.runnable.forms.remedy import FORM_CODE, Remedy, operand

_FIRST_OPSET_BY_AXIS = 13


def find_slope(op: Operation) -> Remedy | None:
    """Frameworks have their channels second or last, and never elsewhere."""
    node, shape, vector = op.node, op.input(0).shape, _long_axis(op.input(1))
    if op.version < 7 or not shape or len(shape) < 2 or vector is None:
        return None
    position, length = vector
    present = position + len(shape) - (op.input(1).rank or 0)
    has_room = len(shape) >= (op.input(1).rank or 0)
    is_on_channels = present == 1 and not isinstance(shape[1], int)
    if has_room and (is_on_channels or _may_be(shape[present], length, op)):
        return None
    fitting = sorted({axis for axis in (1, len(shape) - 1) if shape[axis] == length})

    def remedy(drafter: Drafter, context: PassContext) -> None:
        fault = f"its {length} slopes do not lie along an axis of that size"
        slopes = operand(node, 1, drafter)
        if (axis := _settle(node, fault, shape, fitting, context)) is not None:
            drafter.set_input(node, 1, slopes.reshape(-1, *[1] * (len(shape) - axis - 1)).value)

    return remedy if fitting else None


def find_scales(op: Operation) -> Remedy | None:
    node, shape, vector = op.node, op.input(0).shape, _long_axis(op.input(1))
    if not shape or vector is None or op.attribute("block_size"):
        return None
    (position, length), rank = vector, op.input(1).rank
    present, has_axis = op.attribute("axis", 1), node.domain or op.version >= _FIRST_OPSET_BY_AXIS
    is_in_place = -len(shape) <= present < len(shape) and _may_be(shape[present], length, op)
    if is_in_place and has_axis and rank == 1:
        return None
    fitting = [axis for axis, size in enumerate(shape) if size == length]
    if rank == len(shape) > 1:
        fitting = [axis for axis in fitting if axis == position]
    elif _is_kernel(node):
        fitting = [axis for axis in fitting if axis < 2]

    def remedy(drafter: Drafter, context: PassContext) -> None:
        drafter.needs(0 if node.domain else _FIRST_OPSET_BY_AXIS)
        fault = f"its {length} scales are no vector along an axis of that size"
        if (axis := _settle(node, fault, shape, fitting, context)) is None:
            return
        node.attributes["axis"] = ir.AttrInt64("axis", axis)
        for index in (1, 2):
            if (op.input(index).rank or 0) > 1:
                drafter.set_input(node, index, operand(node, index, drafter).reshape(-1).value)

    return remedy if fitting else None


def find_statistics(op: Operation) -> Remedy | None:
    """With `spatial=0` they have the shape of one whole example."""
    node, shape, given = op.node, op.input(0).shape, op.input(1).static_shape
    if op.attribute("spatial", 1) or not shape or len(shape) < 3 or not given or len(given) > 1:
        return None
    example = Fact(shape=shape[1:]).static_shape

    def by_channel(drafter: Drafter, context: PassContext) -> None:
        del node.attributes["spatial"]
        message = "spatial=0, and its statistics have one entry for each channel -> spatial=1"
        context.report_repair(FORM_CODE, node, message)

    def by_position(drafter: Drafter, context: PassContext) -> None:
        for index in range(1, 5):
            reshaped = operand(node, index, drafter).reshape(*example or ())
            drafter.set_input(node, index, reshaped.value)
        message = f"spatial=0, and its statistics are flat -> {list(example or ())}"
        context.report_repair(FORM_CODE, node, message)

    if given[0] == shape[1]:
        return by_channel
    return by_position if example and given[0] == math.prod(example) else None


def _long_axis(fact: Fact) -> tuple[int, int] | None:
    """The position and the size of the only axis that is not 1."""
    long = [(axis, size) for axis, size in enumerate(fact.static_shape or ()) if size != 1]
    return long[0] if len(long) == 1 else None


def _may_be(dim: Dim, length: int, op: Operation) -> bool:
    """A dim that follows the inputs is meant to vary. One that is unknown may be anything."""
    return dim == length or not op.analysis.is_resolved(dim)


def _is_kernel(node: ir.Node) -> bool:
    """Whether the result is a convolution's weights, of which the first two axes are channels."""
    return any(
        (is_standard(user, "Conv", "ConvTranspose") and index == 1)
        or (user.op_type == "DequantizeLinear" and _is_kernel(user))
        for user, index in node.outputs[0].uses()
    )


def _settle(
    node: ir.Node, fault: str, shape: Sequence[Dim], fitting: Sequence[int], context: PassContext
) -> int | None:
    """Reports the axis that is meant, or refuses."""
    fault = f"{fault} in {list(shape)}"
    if len(fitting) == 1:
        message = f"{fault} -> along axis {fitting[0]}"
        context.report_assumed(FORM_CODE, node.name, message, AXIS_THAT_FITS)
        return fitting[0]
    axes = {FIRST_FITTING_AXIS: fitting[0], LAST_FITTING_AXIS: fitting[-1]}
    meanings = {rule: f"along axis {axis}" for rule, axis in axes.items()}
    rule = choose(context, FORM_CODE, node.name, f"{fault}, and axes {fitting} fit", meanings)
    return None if rule is None else axes[rule]
