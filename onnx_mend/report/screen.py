"""Fits text to a screen: long lines are wrapped and shortened, and long lists are cut."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx_mend.report.text import Line, Tone, Toned, printable, shortened

HEIGHT = 20
_NARROWEST = 40
_INDENT = "  "
_GLUE = "\N{NO-BREAK SPACE}"  # `printable` leaves none of these in a text
_KEPT_TOGETHER = re.compile(r"(?<!\S)--[\w-]+ |\[[^\[\]]{,32}\]")  # a flag and its value; a shape


class Paragraph(NamedTuple):
    """Text that may take a few rows. What does not fit them is left out of its middle."""

    text: str
    tone: Tone | None = None
    depth: int = 0
    rows: int | None = 2
    """None is for a command to paste: it stays whole, on one line that the terminal folds."""


class Entry(NamedTuple):
    """Paragraphs that are shown or left out together."""

    paragraphs: Sequence[Paragraph]
    stands_for: int = 1
    """How many findings or values it tells of."""


class Block(NamedTuple):
    """A title and a list, of which the first entry is always shown."""

    title: Paragraph
    entries: Sequence[Entry] = ()


def fit(blocks: Sequence[Block], width: int) -> Iterator[Line]:
    """The blocks' lines. The longest lists lose their last entries until all fit `HEIGHT` rows."""
    width = max(width, _NARROWEST)
    shown = [min(len(block.entries), HEIGHT) for block in blocks]

    def height(index: int) -> int:
        rows = _rows(blocks[index], shown[index], width)
        return sum(math.ceil(len(text) / width) for text, _ in rows)

    while sum(map(height, range(len(blocks)))) > HEIGHT and any(count > 1 for count in shown):
        shown[max((i for i, count in enumerate(shown) if count > 1), key=height)] -= 1
    for block, count in zip(blocks, shown):
        for text, tone in _rows(block, count, width):
            yield [Toned(text, tone) if tone else text]


def _rows(block: Block, shown: int, width: int) -> Iterator[tuple[str, Tone | None]]:
    paragraphs = [block.title, *(it for entry in block.entries[:shown] for it in entry.paragraphs)]
    if hidden := sum(entry.stands_for for entry in block.entries[shown:]):
        paragraphs.append(Paragraph(f"... and {hidden:,} more; -v lists all", "faint", depth=1))
    for paragraph in paragraphs:
        yield from ((row, paragraph.tone) for row in _wrapped(paragraph, width))


def _wrapped(paragraph: Paragraph, width: int) -> list[str]:
    text, indent = printable(paragraph.text), _INDENT * paragraph.depth
    if paragraph.rows is None:
        return [indent + text]
    text = _KEPT_TOGETHER.sub(lambda found: found[0].replace(" ", _GLUE), text)
    wrapper = textwrap.TextWrapper(width, indent, indent + 2 * _INDENT, break_on_hyphens=False)
    room = paragraph.rows * width
    while len(rows := wrapper.wrap(shortened(text, room))) > paragraph.rows:
        room -= width // 8
    return [row.replace(_GLUE, " ") for row in rows]
