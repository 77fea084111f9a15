"""Small models, and the ways to store them."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import load_model, save_model
from tests.support import noise

X = noise(2, 8, seed=9)
HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'


def from_text(text):
    return onnx.parser.parse_model(text if text.lstrip().startswith("<") else HEADER + text)


def weights(seed=0):
    return {"up": noise(8, 64, seed=seed), "down": noise(64, 8, seed=seed + 1)}


def expected(seed=0):
    up, down = weights(seed).values()
    return np.maximum(X @ up, 0) @ down


def perceptron(seed=0):
    proto = from_text("""
        <ir_version: 10, opset_import: ["" : 18]>
        net (float[batch, 8] x) => (float[batch, 8] y) {
            [first] wide = MatMul(x, up)
            [second] hidden = Relu(wide)
            [third] y = MatMul(hidden, down)
        }""")
    for name, array in weights(seed).items():
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def nested_ifs(depth):
    """An Identity under ``depth`` Ifs, built in place because protobuf will not copy it."""
    proto = from_text("net (float[2] x, bool c) => (float[2] v0) {}")
    graph = proto.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"v{level}"])
        for attribute, output in (("else_branch", f"e{level}"), ("then_branch", f"v{level + 1}")):
            graph = node.attribute.add(name=attribute, type=onnx.AttributeProto.GRAPH).g
            graph.name = output
            graph.output.append(helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [2]))
            if attribute == "else_branch":
                graph.node.add(op_type="Neg", input=["x"], output=[output])
    graph.node.add(op_type="Identity", input=["x"], output=[f"v{depth}"])
    return proto


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


def point_at(tensor, **entries):
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def move_out(tensors, folder, location, gap=0):
    data = b""
    for tensor in tensors:
        start = len(data) + gap
        data += b"\xff" * gap + tensor.raw_data
        point_at(tensor, location=location, offset=start, length=len(data) - start)
    write(folder / location, data)


def write_external(path, seed=0, location=None):
    """The perceptron, with its weights in another order than save_model would choose."""
    proto = perceptron(seed)
    move_out(proto.graph.initializer[::-1], path.parent, location or f"{path.name}.data", gap=7)
    return write(path, proto)


def output_of(path):
    return ort.InferenceSession(path).run(None, {"x": X})[0]


def assert_is_perceptron(path, seed=0):
    np.testing.assert_allclose(output_of(path), expected(seed), rtol=1e-4, atol=1e-4)


def assert_saves_as_perceptron(source, folder):
    path = folder / "elsewhere" / "out.onnx"
    path.parent.mkdir()
    save_model(load_model(source), path)
    onnx.checker.check_model(path, full_check=True)
    assert_is_perceptron(path)
    return path


def assert_refused(source, message):
    with pytest.raises(ModelError, match=message):
        load_model(source)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
