"""Verifies a repair with no reference model."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.axes_apart import AxesApart
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.passes.base import PassContext
from onnx_mend.verification.checks import (
    as_typed,
    cache_shapes,
    cache_steps,
    checker,
    declared,
    dynamic_dims,
    equality,
    example,
    output_dims,
    padding,
    past_limits,
    rows,
    runs,
    unequal_axes,
)
from onnx_mend.verification.checks.declared import ProbedModel
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.cost import too_large
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.original import Original
from onnx_mend.verification.results import CheckResult

_Check = Callable[[RepairSession], CheckResult]
_RUN_CHECKS = (*runs.NAMES, rows.NAME, padding.NAME)


class Verifier:
    """Verifies candidate repairs of one model, which onnxruntime loads while the passes run.

    The model may be edited as soon as the verifier is made.
    """

    def __init__(
        self, original: ir.Model, options: VerifyOptions, runner: Runner, is_mended: bool = False
    ) -> None:
        self._options, self._runner = options, runner
        self.has_mended_original = is_mended
        self._obstacle = too_large(original)
        self._original = None if self._obstacle else Original(original, runner, is_mended)
        if self._original is not None:
            with contextlib.suppress(RunError):  # the first run meets it again
                self._original.start(None)

    def original_loads(self) -> bool:
        """Whether onnxruntime takes the original."""
        with contextlib.suppress(RunError):
            if (original := self._original) is not None:
                return not isinstance(original.finish(original.start(None)), RunError)
        return False

    def run_static_ahead(self, model: ir.Model, rules: ShapeRules | None) -> None:
        """Runs a large static original while the passes work: its sizes cannot change."""
        if self._original is not None and self._original.is_static:
            # It may be malformed as yet. Whatever goes wrong, the checks only lose a head start.
            with contextlib.suppress(Exception):
                self._run_ahead(model, PassContext(rules=rules))

    def run_ahead(self, uncleaned: ir.Model, context: PassContext) -> None:
        """Keeps the second core busy with a large original while the result is cleaned."""
        restored = context.restored
        if not (restored.sample or restored.baked or context.request.input_shapes):
            self._run_ahead(uncleaned, context)

    def _run_ahead(self, model: ir.Model, context: PassContext) -> None:
        original = self._original
        if original is None or not original.image.is_large or not original.can_be_compared:
            return
        if not (self._options.inputs or original.is_running_ahead):
            with contextlib.suppress(RunError, MemoryError):  # the checks meet it again
                original.run_ahead(context.analysis(model), context.limits, self._options)

    def check(self, repaired: ir.Model, context: PassContext) -> list[CheckResult]:
        """Runs every check that applies, and returns one result for each. The model is not changed.

        Raises UsageError if the options' inputs or ranges do not fit the model.
        """
        reason = self._obstacle or too_large(repaired)
        if reason is None and self._original is not None:
            self._runner.restart_clock()
            try:
                return self._check(self._original, repaired, context)
            except RunError as error:
                reason = str(error)
            finally:
                self._runner.abandon()
        names = [checker.NAME, *_RUN_CHECKS, *[example.NAME] * bool(context.request.examples)]
        return [CheckResult(name, "skipped", reason or "") for name in names]

    def _check(
        self, original: Original, repaired: ir.Model, context: PassContext
    ) -> list[CheckResult]:
        if (dynamic_form := context.restored.dynamic_form) is not None:
            return list(self._check_move(original, dynamic_form, repaired, context))
        result = ProbedModel(repaired, self._runner, context.analysis(repaired), original.is_quiet)
        original.stop_running_ahead()
        result.start(None, optimise=True)
        # The checker works in this process, while the children load.
        validity = checker.check_validity(result, original)
        return [validity, *self._run_checks(original, result, context)]

    def _check_move(
        self, original: Original, dynamic_form: ir.Model, repaired: ir.Model, context: PassContext
    ) -> Iterator[CheckResult]:
        """For a model moved to another static size, the dynamic form links the two sizes."""
        second = PassContext(diagnostics=context.diagnostics, rules=context.rules)
        validity, *written = self._check(Original(dynamic_form, self._runner), repaired, second)
        yield validity
        analysis = ShapeAnalysis(dynamic_form, context.rules).run()
        between = ProbedModel(dynamic_form, self._runner, analysis, original.is_quiet)
        # Only the result is written, so it alone must run and declare true dims.
        for check in self._run_checks(original, between, context):
            if check.name not in (dynamic_dims.NAME, runs.NAME, declared.NAME):
                yield check
        for check in written:
            if check.name == equality.NAME:
                yield dataclasses.replace(check, name="equals-dynamic-form", proof=None)
            elif check.name in runs.NAMES or (check.name, check.status) == (
                equality.QUIET_NAME,
                "failed",
            ):
                yield check

    def _run_checks(
        self, original: Original, result: ProbedModel, context: PassContext
    ) -> Iterator[CheckResult]:
        session = RepairSession(original, result, self._options, context)
        yield dynamic_dims.check_dynamic_dims(session, context.request)
        if session.baked:
            yield output_dims.check_output_dims(session)
        was_repaired = any(it.severity is Severity.REPAIR for it in context.diagnostics)
        if session.obstacle is not None:  # too large a model does not get this far
            unfed = f"it cannot be run: {session.obstacle} (--no-verify skips the run)"
            yield CheckResult(runs.NAME, "failed", unfed)
            others = (name for name in _RUN_CHECKS if name != runs.NAME)
            yield from (CheckResult(name, "skipped", session.obstacle) for name in others)
        else:
            apart = context.sound_analysis(result.model)
            for found in runs.RunChecks(session, was_repaired).run():
                has_failed = (found.name, found.status) == (runs.NAME, "failed")
                if has_failed and not session.runs and isinstance(apart, AxesApart):
                    yield from unequal_axes.with_unequal_runs(session, apart, found)
                else:
                    yield found
            if (error := session.original_error) is not None and not was_repaired:
                message = f"the original does not run, and the result does: {error}"
                context.report_repair("did-not-run", None, message)
            yield from filter(None, [cache_shapes.misshapen_cache(session)])
            for name, check in _property_checks(session, context).items():
                self._options.announce(f"checking {name}")
                yield _if_it_ran(name, check, session)
        if context.request.examples:
            yield example.check_examples(session, context.request.examples)


def _property_checks(session: RepairSession, context: PassContext) -> dict[str, _Check]:
    checks: dict[str, _Check] = {rows.NAME: rows.check_rows, padding.NAME: padding.check_padding}
    if (cache := session.cache) is not None:
        checks[cache_steps.NAME] = functools.partial(cache_steps.check_cache_steps, cache=cache)
    if session.runs and isinstance(
        apart := context.sound_analysis(session.result.model), AxesApart
    ):
        checks[unequal_axes.NAME] = functools.partial(unequal_axes.check_unequal_axes, apart=apart)
    if limits := context.limits:
        checks[past_limits.NAME] = functools.partial(past_limits.check_past_limits, limits=limits)
    if as_typed.has_mended_halves(session.result.analysis, context):
        checks[as_typed.NAME] = as_typed.check_as_typed
    return checks


def _if_it_ran(name: str, check: _Check, session: RepairSession) -> CheckResult:
    if not session.runs:
        return CheckResult(name, "skipped", "the result has not run")
    try:
        return check(session)
    except (RunError, MemoryError) as error:
        return CheckResult(name, "skipped", str(error) or "memory ran out")
