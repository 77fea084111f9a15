import ast
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend import Grade, Limit, RepairError, Severity, UsageError, repair
from onnx_mend.ir_utils import dims
from onnx_mend.repairing import MAX_ATTEMPTS
from tests.driver.samples import Calls, Swap, healthy, leaky, reporting, saved, unsettled, zeroed
from tests.support import noise, op_types, parse, run


@pytest.mark.parametrize("form", ["path", "proto", "ir"])
def test_repair_takes_any_form_and_leaves_it_alone(form, tmp_path):
    path = Path(saved(zeroed(), tmp_path / "in.onnx"))
    source, content = {
        "path": (path, Path.read_bytes),
        "proto": (onnx.load(path), onnx.ModelProto.SerializeToString),
        "ir": (zeroed(), str),
    }[form]
    untouched = content(source)
    result = repair(source)
    assert content(source) == untouched
    assert result.verified
    assert {found.node for found in result.repairs} == {"Resize_grown"}
    result.save(tmp_path / "out.onnx")
    x, table = noise(1, 2, 5, 7), np.ones((1, 2, 3, 3), np.float32)
    np.testing.assert_allclose(run(onnx.load(tmp_path / "out.onnx"), x=x, table=table)[0], x + 1)


def test_a_refusal_carries_the_result_and_stops_early():
    with pytest.raises(RepairError, match=r"^Resize_y: .*--set") as caught:
        repair(unsettled())
    result = caught.value.result
    assert not result.ok
    assert result.checks == []
    assert "annotate" not in result.pipeline


def test_force_returns_the_faulty_result():
    result = repair(unsettled(), force=True)
    assert not result.ok
    assert result.pipeline.endswith("annotate")


def test_an_override_settles_the_refusal():
    result = repair(unsettled(), overrides={"Resize_y": {2: "2*height", 3: 5}})
    assert run(result.model, x=noise(1, 2, 3, 4))[0].shape == (1, 2, 6, 5)


def test_strict_refuses_what_is_assumed_and_keeps_what_is_forced():
    guess = reporting(
        code="c", severity=Severity.REPAIR, message="m", node="n", grade=Grade.ASSUMED, rule="r"
    )
    assert repair(zeroed(), strict=True, verify=False).ok
    assert repair(healthy(), extra_passes=guess, verify=False).ok
    with pytest.raises(RepairError, match=r"^n: m .*only assumed"):
        repair(healthy(), extra_passes=guess, strict=True, verify=False)


def test_a_wrong_rewrite_fails_verification():
    with pytest.raises(RepairError, match="failed") as caught:
        repair(healthy(), extra_passes=Swap())
    assert caught.value.result.failed_checks
    assert caught.value.result.attempts == 1


def candidates(*operators):
    """A pass that offers each operator in turn in place of Relu."""

    def offer(model, context):
        context.alternatives.has_more = context.alternatives.rejected + 1 < len(operators)
        return Swap("Relu", operators[context.alternatives.rejected]).run(model, context)

    return Calls(offer)


def test_a_failed_check_brings_the_next_candidate():
    result = repair(healthy(), extra_passes=candidates("Sin", "Cos", "Relu", "Exp"))
    assert (op_types(result.model)[-1], result.attempts) == ("Relu", 3)


def test_the_first_failure_is_reported_when_no_candidate_passes():
    result = repair(healthy(), extra_passes=candidates("Sin", *["Cos"] * 9), force=True)
    assert (op_types(result.model)[-1], result.attempts, result.ok) == ("Sin", MAX_ATTEMPTS, False)


def limiting(bound):
    limit = Limit(dims.symbol("n"), "<=", bound)
    return Calls(lambda model, context: context.limits.append(limit))


def test_limits_are_stored_and_earlier_ones_stay(tmp_path):
    repair(healthy(), extra_passes=limiting(9), verify=False).save(tmp_path / "m.onnx")
    again = repair(tmp_path / "m.onnx", extra_passes=[limiting(9), limiting(7)], verify=False)
    assert list(map(str, again.limits)) == ["n <= 9", "n <= 7"]
    assert repair(again.model, verify=False).limits == again.limits


def test_a_stored_limit_follows_its_dim_to_a_new_name():
    limited = repair(healthy(), extra_passes=limiting(9), verify=False).model
    renamed = repair(limited, input_shapes={"x": ["rows", 4]}, verify=False).model
    assert list(map(str, repair(renamed, verify=False).limits)) == ["rows <= 9"]


@pytest.mark.parametrize("function", [repair, onnx_mend.check])
def test_a_misspelt_keyword_is_a_type_error(function):
    with pytest.raises(TypeError, match="unexpected keyword argument 'input_shape'"):
        function(healthy(), input_shape=None)


def test_a_pass_can_be_switched_off():
    model = parse("g (float[n] x) => (float[n] y) { dead = Exp(x) y = Neg(x) }")
    assert repair(model, verify=False).after.nodes == 1
    assert repair(model, verify=False, skip_passes=["cleanup"]).after.nodes == 2
    with pytest.raises(UsageError, match=r"no pass 'anotate'\. Did you mean 'annotate'"):
        repair(model, skip_passes=["anotate"])


def test_users_shape_rules_join_ours_for_one_call():
    rules = onnx_mend.ShapeRules()
    rules.register("Mystery", domain="local")(lambda op: op.inputs[0])
    model = parse("g (float[n,4] x) => (float[?,?] y) { a = local.Mystery(x) y = Transpose(a) }")
    assert repair(model, shape_rules=rules, verify=False).after.outputs == {"y": (4, "n")}
    assert repair(model, verify=False).after.outputs != {"y": (4, "n")}


def test_check_lists_what_repair_would_mend_or_refuse():
    assert onnx_mend.check(healthy()).ok
    mendable, refused = onnx_mend.check(zeroed()).faults, onnx_mend.check(unsettled()).faults
    assert {(found.severity, found.node) for found in mendable} == {("repair", "Resize_grown")}
    assert {(found.severity, found.node) for found in refused} == {("error", "Resize_y")}


def test_verify_tells_equal_models_from_different_ones():
    assert onnx_mend.verify(healthy(), healthy(), seed=3).ok
    verdict = onnx_mend.verify(leaky(0.1), leaky(0.2), seed=3)
    assert (verdict.ok, verdict.seed, verdict.first_divergence) == (False, 3, "a")


@pytest.mark.parametrize(
    "arguments",
    [{"target": "tvm"}, {"backend": "tvm"}, {"backend": "iree", "verify": False}, {"opset": "a,b"}],
)
def test_bad_arguments_are_usage_errors(arguments):
    with pytest.raises(UsageError):
        repair(healthy(), **arguments)


def test_the_lazy_exports_are_the_typed_ones():
    tree = ast.parse(Path(onnx_mend.__file__).read_text())
    typed = {
        alias.asname: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("onnx_mend")
        for alias in node.names
    }
    assert sorted(typed) == onnx_mend.__all__
    for name, module in typed.items():
        assert getattr(onnx_mend, name) is getattr(__import__(module, fromlist=[name]), name)


def test_the_result_is_an_ir_model_and_a_proto():
    result = repair(healthy(), verify=False)
    assert isinstance(result.model, ir.Model)
    onnx.checker.check_model(result.to_proto(), full_check=True)


def test_a_candidate_that_dodges_the_failed_check_is_not_taken():
    result = repair(healthy(), extra_passes=candidates("Sin", "RandomUniformLike"), force=True)
    assert (op_types(result.model)[-1], result.ok) == ("Sin", False)


def test_a_model_that_onnxruntime_cannot_run_is_ok_only_unverified():
    model = parse("g (float[n] x) => (float[n] y) { y = local.Mystery(x) }")
    assert not repair(model, force=True).ok
    result = repair(model, verify=False)
    assert (result.ok, result.verified) == (True, False)


def test_the_opset_is_converted_or_the_difference_is_reported():
    model = parse("g (float[n,4] x) => (float[n,4] y) { y = Softmax(x) }", opset=11)
    assert repair(model, opset=15, verify=False).model.opset_imports[""] == 15
    raised = repair(model, opset=11, target="iree", verify=False)
    assert "opset-differs" in {found.code for found in raised.diagnostics}


def test_a_models_own_contract_holds_for_it_and_not_for_a_static_one():
    contract = onnx_mend.contract_of(healthy())
    fixed = parse("g (float[2,4] x) => (float[2,4] y) { y = Relu(x) }")
    assert onnx_mend.check_contract(healthy(), contract).ok
    assert "contract-static" in {it.code for it in onnx_mend.check(fixed, contract=contract).faults}
    assert repair(fixed, contract=contract).after.inputs == {"x": ("n", 4)}
