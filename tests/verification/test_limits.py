"""What verification cannot afford, and what onnxruntime may do to its process."""

import numpy as np
import pytest

from onnx_mend.ir_utils.files import write_scratch
from onnx_mend.verification import VerifyOptions, cost, runner, trials
from onnx_mend.verification.runner import RunError, Runner
from tests.support import noise, parse
from tests.verification.models import failed, ints, unary, verdicts

LOOP = """y = Loop(trips, go, x) <body = b (int64 i, bool c, float[?, ?] s)
    => (bool again, float[?, ?] t) {{ t = Cos(s) {again} }}>"""
FOREVER = "m = ReduceMax<keepdims=0>(t) again = Less(m, two)"


def loop(again):
    constants = {"trips": np.int64(10**12), "go": np.True_, "two": np.float32(2)}
    return unary(LOOP.format(again=again), **constants)


def assert_unverified(results, words):
    assert not failed(results)
    for name in ("equals-original", "runs", "declared-dims"):
        assert results[name].status == "skipped"
        assert words in results[name].detail


def test_a_huge_constant_is_never_computed():
    body = "huge = ConstantOfShape(size) m = ReduceMax(huge) y = Add(x, m)"
    assert_unverified(verdicts(*(unary(body, size=ints(10**10)) for _ in range(2))), "37.3 GiB")


def test_a_long_loop_is_never_started():
    again = "again = Identity(c)"
    assert_unverified(verdicts(loop(again), loop(again)), "1,000,000,000,000 trips")


def test_a_while_loop_with_a_huge_trip_count_is_run():
    again = "again = Not(c)"
    assert verdicts(loop(again), loop(again))["equals-original"].status == "passed"


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_NODES", "nodes"), ("MAX_WEIGHT_BYTES", "weights")]
)
def test_a_model_that_is_too_large_is_never_loaded(monkeypatch, limit, words):
    monkeypatch.setattr(cost, limit, 0)
    assert_unverified(verdicts(*(unary("y = Add(x, w)", w=noise(4)) for _ in range(2))), words)


def test_a_hang_ends_at_the_time_limit():
    results = verdicts(loop(FOREVER), loop(FOREVER), VerifyOptions(time_limit=1))
    assert_unverified(results, "time limit of 1 s")


def test_a_result_that_hangs_where_the_original_runs_fails(monkeypatch):
    monkeypatch.setattr(trials, "_HANG_SECONDS", 0)
    monkeypatch.setattr(trials, "_HANG_FACTOR", 0)
    results = verdicts(loop("again = Not(c)"), loop(FOREVER), VerifyOptions(time_limit=4))
    assert "hangs" in results["runs"].detail


def test_the_runner_survives_a_crash(tmp_path):
    path = write_scratch(unary("y = Neg(x)", "1"), tmp_path)
    with Runner(60) as child:
        child.run(path, {"x": noise(1)})
        child._process.terminate()
        child._process.wait()
        with pytest.raises(RunError, match="crashed"):
            child.run(path, {"x": noise(1)})
        assert child.run(path, {"x": np.float32([2])})["y"] == [-2]


def test_an_allocation_past_the_memory_limit_is_no_fault(tmp_path, monkeypatch):
    pytest.importorskip("resource")
    monkeypatch.setattr(runner, "MAX_MEMORY", 1 << 30)
    model = parse(
        "g (int64[1] n) => (float y) { c = ConstantOfShape(n) y = ReduceMax<keepdims=0>(c) }"
    )
    with Runner(60) as child, pytest.raises(RunError) as caught:
        child.run(write_scratch(model, tmp_path), {"n": ints(1 << 44)})
    assert caught.value.kind == "memory"
