"""Runs the repair stage on fresh copies, for one candidate repair after the other."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.passes.base import Retry
from onnx_mend.passes.request import BY_ASSUME, Assumption, SizeRequest
from onnx_mend.passes.rules import catalogue
from onnx_mend.passes.rules.caution import LIKELIEST
from onnx_mend.passes.rules.rule import Risk
from onnx_mend.results import with_severity
from onnx_mend.running import Run
from onnx_mend.verification import VerifyOptions

MAX_EXAMPLE_ATTEMPTS = 32
MOST_SUSPECTS = 3
"""How many decisions are named when no candidate matches the examples."""


class Attempts:
    """The candidates for one model."""

    def __init__(self, run: Run, options: VerifyOptions, repair: Callable[[], None]) -> None:
        """The run has been started with the whole request. `repair` applies the repair stage."""
        self._run, self._options, self._repair = run, options, repair
        self._request, self._retry = run.context.request, Retry(is_kept=True)
        self.count = 0
        """How many candidates have been made."""
        self.first_miss: ir.Model | None = None
        """If no candidate matches the examples, the likeliest that was tried, uncleaned."""

    def next(self) -> None:
        """Leaves in the run the next candidate, or with examples the next that matches them."""
        self._make(self._request)
        if not self._request.examples:
            return
        from onnx_mend.verification.checks.example import matches_examples

        first_miss = None
        for _ in range(MAX_EXAMPLE_ATTEMPTS):
            context = self._run.context
            # One that is refused for its rivals alone runs, and may be the one that matches.
            if all(it.open_rivals for it in with_severity(context.diagnostics, Severity.ERROR)):
                model = context.dynamic_form or self._run.model
                match = matches_examples(model, self._request.examples, self._options)
                if match:
                    return
                if match.check.status == "skipped":
                    break
                first_miss, self._retry.distance = first_miss or model, match.distance
            if not context.has_alternative:
                break
            self._make(self._request)
        self.first_miss = first_miss
        self._fall_back()

    def _make(self, request: SizeRequest, number: int | None = None) -> None:
        if self.count:
            self._run.restart()
        context = self._run.context
        context.request = dataclasses.replace(
            request, attempt=self.count if number is None else number
        )
        context.retry = self._retry
        self._repair()
        self.count += 1

    def _fall_back(self) -> None:
        """No candidate was seen to match: the likeliest is left, with nothing confirmed."""
        self._retry = Retry(is_kept=True)
        assumptions = (*self._request.assumptions, Assumption(LIKELIEST))
        self._make(dataclasses.replace(self._request, examples=(), assumptions=assumptions), 0)
        context = self._run.context
        context.request, context.has_alternative = self._request, False


def likeliest_culprits(diagnostics: list[Diagnostic]) -> Diagnostic | None:
    """A note on the assumptions to doubt first, when the result misses an example."""
    rules = catalogue()
    assumed = [
        found
        for found in diagnostics
        if found.grade is Grade.ASSUMED
        and found.rule_id
        and found.confirmed_by in (None, BY_ASSUME)
    ]
    assumed.sort(key=lambda found: rules[found.rule_id or ""].risk is Risk.ROUTINE)
    firsts = list({found.rule_id: found for found in reversed(assumed)}.values())
    suspects = sorted(firsts, key=assumed.index)[:MOST_SUSPECTS]
    if not suspects:
        return None
    listed = "; ".join(f"{it.node}: {it.message} ({it.rule_id})" for it in suspects)
    return Diagnostic(
        code="example-unmatched",
        severity=Severity.ERROR,
        grade=Grade.UNRESOLVED,
        node=suspects[0].node,
        message=f"no reading matches the examples, and the likeliest to be wrong are {listed}",
        hint="--explain shows a node's rivals, and --set gives a size by hand",
    )
