"""Nodes that IREE compiles, and computes wrongly without a word."""

import numpy as np
import pytest

import onnx_mend
from onnx_mend.ir_utils.diagnostics import Severity
from tests.support import noise, parse
from tests.targets.helpers import (
    apply,
    assert_right_in_iree,
    findings,
    legalized,
    needs_iree,
    rewritten,
)


def gru(activations):
    text = f"""g (float[3,1,4] x) => (float[3,2,1,3] y) {{
        y = GRU<hidden_size=3, direction="bidirectional", activations=[{activations}],
                activation_alpha=[0.3, 0.1], activation_beta=[0.4, 0.6]>(x, w, r) }}"""
    return parse(text, w=noise(2, 9, 4), r=noise(2, 9, 3))


def test_each_hard_sigmoid_gate_keeps_its_own_slope():
    model = gru('"HardSigmoid", "Tanh", "HardSigmoid", "Tanh"')
    rewritten(model, "iree-recurrent-as-loop", {"x": noise(3, 1, 4)})


def test_an_activation_with_no_rewrite_is_refused():
    with pytest.raises(onnx_mend.RepairError, match="iree-wrong-values"):
        onnx_mend.repair(gru(", ".join(['"Affine"'] * 4)), target="iree", verify=False)


@needs_iree
@pytest.mark.parametrize("square", ["Mul(x, x)", "Pow(x, two)"])
def test_a_norm_in_float16_does_not_overflow(square):
    model = parse(
        f"""g (float16[n,4] x) => (float16[n,1] y) {{
            squares = {square}
            mean = ReduceMean<axes=[-1]>(squares)
            safe = Add(mean, epsilon)
            y = Sqrt(safe) }}""",
        opset=17,
        two=np.float16(2),
        epsilon=np.float16(1e-3),
    )
    assert_right_in_iree(legalized(model), model, {"x": np.full((2, 4), 400, np.float16)})


def in_doubles(source, body):
    return parse(
        f"g ({source}[n] t) => (float[n] y) {{ d = Cast<to=11>(t) {body} y = Cast<to=1>(s) }}"
    )


@pytest.mark.parametrize(
    ("source", "body", "node"),
    [("int64", "s = Sin(d)", "Cast_d"), ("float", "q = Mul(d, d) s = Sin(q)", "Mul_q")],
)
def test_float64_that_float32_would_change_is_refused(source, body, node):
    model = in_doubles(source, body)
    assert findings(apply(model, "iree"), Severity.ERROR) == [("iree-wrong-values", node)]
    skipped = ["iree-refuse-narrowed-doubles"]
    assert onnx_mend.repair(model, target="iree", skip_passes=skipped, verify=False).ok


def test_one_step_in_float64_between_float32s_is_let_through():
    assert not apply(in_doubles("float", "a = Abs(d) s = Sqrt(a)"), "iree").diagnostics


@needs_iree
def test_float64_is_right_with_the_flag_that_the_refusal_gives():
    model = in_doubles("int64", "c = Constant<value=double {16777216}>() s = Sub(d, c)")
    assert_right_in_iree(apply(model, "iree,annotate").model, model, {"t": np.int64([2**24 + 1])})


def doubling(most):
    return parse(
        f"""g (float x) => (float y) {{ y = Loop({most}, yes, x)
            <body = b (int64 i, bool go, float v)
            => (bool again, float w) {{ w = Add(v, v) again = Less(w, cap) }}> }}""",
        nine=np.int64(9),
        yes=np.bool_(True),
        cap=np.float32(5),
    )


@needs_iree
def test_a_loop_stops_when_its_data_says_so():
    feeds = [{"x": np.array(x, np.float32)} for x in (7, 1, -1)]
    assert_right_in_iree(legalized(doubling("nine")), doubling("nine"), *feeds)


def test_a_loop_that_only_its_data_can_stop_is_refused():
    assert findings(apply(doubling(""), "iree"), Severity.ERROR) == [
        ("iree-wrong-values", "Loop_y")
    ]
