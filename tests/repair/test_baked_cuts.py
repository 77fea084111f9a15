"""Sizes in Slice, Split and Pad, against the values that numpy computes."""

import numpy as np
import pytest

from tests.repair.support import (
    IMAGE,
    IMAGES,
    SEQUENCE,
    SEQUENCES,
    assert_computes,
    findings,
    image_model,
    refusal,
    repaired,
    sequence_model,
    softmax,
)
from tests.support import noise, parse, run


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
    assert_computes(repaired(model, SEQUENCE, assume="likeliest"), lambda x: x[:, cut], *SEQUENCES)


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

    assert_computes(repaired(model, SEQUENCE, assume="likeliest"), expected, *SEQUENCES, (2, 8, 4))


def test_a_fixed_pad_stays():
    model = sequence_model("y = Pad(x, pads)", pads=[0, 2, 0, 0, 0, 0])
    assert_computes(
        repaired(model, SEQUENCE, assume="likeliest"),
        lambda x: np.pad(x, [(0, 0), (2, 0), (0, 0)]),
        *SEQUENCES,
    )


def test_same_padding_from_tensorflow():
    text = """g (float[1,2,{0},{0}] x) => (float[?] y) {{
        y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], {1}> (x) }}"""
    model = parse(text.format(8, "pads = [0, 0, 1, 1]"))
    reference = parse(text.format("?", 'auto_pad = "SAME_UPPER"'))
    model.producer_name = "tf2onnx"
    assert_computes(repaired(model, IMAGE), lambda x: run(reference, x=x)[0], (1, 2, 7, 10))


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
    model = repaired(model, SEQUENCE, assume="likeliest").model
    assert [run(model, x=noise(*shape))[0].shape[2] for shape in SEQUENCES] == [6, 5, 9]
