"""The builder for run-time shapes."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from onnx_mend import ShapeBuilder, UsageError
from tests.support import noise, op_types, parse, run

OPSETS = [9, 11, 13, 18]


def started(opset=18, inputs="float[a,b,c] x", body="z = Identity(x)", **constants):
    model = parse(f"g ({inputs}) => (float[?] z) {{ {body} }}", opset, **constants)
    return model, ShapeBuilder(model.graph)


def finished(model, *values, dtype=ir.DataType.INT64):
    model.graph.outputs.clear()
    for value in values:
        value.dtype = dtype
        model.graph.outputs.append(value)
    return model


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize(("batch", "seq"), [(1, 1), (2, 9), (5, 3)])
def test_the_qwen_rotary_expand(opset, batch, seq):
    inv_freq = noise(6)
    model, builder = started(
        opset,
        "int64[3,batch,seq] ids",
        "z = Identity(inv_freq)",
        inv_freq=inv_freq[None, None, :, None],
    )
    expanded = builder.expand("inv_freq", [3, builder.dim("ids", 1), -1, 1])
    (actual,) = run(
        finished(model, expanded, dtype=ir.DataType.FLOAT), ids=np.zeros((3, batch, seq), np.int64)
    )
    np.testing.assert_array_equal(
        actual, np.broadcast_to(inv_freq[:, None], (3, batch, 6, 1)), strict=True
    )


@pytest.mark.parametrize("opset", OPSETS)
def test_arithmetic_is_pythons(opset):
    def entries(a, b, c):
        return [a // 2, (a - b) // 3, b % 4, a * c + 1, 7 - c, -a, b // c]

    model, builder = started(opset)
    shape = builder.shape(entries(*(builder.dim("x", axis) for axis in (0, 1, -1))))
    assert run(finished(model, shape), x=noise(5, 13, 2))[0].tolist() == entries(5, 13, 2)


@pytest.mark.parametrize(
    ("opset", "axes", "nodes"),
    [
        (18, [0, 1, 2], ["Shape"]),
        (18, [1, 2], ["Shape"]),
        (13, [1, 2], ["Shape", "Gather"]),
        (18, [2, 0], ["Shape", "Gather"]),
    ],
)
def test_it_emits_the_fewest_nodes(opset, axes, nodes):
    model, builder = started(opset)
    shape = builder.shape([builder.dim("x", axis) for axis in axes])
    assert op_types(model) == [*nodes, "Identity"]
    assert run(finished(model, shape), x=noise(2, 3, 4))[0].tolist() == [[2, 3, 4][a] for a in axes]


def test_a_static_shape_needs_no_node():
    model, builder = started(inputs="float[2,b] x")
    assert builder.shape([builder.dim("x", 0), 5]).const_value.numpy().tolist() == [2, 5]
    assert op_types(model) == ["Identity"]


def test_calls_share_their_nodes_and_name_them_predictably():
    model, builder = started()
    first = builder.shape([builder.dim("x", 1) // 16, 3])
    assert builder.shape([builder.dim("x", 1) // 16, 3]) is first
    builder.shape([4, builder.dim("x", 1) // 16])
    assert sorted(node.name for node in model.graph) == [
        "Identity_z",
        "mend/[4,x.shape[1]//16]",
        "mend/[x.shape[1]//16,3]",
        "mend/x.shape[1]",
        "mend/x.shape[1]//16",
    ]


@pytest.mark.parametrize("opset", OPSETS)
def test_values_of_any_small_shape_and_type_are_entries(opset):
    model, builder = started(opset, "float[a] x, int64 n, int32[1] m, int64[1,1] k")
    shape = builder.shape(["n", model.graph.inputs[2], "k", builder.dim("z", 0)])
    feeds = {"x": noise(9), "n": np.array(2), "m": np.int32([3]), "k": np.array([[4]])}
    assert run(finished(model, shape), **feeds)[0].tolist() == [2, 3, 4, 9]
    shape.shape = ir.Shape([4])
    onnx.checker.check_model(ir.to_proto(model), full_check=True)


def test_reshape_keeps_an_empty_dim():
    model, builder = started()
    turned = builder.reshape("x", [builder.dim("x", 1), builder.dim("x", 0) * builder.dim("x", 2)])
    assert run(finished(model, turned, dtype=ir.DataType.FLOAT), x=noise(2, 0, 3))[0].shape == (
        0,
        6,
    )


@pytest.mark.parametrize("opset", [11, 18])
def test_resize(opset):
    model, builder = started(opset, "float[n,2,h,w] x")
    resized = builder.resize("x", [-1, -1, builder.dim("x", 2) * 2, 5], mode="linear")
    assert run(finished(model, resized, dtype=ir.DataType.FLOAT), x=noise(3, 2, 4, 7))[0].shape == (
        3,
        2,
        8,
        5,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.shape(["xx"]), "no value named 'xx'. Did you mean 'x'"),
        (lambda b: b.dim("aa"), "no input dim is named 'aa'. Did you mean 'a'"),
        (lambda b: b.shape([1], name="z"), "'z' is empty or taken"),
        (lambda b: b.dim("x", 3), "rank 3, so it has no axis 3"),
        (lambda b: b.shape([1.5]), "1.5 cannot be in a shape"),
        (lambda b: b.shape(["pair"]), r"has shape \[2\]"),
        (lambda b: b.shape(["x"]), "an entry is one number"),
        (lambda b: b.reshape("x", [-1, -1]), "only one dim"),
        (lambda b: b.resize("x", [4]), "takes 3 sizes, not 1"),
        (lambda b: b.shape([started()[1].dim("x", 0)]), "not from this builder"),
    ],
)
def test_errors_name_the_cause(call, message):
    _, builder = started(inputs="float[a,2,c] x", pair=[1, 2])
    with pytest.raises(UsageError, match=message):
        call(builder)


def test_a_dim_by_its_name_or_from_a_shape():
    model, builder = started(inputs="float[a,?,c] x, float[?] w")
    x, w = model.graph.inputs
    entries = ["c", x.shape[1], w.shape[0], builder.dim("a") // 2, x.shape[2] * 3]
    shape = builder.shape([*entries, builder.dim(x.shape[1]) + 1])
    feeds = {"x": noise(5, 6, 7), "w": noise(9)}
    assert run(finished(model, shape), **feeds)[0].tolist() == [7, 6, 9, 2, 21, 7]


def test_a_false_name_on_an_inner_value_is_not_believed():
    model, builder = started(body="z = Transpose(x)")
    z = model.graph.outputs[0]
    z.shape = ir.Shape(["a", "b", "c"])
    assert run(finished(model, builder.shape([z.shape[0]])), x=noise(2, 3, 4))[0].tolist() == [4]


@pytest.mark.parametrize("opset", OPSETS)
def test_min_and_max(opset):
    model, builder = started(opset, "float[a,b] x, int32 n")
    shape = builder.shape([builder.min("a", "b", 4) + 1, builder.max("a", "n"), builder.max(2, 3)])
    feeds = {"x": noise(5, 3), "n": np.array(8, np.int32)}
    assert run(finished(model, shape), **feeds)[0].tolist() == [4, 8, 3]


def test_results_have_their_name_type_and_shape():
    model, builder = started(inputs="float[n,2,h,w] x")
    results = [
        builder.shape(["n", 3], name="pair"),
        builder.shape(["n", 3], name="same"),
        builder.scalar("h", name="height"),
        builder.expand("x", [4, -1, -1, -1, -1], name="wide"),
        builder.reshape("x", ["n", -1], name="flat"),
        builder.resize("x", [-1, -1, builder.dim("h") * 2, 5], name="tall", mode="linear"),
    ]
    assert {value.name: (value.dtype.name, list(value.shape)) for value in results} == {
        "pair": ("INT64", [2]),
        "same": ("INT64", [2]),
        "height": ("INT64", []),
        "wide": ("FLOAT", [4, "n", 2, "h", "w"]),
        "flat": ("FLOAT", ["n", "2*h*w"]),
        "tall": ("FLOAT", ["n", 2, "2*h", 5]),
    }
    model.graph.outputs[0].shape = None
    model.graph.outputs[:] = results
    onnx.checker.check_model(ir.to_proto(model), full_check=True)


def test_zero_is_an_empty_axis_or_an_error():
    model, builder = started()
    empty = builder.reshape("x", [0, 5])
    assert run(finished(model, empty, dtype=ir.DataType.FLOAT), x=noise(2, 0, 3))[0].shape == (0, 5)
    for opset, entries in ((18, [0, -1]), (13, [0, 5])):
        with pytest.raises(UsageError, match="0 is an empty axis"):
            started(opset)[1].reshape("x", entries)


def test_arithmetic_on_the_dims_of_onnx_ir():
    def sizes(a, c):
        return [
            a // 2,
            (a + 3) // 4,
            a % 3,
            a // 2 // 2 * c,
            a // c,
            (2 * a + c - 1) // 6,
            -(-a // 2),
            a * a,
        ]

    model, builder = started(inputs="float[a,2,c] x")
    a, _, c = model.graph.inputs[0].shape
    with pytest.raises(UsageError, match="no whole number"):
        builder.shape([a / 2])
    done = finished(model, builder.shape([*sizes(a, c), builder.dim("a*c")]))
    for a, c in ((11, 3), (4, 5), (1, 1)):
        assert run(done, x=noise(a, 2, c))[0].tolist() == [*sizes(a, c), a * c]
