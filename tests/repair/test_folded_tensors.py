"""Constants that were folded at the export size."""

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import onnx_mend
from tests.repair.support import (
    IMAGE,
    SEQUENCE,
    SEQUENCES,
    assert_computes,
    findings,
    limits,
    refusal,
    repaired,
    softmax,
)
from tests.support import FIXTURES, assert_same_results, noise, parse, run

IMAGES = [(1, 2, 4, 4), (3, 2, 3, 7), (2, 2, 6, 5)]


def added(constant, shape="1,6,4"):
    return parse(
        f"g (float[{shape}] x) => (float[?] y) {{ y = Add(x, c) }}", c=np.float32(constant)
    )


@pytest.mark.parametrize(
    "column",
    [
        lambda n: np.full(n, 0.5),
        np.arange,
        lambda n: 2 * np.arange(n) + 3,
        lambda n: np.arange(n)[::-1],
        lambda n: np.linspace(-1, 1, n),
        lambda n: (np.arange(n) + 0.5) / n,
    ],
    ids=["uniform", "positions", "linear", "reversed", "linspace", "centres"],
)
def test_a_function_of_the_index_goes_on(column):
    result = repaired(added(column(6)[:, None]), SEQUENCE)
    assert set(map(str, result.limits)) <= {"seq >= 2"}
    assert_computes(result, lambda x: x + column(x.shape[1])[:, None], *SEQUENCES)


def cells(height, width):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height))) + 0.5


def test_a_cell_grid():
    result = repaired(added(cells(4, 4), "1,2,4,4"), IMAGE)
    assert_computes(result, lambda x: x + cells(*x.shape[2:]), *IMAGES)


def test_cell_grids_that_are_flattened_and_concatenated():
    def anchors(height, width):
        levels = [cells(height, width), 2 * cells(height // 2, width // 2)]
        return np.concatenate([level.reshape(2, -1) for level in levels], 1)

    text = """g (float[{}] x) => (float[?,?,?] y) {{
        low = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        fine = Reshape(x, flat)
        coarse = Reshape(low, flat)
        both = Concat <axis = 2> (fine, coarse)
        y = Add(both, anchors) }}"""
    model = parse(text.format("1,2,8,8"), flat=[1, 2, -1], anchors=np.float32(anchors(8, 8)))
    plain = parse(text.format("b,2,h,w"), flat=[0, 2, -1], anchors=np.float32(0))
    assert_computes(
        repaired(model, IMAGE), lambda x: run(plain, x=x)[0] + anchors(*x.shape[2:]), *IMAGES
    )


def attention(bias, length=6):
    return parse(
        f"""g (float[1,{length},4] x) => (float[?] y) {{
        keys = Transpose <perm = [0, 2, 1]> (x)
        scores = MatMul(x, keys)
        biased = Add(scores, bias)
        y = Softmax(biased) }}""",
        bias=np.float32(bias),
    )


@pytest.mark.parametrize(("low", "high"), [(-99, 0), (-2, 0), (-1, 1)])
def test_a_causal_or_banded_mask(low, high):
    def mask(n):
        offsets = np.arange(n) - np.arange(n)[:, None]
        return np.where((low <= offsets) & (offsets <= high), 0, -np.inf)

    result = repaired(attention(mask(6)), SEQUENCE, assume="likeliest")
    assert not result.limits
    assert_computes(result, lambda x: softmax(x @ x.swapaxes(1, 2) + mask(x.shape[1])), *SEQUENCES)


def test_attention_that_was_exported_at_length_one_is_refused():
    assert "was 1 at export" in refusal(attention(0, length=1), SEQUENCE).message


def test_a_table_is_cut_and_fails_loudly_past_its_end():
    table = noise(6, 4, seed=1)
    result = repaired(added(table), SEQUENCE)
    assert limits(result) == ["seq <= 6"]
    assert_computes(result, lambda x: x + table[: x.shape[1]], (1, 6, 4), (3, 1, 4), (2, 4, 4))
    with pytest.raises((Fail, InvalidArgument)):
        run(result.model, x=noise(1, 7, 4))


def test_a_table_that_is_still_whole_serves_its_whole_length():
    table = noise(20, 4, seed=1)
    model = parse(
        "g (float[1,6,4] x) => (float[?] y) { rows = Gather(table, ids)\n y = Add(x, rows) }",
        table=table,
        ids=np.arange(6) + 2,
    )
    result = repaired(model, SEQUENCE)
    assert limits(result) == ["seq <= 18"]
    assert_computes(result, lambda x: x + table[2 : 2 + x.shape[1]], (2, 18, 4), (1, 3, 4))


def test_positions_count_on_from_a_cache():
    table = noise(20, 4, seed=1)
    model = parse(
        """g (float[1,3,4] x, float[1,5,4] past) => (float[?] present) {
        rows = Gather(table, ids)
        placed = Add(x, rows)
        present = Concat <axis = 1> (past, placed) }""",
        table=table,
        ids=np.arange(5, 8),
    )
    result = repaired(model, {**SEQUENCE, "past": ["batch", "past", 4]})
    x, past = noise(2, 4, 4), noise(2, 7, 4)
    np.testing.assert_allclose(run(result.model, x=x, past=past)[0][:, 7:], x + table[7:11])


def test_one_position_after_a_cache_is_refused():
    model = parse(
        """g (float[1,1,4] x, float[1,5,4] past) => (float[?] present) {
        placed = Add(x, row)
        present = Concat <axis = 1> (past, placed) }""",
        row=noise(1, 1, 4),
    )
    error = refusal(model, {"x": ["batch", 1, 4], "past": ["batch", "past", 4]})
    assert (error.node, error.dims) == ("Add_placed", ("past",))


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        (np.arange(6)[::-1], lambda x: x[:, ::-1]),
        (np.arange(0, 6, 2), lambda x: x[:, ::2]),
        (5, lambda x: x[:, -1]),
        (0, lambda x: x[:, 0]),
        (np.arange(5)[:, None] + np.arange(2), lambda x: np.stack([x[:, :-1], x[:, 1:]], 2)),
    ],
    ids=["flip", "stride", "last", "first", "frames"],
)
def test_gather_indices(indices, expected):
    model = parse("g (float[1,6,4] x) => (float[?] y) { y = Gather <axis = 1> (x, i) }", i=indices)
    assert_computes(repaired(model, SEQUENCE, assume="likeliest"), expected, *SEQUENCES)


def test_shuffled_indices_are_refused():
    model = parse(
        "g (float[1,6,4] x) => (float[?] y) { y = Gather <axis = 1> (x, i) }", i=[3, 0, 5, 1, 4, 2]
    )
    assert refusal(model, SEQUENCE).code == "content-lost"


@pytest.mark.parametrize("batch", [1, 2])
def test_computed_indices_point_into_their_own_row(batch):
    model = parse(
        f"""g (float[{batch},6,4] x) => (float[?] y) {{
        sums = ReduceSum <keepdims = 0> (x, last)
        best = ArgMax <axis = 1, keepdims = 0> (sums)
        at = Add(best, offsets)
        rows = Reshape(x, flat)
        y = Gather(rows, at) }}""",
        last=[2],
        offsets=6 * np.arange(batch),
        flat=[-1, 4],
    )
    assert_computes(
        repaired(model, SEQUENCE), lambda x: x[np.arange(len(x)), x.sum(2).argmax(1)], *SEQUENCES
    )


def test_a_mask_that_two_attentions_share_serves_both_lengths():
    model = parse(
        """g (float[1,6,6] x, float[1,6,6] z, float[1,1,6] keep) => (float[?] y, float[?] w) {
        mask = Mul(ones, keep)
        y = Add(x, mask)
        w = Add(z, mask) }""",
        ones=np.ones((1, 6, 1), np.float32),
    )
    shapes = {"x": [1, "seq", "seq"], "z": [1, "target", "seq"], "keep": [1, 1, "seq"]}
    z, keep = noise(1, 3, 5), noise(1, 1, 5)
    outputs = run(repaired(model, shapes).model, x=noise(1, 5, 5), z=z, keep=keep)
    np.testing.assert_allclose(outputs[1], z + keep)


def test_a_dense_layer_over_the_map_is_refused_with_what_can_still_be_had():
    model = parse(
        "g (float[1,2,4,4] x) => (float[?] y) { flat = Flatten(x)\n y = MatMul(flat, w) }",
        w=noise(32, 3),
    )
    error = refusal(model, IMAGE)
    assert error.node == "MatMul_y"
    assert "batch can still be dynamic: --input-shape x:batch,2,4,4" in error.hint


def test_an_interpolated_position_table_is_refused_and_its_batch_is_not():
    path = FIXTURES / "yolos" / "lost-grid.onnx"
    error = refusal(path, {"pixel_values": ["batch", 3, "height", "width"]})
    assert (error.code, error.dims) == ("content-lost", ("height", "width"))
    result = repaired(path, {"pixel_values": ["batch", 3, 64, 64]})
    reference = onnx.load(FIXTURES / "yolos" / "reference.onnx")
    assert_same_results(result.model, reference, pixel_values=noise(3, 3, 64, 64))


def test_a_frozen_bert_equals_its_dynamic_export():
    axes = {0: "batch", 1: "seq"}
    result = onnx_mend.repair(
        FIXTURES / "frozen" / "bert-static.onnx",
        dynamic_axes={"input_ids": axes, "attention_mask": axes},
    )
    assert limits(result) == ["seq <= 72"]
    assert findings(result, "folded-tensor")
    ids = np.random.default_rng(0).integers(3, 49, (3, 29))
    mask = (np.arange(29) < [[29], [20], [9]]).astype(np.int64)
    reference = onnx.load(FIXTURES / "frozen" / "bert-reference.onnx")
    assert_same_results(result.model, reference, input_ids=ids, attention_mask=mask)


@pytest.mark.parametrize("extra", [0, 1])
def test_a_table_of_relative_positions_is_cut_from_its_middle(extra):
    """Transformer-XL's shift, with the 2n rows of XLNet and the 2n-1 of Conformer."""
    table = noise(4, 11 + extra, seed=1)
    model = parse(
        """g (float[1,6,4] x) => (float[?] y) {
        scores = MatMul(x, table)
        padded = Pad(scores, pads)
        turned = Reshape(padded, tall)
        cut = Slice(turned, one, end, one)
        shifted = Reshape(cut, wide)
        y = Slice(shifted, zero, six, two) }""",
        table=table[None], pads=[0, 0, 1 - extra, 0, 0, 0], tall=[1, 12, 6], wide=[1, 6, 11],
        zero=[0], one=[1], two=[2], six=[6], end=[2**62],
    )  # fmt: skip

    def expected(x):
        steps = np.arange(x.shape[1])
        return (x @ table)[:, steps[:, None], 5 + extra + steps - steps[:, None]]

    assert_computes(repaired(model, SEQUENCE, assume="likeliest"), expected, (1, 6, 4), (3, 4, 4))


def test_a_quantised_table():
    table = np.arange(80, dtype=np.uint8).reshape(20, 4) ** 2
    model = parse(
        """g (float[1,6,4] x) => (float[?] y) {
        rows = Gather(table, ids)
        floats = DequantizeLinear(rows, scale)
        y = Add(x, floats) }""",
        table=table, ids=np.arange(6), scale=np.float32(0.5),
    )  # fmt: skip
    assert_computes(repaired(model, SEQUENCE), lambda x: x + table[: x.shape[1]] / 2, *SEQUENCES)


def test_a_bias_survives_beside_the_huge_values_of_a_mask():
    bias = noise(2, 1, 6, seed=1) + np.triu(np.full((6, 6), np.finfo(np.float32).min), 1)
    result = repaired(added(bias, "2,6,6"), {"x": [2, "seq", "seq"]})
    assert_computes(result, lambda x: x + bias[:, :4, :4], (2, 4, 4))


def test_a_table_at_opset_9_and_a_refusal_before_it():
    table = noise(6, 4, seed=1)
    text = "g (float[1,6,4] x) => (float[?] y) { y = Add(x, table) }"
    result = repaired(parse(text, 9, table=table), SEQUENCE)
    assert_computes(result, lambda x: x + table[:5], (3, 5, 4))
    with pytest.raises((Fail, InvalidArgument)):
        run(result.model, x=noise(1, 7, 4))
    assert refusal(parse(text, 8, table=table), SEQUENCE).code == "opset-too-old"
    assert refusal(parse(text, 7, table=0 * table), SEQUENCE).code == "opset-too-old"


def test_outputs_that_were_folded_whole():
    model = parse(
        """g (float[2,6,4] x) => (float[2,6,4] y, int64[2,6] mask, int64[6] ids) {
        y = Relu(x)
        mask = Identity(ones) }""",
        ones=np.ones((2, 6), np.int64),
        ids=np.arange(6),
    )
    _, mask, ids = run(repaired(model, SEQUENCE, assume="likeliest").model, x=noise(3, 5, 4))
    assert (mask.tolist(), ids.tolist()) == ([[1] * 5] * 3, [0, 1, 2, 3, 4])


def test_buckets_that_the_sample_is_too_short_to_show_bring_a_limit():
    """Distances past 8 are clipped, and the exporter folded that test into all true."""
    steps = np.arange(6)
    model = parse(
        """g (float[6,6] x) => (float[?] y) {
        clipped = Where(is_near, distances, far)
        bias = Cast <to = 1> (clipped)
        y = Add(x, bias) }""",
        is_near=np.ones((6, 6), bool), distances=steps - steps[:, None], far=8,
    )  # fmt: skip
    assert limits(repaired(model, {"x": ["seq", "seq"]})) == ["seq <= 6"]
