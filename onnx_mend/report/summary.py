"""The long form of what a terminal shows: every finding, and every check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.passes.hooks import Timing
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules import catalogue
from onnx_mend.provenance import Provenance
from onnx_mend.report.grouping import could_change_results, evidence
from onnx_mend.report.text import Line, Tone, Toned, counted, printable, shape_text
from onnx_mend.results import DeclaredShape, Diagnosis, Result, describe_check, with_severity
from onnx_mend.verification import CheckResult, Verdict

FAULT_TITLES = {
    Severity.REPAIR: "Faults that `onnx-mend repair` mends",
    Severity.ERROR: "Faults that need your attention",
    Severity.WARNING: "Warnings",
    Severity.NOTE: "Notes",
}
LIMITS_TITLE = "Limits (outside them the model fails loudly)"
_WIDEST_COLUMN = 40
_STATUS_TONES: dict[str, Tone] = {"passed": "good", "failed": "bad", "skipped": "doubtful"}


def result_lines(result: Result) -> Iterator[Line]:
    """Repairs, limits, checks, and the model before and after; what went wrong comes last."""
    routine = [found for found in result.diagnostics if not could_change_results(found)]
    yield from finding_lines("Repairs", with_severity(routine, Severity.REPAIR))
    for severity in (Severity.NOTE, Severity.WARNING):
        yield from finding_lines(FAULT_TITLES[severity], with_severity(routine, severity))
    yield from limit_lines(result.limits)
    yield from _section("Checks", _check_rows(result.checks))
    if result.attempts > 1:
        outcome = "the last passed" if result.ok else "none passed, and this is the first"
        yield ["  ", Toned(f"{result.attempts} candidate repairs were tried; {outcome}", "faint")]
    if not result.errors:
        yield from _section("Model", _table(_change_rows(result)))
        yield from _risky_lines(result.diagnostics)
    yield from finding_lines("Not repaired", result.errors)


def diagnosis_lines(diagnosis: Diagnosis) -> Iterator[Line]:
    """Each fault with its code, its node and its fix."""
    for severity, title in FAULT_TITLES.items():
        yield from finding_lines(title, with_severity(diagnosis.diagnostics, severity))
    if diagnosis.ok:
        yield [Toned("No fault found.", "good")]


def finding_lines(title: str, diagnostics: Sequence[Diagnostic]) -> Iterator[Line]:
    """Each finding with its evidence and its hint."""
    lines = (line for found in diagnostics for line in _finding_lines(found))
    return _section(f"{title} ({len(diagnostics):,})", lines)


def verdict_lines(verdict: Verdict) -> Iterator[Line]:
    """The checks, where the models part, and the seed that repeats the run."""
    yield from _section("Checks", _check_rows(verdict.checks))
    if verdict.first_divergence:
        yield [f"First value that differs: {verdict.first_divergence}"]
    if verdict.seed is not None:
        yield [f"Seed: {verdict.seed} (--seed repeats this run)"]


def description_lines(description: Mapping[str, Any]) -> Iterator[Line]:
    """What `inspect` found."""
    for side in ("inputs", "outputs"):
        rows = (
            [value["name"], str(value["dtype"] or "?"), shape_text(value["shape"])]
            for value in description[side]
        )
        yield from _section(side.capitalize(), _table(rows))


def limit_lines(limits: Sequence[Limit]) -> Iterator[Line]:
    """The conditions on the input dims, and the flags that lift them."""
    rows: Iterable[Line] = ([it.in_words(), Toned(limit_remark(it), "faint")] for it in limits)
    yield from _section(LIMITS_TITLE, _table(rows))


def limit_remark(limit: Limit) -> str:
    """The node that a limit comes from, and how to lift it."""
    way_out = limit.lifted_by and f"to lift it, {limit.lifted_by} or an --example outside it"
    return "; ".join(filter(None, [limit.node, way_out]))


def settling_advice(risky: Diagnostic) -> str:
    """What to do about an assumption that could change results."""
    accept = assume_flag(risky.rule_id or "", risky.node)
    return f"An --example on which the readings differ settles them; or pick each, as in {accept}"


def interface_changes(result: Result) -> dict[str, dict[str, str]]:
    """For `input` and for `output`, what became of each, as `[1, 8] -> [batch, 8]`."""
    return {
        "input": _changes(result.before.inputs, result.after.inputs, result.renamed),
        "output": _changes(result.before.outputs, result.after.outputs, result.renamed),
    }


def provenance_lines(record: Provenance | None) -> Iterator[Line]:
    """What an earlier repair assumed, and how far it was verified."""
    if record is not None:
        lines = [record.verdict, *(f"assumed {it}" for it in record.assumed)]
        yield from _section("Repaired by onnx-mend", ([line] for line in lines))


def timing_lines(timings: Sequence[Timing]) -> Iterator[Line]:
    """Seconds, runs and the effect of each pass."""
    rows = [
        [
            timing.name,
            f"{timing.seconds:8.3f} s",
            counted(timing.runs, "run"),
            f"{timing.changes} changed it" if timing.changes else "",
            f"nodes {timing.nodes_added:+,}" if timing.nodes_added else "",
        ]
        for timing in timings
    ]
    rows.append(["total", f"{sum(timing.seconds for timing in timings):8.3f} s"])
    yield from _section("Timing", _table(rows))


def statistics_lines(statistics: Mapping[str, int]) -> Iterator[Line]:
    """What the passes counted."""
    rows = [[name, f"{count:,}"] for name, count in sorted(statistics.items())]
    yield from _section("Statistics", _table(rows or [["nothing was counted"]]))


def _risky_lines(diagnostics: Sequence[Diagnostic]) -> Iterator[Line]:
    """The few assumptions that no check can test, one rule at a time, and how to settle them."""
    risky = list(filter(could_change_results, diagnostics))
    lines: list[Line] = []
    for rule_id in dict.fromkeys(found.rule_id for found in risky):
        rule = catalogue()[rule_id or ""]
        lines.append([Toned(f"{rule.id}: {rule.text}", "doubtful")])
        for found in (it for it in risky if it.rule_id == rule_id):
            lines.append(["  ", found.placed])
            lines += [["    ", Toned(f"rival: {text}", "faint")] for text in found.rivals]
        lines.append(["  ", Toned(f"wrong if the source has {rule.rival}", "faint")])
    lines += [[settling_advice(found)] for found in risky[:1]]
    yield from _section(f"Assumptions that could change results ({len(risky):,})", lines)


def _finding_lines(found: Diagnostic) -> Iterator[Line]:
    code = Toned(f"[{found.code}] ", "bad" if found.severity is Severity.ERROR else "faint")
    line: list[str | Toned] = [code, found.placed]
    if reason := evidence(found):
        line += [", ", Toned(reason, "doubtful" if found.grade is Grade.ASSUMED else "good")]
    yield line
    for index, way in enumerate(found.ways):
        yield ["  ", Toned(f"{'or' if index else 'hint'}: {way}", "faint")]


def _check_rows(checks: Sequence[CheckResult]) -> Iterator[Line]:
    return _table(
        [Toned(check.status, _STATUS_TONES[check.status]), check.name, describe_check(check)]
        for check in checks
    )


def _change_rows(result: Result) -> Iterator[Line]:
    yield ["nodes", f"{result.before.nodes:,} -> {result.after.nodes:,}"]
    for side, changes in interface_changes(result).items():
        yield from ([side, f"{name}: {change}"] for name, change in changes.items())


def _changes(
    before: Mapping[str, DeclaredShape],
    after: Mapping[str, DeclaredShape],
    renamed: Mapping[str, str],
) -> dict[str, str]:
    """Those that are unchanged come last."""
    old_names = {new: old for old, new in renamed.items()}
    changed, same = {}, {}
    for name, shape in after.items():
        was, new = old_names.get(name, name), shape_text(shape)
        label = name if was == name else f"{name} (was {was})"
        if was not in before:
            changed[label] = f"{new}, new"
        elif before[was] != shape:
            changed[label] = f"{shape_text(before[was])} -> {new}"
        else:
            same[label] = new
    kept = {old_names.get(name, name) for name in after}
    return changed | {name: "removed" for name in before if name not in kept} | same


def _section(title: str, lines: Iterable[Line]) -> Iterator[Line]:
    for index, line in enumerate(lines):
        if index == 0:
            yield [Toned(title, "heading")]
        yield ["  ", *line]


def _table(rows: Iterable[Line]) -> Iterator[Line]:
    """Pads the cells into columns. One very long name does not push all the others aside."""
    measured = [[(cell, _width(cell)) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in measured:
        for column, (_, width) in enumerate(row):
            widths[column] = max(widths.get(column, 0), min(width, _WIDEST_COLUMN))
    for row in measured:
        yield [
            part
            for column, (cell, width) in enumerate(row)
            for part in (cell, " " * max(2, widths[column] + 2 - width))
        ]


def _width(cell: str | Toned) -> int:
    return len(printable(cell if isinstance(cell, str) else cell.text))
