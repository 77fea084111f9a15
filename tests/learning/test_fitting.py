"""A formula that is fitted at some sizes gives the number at all others, in numpy and in ONNX."""

import math

import numpy as np
import onnx_ir as ir
import pytest

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.learning.emitting import emit
from onnx_mend.learning.fitting import fit
from onnx_mend.learning.formulas import leaf
from onnx_mend.learning.pool import Pool
from tests.support import parse, run

RNG = np.random.default_rng(0)
SEEN = {
    "h": np.array([*range(2, 130), 170, 517, 2051, 9001]),
    "w": np.array([*RNG.integers(2, 200, 128), 33, 4099, 6000, 77]),
}
UNSEEN = {name: RNG.integers(2, 3000, 60) for name in SEEN}
NUMBERS = [
    "(h - 3)//2 + 1",
    "-(h//4)",
    "-h % 8",
    "h % 7",
    "(-w % 48)//2",
    "max(h, w) - h",
    "h*w//10",
    "3 * (h//2) * ((w + 1)//2)",
    "int(0.7*h)",
    "round(h/4)",
    "1 + round((h - 1)/4)",
    "3*math.ceil(math.log(h))",
    "math.isqrt(h)",
    "2**math.ceil(math.log2(h))",
    "math.ceil(150/h)",
    "24*h//min(h, w)",
    "min(h, 80)",
    "max(1, h//8)",
    "4 if h <= 100 else 9",
    "h**-0.5",
    "math.log(h, 512)",
    "-math.log(h + 1)",
    "((5 + h)/6)**0.6",
    "1/(h*w - 1)",
    "h/(h - 1)",
    "math.hypot(h, w)",
    "math.sqrt(w/h)",
    "min(1.0, 32/h)",
    "1e4 if h <= 64 else 1e4*(h/32 - 1)**1.2",
]


def values(text, points):
    rows = zip(*(it.tolist() for it in points.values()))
    return np.array([eval(text, {"math": math}, {"h": h, "w": w}) for h, w in rows])


def pool():
    sides = [leaf(name) for name in SEEN]
    return Pool(SEEN, [*sides, sides[0] // 2, (sides[1] + 1) // 2, (sides[1] + 47) // 48 * 48])


@pytest.mark.parametrize("text", NUMBERS)
def test_a_fit_holds_at_other_sizes(text):
    formula = fit(pool(), values(text, SEEN))[0].formula
    expected = values(text, UNSEEN)
    np.testing.assert_allclose(formula.at(UNSEEN), expected, rtol=1e-6)

    model = parse("g (float[h,w] x) => (float[h,w] y) { y = Identity(x) }")
    dtype = ir.DataType.FLOAT if expected.dtype.kind == "f" else ir.DataType.INT64
    number = emit(Rewriter(model), formula, dtype)
    number.dtype, number.shape = dtype, ir.Shape([])
    model.graph.outputs[0] = number
    for h, w, wanted in list(zip(*UNSEEN.values(), expected))[:4]:
        np.testing.assert_allclose(run(model, x=np.empty((h, w), np.float32))[0], wanted, rtol=1e-5)


@pytest.mark.parametrize("text", ["h*7919 % 13 + h*h % 5", "math.sin(h)"])
def test_a_number_outside_the_grammar_has_no_fit(text):
    assert fit(pool(), values(text, SEEN)) == []


def test_sizes_that_do_not_tell_two_formulas_apart_leave_both():
    points = {"h": np.array([10, 20, 30, 40, 50, 64, 77, 101, 1003])}
    at_ninety = {
        it.formula.at({"h": np.array([90])})[0] for it in fit(Pool(points), points["h"] * 7 // 10)
    }
    assert {62, 63} <= at_ninety  # int(0.7*90) and 7*90//10
