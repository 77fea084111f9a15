"""Right repairs of sequences, which the checks for batches and caches must let pass."""

import numpy as np
import pytest

import onnx_mend
from tests.support import noise, parse, run


@pytest.mark.parametrize("shape", [[1, 1, "n"], [1, "n", 1]])
def test_a_length_that_is_called_n_is_not_run_as_one_row(shape):
    axis, sample = shape.index("n"), ",".join(map(str, shape)).replace("n", "40")
    text = f"""g (float[{sample}] x) => (float[?,?,?] y) {{
        wide = Pad <mode = "reflect"> (x, pads)  y = Relu(wide) }}"""
    pads = np.tile(np.arange(3) == axis, 2).astype(np.int64)
    result = onnx_mend.repair(parse(text, pads=pads), input_shapes={"x": shape})
    assert run(result.model, x=noise(*(9 if it == "n" else it for it in shape)))[0].size == 11


PAIR = "float[1,22,8] x, float[1,13,8] z"
LENGTHS = {"x": [1, "rows", 8], "z": [1, "m", 8]}


def test_one_length_may_have_to_reach_another():
    text = f"g ({PAIR}) => (float[?,?,?] y) {{ head = Slice(x, zero, end, one)  y = Add(head, z) }}"
    result = onnx_mend.repair(parse(text, zero=[0], end=[13], one=[1]), input_shapes=LENGTHS)
    assert list(map(str, result.limits)) == ["m <= rows"]


def test_two_joined_sequences_are_no_cache():
    text = f"""g ({PAIR}) => (float[?,?,?] y) {{
        both = Concat <axis = 1> (x, z)  y = Add(both, segments) }}"""
    segments = np.float32(np.repeat([1, 2], [22, 13]))[:, None]
    result = onnx_mend.repair(parse(text, segments=segments), input_shapes=LENGTHS)
    zeros = np.zeros((1, 3, 8), np.float32)
    assert run(result.model, x=zeros, z=zeros[:, :2])[0][0, :, 0].tolist() == [1, 1, 1, 2, 2]
