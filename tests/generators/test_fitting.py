"""A program that is fitted at one size must give what its source gives at others."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_mend.passes.sizes.generators.content import Window
from onnx_mend.passes.sizes.generators.programs import Kind
from onnx_mend.passes.sizes.origins.layout import join, merge
from tests.generators import sources
from tests.generators.support import H, N, W, emitted, fitted, gives, made, size_of

CELLS = merge([H, W])
LEVELS = join(merge([H // stride, W // stride]) for stride in (1, 2, 4))
PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float16])

GRIDS = {
    sources.corner_grid: (H, W, 2),
    sources.centre_grid: (H, W, 2),
    sources.pixel_grid: (2, H, W),
    sources.anchor_points: (2, LEVELS),
    sources.strides: (1, LEVELS),
    sources.anchor_boxes: (merge([H, W, 2]), 4),
    sources.anchor_logits: (CELLS, 4),
    sources.detr_sine: (64, H, W),
    sources.centred_rotary: (CELLS, 16),
    sources.shift_mask: (CELLS, 16, 16),
    sources.framed: (H, W),
    sources.tiled: (3, H, W),
    sources.pooled_distances: (2 * H, H),
    sources.manhattan_decay: (2, CELLS, CELLS),
}
SEQUENCES = {
    sources.rotary: (N, 32),
    sources.scaled_rotary: (N, 16),
    sources.sinusoid: (N, 24),
    sources.fairseq_sinusoid: (N, 16),
    sources.relative_sinusoid: (2 * N - 1, 16),
    sources.symmetric_alibi: (4, N, N),
    sources.causal_alibi: (4, N, N),
    sources.clipped: (N, N),
    sources.t5_buckets: (N, N),
}


def serves(program, source, sizes, dtype=np.float32):
    wanted = made(source, sizes, dtype)
    return gives(program.term.evaluate(size_of(sizes)), wanted)


@PRECISIONS
@pytest.mark.parametrize("sample", [{"h": 8, "w": 8}, {"h": 12, "w": 20}], ids=str)
@pytest.mark.parametrize("source", GRIDS)
def test_the_best_program_for_a_grid_is_its_source(source, sample, dtype):
    best, other = fitted(source, GRIDS[source], sample, dtype)[0], {"h": 28, "w": 4}
    assert best.is_evident
    assert serves(best, source, other, dtype)
    assert gives(emitted(best, other), made(source, other, dtype))


@PRECISIONS
@pytest.mark.parametrize("source", SEQUENCES)
def test_a_table_over_a_sequence_is_cut_and_its_formula_is_the_rival(source, dtype):
    cut, formula, *_ = fitted(source, SEQUENCES[source], {"n": 20}, dtype)
    assert (cut.kind, cut.is_evident) == (Kind.TABLE, True)
    assert gives(emitted(cut, {"n": 7}), made(source, {"n": 7}, dtype))
    assert (formula.kind, formula.is_evident) == (Kind.CONTINUED, False)
    assert gives(emitted(formula, {"n": 55}), made(source, {"n": 55}, dtype))


@PRECISIONS
def test_a_round_base_carries_a_short_rotary_table_far(dtype):
    formula = fitted(sources.rotary, (N, 32), {"n": 16}, dtype)[1]
    far = formula.term.evaluate(size_of({"n": 4096}))
    assert not formula.limits
    np.testing.assert_allclose(far, sources.rotary(4096), atol=2e-3)


def test_frequencies_that_are_only_measured_have_a_limit():
    formula = fitted(sources.scaled_rotary, (N, 16), {"n": 20})[1]
    assert list(map(str, formula.limits)) == ["n <= 640"]


@pytest.mark.parametrize("opset", [9, 13, 21])
@pytest.mark.parametrize("source", [sources.causal, sources.sliding])
def test_a_band_is_evident_at_every_opset(source, opset):
    best = fitted(source, (N, N), {"n": 9})[0]
    assert (best.kind, best.is_evident) == (Kind.BAND, True)
    assert gives(emitted(best, {"n": 14}, opset), made(source, {"n": 14}))


@pytest.mark.parametrize(
    ("source", "reading"),
    [
        (sources.plain_sine, "fixed-step"),
        (sources.column_major_sine, "transposed"),
        (sources.rescaled_sine, "by-size"),
        (sources.cropped_sine, "centre-crop"),
    ],
)
def test_a_square_sine_grid_that_several_sources_leave_has_each_as_a_rival(source, reading):
    programs = fitted(source, (CELLS, 32), {"h": 16, "w": 16})
    assert not any(program.is_evident for program in programs)
    assert [p.reading for p in programs if serves(p, source, {"h": 6, "w": 9})] == [reading]


@pytest.mark.parametrize(
    "source", [sources.plain_sine, sources.column_major_sine, sources.rescaled_sine]
)
def test_an_oblong_sample_tells_those_sources_apart(source):
    best = fitted(source, (CELLS, 32), {"h": 6, "w": 10})[0]
    assert best.is_evident
    assert serves(best, source, {"h": 12, "w": 7})


@pytest.mark.parametrize("sample", [{"h": 6, "w": 6}, {"h": 12, "w": 40}], ids=str)
def test_a_sine_grid_is_found_under_a_learned_embedding_of_its_level(sample):
    best, other = fitted(sources.level_sine, (64, H, W), sample)[0], {"h": 28, "w": 4}
    assert best.is_evident
    assert gives(emitted(best, other), made(sources.level_sine, other))


def test_indices_into_a_table_of_one_grids_offsets_are_no_distance():
    assert not fitted(sources.offset_numbers, (CELLS, CELLS), {"h": 7, "w": 7})


def test_anchors_near_the_edge_stay_invalid_for_as_long_as_their_mask_holds():
    best = fitted(sources.anchor_logits, (CELLS, 4), {"h": 80, "w": 40})[0]
    assert list(map(str, best.limits)) == ["h <= 149", "h >= 50", "w <= 49"]
    assert serves(best, sources.anchor_logits, {"h": 120, "w": 12})


def test_a_pools_divisor_follows_what_its_stride_leaves_over():
    def coverage(h, w):
        image = np.pad(np.ones((h, w)), 1)
        return np.lib.stride_tricks.sliding_window_view(image, (3, 3))[::2, ::2].mean((2, 3))

    windows = {-2: Window(H, 3, 2, 1), -1: Window(W, 3, 2, 1)}
    best = fitted(coverage, ((H + 1) // 2, (W + 1) // 2), {"h": 8, "w": 8}, windows=windows)[0]
    assert gives(emitted(best, {"h": 9, "w": 6}), made(coverage, {"h": 9, "w": 6}))


def test_a_program_prints_as_a_formula():
    best = fitted(lambda h, w: np.linspace(-1, 1, w), (W,), {"h": 1, "w": 8})[0]
    assert str(best) == "(arange(w) + (1 - w) / 2) * 2 / (w - 1)"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([s for s in GRIDS if s is not sources.framed]), st.integers(0, 10**6))
def test_one_wrong_entry_is_never_smoothed_over(source, place):
    def spoilt(h, w):
        array = source(h, w).copy()
        array.flat[place % array.size] += 1
        return array

    sample = {"h": 12, "w": 12}
    assert all(serves(p, spoilt, sample) for p in fitted(spoilt, GRIDS[source], sample))


@PRECISIONS
@pytest.mark.parametrize("side", [2, 3, 4, 7, 14])
def test_no_formula_is_evident_for_a_learned_table(side, dtype):
    def learned(h, w):
        return np.random.default_rng(side).normal(size=(h * w, 8))

    programs = fitted(learned, (CELLS, 8), {"h": side, "w": side}, dtype)
    assert {p.kind for p in programs} == {Kind.INTERPOLATED, Kind.TABLE}
    assert not any(p.is_evident for p in programs)
