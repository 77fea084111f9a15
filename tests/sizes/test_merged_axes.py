"""Layers that work on frames or cells which were merged into the rows, and on a single head."""

import numpy as np

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, parse

# How TorchScript turns the amounts of `F.pad` into those of a Pad.
REORDERED = """fill = ConstantOfShape <value = int64[1] {0}> (missing)
    all = Concat <axis = 0> (amounts, fill)  pairs = Reshape(all, two_wide)
    turned = Slice(pairs, last, far, zero, last)  sides = Transpose(turned)
    pads = Reshape(sides, last)"""
REORDERING = {"two_wide": [-1, 2], "last": [-1], "far": [-99], "zero": [0]}


def test_a_pad_of_the_channels_does_not_cut_flattened_cells_into_windows():
    text = """g (float[6,10,3] x) => (float[?,?,?] y) {
        cells = Reshape(x, flat)  wide = Pad(cells, pads)  y = Reshape(wide, grid) }"""
    model = parse(text, flat=[-1, 3], pads=[0, 0, 0, 1], grid=[6, 10, 4])
    result = repaired(model, {"x": ["h", "w", 3]})
    assert_computes(result, lambda x: np.pad(x, [(0, 0), (0, 0), (0, 1)]), (10, 6, 3), (3, 7, 3))


def frames_in_patches(pads, **constants):
    """Four frames, whose width of 12 is filled up to a multiple of 4."""
    text = f"""g (float[1,4,2,12] x) => (float[?,?,?] y) {{
        frames = Reshape(x, rows)
        over = Mod(width, four)  rest = Sub(four, over)  amount = Mod(rest, four)  {pads}
        wide = Pad(frames, pads)  y = MaxPool <kernel_shape = [4], strides = [4]> (wide) }}"""
    return parse(text, rows=[-1, 2, 12], width=[12], four=[4], **constants)


def test_frames_are_not_filled_because_there_are_as_many_as_a_patch_is_wide():
    model = frames_in_patches("pads = Concat <axis = 0> (zeros, amount)", zeros=[0] * 5)
    result = repaired(model, {"x": [1, "t", 2, 12]}, assume="literal-stays")
    assert_computes(result, lambda x: x.reshape(-1, 2, 3, 4).max(-1), (1, 5, 2, 12))


def test_an_axis_that_torchscript_got_no_amounts_for_is_not_padded():
    pads = f"amounts = Concat <axis = 0> (zero, amount)  {REORDERED}"
    model = frames_in_patches(pads, missing=[4], **REORDERING)
    result = repaired(model, {"x": [1, "t", 2, "w"]}, assume="fixed-kernel")

    def source(x):
        return np.pad(x[0], [(0, 0), (0, 0), (0, 2)]).reshape(-1, 2, 4, 4).max(-1)

    assert_computes(result, source, (1, 5, 2, 14))


def split_into_heads(then):
    text = f"g (float[1,6,4] x) => (float[?,?,?,?] y) {{ heads = Reshape(x, to)  y = {then} }}"
    return parse(text, to=[1, 6, -1, 4], axes=[2])


def test_one_head_may_be_one_group_of_many():
    model, asked = split_into_heads("Transpose <perm = [0, 2, 1, 3]> (heads)"), {"x": [1, "n", 4]}
    assert "counts how often it fits" in refusal(model, asked).message
    result = repaired(model, asked, assume="memory-order")
    assert_computes(result, lambda x: x[:, None], (1, 12, 4), (1, 5, 4))


def test_an_inferred_count_that_is_averaged_may_grow():
    error = refusal(split_into_heads("ReduceMean(heads, axes)"), {"x": [1, "n", 4]})
    assert "counts how often it fits" in error.message


def test_an_output_that_lost_an_odd_frame_may_have_been_padded_back():
    text = """g (float[1,2,125] x) => (float[?,?,?] y) {
        frames = Conv <strides = [5]> (x, first)  half = Conv <strides = [2]> (frames, second)
        y = ConvTranspose <strides = [2]> (half, second) }"""
    result = repaired(parse(text, first=noise(2, 2, 10), second=noise(2, 2, 2)), {"x": [1, 2, "n"]})
    assert limits(result)
    served = [n for n in range(120, 140) if all(it.holds({"n": n}) for it in result.limits)]
    assert served == [n for n in range(120, 140) if (n // 5 - 1) % 2 == 0]
