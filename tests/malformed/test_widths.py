"""A type repair never narrows a value that may not fit.

onnxruntime's CPU kernels compute float16 in float32, so the results are also run as typed.
"""

import random

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_mend
from tests.malformed.damage import left_at_float32
from tests.malformed.support import assert_gives, mended, proto, refusal, softmax
from tests.malformed.trials import exported
from tests.shapes.test_conformance import cases
from tests.support import run

HALF = np.float16
LARGE = np.array([[300.0, 1, -2, 3]])
RMS = np.sqrt((LARGE**2).mean())
EYE = np.eye(4, dtype=HALF)


def with_constants(text, **constants):
    model = proto(text, 18)
    for name, content in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(content), name))
    return model


def on_halves(body, **constants):
    return with_constants(f"g (float16[1,4] x) => (float16[1,4] y) {{ {body} }}", **constants)


def assert_as_typed(result, wanted, **feeds):
    model = result.to_proto()
    for actual in (ReferenceEvaluator(model).run(None, feeds)[0], run(model, **feeds)[0]):
        np.testing.assert_allclose(actual.astype(float), wanted, 2e-3, 2e-3)


def type_of(result, node):
    return result.model.graph.node(node).outputs[0].dtype.name


NORM = "u = Cast<to=1>(x) p = Pow(u, two) m = ReduceMean(p, last) a = Add(m, eps) s = Sqrt(a)"
NORM_CONSTANTS = {"two": HALF(2), "eps": HALF(1e-5), "last": [-1], "g": np.ones(4, HALF)}


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (f"{NORM} d = Div(u, s) y = Mul(d, g)", LARGE / RMS),
        (f"{NORM} y = Div(x, s)", LARGE / RMS),
        ("u = Cast<to=1>(x) a = Mul(u, g) p = Mul(a, a) y = Sqrt(p)", abs(LARGE)),
        ("u = CastLike(x, thousand) p = Mul(u, u) m = MatMul(p, w) y = Sqrt(m)", abs(LARGE)),
        ("u = Cast<to=1>(x) p = Mul(u, x) y = Sqrt(p)", abs(LARGE)),
        ("u = Cast<to=1>(x) p = Mul(u, u) m = MatMul(p, w) y = Sqrt(m)", abs(LARGE)),
        ("u = Cast<to=1>(x) c = Concat<axis=0>(u, x) p = Mul(c, c) m = ReduceMax(p, first)"
         " y = Sqrt(m)", abs(LARGE)),
        ("p = Mul(x, thousand) m = MatMul(p, w) y = Div(m, thousand)", LARGE),
        ("a = Abs(x) p = Mul(a, thousand) y = Sqrt(p)", np.sqrt(1000 * abs(LARGE))),
    ],
)  # fmt: skip
def test_a_wide_part_stays_wide(body, wanted):
    model = on_halves(body, **NORM_CONSTANTS, w=EYE, first=[0], thousand=np.float32(1000))
    assert_as_typed(mended(model), wanted, x=LARGE.astype(HALF))


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (f"{NORM} d = Div(u, s) v = Mul(d, g)", LARGE / RMS),
        (f"{NORM} r = Reciprocal(s) d = Mul(u, r) c = Cast<to=1>(d) v = Mul(g, c)", LARGE / RMS),
        ("a = Add(x, mask) v = Softmax(a)", softmax(LARGE + np.array([-1e9, 0, 0, 0]), -1)),
        ("v = Mul(x, half)", LARGE / 2),
    ],
)
def test_the_narrow_type_resumes_at_the_next_weights_if_the_values_fit(body, wanted):
    wide = {"mask": np.float32([-1e9, 0, 0, 0]), "half": np.float32(0.5)}
    body += " h = MatMul(v, w) y = MatMul(h, w)"
    result = mended(on_halves(body, **NORM_CONSTANTS, **wide, w=EYE))
    assert_as_typed(result, wanted, x=LARGE.astype(HALF))
    assert type_of(result, "MatMul_h") == "FLOAT16"


@pytest.mark.parametrize(
    "step",
    ["u = Cast<to=1>(p) a = Mul(u, w)", "a = Mul(p, w)", "u = Cast<to=1>(p) a = MatMul(u, w)"],
)
def test_positions_are_not_rounded_to_float16(step):
    text = f"g (int64[2,1] p) => (float16[2,1] y) {{ {step} y = Sin(a) }}"
    p = np.int64([[2049], [4097]])
    assert_as_typed(mended(with_constants(text, w=np.ones((1, 1), HALF))), np.sin(p), p=p)


@pytest.mark.parametrize("count", [2, 4097])
@pytest.mark.parametrize(("extreme", "given"), [(1e6, 5e4), (1e-8, 2**-14)])
def test_one_extreme_element_keeps_a_constant_of_any_size_wide(count, extreme, given):
    w = np.ones(count, np.float32)
    w[-1] = extreme
    text = f"g (float16[{count}] x) => (float16[{count}] y) {{ y = Div(x, w) }}"
    x = np.full(count, given, HALF)
    assert_as_typed(mended(with_constants(text, w=w)), x.astype(float) / w, x=x)


def test_a_filled_epsilon_does_not_vanish():
    body = """s = Shape(x) e = ConstantOfShape<value = float[1] {1e-12}>(s)
        a = Abs(x) d = Max(a, e) y = Div(x, d)"""
    assert_as_typed(mended(on_halves(body)), [[0, 1, -1, 0]], x=HALF([[0, 2, -3, 0]]))


def test_zeros_beside_float16_become_float16():
    body = "s = Shape(x) z = ConstantOfShape(s) m = Max(x, z) y = Neg(m)"
    assert type_of(mended(on_halves(body), strict=True), "Max_m") == "FLOAT16"


@pytest.mark.parametrize(
    ("signature", "body", "x", "wanted"),
    [
        (
            "(int32[1] x) => (int32[1] y) <int32 k = {1000003}, int32 p = {97}>",
            "u = Cast<to=7>(x) m = Mul(u, k) y = Mod(m, p)",
            np.int32([100000]),
            np.int32([100000 * 1000003 % 97]),
        ),
        (
            "(int32[1] x) => (int32[1] y) <int64 k = {1000003}, int32 p = {97}>",
            "m = Mul(x, k) y = Mod(m, p)",
            np.int32([100000]),
            np.int32([100000 * 1000003 % 97]),
        ),
        (
            "(int64[1] x) => (int32[1] y) <int32 k = {1000}>",
            "y = Div(x, k)",
            np.int64([1700000000000]),
            np.int32([1700000000]),
        ),
        (
            "(int64[1] x) => (bool[1] y) <int32 k = {1000}>",
            "y = Greater(x, k)",
            np.int64([2**32]),
            np.array([True]),
        ),
        (
            "(double[1] x) => (float[1] y) <float k = {1073741824}>",
            "d = Sub(x, k) y = Relu(d)",
            np.float64([2**30 + 1]),
            np.float32([1]),
        ),
        (
            "(int32[1] x) => (float[1] y) <float k = {1000000}>",
            "s = Mul(x, k) y = Cast<to=1>(s)",
            np.int32([3600]),
            np.float32([3.6e9]),
        ),
        (
            "(int64[1] x) => (float[1] y) <float k = {1073741824}>",
            "s = Mul(x, k) y = Cast<to=1>(s)",
            np.int64([2**40]),
            np.float32([2.0**70]),
        ),
        (
            "(int64[1] x) => (int64[1] y) <float k = {1000}>",
            "s = Mul(x, k) y = Cast<to=7>(s)",
            np.int64([1700000001]),
            np.int64([1700000001000]),
        ),
        (
            "(int64[4] x) => (float[4] y) <float[4] k = {2.5, 2.5, -2.5, -2.5}>",
            "y = Mod(x, k)",
            np.int64([-4, 5, 4, -4]),
            np.float32([1, 0, -1, -1.5]),
        ),
    ],
)
def test_wide_numbers_keep_their_value(signature, body, x, wanted):
    assert_gives(mended(proto(f"g {signature} {{ {body} }}")), wanted, 0, x=x)


def test_a_last_step_with_an_exact_constant_needs_no_cast():
    text = "g (int32[1] x) => (int32[1] y) <int64 k = {1}> { y = Add(x, k) }"
    assert len(mended(proto(text), strict=True).model.graph) == 1


def test_the_cast_back_comes_before_a_sequence():
    text = """g (float[1] x) => (seq(float[1]) y) {
        u = Cast<to=11>(x) p = Mul(u, u) r = Sqrt(p) y = SequenceConstruct(r) }"""
    assert run(mended(proto(text)).to_proto(), x=np.float32([2**100])) == [[2**100]]


def test_an_output_that_follows_a_widened_node_keeps_its_type():
    case = next(it for it in cases() if it.name == "test_linear_attention_fp16")
    model, _ = exported(case)
    left_at_float32(model, random.Random(0))
    assert {it.dtype.name for it in mended(model).model.graph.outputs} == {"FLOAT16"}


def test_a_default_that_its_input_cannot_hold_is_refused():
    text = "g (float16[1] x, float16 k) => (float16[1] y) { y = Div(x, k) }"
    assert "do not fit" in refusal(with_constants(text, k=np.float32(1e6))).message


def test_verification_sees_an_overflow_that_onnxruntime_hides():
    body = "a = Mul(x, big) p = Mul(a, a) r = Sqrt(p) y = Add(r, one)"
    for big, status in ((2, "passed"), (2000, "failed")):
        model = on_halves(body, big=HALF(big), one=np.int64(1))
        checks = onnx_mend.repair(model, force=True, skip_passes=["mend-overflows"]).checks
        assert {it.name: it.status for it in checks}["as-typed"] == status
