"""--input-value."""

import numpy as np
import pytest

import onnx_mend
from onnx_mend.cli.flags import parse_input_values
from tests.support import noise, op_types, parse, run


def by_rate():
    return parse(
        """g (float[batch,n] x, int64 sr) => (float[batch,n] y) <int64 wide = {16000}> {
            is_wide = Equal(sr, wide)
            y = If(is_wide) <then_branch = t () => (float[?,?] a) { a = Relu(x) },
                             else_branch = e () => (float[?,?] b) { b = Neg(x) }>
        }"""
    )


def summed(declared):
    return parse(
        f"g (float[batch,3] x, {declared} v) => (float[batch,3] y) "
        "{ c = Cast<to = 1>(v) y = Add(x, c) }"
    )


@pytest.mark.parametrize(("rate", "branch"), [(16000, "Relu"), (8000, "Neg")])
def test_what_follows_from_the_value_is_folded(rate, branch):
    result = onnx_mend.repair(by_rate(), input_values={"sr": rate}, input_shapes={"": [1, "_"]})
    assert result.verified
    assert op_types(result.model) == [branch]
    assert (list(result.before.inputs), list(result.after.inputs)) == (["x", "sr"], ["x"])


@pytest.mark.parametrize(
    ("declared", "text", "added"),
    [
        ("float[3]", "v=0.5,1,2", [0.5, 1, 2]),
        ("float[1,3]", "v=[0.5, 1, 2]", [0.5, 1, 2]),
        ("int32[?,3]", "v=[[1,2,3]]", [1, 2, 3]),
        ("int64[batch,3]", "v=2", 2),
        ("bool[1]", "v=True", 1),
        ("float16", "v=-1e1", -10),
    ],
)
def test_a_value_takes_the_type_and_shape_of_its_input(declared, text, added):
    values = parse_input_values([text])
    result = onnx_mend.repair(summed(declared), input_values=values, verify=False)
    x = noise(4, 3)
    np.testing.assert_allclose(run(result.model, x=x)[0], x + np.float32(added))


def test_one_number_follows_the_dims_of_the_other_inputs():
    model = parse("g (float[b,n] x, int64[b,n] v) => (int64[b,n] v) { }")
    result = onnx_mend.repair(model, input_values={"v": 7}, verify=False)
    assert result.after.outputs.keys() == {"v"}
    assert run(result.model, x=noise(2, 3))[0].tolist() == [[7] * 3] * 2


def test_a_value_replaces_a_default():
    model = parse("g (float[3] x, float[3] v) => (float[3] y) { y = Add(x, v) }", v=noise(3))
    result = onnx_mend.repair(model, input_values={"v": 0}, verify=False)
    assert list(result.model.graph.initializers) == []


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        ("int64", 0.5, "is INT64, and cannot be 0.5"),
        ("uint8", 300, "cannot be 300"),
        ("bool", 2, "cannot be 2"),
        ("float16", 1e9, "is FLOAT16"),
        ("float", "loud", "cannot be 'loud'"),
        ("float[3]", [[1], [2, 3]], "cannot be"),
        ("float[3]", None, "cannot be None"),
        ("float[3]", [1, 2], "its value has \\[2\\]"),
        ("float[k,3]", 1, "no other input tells the size of k"),
    ],
)
def test_a_value_that_does_not_fit_is_a_usage_error(declared, value, message):
    with pytest.raises(onnx_mend.UsageError, match=message):
        onnx_mend.repair(summed(declared), input_values={"v": value})


def test_test_inputs_and_examples_may_hold_the_same_value_only():
    x, values = noise(2, 5), {"sr": 8000}
    given = {"x": x, "sr": np.array(8000)}
    result = onnx_mend.repair(
        by_rate(), input_values=values, inputs=given, examples=[{**given, "y": -x}, by_rate()]
    )
    assert result.verified
    with pytest.raises(onnx_mend.UsageError, match="differs from its --input-value"):
        onnx_mend.repair(by_rate(), input_values={"sr": 16000}, inputs=given)
