"""Dynamic exports in whose arithmetic the tracer took a size for a number."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, refusal, repaired
from tests.support import parse, run


def warped(scale, **constants):
    text = f"""g (float[1,2,h,w] x) => (float[1,2,h,w] y) {{
        flow = Transpose <perm = [0, 2, 3, 1]> (x)  {scale}
        grid = Sub(scaled, half)  y = GridSample(x, grid) }}"""
    return parse(text, half=np.float32(0.5), **constants)


def test_a_grid_that_numbers_divide_may_have_followed_the_sides():
    model = warped("scaled = Div(flow, sides)", sides=np.float32([24, 14]))
    assert refusal(model).rule_id == "fixed-factor"
    other = warped("scaled = Div(flow, sides)", sides=np.float32([9, 7]))
    result = repaired(model, sample={"h": 14, "w": 24})
    assert_computes(result, lambda x: run(other, x=x)[0], (1, 2, 7, 9))


def test_a_factor_may_be_two_over_a_side():
    assert refusal(warped("scaled = Mul(flow, by)", by=np.float32(2 / 23))).node == "Mul_scaled"


@pytest.mark.parametrize(
    "scale",
    [
        "scaled = Mul(flow, tenth)",
        """pixels = Div(flow, eight)  sizes = Shape <start = 2> (x)  sides = Cast <to = 1> (sizes)
        scaled = Div(pixels, sides)""",
    ],
)
def test_other_scales_of_a_grid_stay(scale):
    assert not repaired(warped(scale, tenth=np.float32(0.1), eight=np.float32(8))).repairs


def averaged(divisor, axis=1):
    text = """g (float[batch,n,8] x) => (float[batch,?] y) {
        total = ReduceSum <keepdims = 0> (x, axis)  y = Div(total, divisor) }"""
    return parse(text, axis=[axis], divisor=np.float32(divisor))


@pytest.mark.parametrize("divisor", [22, 22**0.5])
def test_the_divisor_of_a_sum_may_have_been_its_length(divisor):
    assert refusal(averaged(divisor)).rule_id == "fixed-factor"


def test_such_a_sum_becomes_a_mean_with_its_sample():
    result = repaired(averaged(22), sample={"n": 22}, assume="mean")
    assert_computes(result, lambda x: x.mean(1), (2, 9, 8))


@pytest.mark.parametrize("model", [averaged(22, axis=2), *map(averaged, (2, 8, 8**0.5, 100, 7.3))])
def test_other_divisors_stay(model):
    assert not repaired(model).repairs


def peak(target, width):
    text = """g (float[1,8,h,w] x) => (int64[?,1] y) {
        cells = Reshape(x, target)  index = ArgMax <axis = 1> (cells)  y = Mod(index, width) }"""
    return parse(text, target=target, width=width)


def test_the_index_of_a_peak_may_be_divided_by_the_width():
    assert refusal(peak([8, -1], 22)).rule_id == "fixed-factor"
    result = repaired(peak([8, -1], 22), sample={"h": 14, "w": 22}, assume="size-number")
    assert_computes(result, lambda x: x.reshape(8, -1).argmax(1)[:, None] % 9, (1, 8, 7, 9))


def test_it_may_be_divided_by_its_classes():
    assert not repaired(peak([1, -1], 8)).repairs


def boxes(corners, image="Identity(x)"):
    text = f"""g (float[1,4,h,w] x) => (float[1,4] y) {{
        image = {image}  found = ReduceMax <keepdims = 0> (image, axes)
        y = Mul(found, corners) }}"""
    return parse(text, axes=[2, 3], corners=np.float32(corners), sides=[1, 4, 24, 40])


def test_boxes_may_be_scaled_by_the_sides():
    assert refusal(boxes([40, 24, 40, 24])).rule_id == "fixed-factor"


@pytest.mark.parametrize(
    "model", [boxes([20, 20, 50, 50]), boxes([40, 24, 40, 24], "Resize(x, , , sides)")]
)
def test_other_factors_of_boxes_stay(model):
    assert not repaired(model).repairs
