"""A threshold outside `thresholds.py` earns its place by a case that goes wrong without it."""

import importlib
import math

import numpy as np
import pytest

from onnx_mend.passes.sizes.generators.programs import Kind
from tests.generators.support import H, N, W, fitted
from tests.repair.support import repaired
from tests.support import noise, parse

CASES = []
ROWS, IMAGE = {"x": ["n"]}, {"x": [1, 1, "h", "w"]}


def fails_with(threshold, value):
    """Registers a claim, with a value that takes the threshold out of the way."""

    def register(claim):
        CASES.append(pytest.param(claim, threshold, value, id=claim.__name__))
        return claim

    return register


def kinds(grid):
    sizes = dict(zip("hw", grid.shape))
    return {program.kind for program in fitted(lambda **_: grid, (H, W, *grid.shape[2:]), sizes)}


def is_doubted(table):
    programs = fitted(lambda n: table, (N, table.shape[1]), {"n": len(table)})
    return any(program.doubts for program in programs if program.kind == Kind.TABLE)


def told(model, shapes):
    """What the likeliest repair says of its edits, and of the literals that it doubts."""
    result = repaired(model, shapes, assume="likeliest", force=True)
    return "\n".join(it.message for it in result.diagnostics)


def times(number):
    return parse("g (float[20] x) => (float[?] y) { y = Mul(x, c) }", c=np.float32(number))


def on_image(height, width, nodes, **constants):
    head = f"g (float[1,1,{height},{width}] x) => (float[?,?,?,?] y)"
    return parse(f"{head} {{ {nodes} }}", **constants)


@fails_with("generators.borders._WIDEST_BORDER", math.inf)
def a_wide_frame_may_be_a_share_of_the_image():
    return Kind.BORDER not in kinds(np.pad(np.ones((20, 20)), 9))


@fails_with("generators.borders._MASKED_SCORE", -1e-9)
def a_small_bias_in_the_last_window_is_no_mask():
    bias = np.zeros((2, 2, 2, 2))
    bias[1, :] = bias[:, 1] = np.eye(2) - 1
    return Kind.SHIFT_MASK not in kinds(bias)


@fails_with("generators.tables.FEWEST_TELLING_ROWS", 0)
def a_few_learned_rows_may_be_smooth_by_chance():
    return not is_doubted(np.array([[0.3, 0.9], [0.5, 0.4], [0.8, 0.1], [0.9, -0.5]]))


@fails_with("generators.tables._MOST_REPEATS", 1)
def rows_that_repeat_may_have_been_stretched_to_the_length():
    return is_doubted(noise(6, 8).repeat(2, axis=0))


@fails_with("generators.tables._MIRROR_ERROR", 0)
def a_mirrored_table_is_told_in_spite_of_rounding():
    half = noise(6, 8)
    return is_doubted(np.concatenate([half, noise(1, 8, seed=1), half[::-1] * 1.0001]))


@fails_with("generators.resampling._ROWS_OF_A_LINE", 0)
def coordinates_are_no_upsampled_table():
    steps = np.linspace(0, 1, 8)
    return Kind.UPSAMPLED not in kinds(np.stack(np.meshgrid(steps, steps), axis=-1))


@fails_with("constants.number_signs._SMALLEST_RARE_NUMBER", 0)
def a_small_divisor_equals_a_side_by_chance():
    return "->" not in told(on_image(20, 8, "y = Div(x, c)", c=np.float32(7)), IMAGE)


@fails_with("generators.numbers.MOST_SIDES", math.inf)
def one_entry_of_a_longer_list_equals_a_length_by_chance():
    numbers = np.float32([0.3, 13, 0.7, 0.1, 0.9])
    model = parse("g (float[13,5] x) => (float[?,?] y) { y = Mul(x, c) }", c=numbers)
    return not told(model, {"x": ["n", 5]})


@fails_with("constants.number_signs._MOST_ROUNDING", math.inf)
def a_coarsely_quantised_number_does_not_equal_every_length():
    model = parse(
        "g (float[13] x) => (float[?] y) { c = DequantizeLinear(level, step)\n y = Mul(x, c) }",
        level=np.uint8(1),
        step=np.float32(10),
    )
    return not told(model, ROWS)


@fails_with("constants.axes._SHORTEST_AXIS", 0)
def an_axis_of_two_follows_no_length():
    model = parse(
        "g (float[2] x) => (float[?] y) { s = ReduceSum(x)\n y = Mul(s, c) }", c=np.ones(2, "f")
    )
    return not told(model, ROWS)


@fails_with("constants.axes._SHORTEST_RELATIVE_TABLE", 0)
def five_weights_are_not_the_distances_among_three_steps():
    model = parse(
        "g (float[3,1] x) => (float[?,?] y) { y = Mul(x, c) }", c=np.float32([3, 1, 4, 1, 5])
    )
    return not told(model, {"x": ["n", 1]})


@fails_with("constants.table_steps._LONGEST_FIXED_START", math.inf)
def a_cut_from_deep_in_a_table_may_start_anywhere():
    model = parse(
        "g (float[6,4] x) => (float[?,?] y) { rows = Slice(table, start, end)\n y = Add(x, rows) }",
        table=noise(32, 4),
        start=[5],
        end=[11],
    )
    return not repaired(model, {"x": ["n", 4]}, force=True).ok


@fails_with("constants.from_producer._EPSILON", 0)
def a_length_with_an_epsilon_added_is_still_a_length():
    model = parse(
        "g (float[6] x) => (float[?] y) { q = Div(steps, n)\n e = Exp(q)\n y = Add(x, e) }",
        steps=np.arange(6, dtype="f"),
        n=np.float32(6 + 1e-5),
    )
    return "Div" not in told(model, ROWS)


@fails_with("sites.pad._LEAST_MULTIPLE", 0)
def a_pad_of_three_reaches_a_multiple_of_four_by_chance():
    model = on_image(33, 33, "y = Pad(x, pads)", pads=[0, 0, 0, 0, 0, 0, 3, 3])
    return "->" not in told(model, IMAGE)


@fails_with("sites.operands._LONGEST_SHAPE", math.inf)
def a_long_list_of_integers_is_data_and_no_shape():
    model = parse(
        "g (float[6] x) => (float[?] y) { s = Shape(x)\n left = Sub(s, steps)\n"
        " real = Cast <to = 1> (left)\n y = Add(x, real) }",
        steps=np.arange(6),
    )
    return "arange(n)" in told(model, ROWS)


@fails_with("analyses.caches._RANK_WITH_HEADS", 0)
def a_product_with_two_joined_matrices_is_no_cache():
    model = parse(
        "g (float[5,4] a, float[3,4] b) => (float[?,?] y) { both = Concat <axis = 0> (a, b)\n"
        " keys = Transpose(both)\n scores = MatMul(b, keys)\n y = Add(scores, steps) }",
        steps=np.float32([[5], [6], [7]]),
    )
    return "+ m" not in told(model, {"a": ["m", 4], "b": ["n", 4]})


@fails_with("constants.known_numbers.LARGEST_EPSILON", 0)
def an_odd_number_that_is_tiny_is_an_epsilon():
    model = parse("g (float[20] x) => (float[?] y) { y = Add(x, c) }", c=np.float32(2.35436208e-6))
    return not told(model, ROWS)


@fails_with("constants.known_numbers._MOST_WIDTHS", 10_000)
def the_diagonal_of_an_image_is_no_root_of_a_width():
    return not repaired(times(math.hypot(20, 42)), ROWS, force=True).ok


@pytest.mark.parametrize(("claim", "threshold", "value"), CASES)
def test_a_case_needs_the_threshold(claim, threshold, value, monkeypatch):
    assert claim()
    module, _, name = threshold.rpartition(".")
    monkeypatch.setattr(importlib.import_module(f"onnx_mend.passes.sizes.{module}"), name, value)
    assert not claim()
