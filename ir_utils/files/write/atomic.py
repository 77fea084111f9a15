"""Write a file so that its path holds either all of the old content or all of the new."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import onnx_ir as ir
from google.protobuf.message import Error as ProtobufError

from onnx_mend.ir_utils.errors import ModelError, WriteError
from onnx_mend.ir_utils.files.tensors.stored import DataFile
from onnx_mend.ir_utils.files.write.privacy import restrict
from onnx_mend.ir_utils.files.write.serializing import root_cause


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file at ``path`` with ``data``, or raise WriteError and leave it as it was."""
    with writing_to(path) as target, replacing(target) as stream:
        stream.write(data)


@contextlib.contextmanager
def writing_to(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Check that a file can go to ``path``, and turn every failure into a WriteError."""
    failed = f"cannot write {os.fspath(path)!r}"
    try:
        target = Path(path).absolute()
        if not target.parent.is_dir():
            raise WriteError(f"{failed}: its folder does not exist. Create the folder first.")
        # /dev/stdout is a link, which may lead to a regular file.
        if (target.exists() and not target.is_file()) or target.parent == Path("/dev"):
            raise WriteError(f"{failed}: it is a folder or a device. Name a file.")
        if target.suffix.lower() == ".ort":
            raise WriteError(
                f"{failed}: onnxruntime would take it for its own format. Write an .onnx file, and "
                "convert that with `python -m onnxruntime.tools.convert_onnx_models_to_ort`."
            )
        yield target
    except OSError as error:
        raise WriteError(
            f"{failed}: {error.strerror or error}. Check the free space and the permissions "
            "there, or choose another path."
        ) from error
    except (ModelError, ValueError, ProtobufError, ir.serde.SerdeError) as error:
        raise WriteError(f"{failed}: {root_cause(error)}.") from error


@contextlib.contextmanager
def replacing(target: Path, sources: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of ``target`` if the block ends without an error."""
    draft = draft_beside(target)
    try:
        with drafting(draft, target, sources) as stream:
            yield stream
        commit(draft, target)
    finally:
        discard(draft)


@contextlib.contextmanager
def sole_writer(target: Path) -> Iterator[None]:
    """Waits for other saves to ``target``: a model and its data take several steps to put down."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    name = f".onnx-mend-{zlib.crc32(os.fsencode(target.name.lower())):08x}.lock"
    path = target.with_name(name)
    while True:
        lock = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o666)
        try:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            if _is_at(lock, path):  # else the writer before us has deleted it
                try:
                    yield
                finally:
                    discard(path)
                return
        finally:
            with contextlib.suppress(OSError):  # Closing is not enough if a fork shares it.
                fcntl.flock(lock, fcntl.LOCK_UN)
            os.close(lock)


def discard(path: Path) -> None:
    """Failing to delete a leftover does not change whether the write succeeded."""
    with contextlib.suppress(OSError):
        path.unlink()


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def draft_beside(target: Path) -> Path:
    return target.with_name(f".onnx-mend-{os.urandom(6).hex()}.tmp")


@contextlib.contextmanager
def drafting(draft: Path, target: Path, sources: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """Create a file that is to replace, or to go with, ``target``, as private as ``sources``."""
    replaces = target.exists()
    with draft.open("xb") as stream:
        if replaces:
            with contextlib.suppress(PermissionError):  # Some file systems have no modes.
                shutil.copymode(target, draft)
        restrict(draft, [target, *sources])
        yield stream
        # Waiting for the disk is slow, and matters only when there is an old file to lose.
        if replaces:
            stream.flush()
            os.fsync(stream.fileno())


def commit(draft: Path, target: Path) -> None:
    """A link at ``target`` is replaced, never written through: it may lead into a cache."""
    DataFile.outlive(target)
    os.replace(draft, target)
