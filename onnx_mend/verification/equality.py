"""Compares the result with its original, and with itself under onnxruntime's optimiser."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.editing import all_nodes, is_standard
from onnx_mend.ir_utils.nodes import typed_attribute
from onnx_mend.verification.comparison import Difference, compare_values
from onnx_mend.verification.ledger import Ledger
from onnx_mend.verification.results import CheckResult, Sizes
from onnx_mend.verification.runner import Outputs, RunError
from onnx_mend.verification.study import Study, Trial
from onnx_mend.verification.subject import Subject, describe_node

QUIET_NAME = "equals-without-noise"
_OPTIMISER_SLACK = 10.0
_NORMAL = ("RandomNormal", "RandomNormalLike")
_UNIFORM = ("RandomUniform", "RandomUniformLike")


def compare_with_original(study: Study, trial: Trial, expected: Outputs, ledger: Ledger) -> None:
    """Enters whether each output that chance does not decide equals the original's."""
    unjudged = {
        name: f"{describe_node(node)} is random"
        for name, node in study.original.random_outputs.items()
    }
    for name, value in expected.items():
        if name not in trial.outputs:
            return ledger.fail(f"the output {name} is missing", trial.sizes)
        if name not in unjudged and (
            found := study.result.difference(name, trial.outputs[name], value)
        ):
            if not study.original.is_noise(found, trial.feeds, expected):
                node = study.result.producer_of(name)
                return ledger.fail(f"against the original, {found}", trial.sizes, node)
            unjudged[name] = f"rounding alone changes {name} as much"
    if unjudged:
        ledger.obstacle = next(iter(unjudged.values()))
        ledger.caveat = f"not judged: {', '.join(unjudged)}, as {ledger.obstacle}"
    if expected.keys() - unjudged.keys():
        ledger.supported_at.append(trial.sizes)


def compare_without_noise(study: Study) -> CheckResult:
    """Compares models that have random operators, with each of those held at its mean."""
    trial = next((it for it in study.trials if study.is_trusted(it.sizes)), None)
    if trial is None:
        return CheckResult(
            QUIET_NAME, "skipped", "the result did not run where the original is right"
        )
    models = (study.original.model, study.result.model)
    for node in (node for model in models for node in _nodes(model)):
        if is_standard(node, "Bernoulli", "Multinomial") or (
            is_standard(node, "Dropout") and len(node.inputs) > 2
        ):
            return CheckResult(QUIET_NAME, "skipped", f"{describe_node(node)} cannot be held still")
    runs = []
    for model in models:
        quiet = Subject(model, study.original.runner)
        with _at_their_means(model):
            runs.append((quiet, quiet.run(trial.feeds)))
    (original, expected), (_, actual) = runs
    ledger = Ledger(QUIET_NAME)
    for name, value in expected.items():
        if found := study.result.difference(name, actual.get(name), value):
            if original.is_noise(found, trial.feeds):
                return CheckResult(QUIET_NAME, "skipped", f"rounding alone changes {name} as much")
            ledger.fail(
                f"against the original, {found}", trial.sizes, study.result.producer_of(name)
            )
    ledger.supported_at.append(trial.sizes)
    return ledger.verdict("with random operators held at their means, the outputs are equal", "")


def run_optimised(study: Study, trial: Trial, ledger: Ledger) -> None:
    """The optimiser trusts annotations and patterns that a plain run never reads."""
    outputs = study.result.attempt(trial.feeds, optimise=True)
    if isinstance(outputs, RunError):
        problem = f"with onnxruntime's optimiser on, it fails: {outputs}"
        if outputs.kind == "error" and not _optimiser_breaks_original(study, trial.sizes):
            return ledger.fail(problem, trial.sizes, outputs.node)
        ledger.obstacle = ledger.caveat = f"it runs unoptimised; {problem}"
        return
    if found := _optimiser_changes(study.result, outputs, trial.outputs):
        problem = f"with onnxruntime's optimiser on, {found}"
        chaotic = study.result.is_noise(found, trial.feeds, trial.outputs)
        if not chaotic and not _optimiser_breaks_original(study, trial.sizes):
            return ledger.fail(problem, trial.sizes, study.result.producer_of(found.name))
        ledger.caveat = f"the optimiser changes {found.name}, through no fault of the repair"
    ledger.supported_at.append(trial.sizes)


def _optimiser_changes(result: Subject, optimised: Outputs, plain: Outputs) -> Difference | None:
    for name, value in plain.items():
        found = compare_values(name, optimised[name], value, _OPTIMISER_SLACK)
        # The optimiser swaps quantised operators for others that round differently.
        if found and name not in result.random_outputs and name not in result.coarse_outputs:
            return found
    return None


def _optimiser_breaks_original(study: Study, sizes: Sizes) -> bool:
    if (trusted := study.nearest_trusted(sizes)) is None:
        return False
    known = next((it for it in study.trials if it.sizes == trusted and it.expected), None)
    feeds = known.feeds if known else study.maker.make(trusted)
    plain = known.expected if known else study.original.attempt(feeds)
    if plain is None or isinstance(plain, RunError):
        return False
    optimised = study.original.attempt(feeds, optimise=True)
    return isinstance(optimised, RunError) or bool(
        _optimiser_changes(study.result, optimised, plain)
    )


@contextlib.contextmanager
def _at_their_means(model: ir.Model) -> Iterator[None]:
    """Narrows each distribution to a point for a while. A clone of a large model would be slow."""
    saved = {
        node: dict(node.attributes)
        for node in _nodes(model)
        if is_standard(node, *_NORMAL, *_UNIFORM)
    }
    try:
        for node in saved:
            node.attributes.update({k: ir.AttrFloat32(k, v) for k, v in _narrowed(node).items()})
        yield
    finally:
        for node, attributes in saved.items():
            node.attributes.clear()
            node.attributes.update(attributes)


def _narrowed(node: ir.Node) -> dict[str, float]:
    if node.op_type in _NORMAL:
        return {"scale": 1e-30}  # 0 aborts onnxruntime
    middle = (typed_attribute(node, "low", 0.0) + typed_attribute(node, "high", 1.0)) / 2
    return {"low": middle, "high": middle}


def _nodes(model: ir.Model) -> Iterator[ir.Node]:
    for graph in (model.graph, *(function.graph for function in model.functions.values())):
        yield from all_nodes(graph)
