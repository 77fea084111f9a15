"""Checks the candidates of one repair by running them."""

from __future__ import annotations

import dataclasses

import onnx_ir as ir

from onnx_mend.execution.runner import Runner
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.monitor import Monitor
from onnx_mend.passes import malformed
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.mend_types import MendTypes
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.runnable.foreign.replace import FOREIGN_CODE
from onnx_mend.passes.runnable.forms.remedy import FORM_CODE
from onnx_mend.passes.runnable.mend_kernels import KERNEL_CODE, MendKernels
from onnx_mend.passes.runnable.mend_overflows import MendOverflows
from onnx_mend.results import with_severity
from onnx_mend.running import Run
from onnx_mend.verification import CheckResult
from onnx_mend.verification.checks.example import matches_examples
from onnx_mend.verification.overflows import find_overflows
from onnx_mend.verification.repair import Verifier


class Judge:
    """Verifies each candidate, or with `verify=False` compares it with the examples alone."""

    def __init__(self, original: Run, runner: Runner) -> None:
        """Hands the model to onnxruntime, so no pass may have edited it yet."""
        self._cut_checks = original.check_cut()
        self._task, self._options, self._runner = original.task, original.options, runner
        self._request = original.context.request
        self._verifier = self._verifier_of(original.model) if self._task.verify else None
        if self._verifier is not None and not self._request.examples:  # those need the processes
            self._verifier.run_static_ahead(original.model, self._task.rules)

    def prepare(self, candidate: Run, run_ahead: bool) -> None:
        """For a candidate after the repair stage: finds its overflows, and readies the original."""
        if self._verifier is None:
            return
        if candidate.may_go_on and MendOverflows.name in self._task.stages.finish.names():
            self._find_overflows(candidate)
        if not self._verifier.has_mended_original and (mended := self._loadable(candidate)):
            self._verifier = self._verifier_of(mended, is_mended=True)
        if run_ahead:
            self._verifier.run_ahead(candidate.model, candidate.context)

    def checks(self, candidate: Run) -> list[CheckResult]:
        """The result of each check that applies to a finished candidate."""
        if self._verifier is None:
            return [self._example_check(candidate.dynamic_model)] if self._request.examples else []
        with self._task.monitor.step("verify"):
            return self._cut_checks + self._verifier.check(candidate.model, candidate.context)

    def with_miss_located(self, checks: list[CheckResult], miss: ir.Model) -> list[CheckResult]:
        """Cleanup merges nodes, so an uncleaned miss tells better where a second export differs."""
        if all(it.export is None for it in self._request.examples):
            return checks
        located = self._example_check(miss)
        is_failed = located.status == "failed"
        return [located if is_failed and it.name == located.name else it for it in checks]

    def _example_check(self, model: ir.Model) -> CheckResult:
        return matches_examples(model, self._request.examples, self._options, explain=True).check

    def _verifier_of(self, original: ir.Model, is_mended: bool = False) -> Verifier:
        with self._task.monitor.step("verify"):
            return Verifier(original, self._options, self._runner, is_mended)

    def _find_overflows(self, candidate: Run) -> None:
        context = candidate.context
        with self._task.monitor.step("verify"):
            context.overflows = find_overflows(
                candidate.model, context, self._options, self._runner
            )
        if context.overflows and (dynamic_form := context.restored.dynamic_form):
            aside = PassContext(
                request=self._request, rules=context.rules, overflows=context.overflows
            )
            MendOverflows().run(dynamic_form, aside)

    def _loadable(self, candidate: Run) -> ir.Model | None:
        """An original that cannot run is mended that far, to judge the later passes."""
        stage, overflows = self._task.stages.repair, candidate.context.overflows
        names = list(stage.names())
        if MendTypes.name not in names or not (overflows or self._needs_mending(candidate)):
            return None
        last = MendKernels.name if MendKernels.name in names else MendTypes.name
        run = Run(dataclasses.replace(self._task, monitor=Monitor()))
        run.context.request, run.context.overflows = self._request, overflows
        run.apply(Pipeline((*stage.steps[: names.index(last) + 1], MendOverflows())))
        return run.model

    def _needs_mending(self, candidate: Run) -> bool:
        """With foreign operators it may load all the same, and is then the better witness."""
        codes = {it.code for it in with_severity(candidate.context.diagnostics, Severity.REPAIR)}
        if not codes.isdisjoint({*malformed.UNLOADABLE, FORM_CODE, KERNEL_CODE}):
            return True
        return FOREIGN_CODE in codes and not (self._verifier and self._verifier.original_loads())
