"""A damaged model gives a ModelError, or a model that can be read, cloned and saved."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import load_model, save_model, to_proto
from onnx_mend.ir_utils.files.messages import all_messages
from onnx_mend.ir_utils.files.tensors.weights import tensors
from tests.files.models import from_text, move_out, write

ROUNDS = 300
NUMBERS = [0, 1, 2, 3, 4, 5, 7, 8, 11, 14, 22, 27, 99, -1, 2**31 - 1, 2**62]
WORDS = ["", "x", "y", "w", "a", "r", "F", "local", "ai.onnx", "Constant", "data", "-1", "../data"]


def varied_model(folder):
    proto = from_text("""
        net (float[n, 4] x, bool c, map(int64, float) m) => (float[n, 4] y, seq(float[n, 4]) all)
        <int64[2] target = {-1, 4}, string[1] label = {"cat"}, float[n, 4] a> {
            k = Constant<value = float[4] {1, 2, 3, 4}>()
            a = Sum(x, w, k, s)
            b = local.F<slope = 0.5>(a)
            y = If(c) <then_branch = t () => (float[n, 4] r) { r = Reshape(b, target) },
                       else_branch = e () => (float[n, 4] q) { q = Transpose<perm = [0, 1]>(x) }>
            all = SequenceConstruct(y, x)
        }
        <domain: "local", opset_import: ["" : 18]>
        F <slope> (p) => (o) { o = LeakyRelu<alpha: float = @slope>(p) }""")
    graph = proto.graph
    for name, count in (("w", 4), ("inline", 9), ("outside", 300)):
        graph.initializer.append(numpy_helper.from_array(np.ones(count, np.float32), name))
    move_out(graph.initializer[-1:], folder, "data")
    values, indices = (numpy_helper.from_array(x, "s") for x in (np.float32([5]), np.int64([2])))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    graph.quantization_annotation.add(tensor_name="a").quant_parameter_tensor_names.add(value="w")
    proto.metadata_props.add(key="k", value="v")
    return proto


def mutate_bytes(data, rng):
    start = rng.randrange(len(data))
    removed, added = rng.choice([(1, 1), (1, 1), (1, 1), (2, 2), (0, 1), (3, 0), (len(data), 0)])
    return data[:start] + rng.randbytes(added) + data[start + removed :]


def mutate_field(proto, rng):
    message = rng.choice(list(all_messages(proto)))
    present = [field for field, _ in message.ListFields()]
    field = rng.choice([*present * 4, *message.DESCRIPTOR.fields])
    current = getattr(message, field.name)
    repeated = hasattr(current, "append")
    if rng.random() < 0.2:
        message.ClearField(field.name)
    elif field.message_type is None:
        value = rng.choice(
            WORDS if field.type in (field.TYPE_STRING, field.TYPE_BYTES) else NUMBERS
        )
        value = value.encode() if field.type == field.TYPE_BYTES else value
        try:
            if repeated:
                current[-1:] = [value] * rng.choice([1, 2])
            else:
                setattr(message, field.name, value)
        except ValueError:  # Out of range for this field.
            message.ClearField(field.name)
    elif repeated:
        current.append(rng.choice(current)) if current else current.add()
    else:
        current.SetInParent()


def loads(path):
    try:
        model = load_model(path)
    except ModelError:
        return False
    for tensor in tensors(model):
        assert tensor.numpy().shape == tensor.shape.numpy()
    save_model(model.clone(), path.with_name("out.onnx"))
    assert to_proto(load_model(path.with_name("out.onnx"))) == to_proto(model)
    for name in ("out.onnx", "out.onnx.data"):
        path.with_name(name).unlink(missing_ok=True)
    return True


@pytest.mark.usefixtures("both_readers")
def test_mutated_bytes(tmp_path):
    data = varied_model(tmp_path).SerializeToString()
    mutants = (mutate_bytes(data, random.Random(seed)) for seed in range(ROUNDS))
    assert {loads(write(tmp_path / "m.onnx", mutant)) for mutant in mutants} == {True, False}


@pytest.mark.usefixtures("both_readers")
def test_mutated_fields(tmp_path):
    outcomes = set()
    for seed in range(ROUNDS):
        proto, rng = varied_model(tmp_path), random.Random(seed)
        for _ in range(rng.choice([1, 2, 3])):
            mutate_field(proto, rng)
        outcomes.add(loads(write(tmp_path / "m.onnx", proto)))
    assert outcomes == {True, False}


@pytest.mark.parametrize("suffix", [".onnxtxt", ".textproto", ".json"])
def test_mutated_text(tmp_path, suffix):
    path = tmp_path / f"m{suffix}"
    proto = varied_model(tmp_path)
    proto.graph.initializer.append(numpy_helper.from_array(np.ones(4, np.float32), "s"))
    del proto.graph.sparse_initializer[:]
    onnx.save(proto, path)
    text = path.read_bytes()
    mutants = (mutate_bytes(text, random.Random(seed)) for seed in range(ROUNDS // 2))
    assert {loads(write(path, mutant)) for mutant in mutants} == {True, False}
