"""Forms that pass the checker and that a runtime rejects."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_mend
from tests.malformed.support import refusal
from tests.runnable.support import EVERYWHERE, model_of, outputs_after_repair
from tests.support import assert_close, noise, run

CODE = "rejected-form"


def graph(given, result, body, opset=17, **constants):
    return model_of(f"g ({given} x) => ({result} y) {{ {body} }}", opset, **constants)


def same_convolution(x, w, strides, dilations, is_lower):
    """As TensorFlow defines it, by explicit padding in ONNX's reference."""
    sizes = np.array(x.shape[2:])
    reach = (np.array(w.shape[2:]) - 1) * dilations + 1
    total = np.maximum((-(-sizes // strides) - 1) * strides + reach - sizes, 0)
    before = (total + is_lower) // 2
    x = np.pad(x, [(0, 0), (0, 0), *zip(before, total - before)]).astype(np.float32)
    body = f"y = Conv<strides={strides}, dilations={dilations}>(x, w)"
    model = graph("float[n,c,h,w]", "float[n,m,a,b]", body, w=w.astype(np.float32))
    return ReferenceEvaluator(model).run(None, {"x": x})[0]


@EVERYWHERE
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(("strides", "opset"), [([1, 1], 17), ([2, 5], 17), ([2, 1], 9)])
def test_a_dilated_convolution_is_padded_at_every_size(strides, opset, mode, place):
    w = noise(3, 2, 3, 2)
    body = f'y = Conv<auto_pad="{mode}", strides={strides}, dilations=[2, 3]>(x, kernel)'
    for x in (noise(1, 2, 7, 10), noise(2, 2, 8, 6)):
        model = graph("float[n,2,h,w]", "float[n,3,a,b]", body, opset, kernel=w)
        (y,) = outputs_after_repair(model, {"x": x}, CODE, place)
        assert_close(y, same_convolution(x, w, strides, [2, 3], mode == "SAME_LOWER"))


def test_the_padding_follows_a_dim_that_is_made_dynamic():
    w, x = noise(3, 2, 3, 3), noise(1, 2, 7, 9)
    body = 'y = Conv<auto_pad="SAME_UPPER", strides=[2, 2], dilations=[2, 2]>(x, w)'
    model = graph("float[1,2,8,8]", "float[1,3,4,4]", body, w=w)
    options = {"input_shapes": {"x": [1, 2, "height", "width"]}, "verify": True}
    (y,) = outputs_after_repair(model, {"x": x}, CODE, **options)
    assert_close(y, same_convolution(x, w, [2, 2], [2, 2], False))


def test_a_quantised_convolution_is_padded_with_its_zero_point():
    x, w = np.arange(42, dtype=np.uint8).reshape(1, 1, 6, 7), np.ones((1, 1, 3, 3), np.uint8)
    body = 'y = ConvInteger<auto_pad="SAME_UPPER", strides=[2, 2], dilations=[2, 2]>(x, k, zero)'
    model = graph("uint8[1,1,h,w]", "int32[1,1,a,b]", body, k=w, zero=np.uint8(9))
    (y,) = outputs_after_repair(model, {"x": x}, CODE)
    assert y.tolist() == same_convolution(x - 9.0, w, [2, 2], [2, 2], False).tolist()


@EVERYWHERE
@pytest.mark.parametrize(
    ("given", "stored", "meant"),
    [
        ("n,3,5,4", (3,), (3, 1, 1)),
        ("n,3,h,w", (1, 3), (3, 1, 1)),
        ("n,5,4,3", (3, 1, 1), (3,)),
        ("n,3", (3, 1, 1), (3,)),
    ],
)
def test_slopes_move_to_the_channels(given, stored, meant, place):
    x = noise(*(int(it) if it.isdigit() else 2 for it in given.split(",")))
    model = graph(f"float[{given}]", f"float[{given}]", "y = PRelu(x, s)", s=noise(*stored))
    (y,) = outputs_after_repair(model, {"x": x}, CODE, place)
    assert_close(y, np.where(x < 0, x * noise(*meant), x))


@pytest.mark.parametrize(("given", "stored"), [("n,3,3,3", (3,)), ("n,c,5,3", (3, 1, 1))])
def test_slopes_that_can_stay_where_they_are_do(given, stored):
    model = graph(f"float[{given}]", f"float[{given}]", "y = PRelu(x, s)", s=noise(*stored))
    assert CODE not in {it.code for it in onnx_mend.run_passes(model, "runnable").diagnostics}


def test_an_axis_of_unknown_size_keeps_its_slopes():
    body = "kept = Compress<axis=2>(x, flags)  y = PRelu(kept, s)"
    text = f"g (float[n,3,5] x, bool[5] flags) => (float[n,3,k] y) {{ {body} }}"
    assert not onnx_mend.run_passes(model_of(text, s=noise(3)), "runnable").diagnostics


def dequantised(shape, steps, opset=13, axis=""):
    declared = ",".join(map(str, shape))
    body = f"y = DequantizeLinear{axis}(x, steps, zeros)"
    zeros = np.ones(steps.shape, np.int8)
    return graph(f"int8[{declared}]", f"float[{declared}]", body, opset, steps=steps, zeros=zeros)


@EVERYWHERE
@pytest.mark.parametrize(
    ("shape", "stored", "meant", "opset", "axis"),
    [
        ((4, 3), (4,), (4, 1), 13, ""),
        ((3, 4), (4,), (4,), 13, "<axis=0>"),
        ((4,), (4,), (4,), 13, ""),
        ((3, 4), (4,), (4,), 11, ""),
        ((4, 3, 4), (4, 1, 1), (4, 1, 1), 21, ""),
    ],
)
def test_scales_get_the_axis_that_fits(shape, stored, meant, opset, axis, place):
    x, model = (noise(*shape) * 20).astype(np.int8), dequantised(shape, noise(*stored), opset, axis)
    assert_close(outputs_after_repair(model, {"x": x}, CODE, place)[0], (x - 1) * noise(*meant))


def test_scales_that_fit_two_axes_are_refused_with_both():
    model, x = dequantised((4, 3, 4), noise(4)), np.full((4, 3, 4), 2, np.int8)
    assert "along axis 0, or along axis 2" in refusal(model).message
    for rule, meant in (("first-fitting-axis", (4, 1, 1)), ("last-fitting-axis", (4,))):
        (y,) = outputs_after_repair(model, {"x": x}, CODE, assume=rule)
        assert_close(y, (x - 1) * noise(*meant))


def test_the_scales_of_a_convolution_are_never_for_its_kernel_positions():
    body = "q = QuantizeLinear(w, steps)  k = DequantizeLinear(q, steps)  y = Conv(x, k)"
    steps, x = np.float32([1, 2, 4]), noise(1, 2, 3, 3)
    model = graph(
        "float[1,2,3,3]",
        "float[1,3,1,1]",
        body,
        steps=steps,
        w=np.full((3, 2, 3, 3), 3, np.float32),
    )
    assert_close(
        outputs_after_repair(model, {"x": x}, CODE)[0].ravel(), x.sum() * np.float32([3, 4, 4])
    )


@pytest.mark.parametrize(("opset", "shape"), [(7, (3, 1, 1)), (8, (3, 2, 4)), (13, (3, 1, 1))])
def test_statistics_that_are_not_spatial(opset, shape):
    x, mean, ones = noise(2, 3, 2, 4), noise(*shape), np.ones(np.prod(shape), np.float32)
    body = "y = BatchNormalization<spatial=0, epsilon=3.0>(x, ones, ones, mean, ones)"
    model = graph("float[n,3,2,4]", "float[n,3,2,4]", body, opset, ones=ones, mean=mean.ravel())
    assert_close(run(onnx_mend.repair(model).to_proto(), x=x)[0], (x - mean) / 2 + 1)


@EVERYWHERE
@pytest.mark.parametrize(
    ("given", "width", "result", "rows"),
    [
        ("n,2,3,4", 24, "n,5", (2, 24)),
        ("n,2,h,w", 24, "n,5", (2, 24)),
        ("n,t,4", 4, "n,t,5", (2, 3, 4)),
        ("n,t,4", 4, "rows,5", (6, 4)),
        ("n,1,4", 4, "n,5", (2, 4)),
        ("n,1,4", 4, "n,1,5", (2, 1, 4)),
    ],
)
def test_a_gemm_takes_the_reading_that_fits(given, width, result, rows, place):
    sizes = {"n": 2, "t": 3, "h": 3, "w": 4}
    x = noise(*(sizes.get(it) or int(it) for it in given.split(",")))
    w, v, b = noise(6, width, seed=1), noise(6, 5), noise(6)
    body = "a = Gemm<transB=1, alpha=2.0, beta=3.0>(x, first, b)  r = Relu(a)  y = Gemm(r, v)"
    model = graph(f"float[{given}]", f"float[{result}]", body, first=w, v=v, b=b)
    (y,) = outputs_after_repair(model, {"x": x}, CODE, place)
    assert_close(y, np.maximum(2 * x.reshape(rows) @ w.T + 3 * b, 0) @ v, atol=1e-4)


@pytest.mark.parametrize("stored", [(1, 1, 5, 24), (5, 2, 3, 4)])
def test_the_weights_of_a_gemm_become_a_matrix(stored):
    x, w, b = noise(2, 2, 3, 4), noise(*stored, seed=1), noise(1, 1, 1, 5)
    model = graph("float[n,2,3,4]", "float[n,5]", "y = Gemm<transB=1>(x, w, b)", w=w, b=b)
    (y,) = outputs_after_repair(model, {"x": x}, CODE, verify=True)
    assert_close(y, x.reshape(2, 24) @ w.reshape(5, 24).T + b.ravel())


def test_a_gemm_with_two_readings_is_refused_with_both():
    body = "a = Gemm(x, w)  s = Softmax<axis=0>(a)  y = ReduceMax<keepdims=0>(s)"
    model = graph("float[n,t,4]", "float", body, w=noise(4, 5))
    assert all(it in refusal(model).hint for it in ("keep-axes", "merge-rows"))
    (y,) = outputs_after_repair(model, {"x": noise(1, 3, 4)}, CODE, assume="keep-axes")
    assert y == 1


@pytest.mark.parametrize(("declared", "is_blamed"), [("<float[1,8] a>", True), ("", False)])
def test_an_edited_input_is_blamed_only_where_an_annotation_shows_it(declared, is_blamed):
    text = f"g (float[1,6] x) => (float[1,5] y) {declared} {{ a = Relu(x)  y = MatMul(a, w) }}"
    found = refusal(model_of(text, w=noise(8, 5)))
    assert (found.code, "edited" in (found.hint or "")) == ("size-conflict", is_blamed)
