"""The library's functions other than `repair`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from onnx_mend import contracts
from onnx_mend.attempts import Attempts, likeliest_culprits
from onnx_mend.execution.workers import shared_workers
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.ir_utils.files.loading import load_malformed
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.stored_limits import stored_limits
from onnx_mend.passes import malformed
from onnx_mend.passes.adapters import PipelineLike, as_pipeline
from onnx_mend.passes.hooks import Hook
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.pipeline_text import parse_pipeline, passes_named
from onnx_mend.passes.registry import TARGETS
from onnx_mend.planning import (
    BACKENDS,
    ContractSource,
    Examples,
    InputRanges,
    Inputs,
    InputShapes,
    InputValues,
    Progress,
    check_choice,
    for_bound_model,
    read_contract,
    size_request,
    with_examples,
)
from onnx_mend.provenance import record_repair, stored_provenance
from onnx_mend.report.data import stored_data
from onnx_mend.results import Diagnosis, RepairError, Result, Verdict
from onnx_mend.running import Run
from onnx_mend.trial import trial_run
from onnx_mend.verification import VerifyOptions


def check(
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
    verify: bool = True,
    inputs: Inputs | None = None,
    input_ranges: InputRanges | None = None,
    seed: int | None = None,
    time_limit: float | None = None,
    shape_rules: ShapeRules | None = None,
    progress: Progress | None = None,
) -> Diagnosis:
    """Finds what `repair` would mend or refuse, and what breaks a contract or a target."""
    check_choice("target", target, TARGETS)
    agreed = None if contract is None else read_contract(contract)
    pipeline = parse_pipeline(f"repair,check-{target}" if target else "repair")
    run = Run((), shape_rules, progress)
    run.start(
        model,
        size_request(
            input_shapes,
            input_values,
            dynamic_axes,
            sample,
            overrides,
            assume,
            explain,
            dynamic_batch,
            output_shapes,
        ),
        pipeline,
    )
    options = VerifyOptions.of(inputs, input_ranges, seed, time_limit, progress)
    options = for_bound_model(options, run.context.request)
    with shared_workers():  # the search among examples runs many candidates
        run.context.request = with_examples(run.context.request, examples, run.model, options)
        with trial_run(run, options, verify) as with_runs:
            return with_runs(_diagnose(run, pipeline, agreed, options))


def _diagnose(
    run: Run, pipeline: Pipeline, agreed: contracts.Contract | None, options: VerifyOptions
) -> Diagnosis:
    if agreed is not None:
        run.apply(as_pipeline([kind() for kind in malformed.FORMS]))
    if agreed is not None and not run.context.is_halted:
        with run.step("check the contract"):
            run.context.diagnostics += contracts.check_contract(run.model, agreed, options)
    breaches = list(run.context.diagnostics)
    attempts = Attempts(run, options, lambda: run.apply(pipeline))
    attempts.next()
    run.context.diagnostics[:0] = breaches
    if run.context.request.examples and run.result().ok:
        from onnx_mend.verification.checks.example import example_findings

        repaired = attempts.first_miss or run.context.dynamic_form or run.model
        missed = example_findings(repaired, run.context.request.examples, options)
        if not Diagnosis(missed).ok:
            missed += filter(None, [likeliest_culprits(run.context.diagnostics)])
        run.context.diagnostics += missed
    record = stored_provenance(run.model)
    return Diagnosis([*run.result().diagnostics, *(record.findings() if record else ())])


def inspect(model: ModelSource) -> dict[str, Any]:
    """The inputs, the outputs and what a repair stored, as `onnx-mend inspect --json` has them."""
    loaded = load_malformed(model)
    return contracts.describe(loaded) | stored_data(
        stored_limits(loaded), stored_provenance(loaded)
    )


def contract_of(model: ModelSource) -> dict[str, Any]:
    """The contract that the model meets, as JSON data."""
    return contracts.contract_of(load_model(model))


def manifest_of(model: ModelSource) -> dict[str, Any]:
    """The model's bundle manifest, as JSON data."""
    return contracts.manifest_of(load_model(model))


def check_contract(model: ModelSource, contract: ContractSource) -> Diagnosis:
    """Finds the breaches of a contract alone, where `check` finds every fault."""
    return Diagnosis(contracts.check_contract(load_model(model), read_contract(contract)))


def verify(
    first: ModelSource,
    second: ModelSource | None = None,
    *,
    backend: Literal["onnxruntime", "iree"] = "onnxruntime",
    inputs: Inputs | None = None,
    input_ranges: InputRanges | None = None,
    seed: int | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Verdict:
    """Tests two models against each other at many sizes.

    With the IREE backend, IREE runs the last model given and onnxruntime runs the first.
    """
    check_choice("backend", backend, BACKENDS)
    options = VerifyOptions.of(inputs, input_ranges, seed, time_limit, progress)
    if backend == "iree":
        from onnx_mend.verification.iree import allowing_for_the_compile, verify_with_iree

        reference = load_model(first)
        tested = reference if second is None else load_model(second)
        checks = verify_with_iree(tested, allowing_for_the_compile(options, time_limit), reference)
        return Verdict(all(check.status == "passed" for check in checks), checks, options.seed)
    if second is None:
        raise UsageError("verify needs two models, or one model and --backend iree")
    from onnx_mend.verification.differential import compare_models

    return compare_models(first, second, options)


def run_passes(
    model: ModelSource,
    passes: PipelineLike,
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
    force: bool = False,
    skip_passes: Collection[str] = (),
    shape_rules: ShapeRules | None = None,
    hooks: Sequence[Hook] = (),
    progress: Progress | None = None,
) -> Result:
    """Runs chosen passes on a copy of a model, and verifies nothing.

    Raises RepairError if a pass reports a fault that remains; with `force`, returns that result.
    """
    pipeline = as_pipeline(passes)
    pipeline = pipeline.without(passes_named(skip_passes, pipeline))
    run = Run(hooks, shape_rules, progress)
    run.start(
        model,
        size_request(
            input_shapes,
            input_values,
            dynamic_axes,
            sample,
            overrides,
            assume,
            explain,
            dynamic_batch,
            output_shapes,
        ),
        pipeline,
    )
    run.apply(pipeline)
    run.settle_limits()
    result = run.result()
    record_repair(result)
    if not result.ok and not force:
        raise RepairError(result)
    return result
