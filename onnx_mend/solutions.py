"""The solutions of the repair stage, one after the other, each on a fresh copy of the model."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from itertools import chain, islice

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.passes.request import BY_ASSUME, Assumption, SizeRequest
from onnx_mend.passes.restoration import Alternatives
from onnx_mend.passes.rules import catalogue
from onnx_mend.passes.rules.caution import LIKELIEST
from onnx_mend.passes.rules.rule import Risk
from onnx_mend.results import with_severity
from onnx_mend.running import Run

MAX_EXAMPLE_ATTEMPTS = 32
MOST_SUSPECTS = 3
"""How many decisions are named when no candidate matches the examples."""


class Solutions:
    """Iterate once, for the likeliest first. To ask for the next is to reject the last.

    With examples, only those that match are given. If none does, the last is the likeliest.
    """

    def __init__(self, original: Run) -> None:
        """The run has the whole request. It becomes the first solution that is tried."""
        self._original, self._request = original, original.context.request
        self.count = 0
        """How many have been made, with those that missed the examples."""
        self.ungated: Run | None = None
        """The likeliest one, if it was made to show where it misses. It must not be served."""

    def __iter__(self) -> Iterator[Run]:
        every = self._every()
        if not self._request.examples:
            yield from every
            return
        for first in every:
            run, is_match = self._search(islice(chain([first], every), MAX_EXAMPLE_ATTEMPTS))
            yield run
            if not is_match:
                return

    def _every(self) -> Iterator[Run]:
        alternatives = self._original.context.alternatives
        yield self._solve(self._original, self._request, alternatives)
        while alternatives.advance():
            yield self._solve(Run(self._original.task), self._request, alternatives)

    def _search(self, runs: Iterator[Run]) -> tuple[Run, bool]:
        """The first run that matches the examples, or else the likeliest; and which it is."""
        from onnx_mend.verification.checks.example import matches_examples

        first_miss = None
        for run in runs:
            # One that is refused for its rivals alone runs, and may be the one that matches.
            if all(it.open_rivals for it in with_severity(run.context.diagnostics, Severity.ERROR)):
                match = matches_examples(run.dynamic_model, self._request.examples, run.options)
                if match:
                    return run, True
                if match.check.status == "skipped":
                    break
                first_miss = first_miss or run.dynamic_model
                run.context.alternatives.distance = match.distance
        self.ungated = self.without_examples(Assumption(LIKELIEST))
        self.ungated.first_miss = first_miss
        return self.ungated, False

    def without_examples(self, *assumed: Assumption) -> Run:
        """The solution that would be taken without examples, with nothing confirmed."""
        assumptions = (*self._request.assumptions, *assumed)
        request = dataclasses.replace(self._request, examples=(), assumptions=assumptions)
        run = self._solve(Run(self._original.task), request, Alternatives())
        run.context.request, run.context.alternatives.has_more = self._request, False
        run.context.diagnostics[:] = map(_despite_examples, run.context.diagnostics)
        return run

    def _solve(self, run: Run, request: SizeRequest, alternatives: Alternatives) -> Run:
        run.context.request, run.context.alternatives = request, alternatives
        run.apply(run.task.stages.repair)
        self.count += 1
        return run


def _despite_examples(found: Diagnostic) -> Diagnostic:
    """A solve without the examples asks for one, which the user has given."""
    missed = "check the example, which no reading was seen to match"
    ways = [missed if way.endswith("with --example") else way for way in found.ways]
    return dataclasses.replace(found, hint="; or ".join(ways) or None)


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
