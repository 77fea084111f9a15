"""Two inputs, where a size of one went into the numbers or the positions of the other."""

import numpy as np
import pytest

from tests.repair.support import limits, refusal, repaired
from tests.support import noise, parse, run

N, M = 22, 13
PAIR = {"x": [1, "n", 8], "z": [1, "m", 8]}
ATTENDED = "keys = Transpose <perm = [0, 2, 1]> (x)  y = MatMul(queries, keys)"


def paired(body, **constants):
    text = f"g (float[1,{N},8] x, float[1,{M},8] z) => (float[?,?,?] y) {{ {body} }}"
    return parse(text, **constants)


def sines(positions):
    angles = np.outer(positions, 10000 ** -(np.arange(4) / 4))
    return np.float32(np.concatenate([np.sin(angles), np.cos(angles)], 1))


@pytest.mark.parametrize("start", [N, N - M])
def test_sines_that_start_late_may_go_on_from_the_other_sequence(start):
    model = paired(f"queries = Add(z, table)  {ATTENDED}", table=sines(start + np.arange(M)))
    assert "starts at a length" in refusal(model, PAIR).message


def test_sines_that_skip_a_padding_index_are_cut():
    model = paired(f"queries = Add(z, table)  {ATTENDED}", table=sines(2 + np.arange(M)))
    x, z = noise(1, 30, 8), noise(1, 5, 8)
    actual = run(repaired(model, PAIR).model, x=x, z=z)[0]
    np.testing.assert_allclose(actual, (z + sines(2 + np.arange(5))) @ x[0].T, atol=1e-4)


def test_positions_after_the_cells_of_an_image_are_an_open_choice():
    text = """g (float[1,8,24,40] x, float[1,13,8] z) => (float[?,?,?] y) {
        flat = Reshape(x, cells)  patches = Transpose <perm = [0, 2, 1]> (flat)
        words = Add(z, positions)  y = Concat <axis = 1> (patches, words) }"""
    model = parse(text, cells=[1, 8, 960], positions=np.float32(960 + np.arange(13))[:, None])
    assert refusal(model, {"x": [1, 8, "h", "w"], "z": [1, "m", 8]}).node == "Add_words"


def test_a_bias_by_distance_may_follow_either_corner():
    bias = np.float32(-0.1 * abs(np.arange(N - M, N)[:, None] - np.arange(N)))
    body = (
        "keys = Transpose <perm = [0, 2, 1]> (x)  scores = MatMul(z, keys)  y = Add(scores, bias)"
    )
    assert "n == m + 9" in limits(repaired(paired(body, bias=bias), PAIR))


def test_a_flow_may_be_scaled_by_the_ratio_of_its_resize():
    text = """g (float[1,2,24,40] x, float[1,2,14,18] z) => (float[?,?,?,?] y) {
        large = Resize <mode = "linear"> (z, "", "", sizes)
        flow = Mul(large, ratios)  y = Add(x, flow) }"""
    ratios = np.float32([40 / 18, 24 / 14]).reshape(1, 2, 1, 1)
    model = parse(text, sizes=[1, 2, 24, 40], ratios=ratios)
    error = refusal(model, {"x": [1, 2, "h", "w"], "z": [1, 2, "a", "b"]})
    assert "ratio of a Resize" in error.message


def scaled(factor):
    return paired('y = Resize(z, "", scales)', scales=np.float32([1, factor, 1]))


def test_a_scale_that_nobody_would_type_is_an_open_choice():
    assert refusal(scaled((N + 0.1) / M + 1e-4), PAIR).node == "Resize_y"


@pytest.mark.parametrize("factor", [0.85, 2 / 3, 2**0.5])
def test_a_typed_scale_stays(factor):
    result = repaired(scaled(factor), PAIR)
    assert run(result.model, x=noise(1, 3, 8), z=noise(1, 31, 8))[0].shape[1] == int(31 * factor)


def test_the_length_of_a_cache_is_found_behind_a_reshape():
    text = """g (float[1,2,9,4] past, float[2,3,4] x) => (float[?,?,?] y) {
        rows = Reshape(past, merged)  keys = Add(x, positions)
        y = Concat <axis = 1> (rows, keys) }"""
    model = parse(text, merged=[2, 9, 4], positions=np.float32([[9], [10], [11]]))
    result = repaired(model, {"past": [1, 2, "p", 4], "x": [2, "n", 4]})
    actual = run(result.model, past=noise(1, 2, 5, 4), x=np.zeros((2, 4, 4), np.float32))[0]
    np.testing.assert_array_equal(actual[0, 5:, 0], [5, 6, 7, 8])


def test_an_example_with_the_same_longer_input_does_not_tell_a_length_from_the_longer_one():
    body = (
        "keys = Transpose <perm = [0, 2, 1]> (z)  scores = MatMul(x, keys)  y = Div(scores, count)"
    )
    x, z = noise(1, 36, 8), noise(1, 19, 8)
    examples = [({"x": x, "z": z}, {"y": x @ z[0].T / 36})]
    assert limits(repaired(paired(body, count=np.float32(N)), PAIR, examples=examples)) == [
        "m <= n"
    ]


def test_a_number_may_be_the_difference_of_two_lengths():
    model = paired(f"queries = Mul(z, gap)  {ATTENDED}", gap=np.float32(N - M))
    assert "n - m" in refusal(model, PAIR).message


def test_learned_rows_of_a_sequence_that_is_joined_last_may_go_on_from_the_first():
    body = "first = Relu(x)  placed = Add(z, table)  y = Concat <axis = 1> ({})"
    table = noise(M, 8)
    assert "first row" in refusal(paired(body.format("first, placed"), table=table), PAIR).message
    assert limits(repaired(paired(body.format("placed, first"), table=table), PAIR)) == ["m <= 13"]


def test_learned_rows_that_another_table_has_later_do_not_start_at_the_first():
    body = """queries = Add(z, own)  placed = Add(x, table)
        keys = Transpose <perm = [0, 2, 1]> (placed)  y = MatMul(queries, keys)"""
    table = noise(N, 8)
    assert refusal(paired(body, own=table[-M:], table=table), PAIR).node == "Add_queries"
    result = repaired(paired(body, own=table[:M], table=table), PAIR)
    assert limits(result) == ["m <= 13", "n <= 22"]


def test_a_cut_to_the_other_length_has_no_least_length_of_its_own():
    model = paired(
        "cut = Slice(x, zero, end, one)  y = Concat <axis = 2> (cut, z)", zero=[0], end=[M], one=[1]
    )
    assert limits(repaired(model, PAIR, assume="likeliest")) == ["m <= n"]
