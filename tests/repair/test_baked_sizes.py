"""Sizes in counts, kernels, Resizes and arithmetic, against the values that numpy computes."""

import numpy as np
import pytest

from tests.repair.support import (
    IMAGE,
    IMAGES,
    NEAREST,
    SEQUENCE,
    SEQUENCES,
    assert_computes,
    findings,
    image_model,
    nearest,
    refusal,
    repaired,
    sequence_model,
    softmax,
)
from tests.support import noise, parse, run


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
    assert_computes(result, lambda x: np.concatenate([token.repeat(len(x), 0), x], 1), *SEQUENCES)


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        ("AveragePool <kernel_shape = [8, 8]>", lambda x: x.mean((2, 3), keepdims=True)),
        ("MaxPool <kernel_shape = [8, 1]>", lambda x: x.max(2, keepdims=True)),
    ],
)
def test_a_kernel_as_large_as_the_map(pool, expected):
    assert_computes(
        repaired(image_model(f"y = {pool} (x)"), IMAGE, assume="likeliest"), expected, *IMAGES
    )


@pytest.mark.parametrize(("size", "factor"), [(8, 1), (12, 1.5)])
def test_a_resize_that_nothing_fixes(size, factor):
    model = image_model(
        f"""low = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        y = Resize {NEAREST} (low, "", "", sizes)""",
        sizes=[1, 2, size, size],
    )
    result = repaired(model, IMAGE, assume="likeliest")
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
    result = repaired(model, {"x": ["batch", "height", "width", 2]}, assume="likeliest")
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
    assert_computes(
        repaired(model, SEQUENCE, assume="likeliest"),
        lambda x: x.mean(1, keepdims=True),
        *SEQUENCES,
    )


def test_another_number_that_equals_a_dim_is_reported_as_assumed():
    model = sequence_model("y = Mul(x, gain)", gain=np.float32(6))
    assert (
        findings(repaired(model, SEQUENCE, assume="likeliest"), "literal-kept")[0].grade
        == "assumed"
    )
    assert refusal(model, SEQUENCE, strict=True).node == "Mul_y"


def test_a_top_k_of_the_whole_axis_is_a_sort():
    model = sequence_model("y, order = TopK <axis = 1, largest = 0> (x, k)", k=[6])
    assert_computes(
        repaired(model, SEQUENCE, assume="likeliest"), lambda x: np.sort(x, 1), *SEQUENCES
    )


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
    assert_computes(
        repaired(model, IMAGE, assume="likeliest"), lambda x: run(reference, x=x)[0], *IMAGES
    )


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
        repaired(plain, SEQUENCE, assume="likeliest"),
        lambda x: x @ x.swapaxes(1, 2) / x.shape[1],
        *SEQUENCES,
    )
    assert_computes(
        repaired(attention, SEQUENCE, assume="likeliest"),
        lambda x: softmax(x @ x.swapaxes(1, 2) / 6),
        *SEQUENCES,
    )


def test_each_row_gets_noise_of_its_own():
    model = sequence_model("drawn = RandomNormal <shape = [1, 6, 4]> ()\n y = Add(x, drawn)")
    (drawn,) = run(repaired(model, SEQUENCE).model, x=np.zeros((2, 9, 4), np.float32))
    assert drawn.shape == (2, 9, 4)
    assert (drawn[0] != drawn[1]).all()
