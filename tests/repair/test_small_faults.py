"""Expand's shape, Resize's scales, Upsample, placeholder dims and false annotations."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from tests.repair.support import assert_computes, findings, nearest, refusal, repaired
from tests.support import assert_same_results, noise, op_types, parse, run


def dims_of(value):
    return [dim if isinstance(dim, int) else dim.value for dim in value.shape]


@pytest.mark.parametrize(
    "shape",
    [
        "shape = Constant <value_ints = [3, -1, -1]> ()",
        "shape = Constant <value = int32[3] {3, 1, 1}> ()",
        """three = Constant <value_ints = [3]> ()
        rows = Shape <end = 1> (x)
        keep = Constant <value_ints = [-1]> ()
        shape = Concat <axis = 0> (three, rows, keep)""",
        """three = Constant <value_int = 3> ()
        first = Constant <value_int = 0> ()
        all = Shape(x)
        rows = Gather(all, first)
        keep = Constant <value = int32 {-1}> ()
        shape = Concat <axis = 0> (three, rows, keep)""",
    ],
)
def test_an_invalid_expand_shape_is_mended(shape):
    model = parse(f"g (float[n,m] x) => (float[3,n,m] y) {{ {shape}\n y = Expand(x, shape) }}")
    result = onnx_mend.run_passes(model, "materialise-expand")
    assert findings(result, "expand-shape")[0].node == "Expand_y"
    onnx.checker.check_model(ir.to_proto(result.model), full_check=True)
    assert_computes(result, lambda x: np.stack([x] * 3), (2, 5), (4, 1))


def test_a_constant_that_a_reshape_shares_keeps_its_minus_one():
    model = parse(
        """g (float[n,1] x) => (float[n,6] y) {
        wide = Expand(x, shape)
        y = Reshape(wide, shape) }""",
        shape=[-1, 6],
    )
    assert_computes(repaired(model), lambda x: np.tile(x, 6), (1, 1), (4, 1))


IDIOM = """count = Shape(asked)
    ones = ConstantOfShape <value = int64[1] {1}> (count)
    minus = Constant <value_int = -1> ()
    marks = Mul(ones, minus)
    kept = Equal(asked, marks)
    shape = Where(kept, ones, asked)
    y = Expand(token, shape)"""


def test_the_exporters_idiom_is_simplified_and_is_no_fault():
    model = parse(
        f"""g (float[n,4] x) => (float[n,4] y) {{
        rows = Shape <end = 1> (x)
        asked = Concat <axis = 0> (rows, keep)
        {IDIOM} }}""",
        keep=[-1],
        token=noise(1, 4),
    )
    result = onnx_mend.run_passes(model, "materialise-expand")
    assert op_types(result.model) == ["Shape", "Concat", "Expand"]
    assert not result.diagnostics
    assert_same_results(result.model, model, x=noise(3, 4))


def test_the_idiom_stays_where_the_minus_one_comes_at_run_time():
    model = parse(f"g (int64[2] asked) => (float[n,4] y) {{ {IDIOM} }}", token=noise(1, 4))
    assert run(repaired(model).model, asked=np.array([3, -1]))[0].shape == (3, 4)


def resize_model(inputs, before="", **constants):
    return parse(
        f"""g (float[b,1,2,3] x) => (float[b,1,?,?] y) {{ {before}
        y = Resize <mode = "nearest"> (x, "", {inputs}) }}""",
        **constants,
    )


DOUBLE = np.float32([1, 1, 2, 2])
SIZES = "lead = Shape <end = 2> (x)\n sizes = Concat <axis = 0> (lead, sides)\n"


@pytest.mark.parametrize(
    "model",
    [
        resize_model("scales", scales=DOUBLE.astype(np.float16)),
        resize_model("scales", "scales = Cast <to = 10> (wide)", wide=DOUBLE),
        resize_model(
            "scales, sizes",
            SIZES + "scales = Cast <to = 10> (none)",
            none=np.float32([]),
            sides=[4, 6],
        ),
        resize_model("scales, sizes", SIZES, scales=DOUBLE, sides=[4, 6]),
    ],
    ids=["float16", "cast to float16", "empty behind a cast", "the same as the sizes"],
)
def test_invalid_scales_are_mended(model):
    result = repaired(model)
    assert findings(result, "resize-scales")[0].grade == "forced"
    assert_computes(result, lambda x: nearest(x, 4, 6), (2, 1, 2, 3))


def test_scales_at_odds_with_sizes_are_refused_until_set():
    model = resize_model("scales, sizes", SIZES, scales=DOUBLE, sides=[6, 9])
    assert refusal(model).node == "Resize_y"
    result = repaired(model, overrides={"Resize_y": {2: 6, 3: 9}})
    assert_computes(result, lambda x: nearest(x, 6, 9), (2, 1, 2, 3))


@pytest.mark.parametrize("opset", [10, 11, 13, 18])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_an_upsample_after_an_opset_bump_samples_the_same_points(opset, mode):
    text = f'g (float[b,1,h,w] x) => (float[b,1,?,?] y) {{ y = Upsample <mode = "{mode}"> (x, s) }}'
    scales = np.float32([1, 1, 2, 3])
    result = repaired(parse(text, opset, s=scales))
    assert_same_results(result.model, parse(text, 9, s=scales), x=noise(2, 1, 3, 4))


@pytest.mark.parametrize("unknown", ["-1", '"?"', "N"])
def test_placeholder_dims_get_names_of_their_own(unknown):
    shape = f"{unknown},2,{unknown},{unknown}"
    result = repaired(
        parse(f"""g (float[{shape}] x) => (float[{shape}] y) {{
        y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x) }}""")
    )
    assert findings(result, "placeholder-dim")
    assert dims_of(result.model.graph.inputs[0]) == ["x_dim0", 2, "x_dim2", "x_dim3"]
    assert dims_of(result.model.graph.outputs[0]) == ["x_dim0", 2, "x_dim2//2", "x_dim3//2"]


def test_a_false_output_dim_is_reported_and_corrected():
    result = repaired(parse("g (float[n,4] x) => (float[n,5] y) { y = Concat <axis = 0> (x, x) }"))
    assert findings(result, "false-annotation")[0].message == "y is declared [n,5] and is [2*n,4]"
    assert dims_of(result.model.graph.outputs[0]) == ["2*n", 4]


def test_a_stale_annotation_does_not_fold_a_shape():
    model = parse("""g (float[n,4] x) => (int64[2] y) <float[1,4] act> {
        act = Relu(x)
        y = Shape(act) }""")
    assert_computes(repaired(model), np.shape, (3, 4))


def test_an_outputs_own_dim_name_survives():
    result = repaired(parse("g (float[n] x) => (float[twice] y) { y = Concat <axis = 0> (x, x) }"))
    assert dims_of(result.model.graph.outputs[0]) == ["twice"]


def test_onnx_ir_evaluates_the_annotations():
    model = parse("""g (float[b,1,h,w] x) => (float[?,?] y) {
        low = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (x)
        y = Flatten(low) }""")
    declared = repaired(model).model.graph.outputs[0].shape[1]
    assert declared.evaluate({"h": 9, "w": 12}) == run(model, x=noise(1, 1, 9, 12))[0].shape[1]


def test_a_dim_that_a_weight_fixes_is_a_limit_and_no_fault():
    model = parse("g (float[n,k] x) => (float[n,3] y) { y = MatMul(x, w) }", w=noise(4, 3))
    result = repaired(model)
    assert [(found.code, found.severity) for found in result.diagnostics] == [
        ("dim-fixed", "warning")
    ]
    assert [str(limit) for limit in result.limits] == ["k == 4"]


@pytest.mark.parametrize("claim", ["3", "n"])
def test_a_length_that_follows_the_data_is_not_declared_as_a_size(claim):
    result = repaired(parse(f"g (float[n] x) => (int64[1,{claim}] y) {{ y = NonZero(x) }}"))
    assert dims_of(result.model.graph.outputs[0]) == [1, "unknown_0"]


def test_a_minus_one_between_unrelated_dims_is_healthy():
    model = parse(
        """g (float[b,4] x, float[n,m] z) => (float[b,?] y) {
        rows = Shape <end = 1> (x)
        target = Concat <axis = 0> (rows, rest)
        y = Reshape(z, target) }""",
        rest=[-1],
    )
    assert not repaired(model).diagnostics
