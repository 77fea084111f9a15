"""Nodes for whose types onnxruntime has no kernel."""

import math

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_mend
from onnx_mend.ir_utils.runtime import has_kernel
from onnx_mend.passes.runnable.kernels import FIRST_PLAIN_OPSET, PLAINLY_SERVED
from tests.runnable.support import EVERYWHERE, model_of, outputs_after_repair
from tests.support import assert_close, noise, op_types, run

CODE = "no-kernel"
X = noise(2, 2, 4).astype(np.float64)
HUGE = 2**62 + 1


def in_double(body, opset=17, result="double[n,2,4]", **constants):
    return model_of(f"g (double[n,2,4] x) => ({result} y) {{ {body} }}", opset, **constants)


@EVERYWHERE
@pytest.mark.parametrize(
    ("dtype", "body", "x"),
    [
        ("bool", "other = Not(x)  y = Where(flags, x, other)", np.array([True, False, False])),
        ("int16", "y = Max(x, x)", np.int16([-300, 0, 7])),
        ("uint64", "zero = Sub(x, x)  y = Where(flags, x, zero)", np.uint64([HUGE, 1, 2])),
        ("int64", "y = Relu(x)", np.int64([HUGE, -HUGE, 2])),
        ("int64", "y = PRelu(x, x)", np.int64([HUGE, -3, 2])),
        ("double", "y = Atan(x)", np.float64([0.5, -3, 2])),
    ],
)
def test_the_result_equals_onnxs_reference(dtype, body, x, place):
    model = model_of(
        f"g ({dtype}[3] x) => ({dtype}[3] y) {{ {body} }}", 14, flags=[True, True, False]
    )
    (wanted,) = ReferenceEvaluator(model).run(None, {"x": x})
    (y,) = outputs_after_repair(model, {"x": x}, CODE, place)
    assert y.dtype == wanted.dtype
    assert y.tolist() == (pytest.approx(wanted, 1e-6) if dtype == "double" else wanted.tolist())


def test_only_the_stretch_without_kernels_loses_precision():
    body = "a = Conv(x, w)  b = Erf(a)  y = Add(b, tiny)"
    model = in_double(body, 13, w=np.eye(2)[..., None], tiny=1e-12)
    result = onnx_mend.repair(model)
    assert op_types(result.model) == ["Cast", "Conv", "Erf", "Cast", "Add"]
    assert {(it.rule_id, "loss of precision" in it.message) for it in result.repairs} == {
        ("nearest-kernel", True)
    }
    assert_close(run(result.to_proto(), x=X)[0], np.vectorize(math.erf)(X), 1e-6, 1e-6)
    assert run(result.to_proto(), x=X * 0)[0][0, 0, 0] == 1e-12
    with pytest.raises(onnx_mend.RepairError, match="nearest-kernel"):
        onnx_mend.repair(model, strict=True, verify=False)


def test_a_later_opset_with_the_kernel_is_better_than_rounding():
    model = in_double("y = Clip<min=-0.5, max=0.5>(x)", 9)
    (y,) = outputs_after_repair(model, {"x": X + 1e-12}, CODE)
    assert y.tolist() == (X + 1e-12).clip(-0.5, 0.5).tolist()


def test_a_kernel_that_loads_and_then_fails_counts_as_missing():
    w, r = noise(1, 12, 4).astype(np.float64), noise(1, 12, 3).astype(np.float64)
    model = in_double("y = LSTM<hidden_size=3>(x, w, r)", 14, "double[n,1,2,3]", w=w, r=r)
    (wanted,) = ReferenceEvaluator(model).run(None, {"x": X})
    assert_close(outputs_after_repair(model, {"x": X}, CODE, verify=True)[0], wanted)


def test_an_integer_that_does_not_fit_the_kernel_is_an_error():
    text = 'g (int64[1,2] x) => (int64[1,4] y) { y = Resize(x, "", scales) }'
    repaired = onnx_mend.repair(model_of(text, scales=np.float32([1, 2]))).to_proto()
    assert run(repaired, x=np.int64([[2**24 + 1, -5]]))[0].tolist() == [[2**24 + 1] * 2 + [-5] * 2]
    with pytest.raises(Exception, match="out of data bounds"):
        run(repaired, x=np.int64([[2**31, 0]]))


def test_a_resize_to_computed_sizes():
    body = 'sizes = Shape(x)  twice = Mul(sizes, factors)  y = Resize(x, "", "", twice)'
    model = in_double(body, result="double[n,2,8]", factors=[1, 1, 2])
    assert_close(outputs_after_repair(model, {"x": X}, CODE)[0], X.repeat(2, 2))


def test_a_narrow_integer_wraps_around_between_two_moved_nodes():
    text = """g (int8[1] x) => (int8[1] y) {
        a = Einsum<equation="i,i->i">(x, x)  y = Einsum<equation="i->i">(a) }"""
    assert outputs_after_repair(model_of(text), {"x": np.int8([12])}, CODE)[0] == 144 - 256


@EVERYWHERE
def test_a_stretch_of_bfloat16_is_computed_in_float32(place):
    text = """g (float[n,4] x) => (float[4,n] y, float[n,4] rounded) {
        short = Cast<to=16>(x)  weights = Cast<to=16>(w)  product = MatMul(short, weights)
        turned = Transpose(product)  active = Relu(turned)  y = Cast<to=1>(active)
        apart = Cast<to=16>(x)  rounded = Cast<to=1>(apart) }"""
    x, w = noise(3, 4), noise(4, 4, seed=1)
    options = {"skip_passes": ["cleanup"], "verify": True}
    y, rounded = outputs_after_repair(model_of(text, w=w), {"x": x}, CODE, place, **options)
    assert_close(y, np.maximum(x @ w, 0).T)
    assert 1e-4 < abs(rounded - x).max() < 1e-2


def test_inputs_and_outputs_keep_bfloat16():
    result = onnx_mend.repair(model_of("g (bfloat16[n] x) => (bfloat16[n] y) { y = Exp(x) }"))
    graph = result.to_proto().graph
    types = {it.type.tensor_type.elem_type for it in (*graph.input, *graph.output)}
    assert (types, result.verified) == ({onnx.TensorProto.BFLOAT16}, True)


def test_one_call_of_a_function_may_lack_a_kernel():
    text = """g (double[3] x, float[3] z) => (double[3] y, float[3] w) {
        y = own.F(x)  w = own.F(z) }
        <domain: "own", opset_import: ["" : 17]> F (a) => (b) { b = Tan(a) }"""
    feeds = {"x": np.float64([0, 0.5, 1]), "z": np.float32([1, 2, 3])}
    for found, given in zip(
        outputs_after_repair(model_of(text, 17, "own"), feeds, CODE), feeds.values()
    ):
        assert_close(found, np.tan(given))


@pytest.mark.parametrize("body", ["y = Tanh(x)", "y = HardSwish(h)", "y = Softsign(h)"])
def test_what_onnxruntime_runs_is_no_fault(body):
    dtype = "double" if "(x)" in body else "float16"
    text = f"g (double[n] x, float16[n] h) => ({dtype}[n] y) {{ {body} }}"
    assert not onnx_mend.repair(model_of(text)).repairs


def test_a_model_for_another_runtime_opts_out():
    result = onnx_mend.repair(in_double("y = Erf(x)"), verify=False, skip_passes=["mend-kernels"])
    assert op_types(result.model) == ["Erf"]


@pytest.mark.parametrize("opset", [FIRST_PLAIN_OPSET, 13, 21])
def test_what_is_taken_for_granted_has_a_kernel(opset):
    for dtype, served in PLAINLY_SERVED.items():
        for op_type in (it for it in served if onnx.defs.has(it, opset)):
            name = f"tensor({dtype.name.lower()})"
            for it in onnx.defs.get_schema(op_type, opset).type_constraints:
                if name in it.allowed_type_strs:
                    assert has_kernel("", op_type, opset, ((it.type_param_str, name),)), op_type
