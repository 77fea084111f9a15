"""Every way to write --input-shape."""

import numpy as np
import onnx
import pytest

import onnx_mend
from onnx_mend.cli import main
from onnx_mend.cli.flags import parse_shapes
from tests.repair.support import softmax
from tests.support import FIXTURES, noise, op_types, parse, run


def image(shape="1,3,8,8"):
    return parse(f"g (float[{shape}] x) => (float[?] y) {{ y = Relu(x) }}")


def typed(model, *texts, **options):
    return onnx_mend.repair(model, input_shapes=parse_shapes(texts), **options)


def inputs_after(model, *texts):
    return {
        name: list(shape) for name, shape in typed(model, *texts, verify=False).after.inputs.items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "x:2,3,16,4",
        "x:2x3x16x4",
        "x:2X3X16X4",
        "x: 2 \u00d7 3 \u00d7 16 \u00d7 4",
        "x:[2, 3, 16, 4]",
        "x[2,3,16,4]",
        "x:(2, 3, 16, 4)",
        "2,3,16,4",
        "2x3x16x4",
        "[2,3,16,4]",
        "(2,3,16,4,)",
        "*:2,_,16,4",
        "x=2,3,16,4,",
        "x=[2,3,16,4]",
        "[2 3 16 4]",
        "'x': torch.Size([2, 3, 16, 4])",
    ],
)
def test_spellings_of_one_shape(text):
    assert inputs_after(image(), text) == {"x": [2, 3, 16, 4]}


@pytest.mark.parametrize(
    "text",
    ["x:1,3,None,None", "x:1,3,-1,-1", "x:_,_,?,?", "1x3x-1x?", "1,3,*,*", "[1,3,null,null]"],
)
def test_each_free_dim_is_its_own(text):
    assert inputs_after(image(), text) == {"x": [1, 3, "x_dim2", "x_dim3"]}


def test_a_free_dim_keeps_a_name_that_ties_it_to_no_other_axis():
    assert inputs_after(image("n,3,s,s"), "?,3,?,?") == {"x": ["n", 3, "x_dim2", "x_dim3"]}


def test_the_rank_tells_a_product_from_a_name():
    assert inputs_after(image(), "Nx3xHxW") == {"x": ["N", 3, "H", "W"]}
    assert inputs_after(image("8"), "max_len") == {"x": ["max_len"]}


def test_a_shape_may_start_with_a_minus(tmp_path, capsys):
    onnx_mend.save_model(image(), tmp_path / "m.onnx")
    words = ["repair", str(tmp_path / "m.onnx"), "-o", str(tmp_path / "o.onnx"), "--no-verify"]
    assert main([*words, "--input-shape", "-1,3,8,8"]) == 0
    assert onnx_mend.load_model(tmp_path / "o.onnx").graph.inputs[0].shape[0] == "x_dim0"


@pytest.mark.parametrize(
    "words",
    [
        ["--input-shape", "a:0:n,4", "b:n,4"],
        ["--input_shape", "a:0:n,4;b:n,4"],
        ["--input-shape=a:0:n,4,b:n,4"],
        ["--input-shape", "a:0[n,4],b[n, 4]"],
        ["--input-shape", "a:0:nx4,b:nx4"],
    ],
)
def test_several_shapes_in_one_flag_before_the_model(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    text = 'g (float[1,4] "a:0", float[1,4] b) => (float[1,4] y) { y = Add("a:0", b) }'
    onnx_mend.save_model(parse(text), "run=1")
    assert main(["repair", *words, "run=1", "-o", "o.onnx", "--no-verify", "-q"]) == 0
    assert [it["shape"] for it in onnx_mend.inspect("o.onnx")["inputs"]] == [["n", 4]] * 2


def test_a_dash_is_no_output_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["repair", str(FIXTURES / "yolos/zeroed.onnx"), "-o", "-"]) == 2
    assert "standard output" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def step(past=5, seq=3):
    """One head of causal attention over a cache, exported at these lengths."""
    total = past + seq
    return parse(
        f"""g (float[1,{seq},4] x, int64[1,{total}] mask, float[1,1,{past},4] "past.key",
               float[1,1,{past},4] "past.value") => (float[1,{seq},4] y)
        <int64[4] heads = {{1,1,{seq},4}}, int64[4] row = {{1,1,1,{total}}},
         int64[3] back = {{1,{seq},4}}, float low = {{-1e9}}> {{
            q = Reshape(x, heads)
            k = Concat<axis = 2>("past.key", q)
            v = Concat<axis = 2>("past.value", q)
            kt = Transpose<perm = [0,1,3,2]>(k)
            s = MatMul(q, kt)
            m = Reshape(mask, row)
            b = Cast<to = 9>(m)
            kept = Where(b, s, low)
            c = Add(kept, causal)
            p = Softmax(c)
            o = MatMul(p, v)
            y = Reshape(o, back)
        }}""",
        causal=causal(past, seq),
    )


def causal(past, seq):
    return np.triu(np.full((1, 1, seq, past + seq), -1e9, np.float32), past + 1)


def assert_attends(model, batch, past, seq):
    x, keys, values = noise(batch, seq, 4), *noise(2, batch, 1, past, 4, seed=1)
    mask = np.ones((batch, past + seq), np.int64)
    mask[:, 1:2] = 0
    k, v = (np.concatenate([old, x[:, None]], 2) for old in (keys, values))
    scores = np.where(mask[:, None, None], x[:, None] @ k.swapaxes(2, 3), -1e9) + causal(past, seq)
    actual = run(model, x=x, mask=mask, **{"past.key": keys, "past.value": values})[0]
    np.testing.assert_allclose(actual, (softmax(scores) @ v)[:, 0], rtol=1e-4, atol=1e-5)


def test_a_relation_and_a_pattern_make_a_step_dynamic():
    result = typed(
        step(),
        "x:batch,seq,_",
        "mask:batch,past+seq",
        "past.*:batch,_,past,_",
        assume="continue-tables",
    )
    assert result.verified
    assert list(result.after.inputs["mask"]) == ["batch", "past + seq"]
    assert result.limits == []
    for sizes in [(1, 5, 3), (2, 9, 1), (3, 2, 7), (1, 0, 4)]:
        assert_attends(result.model, *sizes)


@pytest.mark.parametrize(
    ("past", "seq", "mask"), [(2, 6, []), (7, 1, ["mask:1,8"]), (0, 8, []), (0, 5, ["mask:1,5"])]
)
def test_a_move_may_keep_the_total_or_empty_the_cache(past, seq, mask):
    result = typed(step(), f"x:1,{seq},4", f"past.*:_,_,{past},_", *mask, assume="continue-tables")
    assert result.verified
    assert list(result.after.inputs["mask"]) == [1, past + seq]
    assert {"Shape", "Range", "Expand"}.isdisjoint(op_types(result.model))
    onnx.checker.check_model(result.to_proto(), full_check=True)
    assert_attends(result.model, 1, past, seq)


def test_an_exact_name_wins_over_a_pattern_and_a_later_pattern_over_an_earlier():
    model = parse("g (float[2] a1, float[2] a2, float[2] b) => (float[2] y) { y = Relu(b) }")
    assert inputs_after(model, "a2:k", "*:m", "a*:n") == {"a1": ["n"], "a2": ["k"], "b": ["m"]}


def test_several_inputs_in_one_flag_as_trtexec_takes_them():
    assert parse_shapes(["a:1x3,b:-1x4"]) == {"a": ["1x3"], "b": ["-1x4"]}


def test_text_whose_parts_name_no_axis_is_a_name():
    assert inputs_after(image("4,8"), "seq,seq-len") == {"x": ["seq", "seq-len"]}


def test_a_relation_that_the_file_declares_is_not_believed():
    model = parse('g (float[past] a, float["past + 1"] b) => (int64[1] y) { y = Shape(b) }')
    result = onnx_mend.repair(model, verify=False)
    assert run(result.model, a=noise(2), b=noise(7))[0] == [7]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1,3,4"], "names no input, and the model has 4: x, mask"),
        (["cache.*:1"], "no input that matches 'cache.*'"),
        (["*:1,2"], "input 'x' has the shape"),
        (["x:1,seq,4", "mask:1,pst+seq", "past.*:1,1,past,4"], "needs 'pst' .* mean 'past'"),
        (["x:1,seq,4", "mask:1,past+1", "past.*:1,1,past,4"], "is 8, where .* make past \\+ 1 6"),
        (["x:1,4*n,4"], "needs 'n' to be the name of an input's axis"),
        (["x:1,2+2,4"], "is always 4"),
        (["x:1,3a,4"], "cannot read the dim expression '3a'"),
    ],
)
def test_a_shape_that_does_not_fit_is_a_usage_error(texts, message):
    with pytest.raises(onnx_mend.UsageError, match=message):
        typed(step(), *texts)


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("frozen/bert-reference.onnx", ["*:2,16"]),
        ("frozen/bert-static.onnx", ["*:3,20"]),
        ("yolos/zeroed.onnx", ["2,3,64,96"]),
    ],
)
def test_a_pinned_model_computes_no_shape(path, texts):
    result = typed(FIXTURES / path, *texts, verify=False)
    assert {"Shape", "Size", "Range", "ConstantOfShape"}.isdisjoint(op_types(result.model))
