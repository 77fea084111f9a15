"""Swap the tensor bytes of a serialized model for others, without parsing the rest."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, BinaryIO, Generic, TypeVar

import onnx

from onnx_mend.ir_utils.files import limits

Payload = TypeVar("Payload", bound=Sized)


def _numbered(message: Any, **routes: str) -> dict[int, str]:
    return {message.DESCRIPTOR.fields_by_name[name].number: kind for name, kind in routes.items()}


# For each message of onnx.proto, the fields that lead to a TensorProto's raw_data.
_ROUTES = {
    "model": _numbered(onnx.ModelProto, graph="graph", functions="function"),
    "function": _numbered(onnx.FunctionProto, node="node", attribute_proto="attribute"),
    "graph": _numbered(onnx.GraphProto, node="node", initializer="tensor"),
    "node": _numbered(onnx.NodeProto, attribute="attribute"),
    "attribute": _numbered(
        onnx.AttributeProto, t="tensor", g="graph", tensors="tensor", graphs="graph"
    ),
    "tensor": _numbered(onnx.TensorProto, raw_data="raw_data"),
}
_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_LONGEST_HEADER = 20


class WireError(ValueError):
    """The bytes are not a protobuf message."""


class TruncatedError(WireError):
    """A field is longer than what is left of its message."""


@dataclass(frozen=True)
class Splicer(Generic[Payload]):
    """Both callbacks take the start and the end of a field's payload in the stream."""

    stream: BinaryIO
    enters: Callable[[int, int], bool]
    replace: Callable[[int, int], Payload]

    def pieces(self) -> list[bytes | Payload]:
        """The model, in pieces to concatenate, with every raw_data that is entered replaced."""
        return self._message("model", 0, self.stream.seek(0, io.SEEK_END), depth=-1)

    def _message(self, kind: str, start: int, end: int, depth: int) -> list[bytes | Payload]:
        if kind == "raw_data":
            return [self.replace(start, end)]
        depth += kind in ("graph", "function")
        if depth > limits.MAX_SUBGRAPH_DEPTH:
            raise limits.nested_too_deep()
        pieces: list[bytes | Payload] = []
        routes, copied = _ROUTES[kind], start
        for number, header, payload, stop in self._delimited_fields(start, end):
            if number in routes and self.enters(payload, stop):
                inner = self._message(routes[number], payload, stop, depth)
                resized = _encode(number << 3 | _DELIMITED) + _encode(sum(map(len, inner)))
                pieces += [self._read(copied, header) + resized, *inner]
                copied = stop
        pieces.append(self._read(copied, end))
        return pieces

    def _delimited_fields(self, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Each field's number, and where its header starts, its payload starts and it ends."""
        seek, read = self.stream.seek, self.stream.read
        while position < end:
            seek(position)
            header = read(_LONGEST_HEADER)
            key, used = _decode(header, 0)
            number, wire_type = key >> 3, key & 7
            if wire_type in (_VARINT, _DELIMITED) and number:
                value, used = _decode(header, used)
                length = value if wire_type == _DELIMITED else 0
            elif wire_type in _FIXED_WIDTHS and number:
                length = _FIXED_WIDTHS[wire_type]
            else:
                raise WireError
            stop = position + used + length
            if stop > end:
                raise TruncatedError
            if wire_type == _DELIMITED:
                yield number, position, position + used, stop
            position = stop

    def _read(self, start: int, end: int) -> bytes:
        self.stream.seek(start)
        return self.stream.read(end - start)


def _decode(data: bytes, start: int) -> tuple[int, int]:
    value = shift = 0
    for byte in data[start:]:
        if byte < 0x80:
            return value | byte << shift, start + 1
        value, shift, start = value | (byte & 0x7F) << shift, shift + 7, start + 1
    raise TruncatedError if len(data) < _LONGEST_HEADER else WireError


def _encode(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
