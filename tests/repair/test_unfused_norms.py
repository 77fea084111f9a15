"""onnxruntime's fused SkipLayerNormalization is slow on a CPU, so a repair must not bring it on."""

import onnx
import onnx_ir as ir
import onnxruntime
import pytest

import onnx_mend
from tests.support import noise, parse


def residual(declared=""):
    return parse(
        f"""g (float[batch,seq,8] x) => (float[batch,seq,8] y) {declared} {{
            a = Tanh(x)  b = MatMul(a, w)  s = Add(b, a)  y = LayerNormalization(s, scale, bias)
        }}""",
        w=noise(8, 8),
        scale=noise(8),
        bias=noise(8) + 1,
    )


@pytest.fixture
def is_fused(tmp_path):
    def look(result):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "o.onnx"), 3
        onnxruntime.InferenceSession(result.to_proto().SerializeToString(), options)
        nodes = onnx.load(options.optimized_model_filepath).graph.node
        return any(node.op_type == "SkipLayerNormalization" for node in nodes)

    return look


def shapes(result):
    return {node.outputs[0].name: node.outputs[0].shape for node in result.model.graph}


def test_the_norm_stays_unfused_and_every_shape_is_declared_truly(is_fused):
    result = onnx_mend.repair(residual())
    assert not is_fused(result)
    sizes = {"batch": 2, "seq": 5}
    assert all(it.evaluate(sizes) == ir.Shape([2, 5, 8]) for it in shapes(result).values())
    assert shapes(onnx_mend.repair(result.model, verify=False)) == shapes(result)


def test_a_compiler_gets_one_spelling():
    result = onnx_mend.repair(residual(), target="iree", verify=False)
    assert not any("1*(" in str(shape) for shape in shapes(result).values())


def test_a_file_that_was_fused_before_still_is(is_fused):
    declared = "<float[batch,seq,8] a, float[batch,seq,8] b>"
    assert is_fused(onnx_mend.repair(residual(declared), verify=False))
