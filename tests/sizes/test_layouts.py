"""The same source with another layout of its input, or inside a branch, gets the same answer."""

import numpy as np
import pytest

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.passes.sizes.origins.groupings import regroup
from onnx_mend.passes.sizes.origins.layout import Origins
from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, parse

H, W = 24, 40
PIXELS = "planes = Transpose <perm = [2, 0, 1]> (x)  image = Unsqueeze(planes, zero)"
LAYOUTS = [
    (f"8,{H},{W}", [8, "a", "b"], "image = Unsqueeze(x, zero)"),
    (f"{H},{W},8", ["height", "width", 8], PIXELS),
    (f"{H},{W},8", ["a", "b", 8], f"{PIXELS}  other = MaxPool <kernel_shape = [1, 1]> (image)"),
]


@pytest.mark.parametrize("written, asked, body", LAYOUTS)
def test_rows_along_one_side_are_not_cut_in_an_image_without_a_batch(written, asked, body):
    text = f"g (float[{written}] x) => (float[?,?,?,?] y) {{ {body}  y = Add(image, rows) }}"
    model = parse(text, zero=[0], rows=noise(8, H, 1))
    assert "stretched" in refusal(model, {"x": asked}).message


def test_a_mask_of_pixels_leaves_the_sides_those_of_an_image():
    text = f"""g (float[1,8,{H},{W}] x, bool[1,{H},{W}] seen) => (float[?,?,?,?] y) {{
        placed = Add(x, rows)  y = Where(seen, placed, x) }}"""
    asked = {"x": [1, 8, "h", "w"], "seen": [1, "h", "w"]}
    assert "stretched" in refusal(parse(text, rows=noise(8, H, 1)), asked).message


def test_a_sequence_before_its_batch_is_no_image():
    table = noise(22, 1, 8)
    model = parse("g (float[22,3,8] x) => (float[?,?,?] y) { y = Add(x, table) }", table=table)
    result = repaired(model, {"x": ["steps", "batch", 8]})
    assert_computes(result, lambda x: x + table[: len(x)], (7, 2, 8))


def test_patches_inside_a_branch_are_limited_to_whole_ones():
    text = f"""g (float[1,8,{H},{W}] x, bool flag) => (float[?,?,?,?] y) {{
        y = If(flag) <
            then_branch = a () => (float[?,?,?,?] one) {{ one = Conv <strides = [4, 4]> (x, k) }},
            else_branch = b () => (float[?,?,?,?] other) {{ other = Relu(x) }}> }}"""
    result = repaired(parse(text, k=noise(8, 8, 4, 4)), {"x": [1, 8, "h", "w"]})
    assert limits(result) == ["h % 4 == 0", "w % 4 == 0"]


def quantised_ramp(scale):
    text = """g (float[1,16,8] x) => (float[?,?,?] y) {
        ramp = DequantizeLinear(levels, scale)  y = Add(x, ramp) }"""
    model = parse(text, levels=np.uint8(17 * np.arange(16))[:, None], scale=np.float32(scale))
    return repaired(model, {"x": [1, "n", 8]})


def test_even_levels_that_span_a_range_follow_the_length():
    spread = quantised_ramp(1 / 255)
    assert_computes(spread, lambda x: x + np.linspace(0, 1, 20)[:, None], (1, 20, 8))


def test_quantised_positions_end_where_their_range_does():
    counted = quantised_ramp(1 / 17)
    assert limits(counted) == ["n <= 16"]
    assert_computes(counted, lambda x: x + np.arange(9)[:, None], (1, 9, 8))


WIDTH = {"x": [1, 3, H, "w"]}


def one_side(body, **constants):
    return parse(f"g (float[1,3,{H},{W}] x) => (float[?,?,?,?] y) {{ {body} }}", **constants)


def test_a_channel_may_hold_a_size_beside_the_coordinates_of_a_static_side():
    grid = np.float32([*np.indices((H, W)), np.full((H, W), 2 / W)])
    assert "from the size" in refusal(one_side("y = Add(x, grid)", grid=grid), WIDTH).message


def test_the_last_cells_of_both_sides_show_a_size_if_one_side_stays_static():
    model = one_side("y = Div(x, ends)", ends=np.float32([W - 1, H - 1, 1]).reshape(3, 1, 1))
    assert "w - 1" in refusal(model, WIDTH).message


def test_a_refusal_begins_with_the_unknown_operator_that_hides_the_sizes():
    text = """g (float[1,6,4] x) => (float[?,?] y) {
        [grouped] mixed = PartitionedCall(x)  y = Reshape(mixed, rows) }"""
    error = refusal(parse(text, rows=[6, 4]), {"x": [1, "n", 4]})
    assert error.node == "grouped"
    assert error.message == "sizes are lost in PartitionedCall, which is no standard operator"


def test_a_length_that_a_wrong_reading_makes_negative_has_no_grouping():
    length = 8 - dims.symbol("n")
    assert regroup([length], (-64, 1), 0, Sample({"n": 72}), Origins(), ()) == []
