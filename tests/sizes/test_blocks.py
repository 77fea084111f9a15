"""Slice assignments, which exporters write as a ScatterND with a list of every cell."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.sizes.test_coincidences import END, exported
from tests.support import noise, parse, run

N = 28
STEPS = {"x": ["n", 2]}


def assigned(x, where, value=0):
    result = x.copy()
    result[where] = value
    return result


def zeroed(cut):
    cells = np.arange(N)[cut, None]
    zeros = np.zeros((len(cells), 2), np.float32)
    return exported(f"{N},2", "y = ScatterND(x, cells, zeros)", 2, cells=cells, zeros=zeros)


@pytest.mark.parametrize(
    "cut", [np.s_[:], np.s_[:-1], np.s_[-7:-3], np.s_[-3:], np.s_[1:-1], np.s_[2:], np.s_[2:5]]
)
def test_a_few_steps_keep_their_end_and_the_rest_grows(cut):
    result = repaired(zeroed(cut), STEPS)
    assert_computes(result, lambda x: assigned(x, cut), (41, 2), (9, 2))


@pytest.mark.parametrize("cut", [np.s_[:14], np.s_[14:], np.s_[7:21], np.s_[12:16], np.s_[:-7]])
def test_a_block_that_may_be_a_share_or_in_the_middle_is_an_open_choice(cut):
    assert refusal(zeroed(cut), STEPS).node == "ScatterND_y"


def test_a_block_that_ends_near_the_end_may_have_a_fixed_count():
    assert "(cut-from-end)" in refusal(zeroed(np.s_[:-3]), STEPS).message
    result = repaired(zeroed(np.s_[:-3]), STEPS, assume="cut-from-end")
    assert_computes(result, lambda x: assigned(x, np.s_[:-3]), (41, 2), (9, 2))


def test_an_example_tells_that_a_block_is_centred():
    def source(x):
        return assigned(x, np.s_[(len(x) - 4) // 2 : (len(x) - 4) // 2 + 4])

    examples = [({"x": noise(41, 2)}, {"y": source(noise(41, 2))})]
    result = repaired(zeroed(np.s_[12:16]), STEPS, examples=examples)
    assert_computes(result, source, (50, 2), (7, 2))


def test_a_diagonal_beside_the_main_one_grows_with_the_matrix():
    cells = np.stack([np.arange(7), np.arange(1, 8)], 1)
    body = "y = ScatterND(x, cells, zeros)"
    model = exported("8,8", body, 2, cells=cells, zeros=np.zeros(7, np.float32))
    result = repaired(model, {"x": ["n", "n"]})
    assert_computes(result, lambda x: x * (1 - np.eye(len(x), k=1)), (5, 5), (11, 11))


def test_one_column_in_the_middle_is_an_open_choice_though_the_rows_grow():
    cells = np.stack([np.arange(6), np.full(6, 10)], 1)
    body = "y = ScatterND(x, cells, zeros)"
    model = exported("6,20", body, 2, cells=cells, zeros=np.zeros(6, np.float32))
    assert "(middle-step)" in refusal(model, {"x": ["h", "w"]}).message


def pasted(start):
    text = "g (float[22] x, float[13] z) => (float[?] y) { y = ScatterND(x, cells, z) }"
    return parse(text, cells=np.arange(start, start + 13)[:, None])


PAIR = {"x": ["n"], "z": ["m"]}


@pytest.mark.parametrize("start", [0, 1, 8, 9])
def test_another_input_is_written_from_the_nearer_end(start):
    result, x, z = repaired(pasted(start), PAIR), noise(30), noise(7)
    first = start if start < 2 else start + 14
    expected = assigned(x, np.s_[first : first + 7], z)
    np.testing.assert_array_equal(run(result.model, x=x, z=z)[0], expected)


@pytest.mark.parametrize("start", [0, 9])
def test_a_block_must_fit_its_axis(start):
    assert limits(repaired(pasted(start), PAIR)) == ["m <= n"]


def test_another_input_in_the_middle_may_be_centred():
    stated = repaired(pasted(4), PAIR).limits
    assert [n for n in range(40) if all(it.holds({"n": n, "m": 7}) for it in stated)] == [15, 16]


def test_a_write_into_zeros_shifts_the_steps():
    body = "head = Slice(x, zero, last)  y = ScatterND(zeros, cells, head)"
    cells, zeros = np.arange(1, N)[:, None], np.zeros((N, 2), np.float32)
    model = exported(f"{N},2", body, 2, zero=[0], last=[-1], cells=cells, zeros=zeros)
    assert_computes(repaired(model, STEPS), lambda x: np.pad(x[:-1], [(1, 0), (0, 0)]), (9, 2))


def test_the_middle_of_a_canvas_is_no_pair_of_fixed_margins():
    cells, zeros = np.arange(18, 18 + N)[:, None], np.zeros((64, 2), np.float32)
    model = exported(f"{N},2", "y = ScatterND(zeros, cells, x)", 2, cells=cells, zeros=zeros)
    assert refusal(model, STEPS).node == "ScatterND_y"


def test_a_canvas_that_is_measured_at_run_time_is_not_guessed():
    body = """size = Shape(x)  zeros = ConstantOfShape(size)  tail = Slice(x, three, end)
              y = ScatterND(zeros, cells, tail)"""
    model = exported(f"{N},2", body, 2, three=[3], end=[END], cells=np.arange(N - 3)[:, None])
    assert_computes(repaired(model, STEPS), lambda x: np.pad(x[3:], [(0, 3), (0, 0)]), (9, 2))


def test_an_index_behind_an_expand_is_weighed():
    body = """size = Shape <start = 1> (x)  rows = Concat <axis = 0> (one, size)
              cells = Expand(last, rows)  zeros = Expand(zero, rows)
              y = ScatterElements(x, cells, zeros)"""
    model = exported(f"{N},4", body, 2, one=[1], last=[[N - 1]], zero=np.float32(0))
    assert refusal(model, {"x": ["n", "width"]}).node == "ScatterElements_y"


def test_the_cells_of_a_constant_mask_are_read_as_indices():
    body = "cells = NonZero(mask)  rows = Squeeze(cells)  y = Gather(x, rows)"
    result = repaired(exported(f"{N},2", body, 2, mask=np.ones(N, bool)), STEPS)
    assert_computes(result, lambda x: x, (41, 2), (9, 2))


@pytest.mark.parametrize("start", [0, 1])
def test_zeros_between_the_steps_grow_with_them(start):
    cells, zeros = np.arange(start, 2 * N, 2)[:, None], np.zeros((2 * N, 2), np.float32)
    model = exported(f"{N},2", "y = ScatterND(zeros, cells, x)", 2, cells=cells, zeros=zeros)
    result = repaired(model, STEPS)
    assert_computes(result, lambda x: assigned(np.zeros((18, 2)), np.s_[start::2], x), (9, 2))


def test_a_constant_mask_of_a_compress_does_not_cut_a_longer_axis():
    model = exported(f"{N},2", "y = Compress <axis = 0> (x, mask)", 2, mask=np.arange(N) != 1)
    assert refusal(model, STEPS).node == "Compress_y"
    result = repaired(model, STEPS, assume="likeliest")
    assert_computes(result, lambda x: np.delete(x, 1, 0), (41, 2), (9, 2))


def test_a_constant_buffer_may_grow_with_the_updates_of_folded_indices():
    text = "g (float[12,2] x) => (float[?,?] y) { y = ScatterElements(buffer, places, x) }"
    places = np.repeat(2 * np.arange(12)[:, None], 2, axis=1)
    model = parse(text, buffer=np.zeros((24, 2), np.float32), places=places)
    assert "size of input 0" in refusal(model, {"x": ["n", 2]}).message
