"""The text forms of a model, which a file's extension selects."""

from __future__ import annotations

import re
from pathlib import Path

import onnx
import onnx.parser
import onnx.printer
import onnx_ir as ir

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import limits
from onnx_mend.ir_utils.files.messages import all_messages

# Each subgraph opens one brace, and a type nests in round brackets.
_MAX_BRACKET_DEPTH = 4 * limits.MAX_SUBGRAPH_DEPTH


def format_of(path: Path) -> str | None:
    """The name that onnx gives the text format of this extension, or None for binary."""
    name = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())
    return None if name == "protobuf" else name


def parse(path: Path) -> onnx.ModelProto:
    name = str(format_of(path))
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ModelError("the file is not UTF-8 text. Save it as UTF-8.") from None
    try:
        if name == "onnxtxt":
            return _parse_onnx_text(text)
        return onnx.serialization.registry.get(name).deserialize_proto(text, onnx.ModelProto())
    except ModelError:
        raise
    except Exception as error:  # The three parsers share no exception type.
        detail = error.args[0] if error.args else error
        detail = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
        raise ModelError(
            f"this is not a valid {name} model: {' '.join(detail.split())[:300]!r}. "
            "Correct the text, or give the file the extension of its real format."
        ) from error


def _parse_onnx_text(text: str) -> onnx.ModelProto:
    # The parser recurses in C++, where running out of stack kills the process.
    depth = 0
    for token in re.findall(r'"(?:[^"\\]|\\.)*+"|#.*|[(){}]', text):
        depth += (token in "({") - (token in ")}")
        if depth > _MAX_BRACKET_DEPTH:
            raise limits.nested_too_deep()
    return onnx.parser.parse_model(text)


def render(proto: onnx.ModelProto, name: str) -> bytes:
    """The model as text. Raises ValueError if reading that back would give another model."""
    try:
        if name == "onnxtxt":
            text = onnx.printer.to_text(proto).encode()
            reread = onnx.parser.parse_model(text.decode())
        else:
            serializer = onnx.serialization.registry.get(name)
            text = serializer.serialize_proto(proto)
            reread = serializer.deserialize_proto(text, onnx.ModelProto())
        if _canonical(reread) == _canonical(proto):
            return text
    except (onnx.parser.ParseError, RuntimeError, UnicodeError):
        pass
    raise ValueError(f"the {name} format cannot hold all of this model; name the output .onnx")


def _canonical(proto: onnx.ModelProto) -> bytes:
    """Bytes that depend neither on how tensors are encoded nor on empty strings being set."""
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    for message in all_messages(copy):
        if isinstance(message, onnx.TensorProto) and message.data_type != message.STRING:
            data = ir.serde.deserialize_tensor(message).tobytes()
            for field, _ in message.ListFields():
                if field.name.endswith("_data") or field.name == "data_location":
                    message.ClearField(field.name)
            message.raw_data = data
        for field, value in message.ListFields():
            if value == "":
                message.ClearField(field.name)
    return bytes(copy.SerializeToString())
