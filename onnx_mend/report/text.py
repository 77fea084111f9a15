"""Text that is safe to show, whatever a model's names hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

Tone: TypeAlias = Literal["heading", "good", "bad", "doubtful", "faint"]
_GAP = " ... "


class Toned(NamedTuple):
    """Text that a terminal may colour."""

    text: str
    tone: Tone


Line: TypeAlias = Sequence[str | Toned]


def printable(text: str) -> str:
    """The text with control characters, direction overrides and lone surrogates as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, length: int) -> str:
    """The text, or its two ends: a name starts a message, and its point or its flag ends it."""
    if len(text) <= length:
        return text
    half = (length - len(_GAP)) // 2
    head, tail = text[:half], text[-half:]
    return (head.rpartition(" ")[0] or head) + _GAP + (tail.partition(" ")[2] or tail)


def counted(count: int, noun: str) -> str:
    """`1 fault`, `2 faults`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    """`[batch, 3, ?]`."""
    if shape is None:
        return "unknown rank"
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"
