"""Sizes that meet at the sample by chance, or that are too small to show what they follow."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, parse, run

END = np.iinfo(np.int64).max


def exported(shape, body, rank, producer="pytorch", **constants):
    unknown = ",".join("?" * rank)
    model = parse(f"g (float[{shape}] x) => (float[{unknown}] y) {{ {body} }}", **constants)
    model.producer_name = producer
    return model


def test_the_last_chunk_ends_with_the_axis():
    body = """size = Shape(x)  up = Add(size, one)  half = Div(up, two)  end = Mul(half, two)
              tail = Slice(x, half, end)  head = Slice(x, zero, half)
              both = Concat <axis = 0> (tail, head)  y = Reshape(both, row)"""
    model = exported(8, body, 2, one=[1], two=[2], zero=[0], row=[1, 8])
    result = repaired(model, {"x": ["n"]})
    assert_computes(result, lambda x: np.roll(x, len(x) // 2)[None], (11,), (6,))


def rolled(shape, count):
    body = """tail = Slice(x, cut, end, axis)  head = Slice(x, zero, cut, axis)
              y = Concat <axis = 1> (tail, head)"""
    return exported(shape, body, 2, cut=[-count], end=[END], zero=[0], axis=[1])


def test_a_roll_by_three_of_seven_may_be_by_half():
    assert "(fraction)" in refusal(rolled("1,7", 3), {"x": [1, "n"]}).message


def test_a_roll_is_not_by_the_batch_that_it_equals():
    result = repaired(rolled("2,9", 2), {"x": ["batch", "n"]})
    assert_computes(result, lambda x: np.roll(x, 2, 1), (3, 7), (1, 12))


def test_a_remainder_that_the_batch_would_leave_too_pads_the_steps_alone():
    body = "rest = Mod(four, two)  pads = Concat <axis = 0> (none, rest)  y = Pad(x, pads)"
    model = exported("4,4", body, 2, four=[4], two=[2], none=[0, 0, 0])
    result = repaired(model, {"x": ["batch", "n"]}, assume="likeliest")
    assert_computes(result, lambda x: np.pad(x, ((0, 0), (0, x.shape[1] % 2))), (3, 5))


def test_a_negative_pad_is_a_choice_and_no_crash():
    model = exported(12, "y = Pad(x, pads)", 1, pads=[0, -5])
    assert "the file fits both" in refusal(model, {"x": ["n"]}).message


def test_sizes_that_change_places_are_not_read_as_a_split():
    body = "scores = MatMul(x, w)  y = Reshape(scores, to)"
    model = exported("1,4,3", body, 3, w=noise(3, 8), to=[1, 8, 4])
    assert "(reordered-sizes)" in refusal(model, {"x": [1, "n", 3]}).message


def test_tokens_that_are_viewed_as_a_map_are_not_cut_into_windows():
    body = """last = Transpose <perm = [0, 2, 3, 1]> (x)  tokens = Reshape(last, flat)
              y = Reshape(tokens, to)"""
    model = exported("1,4,16,16", body, 4, flat=[1, -1, 4], to=[1, -1, 16, 16])
    shapes = {"x": [1, 4, "h", "w"]}
    assert "(reordered-sizes)" in refusal(model, shapes).message
    result = repaired(model, shapes, assume="reordered-sizes")
    assert_computes(result, lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape), (1, 4, 8, 12))


@pytest.mark.parametrize("to", [[1, -1, 96], [1, 576, -1], [1, 24, -1]])
def test_an_entry_that_cuts_a_side_may_be_another_product(to):
    model = exported("1,4,24,24", "y = Reshape(x, to)", 3, to=to)
    assert "multiplies other dims" in refusal(model, {"x": [1, 4, "h", "w"]}).message


def test_an_index_from_the_end_of_two_steps_stays_the_last():
    places = np.array([[row, -1] for row in range(6)])
    model = exported("6,2", "y = ScatterND(x, at, zeros)", 2, at=places, zeros=np.zeros(6, "f"))
    result = repaired(model, {"x": ["h", "w"]})
    assert_computes(result, lambda x: x * (np.arange(5) < 4).astype("f"), (7, 5))


def test_a_canvas_has_as_many_rows_as_its_indices():
    body = """best = ArgMax <axis = 1> (x)  peak = ReduceMax(x, axis)
              y = ScatterElements <axis = 1> (zeros, best, peak)"""
    model = exported("2,6", body, 2, zeros=np.zeros((2, 6), "f"), axis=[1])
    result = repaired(model, {"x": ["batch", "n"]})
    assert_computes(result, lambda x: np.where(x == x.max(1, keepdims=True), x, 0), (3, 9), (1, 4))


def test_a_side_that_had_as_many_cells_as_were_asked_for_may_be_pooled_too():
    model = exported("1,1,4,16", "y = AveragePool <kernel_shape = [1,4], strides = [1,4]> (x)", 4)
    assert "other formula" in refusal(model, {"x": [1, 1, "h", "w"]}).message


@pytest.mark.parametrize(
    ("operator", "call"),
    [
        ("MaxPool", "max_pool2d_with_indices.default](args = (%x, [2, 2]), kwargs = {})"),
        ("AveragePool", "avg_pool2d.default](args = (%x, [2, 2], [2, 2]), kwargs = {})"),
    ],
)
def test_dynamo_decomposes_an_adaptive_pool_into_a_halving_one(operator, call):
    settings = "kernel_shape = [2,2], strides = [2,2], ceil_mode = 0, pads = [0,0,0,0]"
    settings += ', auto_pad = "NOTSET"'
    model = exported("1,1,8,8", f"y = {operator} <{settings}> (x)", 4)
    assert repaired(model, {"x": [1, 1, "h", "w"]}).ok
    model.graph[0].metadata_props["pkg.torch.onnx.fx_node"] = call
    assert "(adaptive-pool)" in refusal(model, {"x": [1, 1, "h", "w"]}).message


def test_a_kernel_that_is_longer_than_its_map_is_not_what_grows():
    body = "padded = Pad(x, pads)  y = Gather(padded, at)"
    model = exported(2, body, 2, pads=[1, 1], at=[[0, 1], [1, 2], [2, 3]])
    assert "either of two axes" in refusal(model, {"x": ["n"]}).message


def test_a_clip_that_did_nothing_to_a_grid_stays():
    body = """apart = Sub(rows, columns)  near = Clip(apart, low, high)  moved = Add(near, high)
              real = Cast <to = 1> (moved)  y = Add(x, real)"""
    rows, columns = np.ogrid[:4, :5]
    model = exported("1,1,4,5", body, 4, rows=rows, columns=columns, low=-7, high=7)

    def source(x):
        apart = np.subtract(*np.ogrid[: x.shape[2], : x.shape[3]])
        return x + (apart.clip(-7, 7) + 7).astype("f")

    assert_computes(repaired(model, {"x": [1, 1, "h", "w"]}), source, (1, 1, 12, 11))


def test_a_limit_that_every_size_meets_is_left_out():
    body = "joined = Concat <axis = 0> (x, more)  y = Add(joined, ramp)"
    model = exported(6, body, 1, more=noise(4), ramp=np.linspace(-1, 1, 10, dtype="f"))
    assert limits(repaired(model, {"x": ["n"]})) == []


def test_a_target_that_runs_as_it_is_may_still_name_the_sides():
    body = """map = MaxPool <kernel_shape = [1, 1], strides = [2, 2]> (x)
              last = Transpose <perm = [0, 2, 3, 1]> (map)  tokens = Reshape(last, flat)
              y = Reshape(tokens, to)"""
    model = exported("2,8,16,24", body, 4, flat=[2, -1, 8], to=[2, -1, 8, 12])
    assert "multiplies other dims" in refusal(model, {"x": ["batch", 8, "h", "w"]}).message


def test_a_sort_is_no_fixed_count_just_because_its_weights_cannot_be_rebuilt():
    body = "sorted, _ = TopK <axis = 1> (x, k)  y = Mul(sorted, shares)"
    shares = np.cos(np.linspace(0, 1, 37, dtype="f")) ** 3
    model = exported("2,37,4", body, 3, k=[37], shares=shares[:, None] / shares.sum())
    assert "(topk-sorts)" in refusal(model, {"x": ["batch", "n", 4]}).message


def test_a_model_that_was_folded_into_its_output_has_lost_its_sizes():
    model = exported("1,3,16,24", "", 2, y=np.arange(24, dtype="f").reshape(6, 4))
    assert refusal(model, {"x": [1, 3, "h", "w"]}).node == "Constant_y"


def test_a_remainder_that_an_inferred_dim_would_take_up_fails_loudly():
    body = "groups = Reshape(x, target)  y = Softmax <axis = 1> (groups)"
    result = repaired(exported("1,2,20,28", body, 3, target=[1, 8, -1]), {"x": [1, 2, "h", "w"]})
    assert limits(result) == ["h % 4 == 0"]
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(result.model, x=noise(1, 2, 7, 28))


def test_heads_that_are_cut_across_the_steps_fit_any_length():
    body = "heads = Reshape(x, apart)  y = CumSum(heads, one)"
    model = exported("1,12,8", body, 3, apart=[2, -1, 4], one=1)
    result = repaired(model, {"x": [1, "n", 8]})
    assert not limits(result)
    assert_computes(result, lambda x: x.reshape(2, -1, 4).cumsum(1), (1, 7, 8))


@pytest.mark.parametrize("reach", [6, 24])
def test_the_back_of_a_causal_convolution_is_cut_off_by_its_reach(reach):
    body = f"""wide = Conv <pads = [{reach}, {reach}], dilations = [{reach // 2}]> (x, kernel)
               y = Slice(wide, zero, chomp, two)"""
    kernel = np.float32([[[1, 0, 0]]])
    model = exported("1,1,24", body, 3, kernel=kernel, zero=[0], chomp=[-reach], two=[2])
    result = repaired(model, {"x": [1, 1, "n"]})
    assert_computes(result, lambda x: np.r_[np.zeros(reach), x[0, 0]][None, None, :31], (1, 1, 31))


def test_a_pad_before_a_product_and_its_blur_is_the_kernels():
    body = 'wide = Pad <mode = "edge"> (x, pads)  squares = Mul(wide, wide)  y = Conv(squares, box)'
    model = exported("1,1,40", body, 3, pads=[0, 0, 5] * 2, box=np.ones((1, 1, 11), np.float32))

    def blurred(x):
        return np.convolve(np.pad(x[0, 0], 5, "edge") ** 2, np.ones(11), "valid")[None, None]

    assert_computes(repaired(model, {"x": [1, 1, "n"]}), blurred, (1, 1, 17))


def test_half_a_frame_at_each_end_centres_the_frames_of_an_stft():
    body = 'wide = Pad(x, pads)  y = STFT(wide, hop, "", frame)'
    model = exported("1,200,1", body, 4, pads=[0, 20, 0] * 2, hop=16, frame=40)
    result = repaired(model, {"x": [1, "n", 1]})
    assert run(result.model, x=noise(1, 333, 1))[0].shape[1] == 333 // 16 + 1


def test_a_weight_of_the_luma_is_no_function_of_the_size():
    model = exported("1,24,40", "y = Mul(x, red)", 3, red=np.float32(0.299))
    assert_computes(repaired(model, {"x": [1, "h", "w"]}), lambda x: x * 0.299, (1, 5, 7))


def test_a_literal_is_not_quietly_made_of_pieces_of_two_sides():
    body = "groups = Reshape(x, target)  y = Softmax <axis = 3> (groups)"
    model = exported("1,3,64,96", body, 5, target=[1, 3, 32, 32, -1])
    assert "multiplies other dims" in refusal(model, {"x": [1, 3, "h", "w"]}).message


def test_the_taps_of_an_unfold_do_not_follow_a_side_that_equals_their_count():
    body = """row = Unsqueeze(x, first)  down = Add(row, taps)  column = Unsqueeze(down, first)
              across = Add(column, more_taps)  size = Shape(x)
              target = Concat <axis = 0> (rest, size)  flat = Reshape(across, target)
              y = Mul(flat, z)"""
    text = f"g (float[3] x, float[9,3] z) => (float[?,?] y) {{ {body} }}"
    taps = np.zeros((3, 1), np.float32)
    model = parse(text, first=[0], rest=[-1], taps=taps, more_taps=taps[:, None])
    result = repaired(model, {"x": ["n"], "z": [9, "n"]})
    x, z = noise(5), noise(9, 5)
    np.testing.assert_allclose(run(result.model, x=x, z=z)[0], x * z)


def test_a_pad_does_not_wait_for_a_length_that_is_measured_after_it():
    body = """same = Pad(x, pads)  size = Size(same)  narrow = Cast <to = 10> (size)
              count = Cast <to = 1> (narrow)  steps = Range(zero, count, one)
              y = Add(same, steps)"""
    numbers = {"zero": np.float32(0), "one": np.float32(1)}
    result = repaired(
        exported("22", body, 1, pads=[0, 0], **numbers), {"x": ["n"]}, assume="likeliest"
    )
    assert_computes(result, lambda x: x + np.arange(len(x)), (9,))


def test_the_second_of_three_chunks_ends_at_twice_the_first():
    body = """first = Slice(x, zero, third)  second = Slice(x, third, later)
              last = Slice(x, later, end)  y = Concat <axis = 0> (last, first, second)"""
    model = exported(24, body, 1, zero=[0], third=[8], later=[16], end=[24])
    result = repaired(model, {"x": ["n"]}, assume=["fraction-up", "likeliest"])
    assert_computes(result, lambda x: np.roll(x, -12), (16,))


def test_the_last_steps_of_a_causal_convolution_may_be_as_many_as_its_input_has():
    body = """wide = Conv <pads = [24, 24], dilations = [12]> (x, kernel)
              y = Slice(wide, start, end, two)"""
    model = exported("1,1,24", body, 3, kernel=noise(1, 1, 3), start=[-24], end=[END], two=[2])
    assert refusal(model, {"x": [1, 1, "n"]}).node == "Slice_y"


def test_a_scale_before_heads_as_wide_as_the_length_may_follow_either():
    body = """scaled = Mul(x, number)  heads = Reshape(scaled, to)
              y = ReduceMax <keepdims = 0> (heads, two)"""
    model = exported("1,16,64", body, 3, number=np.float32(0.25), to=[1, 16, 4, 16], two=[2])
    asked = {"x": [1, "n", 64]}
    assert "1 / sqrt(n) (size-number)" in refusal(model, asked).message
    result = repaired(model, asked, assume="number-by-chance")
    assert_computes(result, lambda x: x.reshape(1, -1, 4, 16).max(2) / 4, (1, 5, 64))


def test_a_factor_on_embeddings_may_be_the_length_or_the_root_of_their_width():
    text = "g (int64[1,8] x) => (float[?,?,?] y) { rows = Gather(table, x)  y = Mul(rows, eight) }"
    model = parse(text, table=noise(10, 64), eight=np.float32(8))
    assert "n (size-number)" in refusal(model, {"x": [1, "n"]}).message
