"""Broadcasts of dynamic dims: rewritten where they can happen, and never hiding a mismatch."""

import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import onnx_mend
from onnx_mend.verification.backends.module import BackendError
from tests.support import noise, parse, run
from tests.targets.helpers import apply, assert_right_in_iree, legalized, needs_iree, rewritten

PASS = "iree-explicit-broadcast"


def add(first, second):
    return parse(f"g (float[{first}] x, float[{second}] z) => (float[?, ?] y) {{ y = Add(x, z) }}")


@pytest.mark.parametrize("second", ["a, b", "1, b", "b", "a, 1"])
def test_equal_and_static_broadcasts_stay(second):
    assert not apply(add("a, b", second), PASS).diagnostics


def test_an_even_dim_is_never_one():
    model = parse(
        """g (float[a] x) => (float[?] y) {
        twice = Concat<axis=0>(x, x) y = Add(twice, table) }""",
        table=noise(6),
    )
    assert not apply(model, PASS).diagnostics


def test_dims_that_another_node_needs_equal_are_not_broadcast():
    model = parse("""g (float[a, 2] x, float[b, 2] z) => (float[?, 4] c, float[?, 2] y) {
        c = Concat<axis=1>(x, z) y = Add(x, z) }""")
    assert not apply(model, PASS).diagnostics


def test_a_dynamic_dim_against_a_static_one():
    feeds = [{"x": noise(rows, 2), "z": noise(3, 2, seed=1)} for rows in (1, 3)]
    rewritten(add("a, 2", "3, 2"), PASS, *feeds)


@pytest.mark.parametrize("second", ["3, 2", "b, 2"])
@pytest.mark.parametrize("rows", [2, 5])
def test_a_mismatch_stays_an_error(second, rows):
    model = rewritten(add("a, 2", second), PASS)
    with pytest.raises((Fail, InvalidArgument)):
        run(model, x=noise(rows, 2), z=noise(3, 2))


def table_model():
    text = """g (float[batch, seq, 2] x) => (float[batch, seq, 2] y) {
        seq = Shape<start=1, end=2>(x) rows = Slice(table, zero, seq, zero) y = Add(x, rows) }"""
    return parse(text, table=noise(8, 2, seed=1), zero=[0])


def test_the_first_rows_of_a_table_are_guarded_and_not_gathered():
    assert not apply(table_model(), PASS).diagnostics
    feeds = [{"x": noise(2, length, 2)} for length in (0, 1, 8)]
    guarded = rewritten(table_model(), "iree-guard-limits", *feeds)
    assert not apply(guarded, "iree-guard-limits").diagnostics


def test_rows_that_are_reshaped_to_the_length_are_guarded_too():
    text = """g (float[batch, seq] x) => (float[?, ?, ?] y) {
        size = Shape(x) seq = Shape<start=1>(x) rows = Slice(table, zero, seq, zero)
        column = Unsqueeze(x, last) batch = Shape<end=1>(x) to = Concat<axis=0>(batch, ones)
        each = Expand(rows, to) shape = Concat<axis=0>(size, two) same = Reshape(each, shape)
        y = Add(column, same) }"""
    model = parse(text, table=noise(8, 2), zero=[0], last=[-1], ones=[1, 1], two=[2])
    (guard,) = apply(model, "iree-guard-limits").diagnostics
    assert "seq <= 8" in guard.message


@needs_iree
def test_iree_fails_loudly_past_the_end_of_a_table():
    model = legalized(table_model())
    assert_right_in_iree(model, table_model(), {"x": noise(2, 1, 2)}, {"x": noise(1, 8, 2)})
    with pytest.raises(BackendError, match="FAILED_PRECONDITION"):
        assert_right_in_iree(model, table_model(), {"x": noise(2, 9, 2)})


@needs_iree
def test_iree_fails_loudly_outside_a_limit_that_a_repair_brought():
    text = "g (float[1, 8, 2] x) => (float[1, 8, 2] y) { y = Add(x, table) }"
    frozen = parse(text, table=noise(8, 2, seed=1))
    restored = onnx_mend.repair(frozen, input_shapes={"x": ["batch", "seq", 2]}).model
    model = onnx_mend.repair(restored, target="iree").model
    assert_right_in_iree(model, table_model(), {"x": noise(2, 5, 2)})
    with pytest.raises(BackendError, match="FAILED_PRECONDITION"):
        assert_right_in_iree(model, table_model(), {"x": noise(2, 9, 2)})
