"""What float16 conversions break: Casts outside their bodies, infinite fills and overflow."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers.float16 import convert_float_to_float16

import onnx_mend
from tests.runnable.support import EVERYWHERE, model_of, outputs_after_repair
from tests.support import assert_close, noise, run

MERGED = """g (float[n,4] x, float[n,4] past, bool cached)
    => (float[n,4] logits, float[n,4] present) {
    logits, present = If(cached) <
        then_branch = later () => (float[n,4] logits, float[n,4] present) {
            present = Max(x, past)  sums = CumSum(present, one)  low = Min(sums, x)
            logits = MatMul(low, w) },
        else_branch = first () => (float[n,4] logits, float[n,4] present) {
            present = Relu(x)  sums = CumSum(present, one)
            logits = If(cached) <
                then_branch = a () => (float[n,4] inner) { inner = Neg(sums) },
                else_branch = b () => (float[n,4] other) { other = Min(sums, past) }> }> }"""


@pytest.mark.parametrize("keeps_types", [True, False])
@pytest.mark.parametrize("blocked", [[], None])
def test_onnxruntimes_conversion_of_a_merged_decoder(keeps_types, blocked):
    source = model_of(MERGED, one=1, w=noise(4, 4))
    half = convert_float_to_float16(
        model_of(MERGED, one=1, w=noise(4, 4)), keep_io_types=keeps_types, op_block_list=blocked
    )
    repaired = onnx_mend.repair(half).to_proto()
    dtype = np.float32 if keeps_types else np.float16
    for cached in np.array([True, False]):
        feeds = {"x": noise(3, 4), "past": noise(3, 4, seed=1)}
        found = run(
            repaired, cached=np.array(cached), **{k: it.astype(dtype) for k, it in feeds.items()}
        )
        for actual, wanted in zip(found, run(source, cached=np.array(cached), **feeds)):
            assert_close(actual, wanted.astype(dtype), 1e-2, 1e-2)


def test_a_true_cycle_through_a_branch_is_still_refused():
    text = """g (bool c) => (float y) { y = Cast<to=1>(z)  z = If(c) <
        then_branch = a () => (float p) { p = Neg(y) },
        else_branch = b () => (float q) { q = Abs(y) }> }"""
    with pytest.raises(onnx_mend.ModelError, match="cycle"):
        onnx_mend.repair(model_of(text))


def halves(**numbers):
    return {name: np.float16(it) for name, it in numbers.items()}


def masked(ending, fill="bias = Mul(hidden, fill)"):
    text = f"""g (float16[n,t] scores, int64[n,t] mask) => (float16[n,t] y) {{
        kept = Cast<to=10>(mask)  hidden = Sub(one, kept)  {fill}
        masked = Add(scores, bias)  y = {ending}(masked) }}"""
    return model_of(text, **halves(one=1, fill=-np.inf))


FEEDS = {"scores": np.float16([[1, 2, 3]]), "mask": np.int64([[1, 1, 0]])}
BY_SHAPE = """sizes = Shape(mask)  full = ConstantOfShape<value=float16[1]{64512}>(sizes)
    bias = Mul(hidden, full)"""


@EVERYWHERE
@pytest.mark.parametrize("fill", ["bias = Mul(hidden, fill)", BY_SHAPE])
def test_an_infinite_fill_becomes_finite(fill, place):
    (y,) = outputs_after_repair(masked("Softmax", fill), FEEDS, "infinite-fill", place, verify=True)
    assert_close(y, np.float16([[0.269, 0.731, 0]]), 1e-2)


def test_check_names_the_first_node_that_gives_nan():
    (fault,) = onnx_mend.check(masked("Softmax")).faults
    assert (fault.code, fault.node) == ("infinite-fill", "Mul_bias")


def test_a_fill_whose_size_reaches_the_output_is_refused():
    with pytest.raises(onnx_mend.RepairError, match=r"Mul_bias.*--assume finite-fill"):
        onnx_mend.repair(masked("Identity"))
    options = {"assume": "finite-fill", "verify": True}
    (y,) = outputs_after_repair(masked("Identity"), FEEDS, "infinite-fill", **options)
    assert y.tolist() == [[1, 2, -32752]]


@pytest.mark.parametrize(
    "fill",
    [
        "is_kept = Cast<to=9>(mask)  bias = Where(is_kept, one, fill)",
        "low = Constant<value=float16{64511}>()  once = Mul(hidden, low)  bias = Add(once, once)",
    ],
    ids=["a fill that is selected", "two masks that overflow together"],
)
def test_an_infinity_that_does_no_harm_stays(fill):
    assert not onnx_mend.repair(masked("Softmax", fill)).diagnostics


NORM = """squares = Pow({0}, two)  mean = ReduceMean<axes=[-1]>({1})  root = Sqrt(mean)
    {2} = Div({0}, root)"""
LARGE = (noise(3, 8) * 300).astype(np.float16)


def norms():
    first = NORM.format("x", "squares", "normal")
    second = NORM.format("scaled", "squares", "y")
    for name in ("squares", "mean", "root"):
        second = second.replace(name, f"{name}2")
    text = (
        f"g (float16[n,8] x) => (float16[n,8] y) {{ {first}  scaled = Mul(normal, gain) {second} }}"
    )
    return model_of(text, **halves(two=2, gain=np.abs(LARGE[0]) / np.abs(LARGE[0]).max() * 10))


def as_typed(model, x):
    """numpy rounds every float16 value, as a GPU does."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, {"x": x})[0]


@EVERYWHERE
def test_the_square_that_overflows_on_the_users_inputs_stays_in_float32(place):
    model, wanted = norms(), as_typed(norms(), LARGE / np.float16(256))
    assert not np.allclose(as_typed(model, LARGE), wanted, atol=0.1)
    if place:
        place(model)
    assert not onnx_mend.repair(model).repairs
    result = onnx_mend.repair(model, inputs={"x": LARGE})
    (repair,) = result.repairs
    assert (repair.code, "Pow_squares" in repair.node) == ("half-overflow", True)
    assert "3 nodes" in repair.message or place
    repaired = result.to_proto()
    del repaired.graph.input[1:]
    assert_close(as_typed(repaired, LARGE), wanted, 1e-2, 1e-2)


def test_an_overflow_in_the_state_of_a_loop():
    text = """g (float16[n] x) => (float16[n] y) {
        total = Loop(trips, "", x) <body = step (int64 i, bool go, float16[n] old)
            => (bool again, float16[n] new) { again = Identity(go)  new = Mul(old, factor) }>
        y = Div(total, divisor) }"""
    model = model_of(text, trips=3, **halves(factor=100, divisor=50000))
    (y,) = outputs_after_repair(model, {"x": np.float16([1, -2])}, "half-overflow", verify=True)
    assert y.tolist() == [20, -40]


def test_a_fill_that_overflows_in_its_cast():
    fill = """low = Constant<value=float{-3e38}>()  short = Cast<to=10>(low)
        bias = Mul(hidden, short)"""
    (y,) = outputs_after_repair(masked("Softmax", fill), FEEDS, "half-overflow", verify=True)
    assert_close(y, np.float16([[0.269, 0.731, 0]]), 1e-2)


def test_a_float32_input_that_float16_cannot_hold():
    text = """g (float[n] x) => (float[n] y) {
        narrow = Cast<to=10>(x)  small = Div(narrow, divisor)  y = Cast<to=1>(small) }"""
    feeds, model = {"x": np.float32([1e6, 1e3])}, model_of(text, **halves(divisor=1000))
    (y,) = outputs_after_repair(model, feeds, "half-overflow", verify=True, inputs=feeds)
    assert y.tolist() == [1000, 1]


def test_an_output_that_float16_cannot_hold_is_refused():
    model = model_of("g (float16[n] x) => (float16[n] y) { y = Mul(x, x) }")
    with pytest.raises(onnx_mend.RepairError, match=r"Mul_y.*reaches 9e\+04"):
        onnx_mend.repair(model, inputs={"x": np.float16([300, 1])})


def test_a_nan_of_another_cause_is_named_on_the_users_inputs():
    model = model_of("g (float16[n] x) => (float16[n] y) { root = Sqrt(x)  y = Tanh(root) }")
    assert not onnx_mend.repair(model).diagnostics
    (warning,) = onnx_mend.repair(model, inputs={"x": np.float16([4, -1])}).diagnostics
    assert (warning.code, warning.node) == ("not-finite", "Sqrt_root")
