"""Reads the flags that carry structure: shapes, samples, overrides and ranges."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import NoReturn, TypeVar

from onnx_mend.ir_utils.errors import UsageError

Key = TypeVar("Key")
Value = TypeVar("Value")

_SIZE = re.compile(r"[0-9]{1,18}")
_DIM_NAME = re.compile(r"[^\W\d][^\[\]=]*")
_AXIS_AHEAD = r"(?=\s*-?[0-9]{1,3}\s*=)"
_FORMS = {
    "--input-shape": "NAME:batch,3,height,width",
    "--sample": "height=224,width=224",
    "--set": "NODE:2=height//16,3=width//16",
    "--input-range": "NAME:0,255",
}


def parse_input_shapes(texts: Iterable[str]) -> dict[str, list[int | str]]:
    """Reads each `NAME:dim,dim`. The last colon ends the name."""
    shapes: dict[str, list[int | str]] = {}
    for text in texts:
        name, _, listed = text.rpartition(":")
        if not name:
            _fail("--input-shape", text, "it names no input")
        entries = [entry.strip() for entry in listed.split(",")] if listed.strip() else []
        for entry in entries:
            if not _SIZE.fullmatch(entry) and not _DIM_NAME.fullmatch(entry):
                reason = f"{entry!r} is neither a size nor the name of a dynamic dim"
                _fail("--input-shape", text, reason)
        shape = [int(entry) if _SIZE.fullmatch(entry) else entry for entry in entries]
        _put(shapes, name, shape, "--input-shape")
    return shapes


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
            low, high = map(float, bounds.split(","))
        except ValueError:
            _fail("--input-range", text, "it needs two numbers")
        if not name:
            _fail("--input-range", text, "it names no input")
        if not -math.inf < low <= high < math.inf:
            _fail("--input-range", text, "the bounds must be finite, the lower one first")
        _put(ranges, name, (low, high), "--input-range")
    return ranges


def _put(table: dict[Key, Value], key: Key, value: Value, flag: str) -> None:
    if table.setdefault(key, value) != value:
        raise UsageError(f"{flag} gives {key!r} two different values")


def _fail(flag: str, text: str, reason: str) -> NoReturn:
    raise UsageError(f"cannot read {flag} {text!r}: {reason}. Write it as {_FORMS[flag]}")
