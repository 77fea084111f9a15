"""A file's own message, which spares verification from serializing the original again."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import onnx

from onnx_mend.ir_utils.files import carried
from onnx_mend.ir_utils.files.proto_walks import Body, bodies_and_tensors
from onnx_mend.ir_utils.files.weights import Placeholders


class AsRead(NamedTuple):
    """It shares its tensors with the model, and so stands for that only until the first edit."""

    proto: onnx.ModelProto
    placeholders: Placeholders
    inline_bytes: int
    """The size of the tensors that the message holds itself."""

    def hollow_copy(self) -> onnx.ModelProto | None:
        """What `hollow_proto` gives for the model. None if onnx-ir read it differently."""
        copy = onnx.ModelProto()
        copy.CopyFrom(self.proto)
        carried.restore(copy)
        return None if any(map(_declares_two_types, bodies_and_tensors(copy)[0])) else copy


def _declares_two_types(body: Body) -> bool:
    """onnx-ir keeps one declaration of a value, and onnxruntime may believe another."""
    interface = (body.input, body.output) if isinstance(body, onnx.GraphProto) else ()
    first: dict[str, onnx.ValueInfoProto] = {}
    return any(
        (earlier := first.setdefault(value.name, value)) is not value and earlier.type != value.type
        for value in itertools.chain(*interface, body.value_info)
    )
