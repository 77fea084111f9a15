"""What a person needs to know of a result, on one screen. `summary.py` has the long form."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.report import summary
from onnx_mend.report.grouping import Group, could_change_results, evidence, group_alike
from onnx_mend.report.screen import Block, Entry, Paragraph
from onnx_mend.results import Diagnosis, Result, describe_check, with_severity
from onnx_mend.verification import CheckResult
from onnx_mend.verification.findings import SOURCE_CHECK
from onnx_mend.verification.records import NOT_JUDGED

_MOST_NAMES = 3
_ROWS_OF_ADVICE = 3
_EXPLANATION = "explanation"


def result_blocks(result: Result) -> Iterator[Block]:
    """What went wrong; or else the interface, the limits, what is open, and counts of the rest."""
    if not result.ok:
        yield from _failure(result)
        return
    for side, changes in summary.interface_changes(result).items():
        yield from _listed(f"{side.capitalize()}s", _interface(changes))
    yield from _listed(summary.LIMITS_TITLE, map(_limit, result.limits))
    if risky := [found for found in result.diagnostics if could_change_results(found)]:
        yield from _findings("Assumptions that could change results", risky)
        yield Block(Paragraph(summary.settling_advice(risky[0]), "faint", 1, _ROWS_OF_ADVICE))
    routine = [found for found in result.diagnostics if not could_change_results(found)]
    yield from _findings("Warnings", with_severity(routine, Severity.WARNING))
    notes = [it for it in with_severity(routine, Severity.NOTE) if it.code != _EXPLANATION]
    if result.repairs:
        yield Block(Paragraph(f"Repairs: {count_by_code(result.repairs)}"))
    if notes:
        hints = dict.fromkeys(found.hint for found in notes if found.hint)
        yield Block(Paragraph(f"Notes: {count_by_code(notes)}"), [*map(_advice, hints)])
    yield from _checks(result.checks)
    nodes = f"Nodes: {result.before.nodes:,} -> {result.after.nodes:,}"
    yield Block(Paragraph(f"{nodes}. -v lists each repair and check."))


def diagnosis_blocks(diagnosis: Diagnosis) -> Iterator[Block]:
    """The faults, warnings and notes of `check`, those that are alike on one line."""
    found = [it for it in diagnosis.diagnostics if it.code != _EXPLANATION]
    for severity, title in summary.FAULT_TITLES.items():
        yield from _findings(title, with_severity(found, severity))
    if diagnosis.ok:
        yield Block(Paragraph("No fault found.", "good"))


def explanations(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The answers to --explain. They were asked for, so no screen limits them."""
    return [found for found in diagnostics if found.code == _EXPLANATION]


def count_by_code(diagnostics: Iterable[Diagnostic]) -> str:
    """`12 baked-reshape, 2 folded-tensor`."""
    counts = collections.Counter(found.code for found in diagnostics)
    return ", ".join(f"{count:,} {code}" for code, count in counts.most_common())


def _failure(result: Result) -> Iterator[Block]:
    is_choice = all(found.flags for found in result.errors)
    title = "Not repaired: the file leaves a choice open" if is_choice else "Not repaired"
    faults = (Entry([Paragraph(f"[{it.code}] {it.placed}", depth=1)]) for it in result.errors)
    yield from _listed(title, faults)
    yield from _listed("Failed checks", map(_check, result.failed_checks))
    ways = dict.fromkeys(way for found in result.errors for way in found.ways)
    yield from _listed("What would settle it", map(_advice, ways))


def _advice(text: str) -> Entry:
    return Entry([Paragraph(text, depth=1, rows=_ROWS_OF_ADVICE)])


def _interface(changes: Mapping[str, str]) -> Iterator[Entry]:
    """Values that fared alike share a line."""
    alike: dict[str, list[str]] = {}
    for name, change in changes.items():
        alike.setdefault(change, []).append(name)
    for change, names in alike.items():
        yield Entry([Paragraph(f"{_names(names)}: {change}", depth=1)], len(names))


def _names(names: Sequence[str]) -> str:
    """A few names; of many, a pattern for each family, as in `past.*.key`."""
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(re.sub(r"\d+", "*", name), []).append(name)
    shown = [pattern if len(its) > 1 else its[0] for pattern, its in families.items()]
    more = ["..."] * (len(shown) > _MOST_NAMES)
    return f"{', '.join(shown[:_MOST_NAMES] + more)} ({len(names):,} values)"


def _limit(limit: Limit) -> Entry:
    remark = f" ({remark})" if (remark := summary.limit_remark(limit)) else ""
    return Entry([Paragraph(limit.in_words() + remark, depth=1)])


def _findings(title: str, diagnostics: Sequence[Diagnostic]) -> Iterator[Block]:
    """Each kind has its turn before any has a second, so that a cut list hides no kind."""
    turns = itertools.zip_longest(*group_alike(diagnostics))
    groups = filter(None, itertools.chain.from_iterable(turns))
    return _listed(f"{title} ({len(diagnostics):,})", map(_finding, groups))


def _finding(group: Group) -> Entry:
    first = group[0]
    is_assumed = first.grade is Grade.ASSUMED and first.rule_id and not first.confirmed_by
    reason = f"assumed ({first.rule_id})" if is_assumed else evidence(first)
    text = ", ".join(filter(None, [f"[{first.code}] {first.placed}", reason]))
    text += f" (and {len(group) - 1:,} like it)" if len(group) > 1 else ""
    paragraphs = [Paragraph(text, depth=1)]
    if first.hint and not could_change_results(first):
        paragraphs.append(Paragraph(f"hint: {first.hint}", "faint", 2, _ROWS_OF_ADVICE))
    return Entry(paragraphs, len(group))


def _checks(checks: Sequence[CheckResult]) -> Iterator[Block]:
    """Most are only counted. An output that nothing judged is told, as are a source's sizes."""
    if checks:
        counts = collections.Counter(check.status for check in checks)
        title = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        has_run = any(check.proof for check in checks)
        doubts = {
            it.detail: it
            for it in reversed(checks)
            if it.name == SOURCE_CHECK
            or NOT_JUDGED in it.detail
            or (it.status == "skipped" and not has_run)
        }
        yield Block(Paragraph(f"Checks: {title}"), [*map(_check, reversed(doubts.values()))])


def _check(check: CheckResult) -> Entry:
    where = f" at {check.node}" if check.node and check.node not in check.detail else ""
    return Entry([Paragraph(f"{check.name}{where}: {describe_check(check)}", depth=1)])


def _listed(title: str, entries: Iterable[Entry]) -> Iterator[Block]:
    if listed := list(entries):
        yield Block(Paragraph(title, "heading"), listed)
