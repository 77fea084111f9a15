"""A restored step equals the same source's export at other sizes."""

import onnx_ir as ir
import pytest

import onnx_mend
from tests.decoders.steps import MASKS, POSITIONS, TABLE_ROWS, Step
from tests.support import assert_same_results, run

FORMS = [(positions, "folded") for positions in POSITIONS] + [("none", mask) for mask in MASKS[1:]]
SIZES = [(1, False), (2, True), (4, False), (4, True)]


def restore(step, **options):
    return onnx_mend.repair(
        ir.to_proto(step.model()), input_shapes=step.request(), verify=False, **options
    )


def assert_serves(result, step):
    assert_same_results(result.model, step.model(), **step.feeds())


@pytest.mark.parametrize(("seq", "is_seq_dynamic"), SIZES)
@pytest.mark.parametrize(("positions", "mask"), FORMS)
def test_shorter_caches_are_served_and_longer_ones_are_never_wrong(
    positions, mask, seq, is_seq_dynamic
):
    step = Step(positions, mask, seq, 11, is_seq_dynamic)
    result, longer = restore(step), step.at(5, 20)
    assert_serves(result, step.at(2, 7))
    assert_serves(result, step.at(1, 0))
    if all(limit.holds({"seq": 5, "past": 20}) for limit in result.limits):
        assert_serves(result, longer)
    else:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(result.model, **longer.feeds())


@pytest.mark.parametrize(("seq", "is_seq_dynamic"), SIZES)
@pytest.mark.parametrize(("positions", "mask"), [("cosines", "folded"), ("none", "alibi")])
def test_formulas_go_on_when_the_user_says_so(positions, mask, seq, is_seq_dynamic):
    step = Step(positions, mask, seq, 11, is_seq_dynamic)
    assert_serves(restore(step, assume=["continue-tables"]), step.at(6, 30))


@pytest.mark.parametrize("positions", ["gathered", "sliced"])
def test_a_table_that_is_still_in_the_file_serves_to_its_end(positions):
    step = Step(positions, seq=1, is_seq_dynamic=False)
    result = restore(step)
    assert [str(limit) for limit in result.limits] == [f"past <= {TABLE_ROWS - 1}"]
    assert_serves(result, step.at(1, TABLE_ROWS - 1))


@pytest.mark.parametrize("mask", ["folded", "compared"])
@pytest.mark.parametrize("positions", POSITIONS)
def test_a_step_of_one_token_takes_more_only_with_a_causal_mask(positions, mask):
    step = Step(positions, mask, seq=1)
    with pytest.raises(onnx_mend.RepairError, match="--assume causal-mask"):
        restore(step)
    assert_serves(restore(step, assume=["causal-mask"]), step.at(4, 6))


@pytest.mark.parametrize("mask", ["window", "learned"])
def test_the_row_of_one_query_holds_the_window_and_the_bias_of_earlier_ones(mask):
    step = Step(mask=mask, seq=1)
    with pytest.raises(onnx_mend.RepairError, match="--assume causal-mask"):
        restore(step)
    assert_serves(restore(step, assume=["causal-mask"]), step.at(4, 7))


@pytest.mark.parametrize("past", [1, 4])
@pytest.mark.parametrize("positions", ["gathered", "sliced", "indexed"])
def test_a_row_after_a_short_cache_is_a_position_if_nothing_else_is(positions, past):
    step = Step(positions, seq=1, past=past)
    assert_serves(restore(step, assume=["causal-mask"]), step.at(3, 20))


@pytest.mark.parametrize("positions", POSITIONS)
def test_more_tokens_after_a_cache_of_a_fixed_length_get_their_own_positions(positions):
    step = Step(positions, seq=1)
    options = {"input_shapes": {"x": step.request()["x"]}, "verify": False}
    with pytest.raises(onnx_mend.RepairError, match="--assume causal-mask"):
        onnx_mend.repair(ir.to_proto(step.model()), **options)
    assume = ["causal-mask", "continue-tables"]
    assert_serves(
        onnx_mend.repair(ir.to_proto(step.model()), assume=assume, **options), step.at(4, 11)
    )


@pytest.mark.parametrize("is_seq_dynamic", [False, True])
@pytest.mark.parametrize(("positions", "mask"), FORMS[:-1])
def test_an_export_with_an_empty_cache_counts_on_after_a_full_one(positions, mask, is_seq_dynamic):
    step = Step(positions, mask, 8, 0, is_seq_dynamic)
    assert_serves(restore(step, assume=["continue-tables"]), step.at(3, 9))


@pytest.mark.parametrize("positions", POSITIONS)
def test_a_first_token_alone_tells_nothing_of_later_ones(positions):
    with pytest.raises(onnx_mend.RepairError, match=r"past was 0 at export|position"):
        restore(Step(positions, seq=1, past=0, is_seq_dynamic=False))
