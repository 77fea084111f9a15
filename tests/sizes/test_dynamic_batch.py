"""Exports whose batch was dynamic all along, and whose other dims were static."""

import numpy as np

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, parse

IMAGE, SEQUENCE = {"x": ["batch", 8, "h", "w"]}, {"x": ["batch", "n", 8]}
SIDES = "shape = Shape(x)  h = Gather(shape, two)  w = Gather(shape, three)"


def image_model(body, **constants):
    text = f"g (float[batch,8,24,40] x) => (float[?,?,?,?] y) {{ {SIDES}  {body} }}"
    model = parse(text, zero=[0], one=[1], two=[2], three=[3], **constants)
    model.producer_name = "pytorch"
    return model


def test_a_scale_may_have_come_from_a_size():
    model = image_model('y = Resize(x, "", scales)', scales=np.float32([1, 1, 2 / 3, 0.4]))
    assert "scale-from-sizes" in refusal(model, IMAGE).message


def test_a_target_that_pours_the_batch_into_a_side_settles_nothing():
    body = "cells = Reshape(x, target)  y = ReduceSum <keepdims = 0> (cells, inner)"
    model = image_model(body, target=[1, 8, 6, 4, -1, 4], inner=[3, 5])
    assert "multiplies other dims" in refusal(model, IMAGE).message


def test_positions_that_are_joined_to_the_rows_at_run_time_get_a_decision():
    text = """g (float[batch,22,8] x) => (float[?,?,?] y) {
        shape = Shape(x)  count = Gather(shape, nought)  all = Range(nought, count, unit)
        rows = Reshape(all, column)  cells = Add(rows, last)  size = Shape(cells)
        a = Expand(rows, size)  b = Expand(last, size)
        c = Unsqueeze(a, back)  d = Unsqueeze(b, back)  places = Concat <axis = -1> (c, d)
        wide = Concat <axis = 0> (size, width)  tokens = Expand(token, wide)
        y = ScatterND(x, places, tokens) }"""
    numbers = {"nought": np.int64(0), "unit": np.int64(1), "column": [-1, 1], "back": [-1]}
    model = parse(text, last=[18, 19, 20, 21], width=[8], token=noise(8), **numbers)
    assert "indices[1]" in refusal(model, SEQUENCE).message


def test_a_width_that_is_cut_to_the_height_stays_the_longer_side():
    result = repaired(image_model("y = Slice(x, zero, h, three)"), IMAGE)
    assert limits(result) == ["h <= w"]
    assert_computes(result, lambda x: x[..., :5], (2, 8, 5, 9))


def test_a_height_that_is_padded_to_the_width_stays_the_shorter_side():
    body = 'gap = Sub(w, h)  pads = Concat <axis = 0> (zero, gap)  y = Pad(x, pads, "", two)'
    assert limits(repaired(image_model(body), IMAGE)) == ["h <= w"]


UPSAMPLED = """small = MaxPool <kernel_shape = [1, 1], strides = [1, 2]> (x)
    large = ConvTranspose <strides = [1, 2]> (small, kernel)"""


def test_a_folded_margin_beside_a_traced_size_may_be_half_of_a_difference():
    body = f"{UPSAMPLED}  end = Add(w, one)  y = Slice(large, one, end, three)"
    assert limits(repaired(image_model(body, kernel=noise(8, 8, 1, 4)), IMAGE)) == ["w % 2 == 0"]


def test_half_of_a_difference_that_falls_below_zero_rounds_as_python_may():
    body = f"""{UPSAMPLED}  sides = Shape(large)  own = Gather(sides, three)  gap = Sub(w, own)
        front = Div(gap, two)  back = Sub(gap, front)  pads = Concat <axis = 0> (front, back)
        y = Pad(large, pads, "", three)"""
    assert limits(repaired(image_model(body, kernel=noise(8, 8, 1, 2)), IMAGE)) == ["w % 2 == 0"]


ROWS = """shape = Shape(x)  batch = Gather(shape, zero)  count = Squeeze(batch)
    all = Range(nought, count, unit)  rows = Unsqueeze(all, one)"""
STEPS = {"x": ["batch", "n"]}


def step_model(body, result="?,?", **constants):
    text = f"g (float[batch,22] x) => (float[{result}] y) {{ {ROWS}  {body} }}"
    numbers = {"zero": [0], "one": [1], "nought": np.int64(0), "unit": np.int64(1)}
    return parse(text, length=[22], back=[-1], **numbers, **constants)


def test_a_tensor_that_is_expanded_for_each_row_follows_the_length():
    body = "size = Concat <axis = 0> (batch, length)  each = Expand(places, size)  y = Add(x, each)"
    result = repaired(step_model(body, places=np.float32([range(22)])), STEPS)
    assert_computes(result, lambda x: x + np.arange(x.shape[1]), (3, 7), (2, 30))


def test_a_tensor_that_is_tiled_for_each_row_follows_the_length():
    body = "times = Concat <axis = 0> (batch, one)  each = Tile(places, times)  y = Add(x, each)"
    result = repaired(step_model(body, places=np.float32([range(22)])), STEPS)
    assert_computes(result, lambda x: x + np.arange(x.shape[1]), (3, 7), (2, 30))


def test_a_target_of_the_batch_times_a_literal_follows_the_length():
    body = """total = Mul(batch, length)  target = Concat <axis = 0> (total, back)
        cells = Unsqueeze(x, back)  wide = Mul(cells, weight)  y = Reshape(wide, target)"""
    weight = noise(1, 3)
    result = repaired(step_model(body, weight=weight), STEPS)
    assert_computes(result, lambda x: x.reshape(-1, 1) @ weight, (3, 7), (2, 30))


def test_a_count_of_the_batch_times_a_literal_is_open():
    body = "total = Mul(batch, length)  real = Cast <to = 1> (total)  y = Div(x, real)"
    assert refusal(step_model(body), STEPS).node == "Mul_total"


FLAT = """flat = Reshape(x, back)  starts = Mul(rows, length)  places = Add(steps, starts)
    y = Gather(flat, places)"""


def test_all_steps_of_all_rows_are_gathered_at_any_length():
    result = repaired(step_model(FLAT, steps=[list(range(22))]), STEPS)
    assert_computes(result, lambda x: x, (3, 7), (2, 30))


def test_the_start_of_each_row_in_a_flat_copy_follows_the_length():
    body = f"steps = ArgMax <axis = 1> (x)  {FLAT}"
    result = repaired(step_model(body), STEPS)
    assert_computes(result, lambda x: x.max(1, keepdims=True), (3, 7), (2, 30))


def test_a_mask_that_is_gathered_from_a_flat_copy_must_cover_the_keys():
    text = f"""g (float[batch,22] x, float[batch,22] keys) => (float[?,?] y) {{ {ROWS}
        length = Gather(shape, one)  size = Shape(keys)  end = Gather(size, unit)
        steps = Range(nought, end, unit)  {FLAT} }}"""
    model = parse(text, zero=[0], one=[1], back=[-1], nought=np.int64(0), unit=np.int64(1))
    assert limits(repaired(model, STEPS | {"keys": ["batch", "m"]})) == ["m <= n"]


def test_all_cells_that_pairs_of_indices_take_follow_the_length():
    body = """both = Max(rows, steps)  size = Shape(both)  a = Expand(rows, size)
        b = Expand(steps, size)  c = Unsqueeze(a, back)  d = Unsqueeze(b, back)
        cells = Concat <axis = -1> (c, d)  y = GatherND(x, cells)"""
    result = repaired(step_model(body, steps=[list(range(22))]), STEPS)
    assert_computes(result, lambda x: x, (3, 7), (2, 30))


def test_a_fill_for_the_batch_times_a_literal_follows_the_length():
    body = """total = Mul(batch, length)  ones = Expand(unity, total)
        flat = Reshape(x, back)  y = Add(flat, ones)"""
    result = repaired(step_model(body, "?", unity=np.float32(1)), STEPS)
    assert_computes(result, lambda x: x.ravel() + 1, (3, 7), (2, 30))


def test_a_static_side_in_a_sum_with_a_dynamic_one_is_open():
    text = """g (float[1,8,h,40] x) => (float[?,?,?,?] y) { shape = Shape(x)
        height = Gather(shape, two)  sides = Add(height, width)
        real = Cast <to = 1> (sides)  y = Div(x, real) }"""
    assert refusal(parse(text, two=[2], width=[40]), {"x": [1, 8, "h", "w"]}).node == "Add_sides"


def test_a_side_that_was_renamed_with_another_is_not_taken_for_dynamic():
    text = """g (float[batch,8,h,w] x) => (float[batch,8,24,20] y) <float[batch,8,24,20] half> {
        half = Slice(x, zero, end, three)  y = Relu(half) }"""
    assert "--sample w=SIZE" in refusal(parse(text, zero=[0], end=[20], three=[3])).hint


def test_a_target_that_multiplies_a_dynamic_side_by_a_static_one_is_not_kept():
    text = """g (float[1,8,h,40] x) => (float[?,?] y) { shape = Shape(x)
        height = Gather(shape, two)  cells = Mul(height, width)
        target = Concat <axis = 0> (rest, cells)  y = Reshape(x, target) }"""
    assert refusal(parse(text, two=[2], width=[40], rest=[-1]), {"x": [1, 8, "h", "w"]})
