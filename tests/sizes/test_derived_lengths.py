"""Signs of a size hold for a length that a join or a stride has made of an input's, too."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, parse

SEQUENCE = {"x": [1, "n", 8]}


def after_a_token(body, **constants):
    text = f"""g (float[1,21,8] x) => (float[?,?,?] y) {{
        steps = Concat <axis = 1> (token, x)  {body} }}"""
    return parse(text, token=np.zeros((1, 1, 8), "f"), **constants)


def test_a_round_number_over_the_joined_length_is_open():
    model = after_a_token("y = Add(steps, floor)", floor=np.float32(0.1 / 22))
    assert refusal(model, SEQUENCE).node == "Add_y"


def test_positions_start_anew_in_each_of_two_joined_copies():
    def source(x):
        steps = np.pad(x, [(0, 0), (1, 0), (0, 0)])
        counts = np.arange(steps.shape[1])
        return np.tile(steps, (1, 2, 1)) + np.concatenate([counts, counts + 100])[:, None]

    body = "both = Concat <axis = 1> (steps, steps)  y = Add(both, places)"
    model = after_a_token(body, places=np.float32(source(np.zeros((1, 21, 1)))))
    assert_computes(repaired(model, SEQUENCE), source, (1, 6, 8), (1, 30, 8))


def test_a_token_whose_position_counts_the_cells_is_open():
    text = """g (float[1,4,6] x) => (float[?,?] y) {
        cells = Flatten(x)  all = Concat <axis = 1> (token, cells)  y = Add(all, places) }"""
    model = parse(text, token=noise(1, 1), places=np.float32([24, *range(24)]))
    assert "computed from the size" in refusal(model, {"x": [1, "h", "w"]}).message


def dense(body, **constants):
    text = f"""g (float[1,24,8] x) => (float[?,?] y) {{
        {body}  flat = Flatten(cut)  y = MatMul(flat, weight) }}"""
    return parse(text, one=[1], **constants)


def test_a_fixed_cut_before_a_dense_layer_states_its_least_length():
    weight = noise(128, 2)
    model = dense("cut = Slice(x, start, end, one)", start=[0], end=[16], weight=weight)
    result = repaired(model, SEQUENCE)
    assert limits(result) == ["n >= 16"]
    assert_computes(result, lambda x: x[:, :16].reshape(1, -1) @ weight, (1, 16, 8), (1, 40, 8))


def test_a_pad_does_not_crop_what_a_cut_from_the_end_would_keep():
    body = "padded = Pad(x, pads)  cut = Slice(padded, start, end, one)"
    pads = [0, 0, 0, 0, 8, 0]
    model = dense(body, pads=pads, start=[-32], end=[2**62], weight=noise(256, 2))
    assert limits(repaired(model, SEQUENCE)) == ["n <= 32"]


def test_sizes_that_pass_through_a_quantiser_are_decided():
    text = """g (float[1,1,24,40] x) => (float[?,?,?,?] y) {
        levels = QuantizeLinear(sides, unit)  real = DequantizeLinear(levels, unit)
        sizes = Cast <to = 7> (real)  y = Resize(x, "", "", sizes) }"""
    model = parse(text, sides=np.float32([1, 1, 12, 20]), unit=np.float32(1))
    assert "h//2" in refusal(model, {"x": [1, 1, "h", "w"]}).message


@pytest.mark.parametrize(
    "table",
    [
        np.cos(np.outer(range(22), 100 ** -(np.arange(8) / 8))) / np.sqrt(22),
        np.sin(np.outer(range(22), 22 ** -(np.arange(8) / 8))),
        np.sin(np.outer(np.arange(22) / 22, [13.1, 4.7, 29.3, 8.2, 17.9, 2.3, 40.6, 21.4])),
    ],
    ids=["amplitude", "base", "features"],
)
def test_waves_whose_own_numbers_may_hold_the_length_are_not_cut(table):
    model = after_a_token("y = Add(steps, table)", table=np.float32(table))
    assert "scaled to the length" in refusal(model, SEQUENCE).message
