import numpy as np
import onnx
import pytest

import onnx_mend
from onnx_mend import UsageError
from tests.support import noise, parse, run


def chain():
    return parse(
        """g (float[n,8] x, float[n,4] skip) => (float[n,4] y) {
            [first] a = Relu(x)
            b, c = Split<axis=1, num_outputs=2>(a)
            d = Mul(b, w)
            e = Add(d, c)
            y = Add(e, skip)
        }""",
        w=np.float32([1, 2, 3, 4]),
    )


def statuses(result):
    return {check.name: check.status for check in result.checks}


def test_outputs_drop_what_they_do_not_need():
    result = onnx_mend.repair(chain(), outputs=["d", "a"])
    assert result.after.inputs == {"x": ("n", 8)}
    assert list(result.after.outputs.items()) == [("d", ("n", 4)), ("a", ("n", 8))]
    assert statuses(result)["equals-whole"] == statuses(result)["equals-original"] == "passed"
    x = noise(3, 8)
    np.testing.assert_allclose(run(result.to_proto(), x=x)[0], x.clip(0)[:, :4] * [1, 2, 3, 4])


def test_a_cut_input_replaces_one_result_of_a_node_that_stays():
    result = onnx_mend.repair(chain(), cut_inputs="b", outputs="e", inputs={"skip": noise(2, 4)})
    assert result.after.inputs == {"x": ("n", 8), "b": ("n", 4)}
    assert statuses(result)["equals-whole"] == "passed"
    x, b = noise(3, 8), noise(3, 4)
    expected = b * np.float32([1, 2, 3, 4]) + x.clip(0)[:, 4:]
    np.testing.assert_allclose(run(result.to_proto(), x=x, b=b)[0], expected, rtol=1e-6)


def test_a_wrong_cut_fails_its_check(monkeypatch):
    from onnx_mend.verification.checks import whole

    def careless(model, cut, rules, take_part=whole.take_part):
        take_part(model, cut, rules)
        model.graph[0].op_type = "Abs"

    monkeypatch.setattr(whole, "take_part", careless)
    with pytest.raises(onnx_mend.RepairError, match="equals-whole failed"):
        onnx_mend.repair(chain(), outputs="d")


def test_a_head_that_nothing_can_run_is_dropped_before_it_counts():
    model = parse("g (float[n,4] x) => (float[?] y) { a = Sigmoid(x)  y = trt.Nms(a) }")
    model.opset_imports["trt"] = 1
    result = onnx_mend.repair(model, outputs="a")
    assert result.verified and statuses(result)["equals-whole"] == "skipped"
    assert onnx_mend.check(model, outputs="a").ok and not onnx_mend.check(model).ok


def test_a_formula_becomes_one_name_and_a_shape_gets_true_values():
    model = parse("""g (float[n,6] x) => (float[?,?] y) {
        a = Concat<axis=0>(x, x)  s = Shape(a)  t = Transpose(a)  r = Reshape(t, s)  y = Add(r, a)
    }""")
    result = onnx_mend.repair(model, cut_inputs=["a", "t", "s"])
    assert result.after.inputs == {"a": ("cut_dim0", 6), "t": (6, "cut_dim0"), "s": (2,)}
    assert result.verified


def test_the_part_is_restored_like_any_model():
    model = parse(
        "g (float[1,6] x) => (float[1,1,1] y) { a = Reshape(x, to)  y = ReduceMax(a, last) }",
        to=[1, 2, 3],
        last=[1, 2],
    )
    result = onnx_mend.repair(model, outputs="a", dynamic_batch=True)
    assert run(result.to_proto(), x=noise(5, 6))[0].shape == (5, 2, 3)


def limited():
    """Right only up to n = 6, which a guard on the output enforces."""
    model = parse(
        """g (float[6] x) => (float[12] y) {
            twice = Concat<axis=0>(x, x)  b = Neg(twice)  top = ReduceMax(b)
            a = Slice(x, start, end)  c = Add(a, top)  y = Concat<axis=0>(c, c)
        }""",
        start=[0],
        end=[6],
    )
    x = noise(4)
    example = {"x": x, "y": np.tile(x - x.min(), 2)}
    result = onnx_mend.repair(model, input_shapes={"x": ["n"]}, examples=example, verify=False)
    assert "n <= 6" in map(str, result.limits)
    return result.model


def test_the_part_of_a_repaired_model_still_fails_outside_its_limits():
    part = onnx_mend.repair(limited(), outputs="c", verify=False).to_proto()
    assert run(part, x=noise(4))[0].shape == (4,)
    with pytest.raises(Exception, match="n is at most 6"):
        run(part, x=noise(8))
    with pytest.raises(UsageError, match="cut the model as it was before"):
        onnx_mend.repair(limited(), cut_inputs="twice", outputs="top", verify=False)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"outputs": "skips"}, "no value 'skips' to cut at. Did you mean 'skip' or "),
        ({"cut_inputs": "first"}, "That is a node, which gives 'a'"),
        ({"cut_inputs": "e", "outputs": "d"}, "no output of the part is computed from 'e'"),
        ({"outputs": "d", "source": abs}, "repair with it first, then cut"),
        ({"outputs": [3]}, "by its name"),
        ({"rename": {"d": "z"}}, "no input or output 'd'"),
        ({"rename": {"x": "y"}}, "two inputs or outputs would be named 'y'"),
        ({"rename": {"x": ""}}, "is no name"),
    ],
)
def test_a_bad_name_is_told(keywords, message):
    with pytest.raises(UsageError, match=message):
        onnx_mend.repair(chain(), verify=False, **keywords)


def test_names_may_be_listed_with_commas():
    assert list(onnx_mend.run_passes(chain(), "", outputs="a, d").after.outputs) == ["a", "d"]


def test_renaming_swaps_names_and_takes_those_of_inner_values():
    renames = {"x": "skip", "skip": "x", "y": "w"}
    result = onnx_mend.repair(chain(), rename=renames, verify=False)
    onnx.checker.check_model(renamed := result.to_proto(), full_check=True)
    assert [value.name for value in renamed.graph.output] == ["w"] and result.renamed == renames
    x, skip = noise(2, 8), noise(2, 4)
    np.testing.assert_array_equal(run(renamed, skip=x, x=skip), run(chain(), x=x, skip=skip))


@pytest.mark.parametrize("name", ["x", "image"])
def test_a_shape_takes_the_old_name_or_the_new(name):
    shapes = {name: ["rows", 8]}
    result = onnx_mend.repair(chain(), rename={"x": "image"}, input_shapes=shapes, verify=False)
    assert result.after.inputs["image"] == ("rows", 8)
