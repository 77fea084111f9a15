"""A declared output is its author's claim, and --output-shape is the user's."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from tests.repair.support import assert_computes, findings, limits, refusal, repaired
from tests.support import noise, parse, run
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


def relabelled(body, output, **constants):
    return parse(f"g (float[1,n,8] x) => (float[{output}] y) {{ {body} }}", **constants)


def annotate_as_static(model):
    value = next(it for it in model.graph if it.op_type != "Constant").outputs[0]
    value.dtype, value.shape = ir.DataType.FLOAT, ir.Shape([1, 22, 8])


def test_a_length_that_only_broadcasts_against_a_table_was_relabelled():
    model = relabelled("y = Add(x, steps)", "1,22,8", steps=np.float32(np.arange(22))[:, None])
    assert_computes(repaired(model), lambda x: x + np.arange(9)[:, None], (1, 9, 8))


def test_static_annotations_show_a_relabelling_where_the_output_is_static_at_any_size():
    body = "active = Relu(x)  y = Gather <axis = 1> (active, middle)"
    model = relabelled(body, "1,8", middle=11)
    annotate_as_static(model)
    assert "(middle-step)" in refusal(model).message


def test_a_model_that_begins_with_a_resize_keeps_it_whatever_its_annotations_say():
    model = relabelled('half = Neg(x)  y = Resize(half, "", "", sizes)', "1,22,8", sizes=[1, 22, 8])
    annotate_as_static(model)
    assert run(repaired(model).model, x=noise(1, 9, 8))[0].shape == (1, 22, 8)


def traced(body, **constants):
    return parse(f"g (float[batch,n] x) => (float[batch,?] y) {{ {body} }}", **constants)


def test_a_dynamic_export_states_the_two_lengths_that_broadcast():
    (limit,) = repaired(traced("y = Add(x, table)", table=noise(22))).limits
    assert [n for n in range(50) if limit.holds({"n": n})] == [1, 22]
    assert limit.in_words() == "n is 1 or 22"


def test_either_part_of_a_traced_split_may_hold_the_length():
    body = "head, tail = Split <axis = 1> (x, parts)  y = Concat <axis = 1> (tail, head)"
    result = repaired(traced(body, parts=[17, 5]))
    assert limits(result) == ["n == 22"]
    assert "--sample n=22" in findings(result, "dim-restricted")[0].hint
    assert "(cut-from-end)" in refusal(traced(body, parts=[17, 5]), sample={"n": 22}).message
