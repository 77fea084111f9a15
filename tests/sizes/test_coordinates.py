"""A constant transform before a GridSample may have been normalised by the image's size."""

import numpy as np

from tests.repair.support import assert_computes, refusal, repaired
from tests.support import parse, run

IMAGE = {"x": [1, 1, "h", "w"]}


def warped(*rows):
    text = """g (float[1,1,6,9] x) => (float[?,?,?,?] y) {
        size = Shape(x)  grid = AffineGrid(theta, size)  y = GridSample(x, grid) }"""
    return parse(text, 20, theta=np.float32([rows]))


def test_a_shift_may_be_a_number_of_pixels():
    assert "fixed coordinates" in refusal(warped([1, 0, 4 / 9], [0, 1, 0]), IMAGE).message


def test_a_scale_of_a_half_may_be_a_crop_of_fixed_pixels():
    assert "fixed coordinates" in refusal(warped([1, 0, 0], [0, 0.5, 0]), IMAGE).message


def test_a_flip_is_the_same_at_every_size():
    result = repaired(warped([-1, 0, 0], [0, 1, 0]), IMAGE)
    assert_computes(result, lambda x: x[..., ::-1], (1, 1, 4, 8))


def test_a_grid_is_normalised_by_its_sides_also_if_the_batch_was_dynamic():
    text = """g (float[batch,2,7,12] x) => (float[?,?,?,?] y) {
        places = Transpose <perm = [0, 2, 3, 1]> (x)  grid = Div(places, steps)
        y = GridSample(x, grid) }"""

    def normalised(height, width):
        return parse(text.replace("7,12", "h,w"), steps=np.float32([width - 1, height - 1]))

    model = parse(text, steps=np.float32([11, 6]))
    result = repaired(model, {"x": ["batch", 2, "h", "w"]})
    assert_computes(result, lambda x: run(normalised(5, 9), x=x)[0], (3, 2, 5, 9))
