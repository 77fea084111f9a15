"""`repair`: load, repair, clean, legalise, annotate and verify."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import onnx_ir as ir

from onnx_mend.assumptions import unused_assumptions
from onnx_mend.attempts import Attempts, likeliest_culprits
from onnx_mend.destinations import check_destination, files_of
from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import ModelSource, write_atomically
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.passes import malformed
from onnx_mend.passes.adapters import PipelineLike
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.hooks import Hook
from onnx_mend.passes.malformed.mend_types import MendTypes
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.request import SizeRequest
from onnx_mend.planning import (
    BACKENDS,
    ContractSource,
    Examples,
    FilePath,
    InputRanges,
    Inputs,
    InputShapes,
    InputValues,
    Progress,
    Stages,
    check_choice,
    for_bound_model,
    read_contract,
    size_request,
    with_examples,
)
from onnx_mend.provenance import record_repair
from onnx_mend.results import RepairError, Result, with_severity
from onnx_mend.running import Run
from onnx_mend.verification import CheckResult, VerifyOptions
from onnx_mend.verification.findings import uncompared_examples

if TYPE_CHECKING:
    from onnx_mend.contracts import Contract
    from onnx_mend.execution.runner import Runner
    from onnx_mend.report.sketch import Sketch
    from onnx_mend.verification.repair import Verifier

MAX_ATTEMPTS = 4


def repair(
    model: ModelSource,
    *,
    input_shapes: InputShapes | None = None,
    output_shapes: InputShapes | None = None,
    input_values: InputValues | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    dynamic_batch: bool = False,
    sample: Mapping[str, int] | None = None,
    overrides: Mapping[str, Mapping[int, int | str]] | None = None,
    assume: str | Collection[str] = (),
    explain: str | Collection[str] = (),
    examples: Examples | None = None,
    contract: ContractSource | None = None,
    target: Literal["iree"] | None = None,
    opset: int | None = None,
    ir_version: int | None = None,
    strict: bool = False,
    force: bool = False,
    verify: bool = True,
    backend: Literal["onnxruntime", "iree"] = "onnxruntime",
    inputs: Inputs | None = None,
    input_ranges: InputRanges | None = None,
    seed: int | None = None,
    time_limit: float | None = None,
    report: FilePath | None = None,
    skip_passes: Collection[str] = (),
    extra_passes: PipelineLike = (),
    shape_rules: ShapeRules | None = None,
    hooks: Sequence[Hook] = (),
    progress: Progress | None = None,
) -> Result:
    """Repairs a copy of a model, given as a path, a ModelProto or an ir.Model.

    Raises RepairError if a fault remains or a check fails; with `force`, returns that result.
    docs/python-api.md describes each argument.
    """
    _check_backend(backend, verify)
    if report is not None:
        check_destination(report, {"the contract": contract, "the test inputs": inputs})
    job = _Repair(
        source=model,
        stages=Stages.plan(target, opset, extra_passes, skip_passes, ir_version),
        request=size_request(
            input_shapes,
            input_values,
            dynamic_axes,
            sample,
            overrides,
            assume,
            explain,
            dynamic_batch,
            output_shapes,
            strict,
        ),
        contract=None if contract is None else read_contract(contract),
        options=VerifyOptions.of(inputs, input_ranges, seed, time_limit, progress),
        time_limit=time_limit,
        examples=examples,
        opset=opset,
        verify=verify,
        backend=backend,
        force=force,
        report=report,
        run=Run(hooks, shape_rules, progress),
    )
    result = job.result()
    if not result.ok and not force:
        raise RepairError(result)
    return result


@dataclass(kw_only=True)
class _Repair:
    source: ModelSource
    stages: Stages
    request: SizeRequest
    contract: Contract | None
    options: VerifyOptions
    time_limit: float | None
    examples: Examples | None
    opset: int | None
    verify: bool
    backend: str
    force: bool
    report: FilePath | None
    run: Run
    _sketches: list[Sketch] = field(default_factory=list, init=False)
    """For a report: the last attempt's model before and after the repair stage."""
    _runner: Runner | None = field(default=None, init=False)
    _verifier: Verifier | None = field(default=None, init=False)

    def result(self) -> Result:
        """The best result. One set of child processes serves every run, and starts at once."""
        if not self.verify and self.examples in (None, []):
            return self.best_result()
        from onnx_mend.execution.runner import Runner

        with Runner(self.options.time_limit) as self._runner:
            return self.best_result()

    def best_result(self) -> Result:
        """The first candidate that passes, or else the first of all: it had the best evidence."""
        attempts = self._start()
        result, sketches = self._candidate(attempts), self._sketches
        rejections = {check.name for check in result.failed_checks}
        while rejections and self.run.context.has_alternative and attempts.count < MAX_ATTEMPTS:
            candidate = self._candidate(attempts)
            # To skip the check that rejected the first candidate is not to pass it.
            if candidate.ok and rejections <= {check.name for check in candidate.passed_checks}:
                result, sketches = candidate, self._sketches
                break
        if self.backend == "iree" and (result.ok or self.force):
            result.checks += self._iree_checks(result.model)
        record_repair(result)
        result.attempts, result.timings = attempts.count, self.run.timings()
        self._write_report(result, sketches)
        return result

    def _start(self) -> Attempts:
        run = self.run
        run.start(self.source, self.request, self.stages.repair)
        if self.report is not None:
            check_destination(self.report, files_of(run.model))
        request = self._request(run.model, run.context.request)
        self.options = for_bound_model(self.options, request)
        self.request = with_examples(request, self.examples, run.model, self.options)
        run.context.request = self.request
        self._keep_original(run.model)
        return Attempts(run, self.options, self._repair_stage)

    def _repair_stage(self) -> None:
        before = self._sketch()
        self.run.apply(self.stages.repair)
        self._sketches = [*before, *self._sketch()]
        if self._verifier is not None and not self._verifier.has_mended_original:
            self._keep_mended_original()

    def _candidate(self, attempts: Attempts) -> Result:
        """The next candidate repair. Each step is left out once a fault is known to remain."""
        run = self.run
        attempts.next()
        if self._may_go_on():
            if self._verifier is not None and attempts.count == 1:
                self._verifier.run_ahead(run.model, run.context)
            run.apply(self.stages.finish)
        diagnostics = run.context.diagnostics
        diagnostics += unused_assumptions(run.context.request, diagnostics)
        run.settle_limits()
        if self._may_go_on():
            diagnostics += _opset_findings(run.model, self.opset)
            diagnostics += self._contract_findings(run.model)
        result = run.result(self._checks(run.model, run.context) if self._may_go_on() else [])
        result.diagnostics += uncompared_examples(result.checks)
        if any(check.name == "equals-example" for check in result.failed_checks):
            result.diagnostics += filter(None, [likeliest_culprits(diagnostics)])
            self._explain_miss(result, attempts.first_miss)
        return result

    def _explain_miss(self, result: Result, uncleaned: ir.Model | None) -> None:
        """Cleanup merges nodes, and so would blur where a second export parts from the repair."""
        from onnx_mend.verification.checks.example import matches_examples

        examples = self.request.examples
        if uncleaned is not None and any(it.export is not None for it in examples):
            miss = matches_examples(uncleaned, examples, self.options, explain=True).check
            if miss.status == "failed":
                result.checks = [miss if it.name == miss.name else it for it in result.checks]

    def _may_go_on(self) -> bool:
        return self.force or not with_severity(self.run.context.diagnostics, Severity.ERROR)

    def _request(self, model: ir.Model, request: SizeRequest) -> SizeRequest:
        if self.contract is None:
            return request
        from onnx_mend.contracts import request_for

        return request_for(self.contract, model, request, for_bound_model(self.options, request))

    def _contract_findings(self, model: ir.Model) -> list[Diagnostic]:
        if self.contract is None:
            return []
        from onnx_mend.contracts import check_contract

        with self.run.step("check the contract"):
            return check_contract(model, self.contract, self.options, is_repaired=True)

    def _checks(self, repaired: ir.Model, context: PassContext) -> list[CheckResult]:
        if self._verifier is None:
            if not (examples := self.request.examples):
                return []
            from onnx_mend.verification.checks.example import matches_examples

            served = context.dynamic_form or repaired
            return [matches_examples(served, examples, self.options, explain=True).check]
        with self.run.step("verify"):
            return self._verifier.check(repaired, context)

    def _keep_original(self, model: ir.Model, is_mended: bool = False) -> None:
        """Hands the model to onnxruntime before the passes edit it."""
        if self.verify and self._runner is not None:
            with self.run.step("verify"):
                from onnx_mend.verification.repair import Verifier

                self._verifier = Verifier(model, self.options, self._runner, is_mended)

    def _keep_mended_original(self) -> None:
        """An original that cannot load is mended that far, to judge the later passes."""
        names, last = list(self.stages.repair.names()), MendTypes.name
        repairs = with_severity(self.run.context.diagnostics, Severity.REPAIR)
        if last in names and any(found.code in malformed.UNLOADABLE for found in repairs):
            mending = Pipeline(self.stages.repair.steps[: names.index(last) + 1])
            run = Run((), self.run.context.rules, None)
            run.start(self.source, self.request, mending)
            run.apply(mending)
            self._keep_original(run.model, is_mended=True)

    def _sketch(self) -> list[Sketch]:
        if self.report is None:
            return []
        from onnx_mend.report.sketch import Sketch

        return [Sketch.of(self.run.model, self.run.context.rules)]

    def _write_report(self, result: Result, sketches: Sequence[Sketch]) -> None:
        if self.report is not None:
            from onnx_mend.report.page import render_page

            is_file = isinstance(self.source, str | os.PathLike)
            title = os.path.basename(str(self.source)) if is_file else result.model.graph.name
            page = render_page(title or "model", result, *sketches)
            write_atomically(self.report, page)

    def _iree_checks(self, model: ir.Model) -> list[CheckResult]:
        from onnx_mend.verification.iree import allowing_for_the_compile, verify_with_iree

        with self.run.step("verify with IREE"):
            return verify_with_iree(model, allowing_for_the_compile(self.options, self.time_limit))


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


def _check_backend(backend: str, verify: bool) -> None:
    check_choice("backend", backend, BACKENDS)
    if backend == "iree":
        from onnx_mend.verification.iree_tools import require_iree

        if not verify:
            raise UsageError("--backend iree is a way to verify, so it cannot go with --no-verify")
        require_iree()
