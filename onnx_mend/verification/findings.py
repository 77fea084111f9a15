"""What verification adds to the findings about a model."""

from __future__ import annotations

from collections.abc import Iterable

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.verification.results import CheckResult, format_sizes

EXAMPLE_CHECK, SOURCE_CHECK, RUN_CHECK = "equals-example", "equals-source", "runs"


def uncompared_examples(checks: Iterable[CheckResult]) -> list[Diagnostic]:
    """An error if the examples were not compared: the repair may rest on their word."""
    return [
        Diagnostic(
            code="example-unconfirmed",
            severity=Severity.ERROR,
            message=f"the examples could not be compared: {check.detail}",
            hint="give examples that onnxruntime can run and whose outputs are numbers, or none",
        )
        for check in checks
        if (check.name, check.status) == (EXAMPLE_CHECK, "skipped")
    ]


def as_findings(checks: Iterable[CheckResult]) -> list[Diagnostic]:
    """For `check`, which shows no checks: an error for each failure, and a warning for no run."""
    found = []
    for check in checks:
        if check.status == "failed":
            where = f" (at {format_sizes(check.sizes)})" if check.sizes else ""
            message = f"the check {check.name} fails: {check.detail}{where}"
            found.append(
                Diagnostic(
                    code="check-failed", severity=Severity.ERROR, message=message, node=check.node
                )
            )
        elif check.name in (RUN_CHECK, SOURCE_CHECK) and check.status == "skipped":
            message = f"the model is unverified: {check.detail}"
            found.append(Diagnostic(code="not-run", severity=Severity.WARNING, message=message))
    return found
