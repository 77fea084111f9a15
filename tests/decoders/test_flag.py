"""`--decoder` finds the inputs of a step by their use."""

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from tests.support import assert_same_results, noise, parse, run


def step(seq=1, past=6, enc=7, batch=1, mask_rows=1, more="", queries="Identity(heads)"):
    """Self and cross attention. No name tells anything, and the two masks may be as long."""
    text = f"""g (int64[{batch},{seq}] a, float[{batch},1,{mask_rows},{past + seq}] b,
                  float[{batch},1,1,{enc}] c, float[{batch},1,{past},4] d,
                  float[{batch},1,{enc},4] e {more})
            => (float[{batch},1,{seq},4] y, float[{batch},1,{past + seq},4] z) {{
        embedded = Gather(words, a)
        heads = Unsqueeze(embedded, one)
        x = {queries}
        z = Concat <axis = 2> (d, x)
        own_keys = Transpose <perm = [0, 1, 3, 2]> (z)
        own_scores = MatMul(x, own_keys)
        own_padded = Add(own_scores, b)
        seen = LessOrEqual(columns, rows)
        own_masked = {"Identity(own_padded)" if mask_rows > 1 else "Where(seen, own_padded, fill)"}
        own_weights = Softmax(own_masked)
        mixed = MatMul(own_weights, z)
        keys = Transpose <perm = [0, 1, 3, 2]> (e)
        scores = MatMul(mixed, keys)
        padded = Add(scores, c)
        weights = Softmax(padded)
        y = MatMul(weights, e)
    }}"""
    columns = np.arange(past + seq)
    constants = {"words": noise(9, 4), "one": np.array([1]), "fill": np.array(-1e4, np.float32)}
    return parse(text, columns=columns[None], rows=columns[past:, None], **constants)


def feeds(model):
    shapes = {value.name: value.shape.numpy() for value in model.graph.inputs}
    tokens = np.random.default_rng(0).integers(0, 9, shapes.pop("a"))
    return {"a": tokens} | {name: noise(*it, seed=ord(name)) for name, it in shapes.items()}


def restore(model, **options):
    return onnx_mend.repair(ir.to_proto(model), **{"decoder": True, "verify": False, **options})


def shapes_of(result):
    return {it.name: ",".join(map(str, it.shape)) for it in result.model.graph.inputs}


def assert_serves(result, model):
    assert_same_results(result.model, model, **feeds(model))


@pytest.mark.parametrize("batch", [1, 2])
def test_a_step_of_one_token_stays_one(batch):
    result = restore(step(batch=batch))
    assert shapes_of(result) == {
        "a": "batch,1",
        "b": "batch,1,1,past + 1",
        "c": "batch,1,1,enc",
        "d": "batch,1,past,4",
        "e": "batch,1,enc,4",
    }
    assert_serves(result, step(1, 11, 3, batch=3))


def test_the_command_names_what_it_took(tmp_path, capsys):
    ir.save(step(), tmp_path / "step.onnx")
    words = ["repair", f"{tmp_path}/step.onnx", "-o", f"{tmp_path}/out.onnx", "--decoder"]
    assert not main(words)
    assert "--assume causal-mask" in capsys.readouterr().out
    assert not main([*words, "--no-verify", "-v"])
    printed = "".join(capsys.readouterr())
    assert "d: [batch, 1, past, 4] (cache)" in printed
    assert "c: [batch, 1, 1, enc] (encoder's mask)" in printed
    assert "--assume causal-mask" in printed


def test_several_tokens_at_export_are_any_number():
    assert_serves(restore(step(seq=3)), step(5, 11, 3, batch=2))


def test_a_mask_for_each_query_follows_the_tokens():
    assert_serves(restore(step(seq=3, mask_rows=3)), step(5, 11, 3, mask_rows=5))


def test_one_token_becomes_several_on_the_users_word():
    assert_serves(restore(step(), assume="causal-mask"), step(5, 11, 3))


@pytest.mark.parametrize(("seq", "expected"), [(1, "batch,1"), (3, "batch,seq")])
def test_an_example_shows_whether_it_takes_several(seq, expected):
    other = step(seq, 4, 9)
    outputs = dict(zip("yz", run(other, **feeds(other))))
    result = restore(step(), examples=[(feeds(other), outputs)])
    assert shapes_of(result)["a"] == expected
    assert_serves(result, step(seq, 11, 3))


def test_a_shape_that_the_user_gives_names_the_others():
    shapes = shapes_of(restore(step(seq=3), input_shapes={"a": [1, "n"]}))
    assert (shapes["b"], shapes["d"]) == ("1,1,1,n + past", "1,1,past,4")


def test_a_number_that_the_user_gives_moves_the_step():
    assert_serves(restore(step(seq=3), input_shapes={"a": [1, 5]}), step(5, 11, 3))


def test_it_asks_about_a_number_that_may_be_one_for_each_token():
    model = step(more=", float[1] f", queries="Add(heads, f)")
    with pytest.raises(onnx_mend.RepairError, match="--input-shape f:seq or --input-shape f:1"):
        restore(model, assume="causal-mask")
    assert shapes_of(restore(model, assume="causal-mask", input_shapes={"f": [1]}))["f"] == "1"


def test_it_asks_about_a_cache_of_another_length():
    model = parse("""g (float[1,1,4] x, float[1,6,4] a, float[1,3,4] b)
            => (float[1,1,7] y, float[1,7,4] c, float[1,4,4] d) {
        c = Concat <axis = 1> (a, x)
        d = Concat <axis = 1> (b, x)
        keys = Transpose <perm = [0, 2, 1]> (c)
        scores = MatMul(x, keys)
        y = Softmax(scores)
    }""")
    with pytest.raises(onnx_mend.RepairError, match="--input-shape b:batch,past3,4"):
        restore(model)
    shapes = shapes_of(restore(model, input_shapes={"b": ["batch", "past3", 4]}))
    assert shapes == {"x": "batch,1,4", "a": "batch,past,4", "b": "batch,past3,4"}


def test_a_model_without_attention_is_no_decoder():
    model = parse("g (float[1,4] x) => (float[1,4] y) { y = Relu(x) }")
    with pytest.raises(onnx_mend.RepairError, match="no input holds tokens"):
        restore(model)


def test_a_step_that_is_dynamic_already_keeps_its_dims():
    first = restore(step(seq=3))
    assert shapes_of(restore(first.model)) == shapes_of(first)
