"""Success means that the result ran, for `repair` and for `check`."""

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from tests.support import noise, parse
from tests.verification.models import failed, ints, unary, verdicts

ON_STRINGS = "g (string[1,1,2,2] x) => (string[1,4,1,1] y) { y = SpaceToDepth<blocksize=2>(x) }"


@pytest.mark.parametrize(
    ("model", "node", "words"),
    [
        (unary("y = Rleu(x)"), "Rleu_y", "Rleu"),
        (unary("y = local.Mystery(x)"), "Mystery_y", "--no-verify"),
        (parse(ON_STRINGS, 13), "SpaceToDepth_y", "implementation"),
        (unary("a = Sub(x, x) y = Div(a, a)"), "Div_y", "NaN"),
        (parse("g (complex64[n] x) => (complex64[n] y) { y = Identity(x) }"), None, "no values"),
    ],
)
def test_a_model_that_gives_no_result_is_a_finding(model, node, words):
    (failure,) = onnx_mend.repair(model, force=True).failed_checks
    assert (failure.name, failure.node) == ("runs", node) and words in failure.detail
    (fault,) = onnx_mend.check(model).faults
    assert (fault.code, fault.node) == ("check-failed", node)
    assert onnx_mend.check(model, verify=False).ok and onnx_mend.repair(model, verify=False).ok


@pytest.mark.parametrize(
    "graph",
    [
        "(bfloat16[n,4] x) => (bfloat16[n,4] y) { a = Cast<to=1>(x) y = Cast<to=16>(a) }",
        "(bfloat16[n] x) => (bfloat16[n] x) {}",
        "(seq(float[n,4]) x) => (float[?,4] y) { y = ConcatFromSequence<axis=0>(x) }",
        "(float[n] x) => (float[n] y) { a = Sub(x, x) y = Log(a) }",
    ],
)
def test_rare_types_and_infinite_outputs_run(graph):
    assert onnx_mend.repair(parse(f"g {graph}")).verified


def test_an_overflow_of_made_up_inputs_is_no_finding_and_one_of_given_inputs_is():
    body = "a = Mul(x, big) b = Mul(a, big) c = Sub(b, b) y = Add(x, c)"
    model = unary(body, big=np.float32(1e30))
    assert onnx_mend.check(model).ok
    assert not onnx_mend.check(model, input_ranges={"x": (1, 2)}).ok


def test_the_optimiser_may_read_float16_weights_from_their_file(tmp_path):
    body = "e = Gather(w, i) a = Mul(e, gain) z = MatMul(a, w) y = Cast<to=1>(z)"
    weights = {"w": np.float16(noise(600, 600) / 30), "gain": np.float16(noise(600))}
    model = parse(f"g (int64[n] i) => (float[n,600] y) {{ {body} }}", **weights)
    ir.save(model, tmp_path / "m.onnx", external_data="m.data")
    (runs,) = (it for it in onnx_mend.repair(tmp_path / "m.onnx").checks if it.name == "runs")
    assert runs.status == "passed" and "optimiser off and on" in runs.detail


def test_a_limit_of_cost_leaves_a_model_unverified_if_it_loads():
    huge = "big = Expand(x, size) s = ReduceSum<keepdims=0>(big) y = {}(x, s)"
    diagnosis = onnx_mend.check(unary(huge.format("Add"), "1", size=ints(10**10)))
    assert diagnosis.ok and [found.code for found in diagnosis.diagnostics] == ["not-run"]
    assert not onnx_mend.check(unary(huge.format("local.Add"), "1", size=ints(10**10))).ok


def test_what_the_cleanup_mends_is_a_fault():
    model = unary("unused = Where(yes, yes, yes) y = Relu(x)", yes=np.array([True]))
    assert [found.code for found in onnx_mend.repair(model).repairs] == ["did-not-run"]
    assert [found.code for found in onnx_mend.check(model).faults] == ["did-not-run"]


def test_a_loop_state_that_grows_is_not_declared_fixed():
    model = parse(
        """g (float[2,1] x) => (float[2,?] y) { y = Loop(three, yes, x) <body =
        b (int64 i, bool c, float[2,1] v) => (bool d, float[2,2] w) {
            d = Identity(c) w = Concat<axis=1>(v, x) }> }""",
        three=np.int64(3),
        yes=np.array(True),
    )
    assert [found.code for found in onnx_mend.repair(model).repairs] == ["false-annotation"]


@pytest.mark.parametrize("verify", [True, False])
def test_an_example_that_cannot_be_compared_is_an_error(verify):
    model = unary("y = Log(x)")
    good = {"x": np.ones((2, 4)), "y": np.zeros((2, 4))}
    blank = {"x": -np.ones((2, 4)), "y": np.full((2, 4), np.nan)}
    result = onnx_mend.repair(model, examples=[good, blank], verify=verify, force=True)
    diagnosis = onnx_mend.check(model, examples=[good, blank], verify=verify)
    for faults in (result.errors, diagnosis.faults):
        assert [found.code for found in faults] == ["example-unconfirmed"]


@pytest.mark.parametrize(("past", "present"), [("past_key", "present_key"), ("a", "b")])
def test_a_cache_with_the_tokens_in_its_batch_axis_fails(past, present):
    def step(seq, length, target):
        return parse(
            f"""g (float[{seq},4] x, float[1,{length},4] {past}) => (float[?,?,4] {present}) {{
            k = Reshape(x, target)  rows = Shape<end=1>(k)  wide = Concat<axis=0>(rows, ones)
            old = Expand({past}, wide)  {present} = Concat<axis=1>(old, k) }}""",
            target=ints(*target),
            ones=ints(1, 1),
        )

    frozen, context = step(1, 5, (1, 1, 4)), {"sample": {"seq": 1, "past": 5}}
    assert "cache-shapes" in failed(verdicts(frozen, step("seq", "past", (-1, 1, 4)), **context))
    assert not failed(verdicts(frozen, step("seq", "past", (1, -1, 4)), **context))


@pytest.mark.parametrize("name", ["e.safetensors", "e.json", "folder", "e.npz"])
def test_an_unreadable_example_is_told_to_be_an_npz(tmp_path, name):
    np.savez_compressed(tmp_path / "e.npz", x=noise(9, 4), y=noise(9, 4))
    content = bytearray((tmp_path / "e.npz").read_bytes())
    start = 30 + content[26] + content[28]
    content[start : start + 20] = b"\xff" * 20
    (tmp_path / "e.npz").write_bytes(content)
    (tmp_path / "folder").mkdir()
    for other in ("e.safetensors", "e.json"):
        (tmp_path / other).write_text('{"x": [1]}')
    with pytest.raises(onnx_mend.UsageError, match=r"numpy\.savez"):
        onnx_mend.repair(unary("y = Relu(x)"), examples=[tmp_path / name])


def test_sizes_that_two_inputs_do_not_allow_together_are_no_finding():
    model = parse(
        """g (float[total] mask, float[past] cache) => (float[past] y) {
        n = Size(cache)  places = Range(zero, n, one)  y = Gather(mask, places) }""",
        zero=np.int64(0),
        one=np.int64(1),
    )
    assert onnx_mend.repair(model).verified


def test_a_fed_total_length_is_the_width_of_the_attention_bias():
    model = parse("""g (float[1,1,32] q, float[1,1,16] k, float[1,1,past,16] old, int32[1] last,
        int32[1] total, float[1,1,1,width] bias) => (float[1,1,32] y) {
        y, a, b = com.microsoft.GroupQueryAttention<kv_num_heads=1, num_heads=2>(
            q, k, k, old, old, last, total, , , , bias) }""")
    assert onnx_mend.repair(model).verified
