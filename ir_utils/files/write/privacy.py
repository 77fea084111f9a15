"""Keeps a copy of a file's content from those who may not read that file."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path


def restrict(path: Path, sources: Iterable[Path]) -> None:
    """Closes the file to its group, and to others, where a source is closed to them."""
    if os.name != "posix":
        return
    for source in sources:
        # A source may be gone by now, and some file systems have no modes.
        with contextlib.suppress(OSError):
            private = source.stat()
            if not private.st_mode & stat.S_IROTH:
                is_shared = private.st_mode & stat.S_IRGRP and _join_group(path, private.st_gid)
                closed = stat.S_IRWXO | (0 if is_shared else stat.S_IRWXG)
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~closed)


def _join_group(path: Path, group: int) -> bool:
    with contextlib.suppress(OSError):
        os.chown(path, -1, group)
    return path.stat().st_gid == group
