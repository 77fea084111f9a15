"""A declared output is its author's claim, and --output-shape is the user's."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from tests.repair.support import assert_computes, refusal, repaired
from tests.support import parse
from tests.text.oracles import max_pool, nearest

RESIZE = 'Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
SIGNAL = {"x": [1, 1, "n"]}


def mask(source="1,1,n", declared="1,1,n"):
    return parse(
        f"""g (float[{source}] x) => (float[{declared}] y) {{
            half = MaxPool <kernel_shape = [2], strides = [2]> (x)
            y = {RESIZE} (half, "", "", to) }}""",
        to=[1, 1, 22],
    )


def following(x):
    return nearest(max_pool(x, 2, 2), x.shape[2])


def test_a_declared_dim_that_a_literal_holds_is_refused_with_both_readings():
    assert "fits both n (follow-upstream) and 22 (literal-stays)" in refusal(mask()).message


def test_the_refusal_offers_the_outputs_shape():
    assert "--output-shape y:1,1,n" in refusal(mask()).hint


def test_a_declared_dim_that_a_crop_caps_is_refused():
    model = parse(
        "g (float[n] x) => (float[n] y) { wide = Pad(x, pads)\n y = Slice(wide, start, end) }",
        pads=[0, 2],
        start=[0],
        end=[22],
    )
    assert refusal(model).code == "size-unresolved"


def test_a_false_name_on_a_weights_axis_is_only_corrected():
    model = parse(
        "g (float[n,1] x) => (float[1,n] y) { m = ReduceMax(x)\n y = MatMul(m, w) }",
        w=np.float32([[3, 1, 4, 1, 5, 9]]),
    )
    assert repaired(model).after.outputs["y"] == (1, 6)


@pytest.mark.parametrize(
    ("model", "shapes"),
    [(mask(), None), (mask("1,1,22", "1,1,22"), SIGNAL)],
    ids=["traced", "static"],
)
def test_an_output_shape_is_an_equation(model, shapes):
    result = repaired(model, shapes, output_shapes={"y": ["_", None, "n"]})
    assert_computes(result, following, (1, 1, 9), (1, 1, 30))
    assert result.after.outputs["y"] == (1, 1, "n")


def test_an_output_shape_may_be_an_expression_and_have_the_batch():
    shapes, wanted = {"x": ["batch", 1, "n"]}, {"": ["batch", 1, "2*(n//2)"]}
    result = repaired(mask("1,1,22", "1,1,22"), shapes, output_shapes=wanted)
    assert_computes(result, lambda x: nearest(max_pool(x, 2, 2), 8), (3, 1, 9))


def test_an_output_shape_may_say_that_the_literal_is_meant():
    result = repaired(mask(), output_shapes={"y": [1, 1, 22]})
    assert_computes(result, lambda x: nearest(max_pool(x, 2, 2), 22), (1, 1, 9))


def test_an_output_shape_that_cannot_hold_is_refused():
    model = parse("g (float[n] x) => (float[?] y) { y = Concat <axis = 0> (x, x) }")
    assert refusal(model, output_shapes={"y": ["n"]}).code == "output-shape-differs"


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"z": [1, 1, "n"]}, "no output named 'z'"),
        ({"y": [1, "n"]}, "does not fit"),
        ({"y": [1, 1, "m"]}, "'m'"),
    ],
)
def test_a_wrong_output_shape_names_its_cause(wanted, cause):
    with pytest.raises(onnx_mend.UsageError, match=cause):
        repaired(mask(), output_shapes=wanted)


@pytest.mark.parametrize("text", ["y:1,1,n", "y=1x1xn", "y[_, _, n]", "-1,1,n", "*:?,?,n"])
def test_it_is_spelt_like_an_input_shape(text, tmp_path):
    onnx.save(ir.to_proto(mask()), tmp_path / "m.onnx")
    words = ["repair", str(tmp_path / "m.onnx"), "-o", str(tmp_path / "o.onnx"), "--no-verify"]
    assert main([*words, "--output-shape", text]) == 0
    assert onnx_mend.inspect(tmp_path / "o.onnx")["outputs"][0]["shape"] == [1, 1, "n"]


def test_a_relabelled_export_whose_reshape_takes_up_the_batch_is_restored():
    model = parse(
        """g (float[batch,n,6] x) => (float[2,5,2,1] y) <float[2,5,6] copy> {
            copy = Identity(x)
            heads = Reshape(copy, to)
            last = Transpose <perm = [0, 1, 3, 2]> (heads)
            mixed = MatMul(last, square)
            back = Transpose <perm = [0, 1, 3, 2]> (mixed)
            y = ReduceSum(back, axis) }""",
        to=[2, 5, -1, 3],
        square=np.eye(2, dtype=np.float32),
        axis=[3],
    )
    result = repaired(model)
    assert_computes(result, lambda x: x.reshape(3, 7, 2, 3).sum(3, keepdims=True), (3, 7, 6))


def test_a_relabelled_model_with_an_open_choice_is_not_left_at_its_sample():
    model = parse(
        """g (float[batch,n] x) => (float[2,6] y) {
            faded = Mul(x, fade)
            y = Reshape(faded, to) }""",
        fade=np.float32([1, 4, 9, 16, 25, 36]) / 36,
        to=[2, 6],
    )
    faded = model.graph[0].outputs[0]
    faded.shape, faded.dtype = ir.Shape([2, 6]), ir.DataType.FLOAT
    assert "scaled to the length" in refusal(model).message
