"""Wrong element types are mended at the node that is at fault, and with the right values."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.malformed.support import X, assert_gives, findings, mended, on_x, proto, refusal, softmax
from tests.support import FIXTURES, op_types, run

HALF = X.astype(np.float16)
IDS = np.int64([[0, 1, 7], [2, 300, 1]])
MISMATCH = "type-mismatch"


def test_a_cast_left_at_float32_keeps_its_readers_wide():
    result = mended(FIXTURES / "malformed" / "half-cast.onnxtxt")
    assert op_types(result.model) == ["Cast", "Relu", "Cast", "Mul", "Cast"]
    x, mask = np.full((1, 1, 8), 0.5, np.float16), np.int64([[[70000]]])
    assert_gives(result, np.full_like(x, 35000), x=x, mask=mask)


@pytest.mark.parametrize(("number", "grade"), [(2.5, "forced"), (0.1, "assumed")])
def test_a_float64_scalar_is_assumed_only_if_it_is_rounded(number, grade):
    result = mended(on_x(f"c = Constant<value = double {{{number}}}>() y = Div(x, c)"))
    assert findings(result) == [(MISMATCH, "Constant_c", grade)]
    assert op_types(result.model) == ["Div"]
    assert_gives(result, X / np.float32(number))


def test_strict_refuses_a_loss_unless_its_rule_is_assumed():
    model = on_x("y = Div(x, c)", given="double c = {0.1}")
    assert refusal(model, strict=True).code == MISMATCH
    assert mended(model, strict=True, assume="fewest-type-changes").ok


def test_a_shared_constant_keeps_its_type_for_the_readers_that_need_it():
    body, results = "a = Mul(x, c) y = Neg(a) z = Neg(c)", "float[2,3,4] y, double z"
    result = mended(on_x(body, results, "double c = {0.3}"))
    assert findings(result) == [(MISMATCH, "Mul_a", "assumed")]
    assert_gives(result, X * -0.3)
    assert run(result.to_proto(), x=X)[1] == -0.3


def test_int32_arithmetic_on_sizes_is_widened_where_it_starts():
    body = """s = Shape(x) n = Cast<to=6>(s) first = Gather(n, zero)
        target = Concat<axis=0>(first, rest) y = Reshape(x, target)"""
    model = on_x(body, "float[2,12] y", "int32[1] zero = {0}, int32[1] rest = {-1}")
    result = mended(model)
    assert {grade for _, _, grade in findings(result)} == {"forced"}
    assert_gives(result, X.reshape(2, 12))


def test_one_cast_serves_all_readers():
    text = """g (float[2,3] x, uint8[2,3] k) => (float[2,3] y) {
        a = Mul(x, k) b = Add(a, k) y = Sub(k, b) }"""
    result = mended(proto(text))
    assert findings(result) == [(MISMATCH, "Mul_a", "forced")]
    x, k = X[..., 0], IDS.astype(np.uint8)
    assert_gives(result, k - (x * k + k), 1e-4, x=x, k=k)


@pytest.mark.parametrize(
    ("body", "given", "wanted"),
    [
        ("y = Mul(k, c)", "float c = {0.5}", IDS * 0.5),
        ("y = Div(k, c)", "float c = {2.0}", IDS / 2),
        ("a = Add(k, c) y = Div(a, d)", "float c = {1.0}, int64 d = {2}", (IDS + 1) / 2),
        ("y = Sqrt(k)", "", np.sqrt(IDS)),
        ("u = Cast<to=2>(k) y = Sub(u, c)", "int32 c = {128}", IDS % 256 - 128),
        ("b = Greater(k, c) y = Add(b, k)", "float c = {1.5}", (IDS > 1.5) + IDS),
    ],
)
@pytest.mark.parametrize("ending", ["z = Identity(y)", "z = Cast<to=1>(y)"])
def test_mixed_operands_are_promoted_and_never_truncated(body, given, wanted, ending):
    result = mended(proto(f"g (int64[2,3] k) => (float[2,3] z) <{given}> {{ {body} {ending} }}"))
    assert_gives(result, wanted.astype(np.float32), k=IDS)


def test_a_whole_float_beside_integers_becomes_an_integer():
    result = mended(proto("g (int64[1] k) => (int64[1] y) <float c = {1.0}> { y = Add(k, c) }"))
    assert_gives(result, np.int64([2**40 + 2]), 0, k=np.int64([2**40 + 1]))


def test_a_constant_that_float16_cannot_hold_keeps_its_nodes_in_float32():
    text = """g (float16[2,3,4] x, float16[2,3,1] hidden) => (float16[2,3,4] y)
        <float big = {-1e9}, float tiny = {1e-12}> {
        penalty = Mul(hidden, big) masked = Add(x, penalty) p = Softmax(masked)
        safe = Add(hidden, tiny) root = Sqrt(safe) ratio = Div(hidden, root) y = Add(p, ratio) }"""
    hidden = np.zeros((2, 3, 1), np.float16)
    result = mended(proto(text))
    assert_gives(result, softmax(X, -1).astype(np.float16), 2e-3, x=HALF, hidden=hidden)
    constants = [value.const_value.numpy() for value in result.model.graph.initializers.values()]
    assert sorted(constants) == [np.float32(-1e9), np.float32(1e-12)]


def test_a_float32_island_that_lost_its_last_cast_stays_float32():
    text = """g (float16[2,3,4] x) => (float16[2,3,4] y) {
        wide = Cast<to=1>(x) norm = ReduceL2(wide) y = Div(x, norm) }"""
    result = mended(proto(text))
    assert result.model.graph.node("ReduceL2_norm").outputs[0].dtype == onnx.TensorProto.FLOAT


def test_no_node_is_moved_to_a_type_without_a_kernel():
    text = "g (double[2,3,4] x) => (double[2,1,4] y) <float[1,3,1] w = {1,2,3}> { y = Conv(x, w) }"
    wanted = np.einsum("ncl,c->nl", X, [1.0, 2, 3])[:, None]
    assert_gives(mended(proto(text)), wanted, x=X.astype(np.float64))


def test_the_interface_keeps_its_types_and_names():
    result = mended(
        on_x("y = ArgMax<axis=2, keepdims=0>(x) z = Neg(y)", "int32[2,3] y, int64[2,3] z")
    )
    assert [(it.name, it.dtype.name) for it in result.model.graph.outputs] == [
        ("y", "INT32"),
        ("z", "INT64"),
    ]
    assert_gives(result, X.argmax(2).astype(np.int32))


def test_a_default_takes_the_type_of_its_input():
    model = proto("g (float[2,3,4] x, float k) => (float[2,3,4] y) { y = Mul(x, k) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float16(2), "k"))
    assert_gives(mended(model), X * 2)


def test_a_false_annotation_changes_no_node():
    result = mended(on_x("a = Relu(x) y = Neg(a)", given="float16[2,3,4] a"))
    assert findings(result) == [("false-type", "Relu_a", "forced")]
    assert op_types(result.model) == ["Relu", "Neg"]


def test_a_type_of_a_later_opset_raises_the_opset_and_converts_the_other_nodes():
    text = """g (int64[2,3] k) => (int64[2,3,1] y) <int64 top = {9}> {
        c = Min(k, top) y = Unsqueeze<axes=[2]>(c) }"""
    result = mended(proto(text, 11))
    assert findings(result) == [("type-needs-opset", "Min_c", "forced")]
    assert result.model.opset_imports[""] == 12
    assert_gives(result, IDS.clip(max=9)[..., None], k=IDS)
    narrow = text.replace("int64", "uint8").replace("Min", "Add")
    result = mended(proto(narrow, 11))
    assert result.model.opset_imports[""] == 14
    assert_gives(result, (IDS.astype(np.uint8) + 9)[..., None], k=IDS.astype(np.uint8))


def test_a_float_of_a_later_opset_is_widened():
    text = "g (float16 n) => (float16[?] y) <float16 one = {15360}> { y = Range(one, n, one) }"
    result = mended(proto(text))
    assert result.model.opset_imports[""] == 17
    assert_gives(result, np.float16([1, 2, 3]), n=np.array(4, np.float16))


def test_branches_that_disagree():
    body = """s = ReduceSum<keepdims=0>(x) c = Less(s, s) y = If(c) <
        then_branch = t () => (float[2,3,4] p) { p = Neg(x) },
        else_branch = e () => (double[2,3,4] q) {
            d = Constant<value = double {2}>() q = Mul(x, d) }>"""
    assert_gives(mended(on_x(body)), X * 2)


def test_a_loop_whose_start_and_count_have_other_types():
    body = """y = Loop(n, "", start) <body = b (int64 i, bool go, int64[2,3,4] sum) =>
        (bool on, s) { on = Identity(go) a = Add(sum, x) s = Add(a, i) }>"""
    given = f"int32 n = {{3}}, int64[2,3,4] start = {{{','.join('0' * 24)}}}"
    assert_gives(mended(on_x(body, given=given)), 3 * X + 3)


def test_a_function_that_fails_for_one_of_its_calls():
    text = """g (float[2,3,4] x) => (float[2,3,4] y) {
            h = Cast<to=10>(x) a = own.Twice(h) b = own.Twice(x) f = Cast<to=1>(a) y = Add(f, b) }
        <domain: "own", opset_import: ["" : 16]>
        Twice (p) => (q) { two = Constant<value_float = 2.0>() q = Mul(p, two) }"""
    assert_gives(mended(proto(text, imports='"" : 17, "own" : 1')), 4 * X, 2e-3)


def test_a_sequence_that_starts_in_another_type():
    body = (
        "e = SequenceEmpty<dtype=10>() s = SequenceInsert(e, x) y = ConcatFromSequence<axis=0>(s)"
    )
    assert_gives(mended(on_x(body)), X)


def test_an_operator_of_onnxruntime():
    body, given = "y = com.microsoft.BiasGelu(x, b)", "double[4] b = {100,100,100,100}"
    assert_gives(mended(on_x(body, given=given, imports='"" : 17, "com.microsoft" : 1')), X + 100)


def test_a_zero_point_of_another_sign():
    text = """g (uint8[2,3] k) => (float[2,3] y) <float s = {0.5}, int8 z = {1}> {
        y = DequantizeLinear(k, s, z) }"""
    k = IDS.astype(np.uint8)
    assert_gives(mended(proto(text)), (k.astype(np.float32) - 1) / 2, k=k)


@pytest.mark.parametrize(("rule", "wanted"), [("true", IDS / 2), ("integer", IDS // 2)])
def test_a_division_of_integers_that_is_read_as_a_float_has_two_meanings(rule, wanted):
    model = proto("g (int64[2,3] k) => (float[2,3] y) <int64 two = {2}> { y = Div(k, two) }")
    assert f"--assume {rule}-division:Div_y" in refusal(model).hint
    result = mended(model, assume=f"{rule}-division:Div_y")
    assert_gives(result, wanted.astype(np.float32), k=IDS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "g (float[5] x) => (float[?,?] y) <float[2] t = {2.5, 2}> { y = Reshape(x, t) }",
            "its values are not those of an INT64",
        ),
        ("g (string[2] s, float[2] x) => (float[2] y) { y = Add(s, x) }", "strings"),
        ("g (seq(float[2]) s) => (seq(double[2]) y) { y = Identity(s) }", "a sequence"),
    ],
)
def test_what_no_conversion_stands_for_is_refused(text, cause):
    found = refusal(proto(text))
    assert (found.code, cause in found.message) == (MISMATCH, True)


@pytest.mark.parametrize(
    "text",
    [
        "g (float[2] x) => (float[2] y) { h = Cast<to=10>(x) n = Neg(h) y = Cast<to=1>(n) }",
        "g (float[2] x, int32[2] n) => (float[2] y) { y = Pow(x, n) }",
        "g (float[2] x, int8[2] n) => (float[2] y) { a = own.Mystery(x, n) y = Add(a, x) }",
        """g (float[2] x) => (int32[2] y, double[2] z) { y = own.To<t=6>(x) z = own.To<t=11>(x) }
            <domain: "own", opset_import: ["" : 17]>
            To <t> (p) => (q) { c = Cast<to: int = @t>(p) q = Add(c, c) }""",
    ],
)
def test_healthy_look_alikes_are_left_alone(text):
    result = onnx_mend.run_passes(proto(text, imports='"" : 17, "own" : 1'), "malformed")
    assert result.diagnostics == []
    assert not any(timing.changes for timing in result.timings)


def on_ids(body, given, result="float[2,3] y", **header):
    return proto(f"g (int64[2,3] k) => ({result}) <{given}> {{ {body} }}", **header)


@pytest.mark.parametrize(
    ("body", "node", "true", "whole"),
    [
        ("d = Div(k, two) y = Add(d, two)", "Div_d", IDS / 2 + 2, IDS // 2 + 2),
        (
            "m = ReduceMean<axes=[0]>(k) y = Add(m, k)",
            "ReduceMean_m",
            IDS.mean(0) + IDS,
            IDS.sum(0) // 2 + IDS,
        ),
    ],
)
def test_a_fraction_may_have_been_lost_further_up(body, node, true, whole):
    model = on_ids(body, "int64 two = {2}")
    assert refusal(model).node == node
    for rule, wanted in (("true-division", true), ("integer-division", whole)):
        assert_gives(mended(model, assume=rule), wanted.astype(np.float32), k=IDS)


@pytest.mark.parametrize(
    ("body", "given", "wanted"),
    [
        ("d = Div(k, n) y = Floor(d)", "int64 n = {-2}", np.floor(IDS / -2)),
        ("d = Div(k, n) y = Ceil(d)", "int64 n = {2}", np.ceil(IDS / 2)),
        ("y = Pow(k, n)", "float n = {0.5}", IDS**0.5),
    ],
)
def test_a_rounding_or_a_float_power_shows_that_the_fraction_was_meant(body, given, wanted):
    result = mended(on_ids(body, given))
    assert result.repairs[0].rule_id == "evident-fraction"
    assert_gives(result, wanted.astype(np.float32), k=IDS)


def test_a_remainder_stays_in_integers():
    assert_gives(mended(on_ids("y = Mod(k, n)", "float n = {-4}")), np.float32(IDS % -4), k=IDS)


def test_integers_between_float_bounds_are_not_rounded():
    result = mended(on_ids("y = Clip(k, low)", "float low = {0}", "int64[2,3] y", opset=11))
    assert_gives(result, IDS + 2**40, tolerance=0, k=IDS + 2**40)


def test_a_stray_float64_does_not_spread_to_an_output_without_a_type():
    model = on_x("c = Cast<to=11>(k) s = Sin(c) y = Add(x, s)", "y", "int64 k = {1}")
    assert_gives(mended(model), X + np.float32(np.sin(1)))


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("q = QuantizeLinear(x, s) y = Sigmoid(q)", ""),
        ("y = DequantizeLinear(x, s)", ""),
        ("y = MatMul(x, w)", ", int8[4,4] w = {1,2,3,4,1,2,3,4,1,2,3,4,1,2,3,4}"),
        ("d = DequantizeLinear(w, s, z) y = Add(x, d)", ", int8 w = {-2}, uint8 z = {200}"),
    ],
)
def test_a_cast_does_not_stand_for_a_lost_scale(body, given):
    assert "a quantised tensor" in refusal(on_x(body, given="float s = {0.1}" + given)).message


def test_a_false_type_in_a_body_of_a_function():
    text = """g (float16[2,3,4] x) => (float16[2,3,4] y) { y = own.F(x) }
        <domain: "own", opset_import: ["" : 17]> F (a) => (b) {
            c = Constant<value = bool {1}>()
            b = If(c) <then_branch = t () => (float[2,3,4] p) { p = Neg(a) },
                       else_branch = e () => (float[2,3,4] q) { q = Abs(a) }> }"""
    result = mended(proto(text, imports='"" : 17, "own" : 1'))
    assert findings(result) == [("false-type", "Neg_p", "forced")]
    assert_gives(result, -HALF, x=HALF)


def test_a_float64_table_does_not_stay_where_onnxruntime_has_no_kernel():
    steps = "".join(f"t{at + 1} = Neg(t{at}) " for at in range(10))
    body = f'{steps} r = Resize(t10, "", s) y = Add(x, r)'
    model = on_x(body, given="double[2] t0 = {1, 2}, float[1] s = {2}")
    result = onnx_mend.run_passes(model, "malformed")
    assert_gives(result, X + np.float32([1, 1, 2, 2]))
