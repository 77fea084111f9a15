"""A numpy function as the source of `repair`, `check`, `verify` and `export`."""

import numpy as np
import pytest

import onnx_mend
from tests.sources.static_sources import (
    AXES,
    BRANCHED,
    PADDED,
    PENALTY,
    SHARE,
    TWELFTHS,
    assert_equals_source,
)
from tests.support import noise, parse, run

RELU = "g (float[1,2,n] x) => (float[1,2,n] y) { y = Relu(x) }"


def relu(x):
    return np.maximum(x, 0)


def codes(result):
    return [it.code for it in result.diagnostics]


def test_the_source_settles_what_the_file_leaves_open():
    def source(x):
        return np.repeat(x, 2, 2)

    model = parse(
        "g (float[1,2,8] x) => (float[1,2,16] y) { y = Resize(x, , , sizes) }", sizes=[1, 2, 16]
    )
    with pytest.raises(onnx_mend.RepairError):
        onnx_mend.repair(model, dynamic_axes=AXES)
    result = onnx_mend.repair(model, dynamic_axes=AXES, source=source)
    assert_equals_source(result, source, [1, 7, 50])
    assert result.limits == []
    assert result.checks[-1].name == "equals-source"
    assert "n 1 to" in result.checks[-1].detail


def test_a_branch_that_the_file_lacks_becomes_a_limit_at_its_very_size():
    result = onnx_mend.repair(BRANCHED.at(16), dynamic_axes=AXES, source=BRANCHED.source)
    assert [str(it) for it in result.limits] == ["n <= 100"]
    assert "differs-from-source" in codes(result)
    assert_equals_source(result, BRANCHED.source, [100])
    with pytest.raises(Exception, match="at most 100"):
        run(result.to_proto(), x=noise(1, 2, 101))


def test_a_size_that_the_source_rejects_is_outside_the_limits():
    def source(x):
        return relu(x.reshape(1, 2, -1, 4)).reshape(x.shape)

    result = onnx_mend.repair(parse(RELU), source=source)
    assert [str(it) for it in result.limits] == ["n % 4 == 0"]


def test_to_fail_where_the_source_fails_is_no_fault():
    def source(x):
        return x[..., :: max(x.shape[2] // 4, 1)].reshape(1, 2, 4)

    model = parse(
        """g (float[1,2,n] x) => (float[1,2,4] y) {
          n = Shape <start=2> (x)  quarter = Div(n, four)  step = Max(quarter, one)
          picked = Slice(x, zero, n, two, step)  y = Reshape(picked, shape)
        }""",
        zero=[0],
        one=[1],
        two=[2],
        four=[4],
        shape=[1, 2, 4],
    )
    assert_equals_source(onnx_mend.repair(model, source=source), source, [4, 40])


def test_a_size_that_a_tracer_baked_into_a_dynamic_export_is_mended():
    def source(x):
        return x.sum(2, keepdims=True) / np.float32(x.shape[2])

    model = parse(
        "g (float[1,2,n] x) => (float[1,2,1] y) { s = ReduceSum(x, axes) y = Div(s, count) }",
        axes=[2],
        count=np.float32(211),
    )
    assert_equals_source(onnx_mend.repair(model, source=source), source, [3, 211, 500])


def test_a_model_that_equals_the_source_at_its_sample_alone_is_refused():
    def source(x):
        return x * np.float32(np.sin(x.shape[2]))

    model = parse(
        "g (float[1,2,9] x) => (float[1,2,9] y) { y = Mul(x, k) }",
        k=source(np.ones((1, 1, 9), "f"))[0, 0, 0],
    )
    with pytest.raises(onnx_mend.RepairError, match=r"against the source.*n="):
        onnx_mend.repair(model, dynamic_axes=AXES, source=source)


@pytest.mark.parametrize(
    "source",
    [
        relu,
        lambda image: (relu(image),),
        lambda feeds: {"y": relu(feeds["x"])},
        lambda **k: [relu(k["x"])],
    ],
)
def test_a_function_takes_its_inputs_by_name_in_order_or_as_a_dict(source):
    assert onnx_mend.verify(parse(RELU), source=source).ok


def test_check_and_verify_say_where_an_export_is_right():
    model = parse(RELU.replace("Relu", "Abs"))
    (fault,) = onnx_mend.check(model, source=BRANCHED.source).faults
    assert "right where n is at most 100" in fault.message
    verdict = onnx_mend.verify(model, source=BRANCHED.source)
    assert (verdict.ok, verdict.sizes) == (False, {"n": 101})
    assert onnx_mend.check(model, source=np.abs).ok


def test_check_with_a_request_reports_what_repair_would_do():
    found = onnx_mend.check(BRANCHED.at(16), dynamic_axes=AXES, source=BRANCHED.source)
    assert [it.code for it in found.faults] == ["differs-from-source"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda x: x + np.random.default_rng().random(x.shape, np.float32), "is random"),
        (lambda x: {"logits": x}, "returns nothing named 'y'"),
        (lambda x: (x, x), "returns 2 arrays"),
        (lambda x: x[0], "rank 2"),
        (lambda x, mask: x, r"does not take the model's inputs \(x\)"),
        (lambda x: 1 / 0, "it raises ZeroDivisionError"),
        ("model.py", "this is a str"),
        (dict, "pass an instance"),
    ],
)
def test_a_source_that_does_not_fit_gets_a_clear_error(source, message):
    with pytest.raises(onnx_mend.UsageError, match=message):
        onnx_mend.repair(parse(RELU), source=source)


@pytest.mark.parametrize("pair", [TWELFTHS, PADDED, PENALTY, SHARE, BRANCHED])
def test_export_learns_from_another_framework_s_static_exports(pair):
    steps = []
    result = onnx_mend.export(
        pair.source,
        noise(1, 2, 48),
        dynamic_axes=AXES,
        exporter=pair.exporter,
        progress=steps.append,
    )
    assert_equals_source(result, pair.source, [9, 48, 53, 90, 100, 101, 333])
    assert 1 <= sum(it.startswith("export ") for it in steps) <= 70
    assert ("learned-branch" in codes(result)) == (pair is BRANCHED)


def test_what_is_learned_from_exports_ends_at_the_largest_unless_that_is_lifted():
    options = {"dynamic_axes": AXES, "exporter": BRANCHED.exporter}
    (limit,) = onnx_mend.export(BRANCHED.source, noise(1, 2, 48), **options).limits
    assert (str(limit), limit.lifted_by) == ("n <= 3073", "--assume likeliest")
    lifted = onnx_mend.export(BRANCHED.source, noise(1, 2, 48), assume="likeliest", **options)
    assert lifted.limits == []


def test_a_function_needs_an_exporter_to_be_exported():
    with pytest.raises(onnx_mend.UsageError, match="exporter="):
        onnx_mend.export(relu, noise(1, 2, 4))
