"""What onnx-ir drops, doubles or rejects comes out as it went in."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_ir.passes.common import RemoveUnusedNodesPass

from onnx_mend import run_passes
from onnx_mend.ir_utils.files import load_model, save_model, to_proto
from tests.files.models import X, from_text, move_out, perceptron, write
from tests.support import run

pytestmark = pytest.mark.usefixtures("both_readers")


def round_trip(proto, folder, edit=lambda model: None):
    model = load_model(load_model(write(folder / "in.onnx", proto))).clone()
    edit(model)
    save_model(model, folder / "out.onnx")
    saved = onnx.load(folder / "out.onnx")
    for tensor in saved.graph.initializer:
        tensor.ClearField("data_location")
    assert saved == to_proto(model)
    return saved


def rename_everything_inside(model):
    for node in model.graph:
        node.name += "_renamed"
        if not node.outputs[0].is_graph_output():
            node.outputs[0].name += "_renamed"


def labelled_parts(proto):
    graph = proto.graph
    return [proto, graph, graph.node[1], graph.input[0], graph.output[0], graph.initializer[0]]


@pytest.mark.parametrize("external", [False, True])
def test_doc_strings_and_repeated_metadata_keys(tmp_path, external):
    proto = perceptron()
    for index, part in enumerate(labelled_parts(proto)):
        part.doc_string = f"doc {index}"
        for value in "cba":
            part.metadata_props.add(key="note", value=f"{value}{index}")
    if external:
        move_out(proto.graph.initializer, tmp_path, "data")
    saved = round_trip(proto, tmp_path, rename_everything_inside)
    for before, after in zip(labelled_parts(proto), labelled_parts(saved)):
        assert (after.doc_string, after.metadata_props) == (
            before.doc_string,
            before.metadata_props,
        )


def test_a_healthy_model_comes_out_identical(tmp_path):
    proto = perceptron()
    proto.producer_name, proto.producer_version, proto.domain, proto.model_version = *"abc", 7
    proto.graph.input[0].type.denotation = "TENSOR"
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    proto.graph.node[1].attribute.append(helper.make_attribute("blob", b"\xff\x00"))
    for node in proto.graph.node:
        node.ClearField("domain")
    proto.graph.ClearField("doc_string")
    saved = round_trip(proto, tmp_path)
    del saved.graph.value_info[:]
    assert saved == proto


def test_map_output_of_a_classifier(tmp_path):
    proto = perceptron()
    proto.opset_import.add(domain="ai.onnx.ml", version=1)
    proto.graph.node.append(
        helper.make_node("ZipMap", ["y"], ["p"], domain="ai.onnx.ml", classlabels_int64s=range(8))
    )
    scores = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(1, []))
    proto.graph.output.append(helper.make_value_info("p", helper.make_sequence_type_proto(scores)))
    saved = round_trip(proto, tmp_path, rename_everything_inside)
    assert saved.graph.output == proto.graph.output
    assert run(saved, x=X)[1] == run(proto, x=X)[1]


@pytest.mark.parametrize(
    "text",
    [
        "map(string, float[2])",
        "seq(float[n])",
        "optional(seq(int64[2]))",
        "sparse_tensor(float[2])",
    ],
)
def test_types_that_are_not_tensors(tmp_path, text):
    proto = from_text(f"net ({text} x) => ({text} y) {{ y = local.Op(x) }}")
    proto.graph.node[0].attribute.append(helper.make_attribute("type", proto.graph.input[0].type))
    saved = round_trip(proto, tmp_path).graph
    assert (saved.input, saved.output) == (proto.graph.input, proto.graph.output)
    assert saved.node[0].attribute == proto.graph.node[0].attribute


def test_a_shape_without_an_element_type(tmp_path):
    proto = perceptron()
    proto.graph.output[0].type.tensor_type.ClearField("elem_type")
    shape = round_trip(proto, tmp_path).graph.output[0].type.tensor_type.shape
    assert shape == proto.graph.output[0].type.tensor_type.shape


def test_tensor_lists_and_sparse_attributes_of_a_custom_operator(tmp_path):
    proto = from_text("net (float x) => (float y) { y = local.Op(x) }")
    values, indices = (numpy_helper.from_array(np.arange(n, n + 9), "t") for n in (5, 0))
    sparse = helper.make_sparse_tensor(values, indices, [20])
    for name, value in {"one": sparse, "many": [sparse] * 2, "dense": [values, indices]}.items():
        proto.graph.node[0].attribute.append(helper.make_attribute(name, value))
    saved = round_trip(proto, tmp_path, rename_everything_inside)
    assert saved.graph.node[0].attribute == proto.graph.node[0].attribute


def test_a_quantization_annotation_follows_its_value_and_keeps_its_scale(tmp_path):
    proto = perceptron()
    proto.graph.initializer.append(numpy_helper.from_array(np.float32(0.5), "scale"))
    annotation = proto.graph.quantization_annotation.add(tensor_name="hidden")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")

    def clean_up(model):
        rename_everything_inside(model)
        RemoveUnusedNodesPass()(model)
        assert "scale" not in model.graph.initializers

    saved = round_trip(proto, tmp_path, clean_up).graph
    annotation.tensor_name = "hidden_renamed"
    assert saved.quantization_annotation == [annotation]
    assert saved.initializer == proto.graph.initializer


def test_two_quantization_annotations_of_one_value(tmp_path):
    proto = perceptron()
    for key in ("SCALE_TENSOR", "ZERO_POINT_TENSOR"):
        annotation = proto.graph.quantization_annotation.add(tensor_name="hidden")
        annotation.quant_parameter_tensor_names.add(key=key, value="up")
    (saved,) = round_trip(proto, tmp_path).graph.quantization_annotation
    keys = [entry.key for entry in saved.quant_parameter_tensor_names]
    assert keys == ["SCALE_TENSOR", "ZERO_POINT_TENSOR"]


def test_an_input_that_is_also_an_output_keeps_its_name_and_declaration(tmp_path):
    proto = perceptron()
    proto.graph.input[0].doc_string = "pixels"
    proto.graph.output.append(helper.make_tensor_value_info("x", 1, [None, None]))
    saved = round_trip(proto, tmp_path).graph
    assert saved.input == proto.graph.input
    assert [value.name for value in saved.output] == ["y", "x"]


def test_cleanup_keeps_the_interface():
    proto = from_text("net (float x) => (float y, float x) { a = Neg(x) y = Identity(a) }")
    proto.graph.output[0].doc_string = "scores"
    proto.graph.output[0].metadata_props.add(key="unit", value="logit")
    graph = to_proto(run_passes(proto, "cleanup", force=True).model).graph
    assert [node.op_type for node in graph.node] == ["Neg"]
    assert (graph.input, graph.output) == (proto.graph.input, proto.graph.output)


def test_annotations_of_function_inputs(tmp_path):
    proto = from_text("""net (float x) => (float y) { y = local.F(x) }
        <domain: "local", opset_import: ["" : 18]> F (a) => (b) { b = Neg(a) }""")
    proto.functions[0].value_info.append(helper.make_tensor_value_info("a", 1, [], "operand"))
    assert round_trip(proto, tmp_path).functions[0].value_info == proto.functions[0].value_info
