"""Checks where a file is going before any long work is done for it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from onnx_mend.ir_utils.errors import UsageError, WriteError


def check_destination(path: str | os.PathLike[str], spared: Mapping[str, object]) -> None:
    """Raises unless the path can be written, and is none of `spared`: paths by what they are."""
    text = os.fspath(path)
    for role, other in spared.items():
        if isinstance(other, str | os.PathLike) and _is_same_file(text, os.fspath(other)):
            raise UsageError(f"writing {text} would overwrite {role}; choose another name")
    folder = Path(text).parent
    if not os.path.basename(text) or os.path.isdir(text):
        raise WriteError(f"cannot write {text!r}: it names a folder; give a file's name")
    if not os.path.isdir(folder):
        raise WriteError(f"cannot write {text}: there is no folder {folder}; create it first")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise WriteError(f"cannot write {text}: the folder {folder} is read-only; choose another")


def _is_same_file(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)
