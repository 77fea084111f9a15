"""Which dims are taken for the batch: from a request, from --dynamic-batch, and from the file."""

import shlex

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from tests.batching.support import assert_rows, batched, findings, refusal, shapes
from tests.support import noise, parse, run


def dense(shape="1,2,4", result="1,8", target=(1, 8), annotations=""):
    text = f"""g (float[{shape}] x) => (float[{result}] y) {annotations} {{
        positive = Relu(x) y = Reshape(positive, target) }}"""
    return parse(text, target=list(target))


def convolution(shape="1,1,4,4"):
    text = f"g (float[{shape}] x) => (float[?,?,?,?] y) {{ y = Conv(x, w) }}"
    return parse(text, w=noise(2, 1, 3, 3))


def recurrent(steps=5):
    return parse(
        f"""g (float[{steps},1,3] x, float[1,1,2] h) => (float[?,1,1,2] y, float[1,1,2] last) {{
        y, last = GRU <hidden_size = 2> (x, w, r, "", "", h) }}""",
        w=noise(1, 6, 3),
        r=noise(1, 6, 2),
    )


def stepped():
    return parse("g (float[1,4] x, float[1] t) => (float[1,4] y) { y = Mul(x, t) }")


@pytest.mark.parametrize("name", ["batch", "batch_size", "N", "b"])
def test_a_name_settles_it(name):
    result = batched(dense(), input_shapes={"x": [name, 2, 4]})
    assert shapes(result.model.graph.outputs) == [f"[{name},8]"]
    assert findings(result, "batch-added")[0].grade == "forced"


def test_an_operator_settles_it():
    assert findings(batched(convolution(), input_shapes={"x": ["k", 1, 4, 4]}), "batch-added")


def test_the_place_alone_is_an_assumption():
    request = {"input_shapes": {"x": ["k", 2, 4]}}
    assert refusal(dense(), **request).rule_id == "only-axis-of-one"
    assert batched(dense(), assume="only-axis-of-one", **request).ok


@pytest.mark.parametrize(
    ("model", "request_"), [(recurrent(1), {"x": ["k", 1, 3]}), (dense(), {"x": ["seq", 2, 4]})]
)
def test_a_sequence_of_one_is_no_batch(model, request_):
    result = batched(model, input_shapes=request_, strict=False, force=True)
    assert not findings(result, "batch-added")


def test_other_dims_are_restored_at_batch_one_first():
    model = dense("1,6,4", "1,6,2,2", (1, 6, 2, 2))
    result = batched(model, input_shapes={"x": ["batch", "seq", 4]}, strict=False)
    x = noise(3, 5, 4)
    np.testing.assert_array_equal(run(result.model, x=x)[0], np.maximum(x, 0).reshape(3, 5, 2, 2))


def test_a_number_pins_the_batch_on_any_axis():
    result = batched(recurrent(), input_shapes={"x": [5, 4, 3], "h": [1, 4, 2]}, verify=True)
    assert shapes(result.model.graph.outputs) == ["[5,1,4,2]", "[1,4,2]"]


def test_a_number_for_the_batch_and_another_for_a_length():
    model = dense("1,6,4", "1,6,2,2", (1, 6, 2, 2))
    result = batched(model, input_shapes={"x": [3, 5, 4]}, strict=False, verify=True)
    assert shapes(result.model.graph.outputs) == ["[3,5,2,2]"]


def pair(body, result):
    return parse(f"g (float[1,4] a, float[1,4] b) => (float[{result}] y) {{ {body} }}")


def test_axes_without_names_are_one_batch():
    result = batched(pair("y = Add(a, b)", "1,4"), dynamic_axes={"a": [0], "b": [0]}, strict=False)
    assert len(set(shapes([*result.model.graph.inputs, *result.model.graph.outputs]))) == 1


def test_two_batches_meet_in_a_table_of_scores():
    model = pair("y = Gemm <transB = 1> (a, b)", "1,1")
    result = batched(model, input_shapes={"a": ["image_batch", 4], "b": ["text_batch", 4]})
    a, b = noise(2, 4), noise(3, 4, seed=1)
    np.testing.assert_allclose(run(result.model, a=a, b=b)[0], a @ b.T, rtol=1e-5)


def test_two_batches_in_one_axis_are_refused():
    names = {"a": ["image_batch", 4], "b": ["text_batch", 4]}
    assert "one name" in refusal(pair("y = Add(a, b)", "1,4"), input_shapes=names).hint


@pytest.mark.parametrize(
    ("model", "inputs", "told"),
    [
        (dense(), ["[batch,2,4]"], "axis 0 of x, y"),
        (convolution(), ["[batch,1,4,4]"], "axis 0 of x, y"),
        (recurrent(), ["[5,batch,3]", "[1,batch,2]"], "axis 1 of x, h, last and axis 2 of y"),
        (recurrent(1), ["[1,batch,3]", "[1,batch,2]"], "axis 1 of x, h, last and axis 2 of y"),
    ],
)
def test_dynamic_batch_finds_and_names_the_axes(model, inputs, told):
    result = batched(model, dynamic_batch=True, verify=True)
    assert shapes(result.model.graph.inputs) == inputs
    assert told in findings(result, "batch-added")[0].message
    assert_rows(result, model)


@pytest.mark.parametrize(("declared", "name"), [("2", "batch"), ("N", "N"), ("unk__7", "batch")])
def test_dynamic_batch_on_a_batch_that_was_not_one(declared, name):
    result = batched(convolution(f"{declared},1,4,4"), dynamic_batch=True)
    assert shapes(result.model.graph.inputs) == [f"[{name},1,4,4]"]
    assert findings(result, "batch-axes")[0].message == f"{name} is axis 0 of x"


@pytest.mark.parametrize(
    ("model", "answers"),
    [(stepped(), 2), (dense("1,1,8"), 2), (dense("2,4"), 1), (dense("8,1"), 1)],
)
def test_dynamic_batch_asks_and_each_answer_can_be_pasted(model, answers, tmp_path):
    found = refusal(model, dynamic_batch=True)
    flags = found.hint.removeprefix("say so with ").split(" or ")
    assert (found.code, len(flags)) == ("batch-ambiguous", answers)
    ir.save(model, tmp_path / "m.onnx")
    command = ["repair", str(tmp_path / "m.onnx"), "-o", str(tmp_path / "out.onnx"), "--no-verify"]
    for flag in flags:
        assert main([*command, "--dynamic-batch", *shlex.split(flag)]) == 0


def test_an_input_that_is_left_out_is_shared():
    result = batched(stepped(), input_shapes={"x": ["batch", 4]})
    assert "all rows share t" in findings(result, "batch-added")[0].message
    assert_rows(result, stepped())


@pytest.mark.parametrize(
    "model",
    [
        dense("batch,2,4"),
        dense("batch,2,4", "batch,8", (1, -1)),
        dense("batch,2,4", "1,8", (1, -1)),
        dense("batch,2,4", "?,?", annotations="<float[1,2,4] positive>"),
    ],
)
def test_a_relabelled_batch_is_mended_unasked(model):
    result = onnx_mend.repair(model, strict=True)
    assert findings(result, "batch-added")[0].node == "Reshape_y"
    assert_rows(result, dense())


@pytest.mark.parametrize(
    "model",
    [
        dense("batch,2,4", "1,n", (1, -1), "<float[1,2,4] positive>"),
        dense("batch,2,4", "batch,8", (-1, 8), "<float[1,2,4] positive>"),
        dense("batch,2,4", "2,8", (2, 8)),
        parse(
            "g (float[batch,4] x, float[1,2] h) => (float[1,6] y) { y = Concat <axis=1> (x, h) }"
        ),
        parse("g (float[batch,4] x) => (float[1,4] y) { y = ReduceMean(x, first) }", first=[0]),
        parse("g (float[batch,4] x) => (float[4] y) { y = Gather(x, first) }", first=0),
    ],
    ids=["joined", "stale", "two-rows", "other-row", "mean", "first-row"],
)
def test_a_declared_batch_is_left_alone(model):
    assert not findings(onnx_mend.repair(model, verify=False, force=True), "batch-added")


def relabelled(body, result, batch="batch", more=""):
    text = f"""g (float[{batch},3,4] x {more}) => (float[{result}] y) <float[1,3,4] stale> {{
        stale = Neg(x) {body} }}"""
    return parse(text, lines=[-1, 4], whole=[12], row=[1, 12], first=[0])


@pytest.mark.parametrize(
    ("body", "result", "more"),
    [
        ("y = Reshape(stale, whole)", "12", ""),
        ("flat = Reshape(stale, row) y = Add(flat, shared)", "1,12", ", float[1,12] shared"),
        ("flat = Reshape(stale, lines) y = Unsqueeze(flat, first)", "1,3,4", ""),
        ("flat = Flatten <axis = 2> (stale) y = Softmax <axis = 0> (flat)", "3,4", ""),
    ],
    ids=["no-room", "shared-input", "unsqueezed", "mixed"],
)
def test_the_solver_is_left_no_batch_that_was_one(body, result, more):
    mended = onnx_mend.repair(relabelled(body, result, more=more), verify=False)
    assert findings(mended, "batch-added")
    assert not findings(mended, "baked-reshape")
    assert_rows(mended, relabelled(body, result, 1, more))


def test_a_relabelled_batch_that_is_tied_together_with_a_length():
    model = parse(
        """g (float[batch,n,2] x) => (float[1,3,3] y) <float[1,3,2] stale> {
        stale = Neg(x) cells = Reshape(stale, long) y = Concat <axis = 2> (cells, ones) }""",
        long=[1, -1, 2],
        ones=np.ones((1, 3, 1), np.float32),
    )
    result, x = onnx_mend.repair(model, verify=False), noise(2, 5, 2)
    assert findings(result, "batch-added")[0].grade == "forced"
    np.testing.assert_array_equal(run(result.model, x=x)[0], np.dstack([-x, np.ones((2, 5, 1))]))


def test_restore_sizes_alone_adds_the_batch_in_the_same_way():
    result = onnx_mend.run_passes(dense(), "restore-sizes", input_shapes={"x": ["batch", 2, 4]})
    assert findings(result, "batch-added")
    assert_rows(result, dense())
    assert [it.name for it in result.timings][1:] == ["hold-batch", "restore-sizes", "add-batch"]


def joined_and_parted(middle, batch="batch"):
    return parse(
        f"""g (float[{batch},2,4] x) => (float[{batch},2,4] y) <float[1,2,4] stale> {{
        stale = Neg(x) joined = Reshape(stale, long) done = {middle} y = Reshape(done, apart) }}""",
        long=[1, -1, 4],
        apart=[-1, 2, 4],
        w=noise(4, 4),
    )


@pytest.mark.parametrize("middle", ["Tanh(joined)", "MatMul(joined, w)", "Softmax(joined)"])
def test_rows_that_are_joined_and_stay_apart_are_healthy(middle):
    assert not findings(onnx_mend.repair(joined_and_parted(middle), verify=False), "batch-added")


def test_rows_that_are_joined_and_mixed_are_parted_by_assumption():
    middle = "Softmax <axis = 1> (joined)"
    result = onnx_mend.repair(joined_and_parted(middle))
    assert findings(result, "batch-added")[0].rule_id == "literal-one-is-batch"
    assert_rows(result, joined_and_parted(middle, 1))


def test_a_relabelled_index_into_joined_rows_is_each_row_s_own():
    def peaks(batch, n):
        return parse(
            f"""g (float[{batch},{n},4] x) => (float[1,1,4] y) <float[1,6] first> {{
            first = Gather <axis = 2> (x, zero)  at = ArgMax <axis = 1> (first)
            flat = Flatten <axis = 2> (x)  rows = Gather(flat, at)  front = Shape(at)
            to = Concat <axis = 0> (front, four)  y = Reshape(rows, to) }}""",
            zero=0,
            four=[4],
        )

    assert_rows(
        onnx_mend.repair(peaks("batch", "steps"), input_shapes={"x": ["batch", 6, 4]}), peaks(1, 6)
    )


def traced(rows, pick="row{0} = Gather(x, i{0})"):
    """`for i in range(len(x)): y[i] = softmax(x[i])`, as a tracer saw it."""
    steps = "".join(
        f"""{pick.format(i)} soft{i} = Softmax(row{i}) update{i} = Reshape(soft{i}, one_row)
        y{i + 1} = ScatterND(y{i}, at{i}, update{i}) """
        for i in range(rows)
    )
    constants = {f"i{i}": i for i in range(rows)} | {f"at{i}": [[i]] for i in range(rows)}
    return parse(
        f"""g (float[batch,4] x) => (float[batch,4] y{rows}) {{
        shape = Shape(x) y0 = ConstantOfShape(shape) {steps} }}""",
        **constants,
        one_row=[1, 4],
        zero=[0],
        one=[1],
    )


@pytest.mark.parametrize(
    "pick",
    [
        "row0 = Gather(x, i0)",
        "row0 = Slice(x, zero, one, zero)",
        "rows = SplitToSequence(x) row0 = SequenceAt(rows, i0)",
    ],
)
def test_a_loop_that_was_traced_at_one_row_serves_all(pick):
    assert_rows(onnx_mend.repair(traced(1, pick), strict=True), traced(1, pick))


def test_a_loop_that_was_traced_at_two_rows_is_refused():
    found = refusal(traced(2), input_shapes={})
    assert (found.code, found.node) == ("rows-unrolled", "Gather_row0")


def listed_as_inputs(batch=1):
    text = f"""g (float[{batch},2,4] x, float[4] w, int64[2] target) => (float[1,8] y) {{
        scaled = Mul(x, w) y = Reshape(scaled, target) }}"""
    return parse(text, w=noise(4), target=[1, -1])


@pytest.mark.parametrize(
    ("batch", "options"), [(1, {"dynamic_batch": True}), ("batch", {"sample": {}})]
)
def test_an_initializer_that_decides_a_size_becomes_a_constant(batch, options):
    result = onnx_mend.repair(listed_as_inputs(batch), strict=True, **options)
    assert [value.name for value in result.model.graph.inputs] == ["x", "w"]
    assert "'target'" in findings(result, "input-made-constant")[0].message
    assert_rows(result, listed_as_inputs())


def test_initializers_stay_inputs_unless_that_is_needed_or_asked():
    def inputs(result):
        return [value.name for value in result.model.graph.inputs]

    assert inputs(onnx_mend.repair(listed_as_inputs(), verify=False)) == ["x", "w", "target"]
    assert inputs(onnx_mend.run_passes(listed_as_inputs(), "drop-initializer-inputs")) == ["x"]


def test_a_default_that_is_a_size_is_weighed_and_the_others_stay_inputs():
    text = """g (float[20] x, float count, float[1] shift) => (float[1] y) {
        total = ReduceSum(x) mean = Div(total, count) y = Add(mean, shift) }"""
    model = parse(text, count=np.float32(20), shift=np.float32([2]))
    with pytest.raises(onnx_mend.RepairError, match="number-by-chance"):
        onnx_mend.repair(model, input_shapes={"x": ["n"]})
    result = onnx_mend.repair(model, input_shapes={"x": ["n"]}, assume="mean")
    assert [value.name for value in result.model.graph.inputs] == ["x", "shift"]
    assert "'count'" in findings(result, "input-made-constant")[0].message
    x = noise(7)
    np.testing.assert_allclose(run(result.model, x=x, shift=np.float32([5]))[0], x.mean() + 5, 1e-5)
