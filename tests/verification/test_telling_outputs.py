"""Outputs that show nothing, channels with scales of their own, and ties in a ranking."""

import numpy as np
import pytest

import onnx_mend
from onnx_mend.verification.comparison import LOW_PRECISION_SLACK, compare_values
from onnx_mend.verification.ties import equal_up_to_ties
from tests.support import noise, parse
from tests.verification.models import failed, unary, verdicts

HIDDEN = {
    "nan": ("c = Sub(x, k) l = Log(c) y = {}(l)", 273),
    "saturated": ("c = Sub(x, k) s = Sigmoid(c) y = {}(s)", 60),
    "tiny": ("m = Mul(x, k) y = {}(m)", 1e-7),
    "dead": ("c = Sub(x, k) r = Relu(c) y = {}(r)", 20),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_a_difference_that_noise_does_not_show_is_found_on_other_inputs(kind):
    body, k = HIDDEN[kind]
    same, other = (unary(body.format(it), k=np.float32(k)) for it in ("Identity", "Neg"))
    assert failed(verdicts(same, other)) == ["equals-original"]
    assert verdicts(same, same)["equals-original"].status == "passed"


def test_a_pass_on_other_inputs_says_which_and_why():
    model = unary(HIDDEN["nan"][0].format("Neg"), k=np.float32(273))
    note = "on inputs from 300 to 1000: noise leaves y NaN"
    assert note in verdicts(model, model)["equals-original"].detail
    assert note in onnx_mend.verify(model, model, seed=0).checks[-1].detail


def test_verify_tries_other_inputs_too():
    models = (unary(HIDDEN["nan"][0].format(it), k=np.float32(273)) for it in ("Identity", "Neg"))
    assert onnx_mend.verify(*models, seed=0).checks[-1].status == "failed"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("a = Abs(x) n = Sub(k, a) y = Sqrt(n)", "NaN"),
        ("z = Sub(x, x) y = Add(z, k)", "constant"),
        ("z = Sub(x, x) n = NonZero(z) y = Cast<to=1>(n)", "empty"),
    ],
)
def test_an_output_that_no_input_moves_is_not_judged(body, words):
    model = unary(body, k=np.float32(-1))
    results = verdicts(model, model)
    assert results["equals-original"].status == results["batch-rows"].status == "skipped"
    assert "not judged: y" in results["equals-original"].detail
    assert words in results["equals-original"].detail


def test_an_output_that_follows_from_sizes_alone_is_judged():
    model = parse("g (float[n, 4] x) => (int64[1] y) { y = Shape<start=1>(x) }")
    assert verdicts(model, model)["equals-original"].status == "passed"


def boxes_and_scores(dtype):
    rng = np.random.default_rng(0)
    return np.concatenate([640 * rng.random((1, 4, 99)), rng.random((1, 3, 99))], 1).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_scores_are_judged_on_their_own_scale_beside_boxes(dtype):
    expected = boxes_and_scores(dtype)
    flipped, rounded = expected.copy(), np.nextafter(expected, dtype(1000))
    flipped[:, 4:] = 1 - flipped[:, 4:]
    assert compare_values("y", flipped, expected) is not None
    assert compare_values("y", rounded, expected) is None


def test_a_channel_that_quantisation_left_a_step_or_two_has_the_errors_of_the_whole():
    expected = np.round(noise(8, 200) * np.float32([[40]] * 7 + [[1]]))
    stepped = expected + (noise(8, 200, seed=1) > 1)
    assert compare_values("y", stepped, expected, LOW_PRECISION_SLACK) is None


def detections():
    scores = np.float32([0.9, 0.7, 0.7, 0.5, 0.3, 0.3])
    return np.column_stack([100 * np.abs(noise(6, 4)), scores])[None]


@pytest.mark.parametrize(
    ("order", "agrees"), [([0, 2, 1, 3, 5, 4], True), ([1, 0, 2, 3, 4, 5], False)]
)
def test_only_detections_whose_scores_tie_may_swap(order, agrees):
    expected = detections()
    assert equal_up_to_ties(expected[:, order], expected, (), 1) is agrees
    boxes, scores = expected[..., :4], expected[..., 4]
    assert equal_up_to_ties(boxes[:, order], boxes, [scores], 1) is agrees


@pytest.mark.parametrize(("place", "agrees"), [(1, False), (5, True)])
def test_only_a_detection_that_ties_with_the_last_may_give_way_to_another(place, agrees):
    actual = detections()
    actual[0, place, :4] += 9
    assert equal_up_to_ties(actual, detections(), (), 1) is agrees


def test_a_ranked_output_is_compared_up_to_ties():
    def ranked(tie_break):
        return parse(
            """g (float[1, 6] x) => (float[1, 6] scores, float[1, 6] y) {
                s = Add(steps, tie_break) scores, order = TopK(s, k)
                y = GatherElements<axis=1>(x, order)
            }""",
            steps=np.float32([[0.9, 0.7, 0.7, 0.5, 0.3, 0.1]]),
            tie_break=np.float32([tie_break]),
            k=np.int64([6]),
        )

    plain = ranked([0] * 6)
    assert verdicts(plain, ranked([0, 0, 1e-6, 0, 0, 0]))["equals-original"].status == "passed"
    assert failed(verdicts(plain, ranked([0, 0, 0, 0, 0.2, 0.4]))) == ["equals-original"]
