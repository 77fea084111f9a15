"""The HTML report: one page, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.report.excerpt import excerpts
from onnx_mend.report.grouping import Group, could_change_results, evidence, group_alike
from onnx_mend.report.markup import element
from onnx_mend.report.picture import draw
from onnx_mend.report.sketch import Sketch
from onnx_mend.report.summary import interface_changes
from onnx_mend.report.text import counted
from onnx_mend.results import Result, describe_check, describe_failure, with_severity

MAX_PICTURES = 60

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LEGEND = {
    "site": "the node with the fault",
    "removed": "what it read before",
    "added": "what it reads now",
    "origin": "the input that has the dim",
    "evidence": "the node that forced the answer, and the way to it",
}

Rows: TypeAlias = Iterable[Sequence[Element | str]]


def render_page(title: str, result: Result, before: Sketch, after: Sketch) -> bytes:
    """The page for a result. The sketches show the model around the repair stage."""
    style = Element("style")
    style.text = resources.files("onnx_mend.report").joinpath("report.css").read_text("utf-8")
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("title", f"onnx-mend: {title}"),
        style,
    )
    risky = [found for found in result.diagnostics if could_change_results(found)]
    routine = [found for found in result.diagnostics if not could_change_results(found)]
    remarks = with_severity(routine, Severity.WARNING, Severity.NOTE)
    body = element(
        "body",
        _header(title, result),
        _section("Not repaired", _cards(result.errors, before, after)),
        _section("Assumptions that could change results", _cards(risky, before, after)),
        _section("Repairs", _cards(with_severity(routine, Severity.REPAIR), before, after)),
        _section("Warnings and notes", _cards(remarks, None, after)),
        _section("Limits", _limits(result)),
        _section("Verification", _checks(result)),
        _section("Inputs and outputs", _interface(result)),
        _section("Pass timings", _timings(result)),
    )
    page = element("html", head, body, lang="en")
    return b"<!doctype html>\n" + tostring(page, "unicode", "html").encode() + b"\n"


def _header(title: str, result: Result) -> Element:
    if not result.ok:
        tone, verdict = "failed", describe_failure(result.errors, result.failed_checks)
    else:
        tone = "passed" if result.verified else "skipped"
        verdict = "Repaired" if result.repairs else "No fault found"
        verdict += f" ({result.proof})." if result.proof else ", but not verified."
    skipped = sum(check.status == "skipped" for check in result.checks)
    figures = {
        "repairs": f"{len(result.repairs):,}",
        "of them assumed": f"{sum(found.grade is Grade.ASSUMED for found in result.repairs):,}",
        "faults left": f"{len(result.errors):,}",
        f"checks passed, {skipped} skipped": f"{len(result.passed_checks)}",
        "nodes": f"{result.before.nodes:,} \N{RIGHTWARDS ARROW} {result.after.nodes:,}",
    }
    tiles = (element("div", element("b", value), name) for name, value in figures.items())
    return element(
        "header",
        element("p", "onnx-mend repair", class_="product"),
        element("h1", title),
        element("p", verdict, class_=f"verdict {tone}"),
        element("div", *tiles, class_="tiles"),
    )


def _section(title: str, content: Iterable[Element]) -> Element | None:
    parts = list(content)
    return element("section", element("h2", title), *parts) if parts else None


def _cards(found: Sequence[Diagnostic], before: Sketch | None, after: Sketch) -> list[Element]:
    """A card for each group of like findings. Without `before`, they have no pictures."""
    groups = [group for kind in group_alike(found) for group in kind]
    figures = [
        _figures(group[0], before, after) if before and index < MAX_PICTURES else None
        for index, group in enumerate(groups)
    ]
    cards = list(map(_card, groups, figures))
    if all(figure is None for figure in figures) or found[0].severity is not Severity.REPAIR:
        return cards
    keys = (element("li", meaning, class_=role) for role, meaning in _LEGEND.items())
    return [element("ul", *keys, class_="legend"), *cards]


def _card(group: Group, figures: Element | None) -> Element:
    first = group[0]
    grade = first.grade or first.severity
    heading = element(
        "h3",
        element("span", grade, class_=f"badge {grade}"),
        element("code", first.node) if first.node else None,
        element("span", first.code, class_="code"),
    )
    reason = evidence(first)
    others = (element("li", f"{found.node}: {found.message}") for found in group[1:])
    more = element("summary", f"and {len(group) - 1:,} like it")
    return element(
        "article",
        heading,
        element("p", first.message, class_="message"),
        element("p", reason, class_="reason") if reason not in ("", grade) else None,
        element("p", f"Rivals: {'; '.join(first.rivals)}", class_="reason")
        if first.rivals
        else None,
        element("p", f"Hint: {first.hint}", class_="reason") if first.hint else None,
        figures,
        element("details", more, element("ul", *others)) if len(group) > 1 else None,
    )


def _figures(found: Diagnostic, before: Sketch, after: Sketch) -> Element | None:
    is_repair = found.severity is Severity.REPAIR
    captions, pair = ["Before", "After"], excerpts(found, before, after) if is_repair else None
    if pair is None:
        # A conflict shows only once the dims around it are dynamic, and a node that was inlined
        # from a function had no place before.
        captions = ["After" if is_repair else "Where the repair stopped"]
        pair = excerpts(found, after, after)
    if pair is None:
        return None
    figures = (
        element(
            "figure",
            element("figcaption", caption),
            draw(part, f"{caption}: the nodes around {found.node}")
            if part.roles
            else element("p", "The node is gone."),
        )
        for caption, part in zip(captions, pair)
    )
    return element("div", *figures, class_="figures")


def _limits(result: Result) -> Iterator[Element]:
    if result.limits:
        yield element(
            "p", "Outside these limits the model fails loudly. Its metadata has them too."
        )
        rows: Rows = ([it.in_words(), it.node or "", it.lifted_by or ""] for it in result.limits)
        yield _table(("Limit", "Node", "Lifted by"), rows)


def _checks(result: Result) -> Iterator[Element]:
    if not result.checks:
        yield element("p", "The model was not run.")
        return
    rows: Rows = (
        [
            element("span", it.status, class_=f"badge {it.status}"),
            element("code", it.name, class_="whole"),
            describe_check(it),
        ]
        for it in result.checks
    )
    yield _table(("Result", "Check", "Detail"), rows)
    if result.attempts > 1:
        yield element("p", f"{counted(result.attempts, 'candidate repair')} were tried.")


def _interface(result: Result) -> Iterator[Element]:
    rows: Rows = (
        [side, element("code", name), element("code", change)]
        for side, changes in interface_changes(result).items()
        for name, change in changes.items()
    )
    yield _table(("", "Name", "Declared shape, before and after"), rows)


def _timings(result: Result) -> Iterator[Element]:
    longest = max(timing.seconds for timing in result.timings) or 1.0
    rows: Rows = (
        [
            element("code", timing.name),
            f"{timing.seconds * 1000:,.1f} ms",
            str(timing.runs),
            f"{timing.nodes_added:+,}" if timing.nodes_added else "",
            element("div", class_="bar", style=f"width: {timing.seconds / longest:.1%}"),
        ]
        for timing in result.timings
    )
    yield _table(("Step", "Time", "Runs", "Nodes", ""), rows, "timings")
    yield element("details", element("summary", "Pipeline"), element("code", result.pipeline))


def _table(headings: Sequence[str], rows: Rows, kind: str = "") -> Element:
    return element(
        "table",
        element("tr", *(element("th", heading) for heading in headings)),
        *(element("tr", *(element("td", cell) for cell in row)) for row in rows),
        class_=kind,
    )
