"""Find, measure and swap the tensors of a model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import onnx_ir as ir

from onnx_mend.ir_utils.files.stored import Extent, StoredTensor, extent_in_memory
from onnx_mend.ir_utils.nodes import graphs_in, root_graphs
from onnx_mend.ir_utils.tensor_headers import byte_count

# Random, so that no file can hold a placeholder by accident or by design.
TOKEN = os.urandom(16)
_PLACEHOLDER_BYTES = len(TOKEN) + 8

Swap = Callable[[ir.TensorProtocol], ir.TensorProtocol]


@dataclass(frozen=True)
class TensorBytes:
    """The bytes of a tensor, not yet produced."""

    tensor: ir.TensorProtocol

    def __len__(self) -> int:
        return self.tensor.nbytes

    def __reduce__(self) -> tuple[object, ...]:
        return extent_in_memory, (self.read(),)

    def read(self) -> bytes:
        data = self.tensor.tobytes()
        if len(data) != len(self):
            raise ValueError(f"tensor {self.tensor.name!r} has {len(data)} of {len(self)} bytes")
        return data

    def write_to(self, stream: BinaryIO) -> None:
        # Not tensor.tofile: numpy loses the error of its last buffered write.
        stream.write(self.read())


Weight = Extent | TensorBytes


def weight_of(tensor: ir.TensorProtocol) -> Weight:
    return tensor.extent if isinstance(tensor, StoredTensor) else TensorBytes(tensor)


def leading_bytes(tensor: ir.TensorProtocol, count: int) -> bytes:
    """``tensor.tobytes()[:count]``, reading no more than that of a tensor on disk."""
    if isinstance(tensor, StoredTensor):
        return tensor.extent.first(count).read()
    return tensor.tobytes()[:count]


class Placeholders:
    """Short raw_data values that stand for weights, so that protobuf never holds those."""

    def __init__(self) -> None:
        self._weights: dict[bytes, Weight] = {}

    def __bool__(self) -> bool:
        return bool(self._weights)

    def add(self, weight: Weight) -> bytes:
        placeholder = TOKEN + len(self._weights).to_bytes(8)
        self._weights[placeholder] = weight
        return placeholder

    def get(self, raw_data: bytes) -> Weight | None:
        return self._weights.get(raw_data) if len(raw_data) == _PLACEHOLDER_BYTES else None

    def __getitem__(self, placeholder: bytes) -> Weight:
        return self._weights[placeholder]


def swap_tensors(model: ir.Model, swap: Swap, undo: ExitStack | None = None) -> None:
    """Replace every tensor by ``swap(tensor)``, until ``undo`` closes if one is given."""
    for tensor, put in _tensor_slots(model):
        replacement = swap(tensor)
        if replacement is not tensor:
            if undo is not None:
                undo.callback(put, tensor)
            put(replacement)


def tensors(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    return (tensor for tensor, _ in _tensor_slots(model))


def weight_bytes(model: ir.Model) -> int:
    """The size of all the model's tensors, found without reading any of them."""
    return sum(map(_byte_count, tensors(model)))


def strings_of(tensor: ir.TensorProtocol) -> list[bytes]:
    if isinstance(tensor, ir.StringTensor):
        return list(tensor.string_data())
    return [item.encode() if isinstance(item, str) else item for item in tensor.numpy().flat]


def _byte_count(tensor: ir.TensorProtocol) -> int:
    if tensor.dtype == ir.DataType.STRING:
        return sum(map(len, strings_of(tensor)))
    return int(byte_count(tensor))


_Slot = tuple[ir.TensorProtocol, Callable[[ir.TensorProtocol], None]]


def _tensor_slots(model: ir.Model) -> Iterator[_Slot]:
    """Each tensor of the model, with a function that puts another in its place."""
    pending = root_graphs(model)
    for function in model.functions.values():
        yield from _attribute_slots(function, pending)
    for graph in pending:  # which grows on the way
        for value in graph.initializers.values():
            if value.const_value is not None:
                yield value.const_value, partial(setattr, value, "const_value")
        for node in graph:
            if node.attributes:
                yield from _attribute_slots(node, pending)


def _attribute_slots(owner: ir.Node | ir.Function, pending: list[ir.Graph]) -> Iterator[_Slot]:
    for name, attribute in list(owner.attributes.items()):
        if attribute.value is None:
            continue
        if attribute.type == ir.AttributeType.TENSOR:
            yield attribute.value, partial(_put_in_attribute, owner, name, None)
        elif attribute.type == ir.AttributeType.TENSORS:
            for index, tensor in enumerate(attribute.value):
                yield tensor, partial(_put_in_attribute, owner, name, index)
        else:
            pending += graphs_in(attribute)


def _put_in_attribute(
    owner: ir.Node | ir.Function, name: str, index: int | None, tensor: ir.TensorProtocol
) -> None:
    # Clones share their attributes, so an attribute is replaced, never edited.
    old = owner.attributes[name]
    value = tensor if index is None else [*old.value[:index], tensor, *old.value[index + 1 :]]
    owner.attributes[name] = ir.Attr(name, old.type, value, doc_string=old.doc_string)
