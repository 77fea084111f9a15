"""Find a tensor's external data, and decide whether the model may read it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

import onnx_ir as ir

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files.limits import malformed
from onnx_mend.ir_utils.files.tensors.stored import DataFile, Extent, StoredTensor
from onnx_mend.ir_utils.files.tensors.weights import tensors

_MOST_FOLDERS = 16


class DataFolder:
    """The folder of a model, from which its external data is read.

    When the model file is a link, as in a Hugging Face cache, data may also be linked from the
    folder that holds the real file.
    """

    def __init__(self, folder: Path, model_file: Path | None = None) -> None:
        self._folder, self._model_file = folder, model_file
        self._roots = [Path(os.path.realpath(folder))]
        if model_file is not None:
            self._roots.append(Path(os.path.realpath(model_file)).parent)
        self._files: dict[str, DataFile] = {}
        self._ends: dict[str, int] = {}
        self._moved: dict[str, str] = {}

    @property
    def files_read(self) -> frozenset[Path]:
        named = (self._folder / self._moved.get(it, it) for it in self._files)
        return frozenset([*named, *(file.path for file in self._files.values())])

    def extent(self, tensor: str, entries: Mapping[str, str], size: int) -> Extent:
        """Where the ``size`` bytes of a tensor are, given its external_data entries."""
        location = entries.get("location", "")
        offset, length = (_byte_count(tensor, entries, key) for key in ("offset", "length"))
        if length not in (0, size):
            raise malformed(
                f"tensor {tensor!r} needs {size} bytes, but its external length is {length}"
            )
        if location not in self._files:
            if found := self._model_file and self._new_location(location):
                self._moved[location] = found
            self._files[location] = self._open(tensor, found or location)
        self._ends[location] = max(self._ends.get(location, 0), offset + size)
        file = self._files[location]
        if offset + size > file.size:
            raise ModelError(
                f"the external data file {location!r} is too short: it has {file.size} bytes, and "
                f"tensor {tensor!r} ends at byte {offset + size}. Download or copy it again."
            )
        return Extent(file, offset, size)

    def moved_files(self) -> dict[str, str]:
        """Each location that has an old folder, with the new one. Call it after the last tensor.

        A name alone may be another model's, so the file must also end with the last tensor.
        """
        for old, new in self._moved.items():
            file, end = self._files[old], self._ends[old]
            is_shared = sum(it.path == file.path for it in self._files.values()) > 1
            if is_shared or file.size != end:
                doubt = (
                    "the model has two files of that name"
                    if is_shared
                    else f"it has {file.size} bytes, not {end}"
                )
                raise ModelError(
                    f"the external data file {old!r} is missing, and {new!r} may be another file: "
                    f"{doubt}. Put the file that came with the model where the model names it."
                )
        return self._moved

    def _new_location(self, location: str) -> str | None:
        """The longest end of the path that is a file inside the folder, if the path is none."""
        parts = [it for it in re.split(r"[/\\]", location) if it not in ("", os.curdir)]
        parts = parts[-_MOST_FOLDERS:]
        ends = (parts[start:] for start in range(len(parts)) if os.pardir not in parts[start:])
        named = self._folder / location
        found = next((it for it in map("/".join, ends) if os.path.isfile(self._folder / it)), None)
        if found is None or not os.path.exists(named):
            return found
        is_same = _escapes(location) and os.path.samefile(named, self._folder / found)
        return found if is_same else None

    def _open(self, tensor: str, location: str) -> DataFile:
        if not location or "\0" in location:
            raise malformed(f"tensor {tensor!r} is external, but names no data file")
        path = Path(os.path.realpath(self._folder / location))
        if _escapes(location) or not any(map(path.is_relative_to, self._roots)):
            raise ModelError(
                f"the external data of tensor {tensor!r}, {location!r}, is outside the model's "
                "folder, so it is not read. If you trust it, copy it beside the model and make "
                "the tensor's location a path inside that folder."
            )
        try:
            if path.is_file():
                return DataFile(path)
            reason = "it is not a file" if path.exists() else "it is missing"
        except OSError as error:
            reason = str(error.strerror)
        raise ModelError(
            f"cannot read the external data file {location!r} of tensor {tensor!r}: {reason}. "
            f"Put the file that came with the model in {str(self._folder)!r}."
        )


class ExternalTensors:
    """Puts the ir.ExternalTensors of a model from ir.load under the same rules."""

    def __init__(self, model: ir.Model) -> None:
        found = [tensor for tensor in tensors(model) if isinstance(tensor, ir.ExternalTensor)]
        # ir.load gives the tensors inside functions no folder.
        fallback = next((tensor.base_dir for tensor in found if tensor.base_dir), "")
        self._folders = {
            base: DataFolder(Path(base or fallback).absolute())
            for base in {tensor.base_dir for tensor in found}
        }

    def __bool__(self) -> bool:
        return bool(self._folders)

    @property
    def files_read(self) -> frozenset[Path]:
        return frozenset(path for folder in self._folders.values() for path in folder.files_read)

    def stored(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not self._folders or not isinstance(tensor, ir.ExternalTensor):
            return tensor
        entries = {
            "location": str(tensor.location),
            "offset": str(tensor.offset or 0),
            "length": str(tensor.length or 0),
        }
        extent = self._folders[tensor.base_dir].extent(tensor.name, entries, tensor.nbytes)
        return StoredTensor(extent, tensor)


def _escapes(location: str) -> bool:
    relative = Path(os.path.normpath(location))
    return bool(relative.anchor) or os.pardir in relative.parts


def _byte_count(tensor: str, entries: Mapping[str, str], key: str) -> int:
    text = entries.get(key) or "0"
    if not text.isdecimal() or len(text) > 20:
        raise malformed(f"the external {key} of tensor {tensor!r} is {text!r}, not a byte count")
    return int(text)
