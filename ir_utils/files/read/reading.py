"""Turn a file into a ModelProto, or say what else the file is."""

from __future__ import annotations

import io
import re
import stat
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import limits, text_formats
from onnx_mend.ir_utils.files.tensors.stored import DataFile, Extent
from onnx_mend.ir_utils.files.tensors.weights import Placeholders
from onnx_mend.ir_utils.files.tensors.wire import Splicer, TruncatedError, WireError

_EXPORT = "Export the model to ONNX first"
_LOOKALIKES = {
    rb"\Z": "the file is empty. Download or export it again.",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the model. Run `git lfs pull`.",
    rb"(\xef\xbb\xbf)?\s*<": (
        "this is an HTML or XML page, not a model. Download the raw file, not the page about it."
    ),
    rb"PK\x03\x04": (
        "this is a zip archive, such as a PyTorch checkpoint. "
        "Export a checkpoint with torch.onnx.export, or unpack the archive."
    ),
    rb"\x80[\x02-\x05]": f"this is a Python pickle, such as a PyTorch checkpoint. {_EXPORT}.",
    rb'.{4}\0{4}\{\s*"': f"this is a safetensors file, which has weights but no graph. {_EXPORT}.",
    rb".{4}ORTM": "this is an onnxruntime .ort file. Use the .onnx file that it was made from.",
    rb".{4}TFL3": f"this is a TensorFlow Lite model. {_EXPORT}.",
    rb"GGUF": f"this is a GGUF model. {_EXPORT}.",
    rb"\x89HDF": f"this is an HDF5 file, such as a Keras model. {_EXPORT}.",
    rb"\x1f\x8b|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh": "this is a compressed file. Unpack it first.",
}
_TEXT_MODEL = rb'\s*(<\s*ir_version|ir_version\s*:|\{\s*"ir_?[vV]ersion)'


def read_proto(path: Path, placeholders: Placeholders) -> onnx.ModelProto:
    """Parse a model file. Large tensors stay in it, and ``placeholders`` learns where."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise ModelError("this is a folder. Name the model file inside it.")
        if not stat.S_ISREG(mode):
            raise ModelError("this is a pipe or a device. Save the model to a file first.")
        with path.open("rb") as stream:
            head = stream.read(64)
            try:
                return _parse(path, stream, placeholders)
            except ModelError as error:
                raise _lookalike(head, path) or error from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelError(f"cannot read the file: {reason}. Check the path.") from error


def without_weights(path: Path, stream: BinaryIO, placeholders: Placeholders) -> bytes:
    """The bytes of a binary model, with placeholders for its large tensors."""
    if stream.seek(0, io.SEEK_END) < limits.WHOLE_FILE_BYTES:
        stream.seek(0)
        return stream.read()
    file = DataFile(path)
    splicer = Splicer(
        stream,
        enters=lambda start, end: end - start >= limits.STREAMED_BYTES,
        replace=lambda start, end: placeholders.add(Extent(file, start, end - start)),
    )
    return b"".join(splicer.pieces())


def _parse(path: Path, stream: BinaryIO, placeholders: Placeholders) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    try:
        if text_formats.format_of(path):
            proto = text_formats.parse(path)
        else:
            proto.ParseFromString(without_weights(path, stream, placeholders))
    except (DecodeError, WireError):
        raise _why_unparsable(stream) from None
    if not proto.HasField("graph"):
        raise ModelError(
            "the file holds no graph: it is truncated, or not an ONNX model. "
            "Download or export it again."
        )
    return proto


def _why_unparsable(stream: BinaryIO) -> ModelError:
    """Protobuf has one message for every fault, so walk the bytes to find which it is."""
    stream.seek(0)
    starts_like_a_model = stream.read(1) == b"\x08"
    try:
        Splicer(stream, enters=lambda *_: True, replace=lambda *_: b"").pieces()
    except WireError as error:
        if starts_like_a_model and isinstance(error, TruncatedError):
            return ModelError("the file is truncated or corrupt. Download or copy it again.")
    return ModelError(
        "this is not an ONNX model, or it is corrupt. Check the path, or download it again."
    )


def _lookalike(head: bytes, path: Path) -> ModelError | None:
    text_format = text_formats.format_of(path)
    if text_format and head.startswith(b"\x08"):
        return ModelError("this is a binary model with a text extension. Rename it to .onnx.")
    if not text_format and re.match(_TEXT_MODEL, head):
        return ModelError(
            "this is a model in a text format. Give it that format's extension: "
            ".onnxtxt, .textproto or .json."
        )
    if text_format == "onnxtxt" and not re.match(rb"\Z|version |\s*<(!|html)", head):
        return None  # This format, too, starts with "<".
    for signature, message in _LOOKALIKES.items():
        if re.match(signature, head, re.DOTALL):
            return ModelError(message)
    return None
