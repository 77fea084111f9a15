"""Static, relabelled and traced models, and what a request may ask for."""

import numpy as np
import pytest

import onnx_mend
from tests.repair.support import assert_computes, findings, limits, refusal, repaired
from tests.support import noise, parse, run

TABLE = noise(6, 4, seed=1)


def model(declared, output="?,?,?,?", annotations=""):
    return parse(
        f"""g (float[{declared}] x) => (float[{output}] y) {annotations} {{
        placed = Add(x, table)
        y = Reshape(placed, heads) }}""",
        table=TABLE,
        heads=[1, 6, 2, 2],
    )


def expected(x):
    return (x + TABLE[: x.shape[1]]).reshape(*x.shape[:2], 2, 2)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (model("1,6,4"), {"input_shapes": {"x": ["batch", "seq", 4]}}),
        (model("1,6,4"), {"dynamic_axes": {"x": {0: "batch", 1: "seq"}}}),
        (model("1,6,4"), {"dynamic_axes": {"x": [0, 1]}}),
        (model("batch,seq,4", annotations="<float[1,6,4] placed>"), {}),
        (model("batch,seq,4"), {}),
        (model("batch,seq,4"), {"sample": {"batch": 1, "seq": 6}}),
        (model("-1,-1,4"), {}),
    ],
    ids=["shapes", "axes", "list of axes", "stale annotation", "no annotation", "sample", "-1"],
)
def test_each_way_in_gives_the_same_model(source, options):
    assert_computes(onnx_mend.repair(source, **options), expected, (1, 6, 4), (3, 2, 4))


def test_a_relabelling_is_reported_with_the_old_sizes():
    source = "g (float[b,seq] x) => (float[2,6] y) <float[2,6] t> { t = Abs(x) y = Neg(t) }"
    result = repaired(parse(source))
    assert "b=2, seq=6" in findings(result, "relabelled-inputs")[0].message


def test_a_sample_that_the_file_does_not_tell_is_asked_for():
    source = parse("g (float[1,h,w] x) => (float[24] y) { y = Reshape(x, t) }", t=[24])
    assert "--sample h=SIZE --sample w=SIZE" in refusal(source).hint
    assert "--sample h=SIZE --sample w=SIZE" in refusal(source, {"x": [1, "h", "w"]}).hint
    assert_computes(repaired(source, sample={"h": 4, "w": 6}), np.ravel, (1, 3, 5))


def test_a_model_moves_to_another_static_size():
    result = onnx_mend.repair(model("1,6,4"), input_shapes={"x": [3, 5, 4]})
    assert list(result.model.graph.inputs[0].shape) == [3, 5, 4]
    assert list(result.model.graph.outputs[0].shape) == [3, 5, 2, 2]
    assert_computes(result, expected, (3, 5, 4))


def test_a_static_size_past_a_table_is_refused():
    assert "<= 6" in refusal(model("1,6,4"), {"x": [1, 7, 4]}).message


def test_a_number_fixes_a_dynamic_dim():
    source = parse("g (float[n,4] x) => (float[n,4] y) { y = Relu(x) }")
    assert list(repaired(source, {"x": [5, 4]}).model.graph.outputs[0].shape) == [5, 4]


def test_outputs_can_be_named_as_in_torch():
    result = repaired(model("1,6,4"), dynamic_axes={"x": {1: "seq"}, "y": {1: "steps"}})
    assert result.model.graph.outputs[0].shape[1] == "steps"


JOINED = """g (float[2,4] x, float[3,4] z, float[5,1] mask) => (float[?,?] y) {
    both = Concat <axis = 0> (x, z)
    y = Mul(both, mask) }"""


def test_a_dim_that_follows_from_others_is_a_limit():
    result = repaired(parse(JOINED), {"x": ["past", 4], "z": ["seq", 4], "mask": ["total", 1]})
    assert limits(result) == ["total == past + seq"]
    assert run(result.model, x=noise(1, 4), z=noise(6, 4), mask=noise(7, 1))[0].shape == (7, 4)


def test_two_names_for_what_must_be_one_dim_are_refused():
    source = parse("g (float[3] x, float[3] z) => (float[3] y) { y = Add(x, z) }")
    assert "give them one name" in refusal(source, {"x": ["n"], "z": ["m"]}).hint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shapes": {"xx": [1, 6, 4]}}, "no input named 'xx'. Did you mean 'x'"),
        ({"input_shapes": {"x": [1, 6]}}, "does not fit"),
        ({"input_shapes": {"x": [-2, 6, 4]}}, "a name or a size"),
        ({"input_shapes": {"x": ["n", "n", 4]}}, "have the sizes 1 and 6"),
        ({"dynamic_axes": {"x": {3: "n"}}}, "no axis 3"),
        ({"sample": {"seq": 6}}, "no input dim does"),
        ({"dynamic_axes": {"x": {1: "seq"}}, "sample": {"seq": 7}}, "the model has 6"),
    ],
)
def test_a_request_that_does_not_fit_is_a_usage_error(options, message):
    with pytest.raises(onnx_mend.UsageError, match=message):
        onnx_mend.repair(model("1,6,4"), **options)


def test_a_table_that_only_broadcasts_is_cut_once_the_sample_is_given():
    source = parse("g (float[n,4] x) => (float[?,4] y) { y = Add(x, table) }", table=TABLE)
    assert_computes(repaired(source), lambda x: x + TABLE, (1, 4), (6, 4))
    assert_computes(repaired(source, sample={"n": 6}), lambda x: x + TABLE[:1], (1, 4))


@pytest.mark.parametrize(
    ("declared", "op_type", "target"), [("a,b,c", "Reshape", [4, 2, 3]), ("a,b", "Expand", [3, 4])]
)
def test_a_literal_target_alone_does_not_tell_the_sample(declared, op_type, target):
    """The input may as well have been [2, 3, 4], or [3, 1]."""
    source = parse(f"g (float[{declared}] x) => (float[?] y) {{ y = {op_type}(x, t) }}", t=target)
    result = repaired(source, assume="same-area")
    assert findings(result, "dim-restricted")
    assert [node.op_type for node in result.model.graph] == [op_type]


def test_a_traced_batch_leaves_a_deliberate_resize_alone():
    source = parse(
        """g (float[batch,1,h,w] x) => (float[batch,16] y) {
        fitted = Resize <axes = [2, 3]> (x, "", "", sizes)
        y = Reshape(fitted, flat) }""",
        sizes=[4, 4],
        flat=[1, 16],
    )
    result = repaired(source, sample={"batch": 1, "h": 4, "w": 4})
    assert run(result.model, x=noise(3, 1, 6, 9))[0].shape == (3, 16)


@pytest.mark.parametrize("assume", [[], ["likeliest"]])
def test_a_batch_that_is_squeezed_away_is_no_sign_of_relabelling(assume):
    source = parse(
        """g (float[batch,n,4] x) => (float[3,4] y) {
            row = Squeeze(x, first)
            y, places = TopK <axis = 0> (row, k) }""",
        first=[0],
        k=[3],
    )
    result = repaired(source, assume=assume)
    assert_computes(result, lambda x: -np.sort(-x[0], axis=0)[:3], (1, 7, 4))
