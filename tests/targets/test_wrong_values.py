"""Nodes that IREE compiles, and computes wrongly without a word."""

import numpy as np
import pytest

import onnx_mend
from tests.support import noise, parse
from tests.targets.helpers import assert_right_in_iree, legalized, needs_iree, rewritten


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
        onnx_mend.repair(gru('"Elu", "Tanh", "Elu", "Tanh"'), target="iree", verify=False)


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


def test_float64_between_narrower_inputs_and_outputs_is_named():
    model = parse(
        "g (int64[n] t) => (float[n] y) { d = Cast<to=11>(t) s = Sin(d) y = Cast<to=1>(s) }"
    )
    found = onnx_mend.check(model, target="iree", verify=False).diagnostics
    assert any("'d' is float64" in it.message for it in found)
