"""A fault with two meanings is refused with both, and a node keeps that of its own opset."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.malformed.support import X, assert_gives, mended, on_x, proto, refusal, softmax
from tests.support import run

P, Q = np.array([True, True, False, False]), np.array([True, False, True, False])
J, K = np.int64([2, 3, 0, 6]), np.int64([4, 1, 5, 3])


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize(
    ("body", "feeds", "truth", "numbers"),
    [
        ("Add(p, q)", (P, Q), P | Q, 1 * P + Q),
        ("Sub(p, q)", (P, Q), P ^ Q, 1 * P - Q),
        ("Neg(p)", (P, Q), ~P, -1 * P),
        ("And(p, q)", (J, K), np.logical_and(J, K), J & K),
        ("Or(p, q)", (J, K), np.logical_or(J, K), J | K),
        ("Xor(p, q)", (J, K), np.logical_xor(J, K), J ^ K),
        ("Not(p)", (J, K), J == 0, ~J),
    ],
)
def test_truth_values_or_numbers(body, feeds, truth, numbers, opset):
    p, q = feeds
    model = proto(f"g ({p.dtype}[4] p, {p.dtype}[4] q) => (int64[4] y) {{ y = {body} }}", opset)
    hint = refusal(model).hint
    for rule, wanted in (("as-truth-values", truth), ("as-numbers", numbers)):
        assert f"--assume {rule}:" in hint
        assert_gives(mended(model, assume=rule), wanted.astype(np.int64), p=p, q=q)


@pytest.mark.parametrize(
    ("body", "feeds", "wanted"),
    [
        ("y = Add(p, q)", (P, Q), P | Q),
        ("y = Mul(p, q)", (P, Q), P & Q),
        ("y = Or(p, q)", (J, K), np.logical_or(J, K)),
        ("y = Not(p)", (J, K), J == 0),
        ("a = Cast<to=7>(p) b = Cast<to=7>(q) y = And(a, b)", (P, Q), P & Q),
    ],
)
def test_no_question_where_both_meanings_agree(body, feeds, wanted):
    p, q = feeds
    model = proto(f"g ({p.dtype}[4] p, {p.dtype}[4] q) => (bool[4] y) {{ {body} }}")
    result = onnx_mend.repair(model, verify=False)
    np.testing.assert_array_equal(run(result.to_proto(), p=p, q=q)[0], wanted)


def requantised(points, first="q = QuantizeLinear(x, s, a)"):
    text = f"""g (float[2] x) => (float[2] y) <float s = {{1}}, {points}> {{
        {first} t = Transpose(q) y = DequantizeLinear(t, s, b) }}"""
    return proto(text, 19)


ENDS = np.float32([-100, 200])


@pytest.mark.parametrize(
    "model",
    [
        requantised("int64 a = {0}, int64 b = {0}"),
        requantised("float a = {0}, int32 b = {0}"),
        requantised("uint8 a = {0}, int8 b = {0}"),
        requantised("int8 b = {0}", "q = QuantizeLinear(x, s)"),
    ],
)
def test_the_sign_of_a_zero_point_is_not_guessed(model):
    assert refusal(model).node == "QuantizeLinear_q"
    assert_gives(mended(model, assume="signed-zero-point"), np.float32([-100, 127]), x=ENDS)
    assert_gives(mended(model, assume="unsigned-zero-point"), np.float32([0, 200]), x=ENDS)


@pytest.mark.parametrize(
    ("points", "wanted"),
    [
        ("int64 a = {128}, int64 b = {128}", [-100, 127]),
        ("int64 a = {-128}, int64 b = {-128}", [0, 200]),
        ("int64 a = {0}, int8 b = {0}", [-100, 127]),
        ("int8 a = {0}, int64 b = {0}", [-100, 127]),
        ("int64 a = {0}, uint8 b = {0}", [0, 200]),
    ],
)
def test_a_value_or_a_reader_settles_the_sign(points, wanted):
    assert_gives(mended(requantised(points), strict=True), np.float32(wanted), x=ENDS)


def test_a_quantised_output_is_not_cast_to_the_other_sign():
    text = """g (float[2] x) => (uint8[2] y) <float s = {1}, int8 z = {-5}> {
        y = QuantizeLinear(x, s, z) }"""
    assert "a quantised tensor" in refusal(proto(text)).message


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 3), (2, 3, 3, 3), (2, 3, 4, 5)])
@pytest.mark.parametrize("opset", [1, 6])
def test_an_old_prelu_has_a_slope_for_each_channel(shape, opset):
    dims = ",".join(map(str, shape))
    text = f"""g (float[{dims}] x) => (float[{dims}] y) <float[3] s = {{0.1, 0.5, 2}}> {{
        p = PRelu(x, s) y = Neg(p) }}"""
    wanted = np.ones(shape, np.float32) * np.float32([0.1, 0.5, 2]).reshape(
        3, *[1] * len(shape[2:])
    )
    assert_gives(mended(proto(text, opset)), wanted, x=-np.ones(shape, np.float32))


def test_a_prelu_in_a_file_that_was_raised_from_opset_6_has_two_meanings():
    text = """g (float[2,3,3] x) => (float[2,3,3] y) <float[3] s = {0.1, 0.5, 2}> {
        p = PRelu(x, s) y = Mul<broadcast=1>(p, p) }"""
    assert refusal(proto(text, 13)).code == "opset-ambiguous"
    x = -np.ones((2, 3, 3), np.float32)
    wanted = (x * np.float32([[0.1], [0.5], [2]])) ** 2
    assert_gives(mended(proto(text, 13), assume="earlier-opset"), wanted, x=x)


def test_a_stray_attribute_does_not_take_the_axis_with_it():
    model = on_x("y = Softmax<axis=-1, consumed_inputs=[0]>(x)", opset=11)
    assert_gives(mended(model), softmax(X, -1))


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(("source", "target"), [(11, 13), (13, 11), (18, 12), (13, 10)])
def test_a_default_axis_is_that_of_the_source_opset(op_type, source, target):
    model = on_x(f"y = {op_type}(x)", opset=source)
    result = onnx_mend.repair(model, opset=target, verify=False, force=True)
    if result.ok or target > 10:
        assert_gives(result, run(model, x=X)[0])


def test_an_idle_allowzero_is_left_behind():
    model = on_x("y = Reshape<allowzero=1>(x, s)", "float[12,2] y", "int64[2] s = {-1, 2}")
    assert_gives(onnx_mend.repair(model, opset=13, verify=False), X.reshape(12, 2))


@pytest.mark.parametrize("pool", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,"])
@pytest.mark.parametrize("kernel", ["2, 2", "2, 4"])
def test_a_pool_keeps_its_windows_below_opset_22(pool, kernel):
    text = f"""g (float[1,1,7,7] x) => (float[1,1,4,4] y) {{
        y = {pool} kernel_shape=[{kernel}], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(x) }}"""
    model, x = proto(text, 22, ir_version=10), np.arange(49, dtype=np.float32).reshape(1, 1, 7, 7)
    result = onnx_mend.repair(model, opset=18, verify=False)
    onnx.checker.check_model(result.to_proto(), full_check=True)
    assert_gives(result, run(model, x=x)[0], x=x)
