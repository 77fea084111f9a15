"""The row check."""

import numpy as np
import pytest

import onnx_mend
from tests.support import noise
from tests.verification.models import encoder, failed, ints, unary, verdicts

FLATTENED_SOFTMAX = "flat = Reshape(x, row) p = Softmax(flat) s = Shape(x) y = Reshape(p, s)"


def rows(body, frozen, dynamic, out=None, **constants):
    models = [unary(body, shape, out, **constants) for shape in (frozen, dynamic)]
    return verdicts(*models)["batch-rows"]


def test_a_batch_poured_into_a_minus_one_fails_although_every_shape_is_right():
    result = rows(FLATTENED_SOFTMAX, "1, 4", "batch, 4", row=ints(1, -1))
    assert result.status == "failed"
    assert "against that row alone" in result.detail


def test_a_batch_poured_into_an_output_fails():
    result = rows("y = Reshape(x, to)", "1, 2, 4", "batch, 2, 4", to=ints(1, -1, 4))
    assert result.status == "failed"
    assert "poured into axis 1" in result.detail


def test_an_output_that_keeps_one_row_fails():
    result = rows("y = Slice(x, zero, one)", "1, 4", "batch, 4", zero=ints(0), one=ints(1))
    assert "stays [1, 4]" in result.detail


def test_rows_that_share_the_first_row_s_mask_fail():
    results = verdicts(encoder("1, 8"), encoder("batch, 8", mask="first_mask"))
    assert failed(results) == ["batch-rows"]


def test_rows_that_swap_places_fail_when_the_export_had_several():
    constants = {"a": ints(-1), "b": ints(-99), "axis": ints(0), "two": ints(2), "c": ints(99)}
    swap = """head = Slice(x, axis, two, axis) rest = Slice(x, two, c, axis)
              y = Concat<axis=0>(rest, head)"""
    results = verdicts(unary("y = Identity(x)", "2, 4"), unary(swap, "batch, 4", **constants))
    assert failed(results) == ["batch-rows"]


@pytest.mark.parametrize("shapes", [("5, 1, 4", "seq, batch, 4"), ("5, 2, 4", "seq, batch, 4")])
def test_batch_second(shapes):
    assert rows("y = Softmax<axis=0>(x)", *shapes).status == "passed"


def test_batch_second_mixed_with_the_sequence_fails():
    body = "flat = Reshape(x, to) p = Softmax<axis=0>(flat) s = Shape(x) y = Reshape(p, s)"
    assert rows(body, "5, 1, 4", "seq, batch, 4", to=ints(-1, 1, 4)).status == "failed"


@pytest.mark.parametrize("perm", ["0, 1, 2", "1, 0, 2"])
def test_a_batch_that_is_merged_with_another_factor_passes(perm):
    body = f"t = Transpose<perm=[{perm}]>(x) y = Reshape(t, to)"
    assert rows(body, "1, 3, 4", "batch, 3, 4", "?, ?", to=ints(-1, 4)).status == "passed"


@pytest.mark.parametrize("original", ["batch, 4", "2, 4"])
def test_mixing_that_the_original_shows_too_is_skipped(original):
    result = rows(FLATTENED_SOFTMAX, original, "batch, 4", row=ints(1, -1))
    assert result.status == "skipped"
    assert "the original mixes" in result.detail


def test_mixing_is_seen_in_an_original_whose_last_row_is_always_zero():
    result = rows("last = Gather(x, at) y = Sub(x, last)", "3, 4", "batch, 4", at=ints(-1))
    assert "the original mixes" in result.detail


def test_a_mean_over_the_batch_is_skipped_even_if_the_export_had_one_row():
    result = rows("m = ReduceMean(x) y = Sub(x, m)", "1, 4", "batch, 4")
    assert result.status == "skipped"
    assert "ReduceMean" in result.detail


def test_a_leading_dim_that_nothing_shows_to_be_a_batch_is_skipped():
    broken = unary("y = Expand(x, to)", "nodes, 4", to=ints(-1, 4))
    mixing = unary(FLATTENED_SOFTMAX, "nodes, 4", row=ints(1, -1))
    assert "nothing tells" in verdicts(broken, mixing)["batch-rows"].detail


def test_dynamic_quantisation_is_skipped():
    body = "q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero)"
    result = rows(body, "1, 4", "batch, 4")
    assert result.status == "skipped"
    assert "DynamicQuantizeLinear" in result.detail


def test_dynamic_quantisation_is_skipped_after_it_was_written_out():
    source = "q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero)"
    written_out = onnx_mend.repair(
        unary(source, "2, 4"), input_shapes={"x": ["n", 4]}, target="iree"
    )
    assert "DynamicQuantizeLinear" not in {node.op_type for node in written_out.model.graph}
    (check,) = (it for it in written_out.checks if it.name == "batch-rows")
    assert check.status == "skipped"
    assert "DynamicQuantizeLinear" in check.detail


def test_an_output_whose_size_depends_on_the_data_is_skipped():
    body = "big = Greater(x, zero) places = NonZero(big) y = Cast<to=1>(places)"
    assert rows(body, "1, 40", "batch, 40", zero=np.float32(0)).status == "skipped"


def test_an_output_that_is_the_same_for_all_rows_is_no_fault():
    assert rows("y = Relu(w)", "1, 4", "batch, 4", w=noise(1, 4)).status == "skipped"
