"""The steps from which `strategies.dynamic_graphs` assembles a graph, in exporters' idioms.

A dim is a number or a label. Equal labels are equal sizes; the code under test plays no part.
A step returns the tensor that it made, or None if it does not fit the tensor it was given.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
OPSETS = [helper.make_opsetid("", 18)]
END = 2**63 - 1
MAX_ELEMENTS = 200_000
STEPS = {}


class Tensor(NamedTuple):
    name: str
    shape: tuple
    size: int
    """An upper estimate of the element count when every named dim is 7."""

    def but(self, name, shape=None, growth=1):
        return Tensor(name, self.shape if shape is None else tuple(shape), self.size * growth)

    def with_dim(self, name, axis, dim, growth=1):
        return self.but(name, (*self.shape[:axis], dim, *self.shape[axis + 1 :]), growth)


class GraphBuilder:
    def __init__(self, draw):
        self.draw, self.counter = draw, itertools.count()
        self.nodes, self.weights, self.functions = [], [], []
        self.inputs, self.tensors, self.leaves = [], [], []

    def add_input(self, name, shape):
        self.inputs.append(helper.make_tensor_value_info(name, FLOAT, shape))
        size = math.prod(dim if isinstance(dim, int) else 7 for dim in shape)
        self.tensors.append(Tensor(name, shape, size))
        self.leaves.append(self.tensors[-1])

    def apply(self, step):
        source = self.pick(*self.leaves[::-1], *self.tensors[-2:])
        fits = source.size <= MAX_ELEMENTS // 50
        result = (step(self, source) if fits else None) or activation(self, source)
        self.tensors.append(result)
        self.leaves = [*(leaf for leaf in self.leaves if leaf != source), result]

    def finish(self):
        outputs = [
            helper.make_tensor_value_info(self.op("Tanh", x.name), FLOAT, [None] * len(x.shape))
            for x in self.leaves
        ]
        graph = helper.make_graph(self.nodes, "generated", self.inputs, outputs, self.weights)
        opsets = [*OPSETS, *[helper.make_opsetid("local", 1)] * bool(self.functions)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=10, functions=self.functions
        )

    def pick(self, *options):
        return self.draw(st.sampled_from(options))

    def axis(self, x):
        return self.pick(*range(len(x.shape)))

    def label(self):
        return f"v{next(self.counter)}"

    def op(self, op_type, *inputs, outputs=1, **attributes):
        """Adds a node. An input that is not a name becomes a Constant."""
        names = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        results = [self.label() for _ in range(outputs)]
        name = f"{op_type}_{results[0]}"
        self.nodes.append(helper.make_node(op_type, names, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, content):
        array = np.asarray(content)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        return self.op("Constant", value=numpy_helper.from_array(array))

    def weight(self, *shape):
        noise = np.random.default_rng(len(self.weights)).standard_normal(shape, dtype=np.float32)
        self.weights.append(numpy_helper.from_array(noise / 2, self.label()))
        return self.weights[-1].name

    def scalar_dim(self, x, axis):
        return self.op("Gather", self.op("Shape", x.name), axis)

    def dim(self, x, axis):
        """A dim as a list of one element: a literal where it is static, or read at run time."""
        if isinstance(x.shape[axis], int):
            return [x.shape[axis]]
        if self.pick(True, False):
            return self.op("Unsqueeze", self.scalar_dim(x, axis), [0])
        return self.op("Shape", x.name, start=axis, end=axis + 1)

    def dims(self, x):
        return [self.dim(x, axis) for axis in range(len(x.shape))]

    def join(self, entries):
        return self.op("Concat", *entries, axis=0)

    def body(self, inputs, build, output_types):
        """A subgraph. `build` gets its inputs' names and returns its outputs' names."""
        outer, self.nodes = self.nodes, []
        declared = [helper.make_tensor_value_info(self.label(), *kind) for kind in inputs]
        names = build(*(value.name for value in declared))
        outputs = [helper.make_tensor_value_info(n, t, None) for n, t in zip(names, output_types)]
        graph, self.nodes = helper.make_graph(self.nodes, self.label(), declared, outputs), outer
        return graph


def step(function):
    STEPS[function.__name__] = function
    return function


@step
def activation(g, x):
    return x.but(g.op(g.pick("Relu", "Tanh", "Neg", "Identity", "Softmax"), x.name))


@step
def combine(g, x):
    other = g.pick(*(t for t in g.tensors if t.shape == x.shape[-len(t.shape) :]))
    return x.but(g.op(g.pick("Add", "Sub", "Max"), x.name, other.name))


@step
def transpose(g, x):
    order = g.draw(st.permutations(range(len(x.shape))))
    return x.but(g.op("Transpose", x.name, perm=order), [x.shape[axis] for axis in order])


@step
def merge_axes(g, x):
    if len(x.shape) < 2:
        return None
    axis, entries = g.pick(*range(len(x.shape) - 1)), g.dims(x)
    merged = g.op("Mul", *entries[axis : axis + 2]) if g.pick(True, False) else [-1]
    front = [[0]] * axis if g.pick(False, True) else entries[:axis]
    name = g.op("Reshape", x.name, g.join([*front, merged, *entries[axis + 2 :]]))
    pair = x.shape[axis : axis + 2]
    dim = math.prod(pair) if all(isinstance(dim, int) for dim in pair) else g.label()
    return x.but(name, (*x.shape[:axis], dim, *x.shape[axis + 2 :]))


@step
def flatten_and_restore(g, x):
    flat = g.op("Sigmoid", g.op("Flatten", x.name, axis=g.axis(x)))
    return x.but(g.op("Reshape", flat, g.join(g.dims(x)), allowzero=g.pick(0, 1)))


@step
def split_heads(g, x):
    if len(x.shape) > 4 or x.shape[-1] not in (4, 6, 8):
        return None
    target = g.join([*g.dims(x)[:-1], [2], [g.pick(-1, x.shape[-1] // 2)]])
    return x.but(g.op("Reshape", x.name, target), (*x.shape[:-1], 2, x.shape[-1] // 2))


@step
def concat(g, x):
    axis = g.axis(x)
    name = g.op("Concat", x.name, g.op("Neg", x.name), axis=axis)
    return x.with_dim(name, axis, _resized(g, x, axis, lambda dim: 2 * dim), growth=2)


@step
def prepend_token(g, x):
    axis, entries = g.axis(x), g.dims(x)
    entries[axis] = [1]
    token = g.op("Expand", g.weight(*[1] * len(x.shape)), g.join(entries))
    name = g.op("Concat", token, x.name, axis=axis)
    return x.with_dim(name, axis, _resized(g, x, axis, lambda dim: dim + 1), growth=2)


@step
def cut(g, x):
    axis = g.axis(x)
    start, end, stride = g.pick((0, 3, 1), (-2, END, 1), (0, END, 2), (-1, -END, -1), (0, END, 1))
    name = g.op("Slice", x.name, [start], [end], [axis], [stride])
    return x.with_dim(name, axis, _resized(g, x, axis, lambda n: len(range(n)[start:end:stride])))


@step
def first_half(g, x):
    axis = g.axis(x)
    half = g.op("Div", g.op("Add", g.dim(x, axis), [1]), [2])
    name = g.op("Slice", x.name, [0], half, [axis])
    return x.with_dim(name, axis, _resized(g, x, axis, lambda dim: (dim + 1) // 2))


@step
def gather(g, x):
    axis = g.axis(x)
    return x.with_dim(g.op("Gather", x.name, [0, -1], axis=axis), axis, 2, growth=2)


@step
def expand(g, x):
    if len(x.shape) > 3:
        return None
    other = g.pick(*g.tensors)
    axis = g.axis(other)
    target = g.join([g.dim(other, axis), *[[-1]] * len(x.shape)])
    one = numpy_helper.from_array(np.array([1]))
    ones = g.op("ConstantOfShape", g.op("Shape", target), value=one)
    target = g.op("Where", g.op("Equal", target, g.op("Mul", ones, -1)), ones, target)
    name = g.op("Expand", g.op("Unsqueeze", x.name, [0]), target)
    return x.but(name, (other.shape[axis], *x.shape), growth=min(other.size, 49))


@step
def tile(g, x):
    axis = g.axis(x)
    name = g.op("Tile", x.name, [1 + (index == axis) for index in range(len(x.shape))])
    return x.with_dim(name, axis, _resized(g, x, axis, lambda dim: 2 * dim), growth=2)


@step
def add_positions(g, x):
    positions = g.op("Range", 0, g.scalar_dim(x, len(x.shape) - 1), 1)
    return x.but(g.op("Add", x.name, g.op("Sin", g.op("Cast", positions, to=FLOAT))))


@step
def add_filled(g, x):
    fill = numpy_helper.from_array(np.array([0.5], np.float32))
    return x.but(g.op("Add", x.name, g.op("ConstantOfShape", g.join(g.dims(x)), value=fill)))


@step
def dense(g, x):
    if not isinstance(x.shape[-1], int):
        return None
    name = g.op("Add", g.op("MatMul", x.name, g.weight(x.shape[-1], 4)), g.weight(4))
    return x.with_dim(name, len(x.shape) - 1, 4, growth=4)


@step
def attention(g, x):
    rank = len(x.shape)
    if rank < 2 or x.size > 1000:
        return None
    keys = g.op("Transpose", x.name, perm=[*range(rank - 2), rank - 1, rank - 2])
    return x.but(g.op("MatMul", g.op("Softmax", g.op("MatMul", x.name, keys)), x.name))


@step
def window(g, x):
    if len(x.shape) not in (3, 4) or not isinstance(x.shape[1], int):
        return None
    rank, stride = len(x.shape) - 2, g.pick(1, 2)
    layout = {"kernel_shape": [3] * rank, "pads": [1] * 2 * rank, "strides": [stride] * rank}
    op_type = g.pick("Conv", "MaxPool", "AveragePool")
    weights = [g.weight(x.shape[1], x.shape[1], *[3] * rank)] if op_type == "Conv" else []
    image = [_resized(g, x, axis + 2, lambda dim: (dim + 1) // 2) for axis in range(rank)]
    name = g.op(op_type, x.name, *weights, **layout)
    return x.but(name, (*x.shape[:2], *image) if stride == 2 else None)


@step
def resize(g, x):
    """Doubles an image by scales, or by sizes to meet a skip connection."""
    if len(x.shape) != 4:
        return None
    if g.pick(False, True):
        image = [_resized(g, x, axis, lambda dim: 2 * dim) for axis in (2, 3)]
        return x.but(g.op("Resize", x.name, "", [1.0, 1.0, 2.0, 2.0]), (*x.shape[:2], *image), 4)
    small = g.op("MaxPool", x.name, kernel_shape=[1, 1], strides=[2, 2])
    return x.but(g.op("Add", x.name, g.op("Resize", small, "", "", g.join(g.dims(x)))))


@step
def pad(g, x):
    axis = g.axis(x)
    missing = g.op("Mod", g.op("Sub", [3], g.op("Mod", g.dim(x, axis), [3])), [3])
    name = g.op("Pad", x.name, g.join([[0], missing]), "", [axis])
    return x.with_dim(name, axis, _resized(g, x, axis, lambda dim: dim + -dim % 3), growth=3)


@step
def reduce(g, x):
    axis = g.axis(x)
    name = g.op(g.pick("ReduceMean", "ReduceMax"), x.name, [axis])
    if len(x.shape) == 1 or g.pick(True, False):
        return x.but(g.op("Sub", x.name, name))
    return x.but(g.op("Squeeze", name, [axis]), (*x.shape[:axis], *x.shape[axis + 1 :]))


@step
def split(g, x):
    axis = g.axis(x)
    doubled = g.op("Concat", x.name, g.op("Tanh", x.name), axis=axis)
    if g.pick(True, False):
        return x.but(g.op("Sub", *g.op("Split", doubled, axis=axis, num_outputs=2, outputs=2)))
    parts = g.op("SplitToSequence", doubled, g.join([g.dim(x, axis)] * 2), axis=axis)
    return x.but(g.op("SequenceAt", parts, -1))


@step
def branch(g, x):
    is_long = g.op("Greater", g.scalar_dim(x, g.axis(x)), 2)
    then, otherwise = (
        g.body([], lambda step=step: [step(g, x).name], [FLOAT])
        for step in (flatten_and_restore, add_positions)
    )
    return x.but(g.op("If", is_long, then_branch=then, else_branch=otherwise))


@step
def loop(g, x):
    axis, grows = g.axis(x), g.pick(False, True)

    def trip(_, condition, state):
        state = g.op("Concat", state, x.name, axis=axis) if grows else g.op("Sub", x.name, state)
        return [g.op("Identity", condition), g.op("Tanh", state)]

    body = g.body([(INT64, []), (BOOL, []), (FLOAT, None)], trip, [BOOL, FLOAT])
    name = g.op("Loop", g.op("Min", g.scalar_dim(x, 0), 3), True, x.name, body=body)
    return x.with_dim(name, axis, g.label(), growth=4) if grows else x.but(name)


@step
def call(g, x):
    """Calls one local function, which each call reaches with another shape and attribute."""
    if not g.functions:
        flatten = helper.make_node("Flatten", ["x"], ["flat"], "flatten")
        flatten.attribute.add(name="axis", ref_attr_name="axis", type="INT")
        nodes = [
            flatten,
            helper.make_node("Softmax", ["flat"], ["soft"], "softmax"),
            helper.make_node("Shape", ["x"], ["shape"], "shape"),
            helper.make_node("Reshape", ["soft", "shape"], ["y"], "reshape"),
        ]
        g.functions.append(
            helper.make_function("local", "Normalise", ["x"], ["y"], nodes, OPSETS, ["axis"])
        )
    return x.but(g.op("Normalise", x.name, domain="local", axis=g.axis(x)))


def _resized(g, x, axis, change):
    return change(x.shape[axis]) if isinstance(x.shape[axis], int) else g.label()
