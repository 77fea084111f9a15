"""Readings that are right for one layer, and that the layer before it could lead astray."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.sizes.test_coincidences import exported
from tests.support import noise, run

N = {"x": [1, "n", 4]}
SIDES = {"x": [1, 2, "h", "w"]}


def in_pairs(x):
    return np.pad(x, ((0, 0), (1, 0), (0, 0)))[:, :-1].reshape(1, -1, 8) @ noise(8, 3)


def stacked_after_a_shift(target):
    body = f"""wide = Pad(x, pads)  late = Slice(wide, zero, last, one)  {target}
               pairs = Reshape(late, to)  y = MatMul(pairs, w)"""
    known = {"pads": [0, 1, 0, 0, 0, 0], "zero": [0], "last": [-1], "one": [1], "two": [2]}
    return exported("1,8,4", body, 3, **known, eight=[8], four=[4], w=noise(8, 3))


def test_a_computed_entry_is_not_met_by_changing_a_pad():
    target = """n = Shape <start = 1, end = 2> (late)  half = Div(n, two)
                to = Concat <axis = 0> (last, half, eight)"""
    result = repaired(stacked_after_a_shift(target), N)
    assert_computes(result, in_pairs, (1, 6, 4), (1, 12, 4))


def test_a_weight_does_not_turn_a_shift_into_a_pad_to_the_exports_length():
    model = stacked_after_a_shift("to = Concat <axis = 0> (one, four, eight)")
    result = repaired(model, N, assume="likeliest")
    assert_computes(result, in_pairs, (1, 6, 4), (1, 12, 4))


def test_one_block_of_a_padded_axis_may_be_the_first_of_many():
    body = """n = Shape <start = 1, end = 2> (x)  over = Mod(n, seven)  rest = Sub(seven, over)
              fill = Mod(rest, seven)  pads = Concat <axis = 0> (front, fill, zero)
              wide = Pad(x, pads)  blocks = Reshape(wide, to)  y = Softmax <axis = 1> (blocks)"""
    model = exported("1,5,4", body, 3, seven=[7], front=[0] * 4, zero=[0], to=[-1, 7, 4])
    assert "counts how often it fits" in refusal(model, N).message


def test_a_whole_axis_may_be_cropped_back_to_a_strided_length():
    body = """low = MaxPool <kernel_shape = [3], strides = [2], pads = [0, 0]> (x)
              lower = MaxPool <kernel_shape = [3], strides = [2], pads = [1, 1]> (low)
              up = Resize(lower, , scales)  y = Slice(up, zero, six, two)"""
    model = exported("1,2,13", body, 3, scales=np.float32([1, 1, 2]), zero=[0], six=[6], two=[2])
    assert "(n + 1)//2 - 1 (crop-back)" in refusal(model, {"x": [1, 2, "n"]}).message


def test_a_roll_that_became_a_split_has_no_joint_yet():
    body = """head, tail = Split <axis = 1> (x, parts)  both = Concat <axis = 1> (tail, head)
              y = Add(both, ramp)"""
    model = exported("1,12", body, 2, parts=[6, 6], ramp=np.arange(12, dtype=np.float32))
    assert "(equal-parts)" in refusal(model, {"x": [1, "n"]}).message


def test_a_table_over_an_odd_number_of_steps_starts_at_its_first_row():
    table = noise(11, 4)
    body = """both = Concat <axis = 1> (x, x)  rest = Slice(both, one, end, one)
              y = Add(rest, table)"""
    result = repaired(exported("1,6,4", body, 3, one=[1], end=[2**62], table=table), N)
    assert_computes(result, lambda x: np.tile(x, (1, 2, 1))[:, 1:] + table[:5], (1, 3, 4))


def test_windows_after_an_idle_pad_may_have_lost_their_crop():
    body = """inner = Slice(x, one, last, one)  wide = Pad(inner, pads)  blocks = Reshape(wide, to)
              mixed = Softmax <axis = 2> (blocks)  y = Reshape(mixed, back)"""
    shapes = {"to": [1, 3, 5, 4], "back": [1, 15, 4]}
    model = exported("1,17,4", body, 3, one=[1], last=[-1], pads=[0] * 6, **shapes)
    result = repaired(model, N, assume="fixed-window")
    assert [it.lifted_by for it in result.limits] == ["--assume pad-to-window --assume idle-cut"]
    assert [n for n in range(8, 23) if result.limits[0].holds({"n": n})] == [12, 17, 22]


def test_a_pad_that_gives_no_whole_windows_does_not_fill_them():
    body = """wide = Pad(x, pads)  inner = Slice(wide, three, end, one)  sum = Add(inner, table)
              y = Reshape(sum, to)"""
    constants = {"pads": [0, 1, 0, 0, 0, 0], "three": [3], "one": [1], "end": [2**62]}
    model = exported("1,30,4", body, 3, **constants, table=noise(28, 4), to=[-1, 7, 4])
    result = repaired(model, N, assume="likeliest")
    assert_computes(result, lambda x: (x[:, 2:] + noise(28, 4)[:14]).reshape(-1, 7, 4), (1, 16, 4))


@pytest.mark.parametrize("length", [4, 6, 10, 100])
def test_a_fused_product_may_be_a_mean_over_a_usual_length(length):
    body = f"y = com.microsoft.FusedMatMul <transA = 1, alpha = {1 / length}> (x, x)"
    assert "alpha" in refusal(exported(f"1,{length},3", body, 3), {"x": [1, "n", 3]}).message


@pytest.mark.parametrize("side", [3, 10])
def test_a_factor_may_be_the_area_of_a_small_map(side):
    body = """low = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)
              flat = Reshape(low, to)  share = Softmax(flat)  y = Mul(share, area)"""
    size = 2 * side
    model = exported(f"1,2,{size},{size}", body, 3, to=[1, 2, -1], area=np.float32(side * side))
    assert "(size-number)" in refusal(model, SIDES).message


def test_a_traced_root_shows_a_length_of_four():
    body = "root = Pow(four, half)  y = Div(x, root)"
    model = exported("1,4,3", body, 3, four=np.float32(4), half=np.float32(0.5))
    assert refusal(model, {"x": [1, "n", 3]}).node == "Div_y"


def test_an_average_pool_that_lost_its_trace_may_be_adaptive():
    body = 'y = AveragePool <kernel_shape = [2], strides = [2], auto_pad = "NOTSET"> (x)'
    assert "(adaptive-pool)" in refusal(exported("1,2,8", body, 3), {"x": [1, 2, "n"]}).message


def test_a_buffer_for_more_and_more_updates_may_grow_with_them():
    body = """peaks, places = MaxPool <kernel_shape = [2], strides = [2], ceil_mode = 0> (x)
              values = Reshape(peaks, flat)  cells = Reshape(places, column)
              y = ScatterND(zeros, cells, values)"""
    model = exported("1,2,6", body, 1, flat=[-1], column=[-1, 1], zeros=np.zeros(12, np.float32))
    assert "a buffer whose size follows" in refusal(model, {"x": [1, 2, "n"]}).message


def test_windows_as_long_as_the_batch_are_no_change_of_places():
    model = exported("2,8,4", "y = Reshape(x, to)", 3, to=[-1, 2, 4])
    assert "(fixed-window)" in refusal(model, {"x": ["batch", "n", 4]}).message


def test_the_last_steps_keep_the_batch_in_their_first_axis():
    body = "tail = Slice(x, start, end, one)  y = Reshape(tail, to)"
    model = exported("1,30,3", body, 3, start=[-4], end=[2**62], one=[1], to=[-1, 4, 3])
    result = repaired(model, {"x": ["batch", "n", 3]})
    assert_computes(result, lambda x: x[:, -4:], (2, 9, 3))


def strided(shape, rest, rank, **constants):
    axes = shape.count(",") - 1
    settings = f"kernel_shape = {[3] * axes}, strides = {[4] * axes}, pads = {[1] * 2 * axes}"
    return exported(shape, f"low = MaxPool <{settings}> (x)  {rest}", rank, **constants)


def test_the_one_step_that_a_stride_leaves_may_have_had_a_position():
    model = strided("1,2,4", "y = Add(low, row)", 3, row=noise(1, 2, 1))
    assert "(unit-length)" in refusal(model, {"x": [1, 2, "n"]}).message


def test_a_reshape_of_one_cell_may_have_been_a_transpose():
    model = strided("1,2,4,4", "y = Reshape(low, to)", 4, to=[1, 1, 1, 2])
    assert {"h <= 4", "w <= 4"} <= set(limits(repaired(model, SIDES)))


def test_one_cell_is_flattened_into_the_only_axis_that_can_take_it():
    model = strided("1,2,4,4", "y = Reshape(low, to)", 3, to=[1, 2, 1])
    result = repaired(model, SIDES)
    assert run(result.model, x=noise(1, 2, 8, 12))[0].shape == (1, 2, 6)


def test_weights_do_not_prove_that_a_cut_of_the_margins_is_a_fixed_crop():
    body = "inner = Slice(x, one, end, one)  y = MatMul(mixing, inner)"
    model = exported("1,32,4", body, 3, one=[1], end=[31], mixing=noise(30, 30))
    assert "pinned-axis:Slice_inner" in refusal(model, N).flags


def test_two_overlapping_windows_may_be_four_places_of_a_dilated_kernel():
    model = exported(6, "y = Gather(x, at)", 2, at=[[0, 2], [1, 3], [2, 4], [3, 5]])
    assert "either of two axes" in refusal(model, {"x": ["n"]}).message


def test_weights_do_not_prove_that_a_causal_pad_fills_up_to_them():
    body = "wide = Pad(x, pads)  y = MatMul(mixing, wide)"
    model = exported("1,30,4", body, 3, pads=[0, 2, 0, 0, 0, 0], mixing=noise(32, 32))
    assert "(pinned-axis)" in refusal(model, N).message


def test_a_learned_operand_does_not_hide_that_a_resize_may_be_to_a_fixed_size():
    body = """mean = ReduceMean(x, one)  few = MatMul(rows, mean)
              low = Resize(x, , , sizes)  y = Add(few, low)"""
    model = exported("1,24,4", body, 3, one=[1], rows=noise(6, 1), sizes=[1, 6, 4])
    assert "(fraction)" in refusal(model, N).message


def test_a_gate_on_one_cell_may_have_lost_its_mean():
    body = "mixed = Conv(low, w)  gate = Sigmoid(mixed)  y = Mul(low, gate)"
    model = strided("1,2,4,4", body, 4, w=noise(2, 2, 1, 1))
    assert refusal(model, SIDES).node == "Mul_y"


def test_one_flattened_cell_may_have_had_its_channels_last():
    result = repaired(strided("1,2,4,4", "y = Reshape(low, to)", 2, to=[1, -1]), SIDES)
    assert limits(result) == ["h <= 4", "w <= 4"]


def test_a_transpose_that_is_left_shows_the_order_of_one_cell():
    body = "last = Transpose <perm = [0, 2, 3, 1]> (low)  y = Reshape(last, to)"
    result = repaired(strided("1,2,4,4", body, 2, to=[1, -1]), SIDES)
    assert run(result.model, x=noise(1, 2, 8, 12))[0].shape == (1, 12)


def test_an_activation_of_one_cell_is_no_gate():
    model = strided("1,2,4,4", "gate = Sigmoid(low)  y = Mul(low, gate)", 4)
    result = repaired(model, SIDES)
    assert run(result.model, x=noise(1, 2, 8, 12))[0].shape == (1, 2, 2, 3)


def test_padded_windows_lose_their_shift_where_a_side_is_one_window():
    body = """size = Shape(x)  over = Mod(size, three)  rest = Sub(three, over)
              fill = Mod(rest, three)  pads = Concat <axis = 0> (none, fill)  wide = Pad(x, pads)
              tail = Slice(wide, one, end, zero)  head = Slice(wide, zero, one, zero)
              rolled = Concat <axis = 0> (tail, head)  cells = Reshape(rolled, to)
              y = Transpose <perm = [0, 2, 1, 3]> (cells)"""
    known = {"three": [3], "none": [0, 0], "zero": [0], "one": [1], "end": [2**62]}
    result = repaired(exported("11,14", body, 4, **known, to=[4, 3, 5, 3]), {"x": ["h", "w"]})
    assert limits(result) == ["h >= 4", "w >= 4"]
