"""Loading checks nodes that differ only in their names once. None may lose its repair by that."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.ir_utils.graph.forms import NodeForm
from tests.malformed.support import X, assert_gives, findings, mended, on_x, proto


def test_each_of_two_alike_has_its_attribute_retyped():
    result = mended(on_x("a = LeakyRelu<alpha=2>(x) y = LeakyRelu<alpha=2>(a)"))
    assert [node for _, node, _ in findings(result)] == ["LeakyRelu_a", "LeakyRelu_y"]
    assert_gives(result, np.where(X < 0, 4 * X, X))


def test_each_of_two_alike_loses_its_repeated_attribute():
    model = on_x("a = LeakyRelu<alpha=2.0>(x) y = LeakyRelu<alpha=2.0>(a)")
    for node in model.graph.node:
        node.attribute.append(node.attribute[0])
    assert [node for _, node, _ in findings(mended(model))] == ["LeakyRelu_a", "LeakyRelu_y"]


def test_each_of_two_alike_gets_the_default_domain():
    model = on_x("a = Neg(x) y = Neg(a)")
    for node in model.graph.node:
        node.domain = "ai.onnx"
    assert [node.domain for node in mended(model).to_proto().graph.node] == ["", ""]


def test_an_empty_operand_is_seen_after_a_sound_node_of_its_kind():
    model = on_x("a = Add(x, x) y = Add(a, x)")
    model.graph.node[1].input[1] = ""
    with pytest.raises(onnx_mend.ModelError, match=r"Add_y.*leaves its required input 'B' empty"):
        onnx_mend.repair(model, verify=False)


def test_a_reference_outside_a_function_is_seen_beside_its_like_inside_one():
    model = proto(
        """g (float[2] x) => (float[2] y) { y = local.f<slope=2.0>(x) }
        <domain: "local", opset_import: ["" : 17]>
        f<slope>(x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }""",
        imports='"" : 17, "local" : 1',
    )
    assert onnx_mend.check(model).ok
    model.graph.node[0].CopyFrom(model.functions[0].node[0])
    with pytest.raises(onnx_mend.ModelError, match="the node is in no function"):
        onnx_mend.check(model)


@pytest.mark.parametrize(
    "node",
    [
        "y = Flatten<axis=-1>(x)",
        "y = Flatten<axis=0>(x)",
        "y = Squeeze<axes=[0, -1]>(x)",
        "y = Squeeze(x)",
        'y = GridSample<mode="bilinear">(x, x)',
        "y = GridSample(x, x)",
        'y = Clip(x, "", x)',
    ],
)
def test_loading_and_mend_opset_see_the_same_form(node):
    model = on_x(node)
    assert NodeForm.of_proto(model.graph.node[0]) == NodeForm.of(ir.from_proto(model).graph[0])


def test_a_negative_axis_that_its_opset_lacks_is_found_although_the_signature_fits():
    result = mended(on_x("y = Flatten<axis=-1>(x)", "float[6,4] y", opset=9))
    assert_gives(result, X.reshape(6, 4))


def test_two_constants_alike_both_get_their_external_data(tmp_path):
    constant = "Constant<value = float[4] {1, 2, 3, 4}>()"
    model = on_x(f"a = {constant} b = {constant} y = Sum(x, a, b)")
    (tmp_path / "data").write_bytes(np.float32([1, 2, 3, 4]).tobytes())
    for tensor in (node.attribute[0].t for node in model.graph.node[:2]):
        tensor.ClearField("float_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="data")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert_gives(onnx_mend.repair(tmp_path / "m.onnx", verify=False), X + np.float32([2, 4, 6, 8]))
