"""Malformed graphs from text, which onnx-ir could not hold, and what is asked of their repair."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.malformed.damage import graphs_of
from tests.support import noise, run

X = noise(2, 3, 4)


def proto(text, opset=17, imports=None, ir_version=8):
    """Each node of a graph is named after its operator and its output, as in `Mul_y`."""
    imports = f'"" : {opset}' if imports is None else imports
    model = onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> {text}")
    for graph in graphs_of(model):
        for node in graph.node:
            node.name = node.name or f"{node.op_type}_{node.output[0]}"
    return model


def on_x(body, result="float[2,3,4] y", given="", **header):
    """A graph of the float32 input `x`."""
    return proto(f"g (float[2,3,4] x) => ({result}) <{given}> {{ {body} }}", **header)


def mended(model, **options):
    """The result of a repair that passes the full checker, for a model that `check` fails."""
    assert not onnx_mend.check(model).ok
    result = onnx_mend.repair(model, verify=False, **options)
    onnx.checker.check_model(result.to_proto(), full_check=True)
    assert onnx_mend.check(result.to_proto(), verify=False).ok
    return result


def refusal(model, **options):
    with pytest.raises(onnx_mend.RepairError) as caught:
        onnx_mend.repair(model, verify=False, **options)
    return caught.value.result.errors[0]


def findings(result):
    return [(it.code, it.node, str(it.grade)) for it in result.repairs]


def assert_gives(result, wanted, tolerance=1e-5, **feeds):
    """The first output, with its type. The input is `X` unless others are given."""
    actual = run(result.to_proto(), **(feeds or {"x": X}))[0]
    np.testing.assert_allclose(actual, wanted, tolerance, tolerance, strict=True)


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)
