"""T5's bias is restored for every length that its table serves."""

import onnx_ir as ir
import pytest

import onnx_mend
from tests.decoders.buckets import Attention
from tests.support import assert_same_results


def restore(source, seq="seq", **options):
    model = ir.to_proto(source.model())
    return onnx_mend.repair(model, input_shapes=source.request(seq), verify=False, **options)


def assert_serves(result, source):
    assert_same_results(result.model, source.model(), **source.feeds())


# The arithmetic has the numbers 8 and 15, and 8 is a simple share of 16 and of 32.
@pytest.mark.parametrize("seq", [3, 8, 15, 16, 32])
def test_an_encoder_serves_every_length(seq):
    source = Attention(seq)
    result = restore(source)
    assert not result.limits
    for length in (1, 150):
        assert_serves(result, source.at(length))


@pytest.mark.parametrize("form", ["nodes", "square"])
@pytest.mark.parametrize(("seq", "past"), [(1, 1), (1, 7), (1, 16), (1, 31), (3, 13)])
def test_a_step_serves_every_cache(seq, past, form):
    source = Attention(seq, past, form)
    result = restore(source, seq)
    assert not result.limits
    for length in (0, 150):
        assert_serves(result, source.at(seq, length))


@pytest.mark.parametrize(
    "source", [Attention(1, 7), Attention(1, 7, "square"), Attention(1, 120, "folded")], ids=str
)
def test_a_step_of_one_token_gives_each_of_several_its_own_distances(source):
    with pytest.raises(onnx_mend.RepairError, match="--assume causal-mask"):
        restore(source)
    result = restore(source, assume="causal-mask")
    for sizes in ((5, 150), (40, 0)):
        assert_serves(result, source.at(*sizes))


def test_a_folded_bias_that_met_every_bucket_serves_every_length():
    source = Attention(100, form="folded")
    assert_serves(restore(source), source.at(150))


def test_a_folded_bias_that_lacks_buckets_serves_shorter_caches():
    source = Attention(1, 40, "folded")
    result = restore(source, 1)
    assert [str(limit) for limit in result.limits] == ["past <= 40"]
    assert_serves(result, source.at(1, 25))
