"""Save a model, and its external data with it, in one atomic step.

A data file is never overwritten. New data goes to a free name, so that renaming the model file
is the only step that changes which model the path holds.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import atomic, layout, limits, text_formats
from onnx_mend.ir_utils.files.external import ExternalTensors
from onnx_mend.ir_utils.files.origin import origin_of
from onnx_mend.ir_utils.files.reading import without_weights
from onnx_mend.ir_utils.files.serializing import to_proto
from onnx_mend.ir_utils.files.stored import DataFile
from onnx_mend.ir_utils.files.weights import Placeholders, swap_tensors, weight_bytes
from onnx_mend.ir_utils.files.wire import WireError

_IR_VERSION_TAG: bytes = onnx.ModelProto(ir_version=1).SerializeToString()[:1]


def save_model(model: ir.Model, path: str | os.PathLike[str]) -> None:
    """Write the model to ``path``, or raise WriteError and leave what was there.

    Weights go to ``<path>.data`` if the model came with external data or exceeds 2 GB. The path
    may be the one that the model was loaded from.
    """
    with atomic.writing_to(path) as target, atomic.sole_writer(target):
        _adopt_external_tensors(model)
        origin = origin_of(model)
        if _entry(target) in map(_entry, origin.data_files):
            raise ValueError("it holds the weights of the input model; choose another name")
        old_data = _data_files_of(target)
        new_data = None
        if (pieces := _self_contained(model, target)) is None:
            new_data = _save_with_data(model, target)
        else:
            with atomic.replacing(target) as stream:
                layout.write_pieces(stream, pieces)
        # The new model is in place, and whole whether or not the tidying succeeds.
        with contextlib.suppress(OSError, ModelError):
            _delete_unused(old_data, target, origin.model_file)
            if new_data is not None:
                _move_to_usual_name(model, target, new_data)


def write_scratch(model: ir.Model, folder: str | os.PathLike[str]) -> Path:
    """Write a throwaway copy under a free name in ``folder``, and return the model file's path.

    Weights are copied, not linked: the ONNX checker refuses both kinds of link, and a hard link
    would make it refuse the user's own file too.
    """
    names = (Path(folder, f"model-{number}.onnx") for number in itertools.count())
    path = next(name for name in names if not os.path.lexists(name))
    save_model(model, path)
    return path


def _adopt_external_tensors(model: ir.Model) -> None:
    """Tensors from ir.load reopen their file by name, which this save may give to another."""
    if external := ExternalTensors(model):
        swap_tensors(model, external.stored)
        origin_of(model).with_data(external.files_read).attach_to(model)


def _entry(path: Path) -> tuple[str, str]:
    """What a rename onto ``path`` replaces: links are followed only as far as its folder."""
    return os.path.realpath(path.parent), path.name


def _self_contained(model: ir.Model, target: Path) -> layout.Pieces | None:
    text_format = text_formats.format_of(target)
    if text_format is None:
        return layout.single_file(model)
    if weight_bytes(model) > limits.MAX_TEXT_WEIGHT_BYTES:
        raise ValueError("the weights are too large for a text format; name the output .onnx")
    return [text_formats.render(to_proto(model), text_format)]


def _data_names(target: Path) -> Iterator[Path]:
    yield target.with_name(f"{target.name}.data")
    for number in itertools.count(1):
        yield target.with_name(f"{target.name}.{number}.data")


def _save_with_data(model: ir.Model, target: Path) -> Path | None:
    """Return the data file, unless every tensor is small enough to stay inline."""
    data_file = next(name for name in _data_names(target) if not os.path.lexists(name))
    content, data = layout.two_files(model, data_file.name)
    draft, data_draft = atomic.draft_beside(target), atomic.draft_beside(target)
    drafted = False
    try:
        with atomic.drafting(draft, target) as stream:
            stream.write(content)
        if data:
            with atomic.drafting(data_draft, target) as stream:
                layout.write_pieces(stream, data)
            drafted = True
            os.replace(data_draft, data_file)
        atomic.commit(draft, target)
    finally:
        # Ask the disk what happened: an interrupt may land just after a rename.
        if drafted and draft.exists() and not data_draft.exists():
            atomic.discard(data_file)
        atomic.discard(draft)
        atomic.discard(data_draft)
    return data_file if data else None


def _move_to_usual_name(model: ir.Model, target: Path, data_file: Path) -> None:
    """The data has both names while the model file is replaced once more."""
    usual = next(_data_names(target))
    if os.path.lexists(usual):
        return
    content, _ = layout.two_files(model, usual.name)
    os.link(data_file, usual)
    try:
        with atomic.replacing(target) as stream:
            stream.write(content)
    finally:
        (usual if _mentions(target, data_file) else data_file).unlink()


def _data_files_of(target: Path) -> list[Path]:
    """The files that the model now at ``target`` uses, of those that a save could have named."""
    if not target.exists():
        return []
    pattern = re.compile(re.escape(target.name) + r"(\.\d+)?\.data")
    candidates = (path for path in target.parent.iterdir() if pattern.fullmatch(path.name))
    with contextlib.suppress(OSError):
        return [path for path in candidates if _mentions(target, path)]
    return []


def _delete_unused(data_files: list[Path], target: Path, source: Path | None) -> None:
    """A copy of the old model file, such as a backup, still needs the old data."""
    if not data_files:
        return
    models = list(filter(_may_be_model, target.parent.iterdir()))
    models += [source] if source is not None else []
    for data_file in data_files:
        if not any(path.is_file() and _mentions(path, data_file) for path in models):
            DataFile.outlive(data_file)
            data_file.unlink()


def _may_be_model(path: Path) -> bool:
    """A backup can have any name. Every protobuf writer begins a model with its IR version."""
    if text_formats.format_of(path) or (".onnx" in path.name.lower() and path.suffix != ".data"):
        return True
    with contextlib.suppress(OSError):
        if path.suffix != ".data" and path.is_file():
            with path.open("rb") as stream:
                return stream.read(1) == _IR_VERSION_TAG
    return False


def _mentions(model_file: Path, data_file: Path) -> bool:
    name = data_file.name
    if text_formats.format_of(model_file):
        text = model_file.read_bytes()
        return b'"location"' in text and os.fsencode(f'{name}"') in text
    with model_file.open("rb") as stream:
        try:
            content = without_weights(model_file, stream, Placeholders())
        except (WireError, ModelError):
            return False
    entries = (onnx.StringStringEntryProto(key="location", value=at) for at in (name, f"./{name}"))
    return any(entry.SerializeToString() in content for entry in entries)
