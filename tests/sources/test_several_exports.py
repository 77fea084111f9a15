"""Exports at other sizes, with no source: what they settle is served, and nothing else."""

import pytest

import onnx_mend
from tests.sources.static_sources import (
    AXES,
    BRANCHED,
    PADDED,
    PENALTY,
    TWELFTHS,
    Pair,
    assert_equals_source,
    exported,
)
from tests.support import noise, run


def repair(pair, own, *others, **options):
    examples = [pair.at(n) for n in others]
    return onnx_mend.repair(pair.at(own), dynamic_axes=AXES, examples=examples, **options)


def assert_fails(result, n):
    with pytest.raises(Exception, match="needs"):
        run(result.to_proto(), x=noise(1, 2, n))


def test_a_pool_s_kernel_is_served_at_the_multiples_that_the_exports_show():
    result = repair(TWELFTHS, 48, 84, 132, 300, 444)
    assert_equals_source(result, TWELFTHS.source, [60, 96, 432])
    assert "learned-number" in [it.code for it in result.repairs]
    assert_fails(result, 52)  # the kernel may as well be rounded up


def test_a_pad_that_the_model_s_own_export_lacks_is_taken_from_the_others():
    assert_equals_source(repair(PADDED, 48, 49, 59, 76, 117, 200), PADDED.source, range(20, 32))


def test_a_float_is_fitted():
    assert_equals_source(repair(PENALTY, 48, 77, 130, 200), PENALTY.source, [2, 50, 999])


def test_a_branch_leaves_out_the_sizes_between_the_exports():
    result = repair(BRANCHED, 48, 75, 128, 201)
    assert_equals_source(result, BRANCHED.source, [5, 75, 128, 500])
    assert_fails(result, 76)
    assert_fails(result, 127)


def test_a_branch_that_may_as_well_be_on_a_remainder_is_refused():
    odd = Pair(None, lambda x: exported(x, "y = Tanh(x)" if x.shape[2] % 2 else "y = Abs(x)"))
    with pytest.raises(onnx_mend.RepairError) as caught:
        repair(odd, 48, 60, 75)
    assert "at odd and at even sizes" in caught.value.result.errors[-1].hint


def test_one_more_export_does_not_settle_a_formula_with_two_unknowns():
    with pytest.raises(onnx_mend.RepairError):
        repair(PENALTY, 48, 77)
