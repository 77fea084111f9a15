"""A list keeps its length at every size, and its entries may follow the size all the same."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, refusal, repaired
from tests.sizes.test_coincidences import exported
from tests.support import noise, parse

H, W = 24, 40
SIDES = {"x": ["h", "w", 8]}
PLACES = np.arange(8)
ANCHORS = np.array([10, 13, 16, 30, 33, 23, 30, 61])

FROM_SIZES = {
    "bins": np.linspace(0, W, 8),
    "centres": (PLACES + 0.5) * W / 8,
    "frequencies": PLACES * np.pi / H,
    "geometric": np.geomspace(1, W, 8),
    "slopes": 2.0**-PLACES / H,
    "corners": [0, 0, W - 1, 0, 0, H - 1, W - 1, H - 1],
    "normalised anchors": ANCHORS / ([W, H] * 4),
    "anchors in pixels": ANCHORS / 100 * H,
    "neighbours": [0, 1, 2, 3, W, W + 1, W + 2, W + 3],
}
SETTINGS = {
    "counts": PLACES,
    "unit ramp": np.linspace(0, 1, 8),
    "alibi": 0.5 ** (PLACES + 1),
    "rotary": 10000 ** (-PLACES / 8),
    "anchors": ANCHORS,
    "anchors in cells": ANCHORS / 8,
    "noise": noise(8),
}


def scaled_by(entries):
    return exported(f"{H},{W},8", "y = Mul(x, c)", 3, c=np.float32(entries))


@pytest.mark.parametrize("name", FROM_SIZES)
def test_a_list_that_a_size_explains_is_an_open_choice(name):
    assert "function of the size" in refusal(scaled_by(FROM_SIZES[name]), SIDES).message


@pytest.mark.parametrize("name", SETTINGS)
def test_another_list_stays(name):
    result = repaired(scaled_by(SETTINGS[name]), SIDES)
    assert_computes(result, lambda x: x * np.float32(SETTINGS[name]), (5, 7, 8))


def test_the_offsets_of_rows_in_a_flattened_tensor_follow_their_length():
    body = """best = ArgMax <axis = 1, keepdims = 0> (x)  at = Add(best, starts)
              flat = Reshape(x, all)  y = Gather(flat, at)"""
    model = exported("6,22", body, 1, starts=np.arange(6) * 22, all=[-1])
    assert refusal(model, {"x": [6, "n"]}).node == "Add_at"


def test_the_amounts_of_a_pad_are_no_list():
    model = exported("1,2,8,8", "y = Pad(x, pads)", 4, pads=[0, 4, 0, 0, 0, 8, 0, 0])
    result = repaired(model, {"x": [1, 2, "h", "w"]})
    assert_computes(result, lambda x: np.pad(x, [(0, 0), (4, 8), (0, 0), (0, 0)]), (1, 2, 5, 6))


def scaled_in_halves(entries):
    text = f"g (float16[{H},{W},{len(entries)}] x) => (float16[?,?,?] y) {{ y = Mul(x, c) }}"
    return parse(text, c=np.float16(entries)), {"x": ["h", "w", len(entries)]}


def test_fractions_that_a_size_scales_are_an_open_choice_in_float16():
    fractions = np.array([0.613, 0.728, 0.851, 0.934, 0.577, 0.692, 0.785, 0.869])
    assert "function of the size" in refusal(*scaled_in_halves(fractions * H)).message


def test_anchors_of_three_digits_show_their_size_in_float16_too():
    anchors = np.array([*ANCHORS, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326])
    assert "function of the size" in refusal(*scaled_in_halves(anchors / ([W, H] * 9))).message
