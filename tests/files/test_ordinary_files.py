"""The ways in which a healthy model reaches us, and what passes may rely on afterwards."""

import gc

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_ir.passes.common import RemoveUnusedOpsetsPass

from onnx_mend.ir_utils.files import limits, load_model, to_proto, weight_bytes
from tests.files import models
from tests.files.models import assert_saves_as_perceptron, from_text, perceptron, write
from tests.support import run


@pytest.mark.usefixtures("both_readers")
@pytest.mark.parametrize("name", ["m.onnx", "m.ONNX", "m", "m.pb", "my modèles 模型/a b.onnx"])
def test_binary_file_under_any_name(tmp_path, name):
    assert_saves_as_perceptron(str(write(tmp_path / name, perceptron())), tmp_path)


@pytest.mark.parametrize("suffix", [".onnxtxt", ".textproto", ".json"])
@pytest.mark.parametrize("from_windows", [False, True])
def test_text_formats(tmp_path, suffix, from_windows):
    path = tmp_path / f"m{suffix}"
    onnx.save(perceptron(), path)
    if from_windows:
        text = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
        path = write(tmp_path / f"N{suffix.upper()}", text)
    assert_saves_as_perceptron(path, tmp_path)


@pytest.mark.usefixtures("both_readers")
@pytest.mark.parametrize("in_ir", [False, True])
def test_a_model_in_memory_is_left_unchanged(in_ir):
    source = ir.from_proto(perceptron()) if in_ir else perceptron()
    model = load_model(source)
    assert np.array_equal(model.graph.initializers["up"].const_value, models.weights()["up"])
    model.graph.initializers["up"].name = "renamed"
    model.graph.node(1).op_type = "Tanh"
    to_proto(model)
    if in_ir:
        assert source.graph.initializers["up"].const_value.name == "up"
        assert ir.to_proto(source) == ir.to_proto(ir.from_proto(perceptron()))
    else:
        assert source == perceptron()
    assert gc.isenabled()


def test_ai_onnx_is_spelled_empty_so_that_cleanup_keeps_the_opset(tmp_path):
    proto = perceptron()
    proto.opset_import.add(domain="ai.onnx", version=18)
    for item in (*proto.opset_import, *proto.graph.node):
        item.domain = "ai.onnx"
    model = load_model(proto)
    RemoveUnusedOpsetsPass()(model)
    assert model.opset_imports == {"": 18}
    assert_saves_as_perceptron(model, tmp_path)


def test_an_opset_with_one_version_needs_no_import():
    proto = perceptron()
    proto.graph.node[1].domain, proto.graph.node[1].op_type = "com.microsoft", "Gelu"
    assert load_model(proto).opset_imports == {"": 18, "com.microsoft": 1}


def test_ir_3_initializers_become_constants(tmp_path):
    proto = perceptron()
    proto.ir_version, proto.opset_import[0].version = 3, 7
    for tensor in proto.graph.initializer:
        proto.graph.input.insert(0, helper.make_tensor_value_info(tensor.name, 1, tensor.dims))
    model = load_model(proto)
    assert (model.ir_version, [value.name for value in model.graph.inputs]) == (4, ["x"])
    assert_saves_as_perceptron(model, tmp_path)


def test_a_later_initializer_that_is_an_input_stays_one():
    proto = perceptron()
    proto.graph.input.append(helper.make_tensor_value_info("up", 1, [8, 64]))
    assert [value.name for value in load_model(proto).graph.inputs] == ["x", "up"]


def test_nodes_are_sorted_in_graphs_subgraphs_and_functions():
    model = load_model(
        from_text("""
        net (float[2] x, bool c) => (float[2] y) {
            y = If(c) <
                then_branch = t () => (float[2] b) { b = Abs(a)  a = Neg(late) },
                else_branch = e () => (float[2] d) { d = local.Twice(x) }>
            late = Add(x, x)
        }
        <domain: "local", opset_import: ["" : 18]>
        Twice (p) => (r) { r = Abs(q)  q = Neg(p) }""")
    )
    proto = to_proto(model)
    onnx.checker.check_model(proto)
    assert run(proto, x=np.float32([1, -2]), c=np.array(True))[0].tolist() == [2, 4]


def test_nodes_get_unique_names_and_keep_good_ones():
    proto = from_text("net (float x) => (float d) { a = Neg(x) b = Neg(a) c = Neg(b) d = Neg(c) }")
    for node, name in zip(proto.graph.node, ["", "twin", "twin", "Neg_0"]):
        node.name = name
    assert [node.name for node in load_model(proto).graph] == ["Neg_1", "twin", "twin_2", "Neg_0"]


def test_a_subgraph_value_does_not_hide_an_outer_one():
    model = load_model(
        from_text("""
        net (float[1] x, int64 n) => (float[1] y) {
            y = Loop(n, , x) <body = b (int64 i, bool go, float[1] x) => (bool on, float[1] y) {
                on = Identity(go)
                y = Add(x, x)
            }>
        }""")
    )
    body = model.graph.node(0).attributes["body"].as_graph()
    assert {body.inputs[2].name, body.outputs[1].name}.isdisjoint({"x", "y"})
    assert run(to_proto(model), x=np.float32([1]), n=np.array(3))[0].tolist() == [8]


def test_annotations_are_left_as_they_are():
    proto = perceptron()
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    proto.graph.value_info.append(helper.make_tensor_value_info("wide", 1, [1, None, "a b"]))
    result = to_proto(load_model(proto)).graph
    assert result.input == proto.graph.input
    assert proto.graph.value_info[0] in result.value_info


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
@pytest.mark.parametrize("as_node", [False, True])
def test_sparse_constants_become_dense(indices, as_node):
    proto = from_text("net (float[2, 3] x) => (float[2, 3] y) { y = Add(x, s) }")
    values = numpy_helper.from_array(np.float32([7, 9]), "s")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    if as_node:
        proto.graph.node.insert(0, helper.make_node("Constant", [], ["s"], sparse_value=sparse))
    else:
        proto.graph.sparse_initializer.append(sparse)
    result = to_proto(load_model(proto))
    onnx.checker.check_model(result, full_check=True)
    assert run(result, x=np.zeros((2, 3), np.float32))[0].tolist() == [[0, 7, 0], [0, 0, 9]]


NUMERIC_TYPES = [dtype for dtype in ir.DataType if dtype.name not in ("UNDEFINED", "STRING")]


@pytest.mark.usefixtures("both_readers")
@pytest.mark.parametrize("dtype", NUMERIC_TYPES, ids=str)
def test_every_element_type_in_every_store(tmp_path, dtype):
    count = 4101
    array = (np.arange(count) % 3 == 0).astype(np.float32) * (1 + (dtype.bitwidth > 2))
    array = np.maximum(array, dtype == ir.DataType.FLOAT8E8M0).astype(dtype.numpy())
    proto = from_text("net () => () {}")
    proto.ir_version = onnx.IR_VERSION
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name in ("raw", "out"))
    proto.graph.initializer.append(helper.make_tensor("typed", dtype, [count], array))
    models.move_out(proto.graph.initializer[1:2], tmp_path, "data")
    model = load_model(write(tmp_path / "m.onnx", proto))
    for candidate in (model, load_model(model), load_model(to_proto(model))):
        for value in candidate.graph.initializers.values():
            assert value.const_value.dtype == dtype
            assert np.array_equal(value.const_value.numpy(), array)
    assert weight_bytes(model) == 3 * len(proto.graph.initializer[0].raw_data)


def test_strings_keep_every_byte():
    labels = [b"", "é猫".encode(), b"nul\0", b"\xff"]
    proto = from_text("net () => (string[4] s) {}")
    proto.graph.initializer.add(
        name="s", data_type=TensorProto.STRING, dims=[4], string_data=labels
    )
    model = load_model(proto)
    assert to_proto(model).graph.initializer[0].string_data == labels
    assert weight_bytes(model) == 10


def test_the_deepest_nesting_allowed(tmp_path):
    path = write(tmp_path / "m.onnx", models.nested_ifs(limits.MAX_SUBGRAPH_DEPTH))
    proto = to_proto(load_model(load_model(path).clone()))
    assert run(proto, x=np.float32([1, 2]), c=np.array(True))[0].tolist() == [1, 2]


def test_a_long_reversed_chain_needs_no_recursion():
    count = 10_000
    proto = from_text(f"net (float v0) => (float v{count}) {{}}")
    for index in reversed(range(count)):
        proto.graph.node.add(op_type="Neg", input=[f"v{index}"], output=[f"v{index + 1}"])
    nodes = to_proto(load_model(load_model(proto))).graph.node
    assert [node.input[0] for node in nodes] == [f"v{index}" for index in range(count)]
