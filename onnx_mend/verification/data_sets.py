"""Reads ONNX's `test_data_set_N` folders, which hold `input_N.pb` and `output_N.pb`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import onnx

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.verification.results import Array, Feeds

WHAT_IS_TAKEN = (
    "Give an .npz file, as numpy.savez(path, input_name=array, ...) writes it, "
    "or a test_data_set_N folder with input_0.pb and so on."
)


def data_sets(folder: str | os.PathLike[str]) -> list[Path]:
    """The data sets in a model zoo's folder, or else the folder itself."""
    folder = Path(folder)
    if inner := _numbered(folder, r"test_data_set_([0-9]+)"):
        return list(inner.values())
    if not _numbered(folder, r"(?:in|out)put_([0-9]+)\.pb"):
        raise UsageError(f"the folder {folder} holds no test data. {WHAT_IS_TAKEN}")
    return [folder]


def read_tensors(folder: Path, role: str, names: Sequence[str]) -> Feeds:
    """The inputs or the outputs of a data set, under the model's names for them.

    Tensors go by their own names if the model has them all. Often they have none, or stale ones,
    and then a file's number is its place among `names`.
    """
    files = _numbered(folder, rf"{role}_([0-9]+)\.pb")
    read = {number: _read(path) for number, path in files.items()}
    named = dict(read.values())
    if len(named) == len(read) and named.keys() <= set(names):
        return named
    if max(read) >= len(names):
        raise UsageError(f"{files[max(read)]} has no {role} to go to: the model has {len(names)}")
    return {names[number]: array for number, (_, array) in read.items()}


def _numbered(folder: Path, pattern: str) -> dict[int, Path]:
    try:
        found = [re.fullmatch(pattern, name) for name in os.listdir(folder)]
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}") from error
    return dict(sorted((int(it[1]), folder / it[0]) for it in found if it))


def _read(path: Path) -> tuple[str, Array]:
    try:
        tensor = onnx.load_tensor(path)
        return tensor.name, onnx.numpy_helper.to_array(tensor, str(path.parent))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # protobuf, onnx and numpy share no exception type
        raise UsageError(
            f"{path} is no tensor ({error}). It may be a sequence, or a pointer of Git LFS."
        ) from error
