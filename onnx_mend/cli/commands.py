"""Each command calls the library, prints the result, and returns why it failed, or None."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import onnx_mend
from onnx_mend.cli import flags, outcome
from onnx_mend.cli.console import Console
from onnx_mend.cli.failures import Failed
from onnx_mend.destinations import check_destination, files_of
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import write_atomically
from onnx_mend.ir_utils.files.read.loading import load_malformed
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.passes.hooks import Hook, PrintIR, VerifyEach
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.pipeline_text import parse_pipeline, passes_named
from onnx_mend.provenance import stored_provenance
from onnx_mend.report import data, summary
from onnx_mend.report.catalogue import catalogue_data, catalogue_lines
from onnx_mend.report.rule_list import rule_data, rule_lines
from onnx_mend.results import RepairError, Result
from onnx_mend.task import Stages


def repair(arguments: Namespace, console: Console) -> Failed | None:
    """`onnx-mend repair`."""
    given = {"the contract": arguments.contract, "the test inputs": arguments.inputs}
    given |= {f"the example {path}": path for path in arguments.example}
    given["the source"] = arguments.source and flags.parse_source(arguments.source)[0]
    if arguments.report is not None:
        check_destination(arguments.report, given)
    check_destination(arguments.output, {**given, "the report": arguments.report})
    if arguments.reproducer is not None:
        for path in (arguments.reproducer, f"{arguments.reproducer}.npz"):
            check_destination(path, {**given, "the output": arguments.output})
    stages = Stages.plan(arguments.target, arguments.opset, (), (), arguments.ir_version)
    try:
        result = onnx_mend.repair(
            arguments.model,
            **_cut(arguments),
            rename=flags.parse_renames(arguments.rename),
            **_sizes(arguments),
            **_testing(arguments),
            examples=arguments.example,
            source=_source(arguments),
            contract=arguments.contract,
            target=arguments.target,
            opset=arguments.opset,
            ir_version=arguments.ir_version,
            strict=arguments.strict,
            force=arguments.force,
            verify=not arguments.no_verify,
            backend=arguments.backend,
            reproducer=arguments.reproducer,
            report=arguments.report,
            skip_passes=arguments.skip_pass,
            hooks=_hooks(arguments, console, stages.repair + stages.finish),
            progress=console.progress,
        )
    except RepairError as error:
        result = error.result
    return _deliver(result, arguments, console)


def opt(arguments: Namespace, console: Console) -> Failed | None:
    """`onnx-mend opt`."""
    if arguments.list:
        catalogue = catalogue_data()
        console.show(catalogue_lines(catalogue), catalogue)
        return None
    if None in (arguments.model, arguments.output, arguments.passes):
        raise UsageError("opt needs MODEL -o OUT --passes PIPELINE, or else --list")
    check_destination(arguments.output, {})
    pipeline = parse_pipeline(arguments.passes)
    sizes = _sizes(arguments)
    is_for_repair = any(given for name, given in sizes.items() if name != "input_values")
    if is_for_repair and set(parse_pipeline("repair").names()).isdisjoint(pipeline.names()):
        raise UsageError(
            "no pass here reads --input-shape, --dynamic-batch, --decoder, --sample or --set; "
            "add `repair`"
        )
    result = onnx_mend.run_passes(
        arguments.model,
        pipeline,
        **_cut(arguments),
        rename=flags.parse_renames(arguments.rename),
        **sizes,
        force=True,
        skip_passes=arguments.skip_pass,
        hooks=_hooks(arguments, console, pipeline),
        progress=console.progress,
    )
    return _deliver(result, arguments, console)


def check(arguments: Namespace, console: Console) -> Failed | None:
    """`onnx-mend check`."""
    keywords = dict(
        **_cut(arguments),
        **_sizes(arguments),
        **_testing(arguments),
        examples=arguments.example,
        contract=arguments.contract,
        target=arguments.target,
        verify=not arguments.no_verify,
    )
    if arguments.model is None:
        if arguments.source is not None:
            raise UsageError("--source is the source of one model, so give one model")
        from onnx_mend.cli.many import check_many

        return check_many(arguments, keywords, console)
    diagnosis = onnx_mend.check(
        arguments.model, **keywords, source=_source(arguments), progress=console.progress
    )
    lines = outcome.diagnosis_lines(diagnosis, arguments.verbose, console.width)
    console.show(lines, data.diagnosis_data(diagnosis))
    return None if diagnosis.ok else outcome.failure(arguments.model, diagnosis.faults)


def inspect(arguments: Namespace, console: Console) -> Failed | None:
    """`onnx-mend inspect`."""
    from onnx_mend.contracts import contract_of, describe, manifest_of

    model = load_malformed(arguments.model)
    files: dict[str, bytes] = {}
    spared = files_of(model)
    for path, make in (
        (arguments.write_contract, contract_of),
        (arguments.write_manifest, manifest_of),
    ):
        if path is not None:
            check_destination(path, spared)
            spared["the contract"] = path
            files[path] = (json.dumps(make(model), indent=2) + "\n").encode()
    for path, content in files.items():
        write_atomically(path, content)
    description = describe(model)
    limits, record = stored_limits(model), stored_provenance(model)
    lines = [
        *summary.description_lines(description),
        *summary.limit_lines(limits),
        *summary.provenance_lines(record),
        *([f"Wrote {path}"] for path in files),
    ]
    console.show(lines, {**description, **data.stored_data(limits, record)})
    return None


def verify(arguments: Namespace, console: Console) -> Failed | None:
    """`onnx-mend verify`."""
    verdict = onnx_mend.verify(
        arguments.model,
        arguments.other,
        source=_source(arguments),
        **_testing(arguments),
        backend=arguments.backend,
        reproducer=arguments.reproducer,
        progress=console.progress,
    )
    console.show(summary.verdict_lines(verdict), data.verdict_data(verdict))
    if failed := [check for check in verdict.checks if check.status == "failed"]:
        return outcome.failure(arguments.other or arguments.model, (), failed)
    reasons = "; ".join(dict.fromkeys(it.detail for it in verdict.checks if it.status != "passed"))
    return (
        None if verdict.ok else Failed(f"{arguments.model}: nothing could be compared: {reasons}")
    )


def rules(arguments: Namespace, console: Console) -> Failed | None:
    """`onnx-mend rules`."""
    console.show(rule_lines(), rule_data())
    return None


COMMANDS: dict[str, Callable[[Namespace, Console], Failed | None]] = {
    command.__name__: command for command in (repair, opt, check, inspect, verify, rules)
}


def _cut(arguments: Namespace) -> dict[str, Any]:
    return {"outputs": arguments.outputs, "cut_inputs": arguments.cut_inputs}


def _sizes(arguments: Namespace) -> dict[str, Any]:
    return {
        "input_shapes": flags.parse_shapes(arguments.input_shape),
        "output_shapes": flags.parse_shapes(arguments.output_shape, "--output-shape"),
        "input_values": flags.parse_input_values(arguments.input_value),
        "dynamic_batch": arguments.dynamic_batch,
        "decoder": arguments.decoder,
        "sample": flags.parse_sample(arguments.sample),
        "overrides": flags.parse_overrides(arguments.set),
        "assume": arguments.assume,
        "explain": arguments.explain,
    }


def _source(arguments: Namespace) -> Any:
    if arguments.source is None:
        return None
    from onnx_mend.sources.loading import load_source

    return load_source(*flags.parse_source(arguments.source))


def _testing(arguments: Namespace) -> dict[str, Any]:
    return {
        "inputs": arguments.inputs,
        "input_ranges": flags.parse_input_ranges(arguments.input_range),
        "seed": arguments.seed,
        "time_limit": arguments.time_limit,
        "custom_ops": arguments.custom_ops,
    }


def _hooks(arguments: Namespace, console: Console, pipeline: Pipeline) -> list[Hook]:
    # Hooks nest, so a model that fails --verify-each has been printed by then.
    hooks: list[Hook] = [VerifyEach()] if arguments.verify_each else []
    if names := arguments.print_ir_after:
        hooks.append(
            PrintIR(None if "all" in names else passes_named(names, pipeline), console.dump)
        )
    return hooks


def _deliver(result: Result, arguments: Namespace, console: Console) -> Failed | None:
    """Writes the model if it may be written, and says what happened."""
    written = arguments.output if result.ok or arguments.force else None
    if written is not None:
        console.progress(f"write {written}")
        result.save(written)
    lines = outcome.result_lines(result, arguments, written, console.width)
    console.show(lines, {**data.result_data(result), "output": written})
    if result.ok:
        return None
    return outcome.failure(arguments.model, result.errors, result.failed_checks)
