"""Lets `check` run what `repair` would write: only a run shows that a model works."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

from onnx_mend.passes.pipeline_text import parse_pipeline
from onnx_mend.results import Diagnosis
from onnx_mend.running import Run
from onnx_mend.verification import VerifyOptions
from onnx_mend.verification.findings import as_findings


@contextlib.contextmanager
def trial_run(
    run: Run, options: VerifyOptions, verify: bool
) -> Iterator[Callable[[Diagnosis], Diagnosis]]:
    """Enter before the passes edit the model. What it gives adds the findings of the runs."""
    if not verify:
        yield lambda diagnosis: diagnosis
        return
    from onnx_mend.execution.runner import Runner
    from onnx_mend.verification.repair import Verifier

    def with_runs(diagnosis: Diagnosis) -> Diagnosis:
        # With another candidate left, a failure of this one says nothing of `repair`.
        if not run.result().ok or (not diagnosis.ok and run.context.has_alternative):
            return diagnosis
        run.context.request = dataclasses.replace(run.context.request, examples=())  # compared
        run.apply(parse_pipeline("cleanup,annotate"))
        with run.step("verify"):
            checks = verifier.check(run.model, run.context)
        later = [it for it in run.result().diagnostics if it not in diagnosis.diagnostics]
        return Diagnosis(diagnosis.diagnostics + later + as_findings(checks))

    with Runner(options.time_limit) as runner:
        verifier = Verifier(run.model, options, runner)
        yield with_runs
