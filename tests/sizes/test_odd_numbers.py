"""A number stays silently only if it was learned, typed or copied from a known constant."""

import math

import numpy as np
import pytest

from tests.repair.support import assert_computes, refusal, repaired
from tests.support import noise, parse, run

STEPS = {"x": [1, "n", 8]}
ODD = 24**0.3
COLUMN = np.arange(8, dtype="f").reshape(8, 1) / 8
OPEN = "some other function of the size"


def exported(body, producer="", opset=18, **constants):
    floats = {name: np.float32(it) for name, it in constants.items()}
    model = parse(f"g (float[1,24,8] x) => (float[?,?,?] y) {{ {body} }}", opset, **floats)
    model.producer_name = producer
    return model


def after_a_layer(producer, weight=COLUMN, name="c"):
    body = f'p = MatMul(x, w)  y = Add(p, "{name}")'
    return exported(body, producer, w=weight, **{name: [ODD]})


@pytest.mark.parametrize(("producer", "name"), [("tf2onnx", "c"), ("pytorch", "head.bias")])
def test_the_bias_of_a_layer_with_one_output_is_learned(producer, name):
    result = repaired(after_a_layer(producer, name=name), STEPS)
    assert_computes(result, lambda x: x @ COLUMN + np.float32(ODD), (1, 7, 8))


@pytest.mark.parametrize(("op", "number"), [("Div", (24 * 8) ** 2), ("Mul", (24 * 8) ** -2)])
def test_a_count_may_be_as_large_as_the_fill_of_a_mask(op, number):
    body = f"sum = ReduceSum(x)  square = Pow(sum, two)  y = {op}(square, c)"
    assert OPEN in refusal(exported(body, two=2, c=number), STEPS).message


@pytest.mark.parametrize("number", [32767, 32768, 1e6])
def test_a_large_divisor_that_people_type_stays(number):
    result = repaired(exported("y = Div(x, c)", c=number), STEPS)
    assert_computes(result, lambda x: x / np.float32(number), (1, 7, 8))


def test_a_learned_output_may_be_scaled_by_the_length():
    body = "log = Log(scale)  sum = ReduceSum(log)  y = Mul(sum, c)"
    model = exported(body, "pytorch", scale=[[[2, 3]]], c=24)
    assert "output y" in refusal(model, STEPS).message


@pytest.mark.parametrize("rows", [24, 12])
def test_a_buffer_that_is_returned_may_be_a_cache_for_one_length(rows):
    text = """g (float[1,24,8] x) => (float[?,?,?] y, float[?,?] z) {
        channels = Transpose <perm = [0, 2, 1]> (x)
        y = MaxPool <kernel_shape = [2], strides = [2]> (channels)  z = Neg("head.cache") }"""
    assert "output z" in refusal(parse(text, **{"head.cache": noise(rows, 3)}), STEPS).message
    result = repaired(parse(text, **{"head.cache": noise(10, 3)}), STEPS)
    y, z = run(result.model, x=noise(1, 6, 8))
    assert (y.shape, z.shape) == ((1, 8, 3), (10, 3))


def test_pytorch_would_have_named_a_bias():
    assert OPEN in refusal(after_a_layer("pytorch"), STEPS).message


def test_one_entry_is_no_bias_of_several_outputs():
    assert OPEN in refusal(after_a_layer("tf2onnx", np.tile(COLUMN, 3)), STEPS).message


def test_dynamo_marks_a_parameter_whatever_its_name():
    model = exported("y = Mul(x, g)", "pytorch", g=[ODD])
    assert OPEN in refusal(model, STEPS).message
    kind = {"pkg.torch.export.graph_signature.InputSpec.kind": "PARAMETER"}
    model.graph.initializers["g"].metadata_props.update(kind)
    assert_computes(repaired(model, STEPS), lambda x: x * np.float32(ODD), (1, 7, 8))


def test_dynamo_marks_an_attribute_that_is_named_like_a_parameter():
    model = exported('y = Mul(x, "head.scale")', "pytorch", **{"head.scale": [ODD]})
    assert_computes(repaired(model, STEPS), lambda x: x * np.float32(ODD), (1, 7, 8))
    kind = {"pkg.torch.export.graph_signature.InputSpec.kind": "CONSTANT_TENSOR"}
    model.graph.initializers["head.scale"].metadata_props.update(kind)
    assert OPEN in refusal(model, STEPS).message


@pytest.mark.parametrize(
    ("body", "number"),
    [
        ("y = Mul(x, c)", 24**0.3147),  # within 0.02% of e
        ("y = Mul(x, c)", 24**-0.3458),  # and of a third
        ("y = Mul(x, c)", 24**-0.25),  # 24 is also three times the width
        ("y = Add(x, c)", [ODD] * 8),
        ("y = Clip(x, , c)", 1 / math.log(25)),
        ("y = Sum(x, x, c)", ODD),
    ],
)
def test_an_odd_operand_may_come_from_the_size(body, number):
    assert OPEN in refusal(exported(body, "pytorch", c=number), STEPS).message


@pytest.mark.parametrize("number", [3.14, 0.707, 0.7071, 2.718, 0.333, float(np.float16(1 / 255))])
def test_the_first_digits_of_a_constant_are_that_constant(number):
    result = repaired(exported("y = Mul(x, c)", c=number), STEPS)
    assert_computes(result, lambda x: x * np.float32(number), (1, 7, 8))


@pytest.mark.parametrize(
    ("body", "place"),
    [
        (f"y = LeakyRelu <alpha = {24**-0.5}> (x)", "alpha"),
        (f"y = Elu <alpha = {ODD}> (x)", "alpha"),
        (f"y = Attention <q_num_heads = 4, kv_num_heads = 4, scale = {ODD}> (x, x, x)", "scale"),
    ],
)
def test_so_may_an_attribute(body, place):
    message = refusal(exported(body, opset=23), STEPS).message
    assert place in message and OPEN in message


@pytest.mark.parametrize(
    "body",
    [
        "y = LeakyRelu <alpha = 0.2> (x)",
        "y = Selu <alpha = 1.67326319, gamma = 1.05070102> (x)",
        "y = Attention <q_num_heads = 1, kv_num_heads = 1, scale = 0.353553385> (x, x, x)",
        "z = Concat <axis = 2> (x, x, x, x, x, x, x)"
        "y = Attention <q_num_heads = 8, kv_num_heads = 8, scale = 0.377964467> (z, z, z)",
    ],
)
def test_a_typed_or_known_attribute_is_a_setting(body):
    result = repaired(exported(body, opset=23), STEPS)
    assert result.ok and not result.limits
