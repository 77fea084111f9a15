"""Chooses the few nodes that explain one finding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, TypeAlias

from onnx_mend.ir_utils.diagnostics import Diagnostic
from onnx_mend.report.sketch import Key, Sketch

MAX_OPERANDS = 3
_LONGEST_WHOLE_PATH = 4

Highlight: TypeAlias = Literal["plain", "site", "evidence", "origin", "removed", "added"]
_MAX_CHANGED: dict[Highlight, int] = {"removed": 4, "added": 10}


@dataclass(frozen=True)
class Link:
    """An arrow. It may stand for a run of nodes that are left out."""

    hidden: int = 0
    is_evidence: bool = False


@dataclass
class Excerpt:
    """Some vertices of a sketch, and the arrows between them."""

    sketch: Sketch
    roles: dict[Key, Highlight] = field(default_factory=dict)
    links: dict[tuple[Key, Key], Link] = field(default_factory=dict)

    def add_path(self, path: Sequence[Key], is_evidence: bool) -> None:
        """Shows a short path whole, and of a long one the ends."""
        places = [
            place
            for place, key in enumerate(path)
            if len(path) <= _LONGEST_WHOLE_PATH
            or place in (0, 1, len(path) - 1)
            or key in self.roles
        ]
        for place in places:
            self.roles.setdefault(path[place], "plain")
        for first, second in pairwise(places):
            link = Link(second - first - 1, is_evidence)
            self.links.setdefault((path[first], path[second]), link)


def excerpts(found: Diagnostic, before: Sketch, after: Sketch) -> tuple[Excerpt, Excerpt] | None:
    """The surroundings of a finding's node before and after, or None if it names no node."""
    site = _locate(found.node, before)
    if site is None:
        return None
    origins = [after.origins[dim] for dim in found.dims if dim in after.origins]
    evidence = _locate(found.forced_by, before)
    new_site = site if site in after.vertices else _successor(site, before, after)
    old = _excerpt(before, after, site, evidence, origins, "removed")
    new = _excerpt(after, before, new_site, evidence, origins, "added") if new_site else None
    return old, new or Excerpt(after)


def _locate(name: str | None, sketch: Sketch) -> Key | None:
    if name is None:
        return None
    keys: list[Key] = [("node", name), ("input", name), ("constant", name)]
    return next((key for key in keys if key in sketch.vertices), None)


def _successor(site: Key, before: Sketch, after: Sketch) -> Key | None:
    """What now feeds the readers of a vertex that is gone."""
    for reader in before.readers(site):
        place = before.vertices[reader].operands.index(site)
        if reader in after.vertices and place < len(after.vertices[reader].operands):
            return after.vertices[reader].operands[place]
    return None


def _excerpt(
    sketch: Sketch,
    other: Sketch,
    site: Key,
    evidence: Key | None,
    origins: Sequence[Key],
    changed_role: Highlight,
) -> Excerpt:
    excerpt = Excerpt(sketch, {site: "site"})
    changed = _add_operands(excerpt, site, other, changed_role)
    goal = evidence if evidence in sketch.vertices and evidence else site
    excerpt.roles.setdefault(goal, "evidence")
    # The way that the dim always took to the evidence, not one that the repair built or removed.
    detours = {site, *changed, *(sketch.vertices.keys() - other.vertices.keys())} - {goal}
    for origin in dict.fromkeys(origins):
        path = sketch.path(origin, goal, avoid=detours)
        excerpt.add_path(path or sketch.path(origin, goal), is_evidence=True)
        if excerpt.roles.get(origin) == "plain":
            excerpt.roles[origin] = "origin"
    if goal != site:
        excerpt.add_path(sketch.path(site, goal) or sketch.path(goal, site), is_evidence=True)
    else:
        excerpt.add_path([site, *sketch.readers(site)[:1]], is_evidence=False)
    for key in excerpt.roles:
        for operand in sketch.vertices[key].operands:
            if operand in excerpt.roles:
                excerpt.links.setdefault((operand, key), Link())
    return excerpt


def _add_operands(excerpt: Excerpt, site: Key, other: Sketch, role: Highlight) -> list[Key]:
    """Adds what the site reads, and follows what differs from the other sketch up to its source."""
    vertices = excerpt.sketch.vertices
    kept = other.vertices[site].operands if site in other.vertices else ()
    operands = [key for key in dict.fromkeys(vertices[site].operands) if key != site]
    changed = [key for key in operands if key not in kept and (kept or key not in other.vertices)]
    for key in [key for key in operands if key not in changed][:MAX_OPERANDS]:
        excerpt.roles[key] = "plain"
    del changed[_MAX_CHANGED[role] :]
    for key in changed:  # grows on the way
        excerpt.roles[key] = role
        for operand in vertices[key].operands:
            if operand[0] == "constant" or operand in changed or operand == site:
                continue
            if operand in other.vertices:
                if key not in other.vertices:
                    excerpt.roles.setdefault(operand, "plain")
            elif len(changed) < _MAX_CHANGED[role]:
                changed.append(operand)
    return changed
