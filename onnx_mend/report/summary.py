"""The short summary that a terminal shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.passes.hooks import Timing
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules import catalogue
from onnx_mend.provenance import Provenance
from onnx_mend.report.grouping import Group, could_change_results, evidence, group_alike
from onnx_mend.report.text import Line, Tone, Toned, counted, printable, shape_text
from onnx_mend.results import Diagnosis, Result, describe_check, with_severity
from onnx_mend.verification import CheckResult, Verdict

MAX_GROUPS_OF_A_KIND = 6
MAX_SHAPE_CHANGES = 8
MAX_RISKY_NODES = 2
MAX_OPEN_CHOICES = 3
_WIDEST_COLUMN = 40
_STATUS_TONES: dict[str, Tone] = {"passed": "good", "failed": "bad", "skipped": "doubtful"}


def result_lines(result: Result, verbose: bool) -> Iterator[Line]:
    """Repairs, limits, checks, and the model before and after; what went wrong comes last."""
    if not verbose and result.errors and all(found.flags for found in result.errors):
        yield from _open_choices(result.errors)
        return
    routine = [found for found in result.diagnostics if not could_change_results(found)]
    yield from _findings("Repairs", with_severity(routine, Severity.REPAIR), verbose)
    yield from _remarks(routine, verbose)
    yield from limit_lines(result.limits)
    yield from _section("Checks", _check_rows(result.checks))
    if result.attempts > 1:
        outcome = "the last passed" if result.ok else "none passed, and this is the first"
        yield ["  ", Toned(f"{result.attempts} candidate repairs were tried; {outcome}", "faint")]
    if not result.errors:
        yield from _section("Model", _table(_change_rows(result, verbose)))
        yield from _risky_lines(result.diagnostics, verbose)
    yield from _findings("Not repaired", result.errors, verbose, with_codes=True)


def diagnosis_lines(diagnosis: Diagnosis, verbose: bool) -> Iterator[Line]:
    """Each fault with its code, its node and its fix."""
    for title, severity in (
        ("Faults that `onnx-mend repair` mends", Severity.REPAIR),
        ("Faults that need your attention", Severity.ERROR),
    ):
        found = with_severity(diagnosis.diagnostics, severity)
        yield from _findings(title, found, verbose, with_codes=True)
    yield from _remarks(diagnosis.diagnostics, verbose)
    if diagnosis.ok:
        yield [Toned("No fault found.", "good")]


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

    def remark(limit: Limit) -> str:
        way_out = limit.lifted_by and f"to lift it, {limit.lifted_by} or an --example outside it"
        return "; ".join(filter(None, [limit.node, way_out]))

    rows: Iterable[Line] = ([limit.in_words(), Toned(remark(limit), "faint")] for limit in limits)
    yield from _section("Limits (outside them the model fails loudly)", _table(rows))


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


def _open_choices(errors: Sequence[Diagnostic]) -> Iterator[Line]:
    """A refusal that the user can lift by choosing. What would have been repaired is left out."""
    lines: list[Line] = [
        [f"{found.node}: {found.message}" if found.node else found.message]
        for found in errors[:MAX_OPEN_CHOICES]
    ]
    ways = dict.fromkeys(found.hint or "" for found in errors[:MAX_OPEN_CHOICES])
    lines += [["  ", Toned(way, "faint")] for hint in ways for way in hint.split("; or ")]
    yield from _section("Not repaired: the file leaves a choice open", lines)


def _risky_lines(diagnostics: Sequence[Diagnostic], verbose: bool) -> Iterator[Line]:
    """The few assumptions that no check can test, one rule at a time, and how to settle them."""
    by_rule: dict[str | None, list[Diagnostic]] = {}
    for found in filter(could_change_results, diagnostics):
        by_rule.setdefault(found.rule_id, []).append(found)
    lines: list[Line] = []
    for rule_id, group in by_rule.items():
        rule = catalogue()[rule_id or ""]
        lines.append([Toned(f"{rule.id}: {rule.text}", "doubtful")])
        shown = group if verbose else group[:MAX_RISKY_NODES]
        for found in shown:
            lines.append(["  ", f"{found.node}: {found.message}" if found.node else found.message])
            lines += [
                ["    ", Toned(f"rival: {text}", "faint")]
                for text in found.rivals[:MAX_RISKY_NODES]
            ]
        if len(group) > len(shown):
            lines.append(["  ", Toned(f"... and {len(group) - len(shown):,} more", "faint")])
        lines.append(["  ", Toned(f"wrong if the source has {rule.rival}", "faint")])
    if by_rule:
        first = next(iter(by_rule.values()))[0]
        accept = assume_flag(first.rule_id or "", first.node)
        lines.append(["To settle them, give true outputs at another size with --example FILE,"])
        lines.append([f"or pick each reading yourself, as in {accept}"])
    count = sum(map(len, by_rule.values()))
    yield from _section(f"Assumptions that could change results ({count:,})", lines)


def _remarks(diagnostics: Sequence[Diagnostic], verbose: bool) -> Iterator[Line]:
    for title, severity in (("Notes", Severity.NOTE), ("Warnings", Severity.WARNING)):
        yield from _findings(title, with_severity(diagnostics, severity), verbose, with_codes=True)


def _findings(
    title: str, diagnostics: Sequence[Diagnostic], verbose: bool, with_codes: bool = False
) -> Iterator[Line]:
    lines: list[Line] = []
    for groups in group_alike(diagnostics, keep_apart=verbose):
        for index, group in enumerate(groups[:MAX_GROUPS_OF_A_KIND]):
            lines.extend(_group_lines(group, with_codes, is_rule_known=index > 0))
        if hidden := sum(map(len, groups[MAX_GROUPS_OF_A_KIND:])):
            code = groups[0][0].code
            lines.append([Toned(f"... and {hidden:,} more [{code}]; --verbose lists all", "faint")])
    yield from _section(f"{title} ({len(diagnostics):,})", lines)


def _group_lines(group: Group, with_code: bool, is_rule_known: bool) -> Iterator[Line]:
    first = group[0]
    line: list[str | Toned] = []
    if with_code:
        line.append(
            Toned(f"[{first.code}] ", "bad" if first.severity is Severity.ERROR else "faint")
        )
    line.append(f"{first.node}: {first.message}" if first.node else first.message)
    if first.grade is Grade.ASSUMED:
        line += [", ", Toned("likewise" if is_rule_known else evidence(first), "doubtful")]
    elif reason := evidence(first):
        line += [", ", Toned(reason, "good")]
    if len(group) > 1:
        line.append(Toned(f" (and {len(group) - 1:,} like it)", "faint"))
    yield line
    if first.hint and (with_code or first.grade is Grade.ASSUMED):
        yield ["  ", Toned(f"hint: {first.hint}", "faint")]


def _check_rows(checks: Sequence[CheckResult]) -> Iterator[Line]:
    return _table(
        [Toned(check.status, _STATUS_TONES[check.status]), check.name, describe_check(check)]
        for check in checks
    )


def _change_rows(result: Result, verbose: bool) -> Iterator[Line]:
    yield ["nodes", f"{result.before.nodes:,} -> {result.after.nodes:,}"]
    for side, before, after in (
        ("input", result.before.inputs, result.after.inputs),
        ("output", result.before.outputs, result.after.outputs),
    ):
        changed = [name for name in after if before.get(name) != after[name]]
        shown = changed if verbose else changed[:MAX_SHAPE_CHANGES]
        for name in shown:
            yield [side, f"{name}: {shape_text(before.get(name))} -> {shape_text(after[name])}"]
        if len(changed) > len(shown):
            yield [side, Toned(f"... and {len(changed) - len(shown):,} more", "faint")]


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
