"""Serializes a model for onnxruntime, with its weights left in the files that hold them."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.errors import WriteError
from onnx_mend.ir_utils.files import limits
from onnx_mend.ir_utils.files.serializing import serialize
from onnx_mend.ir_utils.files.stored import StoredTensor
from onnx_mend.ir_utils.files.weights import tensors, weight_of

MAX_INLINE_BYTES = 16 << 20
"""More weights than this, of those that are in no file, go to the temporary folder."""

_LARGE_WEIGHT_BYTES, _LARGE_CONTENT_BYTES = 16 << 20, 8 << 20
_ALIGNMENT = 64
_Place = tuple[Path, int]


@dataclass(frozen=True, eq=False)
class Image:
    """A model's bytes. Its external data lies under `folder`, for onnxruntime to map."""

    content: bytes
    folder: str | None
    locations: frozenset[str]
    weight_bytes: int
    key: int = field(default_factory=itertools.count().__next__, init=False)

    @property
    def is_large(self) -> bool:
        """Whether its runs win back the fifth of a second that a second process costs."""
        return self.weight_bytes >= _LARGE_WEIGHT_BYTES or len(self.content) >= _LARGE_CONTENT_BYTES

    def extended(self, graph: onnx.GraphProto) -> Image:
        """The model with more nodes and outputs: protobuf merges consecutive messages."""
        addition = onnx.ModelProto(graph=graph).SerializeToString()
        return dataclasses.replace(self, content=self.content + addition)

    def for_checker(self) -> bytes:
        """The checker opens no file for a location that starts with `#`: it means memory."""
        content = self.content
        for location in self.locations:
            content = content.replace(_entry(location), _entry(f"#{location[1:]}"))
        return content


class Scratch:
    """A temporary folder that is made when it is first needed."""

    def __init__(self) -> None:
        self._root: tempfile.TemporaryDirectory[str] | None = None
        self._written: dict[int, tuple[ir.TensorProtocol, _Place]] = {}

    def close(self) -> None:
        """Deletes the folder."""
        if self._root is not None:
            self._root.cleanup()

    def new_folder(self) -> Path:
        """An empty folder inside it."""
        with _naming_the_folder():
            if self._root is None:
                self._root = tempfile.TemporaryDirectory("", "onnx-mend-", None, True)
            return Path(tempfile.mkdtemp(dir=self._root.name)).resolve()

    def store(self, weights: list[ir.TensorProtocol]) -> dict[int, _Place]:
        """Each tensor's place by its id. One that an earlier model shared is not written again."""
        if new := [tensor for tensor in weights if id(tensor) not in self._written]:
            path = self.new_folder() / "weights"
            with _naming_the_folder(), path.open("wb") as stream:
                for tensor in new:
                    stream.write(bytes(-stream.tell() % _ALIGNMENT))
                    self._written[id(tensor)] = tensor, (path, stream.tell())
                    weight_of(tensor).write_to(stream)
        return {id(tensor): self._written[id(tensor)][1] for tensor in weights}


def image_of(model: ir.Model, scratch: Scratch) -> Image:
    """The model's image. Raises WriteError if weights need the temporary folder and it is full."""
    large = list(filter(_is_large, tensors(model)))
    places = {id(tensor): place for tensor in large if (place := _place_of(tensor))}
    loose = [tensor for tensor in large if id(tensor) not in places]
    if sum(tensor.nbytes for tensor in loose) > MAX_INLINE_BYTES:
        places |= scratch.store(loose)
    if len({path.anchor for path, _ in places.values()}) > 1:  # drives have no folder in common
        places = scratch.store(large)
    files = {path for path, _ in places.values()}
    folder = os.path.commonpath([path.parent for path in files]) if files else None
    locations = {path: f"./{path.relative_to(folder or '').as_posix()}" for path in files}

    def point_at_file(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if id(tensor) not in places:
            return tensor
        path, offset = places[id(tensor)]
        shape, name = ir.Shape(tensor.shape.numpy()), tensor.name or ""
        return ir.ExternalTensor(
            locations[path], offset, tensor.nbytes, tensor.dtype, shape=shape, name=name
        )

    content = serialize(model, point_at_file).SerializeToString()
    return Image(content, folder, frozenset(locations.values()), sum(it.nbytes for it in large))


def _is_large(tensor: ir.TensorProtocol) -> bool:
    if tensor.dtype == ir.DataType.INT64:  # it may list sizes, which shape inference must read
        return tensor.nbytes > limits.SIZE_LIST_BYTES
    return tensor.dtype != ir.DataType.STRING and tensor.nbytes >= limits.STREAMED_BYTES


def _place_of(tensor: ir.TensorProtocol) -> _Place | None:
    place = tensor.extent.place() if isinstance(tensor, StoredTensor) else None
    # A location must be valid text, which not every path is.
    return place if place and str(place[0]).isprintable() else None


def _entry(location: str) -> bytes:
    entry: bytes = onnx.StringStringEntryProto(key="location", value=location).SerializeToString()
    return entry


@contextlib.contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"cannot write in the temporary folder {tempfile.tempdir or ''}: "
            f"{error.strerror or error}. Set TMPDIR to another."
        ) from error
