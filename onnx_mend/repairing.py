"""`repair`: load, repair, clean, legalise, annotate and verify."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import onnx_ir as ir

from onnx_mend.assumptions import unused_assumptions
from onnx_mend.compiling import Compilation
from onnx_mend.destinations import check_destination, files_of
from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import ModelSource, write_atomically
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.keywords import (
    BackendName,
    ContractSource,
    Examples,
    FilePath,
    InputRanges,
    Inputs,
    Names,
    SizeKeywords,
    read_contract,
    read_cut,
    size_request,
)
from onnx_mend.monitor import Monitor, Progress
from onnx_mend.passes.adapters import PipelineLike
from onnx_mend.passes.hooks import Hook
from onnx_mend.passes.registry import TARGETS, TargetName
from onnx_mend.provenance import record_repair
from onnx_mend.results import RepairError, Result
from onnx_mend.running import Run, rename_result
from onnx_mend.solutions import Solutions, likeliest_culprits
from onnx_mend.task import Stages, Task
from onnx_mend.verification import VerifyOptions
from onnx_mend.verification.findings import uncompared_examples
from onnx_mend.verification.options import Libraries

# Verification, contracts and the report are imported by the calls that ask for them.
if TYPE_CHECKING:
    from onnx_mend.judging import Judge
    from onnx_mend.report.sketch import Sketch
    from onnx_mend.sources.source import Source

MAX_ATTEMPTS = 4


def repair(
    model: ModelSource,
    *,
    outputs: Names | None = None,
    cut_inputs: Names | None = None,
    rename: Mapping[str, str] | None = None,
    examples: Examples | None = None,
    source: Callable[..., Any] | Source | None = None,
    contract: ContractSource | None = None,
    target: TargetName | None = None,
    opset: int | None = None,
    ir_version: int | None = None,
    strict: bool = False,
    force: bool = False,
    verify: bool = True,
    backend: BackendName = "onnxruntime",
    reproducer: FilePath | None = None,
    inputs: Inputs | None = None,
    input_ranges: InputRanges | None = None,
    seed: int | None = None,
    time_limit: float | None = None,
    custom_ops: Libraries = (),
    report: FilePath | None = None,
    skip_passes: Collection[str] = (),
    extra_passes: PipelineLike = (),
    shape_rules: ShapeRules | None = None,
    hooks: Sequence[Hook] = (),
    progress: Progress | None = None,
    **sizes: Unpack[SizeKeywords],
) -> Result:
    """Repairs a copy of a model, given as a path, a ModelProto or an ir.Model.

    Raises RepairError if a fault remains or a check fails; with `force`, returns that result.
    The keywords for sizes are input_shapes, output_shapes, input_values, dynamic_axes,
    dynamic_batch, decoder, sample, overrides, assume and explain. See docs/python-api.md for each.
    """
    if backend in TARGETS and not verify:
        raise UsageError(
            f"--backend {backend} is a way to verify, so it cannot go with --no-verify"
        )
    compilation = Compilation.of(backend, reproducer, time_limit)
    if report is not None:
        check_destination(report, {"the contract": contract, "the test inputs": inputs})
    task = Task(
        source=model,
        stages=Stages.plan(target, opset, extra_passes, skip_passes, ir_version),
        request=size_request(sizes, strict),
        contract=None if contract is None else read_contract(contract),
        options=VerifyOptions.of(inputs, input_ranges, seed, time_limit, progress, custom_ops),
        cut=read_cut(cut_inputs, outputs, source),
        renames=dict(rename or {}),
        examples=examples,
        opset=opset,
        verify=verify,
        force=force,
        report=report,
        rules=shape_rules,
        monitor=Monitor(hooks, progress),
    )
    with contextlib.ExitStack() as children:
        original, judge = _start(task, children) if source is None else (_load(task), None)
        before = _sketch(task, original.model)
        result, after = _mend(original, judge, source)
        if compilation is not None and (result.ok or force):
            given = {"the contract": contract, "the test inputs": inputs, "the report": report}
            compilation.spare(given, original.model)
            with task.monitor.step(f"verify with {backend}"):
                result.checks += compilation.checks(result.model, original.options)
    rename_result(result, task.renames)
    record_repair(result)
    result.timings = task.monitor.timings()
    _write_report(task, result, [*before, *after])
    if not result.ok and not force:
        raise RepairError(result)
    return result


def _mend(original: Run, judge: Judge | None, source: object) -> tuple[Result, list[Sketch]]:
    """With the source if there is one. If not, other exports may help where the solver refuses."""
    task = original.task
    if source is not None:
        from onnx_mend.sources.loading import as_source
        from onnx_mend.sources.mending import mend_with_source

        result = mend_with_source(original, as_source(source), perform)
        return result, _sketch(task, result.model)
    result, sketch = _best_candidate(Solutions(original), judge)
    if not result.ok and task.has_examples:
        from onnx_mend.several_exports import learn_from_exports

        if (learned := learn_from_exports(original, result, perform)) is not result:
            return learned, _sketch(task, learned.model)
    return result, sketch


def perform(task: Task) -> Result:
    """The best candidate for a task, whether or not it is ok."""
    with contextlib.ExitStack() as children:
        original, judge = _start(task, children)
        return _best_candidate(Solutions(original), judge)[0]


def _start(task: Task, children: contextlib.ExitStack) -> tuple[Run, Judge | None]:
    """The loaded model with the whole request, and a judge unless nothing is to be run."""
    if not (task.verify or task.has_examples):
        return _load(task), None
    from onnx_mend.execution.runner import Runner

    # One set of child processes serves every run. They start while we import and load.
    runner = children.enter_context(Runner(task.options.time_limit, task.options.custom_ops))
    from onnx_mend.judging import Judge

    original = _load(task)
    return original, Judge(original, runner)


def _load(task: Task) -> Run:
    run = Run(task)
    if task.report is not None:
        check_destination(task.report, files_of(run.model))
    if task.contract is not None:
        from onnx_mend.contracts import request_for

        context = run.context
        context.request = request_for(task.contract, run.model, context.request, run.options)
    run.read_examples()
    return run


def _best_candidate(solutions: Solutions, judge: Judge | None) -> tuple[Result, list[Sketch]]:
    """The first candidate that passes, or else the first of all: it had the best evidence."""
    rejections: set[str] = set()
    for candidate in solutions:
        result, sketch = _judged(candidate, judge, is_first=solutions.count == 1)
        if result.ok and candidate is solutions.ungated:
            result, sketch = _judged(solutions.without_examples(), judge, is_first=False)
        if not rejections:
            best, rejections = (result, sketch), {check.name for check in result.failed_checks}
        # To skip the check that rejected the first candidate is not to pass it.
        elif result.ok and rejections <= {check.name for check in result.passed_checks}:
            best, rejections = (result, sketch), set()
        if not rejections or solutions.count >= MAX_ATTEMPTS:
            break
    best[0].attempts = solutions.count
    return best


def _judged(run: Run, judge: Judge | None, is_first: bool) -> tuple[Result, list[Sketch]]:
    sketch = _sketch(run.task, run.model)
    if judge is not None:
        judge.prepare(run, run_ahead=is_first and run.may_go_on)
    _finish(run)
    return _check(run, judge), sketch


def _finish(run: Run) -> None:
    """The stages after repair. Here and in `_check`, a fault that remains ends the work."""
    if run.may_go_on:
        run.apply(run.task.stages.finish)
    run.context.diagnostics += unused_assumptions(run.context.request, run.context.diagnostics)
    run.settle_limits()


def _check(run: Run, judge: Judge | None) -> Result:
    diagnostics = run.context.diagnostics
    if run.may_go_on:
        diagnostics += _opset_findings(run.model, run.task.opset)
        diagnostics += _contract_findings(run)
    if judge is None or not run.may_go_on:
        return run.result()
    result = run.result(judge.checks(run))
    result.diagnostics += uncompared_examples(result.checks)
    if any(check.name == "equals-example" for check in result.failed_checks):
        result.diagnostics += filter(None, [likeliest_culprits(diagnostics)])
        if run.first_miss is not None:
            result.checks = judge.with_miss_located(result.checks, run.first_miss)
    return result


def _contract_findings(run: Run) -> list[Diagnostic]:
    if run.task.contract is None:
        return []
    from onnx_mend.contracts import check_contract

    with run.task.monitor.step("check the contract"):
        return check_contract(run.model, run.task.contract, run.options, is_repaired=True)


def _sketch(task: Task, model: ir.Model) -> list[Sketch]:
    """The model as it is now, if there is a report to show it in."""
    if task.report is None:
        return []
    from onnx_mend.report.sketch import Sketch

    return [Sketch.of(model, task.rules)]


def _write_report(task: Task, result: Result, sketches: Sequence[Sketch]) -> None:
    if task.report is not None:
        from onnx_mend.report.page import render_page

        is_file = isinstance(task.source, str | os.PathLike)
        title = os.path.basename(str(task.source)) if is_file else result.model.graph.name
        write_atomically(task.report, render_page(title or "model", result, *sketches))


def _opset_findings(model: ir.Model, wanted: int | None) -> list[Diagnostic]:
    actual = model.opset_imports.get("", wanted)
    if wanted in (None, actual):
        return []
    return [
        Diagnostic(
            code="opset-differs",
            severity=Severity.WARNING,
            message=f"the result has opset {actual}, not {wanted}",
            hint="a target raises the opset to the one that it needs",
        )
    ]
