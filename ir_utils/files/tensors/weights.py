"""Find, measure and swap the tensors of a model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import onnx_ir as ir

from onnx_mend.ir_utils.files.tensors.stored import Extent, StoredTensor, extent_in_memory
from onnx_mend.ir_utils.graph.nodes import graphs_in, root_graphs
from onnx_mend.ir_utils.graph.tensor_headers import byte_count

# Random, so that no file can hold a placeholder by accident or by design.
TOKEN = os.urandom(16)
_PLACEHOLDER_BYTES = len(TOKEN) + 8

_HOLDING = {ir.AttributeType[kind] for kind in ("TENSOR", "TENSORS", "GRAPH", "GRAPHS")}

Swap = Callable[[ir.TensorProtocol], ir.TensorProtocol]


class TensorBytes:
    """The bytes of a tensor, not yet produced. Two are equal if they are of the same object."""

    def __init__(self, tensor: ir.TensorProtocol) -> None:
        self.tensor = tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorBytes) and other.tensor is self.tensor

    def __hash__(self) -> int:
        return id(self.tensor)

    def __len__(self) -> int:
        return self.tensor.nbytes

    def __reduce__(self) -> tuple[object, ...]:
        return extent_in_memory, (self.read(),)

    def read(self) -> bytes:
        data = self.tensor.tobytes()
        if len(data) != len(self):
            raise ValueError(f"tensor {self.tensor.name!r} has {len(data)} of {len(self)} bytes")
        return data

    def chunks(self) -> Iterator[bytes]:
        # Not tensor.tofile: numpy loses the error of its last buffered write.
        yield self.read()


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
    for tensor, slot in _tensor_slots(model):
        replacement = swap(tensor)
        if replacement is not tensor:
            if undo is not None:
                undo.callback(_put, slot, tensor)
            _put(slot, replacement)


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


_Slot = ir.Value | tuple[ir.Node | ir.Function, str, int | None]
"""An initializer, or the owner of an attribute with its name and the place in its list."""


def _tensor_slots(model: ir.Model) -> Iterator[tuple[ir.TensorProtocol, _Slot]]:
    pending: list[ir.Graph | list[ir.Function]] = [[*model.functions.values()], *root_graphs(model)]
    for owners in pending:  # which grows on the way
        for value in owners.initializers.data.values() if isinstance(owners, ir.Graph) else ():
            if value.const_value is not None:
                yield value.const_value, value
        for owner in owners:
            for name, held in owner.attributes.data.items():
                if (kind := held.type) not in _HOLDING or held.value is None:
                    continue
                if kind is ir.AttributeType.TENSOR:
                    yield held.value, (owner, name, None)
                elif kind is ir.AttributeType.TENSORS:
                    yield from ((it, (owner, name, at)) for at, it in enumerate(held.value))
                else:
                    pending += graphs_in(held)


def _put(slot: _Slot, tensor: ir.TensorProtocol) -> None:
    if not isinstance(slot, tuple):
        slot.const_value = tensor
        return
    # Clones share their attributes, so an attribute is replaced, never edited.
    owner, name, index = slot
    old = owner.attributes[name]
    value = tensor if index is None else [*old.value[:index], tensor, *old.value[index + 1 :]]
    owner.attributes[name] = ir.Attr(name, old.type, value, doc_string=old.doc_string)
