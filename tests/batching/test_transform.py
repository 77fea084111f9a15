"""The form of the result: where the batch is, which nodes a Loop runs, and what is refused."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from tests.batching.support import assert_rows, batched, findings, refusal, row_loops, shapes
from tests.support import noise, op_types, parse, run


def model_of(body, result="1,6,4", opset=18, shape="1,6,4", **constants):
    return parse(f"g (float[{shape}] x) => (float[{result}] y) {{ {body} }}", opset, **constants)


def test_heads_and_tokens_that_share_an_axis_with_the_batch_need_no_new_node():
    model = model_of(
        """turned = Transpose <perm = [1, 0, 2]> (x) tokens = Reshape(turned, flat)
        dense = Gemm(tokens, w) heads = Reshape(dense, split)
        q = Transpose <perm = [1, 0, 2]> (heads) k = Transpose <perm = [1, 2, 0]> (heads)
        scores = MatMul(q, k) y = Reshape(scores, whole)""",
        "1,2,6,6",
        flat=[6, 4],
        w=noise(4, 4),
        split=[6, 2, 2],
        whole=[1, 2, 6, 6],
    )
    result = batched(model)
    assert op_types(result.model) == op_types(model)
    assert [node.name for node in result.model.graph] == [node.name for node in model.graph]
    assert_rows(result, model)


def test_tokens_are_repeated_for_each_image():
    model = model_of("y = Concat <axis = 1> (a, b, x)", "1,9,4", a=noise(1, 1, 4), b=noise(1, 2, 4))
    result = batched(model)
    assert shapes(result.model.graph.outputs) == ["[batch,9,4]"]
    assert_rows(result, model)


@pytest.mark.parametrize(
    ("body", "before", "after", "told"),
    [
        ("y = Reshape(x, flat)", "6,4", "[6*batch,4]", "merged into axis 0"),
        ("y = Squeeze(x, zero)", "6,4", "[batch,6,4]", "gains a first axis"),
        ("y = ReduceSum <keepdims = 0> (x)", "", "[batch]", "gains a first axis"),
    ],
)
def test_an_output_without_an_axis_of_size_one(body, before, after, told):
    model = model_of(body, before, flat=[-1, 4], zero=[0])
    model.graph.outputs[0].shape = model.graph.outputs[0].shape or ir.Shape([])
    result = batched(model, verify=True)
    assert shapes(result.model.graph.outputs) == [after]
    assert told in findings(result, "batch-output")[0].message
    assert_rows(result, model)


def test_rows_that_are_merged_with_a_dynamic_length_are_told():
    result = batched(model_of("y = Reshape(x, flat)", "n,4", shape="1,n,4", flat=[-1, 4]))
    assert "in the order [batch, ...]" in findings(result, "batch-output")[0].message


def test_outputs_that_no_row_decides():
    model = parse(
        """g (float[1,4] x) => (float[1,4] x, float[1,4] y, float[1,3] priors, float[3] strides) {
        y = Identity(x) }""",
        priors=noise(1, 3),
        strides=noise(3),
    )
    result = batched(model)
    assert shapes(result.model.graph.outputs) == ["[batch,4]", "[batch,4]", "[batch,3]", "[3]"]
    assert_rows(result, model)


SELECT = """positive = Greater(flat, nought) found = NonZero(positive)
    chosen = Gather(flat, found) total = ReduceSum <keepdims = 0> (chosen)"""


@pytest.mark.parametrize("opset", [9, 11, 18])
def test_a_loop_runs_the_smallest_region(opset):
    body = f"before = Tanh(x) flat = Reshape(before, all) {SELECT} y = Mul(before, total)"
    model = model_of(body, opset=opset, all=[-1], nought=np.float32(0))
    result = batched(model)
    assert row_loops(result) == [["NonZero", "Gather", "ReduceSum"]]
    assert findings(result, "batch-loop")[0].node == "NonZero_found"
    assert_rows(result, model)


def test_an_output_of_another_length_for_each_row_is_refused_by_name():
    body = "flat = Reshape(x, all) found = NonZero(flat) y = Gather(flat, found)"
    found = refusal(model_of(body, "1,24", all=[-1]))
    assert (found.code, found.node) == ("rows-not-stackable", "NonZero_found")
    assert "'y'" in found.message


def test_a_window_at_each_rows_own_position():
    model = parse(
        """g (int64[1] at) => (float[1,2] y) {
        end = Add(at, two) y = Slice(table, at, end, one) }""",
        table=noise(1, 9),
        two=[2],
        one=[1],
    )
    assert_rows(batched(model), model, at=np.array([0, 5, 2]))


def test_an_unknown_operator_alone_is_looped():
    model = parse(
        """g (float[1,6,4] x) => (float[1,6,4] y) <float[1,6,4] odd> {
        before = Tanh(x) odd = com.microsoft.SampleOp(before) y = Softmax <axis = 0> (odd) }"""
    )
    result = batched(model)
    assert row_loops(result) == [["SampleOp"]]
    assert_rows(result, model)


def test_local_functions_are_batched():
    model = parse(
        """g (float[1,6,4] x) => (float[1,24] y) { y = local.Flat(x) }
        <domain: "local", opset_import: ["" : 18]>
        Flat (a) => (b) { soft = Softmax <axis = 0> (a) sum = Add(soft, a)
            b = Flatten <axis = 0> (sum) }"""
    )
    assert_rows(batched(model), model)


def test_branches_that_the_batch_of_one_decided_are_inlined():
    def squeeze(name, source):
        return f"""{name} = If (is_one) <
            then_branch = t () => (float[?,?] out) <int64[1] axes = {{0}}> {{
                out = Squeeze({source}, axes) }},
            else_branch = e () => (float[?,?,?] out) {{ out = Identity({source}) }}>"""

    model = model_of(
        f"""rows = Shape <end = 1> (x) is_one = Equal(rows, one) turned = Neg(x)
        {squeeze("a", "x")} {squeeze("b", "turned")}
        product = Mul(a, b) y = Unsqueeze(product, zero)""",
        one=[1],
        zero=[0],
    )
    result = batched(model)
    assert "If" not in op_types(result.model)
    assert_rows(result, model)


def test_empty_scales_stay_in_the_body_of_their_resize():
    model = model_of(
        """y = Loop (once, yes) <body = b (int64 i, bool c) => (bool d, float[1,6,8] wide)
            <float[0] none = {}, int64[3] to = {1, 6, 8}>
            { d = Identity(c) wide = Resize(x, "", none, to) }>""",
        "1,1,6,8",
        once=1,
        yes=True,
    )
    onnx.checker.check_model(ir.to_proto(batched(model).model), full_check=True)


def test_a_sequence_that_a_loop_fills():
    model = model_of(
        """empty = SequenceEmpty() full = Loop (three, yes, empty) <body = b (int64 i, bool c,
            seq(float[?,?]) s) => (bool d, seq(float[?,?]) t) {
            d = Identity(c) item = Gather <axis = 1> (x, i) t = SequenceInsert(s, item) }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (full)""",
        "1,3,4",
        three=3,
        yes=True,
    )
    result = batched(model)
    assert row_loops(result) == []
    assert_rows(result, model)


@pytest.mark.parametrize("opset", [7, 8, 9, 10, 11, 12])
def test_old_opsets_keep_their_forms(opset):
    model = model_of(
        """joined = Concat <axis = 1> (token, x) first = Squeeze <axes = [0]> (joined)
        soft = Softmax <axis = 0> (first) mean = ReduceMean <axes = [0]> (soft)
        y = Reshape(mean, row)""",
        "1,4",
        opset,
        token=noise(1, 1, 4),
        row=[1, 4],
    )
    result = batched(model)
    assert (result.model.opset_imports[""], row_loops(result)) == (opset, [])
    assert_rows(result, model)


def test_each_row_draws_its_own_noise():
    model = model_of("drawn = RandomNormal <shape = [1, 6, 4]> () y = Add(x, drawn)")
    first, second = run(batched(model).model, x=np.zeros((2, 6, 4), np.float32))[0]
    assert not np.allclose(first, second)


def test_dynamic_quantisation_stays_across_the_batch_and_is_reported():
    model = model_of(
        "q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero)"
    )
    result = batched(model)
    assert op_types(result.model) == op_types(model)
    assert findings(result, "batch-quantisation")[0].node == "DynamicQuantizeLinear_q"


def test_a_length_that_does_not_divide_a_row_still_fails():
    body = "flat = Reshape(x, pairs) soft = Softmax(flat) y = Reshape(soft, row)"
    model = model_of(body, "1,?", shape="1,seq", pairs=[-1, 2], row=[1, -1])
    result = batched(model)
    assert_rows(result, model, x=noise(3, 4))
    with pytest.raises(Exception, match="Reshape"):
        run(result.model, x=noise(2, 3))


def test_a_target_that_is_fed():
    model = parse(
        """g (float[1,6,4] x, int64[3] target) => (float[1,?,?] y) {
        cut = Reshape(x, target) y = Softmax <axis = 1> (cut) }"""
    )
    result = batched(model, input_shapes={"x": ["batch", 6, 4]})
    x, target = noise(2, 6, 4), np.array([0, -1, 3])
    alone = [run(model, x=row[None], target=target)[0] for row in x]
    np.testing.assert_allclose(run(result.model, x=x, target=target)[0], np.concatenate(alone))


def test_a_second_repair_finds_nothing_to_do():
    body = f"flat = Reshape(x, all) {SELECT} y = Mul(x, total)"
    once = batched(model_of(body, all=[-1], nought=np.float32(0)))
    assert not onnx_mend.repair(once.model).diagnostics


def test_an_opset_with_the_old_broadcasting_is_raised():
    result = batched(model_of("y = Reshape(x, row)", "1,24", opset=6, row=[1, 24]))
    x = noise(3, 6, 4)
    assert result.model.opset_imports[""] == 7
    np.testing.assert_array_equal(run(result.model, x=x)[0], x.reshape(3, 24))


def test_positions_that_start_where_each_row_says():
    model = parse(
        """g (int64[1] at) => (int64[1,3] y) { start = Squeeze(at) end = Add(three, start)
        positions = Range(start, end, one) y = Unsqueeze(positions, first) }""",
        three=3,
        one=1,
        first=[0],
    )
    result = batched(model)
    assert row_loops(result) == []
    assert_rows(result, model, at=np.array([0, 5, 2]))


def test_explain_tells_where_the_batch_is():
    body = f"flat = Reshape(x, all) {SELECT} y = Mul(x, total)"
    model = model_of(body, all=[-1], nought=np.float32(0))
    result = batched(model, explain=["Reshape_flat", "Gather_chosen"])
    assert {found.message for found in findings(result, "explanation")} >= {
        "flat has the rows merged into axis 0, in the order [batch, ...]",
        "it runs once for each row, because of NonZero_found",
    }
