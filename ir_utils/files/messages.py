"""Checks that apply to every protobuf message of a model, whatever its type."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import onnx
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, unknown_fields
from google.protobuf.message import DecodeError, EncodeError

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import limits


def all_messages(root: Any) -> Iterator[Any]:
    """Every message under ``root``, which may be edited as it is yielded. This is slow."""
    pending = [root]
    while pending:
        message = pending.pop()
        yield message
        for field, value in message.ListFields():
            if field.message_type is not None:
                pending += [value] if hasattr(value, "ListFields") else value


def check_fields(proto: onnx.ModelProto) -> None:
    """Refuse what onnx-ir would drop or could not write: unknown fields and invalid UTF-8."""
    if _holds_weights(proto) or not _passes_quick_check(proto):
        for message in all_messages(proto):
            _check_message(message)


def _holds_weights(proto: onnx.ModelProto) -> bool:
    return any(
        len(tensor.raw_data) + len(tensor.float_data) > limits.WHOLE_FILE_BYTES
        for tensor in proto.graph.initializer
    )


def _passes_quick_check(proto: onnx.ModelProto) -> bool:
    """This copies the model, and cannot say where the fault is."""
    try:
        strict = _strict_model_type().FromString(proto.SerializeToString())
    except (DecodeError, EncodeError):
        return False
    size = strict.ByteSize()
    strict.DiscardUnknownFields()
    return bool(strict.ByteSize() == size)


@functools.cache
def _strict_model_type() -> Any:
    """ModelProto under proto3's rules, whose parser checks every string at native speed."""
    schema = descriptor_pb2.FileDescriptorProto.FromString(
        onnx.ModelProto.DESCRIPTOR.file.serialized_pb
    )
    schema.syntax = "proto3"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(onnx.ModelProto.DESCRIPTOR.full_name)
    )


def _check_message(message: Any) -> None:
    name = getattr(message, "name", "")
    owner = f"{message.DESCRIPTOR.name} {name!r}" if name else f"a {message.DESCRIPTOR.name}"
    for unknown in unknown_fields.UnknownFieldSet(message):
        raise ModelError(
            f"{owner} has the unknown field {unknown.field_number}, which would be lost. "
            "Upgrade onnx if the model is newer than it; otherwise the file is corrupt."
        )
    for field, value in message.ListFields():
        if field.type == field.TYPE_STRING:
            for text in [value] if isinstance(value, str | bytes) else value:
                if isinstance(text, bytes):
                    raise ModelError(
                        f"the {field.name} of {owner} is not UTF-8 text: {text[:80]!r}. "
                        "Export the model again with UTF-8 names."
                    )
