"""Testing two models against each other, and the assertions for users' suites."""

import subprocess
import sys

import numpy as np
import pytest

from onnx_mend.contracts import Contract
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.files import save_model
from onnx_mend.ir_utils.graph.stored_limits import store_limits
from onnx_mend.testing import assert_equivalent, assert_meets_contract
from onnx_mend.verification import VerifyOptions, differential
from onnx_mend.verification.differential import compare_models
from tests.support import noise, parse
from tests.verification.models import ints, unary

SEEDED = VerifyOptions(seed=1)


def prefix_sum(end, shape="batch, seq"):
    body = """a = Exp(x) part = Slice(a, zero, end, one) total = ReduceSum(part, one)
              y = Mul(a, total)"""
    return unary(body, shape, zero=ints(0), one=ints(1), end=ints(end))


def test_equal_models_pass_whatever_they_call_their_dims():
    comparison = compare_models(
        unary("y = Add(x, x)", "a, b"), unary("y = Sum(x, x)", "c, d"), SEEDED
    )
    assert comparison.ok and comparison.sizes is None


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_failure_shrinks_to_the_smallest_sizes_and_names_where_it_begins(seed):
    comparison = compare_models(prefix_sum(1000), prefix_sum(10), VerifyOptions(seed=seed))
    assert not comparison.ok
    assert comparison.sizes == {"batch": 1, "seq": 11}
    assert comparison.first_divergence == "part"
    assert comparison.checks[-1].node == "Slice_part"
    assert f"seed: {seed}" in str(comparison)


def test_a_changed_operator_is_named_rather_than_what_follows_it():
    models = (unary(f"a = {it}(x) b = Neg(a) y = Exp(b)") for it in ("Neg", "Abs"))
    assert compare_models(*models, SEEDED).first_divergence == "a"


def test_shrinking_keeps_to_valid_sizes():
    def patches(activation):
        return unary(f"p = Reshape(x, to) y = {activation}(p)", "n", "?, ?", to=ints(-1, 14))

    assert compare_models(patches("Sin"), patches("Cos"), SEEDED).sizes == {"n": 14}


def test_the_printed_seed_repeats_the_run():
    def sizes_run(seed):
        seen = []
        options = VerifyOptions(seed=seed, progress=seen.append)
        return compare_models(prefix_sum(1000), prefix_sum(1000), options).seed, seen

    seed, first = sizes_run(None)
    assert sizes_run(seed) == (seed, first)
    assert sizes_run(seed + 1)[1] != first


def test_a_baked_size_is_found_in_either_order():
    baked, free = unary("y = Reshape(x, to)", "n", to=ints(6)), unary("y = Identity(x)", "n")
    for first, second, which in ((baked, free, "first"), (free, baked, "second")):
        comparison = compare_models(first, second, SEEDED)
        assert f"only the {which} model fails" in str(comparison)
        assert comparison.sizes == {"n": 1}


def test_a_static_model_is_compared_at_its_size():
    assert "seq 9 only" in str(compare_models(prefix_sum(1000), prefix_sum(10, "batch, 9"), SEEDED))
    assert compare_models(prefix_sum(10, "batch, 9"), prefix_sum(1000), SEEDED).ok


def test_stored_limits_bound_the_sizes():
    limited = prefix_sum(10, "rows, length")
    store_limits(limited, [Limit(dims.symbol("length"), "<=", 10)])
    assert compare_models(prefix_sum(1000), limited, SEEDED).ok


def test_other_interfaces_fail():
    renamed = parse("g (float[batch, 4] xs) => (float[?, ?] y) { y = Relu(xs) }")
    assert "Did you mean 'xs'" in str(compare_models(unary("y = Relu(x)"), renamed, SEEDED))
    assert not compare_models(unary("y = Relu(x)"), unary("y = Relu(x)", "batch, 5"), SEEDED).ok


@pytest.mark.parametrize("body", ["y = RandomNormalLike(x)", "y = local.Mystery(x)"])
def test_nothing_compared_is_not_a_pass(body):
    comparison = compare_models(unary(body), unary(body), SEEDED)
    assert not comparison.ok and comparison.checks[-1].status == "skipped"


def test_nothing_is_left_in_the_working_directory(tmp_path):
    save_model(prefix_sum(1000), tmp_path / "a.onnx")
    save_model(prefix_sum(10), tmp_path / "b.onnx")
    script = """from onnx_mend import verify
assert not verify("a.onnx", "b.onnx", seed=1).ok"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.onnx", "b.onnx"]


def test_assert_equivalent():
    clipped = unary("y = Min(x, top)", top=np.float32(40))
    assert assert_equivalent(unary("y = Identity(x)"), clipped, seed=5).seed == 5
    with pytest.raises(AssertionError, match=r"(?s)batch=1.*seed: 5"):
        assert_equivalent(unary("y = Identity(x)"), clipped, input_ranges={"x": (50, 60)}, seed=5)


def test_assert_meets_contract():
    contract = Contract(inputs={"x": ["batch", "seq"]})
    assert_meets_contract(unary("y = Relu(x)", "batch, seq"), contract)
    with pytest.raises(AssertionError, match="seq is dynamic in name only"):
        assert_meets_contract(unary("y = Add(x, t)", "batch, seq", t=noise(6)), contract)


def test_a_comparison_that_the_clock_cut_short_says_so(monkeypatch):
    model = unary("y = Relu(x)")
    assert "cut short" not in compare_models(model, model).checks[-1].detail
    monkeypatch.setattr(differential, "_SEARCH_SHARE", 0)
    assert "cut short: the time limit" in compare_models(model, model).checks[-1].detail
