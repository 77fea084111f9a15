"""fold-constants, lift-constants, inline-ifs and fold-into-conv."""

import numpy as np
import onnx_ir as ir
import pytest

from onnx_mend.ir_utils.files import weight_bytes
from onnx_mend.passes.cleanup import PASSES, PIPELINE, tensors
from tests.cleanup.support import NONEMPTY, check, clean, operators, serialized
from tests.support import assert_same_results, noise, parse, run

ONE = np.ones(1, np.float32)


def test_a_constant_subgraph_folds():
    text = """g (float[N,3] x) => (float[N,2] y) {
        t = Transpose(w)  e = Exp(t)  y = MatMul(x, e) }"""
    cleaned = check("fold-constants", text, "MatMul", w=noise(2, 3))
    assert len(cleaned.graph.initializers) == 1


@pytest.mark.parametrize(("axis", "expected"), [(1, "Mul"), (0, "Shape Gather Cast Mul")])
def test_only_the_static_entries_of_a_shape_fold(axis, expected):
    text = """g (float[N,4] x) => (float[N,4] y) {
        s = Shape(x)  d = Gather(s, axis)  f = Cast<to=1>(d)  y = Mul(x, f) }"""
    check("fold-constants", text, expected, axis=axis)


def test_a_stale_annotation_folds_nothing():
    text = """g (float[N,4] x) => (int64[2] y) <float[1,4] r> { r = Relu(x)  y = Shape(r) }"""
    assert run(clean(parse(text)), x=noise(3, 4))[0].tolist() == [3, 4]


def test_an_initializer_that_is_an_input_can_still_be_overridden():
    text = "g (float[1] x, float[1] w) => (float[1] y) { n = Neg(w)  y = Mul(x, n) }"
    cleaned = clean(parse(text, w=ONE, twin=ONE))
    assert run(cleaned, x=ONE)[0] == -1
    assert run(cleaned, x=ONE, w=5 * ONE)[0] == -5


@pytest.mark.parametrize(
    "call",
    ["RandomUniformLike(p)", "Bernoulli(p)", "DequantizeLinear(q, half)", "Dropout(p, half, on)"],
)
def test_random_and_dequantizing_operators_neither_fold_nor_merge(call):
    text = f"g () => (float[2] y) {{ a = {call}  b = {call}  y = Sub(a, b) }}"
    half = np.float32(0.5)
    model = parse(text, p=np.full(2, half), q=np.int8([1, 2]), half=half, on=True)
    assert operators(clean(model)) == operators(model)


def test_a_division_by_zero_is_left_to_fail():
    model = parse("g () => (int64 y) { y = Div(a, b) }", a=7, b=0)
    assert operators(clean(model)) == "Div"


def test_float16_arithmetic_that_a_runtime_does_in_float32_is_not_folded():
    text = "g () => (float16[1] y) { square = Mul(w, w)  y = Sqrt(square) }"
    check(PIPELINE, text, "Mul Sqrt", w=np.float16([300]))


def test_a_folded_output_keeps_its_name():
    cleaned = check(PIPELINE, "g () => (float[1] y) { y = Neg(w) }", "Identity", w=ONE)
    assert cleaned.graph.outputs[0].name == "y"


@pytest.mark.parametrize(
    "call", ["Expand(one, size)", "Tile(one, size)", "ConstantOfShape(size)", "Range(a, b, c)"]
)
def test_a_huge_constant_is_not_computed(call):
    text = f"g (int64[N] i) => (float[N] y) {{ huge = {call}  y = Gather(huge, i) }}"
    a, b, c = np.float32([0, 1e12, 1])
    cleaned = clean(parse(text, one=ONE, size=[10**12], a=a, b=b, c=c))
    assert operators(cleaned) == f"{call.split('(')[0]} Gather"


def test_the_growth_limit_holds_for_the_model_and_across_runs():
    blocks = " ".join(
        f"e{i} = Expand(w{i}, size)  n{i} = Neg(e{i})  x{i + 1} = Add(x{i}, n{i})" for i in range(5)
    )
    weights = {f"w{i}": ONE * (i + 1) for i in range(5)}
    model = parse(f"g (float[1000] x0) => (float[1000] x5) {{ {blocks} }}", size=[1000], **weights)
    limited = "fold-constants{max-growth=9000}"
    cleaned = clean(model, limited)
    assert operators(cleaned).count("Expand") == 3
    assert weight_bytes(cleaned) <= weight_bytes(model) + 9000
    assert serialized(clean(cleaned, limited)) == serialized(cleaned)
    assert_same_results(cleaned, model, x0=noise(1000))


def test_a_shared_weight_counts_as_growth_and_an_unshared_one_does_not():
    text = "g (float[N,32] x) => (float[N,32] y) {{ t = Transpose(w) h = MatMul(x, t) y = {} }}"
    passes, w = "fold-constants{max-growth=0}", noise(32, 32)
    check(passes, text.format("MatMul(h, w)"), "Transpose MatMul MatMul", w=w)
    check(passes, text.format("Relu(h)"), "MatMul Relu", w=w)


def test_computed_constants_stay_within_their_memory_limit(monkeypatch):
    monkeypatch.setattr(tensors, "MAX_COMPUTED_BYTES", 6000)
    text = "g (float[1000] x) => (float[1000] y) { a = Neg(v)  b = Neg(w)  y = Sum(x, a, b) }"
    check(PIPELINE, text, "Neg Sum", v=noise(1000), w=noise(1000, seed=1))


def test_a_large_weight_is_never_read():
    def read():
        raise AssertionError("the weight was read")

    model = parse("g (float[N,8192] x) => (y) { t = Transpose(w)  y = MatMul(x, t) }", w=ONE)
    weight = model.graph.initializers["w"]
    weight.const_value = ir.LazyTensor(read, ir.DataType.FLOAT, ir.Shape([8192, 8192]))
    for kind in PASSES:
        assert not kind()(model).modified


def test_constants_become_initializers_and_equal_ones_are_shared():
    text = """g (float[N] x) => (float[N] y, int64[2] z) {
        a = Constant<value=float[1] {2}>()  b = Constant<value_floats=[2.0]>()
        z = Constant<value_ints=[1, 2]>()  h = Mul(x, a)  y = Add(h, b) }"""
    cleaned = check("lift-constants", text, "Constant Mul Add")
    assert list(cleaned.graph.initializers) == ["a"]


IF = """g (float[N,4] x) => (float[N,4] y) {
    s = Shape(x)  d = Gather(s, axis)  c = Equal(d, four)
    y = If(c) <then_branch = a () => (float[N,4] r) <float k = {3}> { t = Mul(x, k)  r = Neg(t) },
               else_branch = b () => (float[N,4] r) { r = Relu(x) }> }"""


def test_an_if_on_a_static_dim_becomes_its_branch():
    check("inline-ifs", IF, "Mul Neg", axis=1, four=4)
    check("inline-ifs", IF, "Relu", axis=1, four=5)


def test_an_if_on_a_dynamic_dim_stays():
    check("inline-ifs", IF, "Shape Gather Equal If Mul Neg Relu", axis=0, four=3)


def test_inlined_branches_that_use_the_same_names_do_not_collide():
    branches = """<then_branch = a () => (float[N] r) {{ t = Neg({0})  r = Exp(t) }},
                   else_branch = b () => (float[N] r) {{ r = Identity({0}) }}>"""
    text = f"""g (float[N] x, bool flag) => (float[N] y) {{
        h = If(on) {branches.format("x")}  i = If(flag) {branches.format("h")}
        y = If(on) {branches.format("i")} }}"""
    check(PIPELINE, text, "Neg Exp If Neg Exp Identity Neg Exp", on=True)


def normalization(channels):
    names = ("gain", "offset", "mean", "variance")
    return {name: np.abs(noise(channels, seed=seed)) + 0.1 for seed, name in enumerate(names)}


@pytest.mark.parametrize("opset", [9, 18])
@pytest.mark.parametrize(
    ("conv", "kernel"),
    [
        ("Conv(x, w)", (6, 4, 3)),
        ("Conv<group=2>(x, w, b)", (6, 2, 3)),
        ("ConvTranspose(x, w, b)", (4, 6, 3)),
        ("ConvTranspose<group=2>(x, w)", (4, 3, 3)),
    ],
)
def test_normalization_and_channel_arithmetic_fold_into_a_convolution(conv, kernel, opset):
    text = f"""g (float[N,4,7] x) => (float[N,6,?] y) {{
        c = {conv}  n = BatchNormalization<epsilon=0.01>(c, gain, offset, mean, variance)
        m = Mul(k, n)  d = Div(m, two)  s = Sub(d, k)  y = Add(s, two) }}"""
    constants = {"w": noise(*kernel), "b": noise(6), "k": noise(6, 1), "two": np.float32(2)}
    expected = conv.replace("<", "(").split("(")[0]
    check("fold-into-conv", text, expected, NONEMPTY, opset, **constants, **normalization(6))


@pytest.mark.parametrize(
    "tail",
    [
        "y = Mul(c, row)",
        "y = Sub(k, c)",
        "y = Div(c, zero)",
        "m = Mul(c, k)  y = Add(m, c)",
        "m = Mul(c, k)  y = Conv(m, w)",
        "y, a, b = BatchNormalization<training_mode=1>(c, gain, offset, mean, variance)",
    ],
)
def test_what_is_not_a_private_affine_map_stays_out_of_the_convolution(tail):
    text = f"g (float[N,3,3] x) => (float[N,3,3] y) {{ c = Conv(x, w)  {tail} }}"
    constants = {"w": noise(3, 3, 1), "row": noise(3), "k": noise(3, 1), "zero": np.float32(0)}
    model = parse(text, **constants, **normalization(3))
    assert operators(clean(model, "fold-into-conv")) == operators(model)
