"""Lay a model out as the bytes of one file, or of a model file and a data file."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from typing import BinaryIO

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.files import limits
from onnx_mend.ir_utils.files.origin import origin_of
from onnx_mend.ir_utils.files.tensors.stored import labels
from onnx_mend.ir_utils.files.tensors.weights import (
    TOKEN,
    Placeholders,
    Weight,
    weight_bytes,
    weight_of,
)
from onnx_mend.ir_utils.files.tensors.wire import Splicer
from onnx_mend.ir_utils.files.write.serializing import hollow_proto, serialize

Pieces = Sequence[bytes | Weight]

# Runtimes can map a tensor that starts on a page, and want at least a cache line for the rest.
_PAGE_BYTES, _LINE_BYTES = 4096, 64
_PAGE_ALIGNED_FROM = 2**20


def single_file(model: ir.Model) -> Pieces | None:
    """The pieces of a self-contained file, or None if the model needs external data."""
    if origin_of(model).data_files or weight_bytes(model) > limits.MAX_PROTOBUF_BYTES:
        return None
    placeholders = Placeholders()
    hollow: bytes = hollow_proto(model, placeholders).SerializeToString()
    pieces: Pieces = [hollow]
    if placeholders:
        pieces = Splicer(
            io.BytesIO(hollow),
            enters=lambda start, end: hollow.find(TOKEN, start, end) >= 0,
            replace=lambda start, end: placeholders[hollow[start:end]],
        ).pieces()
    return pieces if sum(map(len, pieces)) <= limits.MAX_PROTOBUF_BYTES else None


def two_files(model: ir.Model, location: str) -> tuple[bytes, Pieces]:
    """The model file, and the pieces of the data file that it calls ``location``."""
    data: list[bytes | Weight] = []
    end = 0

    def move_out(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        nonlocal end
        size = tensor.nbytes
        is_list = tensor.dtype == ir.DataType.INT64 and len(tensor.shape) == 1
        if size <= (limits.SIZE_LIST_BYTES if is_list else limits.SMALL_TENSOR_BYTES):
            return tensor
        padding = -end % (_PAGE_BYTES if size >= _PAGE_ALIGNED_FROM else _LINE_BYTES)
        data.extend((bytes(padding), weight_of(tensor)))
        end += padding + size
        shape = ir.Shape(tensor.shape.numpy())
        return ir.ExternalTensor(
            location, end - size, size, tensor.dtype, shape=shape, **labels(tensor)
        )

    proto: onnx.ModelProto = serialize(model, move_out)
    return proto.SerializeToString(), data


def write_pieces(
    stream: BinaryIO, pieces: Pieces, observe: Callable[[bytes], None] | None = None
) -> None:
    """Writes the pieces a chunk at a time, and shows each chunk to `observe`."""
    for piece in pieces:
        for chunk in [piece] if isinstance(piece, bytes) else piece.chunks():
            if observe is not None:
                observe(chunk)
            stream.write(chunk)
