"""A size may be in any constant operand, and not only in those of arithmetic."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, refusal, repaired
from tests.support import parse

N = 22
STEPS = {"x": [1, 8, "n"]}


def exported(body, **constants):
    return parse(f"g (float[1,8,{N}] x) => (float[?,?,?] y) {{ {body} }}", **constants)


def marked(number):
    body = """top = ArgMax <axis = 1> (x)  to = Shape(top)  marks = Expand(mark, to)
        y = ScatterElements <axis = 1> (x, top, marks)"""
    return exported(body, mark=np.float32(number))


def test_a_mark_that_equals_the_length_follows_it():
    assert refusal(marked(N), STEPS).node == "Expand_marks"
    result = repaired(marked(N), STEPS, assume="size-number")
    assert_computes(result, lambda x: np.where(x == x.max(1), x.shape[2], x), (1, 8, 9))


def test_any_other_mark_stays():
    assert_computes(
        repaired(marked(-3), STEPS), lambda x: np.where(x == x.max(1), -3, x), (1, 8, 9)
    )


def layers(number):
    def full(*shape):
        return np.full(shape, number, np.float32)

    looked_up = "sign = Sign(x)  at = Cast <to = 7> (sign)  y = Gather(table, at)"
    return [
        exported("y = Conv <group = 8> (x, kernel)", kernel=full(8, 1, 1)),
        exported("y = PRelu(x, slope)", slope=full(1)),
        exported("y = InstanceNormalization(x, s, b)", s=full(8), b=np.zeros(8, np.float32)),
        exported(looked_up, table=np.float32([0, 1, number])),
    ]


@pytest.mark.parametrize("model", [it for number in (1 / N, N - 1) for it in layers(number)])
def test_a_layer_that_is_filled_with_a_size_is_open(model):
    assert "a constant (number-by-chance)" in refusal(model, STEPS).message


@pytest.mark.parametrize("model", layers(0.1234))
def test_a_layer_may_be_filled_with_any_other_number(model):
    assert not repaired(model, STEPS).limits


def test_a_label_that_is_ignored_may_be_the_last_step():
    def loss(ignored):
        text = f"""g (float[8,{N}] x) => (float[8] y) {{
            labels = ArgMin <axis = 1, keepdims = 0> (x)
            y = SoftmaxCrossEntropyLoss <reduction = "none", ignore_index = {ignored}> (x, labels)
        }}"""
        return parse(text)

    assert "ignore_index" in refusal(loss(N - 1), {"x": [8, "n"]}).message
    assert not repaired(loss(-100), {"x": [8, "n"]}).limits
    x = np.zeros((8, 30), np.float32)
    unseen = ({"x": x}, {"y": np.full(8, np.log(30), np.float32)})
    assert "ignore_index" in refusal(loss(N - 1), {"x": [8, "n"]}, examples=[unseen]).message


def test_the_zero_point_of_a_quantised_layer_is_no_size():
    body = """levels = QuantizeLinear(x, step, zero)
        sums = QLinearConv(levels, step, zero, kernel, step, none, step, zero)
        y = DequantizeLinear(sums, step, zero)"""
    numbers = {"step": np.float32(1 / N), "zero": np.int8(N), "none": np.int8(0)}
    model = exported(body, kernel=np.full((8, 8, 1), N, np.int8), **numbers)
    assert not repaired(model, STEPS).limits


@pytest.mark.parametrize(
    "body",
    [
        "y = Where(is_far, mark, x)",
        """found = NonZero(is_far)  cells = Transpose(found)  count = Shape <end = 1> (cells)
        marks = Expand(mark, count)  y = ScatterND(x, cells, marks)""",
    ],
)
def test_an_example_that_marks_nothing_does_not_confirm_the_mark(body):
    model = exported(f"is_far = Greater(x, two)  {body}", two=np.float32(2), mark=np.float32(N))
    near = np.zeros((1, 8, 9), np.float32)
    assert "fits both" in refusal(model, STEPS, examples=[({"x": near}, {"y": near})]).message
    result = repaired(model, STEPS, examples=[({"x": near + 3}, {"y": near + 9})])
    assert_computes(result, lambda x: np.where(x > 2, 40, x), (1, 8, 40))
