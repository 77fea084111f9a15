"""Turn an ir.Model into a ModelProto, with its weights left out or put in."""

from __future__ import annotations

import contextlib

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.errors import WriteError
from onnx_mend.ir_utils.files import carried, limits
from onnx_mend.ir_utils.files.proto_walks import bodies_and_tensors
from onnx_mend.ir_utils.files.tensors.external import ExternalTensors
from onnx_mend.ir_utils.files.tensors.stored import labels, view_of
from onnx_mend.ir_utils.files.tensors.weights import (
    Placeholders,
    Swap,
    Weight,
    strings_of,
    swap_tensors,
    weight_bytes,
    weight_of,
)
from onnx_mend.ir_utils.files.value_names import separate_value_names
from onnx_mend.ir_utils.graph.tensor_headers import byte_count


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """The model as one self-contained message, with everything that it was loaded with."""
    if weight_bytes(model) > limits.MAX_PROTOBUF_BYTES:
        raise WriteError("the model is over 2 GB, too large for one message. Use save_model.")
    placeholders = Placeholders()
    try:
        proto = hollow_proto(model, placeholders, ExternalTensors(model))
        for tensor, weight in held_back(proto, placeholders):
            tensor.raw_data = weight.read()
    except (ValueError, ir.serde.SerdeError) as error:
        raise WriteError(f"cannot serialize the model: {root_cause(error)}.") from error
    return proto


def hollow_proto(
    model: ir.Model, placeholders: Placeholders, external: ExternalTensors | None = None
) -> onnx.ModelProto:
    """Serialize the model with placeholders for its large tensors."""

    def hold_back(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        tensor = external.stored(tensor) if external else tensor
        if byte_count(tensor) < limits.STREAMED_BYTES:
            return tensor
        placeholder = np.frombuffer(placeholders.add(weight_of(tensor)), np.uint8)
        return view_of(ir.Tensor(placeholder), like=tensor)

    return serialize(model, hold_back)


def held_back(
    hollow: onnx.ModelProto, placeholders: Placeholders
) -> list[tuple[onnx.TensorProto, Weight]]:
    """Each tensor that holds a placeholder, with the weight that it stands for."""
    tensors = bodies_and_tensors(hollow)[1] if placeholders else []
    return [(it, weight) for it in tensors if (weight := placeholders.get(it.raw_data))]


def serialize(model: ir.Model, place: Swap) -> onnx.ModelProto:
    """Serialize with ``place(tensor)`` for each numeric tensor, leaving the model as it was."""

    def prepare(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if tensor.dtype == ir.DataType.STRING:
            return _writable_strings(tensor)
        return _with_metadata_once(place(tensor))

    with contextlib.ExitStack() as undo:
        separate_value_names(model, undo)
        swap_tensors(model, prepare, undo)
        proto = ir.serde.serialize_model(model)
    carried.restore_quantization_tensors(model.graph, proto.graph)
    carried.restore(proto)
    return proto


def root_cause(error: BaseException) -> str:
    """onnx-ir wraps an error once for each level of the model; the reason is the innermost."""
    while isinstance(error, ir.serde.SerdeError) and error.__cause__ is not None:
        error = error.__cause__
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__


def _with_metadata_once(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    """onnx-ir writes the metadata of a tensor that it read from a proto twice."""
    if isinstance(tensor, ir.serde.TensorProtoTensor) and tensor.raw.metadata_props:
        return view_of(tensor, like=tensor)
    return tensor


def _writable_strings(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    """onnx-ir cannot write strings that are held in a plain ir.Tensor."""
    shape = ir.Shape(tensor.shape.numpy())
    return ir.StringTensor(strings_of(tensor), shape=shape, **labels(tensor))
