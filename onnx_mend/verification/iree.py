"""Compiles a model once with IREE, and compares it with onnxruntime at several sizes."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.graph.nodes import RANDOM_NORMAL, RANDOM_UNIFORM, is_standard, model_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.iree_tools import IreeError, IreeModule, require_iree
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.quieting import at_their_means, unquietable_node
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import CheckResult, Feeds, Sizes, format_sizes
from onnx_mend.verification.session import Session

IMPORT, COMPILE, EQUAL = "iree-import", "iree-compile", "iree-equals-onnxruntime"

DEFAULT_TIME_LIMIT = 1800.0
"""Seconds. A model of a few thousand nodes with dynamic dims takes minutes to compile."""

_ENOUGH_SIZES = 4


def allowing_for_the_compile(options: VerifyOptions, asked: float | None) -> VerifyOptions:
    """The options with the time limit that the user asked for, or else IREE's default."""
    return dataclasses.replace(options, time_limit=DEFAULT_TIME_LIMIT if asked is None else asked)


def verify_with_iree(
    model: ir.Model, options: VerifyOptions, reference: ir.Model | None = None
) -> list[CheckResult]:
    """One result each for import, compile and comparison. onnxruntime runs `reference`, or `model`.

    Raises UsageError if IREE is not installed, or the options' inputs do not fit the model.
    """
    require_iree()
    results: list[CheckResult] = []
    reference = reference or model
    is_random = any(
        is_standard(node, *RANDOM_NORMAL, *RANDOM_UNIFORM) for node in model_nodes(model)
    )
    quiet = is_random and not any(map(unquietable_node, (model, reference)))
    with (
        Runner(options.time_limit, options.custom_ops) as runner,
        at_their_means(model) if quiet else contextlib.nullcontext(),
    ):
        tested = ModelUnderTest(model, runner, ShapeAnalysis(model).run(), quiet=quiet)
        session = Session(tested, options)
        session.activity = "running IREE"
        if unfed := session.maker.stand_ins:
            session.obstacle = f"no values of the type of {unfed[0]!r} can be given to IREE"
        module = IreeModule(model, runner.scratch.new_folder(), options.time_limit)
        for name, step, doing, detail in (
            (IMPORT, module.import_model, "importing into IREE", "with iree-import-onnx"),
            (COMPILE, module.compile, "compiling with IREE", "for this CPU, with llvm-cpu"),
        ):
            options.announce(doing)
            try:
                step()
            except IreeError as error:
                results.append(CheckResult(name, "failed", str(error), node=error.node))
                rest = (IMPORT, COMPILE, EQUAL)[len(results) :]
                return results + [CheckResult(it, "skipped", f"{name} failed") for it in rest]
            results.append(CheckResult(name, "passed", detail))
        truth = tested if reference is model else ModelUnderTest(reference, runner, quiet=quiet)
        return [*results, _compare(module, truth, session)]


def _plan(session: Session) -> Iterator[Sizes]:
    """Batch 1 first: IREE's faults often show only at 1, or only above it."""
    space, usual = session.space, session.space.new_sizes()
    single = space.near(usual[0], dict.fromkeys(space.row_dims[:1], 1)) if usual else None
    return session.candidates(single, session.given_sizes())


def _compare(module: IreeModule, truth: ModelUnderTest, session: Session) -> CheckResult:
    record = CheckRecord(EQUAL)
    try:
        unjudged = _run_at_sizes(module, truth, session, record)
        if (
            record.supported_at
            and not record.failure
            and session.widen_inputs(record.supported_at[0])
        ):
            record.supported_at.clear()
            unjudged = _run_at_sizes(module, truth, session, record)
    except RunError as error:
        return CheckResult(EQUAL, "failed", f"{error}; allow more with --time-limit")
    if record.supported_at:
        record.leave_out(unjudged | session.variation.unmoved, truth.output_names)
    held = "with random operators held at their means, " if truth.is_quiet else ""
    result = record.verdict(f"{held}the outputs are equal", "no sizes are valid")
    if result.status == "skipped":  # whoever asks for IREE must not take this for a success
        return CheckResult(EQUAL, "failed", f"nothing was compared: {result.detail}")
    return result


def _run_at_sizes(
    module: IreeModule, truth: ModelUnderTest, session: Session, record: CheckRecord
) -> dict[str, str]:
    """Enters each comparison, and returns the outputs that could not be judged."""
    unjudged = dict(truth.random_outputs)
    for seed, sizes in enumerate(_plan(session)):
        try:
            feeds = session.feeds(sizes, seed)
            expected = truth.run(feeds)
        except RunError as error:
            if error.kind == "time":
                raise
            record.obstacle = (
                f"onnxruntime does not run the model at {format_sizes(sizes)}: {error}"
            )
            continue
        session.variation.observe(expected)
        try:
            unjudged = _judge(module.run(feeds), expected, feeds, truth, session.tested)
        except IreeError as error:
            record.fail(str(error), sizes, error.node)
            break
        record.supported_at.append(sizes)
        if len(record.supported_at) == _ENOUGH_SIZES:
            break
    return unjudged


def _judge(
    actual: Feeds, expected: Outputs, feeds: Feeds, truth: ModelUnderTest, compiled: ModelUnderTest
) -> dict[str, str]:
    """The outputs that cannot be compared. Raises IreeError for one that differs."""
    unjudged = dict(truth.random_outputs)
    for name, value in expected.items():
        if name not in actual:
            raise IreeError(f"the output {name} is missing")
        found = (
            None
            if name in unjudged
            else truth.difference(name, actual[name], value, expected.values())
        )
        if found is not None and truth.is_noise(found, feeds):
            unjudged[name] = f"rounding alone changes {name} as much"
        elif found is not None:
            raise IreeError(f"in IREE, {found}", compiled.producer_of(name))
    return unjudged
