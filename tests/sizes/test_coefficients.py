"""A formula may fit a folded tensor, and still keep a size of the sample in one of its numbers."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, refusal, repaired
from tests.sizes.test_coincidences import exported
from tests.support import noise, parse

SIDES = {"x": [1, 4, "h", "w"]}


def channels(h, w, *planes):
    rows, columns = np.mgrid[:h, :w]
    return np.stack([columns, rows, *(it + 0 * rows for it in planes)])


def checkers(h, w):
    return np.mgrid[:h, :w].sum(0) % 2


FROM_SIZES = {
    "cell": lambda h, w: channels(h, w, 2 / w, 2 / h),
    "sides": lambda h, w: channels(h, w, w, h),
    "aspect": lambda h, w: channels(h, w, w / h, 1),
    "to the far edge": lambda h, w: channels(h, w, w - np.arange(w), 0),
    "flat places": lambda h, w: np.arange(h * w).reshape(h, w),
    "row starts": lambda h, w: np.arange(h)[:, None] * w,
    "checkers over the area": lambda h, w: checkers(h, w) / (h * w),
}
SETTINGS = {
    "anchors with their stride": lambda h, w: 8 * channels(h, w, 1, 1),
    "boxes": lambda h, w: channels(h, w, 7, 13),
    "checkers": lambda h, w: checkers(h, w) * 0.3,
}


def adding(constant):
    return exported("1,4,24,40", "y = Add(x, c)", 4, c=np.float32(constant))


@pytest.mark.parametrize("name", FROM_SIZES)
def test_a_number_that_a_size_explains_is_an_open_choice(name):
    assert "computed from the size" in refusal(adding(FROM_SIZES[name](24, 40)), SIDES).message


@pytest.mark.parametrize("name", SETTINGS)
def test_another_number_stays(name):
    result = repaired(adding(SETTINGS[name](24, 40)), SIDES)
    assert_computes(result, lambda x: x + np.float32(SETTINGS[name](*x.shape[2:])), (1, 4, 9, 14))


def test_the_levels_of_a_mask_may_hold_the_length():
    model = exported("22,22", "y = Mul(x, c)", 2, c=np.float32(1 - np.eye(22)) / 21)
    assert "computed from the size" in refusal(model, {"x": ["n", "n"]}).message


def test_rows_along_a_side_may_have_been_resampled():
    assert "stretched or scaled" in refusal(adding(noise(4, 24, 1)), SIDES).message


def test_a_size_is_seen_in_the_scale_of_a_quantised_mask():
    levels, scale = np.uint8(255 * np.eye(22)), np.float32(22 / 255)
    body = "c = DequantizeLinear(levels, scale)  y = Add(x, c)"
    model = exported("22,22", body, 2, levels=levels, scale=scale)
    assert "computed from the size" in refusal(model, {"x": ["n", "n"]}).message


def test_rows_along_a_side_may_have_been_resampled_behind_a_cast():
    body = "c = Cast <to = 1> (halves)  y = Add(x, c)"
    model = exported("1,4,24,40", body, 4, halves=np.float16(noise(4, 24, 1)))
    assert "stretched or scaled" in refusal(model, {"x": [1, 4, "h", "w"]}).message


def test_a_sum_of_coordinates_may_count_from_the_centre():
    text = "g (float[1,1,16,24] x) => (float[?,?,?,?] y) { y = Add(x, slope) }"
    model = parse(text, slope=np.float32(np.indices((16, 24)).sum(0) - 19))
    assert "computed from the size" in refusal(model, {"x": [1, 1, "h", "w"]}).message
