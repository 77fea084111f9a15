"""Reads from the graph what each input means, and so which values are valid for it."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import constant_tensor, optional_input, typed_attribute
from onnx_mend.ir_utils.shapes import grouped_query
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

MAX_TRACE_DEPTH = 24
_MAX_CLASSES = 1 << 16
_MASKED_OUT = -1000.0  # a score at or below this is meant to vanish in a softmax

_Table = dict[str, tuple[int, ...]]
# Operators that hand the values of these inputs on, rearranged.
_MOVES: _Table = {
    **dict.fromkeys(("Identity", "Cast", "CastLike", "Floor", "ReduceMax", "ReduceMin"), (0,)),
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand"), (0,)),
    **dict.fromkeys(("Slice", "Split", "Tile", "Pad", "Trilu"), (0,)),
    **dict.fromkeys(("Gather", "GatherND", "GatherElements"), (0,)),
    "Concat": tuple(range(8)),
    "And": (0, 1),
    "Where": (1, 2),
}
_SPREADS = ("Expand", "Reshape", "Unsqueeze", "Cast", "Identity")
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b if a and b else 0,
    "Equal": lambda a, b: a == b,
    "Less": lambda a, b: a < b,
    "Greater": lambda a, b: a > b,
    "LessOrEqual": lambda a, b: a <= b,
    "GreaterOrEqual": lambda a, b: a >= b,
}
_MASK_INPUTS: _Table = {
    "Attention": (2, 3),
    "QAttention": (5,),
    "MultiHeadAttention": (4,),
    "DecoderMaskedMultiHeadAttention": (3,),
    "EmbedLayerNormalization": (7,),
}
_LENGTH_INPUTS: _Table = {"LSTM": (4,), "GRU": (4,), "RNN": (4,), "ReverseSequence": (1,)}
_SIZE_INPUTS: _Table = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "TopK", "Range", "Mod"), (1,)),
    "ConstantOfShape": (0,),
    "Loop": (0,),
    "Resize": (2, 3),
}
_POSITIVE_INPUTS: _Table = {
    **dict.fromkeys(("Log", "Sqrt", "Reciprocal", "Pow"), (0,)),
    **dict.fromkeys(("Div", "Upsample"), (1,)),
}
# For an operator and the place of its indices: the place of the table that they index.
_TABLES = {
    ("Gather", 1): 0,
    ("GatherElements", 1): 0,
    ("ScatterElements", 1): 0,
    ("GatherBlockQuantized", 1): 0,
    ("EmbedLayerNormalization", 0): 2,
    ("EmbedLayerNormalization", 1): 4,
    ("EmbedLayerNormalization", 8): 3,
    ("RotaryEmbedding", 1): 2,
    ("RotaryEmbedding", 3): 1,
    **grouped_query.POSITION_TABLE,
}


@dataclass
class Role:
    """What an input is used as."""

    kind: Literal["data", "mask", "lengths", "positions", "size", "positive"] = "data"
    rows: list[Dim] = field(default_factory=list)
    """The values must stay below each of these: the lengths of the tables that they index."""
    live: float = 1
    padded: float = 0
    """A mask's two values."""
    extent: Dim | None = None
    """The dim that lengths count along."""


def role_of(value: ir.Value, analysis: ShapeAnalysis) -> Role:
    """The role of a graph input. Its uses decide; its name only where they tell nothing."""
    tracer = _Tracer(analysis, value)
    role = tracer.trace()
    name, rank = (value.name or "").lower(), analysis.fact(value).rank or 0
    if role.kind == "mask" and (rank == 0 or role.rows):
        role.kind = "data"  # a switch, or tokens that are compared with the padding token
    if role.kind in ("data", "size") and not role.rows:
        if "mask" in name and rank > 0 and (tracer.is_discrete or rank == 2):
            role.kind = "mask"
        elif tracer.is_discrete and rank <= 1 and re.search(r"len(gth)?s?(_|$)", name):
            role.kind = "lengths"
    if role.kind != "mask":  # a mask may be a factor of indices too, as in `cumsum(mask) * mask`
        role.rows += tracer.rows_as_factor
    if role.kind == "data" and tracer.is_discrete and re.search(r"position|pos_ids", name):
        role.kind = "positions"
    return role


class _Tracer:
    """Follows an input forwards, knowing at each step what has become of a 0 and of a 1."""

    def __init__(self, analysis: ShapeAnalysis, start: ir.Value) -> None:
        self._analysis, self._start, self._role = analysis, start, Role()
        self.is_discrete = not (start.dtype is not None and start.dtype.is_floating_point())
        self.rows_as_factor: list[Dim] = []
        """The lengths of the tables that are indexed by its product with another tensor."""

    def trace(self) -> Role:
        seen = {self._start}
        pending = deque([(self._start, 0.0, 1.0, 0, self._role.rows)])
        while pending:
            value, zero, one, depth, tables = pending.popleft()
            for node, index in value.uses():
                if (rows := self._table_rows(node, index)) is not None and one - zero == 1:
                    tables.append(rows - int(zero))
                else:
                    self._note(node, index, zero, one)
                is_factor = node.op_type == "Mul" and self._scalar(node, 1 - index) is None
                onwards = self.rows_as_factor if is_factor else tables
                for reached, *images in self._follow(node, index, zero, one):
                    if reached not in seen and depth < MAX_TRACE_DEPTH:
                        seen.add(reached)
                        pending.append((reached, images[0], images[1], depth + 1, onwards))
        return self._role

    def _follow(
        self, node: ir.Node, index: int, zero: float, one: float
    ) -> Iterator[tuple[ir.Value, float, float]]:
        function = self._analysis.model.functions.get(node.op_identifier())
        if function is not None:
            yield from ((value, zero, one) for value in function.inputs[index : index + 1])
        elif index in _MOVES.get(node.op_type, ()):
            yield from ((value, zero, one) for value in node.outputs)
        elif node.op_type == "Not":
            yield node.outputs[0], not zero, not one
        elif node.op_type == "Where":
            chosen, other = self._scalar(node, 1), self._scalar(node, 2)
            if chosen is not None and other is not None:
                yield node.outputs[0], chosen if zero else other, chosen if one else other
        elif node.op_type in _ARITHMETIC and index < 2:
            apply, other = _ARITHMETIC[node.op_type], self._scalar(node, 1 - index)
            if other is not None:
                images = [apply(other, x) if index else apply(x, other) for x in (zero, one)]
                yield node.outputs[0], images[0], images[1]
            elif node.op_type == "Mul" and self.is_discrete:
                yield node.outputs[0], zero, one  # one mask times another

    def _note(self, node: ir.Node, index: int, zero: float, one: float) -> None:
        role, op_type = self._role, node.op_type
        if role.kind not in ("data", "positive"):
            return
        if (values := self._mask_values(node, index, zero, one)) is not None:
            role.kind, (role.live, role.padded) = "mask", values
        elif self.is_discrete and (extent := self._extent(node, index)) is not None:
            role.kind, role.extent = "lengths", extent
        elif index in _SIZE_INPUTS.get(op_type, ()) and self.is_discrete:
            role.kind = "size"
        elif index in (*_POSITIVE_INPUTS.get(op_type, ()), *_SIZE_INPUTS.get(op_type, ())):
            role.kind = "positive"

    def _mask_values(
        self, node: ir.Node, index: int, zero: float, one: float
    ) -> tuple[float, float] | None:
        """The live and the padded value, if this use masks attention scores."""
        named = "mask" in (self._start.name or "").lower()
        if zero == one or not (self.is_discrete or named):
            return None
        if node.op_type == "Where" and index == 0:
            for place, hides in ((1, True), (2, False)):
                if (self._scalar(node, place) or 0) <= _MASKED_OUT:
                    return (0, 1) if bool(one) is hides else (1, 0)
        elif (node.op_type == "Add" and min(zero, one) <= _MASKED_OUT) or (
            index in _MASK_INPUTS.get(node.op_type, ()) and self.is_discrete
        ):
            return (0, 1) if one < zero else (1, 0)
        elif not self.is_discrete and (zero, one) == (0, 1):
            users = {use.node.op_type for use in node.outputs[0].uses()}
            if "Attention" in node.op_type or (node.op_type == "Add" and "Softmax" in users):
                return 0, -1e4
        return None

    def _table_rows(self, node: ir.Node, index: int) -> Dim | None:
        if node.op_type == "OneHot" and index == 0:
            depth = self._scalar(node, 1)
            return None if depth is None else int(depth)
        if node.op_type == "Equal" and self.is_discrete and index < 2:
            return self._counted_up_to(optional_input(node, 1 - index))
        place = _TABLES.get((node.op_type, index))
        if place is None:
            return None
        if node.op_type == "RotaryEmbedding" and (index == 3) != (node.domain == ""):
            return None  # the two operators of this name order their inputs differently
        shape = self._shape(optional_input(node, place))
        position = typed_attribute(node, "axis", typed_attribute(node, "gather_axis", 0))
        return shape[position] if -len(shape) <= position < len(shape) else None

    def _counted_up_to(self, value: ir.Value | None) -> int | None:
        """The length of a constant 0, 1, 2...: a comparison with one is a one-hot encoding."""
        while value and (producer := value.producer()) and producer.op_type in _SPREADS:
            value = optional_input(producer, 0)
        tensor = constant_tensor(value)
        if tensor is None or not tensor.dtype.is_integer() or not 2 < tensor.size <= _MAX_CLASSES:
            return None
        counts_up = np.array_equal(tensor.numpy().ravel(), np.arange(tensor.size))
        return tensor.size if counts_up else None

    def _extent(self, node: ir.Node, index: int) -> Dim | None:
        """The dim that this use measures lengths against."""
        if (
            node.inputs[index] is self._start
            and (longest := grouped_query.longest_length(node, index, self._analysis)) is not None
        ):
            return longest
        if index in _LENGTH_INPUTS.get(node.op_type, ()):
            axis = typed_attribute(node, "time_axis", typed_attribute(node, "layout", 0))
            return next(iter(self._shape(optional_input(node, 0))[axis:]), None)
        compares = node.op_type.startswith(("Less", "Greater"))
        if compares and self._analysis.fact(self._start).rank in (0, 1) and index < 2:
            own, other = (
                self._shape(optional_input(node, index)),
                self._shape(optional_input(node, 1 - index)),
            )
            if other and other[-1] != 1 and own[-1:] in ((), (1,)):
                return other[-1]
        return None

    def _shape(self, value: ir.Value | None) -> tuple[Dim, ...]:
        shape = self._analysis.fact(value).shape
        producer = value.producer() if value else None
        if shape is None and producer and producer.op_type in ("DequantizeLinear", "Cast"):
            return self._shape(producer.inputs[0])
        return shape or ()

    def _scalar(self, node: ir.Node, index: int) -> float | None:
        elements = self._analysis.fact(optional_input(node, index)).elements or ()
        only = elements[0] if len(set(elements)) == 1 else None
        return only if isinstance(only, int | float) else None
