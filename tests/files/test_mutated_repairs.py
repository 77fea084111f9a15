"""Whatever is done to a model, the whole repair gives a result or an error meant for the user."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnx_mend
from onnx_mend.ir_utils.errors import ModelError, UsageError
from onnx_mend.ir_utils.files import load_model, to_proto
from onnx_mend.ir_utils.files.messages import all_messages
from tests.files.models import write
from tests.files.test_mutations import mutate_bytes, mutate_field
from tests.support import noise, parse

ROUNDS = 60
INTEGERS = [0, 1, -1, 2, -2, 3, 4, 5, 7, 9, 64, -9, 2**31, 2**62, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 3.0, 1e30, float("inf"), float("nan")]
OPERATORS = [
    *("Add", "Concat", "ConstantOfShape", "Div", "Expand", "Flatten", "Gather", "Identity"),
    *("MatMul", "Pad", "Range", "ReduceSum", "Reshape", "Resize", "Shape", "Size", "Slice"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"),
]


def zeroed_resize():
    text = """g (float[b,2,h,w] x) => (float[b,4,h,w] y) {
        wide = Conv <pads = [1, 1, 1, 1], strides = [1, 1]> (x, kernel)
        normal = BatchNormalization(wide, two, two, two, two)
        low = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (normal)
        lead = Shape <end = 2> (low)
        zeros = Constant <value_ints = [0, 0]> ()
        sizes = Concat <axis = 0> (lead, zeros)
        up = Resize <mode = "linear"> (low, "", "", sizes)
        y = Concat <axis = 1> (x, up) }"""
    return parse(text, kernel=noise(2, 2, 3, 3), two=np.float32([1, 2])), None


def frozen_attention():
    text = """g (float[3,7,8] x) => (float[3,7,8] y) {
        rows = Slice(table, zero, length, zero)
        placed = Add(x, rows)
        heads = Reshape(placed, split)
        q = Transpose <perm = [0, 2, 1, 3]> (heads)
        k = Transpose <perm = [0, 2, 3, 1]> (heads)
        scores = MatMul(q, k)
        mask = Expand(one, square)
        masked = Add(scores, mask)
        weights = Softmax <axis = -1> (masked)
        mixed = MatMul(weights, q)
        back = Transpose <perm = [0, 2, 1, 3]> (mixed)
        y = Reshape(back, merged) }"""
    sizes = {"split": [3, 7, 2, 4], "merged": [3, 7, 8], "square": [3, 1, 7, 7], "length": [7]}
    model = parse(text, table=noise(16, 8), one=np.float32([1]), zero=[0], **sizes)
    return model, {"x": ["batch", "tokens", 8]}


def loops_and_functions():
    text = """g (float[n,4] x, bool c) => (float[n,4] y, float[3,n,4] all) {
        last, all = Loop(trips, "", x) <body = b (int64 i, bool go, float[n,4] state)
            => (bool on, float[n,4] next, float[n,4] seen) {
            on = Identity(go)
            next = local.F <slope = 0.5> (state)
            seen = Neg(next) }>
        known = Greater(trips, none)
        picked = If(known) <then_branch = t () => (float[n,4] r) { r = Reshape(last, target) },
                            else_branch = e () => (float[n,4] q) { q = Abs(x) }>
        y = If(c) <then_branch = t () => (float[n,4] u) { u = local.Mystery(picked) },
                   else_branch = e () => (float[n,4] v) { v = Identity(picked) }> }
        <domain: "local", opset_import: ["" : 18]>
        F <slope> (p) => (o) { s = Shape(p) a = LeakyRelu <alpha: float = @slope> (p)
                               o = Reshape(a, s) }"""
    return parse(text, trips=np.int64(3), none=np.int64(0), target=[-1, 4]), None


def small_faults():
    text = """g (float[n,2,h,w] x) => (float[n,?] y, float[n,2,?,?] z, float[?] steps) {
        up = Upsample <mode = "nearest"> (x, scales)
        half = Cast <to = 10> (scales)
        z = Resize(up, "", half)
        shape = Shape(up)
        count = Gather(shape, first)
        piece = Unsqueeze(count, axes)
        target = Concat <axis = 0> (piece, rest)
        padded = Pad(up, pads)
        left, right = Split <axis = 1, num_outputs = 2> (padded)
        tiled = Tile(left, repeats)
        mean = ReduceMean <keepdims = 1> (tiled, rest)
        y = Reshape(mean, target)
        range = Range(first, count, step)
        fill = ConstantOfShape <value = float[1] {2}> (piece)
        floats = Cast <to = 1> (range)
        steps = Mul(floats, fill) }"""
    lists = {"axes": [0], "rest": [-1], "pads": [0, 0, 1, 1] * 2, "repeats": [1, 2, 1, 1]}
    scales = np.float32([1, 1, 2, 2])
    return parse(text, scales=scales, first=np.int64(0), step=np.int64(1), **lists), None


SUBJECTS = [zeroed_resize, frozen_attention, loops_and_functions, small_faults]


def mutate_meaning(proto, rng):
    """A change that most often leaves the file well formed, and so reaches the passes."""
    messages = list(all_messages(proto))
    nodes = [message for message in messages if isinstance(message, onnx.NodeProto)]
    node, kind = rng.choice(nodes), rng.randrange(6)
    if kind == 0:
        node.op_type = rng.choice(OPERATORS)
    elif kind == 1 and node.input:
        earlier = [name for other in nodes[: nodes.index(node)] for name in other.output]
        names = [*earlier, *(tensor.name for tensor in proto.graph.initializer), "x", ""]
        node.input[rng.randrange(len(node.input))] = rng.choice(names)
    elif kind == 2 and (numeric := [a for n in nodes for a in n.attribute if a.i or a.ints]):
        attribute = rng.choice(numeric)
        value = _changed(np.int64(attribute.ints or attribute.i), rng).ravel().tolist() or [0]
        attribute.CopyFrom(
            helper.make_attribute(attribute.name, value if attribute.ints else value[0])
        )
    elif kind == 3:
        dim = rng.choice([m for m in messages if isinstance(m, onnx.TensorShapeProto.Dimension)])
        dim.dim_value = rng.choice(INTEGERS)
    else:
        tensor = rng.choice(proto.graph.initializer)
        array = _changed(numpy_helper.to_array(tensor), rng)
        if rng.random() < 0.15:
            array = (array != 0).astype(rng.choice([np.int32, np.float32, np.bool_, np.uint8]))
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _changed(array, rng):
    array = np.array(array)
    if not array.size or rng.random() < 0.4:
        shapes = [(), (0,), (1,), (array.size + 1,), (max(array.size - 1, 0),), (1, array.size)]
        return np.resize(array, rng.choice(shapes))
    value = rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS)
    array.flat[rng.randrange(array.size)] = np.array(value).astype(array.dtype)
    return array


def mutant(proto, seed):
    rng, copy = random.Random(seed), onnx.ModelProto()
    if seed % 6 == 0:
        return mutate_bytes(proto.SerializeToString(), rng)
    copy.CopyFrom(proto)
    for _ in range(rng.choice([1, 1, 2])):
        mutate_meaning(copy, rng) if seed % 6 > 1 else mutate_field(copy, rng)
    return copy


def outcome(path, shapes, **options):
    """A PassError is not caught: it would blame a pass for what is wrong with the model."""
    try:
        result = onnx_mend.repair(path, input_shapes=shapes, verify=False, **options)
    except (ModelError, UsageError, onnx_mend.RepairError) as error:
        return type(error).__name__
    try:
        load_model(result.to_proto())
    except ModelError as error:
        raise AssertionError(f"the result is malformed: {error}") from error
    return "result"


@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_mutant_gives_a_result_or_a_typed_error(subject, tmp_path):
    model, shapes = subject()
    proto, path = to_proto(model), tmp_path / "m.onnx"
    assert outcome(write(path, proto), shapes) == "result"
    outcomes = {outcome(write(path, mutant(proto, seed)), shapes) for seed in range(ROUNDS)}
    assert outcomes >= {"result", "ModelError"}
