"""Reads the flags that carry structure: shapes, values, samples, overrides and ranges."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from onnx_mend.ir_utils.errors import UsageError

Key = TypeVar("Key")
Value = TypeVar("Value")

_SIZE = re.compile(r"[0-9]{1,18}")
_DIM = re.compile(r"\*|(?![0-9]*\.[0-9])(-1(?![0-9])|[\w?(\"])[^\[\]=]*")
_COMMA_OUTSIDE_CALL = re.compile(r",(?![^(]*\))")
_BRACKETED = re.compile(
    r"(.*?)[:=]?\s*\[([^\[\]:]*)\]|(.*)[:=]\s*\(([^():]*)\)|()\(([^():]*)\)", re.DOTALL
)
_SPACED = re.compile(r"\s*(-1|[0-9]+)(\s+(-1|[0-9]+))+\s*")
# One of several inputs in a flag, as trtexec, onnxsim and OpenVINO take them.
_NAME = r"[^\W\d][\w./*-]*(?::[0-9]+)?"
_ENTRY = r"[\w?+-]+"
ONE_SHAPE = re.compile(rf"{_NAME}(?:[:=]?\[[^\[\]:]*\]|[:=]{_ENTRY}(?:,{_ENTRY})*?)")
_NEXT_SHAPE = re.compile(rf"\s*({ONE_SHAPE.pattern})(?:[,;\s]+(?={_NAME}[:=\[])|\s*\Z)")
_AXIS_AHEAD = r"(?=\s*-?[0-9]{1,3}\s*=)"
_FORMS = {
    "--input-shape": "NAME:batch,3,height,width",
    "--output-shape": "NAME:batch,1,height,width",
    "--input-value": "NAME=16000 or NAME=0.5,1,2",
    "--sample": "height=224,width=224",
    "--set": "NODE:2=height//16,3=width//16",
    "--input-range": "NAME:0,255",
    "--rename": "OLD=NEW",
}


def parse_shapes(texts: Iterable[str], flag: str = "--input-shape") -> dict[str, list[int | str]]:
    """Reads each `NAME:dim,dim`, `NAME[dim,dim]` or `dim,dim`. The last `:` or `=` ends the name.

    What takes the model to read, such as a pattern, `_` or `1x3x8x8`, stays text.
    """
    shapes: dict[str, list[int | str]] = {}
    for text in texts:
        for one in _each_shape(text):
            name, listed = _name_and_dims(one.rstrip())
            _put(shapes, name, _dims(listed, text, flag), flag)
    return shapes


def _each_shape(text: str) -> list[str]:
    pieces, position = [], 0
    while found := _NEXT_SHAPE.match(text, position):
        pieces.append(found[1])
        position = found.end()
    return pieces if len(pieces) > 1 and position == len(text) else [text]


def _name_and_dims(text: str) -> tuple[str, str]:
    text = re.sub(r"torch\.Size\((.*)\)\Z", r"\1", text)
    if bracketed := _BRACKETED.fullmatch(text):
        name, listed = (part for part in bracketed.groups() if part is not None)
        return name, listed
    end = max(text.rfind(":"), text.rfind("="))
    return text[: max(end, 0)], text[end + 1 :]


def _dims(listed: str, text: str, flag: str) -> list[int | str]:
    listed = ",".join(listed.split()) if _SPACED.fullmatch(listed) else listed
    listed = listed.rstrip().removesuffix(",")
    entries = _COMMA_OUTSIDE_CALL.split(listed) if listed.strip() else []
    # A shape that is pasted from Python has its names in quotes.
    entries = [entry.strip().strip("'") for entry in entries]
    for entry in entries:
        if not _DIM.fullmatch(entry) or (entry.isdigit() and not _SIZE.fullmatch(entry)):
            _fail(flag, text, f"{entry!r} is neither a size nor a dynamic dim")
    return [int(entry) if _SIZE.fullmatch(entry) else entry for entry in entries]


def parse_input_values(texts: Iterable[str]) -> dict[str, Any]:
    """Reads each `NAME=value`: a number, true or false, a list of them, or a JSON string."""
    values: dict[str, Any] = {}
    for text in texts:
        name, _, written = text.partition("=")
        try:
            items = json.loads(f"[{_as_json(written)}]")
        except (ValueError, RecursionError):
            _fail("--input-value", text, f"{written!r} is no number, true, false or list")
        if not name or not items:
            _fail("--input-value", text, "it needs an input, '=' and a value")
        _put(values, name, items[0] if len(items) == 1 else items, "--input-value")
    return values


def _as_json(written: str) -> str:
    """Takes Python's spellings too: `True`, `(1, 2)`, `.5`, `2.` and `16_000`."""
    if '"' in written:
        return written
    written = re.sub(r"(?i)true|false", lambda word: word[0].lower(), written)
    written = re.sub(r"(?<=[0-9])_(?=[0-9])|(?<=[0-9])\.(?![0-9])", "", written)
    return re.sub(r"(?<![0-9])\.(?=[0-9])", "0.", written).replace("(", "[").replace(")", "]")


def parse_sample(texts: Iterable[str]) -> dict[str, int]:
    """Reads each `dim=size,dim=size`."""
    sample: dict[str, int] = {}
    for text in texts:
        for pair in text.split(","):
            name, _, size = (part.strip() for part in pair.rpartition("="))
            if not name or not _SIZE.fullmatch(size):
                _fail("--sample", text, f"{pair!r} does not give a dim a size")
            _put(sample, name, int(size), "--sample")
    return sample


def parse_overrides(texts: Iterable[str]) -> dict[str, dict[int, int | str]]:
    """Reads each `NODE:axis=expression,axis=expression`. The expressions stay text."""
    overrides: dict[str, dict[int, int | str]] = {}
    for text in texts:
        # A node's name may hold colons and an expression commas; an axis and '=' follow neither.
        match = re.fullmatch(rf"(.+):{_AXIS_AHEAD}(.*)", text, re.DOTALL)
        if match is None:
            _fail("--set", text, "it needs a node, a colon, an axis and '='")
        for pair in re.split(f",{_AXIS_AHEAD}", match[2]):
            axis, _, expression = (part.strip() for part in pair.partition("="))
            if not expression:
                _fail("--set", text, f"axis {axis} has no expression")
            _put(overrides.setdefault(match[1], {}), int(axis), expression, f"--set {match[1]}")
    return overrides


def parse_input_ranges(texts: Iterable[str]) -> dict[str, tuple[float, float]]:
    """Reads each `NAME:low,high`. The last colon ends the name."""
    ranges: dict[str, tuple[float, float]] = {}
    for text in texts:
        name, _, bounds = text.rpartition(":")
        try:
            low, high = map(float, bounds.strip(" []()").split(","))
        except ValueError:
            _fail("--input-range", text, "it needs two numbers")
        if not name:
            _fail("--input-range", text, "it names no input")
        if not -math.inf < low <= high < math.inf:
            _fail("--input-range", text, "the bounds must be finite, the lower one first")
        _put(ranges, name, (low, high), "--input-range")
    return ranges


def parse_renames(texts: Iterable[str]) -> dict[str, str]:
    """Reads each `OLD=NEW`, or several with commas between them."""
    renames: dict[str, str] = {}
    for text in texts:
        pairs = text.split(",")
        for pair in pairs if all("=" in it for it in pairs) else [text]:
            old, _, new = (part.strip() for part in pair.rpartition("="))
            if not old or not new:
                _fail("--rename", text, "it needs a name on each side of '='")
            _put(renames, old, new, "--rename")
    return renames


def _put(table: dict[Key, Value], key: Key, value: Value, flag: str) -> None:
    if table.setdefault(key, value) != value:
        raise UsageError(f"{flag} gives {key!r} two different values")


def _fail(flag: str, text: str, reason: str) -> NoReturn:
    raise UsageError(f"cannot read {flag} {text!r}: {reason}. Write it as {_FORMS[flag]}")


def parse_source(text: str) -> tuple[Path, str]:
    """The file and the name of `FILE.py:NAME`. A name may be written as a call, `NAME()`."""
    file, _, name = (part.strip() for part in text.rpartition(":"))
    name = name.removesuffix("()")
    if not file or not name.replace(".", "_").isidentifier():
        raise UsageError(f"--source is written FILE.py:NAME, as in model.py:net, not {text!r}")
    return Path(file).expanduser(), name
