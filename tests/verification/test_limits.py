"""What verification cannot afford, and what onnxruntime may do to its process."""

import platform

import numpy as np
import pytest

from onnx_mend.execution import workers
from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.verification import VerifyOptions, cost
from onnx_mend.verification.checks import runs
from onnx_mend.verification.models import ModelUnderTest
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
    monkeypatch.setattr(runs, "_HANG_SECONDS", 0)
    monkeypatch.setattr(runs, "_HANG_FACTOR", 0)
    results = verdicts(loop("again = Not(c)"), loop(FOREVER), VerifyOptions(time_limit=4))
    assert "hangs" in results["runs"].detail


def test_a_child_that_is_ended_from_outside_is_replaced():
    with workers.shared_workers() as shared, Runner(60) as runner:
        model = ModelUnderTest(unary("y = Neg(x)", "1"), runner)
        model.run({"x": noise(1)})
        shared.get()._process.terminate()
        assert model.run({"x": np.float32([2])})["y"] == [-2]


def test_a_crash_that_repeats_is_the_model_s():
    model = parse("g (int64[1] a, int64[1] b) => (int64[1] y) { y = Div(a, b) }")
    if platform.machine() != "x86_64":
        pytest.skip("only x86 traps on this division")
    with Runner(60) as runner:
        dividing = ModelUnderTest(model, runner)
        with pytest.raises(RunError, match="crashed"):
            dividing.run({"a": ints(-(2**63)), "b": ints(-1)})
        assert dividing.run({"a": ints(6), "b": ints(3)})["y"] == [2]


def test_an_allocation_past_the_memory_limit_is_no_fault(monkeypatch):
    pytest.importorskip("resource")
    monkeypatch.setattr(workers, "MAX_MEMORY", 1 << 30)
    model = parse(
        "g (int64[1] n) => (float y) { c = ConstantOfShape(n) y = ReduceMax<keepdims=0>(c) }"
    )
    with Runner(60) as runner, pytest.raises(RunError) as caught:
        ModelUnderTest(model, runner).run({"n": ints(1 << 44)})
    assert caught.value.kind == "memory"
