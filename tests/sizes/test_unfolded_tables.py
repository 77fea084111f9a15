"""An exporter leaves a large tensor to the nodes that compute it, which are weighed as it is."""

import math

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, parse, run

H, W, N = 6, 10, 22
IMAGE, SEQUENCE = {"x": [1, 4, "h", "w"]}, {"x": [1, "n", 4]}


def cells_with_positions(table, ids):
    text = f"""g (float[1,4,{H},{W}] x) => (float[?,?,?] y) {{
        flat = Reshape(x, to)  cells = Transpose <perm = [0, 2, 1]> (flat)
        rows = Gather(table, ids)  y = Add(cells, rows) }}"""
    return parse(text, to=[1, 4, -1], table=table, ids=ids)


def steps_with(body, **constants):
    text = f"g (float[1,{N},4] x) => (float[?,?,?] y) {{ {body}  y = Add(x, added) }}"
    return parse(text, **constants)


@pytest.mark.parametrize("first", [0, 1])
def test_a_table_that_the_cells_use_up_is_for_one_image_size(first):
    model = cells_with_positions(noise(first + H * W, 4), first + np.arange(H * W))
    assert "for one image size" in refusal(model, IMAGE).message


def test_a_longer_table_serves_as_many_cells_as_it_has_rows():
    table = noise(100, 4)
    result = repaired(cells_with_positions(table, np.arange(H * W)), IMAGE)
    assert limits(result) == ["h*w <= 100"]
    assert_computes(result, lambda x: x.reshape(1, 4, -1).swapaxes(1, 2) + table[:72], (1, 4, 9, 8))


def test_rows_that_one_side_uses_up_may_be_resampled():
    text = f"""g (float[1,4,{H},{W}] x) => (float[?,?,?,?] y) {{
        cells = Transpose <perm = [0, 2, 3, 1]> (x)
        rows = Gather(table, ids)  y = Add(cells, rows) }}"""
    assert "stretched" in refusal(parse(text, table=noise(W, 4), ids=np.arange(W)), IMAGE).message


def test_positions_that_skip_rows_may_be_spread_over_the_table():
    model = steps_with("added = Gather(table, ids)", table=noise(44, 4), ids=2 * np.arange(N))
    assert "stretched" in refusal(model, SEQUENCE).message


SCALED_ROWS = "rows = Slice(table, zero, end)  added = Div(rows, by)"


@pytest.mark.parametrize("by", [math.sqrt(N), math.log(N), N + 1, math.pi / N, N**0.3])
def test_a_number_that_scales_the_rows_may_follow_the_length(by):
    model = steps_with(SCALED_ROWS, table=noise(99, 4), zero=[0], end=[N], by=np.float32(by))
    assert "computed from the size" in refusal(model, SEQUENCE).message


def test_a_typed_number_scales_the_rows_at_every_length():
    table = noise(99, 4)
    model = steps_with(SCALED_ROWS, table=table, zero=[0], end=[N], by=np.float32(0.3))
    assert_computes(repaired(model, SEQUENCE), lambda x: x + table[:40] / 0.3, (1, 40, 4))


def test_a_norm_over_the_rows_is_taken_over_as_many_as_there_are():
    table = noise(99, 4)
    body = """rows = Slice(table, zero, end)  norm = ReduceL2(rows, zero)
              wide = Expand(norm, to)  added = Div(rows, wide)"""
    result = repaired(steps_with(body, table=table, zero=[0], end=[N], to=[N, 4]), SEQUENCE)
    assert_computes(result, lambda x: x + table[:9] / np.linalg.norm(table[:9], axis=0), (1, 9, 4))


def test_a_bound_on_real_positions_may_count_from_the_end():
    text = f"""g (float[1,4,{N}] x) => (float[?,?,?] y) {{
        is_late = GreaterOrEqual(steps, bound)  y = Where(is_late, nought, x) }}"""
    numbers = {"bound": np.float32(N - 3), "nought": np.float32(0)}
    model = parse(text, steps=np.arange(N, dtype=np.float32), **numbers)
    assert "function of the size" in refusal(model, {"x": [1, 4, "n"]}).message


@pytest.mark.parametrize("start", [9, 4])
def test_queries_may_start_at_the_difference_of_two_lengths(start):
    text = f"""g (float[13,4] x, float[4,{N}] keys) => (float[?,?] y) {{
        scores = MatMul(x, keys)  far = Abs(distances)
        bias = Cast <to = 1> (far)  y = Sub(scores, bias) }}"""
    model = parse(text, distances=start + np.arange(13)[:, None] - np.arange(N))
    assert "computed from the size" in refusal(model, {"x": ["m", 4], "keys": [4, "n"]}).message


def test_an_index_that_follows_the_length_at_one_node_is_still_open_at_another():
    text = f"""g (float[1,{N},4] x) => (float[?,?,?] y) {{
        last = Gather <axis = 1> (x, index)  new = Neg(last)  to = Shape(new)
        at = Expand(index, to)  y = ScatterElements <axis = 1> (x, at, new) }}"""
    model = parse(text, index=[N - 1])
    error = refusal(model, {"x": ["batch", "n", "d"]}, assume="cut-from-end")
    assert error.node == "ScatterElements_y"


def test_a_roll_by_a_remainder_may_be_by_half_of_the_length():
    text = """g (float[1,40,4] x) => (float[?,?,?] y) {
        n = Shape <start = 1, end = 2> (x)  cut = Mod(shift, n)
        front = Slice(x, zero, cut, one)  back = Slice(x, cut, n, one)
        y = Concat <axis = 1> (back, front) }"""
    model = parse(text, shift=[-20], zero=[0], one=[1])
    assert "function of the size" in refusal(model, SEQUENCE).message


def test_cells_that_start_far_into_a_table_may_be_its_centre():
    ids = (np.arange(5, 5 + H)[:, None] * 16 + np.arange(3, 3 + W)).ravel()
    error = refusal(cells_with_positions(noise(256, 4), ids), IMAGE)
    assert "computed from the size" in error.message


def test_a_centre_crop_of_an_even_table_is_limited_to_even_sides():
    text = f"""g (float[1,4,{H},{W}] x) => (float[?,?,?,?] y) {{
        middle = Slice(table, starts, ends, axes)  y = Add(x, middle) }}"""
    table = noise(1, 4, 16, 17)
    result = repaired(parse(text, table=table, starts=[5, 3], ends=[11, 13], axes=[2, 3]), IMAGE)
    assert "h % 2 == 0" in limits(result)
    assert_computes(result, lambda x: x + table[..., 4:12, 6:11], (1, 4, 8, 5))


@pytest.mark.parametrize("lookup", ["Slice(cache, zero, end)", "Gather(cache, ids)"])
def test_a_cache_that_one_run_filled_is_not_read_past_its_last_row(lookup):
    rates = np.float32([1, 0.1, 0.01, 0.001])
    cache = np.pad(np.arange(N, dtype=np.float32)[:, None] * rates, [(0, 77), (0, 0)])
    body = f"angles = {lookup}  added = Sin(angles)"
    result = repaired(steps_with(body, cache=cache, zero=[0], end=[N], ids=np.arange(N)), SEQUENCE)
    assert_computes(result, lambda x: x + np.sin(np.arange(40)[:, None] * rates), (1, 40, 4))


@pytest.mark.parametrize(
    "body",
    [
        "added = Gather(table, last)",
        "added = Gather(table, end)",
        "added = Slice(table, last, end)",
        "rows = Slice(table, zero, end)  added = MatMul(weights, rows)",
    ],
)
def test_one_row_may_be_picked_or_summed_by_the_length(body):
    constants = {"table": noise(99, 4), "weights": noise(1, N), "zero": [0]}
    model = steps_with(body, last=[N - 1], end=[N], **constants)
    assert "function of the size" in refusal(model, SEQUENCE).message


def test_rows_that_are_picked_one_after_the_other_stay():
    body = """first = Gather(table, earlier)  second = Gather(table, last)
              third = Gather(table, end)  added = Sum(first, second, third)"""
    table = noise(99, 4)
    model = steps_with(body, table=table, earlier=[N - 2], last=[N - 1], end=[N])
    assert_computes(repaired(model, SEQUENCE), lambda x: x + table[N - 2 : N + 1].sum(0), (1, 7, 4))


def looked_up(ids, rows=100):
    """dynamo's form of `table[ids]`."""
    table = noise(rows, 4)
    return steps_with("added = GatherND(table, ids)", table=table, ids=ids[:, None]), table


def test_an_index_by_dynamo_reaches_as_far_as_its_table():
    model, table = looked_up(np.arange(N))
    result = repaired(model, SEQUENCE)
    assert limits(result) == ["n <= 100"]
    assert_computes(result, lambda x: x + table[:40], (1, 40, 4))


@pytest.mark.parametrize("lookup", ["Gather(table, ids)", "GatherND(table, column)"])
def test_clipped_indices_that_skip_rows_may_be_spread_over_the_table(lookup):
    body = f"""places = Mul(steps, apart)  low = Max(places, zero)  whole = Cast <to = 7> (low)
        ids = Min(whole, last)  column = Unsqueeze(ids, one)  added = {lookup}"""
    numbers = {"apart": np.float32(5), "zero": np.float32(0), "last": 109, "one": [1]}
    model = steps_with(body, steps=np.arange(N, dtype="f"), table=noise(110, 4), **numbers)
    assert "the file fits both" in refusal(model, SEQUENCE).message


def test_a_stride_that_thins_a_table_to_the_length_may_follow_it():
    body = "thin = Slice(table, zero, far, zero, stride)  added = Slice(thin, zero, length)"
    model = steps_with(body, table=noise(100, 4), zero=[0], far=[999], stride=[4], length=[N])
    assert "computed from the size" in refusal(model, SEQUENCE).message


def test_the_end_of_a_segment_follows_the_first_length():
    text = f"""g (float[1,{N},4] x, float[1,13,4] z) => (float[?,?,?] y) {{
        all = Concat <axis = 1> (token, x, token, z)
        steps = Range(zero, total, one)  late = Greater(steps, end)
        ids = Cast <to = 7> (late)  rows = Gather(table, ids)  y = Add(all, rows) }}"""
    table, token = noise(2, 4), noise(1, 1, 4)
    model = parse(text, zero=0, one=1, total=N + 15, end=N + 1, table=table, token=token)
    result = repaired(model, SEQUENCE | {"z": [1, "m", 4]})
    x, z = noise(1, 5, 4), noise(1, 9, 4)
    expected = np.concatenate([token, x, token, z], 1) + table.repeat([7, 9], 0)
    np.testing.assert_allclose(run(result.model, x=x, z=z)[0], expected)


def zeroed_column(column):
    text = f"g (float[{N},{N}] x) => (float[?,?] y) {{ y = ScatterND(x, cells, zeros) }}"
    cells = np.stack([np.arange(N), np.full(N, column)], 1)
    return parse(text, cells=cells, zeros=np.zeros(N, np.float32)), {"x": ["n", "n"]}


def test_an_index_from_the_end_that_reaches_the_start_may_be_the_length():
    assert f"both -{N} (literal-stays)" in refusal(*zeroed_column(-N)).message
    assert "both -2 (literal-stays)" in refusal(*zeroed_column(-2)).message
    result = repaired(*zeroed_column(-2), assume="literal-stays")
    assert_computes(result, lambda x: x * (np.arange(7) != 5), (7, 7))
