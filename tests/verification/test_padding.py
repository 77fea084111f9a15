"""The padding check."""

import pytest

from tests.verification.models import LAST_ROWS, encoder, failed, verdicts

CONVOLUTION = """channels = Transpose<perm=[0,2,1]>(mixed)
                 y = Conv<pads=[1,1]>(channels, kernel)"""
ZEROED_MEAN = """column = Transpose<perm=[0,2,1]>(wide_mask) gate = Cast<to=1>(column)
                 gated = Mul(mixed, gate) y = ReduceMean(gated, one)"""
LAST_TOKEN = "back = Neg(one) y = Gather<axis=1>(mixed, back)"


def test_a_rightly_cut_table_passes():
    results = verdicts(encoder("1, 16"), encoder("batch, seq"))
    assert not failed(results)
    assert results["padding"].status == "passed"


def test_a_table_cut_from_the_wrong_end_fails_this_check_alone():
    results = verdicts(encoder("1, 16"), encoder("batch, seq", positions=LAST_ROWS))
    assert failed(results) == ["padding"]
    assert results["padding"].detail.startswith("padded from seq=")


def test_a_pooled_output_is_judged_too():
    pooled = "y = Gather<axis=1>(mixed, zero)"
    results = verdicts(encoder("1, 16", tail=pooled), encoder("1, seq", LAST_ROWS, tail=pooled))
    assert failed(results) == ["padding"]


@pytest.mark.parametrize("original", ["batch, seq", "1, 12", "2, 12"])
@pytest.mark.parametrize(
    "tail", [CONVOLUTION, ZEROED_MEAN, LAST_TOKEN, "y = ReduceMean(mixed, one)"]
)
def test_a_model_that_sees_padding_on_purpose_is_skipped(original, tail):
    results = verdicts(encoder(original, tail=tail), encoder("batch, seq", tail=tail))
    assert not failed(results)
    assert results["padding"].status == "skipped"


def test_a_healthy_model_that_counts_from_the_end_is_skipped():
    results = verdicts(*(encoder("batch, seq", positions=LAST_ROWS) for _ in range(2)))
    assert results["padding"].status == "skipped"
    assert "original" in results["padding"].detail


def test_nans_that_the_original_has_too_are_no_fault():
    tail = "y = Log(mixed)"
    results = verdicts(encoder("1, 12", tail=tail), encoder("batch, seq", tail=tail))
    assert not failed(results)
    assert results["padding"].status == "skipped"
