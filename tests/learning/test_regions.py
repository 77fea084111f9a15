"""Conditions on the sizes are found from the sizes on either side."""

import numpy as np
import pytest

from onnx_mend.learning.formulas import chosen
from onnx_mend.learning.regions import Region, open_gaps, separate, telling_sizes, widest_region
from onnx_mend.learning.survey import Survey

GRID = dict(zip("hw", np.mgrid[1:65, 1:65].reshape(2, -1)))
SAMPLE = {"h": 32, "w": 32}


def split(text):
    inside = eval(text, {"np": np}, GRID)
    return inside, chosen(GRID, inside), chosen(GRID, ~inside)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("h <= 40", "h is at most 40"),
        ("(h % 8 == 0) & (w % 8 == 0)", "h is a multiple of 8 and w is a multiple of 8"),
        ("(h % 8 > 0) | (w % 8 > 0)", "not (h is a multiple of 8 and w is a multiple of 8)"),
        ("h == w", "h equals w"),
        ("h * w > 1000", "h*w is at least 1003"),
        ("(h <= 6) | (w <= 6)", "min(h, w) is at most 6"),
        ("(h != 48) | (w != 48)", None),
    ],
)
def test_a_condition_is_found_and_stated(text, words):
    mask, inside, outside = split(text)
    region = separate(inside, outside)
    assert np.array_equal(region.contains(GRID), mask)
    assert words in (None, str(region))
    limits = region.limits()
    for index in range(0, len(mask), 7):
        sizes = {name: int(it[index]) for name, it in GRID.items()}
        assert all(it.holds(sizes) for it in limits) == mask[index]


def test_sizes_that_are_right_by_chance_are_given_up():
    _, inside, outside = split("(h % 8 == 0) | ((h == 37) & (w == 5))")
    assert str(widest_region(inside, outside, SAMPLE)) == "h is a multiple of 8"


def test_scattered_misses_leave_no_size_between_them():
    _, inside, outside = split("(h != 29) & (h != 41) & (h != 50)")
    region = widest_region(inside, outside, SAMPLE)
    assert set(chosen(GRID, region.contains(GRID))["h"]).isdisjoint({29, 41, 50})
    assert region.contains({"h": np.array([32]), "w": np.array([32])})[0]


def test_a_survey_keeps_to_the_stride_that_the_source_needs():
    survey = Survey(SAMPLE, lambda it: it["h"] % 16 == 0)
    near = survey.near(60)
    assert {it["h"] % 16 for it in near} == {0}
    assert {it["w"] % 8 for it in near} == set(range(8))
    assert min(it["w"] for it in near) == 1


def test_a_survey_moves_dims_together_that_the_source_ties():
    survey = Survey(
        {"past": 8, "seq": 6, "all": 14}, lambda it: it["past"] + it["seq"] == it["all"]
    )
    near = survey.near(30)
    assert all(it["past"] + it["seq"] == it["all"] for it in near)
    assert len({(it["past"], it["seq"]) for it in near}) == 30


def test_a_gap_stays_open_when_its_sizes_were_asked_for_in_vain():
    survey, everywhere = Survey({"n": 32}, lambda _: True), Region().contains
    region = separate({"n": np.array([30, 40])}, {"n": np.array([44, 50])})
    asked = [it["n"] for _ in range(4) for it in telling_sizes(region, survey, everywhere)]
    assert sorted(asked) == [41, 42, 43]
    (gap,) = open_gaps(region, survey, everywhere, {"n": np.array([41, 43])})
    assert gap.contains({"n": np.arange(40, 45)}).tolist() == [False, True, True, True, False]
    assert not list(open_gaps(region, survey, everywhere, {"n": np.array(asked)}))
