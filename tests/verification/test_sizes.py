"""The choice of sizes."""

import itertools
import math

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.sizes.space import SizeSpace
from tests.support import noise, parse
from tests.verification.models import encoder, ints, unary

IMAGE = "batch, 1, height, width"


def space(model, limits=(), **sample):
    return SizeSpace(ShapeAnalysis(model).run(), limits, sample)


def test_free_sizes_are_coprime_and_lie_on_both_sides_of_the_sample():
    chosen = space(unary("y = Relu(x)", IMAGE), batch=1, height=32, width=32).new_sizes()
    for sizes in chosen:
        assert all(math.gcd(*pair) == 1 for pair in itertools.combinations(sizes.values(), 2))
        assert sizes["batch"] > 1 and 32 not in sizes.values()
    for name in ("height", "width"):
        assert min(it[name] for it in chosen) < 32 < max(it[name] for it in chosen)


def test_sizes_are_divisible_where_they_must_be_and_still_not_square():
    model = unary("y = Reshape(x, to)", IMAGE, "?, ?, ?, ?, ?", to=ints(0, 0, 0, -1, 48))
    chosen = space(model, batch=1, height=96, width=96).new_sizes()
    assert len(chosen) == 3
    assert all(it["width"] % 48 == 0 and it["width"] not in (96, it["height"]) for it in chosen)


def test_every_dim_stays_positive():
    model = unary("y = Conv<strides=[160]>(x, w)", "batch, 1, samples", w=noise(1, 1, 4000))
    chosen = space(model).new_sizes()
    assert chosen and all(sizes["samples"] >= 4000 for sizes in chosen)


def test_related_dims():
    model = parse("""g (float[past] a, float[seq] b, float[total] c) => (float[?] y) {
        both = Concat<axis=0>(a, b) y = Add(both, c) }""")
    chosen = space(model).new_sizes()
    assert chosen and all(it["total"] == it["past"] + it["seq"] for it in chosen)


def test_tables_and_limits_bound_a_dim():
    model = encoder("batch, seq")
    assert space(model).largest("seq") == 16
    assert space(model).largest("batch") is None
    limited = space(model, [Limit(dims.symbol("seq"), "<=", 10)], seq=10)
    assert limited.largest("seq") == 10
    assert all(sizes["seq"] < 10 for sizes in limited.new_sizes())


def test_a_slow_model_is_tried_on_both_sides_of_its_sample_at_little_cost():
    model = parse("g (float[batch,3,h,w] x) => (float[batch,3,h,w] y) { y = Relu(x) }")
    space = SizeSpace(ShapeAnalysis(model).run(), sample={"batch": 1, "h": 480, "w": 640})
    space.spare_work(lambda sizes: True)
    small, large, _ = space.new_sizes()
    assert small["batch"] > 1 and small["h"] < 240 and small["w"] < 320
    assert large["batch"] == 1 and 480 < large["h"] < 560 and 640 < large["w"] < 760


def test_a_signal_is_long_enough_to_be_reflected():
    body = 'y = Pad <mode = "reflect"> (x, pads)'
    chosen = space(unary(body, "batch, samples", "?, ?", pads=ints(0, 200, 0, 200))).new_sizes()
    assert chosen and all(sizes["samples"] > 200 for sizes in chosen)


def test_a_lone_letter_behind_the_batch_is_no_second_batch():
    assert space(unary("y = Relu(x)", "batch, n")).row_dims == ["batch"]
