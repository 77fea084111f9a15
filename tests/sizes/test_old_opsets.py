"""Limits and pads before opset 12, which has no Max of integers, and before 11."""

import numpy as np
import pytest

import onnx_mend
from tests.repair.support import limits, refusal, repaired
from tests.support import noise, parse, run

SIGNAL = {"x": [1, 1, "n"]}


@pytest.mark.parametrize("opset", [10, 11, 12])
def test_a_limit_of_two_lengths_holds_through_cleanup(opset):
    text = """g (float[9] x, float[6] z) => (float[?] y) {
        tail = Slice(x, start, end)  y = Add(tail, z) }"""
    model = parse(text, opset, start=[-6], end=[2**31])
    result = onnx_mend.repair(model, input_shapes={"x": ["rows"], "z": ["m"]})
    assert run(result.model, x=noise(5), z=noise(3))[0].shape == (3,)
    with pytest.raises(Exception, match="needs"):
        run(result.model, x=noise(1), z=noise(3))


def test_an_expand_to_an_unknown_size_is_not_folded_away():
    text = """g (float[2] x, int64[1] size) => (float[?] y) {
        pair = Expand(both, size)  holds = Gather(pair, zero)  y = Where(holds, x, x) }"""
    result = repaired(parse(text, both=np.ones(2, bool), zero=0))
    with pytest.raises(Exception, match="Expand"):
        run(result.model, x=noise(2), size=np.array([3]))


def strided(body):
    text = f"g (float[1,1,12] x) => (float[?,?,?] y) {{ {body} }}"
    return parse(text, 9, kernel=noise(1, 1, 3))


def test_an_attribute_that_equals_same_padding_limits_the_length():
    body = """active = Relu(x)  wide = Pad <pads = [0, 0, 0, 0, 0, 1]> (active)
              y = Conv <strides = [2]> (wide, kernel)"""
    assert limits(repaired(strided(body), SIGNAL)) == ["n % 2 == 0"]
    assert refusal(strided(body), SIGNAL, assume="same-padding").code == "opset-too-old"


def test_an_attribute_of_zeros_before_a_stride_limits_the_length():
    body = """wide = Pad <pads = [0, 0, 0, 0, 0, 0]> (x)
              y = MaxPool <kernel_shape = [2], strides = [2]> (wide)"""
    assert limits(repaired(strided(body), SIGNAL)) == ["n % 2 == 0"]
