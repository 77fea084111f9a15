"""Indices that were folded at one length must be their source's at another."""

import numpy as np
import pytest

from onnx_mend.passes.sizes.generators.content import Context
from onnx_mend.passes.sizes.generators.indices import IndexReader
from onnx_mend.passes.sizes.generators.programs import UnrestorableError
from onnx_mend.passes.sizes.origins.layout import merge
from tests.generators.support import H, N, W, size_of


def read(array, length, sample):
    reader = IndexReader(Context(size_of(sample)), array.shape, lambda index, _: index)
    return reader.read([array], [length])[0]


GATHERED = {
    "reversed": lambda i: i[::-1],
    "every second": lambda i: i[1::2],
    "reflected pad": lambda i: np.pad(i, 2, "reflect"),
    "edge pad": lambda i: np.pad(i, (1, 3), "edge"),
    "rolled": lambda i: np.roll(i, 3),
    "repeated": lambda i: i.repeat(2),
    "windows": lambda i: np.lib.stride_tricks.sliding_window_view(i, 3),
}


@pytest.mark.parametrize("name", GATHERED)
def test_gathered_indices_walk_on(name):
    found = read(GATHERED[name](np.arange(16)), N, {"n": 16})
    np.testing.assert_array_equal(found.evaluate(size_of({"n": 23})), GATHERED[name](np.arange(23)))


def test_indices_run_straight_through_a_flattened_grid():
    found = read(np.arange(36), merge([H, W]), {"h": 6, "w": 6})
    np.testing.assert_array_equal(found.evaluate(size_of({"h": 2, "w": 5})), np.arange(10))


@pytest.mark.parametrize("array", [[3, 0, 7, 1, 5], [0, 1, 2, 3, 4, 5, 7, 6, 2, 9, 1, 3], [16]])
def test_indices_with_no_pattern_are_refused(array):
    with pytest.raises(UnrestorableError):
        read(np.array(array), N, {"n": 16})
