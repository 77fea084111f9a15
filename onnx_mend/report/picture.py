"""Draws an excerpt as SVG: rows from top to bottom, with lanes for arrows that skip a row."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from xml.etree.ElementTree import Element

from onnx_mend.report.excerpt import Excerpt, Link
from onnx_mend.report.markup import element
from onnx_mend.report.sketch import Key
from onnx_mend.report.text import counted, printable

_MAX_CHARACTERS = 44
_CHARACTER_WIDTH = 6.7  # of the 11px monospace font in report.css
_BOX_HEIGHT = 40
_ROW_HEIGHT = 70
_LANE_WIDTH = 8
_GAP = 16
_ARROW = 6
_SWEEPS = 4


@dataclass(eq=False)
class _Slot:
    """A box, or the place where an arrow passes through a row."""

    row: int
    width: float
    x: float = 0.0
    neighbours: list[_Slot] = field(default_factory=list)

    @property
    def top(self) -> int:
        return _GAP + self.row * _ROW_HEIGHT


def draw(excerpt: Excerpt, label: str) -> Element:
    """The picture. `label` describes it to a screen reader."""
    boxes = {key: _Slot(row, _box_width(excerpt, key)) for key, row in _rows(excerpt).items()}
    routes = [(_route(boxes[a], boxes[b]), link) for (a, b), link in excerpt.links.items()]
    slots = [*boxes.values(), *(lane for route, _ in routes for lane in route[1:-1])]
    width = _place(slots)
    height = max(slot.top for slot in slots) + _BOX_HEIGHT + _GAP
    return element(
        "svg",
        *(_arrow(route, link) for route, link in routes),
        *(_box(excerpt, key, slot) for key, slot in boxes.items()),
        viewBox=f"0 0 {width:.0f} {height}",
        width=f"{width:.0f}",
        role="img",
        aria_label=label,
    )


def _rows(excerpt: Excerpt) -> dict[Key, int]:
    """Each vertex goes as low as its readers allow, which keeps most arrows short."""
    heights = dict.fromkeys(excerpt.roles, 0)
    for _ in excerpt.roles:
        for source, reader in excerpt.links:
            heights[source] = max(heights[source], heights[reader] + 1)
    highest = max(heights.values())
    return {key: highest - height for key, height in heights.items()}


def _route(source: _Slot, reader: _Slot) -> list[_Slot]:
    route = [
        source,
        *(_Slot(row, _LANE_WIDTH) for row in range(source.row + 1, reader.row)),
        reader,
    ]
    for upper, lower in pairwise(route):
        upper.neighbours.append(lower)
        lower.neighbours.append(upper)
    return route


def _place(slots: list[_Slot]) -> float:
    """Moves each slot towards its neighbours in the row just placed, and returns the width."""
    rows = [[s for s in slots if s.row == row] for row in sorted({slot.row for slot in slots})]
    for sweep in range(2 * _SWEEPS + 1):
        step = 1 if sweep % 2 else -1
        for row in rows[::step]:
            for slot in row:
                placed = [other.x for other in slot.neighbours if other.row == slot.row - step]
                slot.x = fmean(placed) if placed else slot.x
            _spread(row)
    left = min(slot.x - slot.width / 2 for slot in slots) - _GAP
    for slot in slots:
        slot.x -= left
    return max(slot.x + slot.width / 2 for slot in slots) + _GAP


def _spread(row: list[_Slot]) -> None:
    """Pushes the slots of a row apart, and keeps their centre."""
    row.sort(key=lambda slot: slot.x)
    centre = fmean(slot.x for slot in row)
    for left, right in pairwise(row):
        right.x = max(right.x, left.x + (left.width + right.width) / 2 + _GAP)
    drift = fmean(slot.x for slot in row) - centre
    for slot in row:
        slot.x -= drift


def _arrow(route: list[_Slot], link: Link) -> Element:
    source, reader = route[0], route[-1]
    start, end = _port(source, route[1]), _port(reader, route[-2])
    x, y = start, source.top + _BOX_HEIGHT
    commands = [f"M{x:.0f} {y}"]
    for slot in route[1:]:
        next_x, top = (end, slot.top - _ARROW) if slot is reader else (slot.x, slot.top)
        middle = (y + top) / 2
        commands.append(f"C{x:.0f} {middle} {next_x:.0f} {middle} {next_x:.0f} {top}")
        x, y = next_x, top if slot is reader else top + _BOX_HEIGHT
        commands.append(f"V{y}")
    note = element(
        "text", counted(link.hidden, "node"), x=f"{start + 12:.0f}", y=source.top + _BOX_HEIGHT + 17
    )
    return element(
        "g",
        element("path", d=" ".join(commands)),
        element("polygon", points=f"{x - 4:.0f},{y} {x + 4:.0f},{y} {x:.0f},{y + _ARROW}"),
        note if link.hidden else None,
        class_="link" + " evidence" * link.is_evidence + " elided" * bool(link.hidden),
    )


def _port(box: _Slot, towards: _Slot) -> float:
    """Where an arrow meets a box: leaning to its other end, so that arrows stay apart."""
    reach = box.width / 2 - _GAP
    return box.x + max(-reach, min(reach, (towards.x - box.x) / 2))


def _captions(excerpt: Excerpt, key: Key) -> tuple[str, str, str]:
    """The operator, the end of the name, and the start of the detail."""
    vertex = excerpt.sketch.vertices[key]
    title, name, detail = map(printable, (vertex.title, key[1], vertex.detail))
    title, detail = (_shorten(title, _MAX_CHARACTERS // 2), _shorten(detail, _MAX_CHARACTERS))
    room = max(len(detail), _MAX_CHARACTERS // 2 + 6) - len(title) - 1
    if excerpt.roles[key] == "added":  # a name that we made up tells nothing
        name = ""
    return title, _end_of_path(name, room), detail


def _end_of_path(name: str, length: int) -> str:
    """The end of a name is what tells it from its neighbours."""
    if len(name) <= length:
        return name
    end = name[1 - length :]
    return "\N{HORIZONTAL ELLIPSIS}" + end[max(0, end.find("/")) :]


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _box_width(excerpt: Excerpt, key: Key) -> float:
    title, name, detail = _captions(excerpt, key)
    return max(len(title) + 1 + len(name), len(detail)) * _CHARACTER_WIDTH + _GAP


def _box(excerpt: Excerpt, key: Key, slot: _Slot) -> Element:
    vertex = excerpt.sketch.vertices[key]
    title, name, detail = _captions(excerpt, key)
    left, centre = f"{slot.x - slot.width / 2:.0f}", f"{slot.x:.0f}"
    heading = (element("tspan", title, class_="op"), " ", element("tspan", name, class_="name"))
    return element(
        "g",
        element("title", f"{vertex.title} {key[1]} {vertex.detail}"),
        element("rect", x=left, y=slot.top, width=f"{slot.width:.0f}", height=_BOX_HEIGHT, rx=7),
        element("text", *heading, x=centre, y=slot.top + (16 if detail else 24)),
        element("text", detail, x=centre, y=slot.top + 31),
        class_=f"box {excerpt.roles[key]}",
    )
