"""Serializes a model for onnxruntime, with its weights left in the files that hold them."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import onnx_ir as ir

from onnx_mend.execution.memory import LARGE_MODEL_BYTES
from onnx_mend.execution.stand_ins import add_stand_ins
from onnx_mend.ir_utils.errors import WriteError
from onnx_mend.ir_utils.files import limits
from onnx_mend.ir_utils.files.tensors.stored import Extent
from onnx_mend.ir_utils.files.tensors.weights import Placeholders, Weight
from onnx_mend.ir_utils.files.write.serializing import held_back, hollow_proto

MAX_INLINE_BYTES = 16 << 20
"""More weights than this, of those that are in no file, go to the temporary folder."""

_ALIGNMENT = 64
_Place = tuple[Path, int]


@dataclass(frozen=True, eq=False)
class Image:
    """A model's bytes. Its external data lies under `folder`, for onnxruntime to map."""

    content: bytes
    folder: str | None
    locations: frozenset[str]
    weight_bytes: int
    libraries: tuple[str, ...] = ()
    """Those with the kernels of its custom operators."""
    spares_a_core: bool = False
    """Whether it runs while this process is busy, and has time to spare."""
    key: int = field(default_factory=itertools.count().__next__, init=False)

    @property
    def is_large(self) -> bool:
        """Whether it is worth a second process. Bytes that are not mapped count double."""
        return max(self.weight_bytes, 2 * len(self.content)) >= LARGE_MODEL_BYTES

    def extended(self, graph: onnx.GraphProto) -> Image:
        """The model with more nodes and outputs: protobuf merges consecutive messages."""
        addition = onnx.ModelProto(graph=graph).SerializeToString()
        return dataclasses.replace(self, content=self.content + addition)

    def edited(self, edit: Callable[[onnx.ModelProto], None]) -> Image:
        """The model with a change, which is much quicker than serializing it again."""
        proto = onnx.ModelProto.FromString(self.content)
        edit(proto)
        return dataclasses.replace(self, content=proto.SerializeToString())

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
        self._written: dict[Weight, _Place] = {}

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

    def store(self, weights: list[Weight]) -> dict[Weight, _Place]:
        """Each weight's place. One that an earlier model shared is not written again."""
        if new := [weight for weight in weights if weight not in self._written]:
            path = self.new_folder() / "weights"
            with _naming_the_folder(), path.open("wb") as stream:
                for weight in new:
                    stream.write(bytes(-stream.tell() % _ALIGNMENT))
                    self._written[weight] = path, stream.tell()
                    stream.writelines(weight.chunks())
        return {weight: self._written[weight] for weight in weights}


def image_of(model: ir.Model, scratch: Scratch) -> Image:
    """The model's image. Raises WriteError if weights need the temporary folder and it is full."""
    placeholders = Placeholders()
    proto = hollow_proto(model, placeholders)
    held = held_back(proto, placeholders)
    large = [weight for tensor, weight in held if not _stays_inline(tensor, weight)]
    places = _places_of(large, scratch)
    files = {path for path, _ in places.values()}
    folder = os.path.commonpath([path.parent for path in files]) if files else None
    locations = {path: f"./{path.relative_to(folder or '').as_posix()}" for path in files}
    for tensor, weight in held:
        if weight not in places:
            tensor.raw_data = weight.read()
            continue
        path, offset = places[weight]
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        entries = {"location": locations[path], "offset": offset, "length": len(weight)}
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
    add_stand_ins(proto)
    content = proto.SerializeToString()
    return Image(content, folder, frozenset(locations.values()), sum(map(len, large)))


def _stays_inline(tensor: onnx.TensorProto, weight: Weight) -> bool:
    """Shape inference must read a list of sizes, and cannot if it is external."""
    is_list = tensor.data_type == onnx.TensorProto.INT64 and len(weight) <= limits.SIZE_LIST_BYTES
    return is_list or len(weight) < limits.STREAMED_BYTES


def _places_of(weights: list[Weight], scratch: Scratch) -> dict[Weight, _Place]:
    """Where onnxruntime finds each weight. Those that are left out go inline."""
    places = {weight: place for weight in weights if (place := _place_of(weight))}
    loose = [weight for weight in weights if weight not in places]
    if sum(map(len, loose)) > MAX_INLINE_BYTES:
        places |= scratch.store(loose)
    has_one_drive = len({path.anchor for path, _ in places.values()}) <= 1
    return places if has_one_drive else scratch.store(weights)  # drives have no folder in common


def _place_of(weight: Weight) -> _Place | None:
    place = weight.place() if isinstance(weight, Extent) else None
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
