"""Takes cases through `--target` and its compiler, and says what became of each."""

import re
from dataclasses import dataclass, field

import onnx_ir as ir

import onnx_mend
from benchmarks.operator_sweep.comparing import difference
from benchmarks.operator_sweep.runs import Miss
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.files import to_proto
from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.targets.traits import operator_of, traits_of, types_of

RIGHT, REFUSED = "right", "refused"
# The cases are healthy, though a Resize to fixed sizes looks like a frozen export.
_REPAIRS = ("hold-batch", "restore-sizes", "runnable")


@dataclass
class Outcome:
    """What became of one case."""

    name: str
    variant: str
    operator: str
    has_onnxruntime: bool
    is_mended: bool
    """Whether the model went through `--target`, or to the compiler as it is."""
    stage: str = RIGHT
    """Where it failed: repair, refused, import, compile, run or values."""
    detail: str = ""
    findings: list = field(default_factory=list)
    """The codes of the errors and warnings that were given before the compile."""
    forms: list = field(default_factory=list)
    """The operator and the traits of each node that the compiler was given."""
    types: list = field(default_factory=list)
    opset: int = 0


def judge(cases, target, modules, is_mended):
    """One outcome for each case."""
    outcomes = [
        Outcome(case.name, case.variant, case.operator, case.has_onnxruntime, is_mended)
        for case in cases
    ]
    models = [_prepare(case, target, outcome) for case, outcome in zip(cases, outcomes)]
    ready = [it for it in zip(cases, models, outcomes) if it[2].stage == RIGHT]
    # Those with a finding are likely to fail, which would cost the others a second compile.
    modules.compile([model for _, model, outcome in ready if not outcome.findings])
    for case, model, outcome in ready:
        try:
            results = modules.run(model, [trial.feeds for trial in case.trials])
            for trial, outputs in zip(case.trials, results):
                found = difference(outputs, trial)
                if found and (trial.rival is None or difference(outputs, trial.rival)):
                    raise Miss("values", found)
        except Miss as miss:
            outcome.stage, outcome.detail = miss.args
    return outcomes


def _prepare(case, target, outcome):
    if not outcome.is_mended:
        _describe(ir.from_proto(case.model), outcome)
        return case.model
    try:
        result = onnx_mend.repair(
            case.model, target=target, skip_passes=_REPAIRS, verify=False, force=True
        )
    except Exception as error:  # a crash of ours is a result too
        outcome.stage, outcome.detail = "repair", f"{type(error).__name__}: {error}"[:200]
        return None
    serious = (Severity.ERROR, Severity.WARNING)
    outcome.findings = sorted({it.code for it in result.diagnostics if it.severity in serious})
    # What an earlier sweep has learnt is tried again, or it could never be unlearnt.
    if refusals := [it for it in result.errors if not re.search(r"\d cases$", it.message)]:
        outcome.stage, outcome.detail = REFUSED, refusals[0].message
    _describe(result.model, outcome)
    return to_proto(result.model)


def _describe(model, outcome):
    analysis = ShapeAnalysis(model).run()
    nodes = list(all_nodes(model.graph))
    forms = {(operator_of(node), *sorted(traits_of(node, analysis))) for node in nodes}
    outcome.forms = sorted(forms)
    outcome.types = sorted({name for node in nodes for name in types_of(node, analysis)})
    outcome.opset = model.opset_imports.get("", 0)
