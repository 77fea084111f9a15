"""Each place where a frozen model hides a size, against the value that numpy computes."""

import numpy as np
import pytest

from tests.repair.support import (
    NEAREST,
    assert_computes,
    findings,
    limits,
    nearest,
    refusal,
    repaired,
    softmax,
)
from tests.support import noise, parse, run

SEQUENCE = {"x": ["batch", "seq", 4]}
SEQUENCES = [(1, 6, 4), (3, 5, 4), (2, 9, 4)]
IMAGE = {"x": ["batch", 2, "height", "width"]}
IMAGES = [(1, 2, 8, 8), (3, 2, 12, 4), (2, 2, 4, 16)]


def sequence_model(body, batch=1, opset=18, **constants):
    return parse(f"g (float[{batch},6,4] x) => (float[?] y) {{ {body} }}", opset, **constants)


def image_model(body, **constants):
    return parse(f"g (float[1,2,8,8] x) => (float[?] y) {{ {body} }}", **constants)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ([1, 6, 2, 2], lambda x: x.reshape(*x.shape[:2], 2, 2)),
        ([1, -1, 2], lambda x: x.reshape(len(x), -1, 2)),
        ([6, 4], lambda x: x.reshape(-1, 4)),
        ([1, 24], lambda x: x.reshape(len(x), -1)),
    ],
)
def test_reshape(target, expected):
    result = repaired(sequence_model("y = Reshape(x, target)", target=target), SEQUENCE)
    assert_computes(result, expected, *SEQUENCES)


def test_a_length_that_equals_the_hidden_size_is_told_apart_by_origin():
    model = parse(
        """g (float[1,4,4] x) => (float[?] y) {
        turned = Transpose <perm = [0, 2, 1]> (x)
        y = Reshape(turned, target) }""",
        target=[1, 2, 2, 4],
    )
    assert_computes(
        repaired(model, SEQUENCE), lambda x: x.swapaxes(1, 2).reshape(len(x), 2, 2, -1), *SEQUENCES
    )


def test_a_square_image_splits_back_into_height_and_width():
    model = image_model(
        """turned = Transpose <perm = [0, 1, 3, 2]> (x)
        flat = Reshape(turned, tokens)
        y = Reshape(flat, grid)""",
        tokens=[1, 2, 64],
        grid=[1, 2, 8, 8],
    )
    assert_computes(repaired(model, IMAGE), lambda x: x.swapaxes(2, 3), *IMAGES)


def test_batch_second_attention_merges_the_batch_with_the_heads():
    model = parse(
        """g (float[6,1,4] x) => (float[?] y) {
        split = Reshape(x, heads)
        q = Transpose <perm = [1, 0, 2]> (split)
        k = Transpose <perm = [1, 2, 0]> (split)
        scores = MatMul(q, k)
        y = Softmax(scores) }""",
        heads=[6, 2, 2],
    )

    def expected(x):
        q = x.reshape(len(x), -1, 2).swapaxes(0, 1)
        return softmax(q @ q.swapaxes(1, 2))

    assert_computes(repaired(model, {"x": ["seq", "batch", 4]}), expected, (6, 1, 4), (5, 3, 4))


def test_windows_keep_their_size_and_bring_a_limit():
    model = image_model(
        """cut = Reshape(x, windows)
        y = ReduceMax <keepdims = 0> (cut, axes)""",
        windows=[1, 2, 2, 4, 2, 4],
        axes=[3, 5],
    )
    result = repaired(model, IMAGE)
    assert sorted(limits(result)) == ["height % 4 == 0", "width % 4 == 0"]
    assert_computes(
        result, lambda x: x.reshape(len(x), 2, -1, 4, x.shape[3] // 4, 4).max((3, 5)), *IMAGES
    )


def test_the_search_finds_a_grid_whose_outer_size_a_weight_fixes():
    weight = noise(2, 2)
    model = sequence_model(
        """grid = Reshape(x, target)
        last = Transpose <perm = [0, 2, 3, 1]> (grid)
        y = MatMul(last, weight)""",
        target=[1, 2, 3, 4],
        weight=weight,
    )
    assert_computes(
        repaired(model, SEQUENCE),
        lambda x: x.reshape(len(x), 2, -1, 4).transpose(0, 2, 3, 1) @ weight,
        (1, 6, 4),
        (2, 10, 4),
    )


def test_a_reshape_that_stood_for_a_transpose():
    model = sequence_model(
        """steps = Reshape(x, time_major)
        sums = CumSum(steps, axis)
        y = Reshape(sums, batch_major)""",
        time_major=[6, 1, 4],
        batch_major=[1, 6, 4],
        axis=0,
    )
    assert_computes(repaired(model, SEQUENCE), lambda x: x.cumsum(1), *SEQUENCES)


def test_a_declared_batch_that_a_minus_one_swallows():
    model = parse(
        "g (float[batch,6,4] x) => (float[batch,12,2] y) { y = Reshape(x, t) }", t=[1, -1, 2]
    )
    assert_computes(repaired(model), lambda x: x.reshape(len(x), 12, 2), (1, 6, 4), (3, 6, 4))


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("op_type", ["Expand", "Tile"])
def test_expand_and_tile(op_type, batch):
    model = sequence_model(
        f"""mean = ReduceMean(x, axes)
        wide = {op_type}(mean, counts)
        y = Concat <axis = 2> (x, wide)""",
        batch,
        axes=[1],
        counts=[batch, 6, 4] if op_type == "Expand" else [1, 6, 1],
    )
    assert_computes(
        repaired(model, SEQUENCE),
        lambda x: np.concatenate([x, np.broadcast_to(x.mean(1, keepdims=True), x.shape)], 2),
        *SEQUENCES,
    )


def test_constant_of_shape_with_a_run_time_batch():
    model = sequence_model(
        """rows = Shape <end = 1> (x)
        shape = Concat <axis = 0> (rows, rest)
        zeros = ConstantOfShape(shape)
        y = Concat <axis = 2> (x, zeros)""",
        rest=[6, 1],
    )
    assert_computes(
        repaired(model, SEQUENCE), lambda x: np.pad(x, [(0, 0), (0, 0), (0, 1)]), *SEQUENCES
    )


def test_a_dropped_expand_comes_back():
    token = noise(1, 1, 4)
    result = repaired(sequence_model("y = Concat <axis = 1> (token, x)", token=token), SEQUENCE)
    assert findings(result, "dropped-expand")[0].grade == "assumed"
    assert_computes(result, lambda x: np.concatenate([token.repeat(len(x), 0), x], 1), *SEQUENCES)


@pytest.mark.parametrize(
    ("start", "end", "cut"),
    [
        (0, 6, np.s_[:]),
        (1, 6, np.s_[1:]),
        (0, 5, np.s_[:-1]),
        (5, 6, np.s_[-1:]),
        (0, 1, np.s_[:1]),
        (0, 2, np.s_[:2]),
    ],
)
@pytest.mark.parametrize("opset", [9, 18])
def test_slice(start, end, cut, opset):
    body = f"y = Slice <starts = [{start}], ends = [{end}], axes = [1]> (x)"
    body = body if opset == 9 else "y = Slice(x, start, end, axis)"
    model = sequence_model(body, opset=opset, start=[start], end=[end], axis=[1])
    assert_computes(repaired(model, SEQUENCE), lambda x: x[:, cut], *SEQUENCES)


def test_a_slice_that_could_count_from_either_end_is_refused_until_set():
    model = sequence_model("y = Slice(x, start, end, axis)", start=[0], end=[4], axis=[1])
    assert refusal(model, SEQUENCE).code == "size-unresolved"
    result = repaired(model, SEQUENCE, overrides={"Slice_y": {1: "seq - 2"}})
    assert_computes(result, lambda x: x[:, :-2], *SEQUENCES)


@pytest.mark.parametrize("opset", [11, 18])
def test_split_at_the_joints_of_a_concat(opset):
    split = (
        "Split <axis = 1, split = [2, 6]> (both)"
        if opset == 11
        else "Split <axis = 1> (both, sizes)"
    )
    model = sequence_model(
        f"""both = Concat <axis = 1> (tokens, x)
        mixed = Softmax <axis = 2> (both)
        first, y = {split.replace("both", "mixed")}""",
        opset=opset,
        tokens=noise(1, 2, 4),
        sizes=[2, 6],
    )
    assert_computes(repaired(model, SEQUENCE), softmax, *SEQUENCES)


def test_a_pad_up_to_a_fixed_length():
    weight = noise(40, 3)
    model = sequence_model(
        """full = Pad(x, pads)
        flat = Flatten(full)
        y = MatMul(flat, weight)""",
        pads=[0, 0, 0, 0, 4, 0],
        weight=weight,
    )
    result = repaired(model, SEQUENCE)
    assert findings(result, "baked-pad")[0].message == "pads[4]: 4 -> 10 - seq"
    assert_computes(
        result,
        lambda x: np.pad(x, [(0, 0), (0, 10 - x.shape[1]), (0, 0)]).reshape(len(x), -1) @ weight,
        *SEQUENCES,
    )


def test_a_pad_up_to_whole_windows_and_the_crop_after_it():
    model = sequence_model(
        """full = Pad(x, pads)
        cut = Reshape(full, windows)
        mixed = Softmax <axis = 2> (cut)
        flat = Reshape(mixed, whole)
        y = Slice(flat, start, end, axis)""",
        pads=[0, 0, 0, 0, 2, 0],
        windows=[1, 2, 4, 4],
        whole=[1, 8, 4],
        start=[0],
        end=[6],
        axis=[1],
    )

    def expected(x):
        full = np.pad(x, [(0, 0), (0, -x.shape[1] % 4), (0, 0)])
        return softmax(full.reshape(len(x), -1, 4, 4), 2).reshape(full.shape)[:, : x.shape[1]]

    assert_computes(repaired(model, SEQUENCE), expected, *SEQUENCES, (2, 8, 4))


def test_a_fixed_pad_stays():
    model = sequence_model("y = Pad(x, pads)", pads=[0, 2, 0, 0, 0, 0])
    assert_computes(
        repaired(model, SEQUENCE), lambda x: np.pad(x, [(0, 0), (2, 0), (0, 0)]), *SEQUENCES
    )


def test_a_squeeze_without_axes_keeps_a_batch_of_one():
    model = sequence_model("mean = ReduceMean(x, axes)\n y = Squeeze(mean)", batch=2, axes=[1])
    assert_computes(repaired(model, SEQUENCE), lambda x: x.mean(1), *SEQUENCES)


def test_a_squeeze_of_the_batch_merges_it():
    weight = noise(4, 3)
    model = sequence_model(
        """rows = Squeeze(x, first)
        mixed = Gemm(rows, weight)
        y = Unsqueeze(mixed, first)""",
        first=[0],
        weight=weight,
    )
    assert_computes(repaired(model, SEQUENCE), lambda x: x @ weight, *SEQUENCES)


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        ("AveragePool <kernel_shape = [8, 8]>", lambda x: x.mean((2, 3), keepdims=True)),
        ("MaxPool <kernel_shape = [8, 1]>", lambda x: x.max(2, keepdims=True)),
    ],
)
def test_a_kernel_as_large_as_the_map(pool, expected):
    assert_computes(repaired(image_model(f"y = {pool} (x)"), IMAGE), expected, *IMAGES)


def test_same_padding_from_tensorflow():
    text = """g (float[1,2,{0},{0}] x) => (float[?] y) {{
        y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], {1}> (x) }}"""
    model = parse(text.format(8, "pads = [0, 0, 1, 1]"))
    reference = parse(text.format("?", 'auto_pad = "SAME_UPPER"'))
    assert findings(repaired(model, IMAGE), "literal-kept")
    model.producer_name = "tf2onnx"
    assert_computes(repaired(model, IMAGE), lambda x: run(reference, x=x)[0], (1, 2, 7, 10))


@pytest.mark.parametrize(("size", "factor"), [(8, 1), (12, 1.5)])
def test_a_resize_that_nothing_fixes(size, factor):
    model = image_model(
        f"""low = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        y = Resize {NEAREST} (low, "", "", sizes)""",
        sizes=[1, 2, size, size],
    )
    result = repaired(model, IMAGE)
    assert findings(result, "baked-resize")[0].grade == "assumed"
    assert run(result.model, x=noise(2, 2, 4, 16))[0].shape == (2, 2, 4 * factor, 16 * factor)


def test_a_resize_in_a_channels_last_graph():
    model = parse(
        f"""g (float[1,8,8,2] x) => (float[?] y) {{
        first = Slice(x, starts, ends, axes, steps)
        up = Resize {NEAREST} (first, "", "", sizes)
        y = Add(x, up) }}""",
        starts=[0, 0], ends=[8, 8], axes=[1, 2], steps=[2, 2], sizes=[1, 8, 8, 2],
    )  # fmt: skip
    result = repaired(model, {"x": ["batch", "height", "width", 2]})
    assert_computes(result, lambda x: x + x[:, ::2, ::2].repeat(2, 1).repeat(2, 2), (3, 4, 12, 2))


def test_a_deliberate_resize_on_a_declared_dim_stays():
    model = parse(
        f"""g (float[b,2,h,w] x) => (float[b,2,8,8] y) {{
        y = Resize <axes = [2, 3], {NEAREST[1:]} (x, "", "", sizes) }}""",
        sizes=[8, 8],
    )
    result = repaired(model, sample={"b": 1, "h": 8, "w": 8})
    assert not result.diagnostics
    assert_computes(result, lambda x: nearest(x, 8, 8), *IMAGES)


def test_a_sum_over_its_count_is_a_mean():
    model = sequence_model(
        "sum = ReduceSum(x, axes)\n y = Div(sum, count)", axes=[1], count=np.float32(6)
    )
    assert_computes(repaired(model, SEQUENCE), lambda x: x.mean(1, keepdims=True), *SEQUENCES)


def test_another_number_that_equals_a_dim_is_reported_as_assumed():
    model = sequence_model("y = Mul(x, gain)", gain=np.float32(6))
    assert findings(repaired(model, SEQUENCE), "literal-kept")[0].grade == "assumed"
    assert refusal(model, SEQUENCE, strict=True).node == "Mul_y"


def test_a_top_k_of_the_whole_axis_is_a_sort():
    model = sequence_model("y, order = TopK <axis = 1, largest = 0> (x, k)", k=[6])
    assert_computes(repaired(model, SEQUENCE), lambda x: np.sort(x, 1), *SEQUENCES)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_loops_trip_count_and_first_state(batch):
    model = sequence_model(
        """last, sums = Loop(trips, go, zeros) <body = step (int64 i, bool more, float[?,?] state)
            => (bool again, float[?,?] next, float[?,?] out) {
            frame = Gather <axis = 1> (x, i)
            next = Add(state, frame)
            out = Identity(next)
            again = Identity(more) }>
        y = Transpose <perm = [1, 0, 2]> (sums)""",
        batch,
        trips=6,
        go=True,
        zeros=np.zeros((batch, 4), np.float32),
    )
    assert_computes(repaired(model, SEQUENCE), lambda x: x.cumsum(1), *SEQUENCES)


def test_sizes_in_the_branches_of_an_if():
    model = sequence_model(
        """sum = ReduceSum <keepdims = 0> (x)
        is_positive = Greater(sum, zero)
        y = If(is_positive) <
            then_branch = a () => (float[?,?] flat) { flat = Reshape(x, target) },
            else_branch = b () => (float[?,?] none) { none = Identity(zeros) }>""",
        zero=np.float32(0),
        target=[2, 24],
        zeros=np.zeros((2, 24), np.float32),
        batch=2,
    )
    model = repaired(model, SEQUENCE).model
    ones = np.ones((3, 5, 4), np.float32)
    np.testing.assert_array_equal(run(model, x=ones)[0], np.ones((3, 20)), strict=False)
    assert run(model, x=-ones)[0].tolist() == np.zeros((3, 20)).tolist()


def test_two_calls_of_a_function_get_their_own_answers():
    model = parse("""g (float[2,6,4] x, float[2,6,4] z) => (float[?] y, float[?] w) {
        y = local.Rows(x)
        w = local.Rows(z) }
        <domain: "local", opset_import: ["" : 18]>
        Rows (a) => (b) { target = Constant <value_ints = [2, 24]> ()
        b = Reshape(a, target) }""")
    result = repaired(model, {**SEQUENCE, "z": ["batch", "other", 4]})
    outputs = run(result.model, x=noise(3, 5, 4), z=noise(3, 7, 4))
    assert [output.shape for output in outputs] == [(3, 20), (3, 28)]


def test_a_recurrent_first_state_and_its_lengths():
    weights = {"w": noise(1, 3, 4), "r": noise(1, 3, 3)}
    text = """g (float[{}] x) => (float[?,?,?,?] y) {{ y = RNN <hidden_size = 3> (x, w, r{}) }}"""
    first = np.zeros((1, 1, 3), np.float32)
    model = parse(text.format("6,1,4", ', "", n, h'), n=np.int32([6]), h=first, **weights)
    reference = parse(text.format("s,b,4", ""), **weights)
    result = repaired(model, {"x": ["seq", "batch", 4]})
    assert_computes(result, lambda x: run(reference, x=x)[0], (9, 3, 4))


def test_an_unrolled_loop_is_refused():
    steps = "\n".join(f"s{i} = Gather <axis = 1> (x, i{i})" for i in range(6))
    model = sequence_model(
        f"{steps}\n y = Sum(s0, s1, s2, s3, s4, s5)", **{f"i{i}": i for i in range(6)}
    )
    assert "unrolled" in refusal(model, SEQUENCE).message


def test_a_literal_target_behind_an_unknown_operator_is_refused():
    model = sequence_model("odd = local.Plugin(x)\n y = Reshape(odd, target)", target=[1, 24])
    assert refusal(model, SEQUENCE).node == "Reshape_y"


def test_a_constant_that_a_run_time_target_reshapes_gets_its_batch():
    queries = noise(1, 2, 4)
    model = sequence_model(
        """rows = Shape <end = 1> (x)
        target = Concat <axis = 0> (rows, rest)
        y = Reshape(queries, target)""",
        queries=queries,
        rest=[8],
    )
    assert_computes(
        repaired(model, SEQUENCE), lambda x: np.tile(queries.ravel(), (len(x), 1)), *SEQUENCES
    )


def test_maps_that_are_flattened_joined_and_cut_into_boxes():
    model = image_model(
        """last = Transpose <perm = [0, 2, 3, 1]> (x)
        low = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        low_last = Transpose <perm = [0, 2, 3, 1]> (low)
        fine = Flatten(last)
        coarse = Flatten(low_last)
        both = Concat <axis = 1> (fine, coarse)
        boxes = Reshape(both, target)
        y = Slice(boxes, start, end, axis)""",
        target=[1, 80, 2], start=[0], end=[64], axis=[1],
    )  # fmt: skip
    assert_computes(
        repaired(model, IMAGE), lambda x: x.transpose(0, 2, 3, 1).reshape(len(x), -1, 2), *IMAGES
    )


def test_a_pad_back_to_an_earlier_length():
    model = sequence_model(
        """turned = Transpose <perm = [0, 2, 1]> (x)
        low = MaxPool <kernel_shape = [4], strides = [4]> (turned)
        up = Tile(low, repeats)
        y = Pad(up, pads)""",
        repeats=[1, 1, 4],
        pads=[0, 0, 0, 0, 0, 2],
    )
    model = repaired(model, SEQUENCE).model
    assert [run(model, x=noise(*shape))[0].shape[2] for shape in SEQUENCES] == [6, 5, 9]


@pytest.mark.parametrize(
    ("size", "pads"), [(16, "pads = [1, 1, 0, 0]"), (15, "pads = [1, 1, 1, 1]")]
)
def test_the_output_shape_of_a_transposed_convolution(size, pads):
    text = """g (float[{}] x) => (float[?,?,?,?] y) {{
        y = ConvTranspose <strides = [2, 2], {}> (x, w) }}"""
    weight = noise(2, 1, 3, 3)
    model = parse(text.format("1,2,8,8", f"output_shape = [{size}, {size}]"), w=weight)
    reference = parse(text.format("b,2,h,w", pads), w=weight)
    assert_computes(repaired(model, IMAGE), lambda x: run(reference, x=x)[0], *IMAGES)
    assert_computes(repaired(model, IMAGE), lambda x: run(model, x=x)[0], IMAGES[0])


def test_an_affine_grid_follows_the_image():
    text = """g (float[{}] x) => (float[?,?,?,?] y) {{
        means = ReduceMean <keepdims = 0> (x, sides)
        six = MatMul(means, w)
        theta = Reshape(six, matrix)
        {}
        grid = AffineGrid(theta, size)
        y = GridSample(x, grid) }}"""
    constants = {"sides": [2, 3], "w": noise(2, 6), "matrix": [-1, 2, 3]}
    model = parse(text.format("1,2,8,8", ""), 20, size=[1, 2, 8, 8], **constants)
    reference = parse(text.format("b,2,h,w", "size = Shape(x)"), 20, **constants)
    assert_computes(repaired(model, IMAGE), lambda x: run(reference, x=x)[0], *IMAGES)


def test_an_output_that_keeps_the_image_size_for_no_reason_is_refused():
    model = image_model("mean = GlobalAveragePool(x)\n y = Mul(mean, picture)", picture=noise(8, 8))
    assert "keeps the export's height and width" in refusal(model, IMAGE).message


def test_scores_over_their_count_follow_it_and_attentions_scale_does_not():
    text = """keys = Transpose <perm = [0, 2, 1]> (x)
        scores = MatMul(x, keys)
        scaled = Div(scores, six)
        y = {}(scaled)"""
    plain, attention = (
        sequence_model(text.format(op), six=np.float32(6)) for op in ("Identity", "Softmax")
    )
    assert_computes(
        repaired(plain, SEQUENCE), lambda x: x @ x.swapaxes(1, 2) / x.shape[1], *SEQUENCES
    )
    assert_computes(
        repaired(attention, SEQUENCE), lambda x: softmax(x @ x.swapaxes(1, 2) / 6), *SEQUENCES
    )
