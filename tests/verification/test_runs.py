"""Equality, running at new sizes, declared dims, the checker, and pinned dims."""

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Limit, Severity
from onnx_mend.ir_utils.files import load_model, to_proto
from onnx_mend.passes.request import SizeRequest
from onnx_mend.verification import VerifyOptions
from tests.support import FIXTURES, noise, parse
from tests.verification.models import failed, ints, unary, verdicts

REPAIRED = [Diagnostic(code="any", severity=Severity.REPAIR, message="a size was mended")]


def test_an_unchanged_model_passes_at_several_sizes():
    results = verdicts(unary("y = Relu(x)"), unary("y = Relu(x)"))
    for name in ("onnx-checker", "equals-original", "runs", "declared-dims", "batch-rows"):
        assert results[name].status == "passed"
    assert results["equals-original"].detail.count("batch=") == 3
    assert results["padding"].status == "skipped"


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_a_rewrite_that_is_one_percent_off_fails_at_any_scale(scale):
    original = unary("y = Mul(x, k)", k=np.float32(scale))
    results = verdicts(original, unary("y = Mul(x, k)", k=np.float32(scale * 1.01)))
    assert failed(results) == ["equals-original"]
    assert results["equals-original"].node == "Mul_y"


def test_nans_must_be_where_the_original_has_them():
    root = "n = Neg(x) m = Abs(x) s = Add(n, x) d = Sub(x, m) y = Sqrt(d)"
    assert not failed(verdicts(unary(root), unary(root)))
    assert failed(verdicts(unary(root), unary("y = Sub(x, x)"))) == ["equals-original"]


def test_a_missing_output_fails():
    original = parse("g (float[n] x) => (float[n] y, float[n] z) { y = Relu(x) z = Neg(x) }")
    results = verdicts(original, unary("y = Relu(x)", "n"))
    assert "z is missing" in results["equals-original"].detail


def test_a_frozen_model_is_compared_at_the_sample_and_run_on_both_sides_of_it():
    results = verdicts(unary("y = Relu(x)", "1, 20"), unary("y = Relu(x)", "batch, seq"))
    assert results["equals-original"].detail.endswith("at batch=1, seq=20")
    assert "seq=11" in results["runs"].detail and "seq=25" in results["runs"].detail


def test_a_site_that_the_analysis_cannot_see_fails_when_run():
    body = "y = Gather<axis=1>(x, last)"
    results = verdicts(unary(body, "1, 20", last=ints(19)), unary(body, "1, seq", last=ints(19)))
    assert failed(results) == ["runs"]
    assert results["runs"].node == "Gather_y"
    assert results["runs"].sizes["seq"] < 20


@pytest.mark.parametrize(
    ("body", "constants", "words"),
    [
        ("y = Add(x, table)", {"table": noise(6)}, "seq is dynamic in name only"),
        ("y = Reshape(x, to)", {"to": ints(2, 6)}, "batch is dynamic in name only"),
        ("t = Transpose(x) y = MatMul(t, w)", {"w": noise(2, 2)}, "batch is dynamic in name"),
        ("y = Reshape(x, to)", {"to": ints(-1, 6)}, "batch is mixed with another dim"),
    ],
)
def test_a_dim_that_the_graph_pins_fails(body, constants, words):
    results = verdicts(unary(body, "2, 6", **constants), unary(body, "batch, seq", **constants))
    assert results["dynamic-dims"].status == "failed"
    assert words in results["dynamic-dims"].detail


def test_sides_that_must_stay_equal_fail():
    body = "t = Transpose(x) y = Add(x, t)"
    results = verdicts(unary(body, "6, 6"), unary(body, "height, width"))
    assert "height and width cannot differ" in results["dynamic-dims"].detail


@pytest.mark.parametrize(("names", "status"), [("seq target", "failed"), ("a_1 b_1", "passed")])
def test_lengths_of_two_inputs_that_were_named_apart_must_be_able_to_differ(names, status):
    def both(first, second):
        inputs = f"float[2, {first}] a, float[2, {second}] b"
        return parse(f"g ({inputs}) => (float[?, ?] y) {{ y = Add(a, b) }}")

    assert verdicts(both(6, 6), both(*names.split()))["dynamic-dims"].status == status


def test_a_pin_is_a_fault_only_if_the_dim_was_asked_for():
    original, result = (unary("y = Add(x, t)", "batch, size", t=noise(6)) for _ in range(2))
    assert not failed(verdicts(original, result))
    request = SizeRequest(dynamic_axes={"x": [1]})
    assert failed(verdicts(original, result, request=request)) == ["dynamic-dims"]


def test_limits_are_respected():
    body = "y = Gather(x, index)"
    limit = Limit(18, "<=", dims.symbol("seq"))
    models = [unary(body, shape, index=ints(17)) for shape in ("20", "seq")]
    assert failed(verdicts(*models)) == ["runs"]
    assert verdicts(*models, limits=[limit])["runs"].status == "passed"


@pytest.mark.parametrize(("rows", "status"), [(6, "passed"), (1, "failed")])
def test_past_a_limit_the_result_must_fail(rows, status):
    body = "n = Shape(x) part = Slice(table, zero, n) y = Add(x, part)"
    models = [unary(body, shape, table=noise(rows), zero=ints(0)) for shape in ("6", "seq")]
    result = verdicts(*models, limits=[Limit(dims.symbol("seq"), "<=", 6, "Add_y")])["past-limits"]
    assert (result.status, result.sizes) == (status, {"seq": 7})


def test_the_end_of_a_table_is_no_fault():
    body = """n = Size(x) places = Range(zero, n, one) rows = Gather(table, places)
              y = Add(x, rows)"""
    constants = {"zero": np.int64(0), "one": np.int64(1), "table": noise(20)}
    results = verdicts(unary(body, "20", **constants), unary(body, "seq", **constants))
    assert results["runs"].status == "passed"


def test_a_failure_at_an_ordinary_size_is_a_finding_until_the_users_inputs_run():
    original, result = (unary("y = Gather(x, index)", "size", index=ints(9)) for _ in range(2))
    failure = verdicts(original, result)["runs"]
    assert (failure.status, failure.node, failure.sizes) == ("failed", "Gather_y", {"size": 7})
    results = verdicts(original, result, VerifyOptions(inputs={"x": noise(12)}))
    assert results["equals-original"].status == "passed"
    assert "not at size=7" in results["runs"].detail


def test_a_result_that_fails_where_the_original_runs_fails():
    results = verdicts(
        unary("y = Gather(x, index)", "n", index=ints(-1)),
        unary("y = Gather(x, index)", "n", index=ints(9)),
    )
    assert "the original runs, and the result fails" in results["runs"].detail


def test_an_original_that_never_runs_excuses_nothing():
    broken = unary("y = Expand(x, to)", "n", to=ints(-1))
    partly = unary("y = Gather(x, index)", "n", index=ints(9))
    assert failed(verdicts(broken, partly, diagnostics=REPAIRED)) == ["runs"]


def test_models_that_run_on_no_generated_input_fail():
    original, result = (unary("y = Gather(x, index)", "n", index=ints(10**6)) for _ in range(2))
    results = verdicts(original, result)
    assert failed(results) == ["runs"]
    assert "--inputs" in results["runs"].detail


def test_zero_resize_sizes_skip_only_the_comparison():
    zeroed, right = (load_model(FIXTURES / f"yolos/{it}.onnx") for it in ("zeroed", "reference"))
    results = verdicts(zeroed, right, diagnostics=REPAIRED)
    assert "the original does not run" in results["equals-original"].detail
    assert results["runs"].status == results["batch-rows"].status == "passed"


@pytest.mark.parametrize("declared", [["batch", "batch"], ["2*batch", 4], [3, 4], ["batch"]])
def test_a_false_annotation_fails(declared):
    original, result = (unary("h = Relu(x) y = Neg(h)") for _ in range(2))
    result.graph[0].outputs[0].shape = ir.Shape(declared)
    result.graph[0].outputs[0].dtype = ir.DataType.FLOAT
    results = verdicts(original, result)
    assert results["declared-dims"].status == "failed"
    assert results["declared-dims"].node == "Relu_h"


def test_declared_expressions_are_evaluated():
    original, result = (unary("y = Concat<axis=0>(x, x)") for _ in range(2))
    result.graph.outputs[0].shape = ir.Shape(["2*batch", "anything"])
    assert verdicts(original, result)["declared-dims"].status == "passed"


def test_an_invalid_result_fails_the_checker():
    results = verdicts(unary("y = Relu(x)"), unary("y = Add(x, k)", k=ints(1)))
    assert failed(results) == ["onnx-checker", "runs"]


@pytest.mark.parametrize("body", ["y = Add(x)", "y = Loop(x)", 'y = Softmax<axis="a">(x)'])
def test_a_malformed_result_is_a_failure_and_no_exception(body):
    assert failed(verdicts(unary("y = Relu(x)"), unary(body))) == ["onnx-checker", "runs"]


def test_an_operator_that_only_onnxruntime_knows_is_left_to_it():
    body = "y = SimplifiedLayerNormalization(x, scale)"
    results = verdicts(unary(body, scale=noise(4)), unary(body, scale=noise(4)))
    assert results["onnx-checker"].status == "skipped"
    assert results["equals-original"].status == "passed"


def test_a_missing_kernel_is_a_fault():
    unknown = "y = local.Mystery(x)"
    results = verdicts(unary(unknown), unary(unknown))
    assert failed(results) == ["runs"]
    assert "onnxruntime cannot run" in results["runs"].detail
    assert failed(verdicts(unary("y = Relu(x)"), unary(unknown))) == ["runs"]


def test_random_outputs_are_compared_with_the_noise_held_still():
    def noisy(gain):
        body = "n = RandomNormalLike(x) u = RandomUniformLike(x) s = Sum(x, n, u) y = Mul(s, k)"
        return unary(body, k=np.float32(gain))

    original = noisy(1)
    before = to_proto(original).SerializeToString()
    results = verdicts(original, noisy(1))
    assert "is random" in results["equals-original"].detail
    assert results["equals-original"].status == "skipped"
    assert results["equals-without-noise"].status == results["batch-rows"].status == "passed"
    assert to_proto(original).SerializeToString() == before
    assert failed(verdicts(original, noisy(2))) == ["equals-without-noise"]


def test_a_move_to_another_static_size_is_checked_through_the_dynamic_form():
    def check(dynamic, moved):
        form = unary(dynamic, "1, seq")
        return verdicts(unary("y = Relu(x)", "1, 8"), unary(moved, "1, 12"), dynamic_form=form)

    results = check("y = Relu(x)", "y = Relu(x)")
    assert results["equals-original"].sizes == {"seq": 8}
    assert results["equals-dynamic-form"].sizes == {}
    assert not failed(results) and results["equals-dynamic-form"].status == "passed"
    assert failed(check("y = Relu(x)", "y = Abs(x)")) == ["equals-dynamic-form"]
    assert failed(check("y = Abs(x)", "y = Abs(x)")) == ["equals-original"]


def test_a_cache_is_fed_so_that_it_grows():
    def decoder():
        return parse(
            """g (float[batch, seq, 32] query, int64[batch, total] attention_mask,
                  float[batch, 1, past, head] key, float[batch, 1, past, head] value)
                => (float[?, ?, ?] y, float[batch, 1, total, head] keys,
                    float[batch, 1, total, head] values) {
                count = ReduceSum<keepdims=0>(attention_mask, one)
                last = Sub(count, one)
                last32 = Cast<to=6>(last)
                width = Shape<start=1>(attention_mask)
                width32 = Cast<to=6>(width)
                y, keys, values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
                    query, "", "", key, value, last32, width32)
            }""",
            one=ints(1),
        )

    results = verdicts(decoder(), decoder())
    assert not failed(results)
    sizes = results["equals-original"].sizes
    assert sizes["total"] == sizes["past"] + sizes["seq"] and sizes["head"] == 8
    assert results["cache-steps"].status == "passed"
    legalised = onnx_mend.repair(decoder(), target="iree").checks
    assert {it.name: it.status for it in legalised}["equals-original"] == "passed"


def test_a_fault_that_the_original_shares_is_a_failure():
    mistyped = unary("y = Add(x, k)", k=ints(1))
    assert failed(verdicts(mistyped, mistyped)) == ["onnx-checker", "runs"]
    out_of_range = unary("y = Gather<axis=1>(x, index)", index=ints(9))
    assert failed(verdicts(out_of_range, out_of_range)) == ["runs"]


def test_the_checker_sees_past_an_operator_that_it_does_not_know():
    body = "h = SimplifiedLayerNormalization(x, scale) y = Relu<{}>(h)"
    models = (unary(body.format(it).replace("<>", ""), scale=noise(4)) for it in ("", "axis=1"))
    assert verdicts(*models)["onnx-checker"].status == "failed"


def test_an_output_whose_rank_changes_with_the_batch_is_no_fault():
    model = parse("g (float[batch, 1] x) => (float y) { y = Squeeze(x) }")
    assert not failed(verdicts(model, model))


def test_a_limit_that_a_healthy_model_runs_past_is_no_fault():
    model = unary("y = Relu(x)", "seq")
    results = verdicts(model, model, limits=[Limit(dims.symbol("seq"), "<=", 30, "Relu_y")])
    assert "as the original does" in results["past-limits"].detail and not failed(results)
