"""Each fault gets a ModelError that names it."""

import gzip
import os
import pickle

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from onnx_mend.ir_utils.files import limits
from tests.files.models import HEADER, assert_refused, from_text, nested_ifs, perceptron, write

GOOD = perceptron().SerializeToString()


@pytest.mark.usefixtures("both_readers")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b"PK\x03\x04" + bytes(40), "PyTorch checkpoint"),
        (pickle.dumps({"w": 1}, protocol=2), "pickle"),
        (b"\x08" + bytes(7) + b'{"w":{}}', "safetensors"),
        (b"\x14\0\0\0ORTM" + bytes(40), r"\.ort file"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite"),
        (gzip.compress(GOOD, mtime=0), "compressed"),
        (b"just some words", "not an ONNX model"),
        (HEADER.encode(), "text format"),
        (GOOD[:2], "holds no graph"),
        (GOOD[:2000], "truncated"),
        (GOOD[:-6], "imports no opset.*truncated"),
        (GOOD + b"\xa8\x06\x01", "ModelProto has the unknown field 101"),
        (GOOD.replace(b"hidden", b"hidd\xe9n"), r"of NodeProto .* is not UTF-8 text: b'hidd\\xe9n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_content(tmp_path, content, message):
    assert_refused(write(tmp_path / "m.onnx", content), f"m.onnx: .*{message}")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.json", b'{"model_type": "bert"}', "not a valid json model.*model_type"),
        ("m.json", b"[" * 100_000, "not a valid json model"),
        ("m.json", b"{}", "no graph"),
        ("m.json", GOOD, "Rename it to .onnx"),
        ("m.json", "{}".encode("utf-16"), "Save it as UTF-8"),
        ("m.textproto", b"", "the file is empty"),
        ("m.textproto", b"graph { nod", "not a valid textproto model"),
        ("m.onnxtxt", HEADER.encode() + b"net (", "not a valid onnxtxt model.*line: 1"),
        ("m.onnxtxt", HEADER.encode() + b"g () => () { y = If(c) <b = " * 50_000, "nested more"),
        ("m.onnxtxt", b"<!DOCTYPE html>", "HTML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_text(tmp_path, name, content, message):
    assert_refused(write(tmp_path / name, content), message)


def test_things_that_are_not_files(tmp_path):
    assert_refused(tmp_path / "absent.onnx", "absent.onnx: .*No such file")
    assert_refused(tmp_path, "this is a folder")
    assert_refused("a\0b", r"'a\\x00b': cannot read")
    assert_refused(GOOD, "from a bytes object")
    os.mkfifo(tmp_path / "pipe")
    assert_refused(tmp_path / "pipe", "a pipe")


def function(name, callee):
    return f'<domain: "local", opset_import: ["" : 18]> {name} (a) => (b) {{ b = {callee}(a) }}'


def branches(body):
    return f"If(x) <then_branch = t () => (float r) {{ {body} }}>"


@pytest.mark.parametrize(
    ("body", "functions", "message"),
    [
        ("[p] a = Neg(y) [q] y = Neg(a)", "", "cycle: 'p' -> 'q' -> 'p'"),
        ("y = " + branches("r = Neg(y)"), "", "cycle: 'If' -> 'If'"),
        ("[p] y = Neg(nowhere)", "", "node 'p' reads the undefined input 'nowhere'"),
        ("a = " + branches("r = Neg(x)") + " y = Neg(r)", "", "undefined input 'r'"),
        ("a = Neg(x)", "", "produces the output 'y'"),
        ("r = Neg(x) y = " + branches(""), "", "own graph produces the output 'r'"),
        ("y = Neg(x) y = Abs(x)", "", "value 'y' is defined twice"),
        ("x = Constant<value_int = 1>() y = Neg(x)", "", "value 'x' is defined twice"),
        ("y = Softmax<axis = 0, axis = 1>(x)", "", "attribute 'axis' twice"),
        ("y = other.Op(x)", "", "opset 'other', which is not imported"),
        ("y = local.F(x)", function("F", "local.F"), "function 'F' is recursive"),
        ("y = Neg(x)", function("F", "local.G") + function("G", "local.F"), "'F' -> 'G' -> 'F'"),
        ("y = local.F(x)", function("F", "Neg") * 2, "function 'F' is defined twice"),
        (
            "y = local.F0(x)",
            "".join(function(f"F{index}", f"local.F{index + 1}") for index in range(101)),
            "calls are nested more than 100",
        ),
    ],
    ids=range(14),
)
def test_malformed_graphs(body, functions, message):
    assert_refused(from_text(f"net (float x) => (float y) {{ {body} }} {functions}"), message)


def add_sparse(proto, indices, dims):
    values = numpy_helper.from_array(np.float32([1, 2]), "s")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), dims)
    proto.graph.sparse_initializer.append(sparse)


def add_tensor(proto, **fields):
    proto.graph.initializer.add(**{"name": "t", "data_type": TensorProto.FLOAT} | fields)


EDITS = {
    "initializer 'up' is defined twice": lambda m: add_tensor(m, name="up", float_data=[1]),
    "input 'x' is defined twice": lambda m: m.graph.input.append(m.graph.input[0]),
    "an initializer has no name": lambda m: add_tensor(m, name="", float_data=[1]),
    r"'t' holds 40 bytes, but FLOAT \[9\] needs 36": (
        lambda m: add_tensor(m, dims=[9], raw_data=bytes(40))
    ),
    "'t' holds 0 values": lambda m: add_tensor(m, dims=[10**12]),
    "has its data in int64_data": lambda m: add_tensor(m, int64_data=[1]),
    "in float_data, raw_data": lambda m: add_tensor(m, float_data=[1], raw_data=bytes(4)),
    "impossible dims": lambda m: add_tensor(m, dims=[-1, -1], float_data=[1]),
    "unknown element type 99": lambda m: add_tensor(m, data_type=99),
    "stored in segments": lambda m: add_tensor(m, segment={"begin": 0}),
    "indices of sparse tensor 's'": lambda m: add_sparse(m, [0, 4], [4]),
    "sparse tensor 's' do not fit": lambda m: add_sparse(m, [1, 1], [4]),
    "bytes when dense": lambda m: add_sparse(m, [0, 1], [10**6, 10**6]),
    "training_info": lambda m: m.training_info.add(),
    "device configurations": lambda m: m.configuration.add(name="two", num_devices=2),
    "IR version 2": lambda m: setattr(m, "ir_version", 2),
    "IR version 99.*Upgrade onnx": lambda m: setattr(m, "ir_version", 99),
    "opset 999.*Upgrade onnx": lambda m: setattr(m.opset_import[0], "version", 999),
    "version 18 and version 11": lambda m: m.opset_import.add(domain="ai.onnx", version=11),
    "attribute without a name": lambda m: m.graph.node[1].attribute.add(type=AttributeProto.INT),
    "no operator type": lambda m: m.graph.node[1].ClearField("op_type"),
    "'k' of node 'second' has no type": lambda m: m.graph.node[1].attribute.add(name="k", i=1),
    "value in the field 'f'": (
        lambda m: m.graph.node[1].attribute.add(name="k", type=AttributeProto.INT, f=2)
    ),
    "'k' of node 'second' is not UTF-8": (
        lambda m: m.graph.node[1].attribute.append(helper.make_attribute("k", [b"\xff"]))
    ),
    "99 is not a valid DataType": (
        lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", 99)
    ),
}


@pytest.mark.usefixtures("both_readers")
@pytest.mark.parametrize("message", EDITS)
def test_malformed_fields(tmp_path, message):
    proto = perceptron()
    EDITS[message](proto)
    assert_refused(proto, message)
    assert_refused(write(tmp_path / "m.onnx", proto), message)


@pytest.mark.parametrize("depth", [limits.MAX_SUBGRAPH_DEPTH + 1, 60])
def test_nesting_too_deep(tmp_path, depth):
    assert_refused(nested_ifs(depth), "nested more than 30 levels")
    assert_refused(write(tmp_path / "m.onnx", nested_ifs(depth)), "nested more than 30 levels")


def test_a_model_in_memory_gets_the_same_checks():
    model = ir.from_proto(perceptron())
    model.graph.node(0).replace_input_with(0, model.graph.outputs[0])
    assert_refused(model, "cycle")
    assert_refused(onnx.ModelProto(), "no graph")
