"""Tensors whose bytes stay in a file until someone asks for them.

They are read, never mapped: a mapping costs address space and a descriptor for each tensor, and
kills the process if the file shrinks.
"""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.errors import ModelError

CHUNK_BYTES = 2**20
_LARGEST_READ = 2**30
# A model may have a file for each tensor, and descriptors are scarce. Windows cannot replace
# an open file.
_MAX_HELD_FILES = 32 if os.name == "posix" else 0


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class DataFile:
    """A file as it was when the model was loaded. Reading it once it has changed is an error."""

    _all: ClassVar[weakref.WeakSet[DataFile]] = weakref.WeakSet()
    _held: ClassVar[weakref.WeakSet[DataFile]] = weakref.WeakSet()

    def __init__(self, path: Path) -> None:
        status = path.stat()
        self.path, self.size = path, status.st_size
        self._identity = _identity(status)
        self._stream: BinaryIO | None = None
        self._all.add(self)
        if len(self._held) < _MAX_HELD_FILES:
            self._hold()

    @classmethod
    def outlive(cls, path: Path) -> None:
        """Keep the tensors in ``path`` readable after it is replaced or deleted."""
        if os.name == "posix" and path.is_file():
            identity = _identity(path.stat())
            for file in list(cls._all):
                if file._identity == identity and file._stream is None:
                    file._hold(path)

    def _hold(self, path: Path | None = None) -> None:
        self._stream = (path or self.path).open("rb", buffering=0)
        weakref.finalize(self, self._stream.close)
        self._held.add(self)

    def chunks(self, offset: int, length: int, chunk_bytes: int) -> Iterator[bytes]:
        end = offset + length
        try:
            with contextlib.ExitStack() as stack:
                stream = self._stream or stack.enter_context(self.path.open("rb", buffering=0))
                while offset < end:
                    chunk = _read_at(stream, offset, min(chunk_bytes, end - offset))
                    if not chunk or _identity(os.fstat(stream.fileno())) != self._identity:
                        raise self._lost("it has changed")
                    offset += len(chunk)
                    yield chunk
        except OSError as error:
            raise self._lost(error.strerror) from error

    def unchanged_path(self) -> Path | None:
        """The real path, if it still leads to the file as it was loaded."""
        with contextlib.suppress(OSError):
            if _identity(self.path.stat()) == self._identity:
                return self._real_path
        return None

    @functools.cached_property
    def _real_path(self) -> Path:
        return self.path.resolve()

    def _lost(self, reason: str | None) -> ModelError:
        return ModelError(
            f"the weights in {str(self.path)!r} can no longer be read: {reason}. "
            "Load the model again, and leave its files alone while it is in use."
        )


def _read_at(stream: BinaryIO, offset: int, length: int) -> bytes:
    if hasattr(os, "pread"):  # Threads and forks share the position of a held file.
        return os.pread(stream.fileno(), length, offset)
    stream.seek(offset)
    return stream.read(length)


class _Memory:
    """Stands in for the file of an extent that came from another process."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def chunks(self, offset: int, length: int, chunk_bytes: int) -> Iterator[bytes]:
        yield self._content[offset : offset + length]


def extent_in_memory(content: bytes) -> Extent:
    return Extent(_Memory(content), 0, len(content))


class Extent:
    """A run of bytes in a file."""

    def __init__(self, file: DataFile | _Memory, offset: int, length: int) -> None:
        self._file, self._offset, self._length = file, offset, length

    def __len__(self) -> int:
        return self._length

    def __reduce__(self) -> tuple[object, ...]:
        """The bytes travel: the file may be gone by the time that they are needed."""
        return extent_in_memory, (self.read(),)

    def __deepcopy__(self, memo: object) -> Extent:
        return self

    def read(self) -> bytes:
        return b"".join(self._file.chunks(self._offset, self._length, _LARGEST_READ))

    def place(self) -> tuple[Path, int] | None:
        """The real path and the offset at which another process finds these bytes, if it can."""
        path = self._file.unchanged_path() if isinstance(self._file, DataFile) else None
        return None if path is None else (path, self._offset)

    def first(self, count: int) -> Extent:
        return Extent(self._file, self._offset, min(count, self._length))

    def chunks(self) -> Iterator[bytes]:
        return self._file.chunks(self._offset, self._length, CHUNK_BYTES)


class StoredTensor(ir.LazyTensor):
    """A tensor that reads its extent on every use and keeps nothing in memory."""

    def __init__(self, extent: Extent, like: ir.TensorProtocol) -> None:
        dtype, shape = like.dtype, ir.Shape(like.shape.numpy(), frozen=True)
        super().__init__(lambda: _decode(extent.read(), dtype, shape), dtype, shape, **labels(like))
        self.extent = extent

    def tobytes(self) -> bytes:
        return self.extent.read()

    def tofile(self, file: BinaryIO) -> None:
        for chunk in self.extent.chunks():
            file.write(chunk)


def view_of(content: ir.TensorProtocol, like: ir.TensorProtocol) -> ir.LazyTensor:
    """A tensor that shares the bytes of ``content`` and takes all the rest from ``like``."""
    return ir.LazyTensor(lambda: content, like.dtype, ir.Shape(like.shape.numpy()), **labels(like))


def labels(tensor: ir.TensorProtocol) -> dict[str, Any]:
    """The arguments that give another tensor this one's name, doc string and metadata."""
    return {
        "name": tensor.name,
        "doc_string": tensor.doc_string,
        "metadata_props": dict(tensor.metadata_props),
    }


def _decode(data: bytes, dtype: ir.DataType, shape: ir.Shape) -> ir.TensorProtocol:
    if dtype.bitwidth < 8:
        packed = onnx.TensorProto(data_type=dtype, dims=shape.numpy(), raw_data=data)
        return ir.serde.deserialize_tensor(packed)
    array = np.frombuffer(data, dtype.numpy().newbyteorder("<"))
    return ir.Tensor(array.reshape(shape.numpy()), dtype)
