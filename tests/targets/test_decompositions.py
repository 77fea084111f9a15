"""The decompositions of standard and quantised operators, against onnxruntime."""

import numpy as np
import onnx_ir as ir
import pytest

from onnx_mend.ir_utils.diagnostics import Severity
from tests.support import noise, parse, run
from tests.targets.helpers import apply, assert_right_in_iree, findings, legalized, needs_iree
from tests.targets.operator_cases import CASES, model_of

REFUSED = ("bytes_resize", "reduce_computed_axes")


@pytest.mark.parametrize("name", CASES)
def test_keeps_onnxruntimes_results(name):
    result = apply(model_of(name), "cleanup,iree")
    assert bool(findings(result, Severity.ERROR)) == (name in REFUSED)
    for feeds in CASES[name][0][1]:
        (actual,), (expected,) = run(result.model, **feeds), run(model_of(name), **feeds)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)


@needs_iree
@pytest.mark.parametrize(
    "name", ["conv_leaves_a_pad", "max_leaves_a_column", "max_uneven_pads", "conv_depthwise_in_3d"]
)
def test_a_window_is_right_in_iree(name):
    assert_right_in_iree(legalized(model_of(name)), model_of(name), *CASES[name][0][1])


@needs_iree
def test_a_map_that_is_also_subsampled_is_whole_in_iree():
    model = parse(
        """g (float[n, 3, h, w] x) => (float[n, 3, h, w] y, float[n, 3, ?, ?] z) {
            y = Exp(x) z = MaxPool<kernel_shape=[1,1], strides=[2,2]>(y) }"""
    )
    assert_right_in_iree(legalized(model), model, {"x": noise(2, 3, 5, 8)})


@needs_iree
@pytest.mark.parametrize(
    "split",
    [
        "sizes = Constant<value_ints=[1, 0]>() parts = SplitToSequence<axis=0>(x, sizes)",
        "rest = Sub(n, half) sizes = Concat<axis=0>(half, rest)"
        " parts = SplitToSequence<axis=1>(x, sizes)",
        "size = Squeeze(half) parts = SplitToSequence<axis=1>(x, size)",
    ],
)
def test_a_part_of_a_split_has_its_own_length_in_iree(split):
    text = f"""g (float[1, n, 4] x) => (float[?, 4] y) {{
        n = Shape<start=1, end=2>(x) half = Div(n, two) {split}
        part = SequenceAt(parts, first) y = Reshape(part, rows) }}"""
    model = parse(text, two=[2], first=np.int64(0), rows=[-1, 4])
    assert_right_in_iree(legalized(model), model, {"x": noise(1, 7, 4)}, {"x": noise(1, 4, 4)})


@needs_iree
def test_a_grouped_convolution_of_one_image_compiles_in_iree():
    text = """g (float[1, 8, h, w] x) => (float[1, 6, h, w] y) {
        y = Conv<group=2, pads=[1,1,1,1]>(x, kernel, bias) }"""
    model = parse(text, kernel=noise(6, 4, 3, 3), bias=noise(6))
    assert_right_in_iree(legalized(model), model, {"x": noise(1, 8, 5, 7)})


@needs_iree
def test_a_scale_that_rounds_two_ways_gives_onnxruntimes_size_in_iree():
    text = "g (float[n, 2, 10, 10] x) => (float[?, ?, ?, ?] y) { y = Resize(x, , scales) }"
    model = parse(text, scales=np.float32([1, 1, 0.7, 0.7]))
    assert_right_in_iree(legalized(model), model, {"x": noise(2, 2, 10, 10)})


@needs_iree
@pytest.mark.parametrize("name", ["bytes_clip", "bytes_div", "bytes_max_pool"])
def test_bytes_above_127_are_right_in_iree(name):
    assert_right_in_iree(legalized(model_of(name)), model_of(name), *CASES[name][0][1])


@needs_iree
@pytest.mark.parametrize("name", ["halves_GlobalAveragePool", "halves_ReduceMean"])
def test_a_long_sum_of_halves_is_right_in_iree(name):
    assert_right_in_iree(legalized(model_of(name)), model_of(name), *CASES[name][0][1])


@pytest.mark.parametrize("name", ["cast_to_bytes", "matmul_integer", "bytes_max_pool"])
def test_floats_become_bytes_through_int32(name):
    """IREE's direct Cast is right on some CPUs, so a run on this one proves nothing."""
    casts = [node for node in legalized(model_of(name)).graph if node.op_type == "Cast"]
    sources = {it.inputs[0].dtype for it in casts if it.outputs[0].dtype == ir.DataType.UINT8}
    assert sources == {ir.DataType.INT32}
