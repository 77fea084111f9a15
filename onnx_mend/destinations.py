"""Checks where a file is going before any long work is done for it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping

import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import source_files
from onnx_mend.ir_utils.files.write.atomic import writing_to


def check_destination(path: str | os.PathLike[str], spared: Mapping[str, object]) -> None:
    """Raises unless the path can be written, and is none of `spared`: paths by what they are."""
    if path == "-":
        raise UsageError("cannot write to standard output. Name a file; one named - is ./-")
    if os.fspath(path).endswith(("/", os.sep)):  # pathlib would drop the slash, and make a file
        raise UsageError(f"cannot write {path}: it is a folder's name. Name a file.")
    with writing_to(path) as target:
        for role, other in spared.items():
            if isinstance(other, str | os.PathLike) and _is_same_file(target, other):
                raise UsageError(f"writing {path} would overwrite {role}; choose another name")
        tempfile.TemporaryFile(dir=target.parent).close()


def files_of(model: ir.Model) -> dict[str, object]:
    """The files that a model was read from, as `spared`."""
    return {f"the model's file {path.name}": path for path in source_files(model)}


def _is_same_file(first: os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)
