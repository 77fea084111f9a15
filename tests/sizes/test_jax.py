"""What jax2onnx leaves of JAX's functions."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, op_types, parse, run
from tests.text.oracles import max_pool

SIGNAL = {"x": [1, 1, "n"]}


def exported(body, length=12, rank=3, **constants):
    unknown = ",".join("?" * rank)
    model = parse(
        f"g (float[1,1,{length}] x) => (float[{unknown}] y) {{ {body} }}", 21, **constants
    )
    model.producer_name = "jax2onnx"
    return model


def cuts(**bounds):
    """The constants for `Slice(x, a0, a1, axes)`, where `a` is a start and an end."""
    pairs = ((name, end, at) for name, both in bounds.items() for end, at in enumerate(both))
    return {"axes": [0, 1, 2]} | {f"{name}{end}": [end, end, at] for name, end, at in pairs}


SMOOTHED = "y = MaxPool <kernel_shape = [5]> (padded)"
PADS = {
    "reflect": (
        """head = Slice(x, a0, a1, axes)  front = Gather <axis = 2> (head, back_to_front)
        half = Concat <axis = 2> (front, x)  tail = Slice(half, b0, b1, axes)
        back = Gather <axis = 2> (tail, back_to_front)  padded = Concat <axis = 2> (half, back)""",
        cuts(a=(1, 3), b=(11, 13)) | {"back_to_front": [1, 0]},
    ),
    "wrap": (
        """front = Slice(x, a0, a1, axes)  back = Slice(x, b0, b1, axes)
        padded = Concat <axis = 2> (front, x, back)""",
        cuts(a=(10, 12), b=(0, 2)),
    ),
    "edge": (
        """head = Slice(x, a0, a1, axes)  h = Reshape(head, apart)  hh = Expand(h, twice)
        tail = Slice(x, b0, b1, axes)  t = Reshape(tail, apart)  tt = Expand(t, twice)
        front = Reshape(hh, two)  back = Reshape(tt, two)
        padded = Concat <axis = 2> (front, x, back)""",
        cuts(a=(0, 1), b=(11, 12)) | {"apart": [1] * 4, "twice": [1, 1, 1, 2], "two": [1, 1, 2]},
    ),
}


@pytest.mark.parametrize("mode", PADS)
def test_slices_that_pad_become_a_pad(mode):
    body, constants = PADS[mode]
    result = repaired(exported(f"{body}  {SMOOTHED}", **constants), SIGNAL)
    assert op_types(result.model) == ["Pad", "MaxPool"]
    padded = lambda x: np.pad(x, [(0, 0), (0, 0), (2, 2)], mode)  # noqa: E731
    assert_computes(result, lambda x: max_pool(padded(x), 5, 1), (1, 1, 7), (1, 1, 19))


def test_the_amount_of_such_a_pad_may_still_follow_the_size():
    body = "back = Slice(x, a0, a1, axes)  y = Concat <axis = 2> (x, back)"
    assert "pad-to-" in refusal(exported(body, **cuts(a=(0, 4))), SIGNAL).message


def test_a_slice_to_the_end_settles_its_shorter_sibling():
    body = "early = Slice(x, a0, a1, axes)  late = Slice(x, b0, b1, axes)  y = Sub(late, early)"
    result = repaired(exported(body, **cuts(a=(0, 11), b=(1, 12))), SIGNAL)
    assert_computes(result, np.diff, (1, 1, 7), (1, 1, 19))


def test_an_end_that_jax_must_write_is_no_maximum_length():
    constants = {"starts": [0, 0, 0], "ends": [1, 1, 12]}
    result = repaired(exported("t = Neg(x)  y = Slice(t, starts, ends)", **constants), SIGNAL)
    assert_computes(result, np.negative, (1, 1, 7), (1, 1, 19))


HALVED = 'half = MaxPool <kernel_shape = [2], strides = [2], auto_pad = "SAME_UPPER"> (x)'
DOUBLED = f"{HALVED}  large = Gather <axis = 2> (half, rows)"


def test_a_nearest_resize_takes_the_size_of_its_skip():
    def source(x):
        half, n = max_pool(x, 2, 2, 0, 1), x.shape[2]
        return x + half[..., (2 * np.arange(n) + 1) * half.shape[2] // (2 * n)]

    result = repaired(exported(f"{DOUBLED}  y = Add(x, large)", rows=np.arange(12) // 2), SIGNAL)
    assert_computes(result, source, (1, 1, 12), (1, 1, 31), (1, 1, 35))


def test_a_nearest_resize_gives_jaxs_row_where_a_centre_lies_on_an_edge():
    model = exported(f"{DOUBLED}  y = Identity(large)", rows=np.arange(12) // 2)
    result = repaired(model, SIGNAL, assume="follow-upstream")
    rows = (2 * np.arange(99) + 1) * 50 // 198
    rows[49] = 24  # as jax.image.resize has it
    assert_computes(result, lambda x: max_pool(x, 2, 2, 0, 1)[..., rows], (1, 1, 99))


def test_a_nearest_resize_with_no_skip_is_open():
    model = exported(f"{DOUBLED}  y = Identity(large)", rows=np.arange(12) // 2)
    assert "(follow-upstream)" in refusal(model, SIGNAL).message


MEAN = "total = ReduceSum(x, last)  mean = Div(total, count)"
VARIANCE = f"""{MEAN}  centred = Sub(x, mean)  squares = ReduceSumSquare(centred, last)
    free = Sub(count, ddof)  quotient = Div(squares, free)  is_defined = Greater(free, zero)
    y = Where(is_defined, quotient, nan)"""


@pytest.mark.parametrize("ddof", [0, 1])
def test_a_variance_divides_by_its_count(ddof):
    numbers = {"count": 12, "ddof": ddof, "zero": 0, "nan": np.nan}
    model = exported(VARIANCE, last=[2], **{name: np.float32(it) for name, it in numbers.items()})
    variance = lambda x: x.var(2, ddof=ddof, keepdims=True)  # noqa: E731
    assert_computes(repaired(model, SIGNAL), variance, (1, 1, 7), (1, 1, 19))


def test_a_lone_mean_is_the_same_file_as_a_fixed_divisor():
    model = exported(f"{MEAN}  y = Sub(x, mean)", last=[2], count=np.float32(12))
    assert "(number-by-chance)" in refusal(model, SIGNAL).message


def scattered(start, updates, count, **constants):
    """jax2onnx keeps only the starts that are valid, and lists every cell of the block."""
    body = f"""{start}  is_valid = GreaterOrEqual(start, zero)  valid = NonZero(is_valid)
        picked = Gather(start, valid)  kept = Reshape(picked, single)
        steps = Range(zero, count, one)  column = Reshape(steps, tall)
        along = Add(column, kept)  cells = Concat <axis = 1> (blank, along)
        {updates}  flat = Reshape(updates, line)  y = ScatterND(x, cells, flat)"""
    shapes = {"tall": [count, 1], "line": [count], "blank": np.zeros((count, 2), int)}
    return exported(body, zero=0, one=1, single=[1], count=count, **shapes, **constants)


def test_a_block_that_is_written_follows_its_updates():
    inner = "updates = MaxPool <kernel_shape = [3]> (x)"
    result = repaired(scattered("start = Identity(at)", inner, 10, at=[1]), SIGNAL)
    written = lambda x: np.concatenate([x[..., :1], max_pool(x, 3, 1), x[..., -1:]], 2)  # noqa: E731
    assert_computes(result, written, (1, 1, 7), (1, 1, 19))


def test_a_fill_of_a_whole_axis_follows_that_axis():
    ones = np.ones((1, 1, 12), np.float32)
    model = scattered("start = Identity(at)", "updates = Identity(ones)", 12, at=[0], ones=ones)
    assert_computes(repaired(model, SIGNAL), np.ones_like, (1, 1, 7), (1, 1, 19))


def test_a_block_of_the_samples_size_at_a_place_from_the_data_is_refused():
    start = "peak = ArgMax(x)  rows = ReduceMax <keepdims = 0> (peak)  start = Mul(rows, at)"
    model = scattered(start, "updates = Identity(ones)", 12, at=[1], ones=np.ones(12, np.float32))
    assert "a place that the data gives" in refusal(model, SIGNAL).message


POSITIONS = "steps = Range(zero, count, one)"
RANGE = {"zero": np.float32(0), "count": np.float32(12), "one": np.float32(1)}


@pytest.mark.parametrize("product", ["MatMul", 'Einsum <equation = "abn,n->ab">'])
def test_positions_may_be_summed_over(product):
    result = repaired(exported(f"{POSITIONS}  y = {product} (x, steps)", rank=2, **RANGE), SIGNAL)
    assert_computes(result, lambda x: x @ np.arange(x.shape[2]), (1, 1, 7), (1, 1, 19))


def test_weights_that_are_summed_over_stay_lost():
    body = f"{POSITIONS}  weighted = Mul(steps, w)  y = MatMul(x, weighted)"
    assert refusal(exported(body, rank=2, w=noise(12), **RANGE), SIGNAL).code == "size-conflict"


def test_a_table_is_computed_through_an_einsum_and_a_strided_write():
    body = f"""{POSITIONS}  angles = Einsum <equation = "k,n->kn"> (rates, steps)
        sines = Sin(angles)  table = ScatterND(blank, cells, sines)  y = Add(x, table)"""
    cells = np.stack(np.meshgrid([0, 2], range(12), indexing="ij"), -1)
    rates, blank = np.float32([1, 0.1]), np.zeros((3, 12), np.float32)
    result = repaired(exported(body, rates=rates, blank=blank, cells=cells, **RANGE), SIGNAL)
    table = lambda x: x + np.sin(np.outer([1, 0, 0.1], range(x.shape[2])))  # noqa: E731
    assert_computes(result, table, (1, 1, 7), (1, 1, 19))


def test_a_triangle_that_the_graph_cuts_has_no_window():
    body = """ones = ConstantOfShape <value = bool[1] {1}> (square)  mask = Trilu <upper = 0> (ones)
        column = Transpose <perm = [0, 2, 1]> (x)  y = Where(mask, x, column)"""
    result = repaired(exported(body, square=[12, 12]), SIGNAL)
    assert limits(result) == []
    masked = lambda x: np.where(np.tri(x.shape[2], dtype=bool), x, x.swapaxes(1, 2))  # noqa: E731
    assert_computes(result, masked, (1, 1, 7), (1, 1, 19))


@pytest.mark.parametrize(
    "window", ["pads = [1, 1, 0, 0]", "pads = [1, 1, 2, 2], dilations = [2, 2]"]
)
def test_a_same_padding_that_cannot_be_written_is_limited_to_the_remainder(window):
    text = f"""g (float[1,1,8,12] x) => (float[?,?,?,?] y) {{
        y = Conv <strides = [2, 2], {window}> (x, kernel) }}"""
    result = repaired(parse(text, kernel=noise(1, 1, 3, 3)), {"x": [1, 1, "h", "w"]})
    assert limits(result) == ["h % 2 == 0", "w % 2 == 0"]


def test_a_negative_index_counts_from_the_end_of_the_restored_axis():
    body = """peak = ArgMax <axis = 2> (x)  before = Sub(peak, far)
              is_negative = Less(before, zero)  wrapped = Add(before, size)
              at = Where(is_negative, wrapped, before)  y = GatherElements <axis = 2> (x, at)"""
    result = repaired(exported(body, far=1, zero=0, size=12), SIGNAL)
    x = np.float32([[[9, 1, 2, 3, 4]]])
    assert run(result.model, x=x)[0].item() == 4


def test_slices_that_pad_become_a_pad_where_the_batch_was_dynamic():
    text = """g (float[batch,1,12] x) => (float[?,?,?] y) {
        front = Slice(x, last, end, axis)  back = Slice(x, start, first, axis)
        padded = Concat <axis = 2> (front, x, back)  y = MaxPool <kernel_shape = [5]> (padded) }"""
    model = parse(text, 21, last=[10], end=[12], start=[0], first=[2], axis=[2])
    model.producer_name = "jax2onnx"
    result = repaired(model, {"x": ["batch", 1, "n"]})
    wrapped = lambda x: np.pad(x, [(0, 0), (0, 0), (2, 2)], "wrap")  # noqa: E731
    assert_computes(result, lambda x: max_pool(wrapped(x), 5, 1), (2, 1, 7), (1, 1, 19))
