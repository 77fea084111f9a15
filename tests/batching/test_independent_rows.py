"""What could tie the rows together: a reduction, a random mask, a state."""

import numpy as np
import onnxruntime as ort
import pytest

import onnx_mend
from onnx_mend.passes.batching import scope
from tests.batching.support import assert_rows, batched, findings, refusal, shapes
from tests.support import noise, parse


def on_row(body):
    text = f"g (float[1,4] x) => (float[1,4] y) {{ {body} y = Add(x, r) }}"
    constants = {"first": [0], "zero": 0, "last": [1], "members": [1, -1, 4], "w": noise(1, 4)}
    return parse(text, **constants, ratio=np.float32(0.5), training=True)


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("r = ReduceMax(x)", "rows-stay-apart"),
        ("r = LayerNormalization <axis = 0> (x, w)", "rows-stay-apart"),
        ("t = Transpose(x) g = MatMul(t, x) r = MatMul(x, g)", "rows-stay-apart"),
        ('r = Einsum <equation = "bi,bi->i"> (x, x)', "rows-stay-apart"),
        ("r = ReduceMean(x, first)", "unit-axis-stays"),
        ("r = Softmax <axis = 0> (x)", "unit-axis-stays"),
        ("r = CumSum(x, zero)", "unit-axis-stays"),
    ],
)
def test_a_reduction_over_the_batch_is_an_assumption(body, rule):
    model = on_row(body)
    found = refusal(model, assume=())
    assert (found.code, found.rule_id) == ("batch-reduced", rule)
    assert_rows(batched(model, assume=rule), model)


@pytest.mark.parametrize(
    "body",
    [
        "r = ReduceMax(x, last)",
        "s = Squeeze(x, first) r = ReduceMax(s)",
        "m = Reshape(x, members) c = Concat <axis = 0> (m, m)"
        " r = ReduceMean <keepdims = 0> (c, first)",
    ],
)
def test_a_reduction_within_a_row_is_none(body):
    assert_rows(batched(on_row(body), assume=()), on_row(body))


@pytest.mark.parametrize(
    "body",
    [
        "r = Dropout(w, ratio, training)",
        "r, mask = Dropout <seed = 1> (w, ratio, training)",
        "r = RandomUniformLike <seed = 1.0> (w)",
    ],
)
def test_each_row_draws_its_own_numbers_under_the_optimiser_too(body):
    session = ort.InferenceSession(batched(on_row(body)).to_proto().SerializeToString())
    (rows,) = session.run(None, {"x": np.zeros((64, 4), np.float32)})
    assert len(np.unique(rows, axis=0)) > 1


def test_the_summary_does_not_promise_own_results_under_dynamic_quantisation():
    result = batched(on_row("q, s, z = DynamicQuantizeLinear(x) r = DequantizeLinear(q, s, z)"))
    assert "own result" not in findings(result, "batch-added")[0].message


def streaming(state):
    text = f"""g (float[1,2] x, float[{state}] h) => (float[{state}] y) {{
        f = Reshape(x, cube) c = Reshape(h, cube)
        all, last = GRU <hidden_size = 2> (f, w, w, "", "", c) y = Reshape(last, flat) }}"""
    return parse(text, cube=[1, 1, 2], flat=[int(it) for it in state.split(",")], w=noise(1, 6, 2))


def test_a_flat_state_gets_the_batch():
    result = batched(streaming("1,2"), dynamic_batch=True)
    assert shapes([*result.model.graph.inputs, *result.model.graph.outputs]) == ["[batch,2]"] * 3
    assert_rows(result, streaming("1,2"))


def test_a_state_without_an_axis_for_the_batch_is_not_shared_unasked():
    found = refusal(streaming("2"), dynamic_batch=True)
    assert (found.code, "--input-shape h:_" in found.hint) == ("batch-ambiguous", True)
    assert batched(streaming("2"), dynamic_batch=True, input_shapes={"h": ["_"]}).ok


def test_the_work_on_nested_loops_does_not_double_with_each_level(monkeypatch):
    body, depth, walks = "r0 = Add(v0, x)", 8, []
    for i in range(depth):
        body = f"""r{i + 1} = Loop(one, c, z) <body = b (int64 i{i}, bool c{i}, float[1,4] v{i}) =>
            (bool d{i}, float[1,4] w{i}) {{
            d{i} = Identity(c{i}) {body} w{i} = Add(r{i}, v{i}) }}>"""
    text = f"g (float[1,4] x) => (float[1,4] r{depth}) {{ {body} }}"
    model, walk = parse(text, one=1, c=True, z=noise(1, 4)), scope.Scope.walk
    monkeypatch.setattr(scope.Scope, "walk", lambda *given: walks.append(walk(*given)))
    result = onnx_mend.repair(model, dynamic_batch=True, verify=False)
    assert len(walks) <= depth**2
    assert_rows(result, model)
