"""Nodes in the form of another opset, faulty imports, and versions."""

import numpy as np
import onnx
import pytest

import onnx_mend
from onnx_mend.cli import main
from onnx_mend.passes.malformed import mend_versions
from tests.malformed.support import X, assert_gives, findings, mended, on_x, proto, refusal, softmax
from tests.support import run

ANY = "float[?,?,?] y"


@pytest.mark.parametrize(
    ("body", "given", "written_for"),
    [
        ("y = ReduceMean<axes=[-1]>(x)", "", 17),
        ("u = Unsqueeze<axes=[0]>(x) y = Squeeze<axes=[0]>(u)", "", 11),
        ("p = Pad<pads=[0,1,0,0,0,2], value=3.0>(x) y = Clip<max=0.5>(p)", "", 10),
        ("y = Slice<starts=[1], ends=[3]>(x)", "", 9),
        ("y, i = TopK<k=2>(x)", "", 9),
        ("a, y = Split<axis=2>(x)", "", 13),
        ("a, y = Split<axis=1, split=[1,2]>(x)", "", 11),
        ("y = Dropout<ratio=0.2>(x)", "", 10),
        ('y = Resize<mode="linear">(x, s)', "float[3] s = {1,1.5,2}", 10),
        ("y = Resize(x, s)", "float[3] s = {1,0.7,2}", 10),
        ("y = Scatter(x, i, u)", "int64[1,1,1] i = {1}, float[1,1,1] u = {7}", 10),
        ("y = ReduceSum<axes=[1]>(s) s = Softmax<axis=2>(x)", "", 11),
    ],
)
@pytest.mark.parametrize("declared", [18, 21])
def test_an_opset_raised_by_hand(body, given, written_for, declared):
    result = mended(on_x(body, ANY, given, opset=declared))
    assert result.model.opset_imports[""] == declared
    assert {grade for _, _, grade in findings(result)} == {"forced"}
    assert_gives(result, run(on_x(body, ANY, given, opset=written_for), x=X)[0])


@pytest.mark.parametrize(
    ("body", "given", "needed"),
    [
        ("y = ReduceSum(x, a)", "int64[1] a = {1}", 13),
        ("y = Trilu(x)", "", 14),
        ("y = Reshape<allowzero=1>(x, s)", "int64[3] s = {4,3,2}", 14),
        ('y = Resize(x, "", s)', "float[3] s = {1,1,2}", 13),
        ("y = Gelu(x)", "", 20),
    ],
)
def test_an_opset_lowered_by_hand(body, given, needed):
    result = mended(on_x(body, ANY, given, opset=11))
    assert result.model.opset_imports[""] == needed
    assert_gives(result, run(on_x(body, ANY, given, opset=needed), x=X)[0])


def test_broadcasting_as_before_opset_7():
    model = on_x("y = Sub<broadcast=1, axis=1>(x, c)", given="float[3] c = {1,2,3}", opset=13)
    assert_gives(mended(model), X - np.float32([[1], [2], [3]]))


def test_old_and_new_forms_in_one_graph():
    body = "t = Trilu(x) m = ReduceSum<axes=[1], keepdims=0>(t) y = Unsqueeze(m, a)"
    result = mended(on_x(body, ANY, "int64[1] a = {1}", opset=13))
    assert [node for _, node, _ in findings(result)] == ["Trilu_t", "ReduceSum_m"]
    assert_gives(result, np.triu(X).sum(1, keepdims=True))


def test_a_node_that_mixes_two_forms():
    body = "y = ReduceMean<axes=[1], noop_with_empty_axes={}>(x)"
    assert_gives(mended(on_x(body.format(0), ANY)), X.mean(1, keepdims=True))
    assert "fits no other opset" in refusal(on_x(body.format(1), ANY)).message


@pytest.mark.parametrize("scale", ["float[1] s = {2}", "float[3] s = {2,2,2}"])
def test_the_deprecated_group_normalization(scale):
    result = mended(on_x("y = GroupNormalization<num_groups=1>(x, s, s)", given=scale, opset=18))
    centred = X - X.mean((1, 2), keepdims=True)
    assert_gives(result, 2 * centred / centred.std((1, 2), keepdims=True) + 2, 1e-4)


@pytest.mark.parametrize(
    ("body", "given", "declared"),
    [
        ("a = Unsqueeze<axes=[0]>(x) b = Squeeze<axes=[0]>(a)", "", 13),
        ("a = Unsqueeze(x, zero) b = Squeeze(a, zero)", "int64[1] zero = {0}", 11),
        ("b = Upsample(x, ones)", "float[3] ones = {1,1,1}", 13),
    ],
)
@pytest.mark.parametrize(("rule", "axes"), [("earlier-opset", (1, 2)), ("later-opset", 1)])
def test_a_softmax_with_two_meanings(body, given, declared, rule, axes):
    model = on_x(f"{body} y = Softmax<axis=1>(b)", given=given, opset=declared)
    found = refusal(model)
    assert (found.code, found.node) == ("opset-ambiguous", "Softmax_y")
    assert "all axes from 1 on" in found.message
    assert "axis 1 alone" in found.message
    assert f"--assume {rule}:Softmax_y" in found.hint
    assert_gives(mended(model, assume=f"{rule}:Softmax_y", strict=True), softmax(X, axes))


def test_other_nodes_can_rule_out_the_earlier_meaning():
    body = "a = Unsqueeze(x, zero) b = ReduceMean<axes=[0], keepdims=0>(a) y = Softmax<axis=1>(b)"
    assert_gives(mended(on_x(body, given="int64[1] zero = {0}", opset=18)), softmax(X, 1))


def test_a_type_alone_leaves_a_softmax_its_declared_meaning():
    body = "k = Cast<to=7>(x) m = Min(k, k) s = Softmax<axis=1>(x) f = Cast<to=1>(m) y = Add(s, f)"
    assert refusal(on_x(body, opset=11)).rule_id == "declared-opset"
    result = mended(on_x(body, opset=11), assume="declared-opset")
    assert [it.rule_id for it in result.repairs if it.rule_id] == ["declared-opset"]
    assert_gives(result, softmax(X, (1, 2)) + np.trunc(X))


def test_a_function_is_read_at_its_own_opset():
    text = """g (float[2,3,4] x) => (float[2,3,4] y) { y = own.F<along=1>(x) }
        <domain: "own", opset_import: ["" : 11]>
        F <along> (p) => (q) { q = Softmax<axis: int = @along>(p) }"""
    assert_gives(mended(proto(text, imports='"" : 13, "own" : 1')), softmax(X, (1, 2)))


def test_an_old_form_whose_axes_are_a_function_attribute():
    text = """g (float[2,3,4] x) => (float[1,1,4] y) { a = own.F<on=[0]>(x) y = own.F<on=[1]>(a) }
        <domain: "own", opset_import: ["" : 18]>
        F <on> (p) => (q) { q = ReduceMax<axes: ints = @on>(p) }"""
    result = mended(proto(text, imports='"" : 18, "own" : 1'))
    assert_gives(result, X.max((0, 1), keepdims=True))


@pytest.mark.parametrize(
    ("imports", "opset"),
    [('"" : 11, "" : 11', 11), ('"" : 11, "ai.onnx" : 13', 11), ('"own" : 1', 12), ("", 12)],
)
def test_the_import_is_chosen_by_the_nodes(imports, opset):
    result = mended(on_x("y = ReduceSum<axes=[1]>(x)", ANY, imports=imports))
    assert findings(result) == [("opset-import", None, "forced")]
    assert result.model.opset_imports[""] == opset
    assert_gives(result, X.sum(1, keepdims=True))


@pytest.mark.parametrize("imports", ['"" : 11, "" : 13', '"own" : 1'])
def test_imports_that_leave_a_meaning_open(imports):
    assert refusal(on_x("y = Softmax<axis=1>(x)", imports=imports)).code == "opset-ambiguous"


def test_other_domains():
    assert_gives(mended(on_x("y = ai.onnx.ml.Binarizer(x)")), np.float32(X > 0))
    labels = "y = ai.onnx.ml.LabelEncoder<keys_floats=[1.0], values_floats=[2.0]>(x)"
    result = mended(on_x(labels, imports='"" : 17, "ai.onnx.ml" : 1'))
    assert result.model.opset_imports["ai.onnx.ml"] == 2
    assert mended(on_x("y = own.Mystery(x)")).model.opset_imports["own"] == 1
    doubled = on_x("y = own.Mystery(x)", imports='"" : 17, "own" : 1, "own" : 2')
    assert refusal(doubled).code == "opset-import"


def test_a_file_without_imports_is_mended_if_its_graph_is_whole(tmp_path):
    onnx.save(on_x("y = Neg(x)", imports=""), tmp_path / "bare.onnx")
    result = mended(tmp_path / "bare.onnx")
    assert "or the file lost its last bytes" in result.repairs[0].message
    assert_gives(result, -X)


def test_a_file_that_may_have_lost_its_functions_is_taken_as_truncated(tmp_path, capsys):
    onnx.save(on_x("y = own.Flip(x)", imports=""), tmp_path / "cut.onnx")
    assert main(["repair", str(tmp_path / "cut.onnx"), "-o", str(tmp_path / "out.onnx")]) == 2
    assert "truncated" in capsys.readouterr().err


def test_passes_never_see_a_node_that_they_would_misread():
    model = on_x("y = ReduceMean<axes=[1]>(x)", ANY, opset=18)
    for passes in ("cleanup", "cleanup,malformed"):
        with pytest.raises(onnx_mend.ModelError, match="Run `onnx-mend repair`"):
            onnx_mend.run_passes(model, passes)
    ambiguous = on_x("a = ReduceSum<axes=[1]>(x) y = Softmax<axis=0>(a)", ANY, opset=13)
    ran = {it.name for it in onnx_mend.repair(ambiguous, force=True, verify=False).timings}
    assert ran == {"load", "mend-structure", "mend-opset"}


def test_an_ir_version_that_onnx_does_not_know():
    result = mended(on_x("y = Neg(x)", ir_version=onnx.IR_VERSION + 1))
    assert findings(result) == [("ir-version-too-new", None, "forced")]
    assert result.model.ir_version == 8


def test_versions_are_faults_only_if_the_runtime_refuses_them(monkeypatch):
    model = on_x("y = ReduceSum(x)", ANY, opset=23, ir_version=11)
    monkeypatch.setattr(mend_versions, "runtime_loads", lambda *_, **__: True)
    assert onnx_mend.check(model).ok
    monkeypatch.setattr(
        mend_versions, "runtime_loads", lambda ir=8, domain="", opset=17: ir <= 10 and opset <= 22
    )
    result = mended(model)
    assert (result.model.opset_imports[""], result.model.ir_version) == (21, 10)


@pytest.mark.parametrize(
    ("flags", "written"),
    [("", 10), ("--ir-version 9", 9), ("--opset 13", 7), ("--opset 11 --ir-version 8", 8)],
)
def test_the_ir_version_that_is_written(tmp_path, flags, written):
    onnx.save(on_x("y = Neg(x)", opset=18, ir_version=10), source := tmp_path / "in.onnx")
    command = ["repair", str(source), "-o", str(tmp_path / "out.onnx"), "--no-verify"]
    assert main([*command, *flags.split()]) == 0
    assert onnx.load(tmp_path / "out.onnx").ir_version == written


def test_what_prevents_an_ir_version_is_named():
    model = on_x("y = Neg(x)", opset=21, ir_version=10)
    found = refusal(model, ir_version=8)
    assert (found.code, found.hint[:15]) == ("ir-version-too-old", "add --opset 18,")
    assert onnx_mend.repair(model, ir_version=8, opset=18, verify=False).model.ir_version == 8
    found = refusal(on_x("h = Cast<to=22>(x) y = Cast<to=1>(h)", opset=21), ir_version=9)
    assert (found.node, "INT4" in found.message) == ("Cast_h", True)


@pytest.mark.parametrize("version", [0, -1, 3, 99, "new"])
def test_an_ir_version_that_cannot_be_written(version):
    with pytest.raises(onnx_mend.UsageError, match="IR version"):
        onnx_mend.repair(on_x("y = Neg(x)"), ir_version=version)


@pytest.mark.parametrize(
    ("body", "given", "opset", "wanted"),
    [
        ("y = ReduceMean<axes=[1]>(x, a)", "int64[1] a = {1}", 18, X.mean(1, keepdims=True)),
        ("y = ReduceSum<axes=[1]>(x, a)", "int64[1] a = {1}", 11, X.sum(1, keepdims=True)),
        ("y = Clip<min=0.1>(x, a)", "float a = {0.1}", 13, X.clip(0.1)),
        ("y, z = Split<axis=2, num_outputs=2>(x, a)", "int64[2] a = {1, 3}", 18, X[..., :1]),
    ],
)
def test_an_attribute_that_repeats_an_input_is_left_out(body, given, opset, wanted):
    assert_gives(mended(on_x(body, ANY, given, opset=opset)), wanted)


@pytest.mark.parametrize(("rule", "axis"), [("input-holds", 2), ("attribute-holds", 1)])
def test_an_attribute_that_contradicts_an_input_has_two_meanings(rule, axis):
    model = on_x("y = ReduceMean<axes=[1]>(x, a)", ANY, "int64[1] a = {2}", opset=18)
    assert f"--assume {rule}:ReduceMean_y" in refusal(model).hint
    assert_gives(mended(model, assume=rule), X.mean(axis, keepdims=True))


def test_an_opset_that_onnxruntime_has_no_kernels_for_is_raised():
    model = on_x("y = Add<broadcast=1, axis=1>(x, b)", given="float[3] b = {1, 2, 3}", opset=6)
    result = mended(model)
    assert findings(result) == [("opset-too-old", "Add_y", "forced")]
    assert_gives(result, X + np.float32([[1], [2], [3]]))
    assert onnx_mend.check(on_x("y = Relu(x)", opset=6)).ok


def with_function(body, own='"" : 18', imports='"" : 18, "own" : 1', call="own.F"):
    function = f'<domain: "own", opset_import: [{own}]> F (a) => (b) {{ {body} }}'
    text = f"g (float[2,3,4] x) => (float[2,3,4] y) {{ y = {call}(x) }} {function}"
    return proto(text, imports=imports)


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (with_function("b = ReduceMean<axes=[1]>(a)", call="Neg"), "opset-form"),
        (with_function("b = Neg(a)", own='"" : 11, "" : 18'), "opset-import"),
        (with_function("b = Neg(a)", imports='"" : 18, "own" : 1, "own" : 2'), "opset-import"),
        (on_x("y = Neg(x)", imports='"" : 18, "unused" : 1, "unused" : 2'), "opset-import"),
        (on_x("y = Mul(x, k)", given="float k = {-1}", ir_version=3), "ir-version-too-old"),
    ],
    ids=range(5),
)
def test_faults_that_no_node_of_the_result_shows_are_reported(model, code):
    result = mended(model)
    assert [it.code for it in result.repairs] == [code]
    assert_gives(result, -X)


@pytest.mark.parametrize(
    ("call", "wanted"),
    [("QuickGelu<alpha=1.0>", X / (1 + np.exp(-X))), ("Binarizer", np.float32(X > 0))],
)
def test_a_node_that_lost_its_domain(call, wanted):
    result = mended(on_x(f"y = {call}(x)"))
    assert [it.rule_id for it in result.repairs] == ["known-domain"]
    assert_gives(result, wanted)
    assert onnx_mend.check(on_x("y = Mystery(x)"), verify=False).ok


def test_an_early_layer_normalization_is_a_fault_unless_onnxruntime_wrote_it():
    body, scale = "y = LayerNormalization<epsilon=0.0>(x, s)", "float[4] s = {1, 1, 1, 1}"
    result = mended(on_x(body, given=scale, opset=13))
    assert_gives(result, (X - X.mean(-1, keepdims=True)) / X.std(-1, keepdims=True))
    assert onnx_mend.check(on_x(body, given=scale, imports='"" : 13, "com.microsoft" : 1')).ok
