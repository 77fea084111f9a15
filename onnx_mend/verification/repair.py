"""Verifies a repair with no reference model."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.stored_limits import stored_limits
from onnx_mend.passes.base import PassContext
from onnx_mend.verification import beyond, checker, equality, freedom, padding, rows, trials
from onnx_mend.verification.checks.example import compare_with_examples
from onnx_mend.verification.cost import too_large
from onnx_mend.verification.declared import ProbedSubject
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import CheckResult
from onnx_mend.verification.runner import RunError, Runner
from onnx_mend.verification.study import Study
from onnx_mend.verification.subject import Subject

_RUN_CHECKS = (*trials.NAMES, rows.NAME, padding.NAME)


def verify_repair(
    original: ir.Model,
    repaired: ir.Model,
    context: PassContext,
    options: VerifyOptions | None = None,
) -> list[CheckResult]:
    """Runs every check that applies, and returns one result for each. Neither model is changed.

    Raises UsageError if the options' inputs or ranges do not fit the model.
    """
    options = options or VerifyOptions()
    if (reason := too_large(repaired) or too_large(original)) is not None:
        return [CheckResult(name, "skipped", reason) for name in (checker.NAME, *_RUN_CHECKS)]
    with Runner(options.time_limit) as runner:
        before = Subject(original, runner)
        after = ProbedSubject(repaired, runner, context.analysis(repaired))
        if context.dynamic_form is None:
            checks = _check(before, after, context, options)
            return [checker.check_validity(after, before), *checks, *_examples(after, context)]
        analysis = ShapeAnalysis(context.dynamic_form, context.rules).run()
        between = ProbedSubject(context.dynamic_form, runner, analysis)
        return [
            checker.check_validity(after, before),
            *_check_move(before, between, after, context, options),
            *_examples(between, context),
        ]


def _examples(result: Subject, context: PassContext) -> list[CheckResult]:
    examples = context.request.examples
    return [compare_with_examples(result, examples, explain=True).check] if examples else []


def _check(
    original: Subject, result: ProbedSubject, context: PassContext, options: VerifyOptions
) -> list[CheckResult]:
    progress = options.progress or (lambda _: None)
    limits = [*context.limits, *stored_limits(result.model)]
    study = Study.prepare(original, result, options, limits, context.sample, context.baked_dims)
    asked = freedom.requested_dims(context.request, study.space) | study.baked
    results = [freedom.check_freedom(study.space, asked)]
    if (reason := study.maker.obstacle) is not None:
        return results + [CheckResult(name, "skipped", reason) for name in _RUN_CHECKS]
    was_repaired = any(found.severity is Severity.REPAIR for found in context.diagnostics)
    results += trials.Trials(study, was_repaired, progress).run()
    checks: dict[str, Callable[[Study], CheckResult]] = {
        rows.NAME: rows.check_rows,
        padding.NAME: padding.check_padding,
    }
    if context.limits:
        checks[beyond.NAME] = functools.partial(beyond.check_past_limits, limits=context.limits)
    if original.random_outputs:
        checks[equality.QUIET_NAME] = equality.compare_without_noise
    for name, check in checks.items():
        progress(f"checking {name}")
        results.append(_if_it_ran(name, check, study))
    return results


def _if_it_ran(name: str, check: Callable[[Study], CheckResult], study: Study) -> CheckResult:
    if not study.trials:
        return CheckResult(name, "skipped", "the result has not run")
    try:
        return check(study)
    except (RunError, MemoryError) as error:
        return CheckResult(name, "skipped", str(error) or "memory ran out")


def _check_move(
    original: Subject,
    dynamic: ProbedSubject,
    result: ProbedSubject,
    context: PassContext,
    options: VerifyOptions,
) -> list[CheckResult]:
    """For a model moved to another static size, the dynamic form links the two sizes."""
    first = _check(original, dynamic, context, options)
    second = _check(dynamic, result, PassContext(diagnostics=context.diagnostics), options)
    # Only the result is written, so it alone must run and declare true dims.
    kept = [it for it in first if it.name not in (freedom.NAME, trials.RUNS, trials.DECLARED)]
    renamed = {trials.EQUAL: "equals-dynamic-form"}
    return kept + [
        dataclasses.replace(it, name=renamed.get(it.name, it.name))
        for it in second
        if it.name in trials.NAMES
    ]
