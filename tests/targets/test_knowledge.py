"""What the sweep learns, and how `check --target iree` applies it."""

import dataclasses

import onnx
import pytest

import onnx_mend
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.passes.targets.iree import TARGET
from onnx_mend.passes.targets.measured import Fault
from tests.support import parse
from tests.targets.helpers import findings, needs_iree


def check(call, inputs="float[2, 3] x"):
    return onnx_mend.check(
        parse(f"g ({inputs}) => (float[?, ?] y) {{ y = {call} }}"), target="iree"
    )


@needs_iree
def test_a_miss_is_blamed_on_the_trait_that_the_right_cases_lack():
    from benchmarks.operator_sweep.judging import Outcome
    from benchmarks.operator_sweep.learning import faults_of

    def outcome(stage, *traits):
        return Outcome("case", "static", "Pad", True, True, stage, forms=[["Pad", *traits]])

    outcomes = [
        outcome("right", "float input"),
        outcome("right", "dynamic dims", "float input"),
        outcome("values", "float input", "mode=wrap"),
        outcome("values", "dynamic dims", "float input", "mode=wrap"),
    ]
    assert faults_of(outcomes) == [Fault("Pad", ("mode=wrap",), "values", 2, 0)]


@pytest.mark.parametrize(
    ("stage", "passed", "severity", "code"),
    [
        ("values", 0, Severity.ERROR, "iree-wrong-values"),
        ("values", 3, Severity.ERROR, "iree-wrong-values"),
        ("compile", 0, Severity.ERROR, "iree-rejected"),
        ("compile", 3, Severity.WARNING, "iree-risk"),
    ],
)
def test_a_fault_names_the_nodes_that_have_its_traits(monkeypatch, stage, passed, severity, code):
    known = dataclasses.replace(
        TARGET.measured, faults=[Fault("Elu", ["alpha set"], stage, 2, passed)]
    )
    monkeypatch.setitem(vars(TARGET), "measured", known)
    assert findings(check("Elu<alpha=2.0>(x)"), severity) == [(code, "Elu_y")]
    assert not check("Elu(x)").diagnostics


def test_a_miss_of_the_sweep_is_named():
    result = check("ReduceSum(x, axes)", "float[2, 3] x, int64[1] axes")
    assert findings(result, Severity.ERROR) == [("iree-rejected", "ReduceSum_y")]


@needs_iree
@pytest.mark.parametrize(("operator", "expected"), [("Relu", True), ("Swish", False)])
def test_an_operator_that_iree_passes_over_is_not_lowered(operator, expected):
    from benchmarks.operator_sweep.in_iree import Modules

    header = (
        f'<ir_version: 12, opset_import: ["" : {onnx.defs.get_schema(operator).since_version}]>'
    )
    model = onnx.parser.parse_model(
        f"{header} g (float[3] x) => (float[3] y) {{y = {operator}(x)}}"
    )
    assert Modules.is_lowered(model) == expected
