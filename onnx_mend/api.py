"""The library's functions other than `repair` and `check`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Unpack

from onnx_mend import contracts
from onnx_mend.compiling import Compilation
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.ir_utils.files.read.loading import load_malformed
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.keywords import (
    BackendName,
    ContractSource,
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
from onnx_mend.passes.adapters import PipelineLike, as_pipeline
from onnx_mend.passes.hooks import Hook
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.pipeline_text import passes_named
from onnx_mend.provenance import record_repair, stored_provenance
from onnx_mend.report.data import stored_data
from onnx_mend.results import Diagnosis, RepairError, Result
from onnx_mend.running import Run, rename_result
from onnx_mend.task import Stages, Task
from onnx_mend.verification import Verdict, VerifyOptions
from onnx_mend.verification.differential import compare_models
from onnx_mend.verification.options import Libraries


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
    source: Callable[..., Any] | None = None,
    backend: BackendName = "onnxruntime",
    reproducer: FilePath | None = None,
    inputs: Inputs | None = None,
    input_ranges: InputRanges | None = None,
    seed: int | None = None,
    time_limit: float | None = None,
    custom_ops: Libraries = (),
    progress: Progress | None = None,
) -> Verdict:
    """Tests two models against each other at many sizes, or one against its source.

    With a compiler as the backend, that runs the last model given and onnxruntime runs the first.
    """
    compilation = Compilation.of(backend, reproducer, time_limit)
    options = VerifyOptions.of(inputs, input_ranges, seed, time_limit, progress, custom_ops)
    if source is not None:
        if second is not None or backend != "onnxruntime":
            raise UsageError("verify compares with a source, a second model or a backend: give one")
        from onnx_mend.sources.comparing import compare_with_source

        model = load_model(first)
        found = compare_with_source(model, source, options.for_model(model))
        sizes = found.sizes if found.status == "failed" else None
        return Verdict(found.status == "passed", [found], options.seed or 0, sizes)
    if compilation is not None:
        reference = load_model(first)
        tested = reference if second is None else load_model(second)
        compilation.spare({"the test inputs": inputs}, reference, tested)
        checks = compilation.checks(tested, options.for_model(reference), reference)
        return Verdict(all(check.status == "passed" for check in checks), checks, options.seed)
    if second is None:
        raise UsageError("verify needs two models, or one model and --source or --backend")
    return compare_models(first, second, options)


def run_passes(
    model: ModelSource,
    passes: PipelineLike,
    *,
    outputs: Names | None = None,
    cut_inputs: Names | None = None,
    rename: Mapping[str, str] | None = None,
    force: bool = False,
    skip_passes: Collection[str] = (),
    shape_rules: ShapeRules | None = None,
    hooks: Sequence[Hook] = (),
    progress: Progress | None = None,
    **sizes: Unpack[SizeKeywords],
) -> Result:
    """Runs chosen passes on a copy of a model, and verifies nothing.

    Raises RepairError if a pass reports a fault that remains; with `force`, returns that result.
    """
    pipeline = as_pipeline(passes)
    pipeline = pipeline.without(passes_named(skip_passes, pipeline))
    task = Task(
        source=model,
        stages=Stages(pipeline, Pipeline()),
        request=size_request(sizes),
        cut=read_cut(cut_inputs, outputs),
        renames=dict(rename or {}),
        rules=shape_rules,
        monitor=Monitor(hooks, progress),
    )
    run = Run(task)
    run.apply(pipeline)
    run.settle_limits()
    result = run.result()
    rename_result(result, task.renames)
    record_repair(result)
    if not result.ok and not force:
        raise RepairError(result)
    return result
