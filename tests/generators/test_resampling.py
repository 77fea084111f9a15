"""The filters are PyTorch's, and a table that was upsampled gives its source back."""

import numpy as np
import pytest

from onnx_mend.passes.sizes.generators.programs import Kind
from onnx_mend.passes.sizes.origins.layout import join, merge
from tests.generators.support import H, W, emitted, fitted, gives, size_of

TABLE = np.array([[0.13, -0.13, 0.64, 0.1], [-0.54, 0.36, 1.3, 0.95], [-0.7, -1.27, -0.62, 0.04]])
# torch.nn.functional.interpolate of that table to 5 x 2: the first, the second and the last row
FROM_PYTORCH = {
    "bicubic": [[-0.06202, 0.36818], [-0.05081, 0.84515], [-1.12925, -0.36751]],
    "bicubic-antialias": [[0.07562, 0.26042], [0.10622, 0.65787], [-1.05616, -0.50445]],
    "bilinear": [[0.0, 0.37], [-0.036, 0.672], [-0.985, -0.29]],
    "bilinear-antialias": [[0.09143, 0.29857], [0.09829, 0.58543], [-0.93286, -0.43]],
    "bicubic-corners": [[0.13, 0.1], [-0.19, 0.61031], [-0.7, 0.04]],
    "bilinear-corners": [[0.13, 0.1], [-0.205, 0.525], [-0.7, 0.04]],
}


def resampler(table, reading):
    sample = dict(zip("hw", table.shape))
    programs = fitted(lambda h, w: table, (H, W, *table.shape[2:]), sample)
    return next(program for program in programs if program.reading == reading)


@pytest.mark.parametrize("reading", FROM_PYTORCH)
def test_each_filter_gives_what_pytorch_gives(reading):
    got = emitted(resampler(TABLE, reading), {"h": 5, "w": 2}, opset=11)
    np.testing.assert_allclose(got[[0, 1, -1]], FROM_PYTORCH[reading], atol=2e-5)


def test_prefix_tokens_are_left_as_they_are():
    table = np.random.default_rng(0).normal(size=(2 + 16, 3))
    best = fitted(lambda h, w: table, (join([2, merge([H, W])]), 3), {"h": 4, "w": 4})[0]
    got = emitted(best, {"h": 5, "w": 3})
    assert (best.kind, best.is_evident, got.shape) == (Kind.INTERPOLATED, False, (17, 3))
    assert gives(got[:2], table[:2].astype(np.float32))


@pytest.mark.parametrize("reading", [name for name in FROM_PYTORCH if name != "bilinear-antialias"])
def test_an_upsampled_table_tells_the_table_and_the_filter(reading):
    original = resampler(np.random.default_rng(0).normal(size=(5, 5, 8)), reading)

    def source(h, w):
        return original.term.evaluate(size_of({"h": h, "w": w}))

    best = fitted(source, (H, W, 8), {"h": 12, "w": 12})[0]
    assert (best.kind, best.reading, best.is_evident) == (Kind.UPSAMPLED, reading, True)
    assert gives(emitted(best, {"h": 20, "w": 7}), source(20, 7))
