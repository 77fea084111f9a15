"""Carry what onnx-ir cannot represent through it, in the guise of something that it can.

A disguise sits where the original did, so it is cloned, renamed and removed with its owner.
tests/files/test_onnx_ir_gaps.py fails once onnx-ir closes a gap, and its workaround can go.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.files.messages import all_messages

_MARK = "onnx-mend.carried.v1:"
_QUANTIZATION_TENSORS = "onnx_mend.quantization_tensors"


def disguise_type(proto: onnx.TypeProto) -> None:
    """Make a map, or a type with a part missing, an opaque type that spells it out."""
    if proto.tensor_type.elem_type or proto.ByteSize() == 0:
        return
    inner = proto
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, kind).elem_type
    if inner.tensor_type.elem_type or inner.sparse_tensor_type.elem_type or kind == "opaque_type":
        return
    if proto.HasField("tensor_type"):
        # Stated as UNDEFINED, the element type no longer takes the shape with it.
        proto.tensor_type.elem_type = onnx.TensorProto.UNDEFINED
    else:
        opaque = onnx.TypeProto.Opaque(domain=_MARK, name=proto.SerializeToString().hex())
        proto.CopyFrom(onnx.TypeProto(opaque_type=opaque))


def disguise_attribute(proto: onnx.AttributeProto) -> None:
    text = _MARK + proto.SerializeToString().hex()
    proto.CopyFrom(onnx.helper.make_attribute(proto.name, text))


def disguise_repeated_keys(entries: Any) -> None:
    if len(entries) > 1:
        seen = set()
        for index, entry in enumerate(entries):
            if entry.key in seen:
                entry.key += f"{_MARK}{index:09}"
            seen.add(entry.key)


def repeated_keys(metadata: Mapping[str, str]) -> dict[str, str]:
    """The disguised keys, each with the key that it repeats."""
    return {key: key.partition(_MARK)[0] for key in metadata if _MARK in key}


def restore(proto: onnx.ModelProto) -> None:
    """Take off every disguise. ``proto`` should hold no large weights."""
    if _MARK.encode() not in proto.SerializeToString():
        return
    for message in all_messages(proto):
        if isinstance(message, onnx.TypeProto) and message.opaque_type.domain == _MARK:
            message.ParseFromString(bytes.fromhex(message.opaque_type.name))
        elif isinstance(message, onnx.AttributeProto) and message.s.startswith(_MARK.encode()):
            name = message.name  # Inlining a function hands the value to another attribute.
            message.ParseFromString(bytes.fromhex(message.s.decode().removeprefix(_MARK)))
            message.name = name
        elif isinstance(message, onnx.StringStringEntryProto):
            message.key = message.key.partition(_MARK)[0]


def merge_quantization_annotations(graph: onnx.GraphProto) -> None:
    """onnx-ir keeps only the last annotation of a value, so that one takes in the others."""
    last = {item.tensor_name: item for item in graph.quantization_annotation}
    for item in graph.quantization_annotation:
        parameters = last[item.tensor_name].quant_parameter_tensor_names
        if item is last[item.tensor_name]:
            disguise_repeated_keys(parameters)
        else:
            parameters.extend(item.quant_parameter_tensor_names)


def remember_quantization_tensors(graph: ir.Graph, proto: onnx.GraphProto) -> None:
    """Annotations name scales and zero points that no node uses, so cleanup deletes them."""
    graph.meta[_QUANTIZATION_TENSORS] = {
        name: graph.initializers[name].const_value
        for name in _quantization_parameters(proto)
        if name in graph.initializers
    }


def restore_quantization_tensors(graph: ir.Graph, proto: onnx.GraphProto) -> None:
    if not proto.quantization_annotation:
        return
    # onnx-ir writes an annotation twice when its value is an output and an input or initializer.
    distinct = {item.tensor_name: item for item in proto.quantization_annotation}
    del proto.quantization_annotation[:]
    proto.quantization_annotation.extend(distinct.values())
    defined = {value.name for value in (*proto.input, *proto.initializer)}
    defined.update(name for node in proto.node for name in node.output)
    remembered = graph.meta.get(_QUANTIZATION_TENSORS, {})
    for name in sorted(_quantization_parameters(proto) & remembered.keys() - defined):
        proto.initializer.append(ir.serde.serialize_tensor(remembered[name]))
        proto.initializer[-1].name = name


def _quantization_parameters(proto: onnx.GraphProto) -> set[str]:
    return {
        entry.value
        for annotation in proto.quantization_annotation
        for entry in annotation.quant_parameter_tensor_names
    }
