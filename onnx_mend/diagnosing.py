"""`check`: what `repair` would mend or refuse, found by a repair that is thrown away."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, Unpack

from onnx_mend.contracts import check_contract
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import shared_workers
from onnx_mend.ir_utils.diagnostics import Diagnostic
from onnx_mend.ir_utils.files import ModelSource
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.judging import Judge
from onnx_mend.keywords import (
    ContractSource,
    Examples,
    InputRanges,
    Inputs,
    Names,
    SizeKeywords,
    check_choice,
    read_contract,
    read_cut,
    size_request,
)
from onnx_mend.monitor import Monitor, Progress
from onnx_mend.passes import malformed
from onnx_mend.passes.adapters import as_pipeline
from onnx_mend.passes.pipeline_text import parse_pipeline
from onnx_mend.passes.registry import TARGETS, TargetName
from onnx_mend.provenance import stored_provenance
from onnx_mend.repairing import perform
from onnx_mend.results import Diagnosis
from onnx_mend.running import Run
from onnx_mend.solutions import Solutions, likeliest_culprits
from onnx_mend.task import Stages, Task
from onnx_mend.verification import VerifyOptions
from onnx_mend.verification.checks.example import example_findings
from onnx_mend.verification.findings import as_findings
from onnx_mend.verification.options import Libraries


def check(
    model: ModelSource,
    *,
    outputs: Names | None = None,
    cut_inputs: Names | None = None,
    examples: Examples | None = None,
    source: Callable[..., Any] | None = None,
    contract: ContractSource | None = None,
    target: TargetName | None = None,
    verify: bool = True,
    inputs: Inputs | None = None,
    input_ranges: InputRanges | None = None,
    seed: int | None = None,
    time_limit: float | None = None,
    custom_ops: Libraries = (),
    shape_rules: ShapeRules | None = None,
    progress: Progress | None = None,
    **sizes: Unpack[SizeKeywords],
) -> Diagnosis:
    """Finds what `repair` would mend or refuse, and what breaks a contract or a target."""
    check_choice("target", target, TARGETS)
    stage = parse_pipeline(f"repair,check-{target}" if target else "repair")
    task = Task(
        source=model,
        stages=Stages(stage, parse_pipeline("mend-overflows,cleanup,annotate")),
        contract=None if contract is None else read_contract(contract),
        request=size_request(sizes),
        options=VerifyOptions.of(inputs, input_ranges, seed, time_limit, progress, custom_ops),
        cut=read_cut(cut_inputs, outputs, source),
        examples=examples,
        verify=verify,
        rules=shape_rules,
        monitor=Monitor(progress=progress),
    )
    run = Run(task)
    with shared_workers():  # the search among examples runs many candidates
        run.read_examples()
        if source is not None:
            return _against_source(run, source)
        if not task.verify:
            return _diagnose(run, None)
        with Runner(run.options.time_limit, run.options.custom_ops) as runner:
            return _diagnose(run, Judge(run, runner))


def _against_source(run: Run, source: Callable[..., Any]) -> Diagnosis:
    """A sound model is compared as it is. Otherwise the source helps the repair, as in `repair`."""
    from onnx_mend.sources.comparing import compare_with_source
    from onnx_mend.sources.loading import as_source
    from onnx_mend.sources.mending import mend_with_source

    task = run.task
    first = Run(task)
    first.read_examples()
    found = _diagnose(first, None)
    if found.ok and first.result().before.inputs == first.result().after.inputs:
        checks = [compare_with_source(first.model, source, run.options)]
        return Diagnosis(found.diagnostics + as_findings(checks))
    breaches = _breaches(run)
    result = mend_with_source(run, as_source(source), perform)
    return Diagnosis(breaches + result.diagnostics + as_findings(result.checks))


def _diagnose(original: Run, judge: Judge | None) -> Diagnosis:
    breaches = _breaches(original)
    run = next(iter(Solutions(original)))
    run.context.diagnostics[:0] = breaches
    if run.context.request.examples and run.result().ok:
        run.context.diagnostics += _missed_examples(run)
    record = stored_provenance(run.model)
    found = Diagnosis([*run.result().diagnostics, *(record.findings() if record else ())])
    # With another candidate left, a failure of this one says nothing of `repair`.
    is_open = not found.ok and run.context.alternatives.has_more
    if judge is None or is_open or not run.result().ok:
        return found
    return _with_runs(found, run, judge)


def _breaches(run: Run) -> list[Diagnostic]:
    """What the model breaks of the contract before it is repaired, after what loading found."""
    task = run.task
    if task.contract is not None:
        run.apply(as_pipeline([kind() for kind in malformed.FORMS]))
        if not run.context.is_halted:
            with task.monitor.step("check the contract"):
                run.context.diagnostics += check_contract(run.model, task.contract, run.options)
    return list(run.context.diagnostics)


def _missed_examples(run: Run) -> list[Diagnostic]:
    model = run.first_miss or run.dynamic_model
    missed = example_findings(model, run.context.request.examples, run.options)
    if not Diagnosis(missed).ok:
        missed += filter(None, [likeliest_culprits(run.context.diagnostics)])
    return missed


def _with_runs(found: Diagnosis, run: Run, judge: Judge) -> Diagnosis:
    """Runs what `repair` would write: only a run shows that a model works."""
    judge.prepare(run, run_ahead=False)
    run.context.request = dataclasses.replace(run.context.request, examples=())  # compared
    run.apply(run.task.stages.finish)
    checks = judge.checks(run)
    later = [it for it in run.result().diagnostics if it not in found.diagnostics]
    return Diagnosis(found.diagnostics + later + as_findings(checks))
