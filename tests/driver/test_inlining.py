"""Local functions, and their calls that multiply."""

import onnx
import pytest

import onnx_mend
from onnx_mend.ir_utils.rewriting.inlining import inline_functions, inlined_size
from tests.support import assert_same_results, noise, parse


def doubling(levels):
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    bodies = [
        "b = Tanh(a)",
        *(f"t = local.f{n}(a) b = local.f{n}(t)" for n in range(levels)),
    ]
    functions = " ".join(f"{header} f{n} (a) => (b) {{ {body} }}" for n, body in enumerate(bodies))
    return onnx_mend.load_model(
        parse(f"g (float[1,8] x) => (float[1,8] y) {{ y = local.f{levels}(x) }} {functions}")
    )


def test_each_inlined_node_and_value_has_its_own_name():
    model = doubling(4)
    assert inlined_size(model) == 16
    inline_functions(model)
    assert len({node.name for node in model.graph}) == 16
    assert len({node.outputs[0].name for node in model.graph}) == 16
    assert_same_results(model, doubling(4), x=noise(1, 8))


def test_too_many_calls_are_refused_before_any_is_inlined():
    with pytest.raises(onnx_mend.UsageError, match="expand to 1,099,511,627,776 nodes"):
        onnx_mend.repair(doubling(40), opset=19, verify=False)


def test_a_function_may_import_another_version_of_a_domain():
    text = """<ir_version: 10, opset_import: ["" : 18, "local" : 1, "ai.onnx.ml" : 1]>
        g (float[n,8] x) => (float[n,8] y) { y = local.Signs(x) }
        <domain: "local", opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        Signs (a) => (b) { b = ai.onnx.ml.Binarizer(a) }"""
    model = onnx.parser.parse_model(text)
    result = onnx_mend.repair(model, opset=19)
    assert not result.model.functions
    assert_same_results(result.model, model, x=noise(3, 8))
