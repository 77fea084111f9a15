"""Sizes at which two readings part, and how far a result is said to be proved."""

import numpy as np
import pytest

import onnx_mend
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.results import Proof
from onnx_mend.verification.sizes.edges import Edges
from onnx_mend.verification.sizes.space import SizeSpace
from tests.support import noise, parse
from tests.verification.models import failed, ints, unary, verdicts


def edges(model, **base):
    analysis = ShapeAnalysis(model).run()
    return Edges(SizeSpace(analysis), analysis, base)


def test_every_remainder_of_the_whole_stride_is_an_edge():
    pool = "MaxPool<kernel_shape=[1, 1], strides=[2, 4]>"
    model = unary(f"h = {pool}(x) y = {pool}(h)", "1, 1, height, width")
    found = [{"height": 37, "width": 53}, *edges(model, height=37, width=53).remainders()]
    assert {it["height"] % 4 for it in found} == set(range(4))
    assert {it["width"] % 16 for it in found} == set(range(16))


def test_a_scale_is_tried_on_both_sides_of_one():
    model = unary('y = Resize(x, "", "", to)', "1, 1, time", to=ints(1, 1, 200))
    sizes = [it["time"] for it in edges(model, time=7).thresholds()]
    assert min(sizes) < 200 < max(sizes)


def test_a_rewrite_that_is_wrong_at_one_only_fails():
    original = unary("y = Squeeze(x, axis)", "1, seq", "?", axis=ints(0))
    results = verdicts(original, parse("g (float[1, seq] x) => (float[] y) { y = Squeeze(x) }"))
    assert results["equals-original"].status == "failed"
    assert results["equals-original"].sizes == {"seq": 1}


def test_a_rewrite_that_is_wrong_at_one_remainder_only_fails():
    def strided(condition):
        body = f"""p = MaxPool<kernel_shape=[1], strides=[16]>(x) n = Size(x) r = Mod(n, stride)
                   odd = Equal(r, {condition}) m = Neg(p) y = Where(odd, m, p)"""
        return unary(body, "1, 1, time", stride=np.int64(16), two=np.int64(2))

    assert verdicts(strided("stride"), strided("two"))["equals-original"].sizes["time"] % 16 == 2


def test_a_rewrite_that_is_wrong_past_a_window_only_fails():
    def windowed(outside):
        body = f"""n = Size(x) places = Range(zero, n, one) near = Less(places, window)
                   other = {outside}(x) y = Where(near, x, other)"""
        return unary(body, "seq", zero=np.int64(0), one=np.int64(1), window=np.int64(300))

    assert verdicts(windowed("Neg"), windowed("Abs"))["equals-original"].sizes["seq"] > 300
    assert not onnx_mend.verify(windowed("Neg"), windowed("Abs"), seed=0).ok


def test_a_kernel_that_refuses_a_size_of_one_is_no_fault_of_a_frozen_model():
    body = "y = Gather(x, index)"
    assert not failed(verdicts(*(unary(body, shape, index=ints(1)) for shape in ("20", "seq"))))


@pytest.mark.parametrize(
    ("guard", "status"), [("Gather(x, fifth)", "passed"), ("Relu(x)", "failed")]
)
def test_below_a_lower_limit_the_result_must_fail(guard, status):
    models = [unary(f"y = {guard}", shape, fifth=ints(4)) for shape in ("20", "seq")]
    limit = Limit(dims.symbol("seq"), ">=", 5, models[1].graph.node(0).name)
    result = verdicts(*models, limits=[limit])["past-limits"]
    assert (result.status, result.sizes) == (status, {"seq": 4})


def test_a_dim_that_stated_limits_confine_is_still_dynamic():
    seq = dims.symbol("seq")
    limits = [Limit(seq, ">=", 18), Limit(seq, "<=", 24)]
    results = verdicts(unary("y = Relu(x)", "20"), unary("y = Relu(x)", "seq"), limits=limits)
    assert results["dynamic-dims"].status == results["runs"].status == "passed"


@pytest.mark.parametrize(
    ("shape", "wanted", "examples", "proof"),
    [
        ("batch, seq", None, None, Proof.ORIGINAL),
        ("1, 6", None, None, Proof.SAMPLE),
        ("1, 6", [1, "seq"], None, Proof.SAMPLE),
        ("1, 6", ["batch", "seq"], None, Proof.PROPERTIES),
        ("1, 6", ["batch", "seq"], (2, 6), Proof.PROPERTIES),
        ("1, 6", ["batch", "seq"], (2, 9), Proof.TRUE_OUTPUTS),
    ],
)
def test_the_proof_says_how_far_the_checks_reach(shape, wanted, examples, proof):
    result = onnx_mend.repair(
        unary("y = Neg(x)", shape),
        input_shapes=wanted and {"x": wanted},
        examples=examples and {"x": noise(*examples), "y": -noise(*examples)},
    )
    assert result.proof is proof
