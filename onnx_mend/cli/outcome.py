"""What a command says when it is done: the verdict, the summary, the next command, the error."""

from __future__ import annotations

import shlex
from argparse import Namespace
from collections.abc import Iterator, Sequence

from onnx_mend.cli.failures import Failed
from onnx_mend.ir_utils.diagnostics import Diagnostic
from onnx_mend.report import brief, summary
from onnx_mend.report.screen import Block, Entry, Paragraph, fit
from onnx_mend.report.text import Line, shortened
from onnx_mend.results import Diagnosis, Result, describe_check
from onnx_mend.verification.results import CheckResult, Proof

_LONGEST_CAUSE = 120
_LONGEST_ADVICE = 100


def result_lines(
    result: Result, arguments: Namespace, written: str | None, width: int
) -> Iterator[Line]:
    """The verdict leads the short summary. It ends the long one, whose start scrolls away."""
    verdict = [Block(_verdict(result, written))]
    if report := getattr(arguments, "report", None):
        verdict.append(Block(Paragraph(f"Wrote the report {report}", rows=None)))
    is_healthy = arguments.command == "repair" and result.ok and not result.repairs
    health = [Block(Paragraph("No fault found."))] if is_healthy else []
    next_step = [] if written else [_next_step(result, arguments.words)]
    if arguments.verbose:
        yield from fit(health, width)
        yield from summary.result_lines(result)
        yield from fit([*verdict, *next_step], width)
    else:
        yield from fit([*verdict, *health, *brief.result_blocks(result), *next_step], width)
        yield from summary.finding_lines("Explanations", brief.explanations(result.diagnostics))
    if arguments.timing:
        yield from summary.timing_lines(result.timings)
    if arguments.statistics:
        yield from summary.statistics_lines(result.statistics)


def diagnosis_lines(diagnosis: Diagnosis, verbose: bool, width: int) -> Iterator[Line]:
    """What `check` found in one model."""
    if verbose:
        yield from summary.diagnosis_lines(diagnosis)
    else:
        yield from fit([*brief.diagnosis_blocks(diagnosis)], width)
        yield from summary.finding_lines("Explanations", brief.explanations(diagnosis.diagnostics))


def failure(file: str, faults: Sequence[Diagnostic], failed: Sequence[CheckResult] = ()) -> Failed:
    """The first fault or failed check, with its file and node, and the first way out."""
    advice = None
    if faults:
        first = faults[0]
        node, cause = first.node, f"{first.message} [{first.code}]"
        advice = first.hint and _short_way(first.ways[0])
    else:
        node, cause = (
            failed[0].node,
            f"the check {failed[0].name} failed: {describe_check(failed[0])}",
        )
    line = ": ".join(filter(None, [file, node, shortened(cause, _LONGEST_CAUSE)]))
    others = len(faults) + len(failed) - 1
    return Failed(line + f" (and {others:,} more)" * bool(others) + f"; {advice}" * bool(advice))


def _short_way(way: str) -> str:
    """Half a flag would be of no use, so a long way out loses its reason, or else all."""
    _, colon, flags = way.rpartition(": --")
    forms = [way, f"try --{flags}"] if colon else [way]
    return next((it for it in forms if len(it) <= _LONGEST_ADVICE), "-v tells what would settle it")


def _verdict(result: Result, written: str | None) -> Paragraph:
    if written is None:
        return Paragraph("No model was written.", "bad")
    if not result.ok:
        text = f"Wrote {written} because of --force. It is known to be faulty."
        return Paragraph(text, "bad", rows=None)
    is_good = result.proof is not None and result.proof > Proof.SAMPLE
    text = f"Wrote {written} ({result.proof or 'unverified'})"
    return Paragraph(text, "good" if is_good else "doubtful", rows=None)


def _next_step(result: Result, words: Sequence[str]) -> Block:
    """The user's own command with the flags that lift every refusal, if there are such flags."""
    if not result.errors or not all(found.flags for found in result.errors):
        return Block(
            Paragraph("-v tells more, and --force writes the model all the same.", "faint")
        )
    added = dict.fromkeys(found.flags for found in result.errors)
    command = shlex.join(["onnx-mend", *words, *(word for flags in added for word in flags)])
    title = Paragraph("To take the first reading of each choice, run:", "heading")
    return Block(title, [Entry([Paragraph(command, depth=1, rows=None)])])
