"""Compares a model with true outputs that the user gave."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.passes.request import Example
from onnx_mend.verification.comparison import LOW_PRECISION_SLACK, Difference, distance
from onnx_mend.verification.divergence import first_divergence
from onnx_mend.verification.ledger import Ledger
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import CheckResult, Sizes
from onnx_mend.verification.runner import RunError, Runner
from onnx_mend.verification.subject import Subject, describe_node

NAME = "equals-example"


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
    with Runner((options or VerifyOptions()).time_limit) as runner:
        return compare_with_examples(Subject(model, runner), examples, explain)


def example_findings(
    model: ir.Model, examples: Sequence[Example], options: VerifyOptions
) -> list[Diagnostic]:
    """For `check`: an error if the model misses an example, a warning if that is not known."""
    check = matches_examples(model, examples, options, explain=True).check
    if check.status == "passed":
        return []
    if check.status == "skipped":
        message = f"the examples could not be compared: {check.detail}"
        return [Diagnostic(code="example-unconfirmed", severity=Severity.WARNING, message=message)]
    return [
        Diagnostic(
            code="example-mismatch", severity=Severity.ERROR, message=check.detail, node=check.node
        )
    ]


def compare_with_examples(subject: Subject, examples: Sequence[Example], explain: bool) -> Match:
    """`matches_examples`, for a model that is loaded already."""
    record, worst = Ledger(NAME), 0.0
    for example in examples:
        worst = max(worst, _compare(subject, example, record, explain))
        if record.failure is not None:
            break
    return Match(record.verdict("the outputs equal the true ones", "there is no example"), worst)


def _compare(subject: Subject, example: Example, record: Ledger, explain: bool) -> float:
    sizes, feeds = _sizes_of(example, subject.model), dict(example.inputs)
    try:
        outputs = subject.run(feeds)
    except RunError as error:
        if error.kind == "error":
            record.fail(f"it does not run on {example.name}: {error}", sizes, error.node)
        record.obstacle = str(error)
        return math.inf
    unjudged = {
        name: f"{describe_node(it)} is random" for name, it in subject.random_outputs.items()
    }
    worst = 0.0
    for name, expected in example.outputs.items():
        if name in unjudged:
            continue
        slack = LOW_PRECISION_SLACK if name in subject.coarse_outputs else 1
        worst = max(worst, distance(outputs[name], expected, slack))
        if (found := subject.difference(name, outputs[name], expected)) is None:
            continue
        if found.in_values and subject.is_noise(found, feeds, outputs):
            unjudged[name] = f"rounding alone changes {name} as much"
        else:
            detail, node = _describe(subject, example, found, sizes, explain)
            record.fail(detail, sizes, node)
    if left_out := [name for name in example.outputs if name in unjudged]:
        record.obstacle = unjudged[left_out[0]]
        record.caveat = f"not judged: {', '.join(left_out)}, as {record.obstacle}"
    if len(left_out) < len(example.outputs):
        record.supported_at.append(sizes)
    return worst


def _describe(
    subject: Subject, example: Example, found: Difference, sizes: Sizes, explain: bool
) -> tuple[str, str | None]:
    detail = f"against {example.name}, {found}"
    if example.export is None or not explain:
        return detail, subject.producer_of(found.name)
    export = Subject(example.export, subject.runner)
    first, node = first_divergence(export, subject, found, dict(example.inputs), sizes)
    return (detail if first is found else f"{detail}; it begins where {first}"), node


def _sizes_of(example: Example, model: ir.Model) -> Sizes:
    return {
        dim.value: size
        for value in model.graph.inputs
        if value.name in example.inputs
        for dim, size in zip(value.shape or (), example.inputs[value.name or ""].shape)
        if isinstance(dim, ir.SymbolicDim) and dim.value
    }
