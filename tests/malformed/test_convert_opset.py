"""`convert-opset` keeps results, names and weights, or refuses by node."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from onnx_mend.cli import main
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.errors import UsageError
from tests.support import assert_same_results, noise, parse
from tests.targets.helpers import apply, findings

SCALES = np.float32([1, 1, 1.5, 2])


def image_model(body, opset, **constants):
    return parse(f"g (float[n, 4, h, w] x) => (float[?,?,?,?] y) {{ {body} }}", opset, **constants)


def convert(model, version):
    return apply(model, f"convert-opset{{version={version}}}")


@pytest.mark.parametrize(
    ("body", "constants", "source", "target"),
    [
        ("y = Softmax(x)", {}, 11, 13),
        ("y = Softmax(x)", {}, 13, 11),
        ('y = Upsample<mode="linear">(x, s)', {"s": SCALES}, 9, 17),
        ("y = Resize(x, s)", {"s": SCALES}, 10, 19),
        ("y = Resize(x, s)", {"s": 1 / SCALES}, 10, 11),
        ("y = Resize(x, s)", {"s": np.float32([1, 1, 1.7, 0.7])}, 10, 13),
        (
            "d = Shape(x) f = Cast<to=1>(d) s = Div(t, f) y = Resize(x, s)",
            {"t": np.float32([2, 4, 7, 3])},
            10,
            17,
        ),
        (
            """f = Ceil(x) h = Cast<to=10>(f) p = Pad<pads=[0,0,1,1,0,0,1,1], value=9.0>(h)
                c = Clip<min=0.0, max=6.0>(p) y = Cast<to=1>(c)""",
            {},
            10,
            13,
        ),
        ("y = Hardmax<axis=2>(x)", {}, 11, 13),
        ("y = Hardmax(x)", {}, 13, 11),
        ("s = Shape<start=-2>(x) e = Expand(x, s) y = Identity(e)", {}, 21, 11),
        ("two = Constant<value_float=2.0>() y = Pow(x, two)", {}, 18, 11),
        ("a, y = Split<axis=1, num_outputs=2>(x)", {}, 18, 13),
        ("a, y = Split<axis=1>(x, parts)", {"parts": [1, 3]}, 18, 11),
        ('y = Resize<antialias=0>(x, "", s)', {"s": SCALES}, 19, 11),
        ("y = AveragePool<kernel_shape=[2,2], dilations=[1,1]>(x)", {}, 19, 13),
        ("y = BatchNormalization<training_mode=0>(x, s, s, s, s)", {"s": SCALES}, 15, 12),
        ('y = GridSample<mode="linear">(x, g)', {"g": noise(2, 3, 3, 2)}, 20, 16),
        ("y = Resize(x, e, e, s)", {"e": SCALES[:0], "s": [2, 4, 6, 6]}, 11, 17),
        ("p = Pad<pads=[0,0,1,1,0,0,1,1]>(x) y = Clip<min=0.0>(p)", {}, 7, 21),
        ("y = Slice<starts=[1], ends=[3], axes=[1]>(x)", {}, 9, 18),
        ("m = ReduceMean<axes=[1], keepdims=0>(x) y = Unsqueeze<axes=[2]>(m)", {}, 11, 18),
        ("y = ReduceMean(x, a)", {"a": [1]}, 18, 13),
        ("a, b = Split<axis=1>(x) y = Sub(a, b)", {}, 13, 18),
        ("g = Gelu(x) y = Mish(g)", {}, 20, 17),
        ("g = com.microsoft.Gelu(x) y = Softmax(g)", {}, 11, 17),
        (
            """c = Constant<value=bool {1}>() y = If(c) <
                then_branch = t () => (float[?,?,?,?] p) { p = ReduceSum<axes=[1]>(x) },
                else_branch = e () => (float[?,?,?,?] q) { q = ReduceMax<axes=[1]>(x) }>""",
            {},
            11,
            18,
        ),
    ],
)
def test_keeps_the_results(body, constants, source, target):
    model = image_model(body, source, **constants)
    result = convert(model, target)
    assert result.ok
    assert result.model.opset_imports[""] == target
    onnx.checker.check_model(ir.to_proto(result.model), full_check=True)
    assert_same_results(result.model, model, x=noise(2, 4, 3, 5))


@pytest.mark.parametrize(
    ("body", "constants", "source", "target"),
    [
        ("y = Softmax<axis=1>(x)", {}, 13, 11),
        ("y = GroupNormalization<num_groups=2>(x, s, s)", {"s": noise(4)}, 21, 18),
        ("a, y = Split<axis=2, num_outputs=2>(x)", {}, 18, 17),
        ("t = Transpose(x) s = Shape(t) y = Reshape<allowzero=1>(x, s)", {}, 14, 13),
        ("y = Trilu(x)", {}, 14, 13),
    ],
)
def test_refuses_by_node_and_changes_nothing(body, constants, source, target):
    model = image_model(body, source, **constants)
    result = convert(model, target)
    assert findings(result, Severity.ERROR) == [("opset-not-convertible", model.graph[-1].name)]
    assert result.model.opset_imports[""] == source
    assert_same_results(result.model, model, x=noise(2, 4, 3, 5))


def test_a_result_of_the_converter_that_is_invalid_is_refused(monkeypatch):
    monkeypatch.setattr(onnx.version_converter, "convert_version", lambda model, version: model)
    result = convert(image_model("y = ReduceL1(x, a)", 18, a=[3]), 13)
    assert findings(result, Severity.ERROR) == [("opset-not-convertible", "ReduceL1_y")]


def test_an_opset_that_does_not_exist():
    with pytest.raises(UsageError, match="opset 99"):
        convert(image_model("y = Relu(x)", 13), 99)


def test_keeps_names_metadata_and_external_weights(tmp_path):
    model = image_model("c = Conv(x, k) y = Softmax(c)", 11, k=noise(64, 4, 3, 3))
    model.metadata_props["licence"], model.doc_string = "MIT", "A model."
    model.graph[0].metadata_props["scope"], model.graph[0].doc_string = "stem", "First."
    source, target = tmp_path / "old.onnx", tmp_path / "new.onnx"
    ir.save(model, source, external_data="old.data")

    assert main(["repair", str(source), "-o", str(target), "--opset", "22"]) == 0

    result = ir.load(target)
    conv = result.graph.node("Conv_c")
    assert result.opset_imports[""] == 22
    assert (result.metadata_props["licence"], result.doc_string) == ("MIT", "A model.")
    assert (conv.metadata_props["scope"], conv.doc_string) == ("stem", "First.")
    assert [value.name for value in (*conv.inputs, *conv.outputs)] == ["x", "k", "c"]
    assert isinstance(conv.inputs[1].const_value, ir.ExternalTensor)
    assert_same_results(onnx.load(target), onnx.load(source), x=noise(2, 4, 3, 5))
