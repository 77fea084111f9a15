"""The many forms of the operators that are rewritten, each against onnxruntime."""

import itertools

import numpy as np
import pytest

from onnx_mend.ir_utils.diagnostics import Severity
from tests.support import assert_same_results, noise, op_types, parse, run
from tests.targets.helpers import apply, findings, rewritten

IMAGES = [{"x": noise(*shape)} for shape in ((1, 2, 7, 8), (2, 2, 10, 5), (0, 2, 7, 8))]


def image_model(body, opset=19, **constants):
    return parse(
        f"g (float[n, 2, h, w] x) => (float[?, ?, ?, ?] y) {{ {body} }}", opset, **constants
    )


def legalized_without(op_type, model, *all_feeds):
    result = rewritten(model, "iree", *all_feeds)
    assert op_type not in op_types(result)
    assert not findings(apply(result, "check-iree{legalize=false}"), Severity.WARNING)


RESIZE_MODES = [
    *(
        f'nearest_mode="{rounding}", coordinate_transformation_mode="align_corners"'
        for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    ),
    'coordinate_transformation_mode="pytorch_half_pixel"',
    'mode="linear", coordinate_transformation_mode="half_pixel_symmetric"',
    'mode="linear", antialias=1',
    'mode="cubic", antialias=1, cubic_coeff_a=-0.5',
    'mode="cubic", antialias=1, exclude_outside=1',
    'mode="cubic", cubic_coeff_a=-0.5, coordinate_transformation_mode="asymmetric"',
    'mode="cubic", exclude_outside=1',
]


@pytest.mark.parametrize("attributes", RESIZE_MODES)
def test_resize_by_sizes(attributes):
    model = image_model(f"y = Resize<{attributes}, axes=[2, 3]>(x, , , s)", s=[3, 11])
    legalized_without("Resize", model, *IMAGES)


@pytest.mark.parametrize("attributes", RESIZE_MODES)
def test_resize_by_scales(attributes):
    model = image_model(f"y = Resize<{attributes}>(x, , s)", s=np.float32([1, 1, 0.6, 1.7]))
    legalized_without("Resize", model, *IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_with_channels_last(mode):
    text = (
        f'g (float[n, h, w, 3] x) => (float[n, ?, ?, 3] y) {{ y = Resize<mode="{mode}">(x, , s) }}'
    )
    model = parse(text, s=np.float32([1, 2, 2, 1]))
    legalized_without("Resize", model, {"x": noise(2, 4, 5, 3)})


def test_resize_to_sizes_that_are_an_input():
    model = parse("""g (float[n, 2, t] x, int64[3] s) => (float[?, ?, ?] y) {
        y = Resize<mode="linear">(x, , , s) }""")
    legalized_without("Resize", model, {"x": noise(3, 2, 4), "s": np.array([3, 2, 9])})


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space(mode):
    model = parse(f"""g (float[n, 12, h, w] x) => (float[n, 3, ?, ?] y) {{
        y = DepthToSpace<blocksize=2, mode="{mode}">(x) }}""")
    legalized_without("DepthToSpace", model, {"x": noise(2, 12, 3, 5)}, {"x": noise(0, 12, 3, 5)})


def test_a_resize_of_a_resize():
    body = 'r = Resize<mode="linear">(x, , s) y = Resize<mode="linear">(r, , s)'
    model = rewritten(image_model(body, s=np.float32([1, 1, 2, 2])), "iree", *IMAGES)
    assert op_types(model).count("Resize") == 1


def test_a_resize_by_fractional_scales_keeps_them():
    model = image_model('y = Resize<mode="linear">(x, , s)', s=np.float32([1, 1, 1.5, 2]))
    assert not apply(model, "iree").diagnostics


@pytest.mark.parametrize("mode", ["reflect", "wrap", "constant", "edge"])
def test_pads(mode):
    model = image_model(f'y = Pad<mode="{mode}">(x, p, , a)', p=[3, -1, 2, 1], a=[2, -1])
    result = rewritten(model, "iree-pad-by-gather", *IMAGES[:2])
    assert run(result, **IMAGES[2])[0].shape == (0, 2, 12, 8)


@pytest.mark.parametrize(
    ("op_type", "side", "window"),
    [
        *itertools.product(
            ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,"],
            ["SAME_UPPER", "SAME_LOWER"],
            ["kernel_shape=[3, 2], strides=[2, 2]", "kernel_shape=[2, 4]"],
        )
    ],
)
def test_pool_padding(op_type, side, window):
    model = image_model(f'y = {op_type} auto_pad="{side}", {window}>(x)')
    rewritten(model, "iree-explicit-pool-padding", *IMAGES)


@pytest.mark.parametrize(
    "attributes",
    [
        "group=2",
        "group=2, pads=[1, 0, 1, 0]",
        "pads=[0, 1, 2, 0], output_padding=[1, 0]",
        'auto_pad="SAME_UPPER"',
        'auto_pad="SAME_LOWER", dilations=[2, 1]',
    ],
)
def test_conv_transpose(attributes):
    model = image_model(
        f"y = ConvTranspose<strides=[2, 2], {attributes}>(x, k)", k=noise(2, 3, 3, 3)
    )
    rewritten(model, "iree-plain-conv-transpose", *IMAGES[:2])


@pytest.mark.parametrize(
    ("start", "end", "step"), [(20, 0, -1), (2**63 - 1, -(2**63), -2), (5, -4, -3)]
)
def test_backward_slices(start, end, step):
    edges = {"s": [9, start], "e": [20, end], "a": [2, -1], "d": [2, step]}
    rewritten(image_model("y = Slice(x, s, e, a, d)", **edges), "iree-clamp-slice-starts", *IMAGES)


def test_a_backward_slice_from_the_end_stays():
    model = image_model("y = Slice(x, s, e, s, s)", s=[-1], e=[-(2**63)])
    assert not apply(model, "iree-clamp-slice-starts").diagnostics


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(padding, corners):
    body = f'y = GridSample<padding_mode="{padding}", align_corners={corners}>(x, grid)'
    model = image_model(body, grid=noise(2, 6, 6, 2))
    rewritten(model, "iree-frame-grid-sample", IMAGES[1], {"x": noise(2, 2, 1, 3)})


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("call", "gates"),
    [
        ("y, h = RNN<{}>(x, w, r, b, l, h0)", 1),
        ("y, h = GRU<{}>(x, w, r)", 3),
        ("y, h = GRU<{}, linear_before_reset=1, clip=0.7>(x, w, r, b, l, h0)", 3),
        ("y, , h = LSTM<{}>(x, w, r, b, l, h0, h0, p)", 4),
    ],
)
def test_recurrent(call, gates, direction):
    ways = 2 if direction == "bidirectional" else 1
    model = parse(
        f"g (float[t, n, 4] x, int32[n] l, float[{ways}, n, 3] h0)"
        " => (float[?, ?, ?, 3] y, float[?, ?, 3] h) {"
        + call.format(f'hidden_size=3, direction="{direction}"')
        + "}",
        w=noise(ways, 3 * gates, 4),
        r=noise(ways, 3 * gates, 3, seed=1),
        b=noise(ways, 6 * gates, seed=2),
        p=noise(ways, 9, seed=3),
    )
    feeds = {"x": noise(5, 3, 4), "l": np.int32([5, 2, 0]), "h0": noise(ways, 3, 3)}
    legalized_without(model.graph[0].op_type, model, feeds)


@pytest.mark.parametrize("causal", [0, 1])
def test_standard_attention(causal):
    model = image_model(f"y = Attention<is_causal={causal}>(x, x, x)", opset=23)
    legalized_without("Attention", model, *IMAGES[:2])


def loop_model(condition):
    return parse(f"""g (float[n] x, int64 trips) => (float[n] last, float[?, n] rows) {{
        last, rows = Loop(trips, , x) <body = b (int64 i, bool go, float[n] h)
            => (bool again, float[n] next, float[n] row) {{
            {condition} next = Add(h, h) row = Neg(h) }}>
    }}""")


def test_a_loop_of_no_trips_gives_no_rows():
    model = rewritten(loop_model("again = Identity(go)"), "iree-carry-loop-outputs")
    for trips in (0, -1):
        assert run(model, x=noise(3), trips=np.array(trips))[1].shape == (0, 3)


@pytest.mark.parametrize("trips", [0, 1, 3])
def test_a_loop_that_captures_its_first_values(trips):
    model = loop_model("again = Identity(go)")
    result = rewritten(model, "iree-carry-loop-outputs,iree-capture-loop-starts")
    feeds = {"x": noise(3), "trips": np.array(trips)}
    np.testing.assert_array_equal(run(result, **feeds)[0], feeds["x"] * 2**trips)


def test_a_loop_that_may_stop_early_keeps_only_the_rows_of_its_trips():
    model = loop_model("two = Constant<value=int64 {2}>() again = Less(i, two)")
    result = apply(model, "iree")
    assert not findings(result, Severity.ERROR)
    assert_same_results(result.model, model, x=noise(3), trips=np.array(9))
