"""Order, names, values that are defined twice, and incomplete declarations."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from tests.malformed.support import X, assert_gives, findings, mended, on_x, proto, refusal
from tests.support import noise, op_types

RELU = np.maximum(X, 0)
TWICE = "value-redefined"


def in_branch(body, result="r"):
    branch = f"b () => (float[2,3,4] {result}) {{ {body} }}"
    return f"""c = Constant<value = bool {{1}}>()
        y = If(c) <then_branch = {branch},
        else_branch = e () => (float[2,3,4] q) {{ q = Neg(x) }}>"""


@pytest.mark.parametrize(
    ("body", "finding", "wanted"),
    [
        ("y = Neg(a) a = Relu(x)", ("unsorted-nodes", "Relu_a", "forced"), -RELU),
        (in_branch("r = Neg(a) a = Relu(x)"), ("unsorted-nodes", "Relu_a", "forced"), -RELU),
        ("[n] a = Relu(x) [n] y = Neg(a)", ("shared-node-name", "n_0", "forced"), -RELU),
        ("a = Relu(x) " + in_branch("", "a"), ("outer-output", None, "forced"), RELU),
        ("r = Abs(x) " + in_branch("[p] r = Relu(x)"), (TWICE, None, "forced"), RELU),
        ("a = Relu(x) [p] a = Relu(x) y = Add(a, a)", (TWICE, "p", "forced"), 2 * RELU),
        ("a, m = Dropout(x) [p] y, m = Dropout(a)", (TWICE, "p", "forced"), X),
        ("[p] y = LeakyRelu<alpha=0>(x)", ("attribute-type", "p", "forced"), RELU),
        ("[p] y = Relu<consumed_inputs=[0]>(x)", ("opset-form", "p", "forced"), RELU),
        ("y = Relu(x) [p] y = Neg(y)", (TWICE, "p", "forced"), -RELU),
        ("[p] x = Relu(x) y = Neg(x)", (TWICE, "p", "forced"), -RELU),
        ("r = Relu(x) " + in_branch("[p] r = Neg(r)"), (TWICE, "p", "forced"), -RELU),
        (
            "a = Relu(x) b = Neg(a) [p] a = Mul(a, b) y = Add(a, b)",
            (TWICE, "p", "assumed"),
            -(RELU**2) - RELU,
        ),
        (
            "a = Neg(x) [p] a = Relu(a) " + in_branch("r = Neg(a)"),
            (TWICE, "p", "forced"),
            X.clip(max=0),
        ),
    ],
)
def test_mended_and_reported(body, finding, wanted):
    result = mended(on_x(body))
    assert findings(result) == [finding]
    assert_gives(result, wanted)


def test_a_repeated_chain_is_computed_once():
    chain = "[p{0}] a = Relu(x) [q{0}] b = Neg(a) "
    result = mended(on_x(f"{chain.format(1)} c = Abs(b) {chain.format(2)} y = Mul(b, c)"))
    assert op_types(result.model) == ["Relu", "Neg", "Abs", "Mul"]


def test_an_update_in_place_in_a_function():
    text = """g (float[2,3,4] x) => (float[2,3,4] y) { y = own.F(x) }
        <domain: "own", opset_import: ["" : 17]> F (p) => (q) { [a] p = Relu(p) q = Neg(p) }"""
    assert_gives(mended(proto(text, imports='"" : 17, "own" : 1')), -RELU)


@pytest.mark.parametrize(
    ("body", "given", "first", "last"),
    [
        ("[p] a = Relu(x) [q] a = Abs(x) y = Neg(a)", "", -RELU, -abs(X)),
        ("[p] y = Relu(x) [q] y = Abs(x)", "", RELU, abs(X)),
        ("y = Neg(a) [p] a = Relu(x) [q] a = Abs(x)", "", -RELU, -abs(X)),
        ("y = Mul(x, w)", "float w = {2}, float w = {3}", 2 * X, 3 * X),
    ],
)
def test_different_values_of_one_name_are_refused_with_both(body, given, first, last):
    model = on_x(body, given=given)
    found = refusal(model)
    assert found.code == TWICE
    assert given or ("'p'" in found.message and "'q'" in found.message)
    assert_gives(mended(model, assume="first-definition"), first)
    assert_gives(mended(model, assume="last-definition"), last)


def test_two_draws_of_noise_are_not_equal():
    model = on_x("[p] a = RandomNormalLike(x) b = Neg(a) [q] a = RandomNormalLike(x) y = Add(a, b)")
    assert refusal(model).code == TWICE


def test_a_repeated_initializer_and_a_repeated_input():
    model = on_x("y = Mul(x, w)", given="float w = {2}, float w = {2}")
    model.graph.input.append(model.graph.input[0])
    assert_gives(mended(model), 2 * X)


def test_a_graph_without_a_name_and_metadata_with_a_key_twice():
    model = on_x("y = Neg(x)")
    model.graph.ClearField("name")
    for value in ("first", "second", "first"):
        model.metadata_props.add(key="source", value=value)
    kept = {k: v for k, v in mended(model).model.metadata_props.items() if k.startswith("source")}
    assert kept == {"source": "first", "source.2": "second"}


def test_an_attribute_that_cannot_be_mended():
    assert "unknown attribute 'axes'" in refusal(on_x("y = Softmax<axes=[1]>(x)")).message
    with pytest.raises(onnx_mend.ModelError, match="'axis' as FLOAT"):
        onnx_mend.check(on_x("y = Softmax<axis=1.5>(x)"))


def test_a_scalar_k():
    model = on_x("y, i = TopK(x, k)", "float[2,3,1] y", "int64 k = {1}")
    assert_gives(mended(model), X.max(2, keepdims=True))


def test_names_that_only_look_shared_are_no_fault():
    """A body may use the name of the If's own output, and the names of nodes outside it."""
    assert onnx_mend.check(on_x("[n] a = Abs(x) " + in_branch("[n] y = Relu(a)", "y"))).ok


@pytest.mark.parametrize("declaration", ["y", "float[] y"])
def test_an_output_without_a_type_or_a_rank(declaration):
    result = mended(on_x("y = Relu(x)", declaration))
    assert findings(result) == [("incomplete-declaration", "Relu_y", "forced")]
    assert result.after.outputs == {"y": (2, 3, 4)}


def test_an_output_that_nothing_can_type():
    model = on_x("y = own.Mystery(x)", "y", imports='"" : 17, "own" : 1')
    assert refusal(model).code == "incomplete-declaration"


def test_an_input_without_a_rank():
    text = "g (float[] x) => (float[] y) {{ y = {}(x) }}"
    assert_gives(mended(proto(text.format("Transpose<perm=[2,1,0]>"))), X.T)
    assert "--input-shape" in refusal(proto(text.format("Relu"))).hint
    assert_gives(mended(proto(text.format("Relu")), input_shapes={"x": ["a", "b", 4]}), RELU)


def test_a_real_signal_gets_its_last_axis():
    text = """g (float[1,8] x) => (float[1,?,?,2] y) <int64 four = {4}> {
        y = STFT<onesided=0>(x, four, "", four) }"""
    spectrum = np.fft.fft(noise(1, 8).reshape(1, 2, 4))
    wanted = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
    assert_gives(mended(proto(text)), wanted, x=noise(1, 8))


@pytest.mark.parametrize(
    ("body", "shape", "is_kept"),
    [
        ('y = STFT(x, four, "", four)', (1, 2, 3, 2), True),
        ("s = Concat<axis=0>(four, rest) y = Reshape(x, s)", (4, 2), False),
    ],
)
def test_the_analysis_outlasts_a_mended_rank_only_if_it_is_still_true(body, shape, is_kept):
    given = "int64 four = {4}, int64[1] rest = {-1}"
    model = onnx_mend.load_model(proto(f"g (float[1,8] x) => (float[] y) <{given}> {{ {body} }}"))
    context = onnx_mend.PassContext()
    before = context.analysis(model)
    assert onnx_mend.PassManager("mend-ranks").run_in_place(model, context).modified
    assert context.analysis(model).fact(model.graph.outputs[0]).shape == shape
    assert (context.analysis(model) is before) == is_kept


def test_a_range_up_to_a_vector_of_one_element():
    model = on_x("n = Shape<start=2>(x) y = Range(one, n, one)", "int64[?] y", "int64 one = {1}")
    assert_gives(mended(model), np.int64([1, 2, 3]))


def test_several_faults_from_the_command_line(tmp_path):
    body = "[n] y = Mul(m, c) [n] m = ReduceMax<axes=[0]>(x)"
    model = on_x(body, "y", "double c = {2}", opset=18, ir_version=99)
    source, target = str(tmp_path / "in.onnx"), str(tmp_path / "out.onnx")
    onnx.save(model, source)
    assert main(["check", source]) == 1
    assert main(["inspect", source]) == 0
    assert main(["repair", source, "-o", target, "--report", str(tmp_path / "r.html")]) == 0
    assert main(["check", target]) == 0


def test_an_original_that_cannot_load_is_mended_to_judge_the_later_passes():
    class Spoil(ir.passes.InPlacePass):
        def call(self, model):
            model.graph.node("Mul_y").op_type = "Add"
            return ir.passes.PassResult(model, True)

    model = proto("g (float[n,4] x) => (float[n,4] y) <double c = {2}> { y = Mul(x, c) }")
    (check,) = (it for it in onnx_mend.repair(model).checks if it.name == "equals-original")
    assert (check.status, check.proof.name) == ("passed", "PROPERTIES")
    with pytest.raises(onnx_mend.RepairError, match="equals-original"):
        onnx_mend.repair(model, extra_passes=[Spoil()])


@pytest.mark.parametrize(
    ("body", "rank", "wanted"),
    [
        ("y = ReduceSum(x, last)", 3, X.sum(-1, keepdims=True)),
        ("y = Reshape(x, last)", 1, X.ravel()),
        ("y = Slice(x, last, nine)", 3, X[-1:]),
        ("y = ConstantOfShape(nine)", 1, np.zeros(9, np.float32)),
        (
            "s = Shape(x) n = Gather(s, last) t = Concat<axis=0>(last, n) y = Reshape(x, t)",
            2,
            X.reshape(-1, 4),
        ),
    ],
)
def test_a_scalar_where_a_vector_is_needed(body, rank, wanted):
    model = on_x(body, f"float[{','.join('?' * rank)}] y", "int64 last = {-1}, int64 nine = {9}")
    result = mended(model)
    assert {it.code for it in result.repairs} == {"operand-rank"}
    assert_gives(result, wanted)


SLIPS = {
    "given twice": lambda m: (held := m.graph.node[0].attribute).append(held[0]),
    "no type -> FLOAT": lambda m: m.graph.node[0].attribute[0].ClearField("type"),
    "defined twice": lambda m: m.functions.append(m.functions[0]),
    "no element type": lambda m: m.graph.value_info.add(name="a", type={"tensor_type": {}}),
    "that of the input": lambda m: m.graph.output.add(name="x"),
}


@pytest.mark.parametrize("message", SLIPS)
def test_slips_with_one_remedy(message):
    text = """g (float[2,3,4] x) => (float[2,3,4] y) { a = LeakyRelu<alpha=0.5>(x) y = own.F(a) }
        <domain: "own", opset_import: ["" : 17]> F (p) => (q) { q = Neg(p) }"""
    SLIPS[message](model := proto(text, imports='"" : 17, "own" : 1'))
    (found,) = (result := mended(model)).repairs
    assert message in found.message
    assert_gives(result, -np.maximum(X, X / 2))
