"""`check --target iree` names what would be mended and what would remain."""

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.ir_utils.diagnostics import Severity
from tests.support import assert_same_results, noise, parse
from tests.targets.helpers import apply, findings


def check(model):
    return onnx_mend.check(model, target="iree")


def test_a_model_that_iree_takes_gets_no_finding():
    assert not check(parse("g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }")).diagnostics


def test_tells_what_is_mended_from_what_remains_and_changes_nothing():
    model = parse("""g (float[a, 4, 4] x, float[b, 4, 4] z) => (float[?, 4, 4] y) {
        s = Add(x, z) g = com.microsoft.Gelu(s) y = com.microsoft.Inverse(g) }""")
    result = apply(model, "check-iree")
    assert findings(result, Severity.REPAIR) == [
        ("iree-fused-operator", "Gelu_g"),
        ("iree-broadcast", "Add_s"),
    ]
    assert findings(result, Severity.ERROR) == [("iree-rejected", "Inverse_y")]
    assert [node.name for node in result.model.graph] == ["Add_s", "Gelu_g", "Inverse_y"]


@pytest.mark.parametrize("call", ["com.microsoft.Inverse(x)", "com.microsoft.Gelu<later=1>(x)"])
def test_a_certain_rejection_stops_the_repair(call):
    text = f"g (float[1, 2, 2, 2] x) => (float[?, ?, ?, ?] y) {{ y = {call} }}"
    model = parse(text)
    assert findings(check(model), Severity.ERROR) == [("iree-rejected", model.graph[0].name)]
    with pytest.raises(onnx_mend.RepairError):
        onnx_mend.repair(model, target="iree", verify=False)


def test_an_unknown_rank_is_named_where_it_is_lost():
    model = parse("""g (float[n] x, int64[k] s) => (float[1] y) {
        r = Reshape(x, s) t = Tanh(r) one = Constant<value_ints=[1]>() y = Reshape(t, one) }""")
    assert findings(check(model), Severity.ERROR) == [("iree-unknown-rank", "Reshape_r")]


def test_a_broadcast_that_is_left_is_a_warning():
    model = parse("g (float[a] x, float[b] z) => (float[?] y) { y = Add(x, z) }")
    result = onnx_mend.repair(
        model, target="iree", skip_passes=["iree-explicit-broadcast"], verify=False
    )
    assert findings(result, Severity.WARNING) == [("iree-broadcast", "Add_y")]


def test_a_malformed_node_is_left_and_named():
    text = 'g (float[n, 4] x) => (float[?, ?] y) { y = Pad<mode="reflect">(x, p) }'
    result = apply(parse(text, p=[1, 1, 1]), "iree")
    assert [node for _, node in findings(result, Severity.WARNING)] == ["Pad_y"]


def with_default():
    text = "g (float[n] x, float[1] gain) => (float[n] y) { y = Mul(x, gain) }"
    return parse(text, gain=np.float32([2]))


def test_an_input_with_a_default_is_refused_until_it_is_settled():
    (error,) = check(with_default()).faults
    assert error.code == "iree-input-default" and "'gain'" in error.message
    result = apply(with_default(), "drop-initializer-inputs,iree")
    assert not result.errors
    assert_same_results(result.model, with_default(), x=noise(3))


def test_weights_that_are_listed_as_inputs_are_kept_and_named():
    text = "g (float[n, 2] x, float[2, 3] w) => (float[n, 3] y) { y = MatMul(x, w) }"
    model = parse(text, w=noise(2, 3))
    result = onnx_mend.repair(model, target="iree", verify=False)
    assert findings(result, Severity.WARNING) == [("iree-input-default", None)]
    assert_same_results(result.model, model, x=noise(4, 2), w=noise(2, 3, seed=1))


def test_dropping_a_default_is_asked_for_and_reported():
    result = apply(with_default(), "iree-drop-input-defaults,iree")
    assert findings(result, Severity.WARNING) == [("iree-input-required", None)]
    assert not ir.to_proto(result.model).graph.initializer
    assert_same_results(result.model, with_default(), x=noise(3), gain=np.float32([5]))


def test_a_node_that_its_lowering_declines_is_refused_with_the_reason():
    model = parse("g (float[6, 6] x) => (float y) { y = Det(x) }")
    (error,) = check(model).faults
    assert (error.code, error.node) == ("iree-wrong-values", "Det_y")
    assert error.message.endswith("only matrices of up to 5 rows are covered")


def test_a_new_node_is_named_after_the_one_that_it_stands_for():
    model = parse("g (float[n] x) => (float[n] y) { y = Softsign(x) }")
    names = [node.name for node in apply(model, "iree").model.graph]
    assert names == [f"Softsign_y/{it}" for it in ("Abs", "Add", "Div")]
