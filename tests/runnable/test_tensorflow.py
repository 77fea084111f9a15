"""TensorFlow's operators that tf2onnx leaves in a file."""

import math

import numpy as np
import pytest

import onnx_mend
from tests.runnable.support import model_of, outputs_after_repair
from tests.support import noise, run

X = np.float32([[0, -1.5, 0.5], [1e-9, 0, 2]])
Y = np.float32([[0, 2, 0.7], [1e-9, -3, 0.25]])
erfc = np.vectorize(math.erfc)


def left_by_tf2onnx(text, **constants):
    model = model_of(text, **constants)
    model.producer_name = "tf2onnx"
    return model


@pytest.mark.parametrize(
    ("call", "source"),
    [
        ("Expm1(x)", lambda: np.expm1(X)),
        ("Log1p(w)", lambda: np.log1p(Y)),
        ("Inv(w)", lambda: 1 / Y),
        ("Snapshot(x)", lambda: X),
        ("TruncateMod(x, w)", lambda: np.fmod(X, Y)),
        ("MulNoNan(inverse, w)", lambda: np.where(Y == 0, 0, 1 / X * Y)),
        ("Xdivy(x, w)", lambda: np.where(X == 0, 0, X / Y)),
        ("Xlogy(x, w)", lambda: np.where(X == 0, 0, X * np.log(Y))),
        ("Xlog1py(x, w)", lambda: np.where(X == 0, 0, X * np.log1p(Y))),
        ("L2Loss(x)", lambda: (X**2).sum() / 2),
        ("EuclideanNorm <Tidx = 6, keep_dims = 1> (x, axis)", lambda: np.hypot(*X)[None]),
    ],
)
def test_each_gives_the_values_of_tensorflow(call, source):
    with np.errstate(all="ignore"):
        wanted = source()
    result = f"float{list(wanted.shape) or ''} y"
    text = f"g (float[2,3] x, float[2,3] w) => ({result}) {{ inverse = Reciprocal(x) y = {call} }}"
    model = left_by_tf2onnx(text, axis=np.int32(0))
    (y,) = outputs_after_repair(model, {"x": X, "w": Y}, "foreign-operator")
    np.testing.assert_allclose(y, wanted, rtol=1e-5)


def test_one_node_gives_several_shapes():
    text = """g (float[n,3] x, float[m] w) => (int32[2] a, int32[1] b) {
        a, b = ShapeN <N = 2, out_type = 6> (x, w) }"""
    shapes = outputs_after_repair(left_by_tf2onnx(text), {"x": X, "w": Y[0]}, "foreign-operator")
    assert [it.tolist() for it in shapes] == [[2, 3], [3]]


def test_sizes_are_restored_behind_a_gelu():
    text = """g (float[1,6,4] x) => (float[6,4] y) {
        scaled = Mul(x, factor)  tail = Erfc(scaled)  twice = Mul(x, tail)
        y = Reshape(twice, rows) }"""
    model = left_by_tf2onnx(text, factor=np.float32(-(0.5**0.5)), rows=[6, 4])
    result, x = onnx_mend.repair(model, input_shapes={"x": [1, "n", 4]}), noise(1, 9, 4)
    wanted = x[0] * erfc(-x[0] * 0.5**0.5)
    np.testing.assert_allclose(run(result.model, x=x)[0], wanted, atol=1e-5)
