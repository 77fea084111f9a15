"""Takes cases through `--target iree` and IREE, and says what became of each."""

from dataclasses import dataclass, field

import numpy as np
import onnx

import onnx_mend
from benchmarks.iree_sweep.compiling import Miss
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.files import to_proto

RIGHT = "right"


@dataclass
class Outcome:
    """What became of one case."""

    name: str
    variant: str
    operator: str
    has_onnxruntime: bool
    is_mended: bool
    """Whether the model went through `--target iree`, or to IREE as it is."""
    stage: str = RIGHT
    """Where it failed: repair, import, compile, run or values."""
    detail: str = ""
    findings: list = field(default_factory=list)
    """The codes of the errors and warnings that were given before the compile."""
    forms: list = field(default_factory=list)
    """The operator and the traits of each node that IREE was given."""


def judge(cases, modules, is_mended):
    """One outcome for each case."""
    outcomes = [
        Outcome(case.name, case.variant, case.operator, case.has_onnxruntime, is_mended)
        for case in cases
    ]
    models = [_prepare(case, outcome) for case, outcome in zip(cases, outcomes)]
    ready = [it for it in zip(cases, models, outcomes) if it[2].stage == RIGHT]
    # Those with a finding are likely to fail, which would cost the others a second compile.
    modules.compile([model for _, model, outcome in ready if not outcome.findings])
    for case, model, outcome in ready:
        modules.compile([model])
        try:
            for trial in case.trials:
                _compare(modules.run(model, trial.feeds), trial)
        except Miss as miss:
            outcome.stage, outcome.detail = miss.args
    return outcomes


def _prepare(case, outcome):
    if not outcome.is_mended:
        return case.model
    try:
        result = onnx_mend.repair(case.model, target="iree", verify=False, force=True)
    except Exception as error:  # a crash of ours is a result too
        outcome.stage, outcome.detail = "repair", f"{type(error).__name__}: {error}"[:200]
        return None
    serious = (Severity.ERROR, Severity.WARNING)
    outcome.findings = sorted({it.code for it in result.diagnostics if it.severity in serious})
    return onnx.ModelProto.FromString(to_proto(result.model).SerializeToString())


def _compare(outputs, trial):
    for index, (actual, expected) in enumerate(zip(outputs, trial.expected, strict=True)):
        if actual.dtype.kind == "i" and actual.itemsize == expected.itemsize:
            actual = actual.view(expected.dtype)  # IREE's integers have no sign
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            got, wanted = (f"{it.dtype}{list(it.shape)}" for it in (actual, expected))
            raise Miss("values", f"{trial.label}: output {index} is {got}, not {wanted}")
        differs = ~_is_close(actual, expected)
        if trial.label != "recorded" and expected.dtype.kind == "f":
            differs &= np.isfinite(expected)  # an edge may lie outside the operator's domain
        if differs.any():
            first = f"{actual[differs][0]}, not {expected[differs][0]}"
            where = f"{differs.sum()} of {differs.size} in output {index}"
            raise Miss("values", f"{trial.label}: {where}, such as {first}")


def _is_close(actual, expected):
    if expected.dtype.kind != "f":
        return np.asarray(actual == expected)
    slack = 10 if expected.dtype == np.float16 else 1
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    rtol, atol = slack * 1e-3, slack * max(2e-4 * scale, 1e-6)
    return np.asarray(np.isclose(actual, expected, rtol, atol, equal_nan=True))
