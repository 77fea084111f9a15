"""Compares a model with true outputs that the user gave."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.passes.request import Example
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.comparison import Difference, distance
from onnx_mend.verification.divergence import differing_constant, first_divergence
from onnx_mend.verification.findings import EXAMPLE_CHECK, uncompared_examples
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.records import CheckRecord, not_judged
from onnx_mend.verification.results import CheckResult, Proof, Sizes
from onnx_mend.verification.variation import blank_reason

NAME = EXAMPLE_CHECK


@dataclass(frozen=True)
class Match:
    """How a model fares on the examples. It is true if the model was seen to give their outputs."""

    check: CheckResult
    distance: float
    """The largest error in units of the tolerance; infinite for another shape, or no run."""

    def __bool__(self) -> bool:
        return self.check.status == "passed"


def matches_examples(
    model: ir.Model,
    examples: Sequence[Example],
    options: VerifyOptions | None = None,
    *,
    explain: bool = False,
) -> Match:
    """Runs the model once on each example, and stops at the first that it misses.

    With `explain`, a miss of a second export also names the first value that diverges.
    """
    options = options or VerifyOptions()
    with Runner(options.time_limit, options.custom_ops) as runner:
        return compare_examples(ModelUnderTest(model, runner), examples, explain)


def example_findings(
    model: ir.Model, examples: Sequence[Example], options: VerifyOptions
) -> list[Diagnostic]:
    """For `check`: an error unless the model is seen to give the examples' outputs."""
    check = matches_examples(model, examples, options, explain=True).check
    if check.status != "failed":
        return uncompared_examples([check])
    return [
        Diagnostic(
            code="example-mismatch", severity=Severity.ERROR, message=check.detail, node=check.node
        )
    ]


def check_examples(session: RepairSession, examples: Sequence[Example]) -> CheckResult:
    """The check of a repair. It proves the restored dims only if each is off the sample."""
    result = session.result
    model = (
        ModelUnderTest(result.model, result.runner, result.analysis) if result.is_quiet else result
    )
    check = compare_examples(model, examples, explain=True).check
    sizes, sample = [_sizes_of(it, result.model) for it in examples], session.space.sample
    # The row check vouches for the batch.
    wanted = session.baked - set(session.space.row_dims[:1]) or session.baked
    is_new = all(any(it.get(name) != sample.get(name) for it in sizes) for name in wanted)
    proof = Proof.TRUE_OUTPUTS if is_new and session.space.names else Proof.SAMPLE
    return dataclasses.replace(check, proof=proof) if check.status == "passed" else check


def compare_examples(model: ModelUnderTest, examples: Sequence[Example], explain: bool) -> Match:
    """Like `matches_examples`, for a model that is ready to run."""
    record, worst = CheckRecord(NAME), 0.0
    for example in examples:
        try:
            worst = max(worst, _compare(model, example, record, explain))
        except RunError as error:  # one example that could not be run leaves the rest unproved
            return Match(CheckResult(NAME, "skipped", str(error)), math.inf)
        if record.failure is not None:
            break
    if len(record.supported_at) < len(examples):  # as does one of which nothing was judged
        record.supported_at.clear()
    return Match(record.verdict("the outputs equal the true ones", "there is no example"), worst)


def _compare(model: ModelUnderTest, example: Example, record: CheckRecord, explain: bool) -> float:
    sizes, feeds = _sizes_of(example, model.model), dict(example.inputs)
    if isinstance(outputs := model.attempt(feeds), RunError):
        if outputs.kind != "error":
            raise outputs
        record.fail(f"it does not run on {example.name}: {outputs}", sizes, outputs.node)
        return math.inf
    unjudged = dict(model.random_outputs)
    worst = 0.0
    for name, expected in example.outputs.items():
        if name in unjudged:
            continue
        if np.shape(outputs[name]) == (1, *np.shape(expected)) and _has_batch_first(model, name):
            expected = np.expand_dims(expected, 0)  # an export of one row, which has no such axis
        found = model.difference(name, outputs[name], expected, example.outputs.values())
        if found and found.in_values and model.is_within_steps(name, outputs[name], expected):
            found = None
        off = distance(outputs[name], expected, model.slack(name))
        worst = max(worst, off if found else min(off, 1))  # tied entries may have swapped
        if found is None:
            if (reason := blank_reason(expected)) is not None:
                unjudged[name] = f"{name} is {reason} in {example.name}"
            continue
        if found.in_values and model.is_noise(found, feeds, outputs):
            unjudged[name] = f"rounding alone changes {name} as much"
        else:
            detail, node = _describe(model, example, found, sizes, explain)
            record.fail(detail, sizes, node)
    if left_out := [name for name in example.outputs if name in unjudged]:
        record.obstacle = unjudged[left_out[0]]
        record.caveat = not_judged({name: unjudged[name] for name in left_out})
    if len(left_out) < len(example.outputs):
        record.supported_at.append(sizes)
    return worst


def _has_batch_first(model: ModelUnderTest, output: str) -> bool:
    graph = model.model.graph
    first = next((it.shape[0] for it in graph.outputs if it.name == output and it.shape), 1)
    return not isinstance(first, int) and any(first in (it.shape or ()) for it in graph.inputs)


def _describe(
    model: ModelUnderTest, example: Example, found: Difference, sizes: Sizes, explain: bool
) -> tuple[str, str | None]:
    detail = f"against {example.name}, {found}"
    if example.export is None or not explain:
        return detail, model.producer_of(found.name)
    export = ModelUnderTest(example.export, model.runner)
    first, node = first_divergence(export, model, found, dict(example.inputs), sizes)
    detail += "" if first is found else f"; it begins where {first}"
    if (constant := differing_constant(export, model, node)) is not None:
        detail += f"; {node} reads {constant}"
    return detail, node


def _sizes_of(example: Example, model: ir.Model) -> Sizes:
    return {
        dim.value: size
        for value in model.graph.inputs
        if value.name in example.inputs
        for dim, size in zip(value.shape or (), example.inputs[value.name or ""].shape)
        if isinstance(dim, ir.SymbolicDim) and dim.value
    }
