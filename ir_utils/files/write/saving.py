"""Save a model, and its external data with it, in one atomic step.

A data file is never overwritten. New data goes to a free name, so that renaming the model file
is the only step that changes which model the path holds. Nor does it inherit the name of the data
that it replaces: an old graph, back from a backup, would read it without an error.
"""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import itertools
import os
import re
from pathlib import Path

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import limits, text_formats
from onnx_mend.ir_utils.files.origin import origin_of, source_files
from onnx_mend.ir_utils.files.read.reading import without_weights
from onnx_mend.ir_utils.files.tensors.external import ExternalTensors
from onnx_mend.ir_utils.files.tensors.stored import DataFile
from onnx_mend.ir_utils.files.tensors.weights import Placeholders, swap_tensors, weight_bytes
from onnx_mend.ir_utils.files.tensors.wire import WireError
from onnx_mend.ir_utils.files.write import atomic, layout
from onnx_mend.ir_utils.files.write.serializing import to_proto

_DIGEST_LENGTH = 8
_IR_VERSION_TAG: bytes = onnx.ModelProto(ir_version=1).SerializeToString()[:1]


def save_model(model: ir.Model, path: str | os.PathLike[str]) -> None:
    """Write the model to ``path``, or raise WriteError and leave what was there.

    Weights go to ``<path>.data`` if the model came with external data or exceeds 2 GB, and to
    ``<path>.<digest>.data`` if they replace others. The path may be the model's own.
    """
    with atomic.writing_to(path) as target, atomic.sole_writer(target):
        _adopt_external_tensors(model)
        origin = origin_of(model)
        if _entry(target) in map(_entry, origin.data_files):
            raise ValueError("it holds the weights of the input model; choose another name")
        old_data = _data_files_of(target)
        if (pieces := _self_contained(model, target)) is None:
            _save_with_data(model, target, old_data)
        else:
            with atomic.replacing(target, source_files(model)) as stream:
                layout.write_pieces(stream, pieces)
        # The new model is in place, and whole whether or not the tidying succeeds.
        with contextlib.suppress(OSError, ModelError):
            _delete_unused(old_data, target, origin.model_file)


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


def _save_with_data(model: ir.Model, target: Path, old_data: list[Path]) -> None:
    """There is no data file if every tensor is small enough to stay inline."""
    data_file = target.with_name(f"{target.name}.data")
    content, data = layout.two_files(model, data_file.name)
    draft, data_draft = atomic.draft_beside(target), atomic.draft_beside(target)
    is_new = False
    try:
        if data:
            is_first = not old_data and not os.path.lexists(data_file)
            digest = hashlib.sha256()
            with atomic.drafting(data_draft, target, [*source_files(model), *old_data]) as stream:
                layout.write_pieces(stream, data, None if is_first else digest.update)
            twin = next((it for it in old_data if _is_plain_copy(it, data_draft)), None)
            if not is_first:
                data_file = twin or _free_name(target, digest.hexdigest()[:_DIGEST_LENGTH])
                content, _ = layout.two_files(model, data_file.name)
            is_new = twin is None
        graph_file = origin_of(model).model_file
        with atomic.drafting(draft, target, filter(None, [graph_file])) as stream:
            stream.write(content)
        if is_new:
            os.replace(data_draft, data_file)
        atomic.commit(draft, target)
    finally:
        # Ask the disk what happened: an interrupt may land just after a rename.
        if is_new and draft.exists() and not data_draft.exists():
            atomic.discard(data_file)
        atomic.discard(draft)
        atomic.discard(data_draft)


def _is_plain_copy(path: Path, draft: Path) -> bool:
    """Whether the file can stand for the draft. ONNX's checker refuses both kinds of link."""
    found, wanted = path.lstat(), draft.stat()
    is_alike = (found.st_mode, found.st_nlink) == (wanted.st_mode, 1)
    return is_alike and filecmp.cmp(path, draft, shallow=False)


def _free_name(target: Path, digest: str) -> Path:
    marks = itertools.chain([digest], (f"{digest}{number}" for number in itertools.count(1)))
    names = (target.with_name(f"{target.name}.{mark}.data") for mark in marks)
    return next(name for name in names if not os.path.lexists(name))


def _data_files_of(target: Path) -> list[Path]:
    """The files that the model now at ``target`` uses, of those that a save could have named."""
    if not target.exists():
        return []
    pattern = re.compile(re.escape(target.name) + r"(\.[0-9a-f]+)?\.data")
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
