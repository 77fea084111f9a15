"""How a node reaches a row, what is declined, and the operators that ONNX removed."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.runnable.support import EVERYWHERE, model_of, outputs_after_repair, warnings_of
from tests.support import assert_close, noise, run

CODE = "foreign-operator"
X = noise(2, 3, 5, 6)


def on_x(body, result="float[n,3,h,w] y", opset=11, domain=None, **constants):
    return model_of(f"g (float[n,3,h,w] x) => ({result}) {{ {body} }}", opset, domain, **constants)


@EVERYWHERE
@pytest.mark.parametrize(
    ("call", "domain"),
    [
        ('ATen<operator="triu", diagonal=1>(x)', None),
        ('org.pytorch.aten.ATen<operator="triu", overload_name="">(x, one)', "org.pytorch.aten"),
        ("org.pytorch.aten.triu(x, one)", "org.pytorch.aten"),
    ],
)
def test_each_spelling_raises_the_opset_and_keeps_the_other_meanings(call, domain, place):
    model = on_x(f"upper = {call}  y = Softmax<axis=1>(upper)", domain=domain, one=1)
    (y,) = outputs_after_repair(model, {"x": X}, CODE, place)
    powers = np.exp(np.triu(X, 1))
    assert_close(y, powers / powers.sum((1, 2, 3), keepdims=True))


def test_a_loop_state_may_pass_through_a_foreign_node():
    body = """y = Loop(trips, "", x) <body = step (int64 i, bool go, float[n,3,h,w] old)
        => (bool again, float[n,3,h,w] new) {
            again = Identity(go)  new = ATen<operator="cumsum", dim=-1>(old) }>"""
    (y,) = outputs_after_repair(on_x(body, trips=2), {"x": X}, CODE, verify=True)
    assert_close(y, X.cumsum(-1).cumsum(-1))


def test_the_old_layer_norm_is_verified_and_its_import_is_gone():
    call = 'y = aten.ATen<operator="layer_norm", normalized_shape=[6], eps=0.1, cudnn_enable=1>'
    text = f"g (float[n,6] x) => (float[n,6] y) {{ {call}(x, gain, shift) }}"
    gain, shift, x = noise(6), noise(6, seed=1), X[0, 0]
    for opset in (9, 17):
        result = onnx_mend.repair(model_of(text, opset, "aten", gain=gain, shift=shift))
        assert result.model.opset_imports == {"": opset}
        normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.1)
        assert_close(run(result.to_proto(), x=x)[0], normal * gain + shift)


def test_index_put_takes_its_indices_as_separate_inputs():
    text = """g (float[3,4] x) => (float[3,4] y) {
        y = ATen<operator="index_put">(x, rows, columns, values, adds) }"""
    values = np.float32([1, 2, 4])
    model = model_of(text, 9, rows=[0, -1, 2], columns=[1, 3, 3], values=values, adds=True)
    wanted = noise(3, 4)
    (y,) = outputs_after_repair(model, {"x": noise(3, 4)}, CODE)
    np.add.at(wanted, ([0, -1, 2], [1, 3, 3]), values)
    assert_close(y, wanted)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ('ATen<operator="cumsum", dim=1, reverse=1>(x)', "it has the attribute 'reverse'"),
        ('ATen<operator="cumsum">(x)', "it lacks 'dim'"),
        ('ATen<operator="cumsum", dim=1.5>(x)', "its 'dim' is 1.5"),
        ('ATen<operator="cumsum">(x, x)', "its 'dim' is not a constant"),
        ('ATen<operator="exp">(x, x)', "it has 2 inputs"),
        ('ATen<operator="flip", dims=[1, 7]>(x)', "has no axis 7"),
        ('ATen<operator="squeeze", dim=0>(x)', "the size of axis 0 of 'x' is not known"),
        ('ATen<operator="dropout", p=0.5, train=1>(x)', "it is in training mode"),
        ("ImageScaler<scale=2.0, order=1>(x)", "it has the attribute 'order'"),
    ],
)
def test_a_row_declines_what_it_does_not_model_and_leaves_no_trace(call, reason):
    result = onnx_mend.run_passes(on_x(f"y = {call}"), "replace-foreign-operators")
    (warning,) = result.diagnostics
    assert (warning.code, reason in warning.message) == ("foreign-kept", True)
    graph = result.model.graph
    assert (len(graph), len(graph.initializers), graph.opset_imports) == (1, 0, {"": 11})


def test_an_operator_without_a_row_fails_with_the_way_out():
    with pytest.raises(onnx_mend.RepairError, match=r"ATen_y.*--custom-ops"):
        onnx_mend.repair(on_x('y = ATen<operator="lgamma">(x)'))


def test_a_local_function_of_a_known_name_is_the_models_own():
    model = on_x("y = mmdeploy.Gelu(x)", domain="mmdeploy")
    model.functions.append(
        onnx.parser.parse_function(
            '<domain: "mmdeploy", opset_import: ["" : 11]> Gelu (a) => (b) { b = Relu(a) }'
        )
    )
    assert not onnx_mend.repair(model).repairs


def test_a_model_for_another_runtime_keeps_its_operators():
    model = on_x("y = mmdeploy.Gelu(x)", domain="mmdeploy")
    result = onnx_mend.repair(model, verify=False, skip_passes=["runnable"])
    assert [node.domain for node in result.model.graph] == ["mmdeploy"]
    assert not warnings_of(model)


@pytest.mark.parametrize("opset", [8, 13])
@pytest.mark.parametrize(
    "call",
    [
        "Affine<alpha=2.0, beta=0.5>(x)",
        "Scale<scale=3.0>(x)",
        "ImageScaler<scale=0.5, bias=[1.0, 2.0, 3.0]>(x)",
        "ScaledTanh<alpha=2.0, beta=0.5>(x)",
        "ParametricSoftplus<alpha=2.0, beta=30.0>(x)",
        "Crop<border=[1, 2, 3, 0]>(x)",
        "Crop<border=[1, 2, 0, 0], scale=[2, 4]>(x)",
        "DynamicSlice(x, starts, ends, axes)",
        "MeanVarianceNormalization<across_channels=1>(x)",
        "MeanVarianceNormalization<normalize_variance=0>(x)",
    ],
)
def test_a_removed_operator_equals_the_kernel_that_onnxruntime_kept(call, opset):
    def at(opset):
        bounds = {"starts": [1, -4], "ends": [9, -1], "axes": [2, 3]}
        return on_x(f"y = {call}", "float[n,3,a,b] y", opset, **bounds)

    assert_close(outputs_after_repair(at(opset), {"x": X}, CODE)[0], run(at(8), x=X)[0])


def test_an_original_that_loads_is_the_witness():
    result = onnx_mend.repair(on_x("y = Affine<alpha=2.0, beta=0.5>(x)", opset=9))
    assert result.proof.name == "ORIGINAL"


@pytest.mark.parametrize(
    ("call", "result", "wanted"),
    [
        ("ConstantFill<value=2.0>(x)", "float[n,3,h,w]", np.full(X.shape, 2, np.float32)),
        ("ConstantFill<shape=[2], dtype=7, value=3.0>()", "int64[2]", np.full(2, 3)),
        (
            "ConstantFill<input_as_shape=1, extra_shape=[4], dtype=9>(two)",
            "bool[2,4]",
            np.zeros((2, 4), bool),
        ),
        (
            "GivenTensorFill<shape=[2, 1], values=[1.0, 2.0]>()",
            "float[2,1]",
            np.float32([[1], [2]]),
        ),
        ("ThresholdedRelu<alpha=0.5>(x)", "float[n,3,h,w]", X * (X > 0.5)),
        ("FC(x, w, b)", "float[n,2]", X.reshape(2, -1) @ noise(2, 90).T + noise(2)),
    ],
)
def test_the_others_equal_their_schemas(call, result, wanted):
    model = on_x(f"y = {call}", f"{result} y", 7, two=np.int32([2]), w=noise(2, 90), b=noise(2))
    assert_close(outputs_after_repair(model, {"x": X}, CODE)[0], wanted)


@pytest.mark.parametrize("drops", [0, 1])
def test_a_gru_unit_stops_at_each_rows_length(drops):
    text = f"""g (float[1,n,2] h, float[1,n,6] gates, int32[n] lengths) => (float[1,n,2] y) {{
        y = GRUUnit<drop_states={drops}>(h, gates, lengths, t) }}"""
    h, gates = noise(1, 2, 2), noise(1, 2, 6, seed=1)
    feeds = {"h": h, "gates": gates, "lengths": np.int32([4, 3])}
    (y,) = outputs_after_repair(model_of(text, 9, t=np.int32([3])), feeds, CODE)
    update = 1 / (1 + np.exp(-gates[0, 0, 2:4]))
    assert_close(y[0, 0], h[0, 0] * update + np.tanh(gates[0, 0, 4:]) * (1 - update))
    assert_close(y[0, 1], h[0, 1] * (1 - drops))
