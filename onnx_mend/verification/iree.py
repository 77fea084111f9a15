"""Compiles a model once with IREE, and compares it with onnxruntime at several sizes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.stored_limits import stored_limits
from onnx_mend.verification.feeds import FeedMaker
from onnx_mend.verification.iree_tools import IreeError, IreeModule, require_iree
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import CheckResult, Feeds, Sizes, format_sizes
from onnx_mend.verification.runner import Outputs, RunError, Runner
from onnx_mend.verification.sizes import SizeSpace
from onnx_mend.verification.subject import Subject

IMPORT, COMPILE, EQUAL = "iree-import", "iree-compile", "iree-equals-onnxruntime"

_ENOUGH_SIZES = 4


def verify_with_iree(
    model: ir.Model, options: VerifyOptions, reference: ir.Model | None = None
) -> list[CheckResult]:
    """One result each for import, compile and comparison. onnxruntime runs `reference`, or `model`.

    Raises UsageError if IREE is not installed, or the options' inputs do not fit the model.
    """
    require_iree()
    progress = options.progress or (lambda _: None)
    analysis = ShapeAnalysis(model).run()
    maker = FeedMaker(analysis, options)
    results: list[CheckResult] = []
    with Runner(options.time_limit) as runner:
        module = IreeModule(model, runner.new_folder(), options.time_limit)
        for name, step, doing, detail in (
            (IMPORT, module.import_model, "importing into IREE", "with iree-import-onnx"),
            (COMPILE, module.compile, "compiling with IREE", "for this CPU, with llvm-cpu"),
        ):
            progress(doing)
            try:
                step()
            except IreeError as error:
                results.append(CheckResult(name, "failed", str(error), node=error.node))
                rest = (IMPORT, COMPILE, EQUAL)[len(results) :]
                return results + [CheckResult(it, "skipped", f"{name} failed") for it in rest]
            results.append(CheckResult(name, "passed", detail))
        truth = Subject(reference or model, runner)
        return [*results, _compare(module, truth, analysis, maker, progress)]


def _plan(analysis: ShapeAnalysis, maker: FeedMaker) -> Iterator[Sizes]:
    """Batch 1 first: IREE's faults often show only at 1, or only above it."""
    space = SizeSpace(analysis, stored_limits(analysis.model))
    usual = space.new_sizes()
    single = space.near(usual[0], dict.fromkeys(space.row_dims[:1], 1)) if usual else None
    own = space.near(maker.given_sizes) if maker.given_sizes else None
    seen: list[Sizes] = []
    for sizes in itertools.chain([single, own], usual, space.spare_sizes()):
        if sizes is not None and sizes not in seen:
            seen.append(sizes)
            yield sizes


def _compare(
    module: IreeModule,
    truth: Subject,
    analysis: ShapeAnalysis,
    maker: FeedMaker,
    progress: Callable[[str], None],
) -> CheckResult:
    if maker.obstacle is not None:
        return CheckResult(EQUAL, "skipped", maker.obstacle)
    passed: list[Sizes] = []
    reason = "no sizes are valid"
    for sizes in _plan(analysis, maker):
        progress(f"running IREE at {format_sizes(sizes)}")
        feeds = maker.make(sizes)
        try:
            expected = truth.run(feeds)
        except RunError as error:
            if error.kind == "time":
                return CheckResult(EQUAL, "failed", f"{error}; allow more with --time-limit", sizes)
            reason = f"onnxruntime does not run the model at {format_sizes(sizes)}: {error}"
            continue
        try:
            unjudged = _judge(module.run(feeds), expected, feeds, truth, analysis.model)
        except IreeError as error:
            return CheckResult(EQUAL, "failed", str(error), sizes, error.node)
        if len(unjudged) == len(expected):
            return CheckResult(
                EQUAL, "skipped", "it runs, but chance or rounding decides its outputs"
            )
        passed.append(sizes)
        if len(passed) == _ENOUGH_SIZES:
            break
    if not passed:
        return CheckResult(EQUAL, "skipped", reason)
    left_out = f" (not {', '.join(unjudged)}: chance or rounding decides)" if unjudged else ""
    detail = f"at {'; '.join(map(format_sizes, passed))}{left_out}"
    return CheckResult(EQUAL, "passed", detail, passed[-1])


def _judge(
    actual: Feeds, expected: Outputs, feeds: Feeds, truth: Subject, model: ir.Model
) -> list[str]:
    """The outputs that cannot be compared. Raises IreeError for one that differs."""
    unjudged = list(truth.random_outputs)
    producers = {value.name: value.producer() for value in model.graph.outputs}
    for name, value in expected.items():
        if name not in actual:
            raise IreeError(f"the output {name} is missing")
        found = None if name in unjudged else truth.difference(name, actual[name], value)
        if found is not None and truth.is_noise(found, feeds):
            unjudged.append(name)
        elif found is not None:
            node = producers[name]
            raise IreeError(f"in IREE, {found}", node.name if node else None)
    return unjudged
