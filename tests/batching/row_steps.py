"""Further steps for generated graphs, which a dynamic export would not survive.

They work across the batch's own axis, or let a row's data decide indices, branches and sizes.
"""

import math

from hypothesis import strategies as st

from tests.graph_steps import BOOL, FLOAT, INT64, STEPS, GraphBuilder
from tests.strategies import GeneratedGraph

ROW_SHAPES = [(1, 4), (1, 6, 4), (3, 1, 6), (1, 2, 4, 6), (1, "seq", 4), ("seq", 1, 6), (1, 1, 4)]
BATCHED_STEPS, LOOPED_STEPS = {}, {}


def batched_step(function):
    BATCHED_STEPS[function.__name__] = function
    return function


def looped_step(function):
    LOOPED_STEPS[function.__name__] = function
    return function


@st.composite
def row_graphs(draw, steps, max_steps=6):
    """Graphs whose inputs have an axis of size 1, and whose outputs are flattened to [1, n]."""
    g = GraphBuilder(draw)
    inputs = dict(
        zip(("x0", "x1"), draw(st.lists(st.sampled_from(ROW_SHAPES), min_size=1, max_size=2)))
    )
    for name, shape in inputs.items():
        g.add_input(name, shape)
    known = STEPS | BATCHED_STEPS | LOOPED_STEPS
    for name in draw(st.lists(st.sampled_from(steps), min_size=1, max_size=max_steps)):
        g.apply(known[name])
    g.leaves = [x.but(g.op("Reshape", x.name, [1, -1]), (1, g.label())) for x in g.leaves]
    return GeneratedGraph(g.finish(), inputs)


def _is_static(x):
    return all(isinstance(dim, int) for dim in x.shape)


def _flat(g, x):
    return g.op("Reshape", x.name, [-1])


def _is_positive(g, name):
    return g.op("Greater", g.op("ReduceSum", name, keepdims=0), 0.0)


@batched_step
def any_reshape(g, x):
    if not _is_static(x):
        return None
    left, shape = math.prod(x.shape), []
    for _ in range(g.pick(0, 1, 2, 3)):
        shape.append(g.pick(*(n for n in range(1, 13) if left % n == 0)))
        left //= shape[-1]
    return x.but(g.op("Reshape", x.name, [*shape, g.pick(left, -1)]), (*shape, left))


@batched_step
def pick_one(g, x):
    if len(x.shape) < 2:
        return None
    axis = g.axis(x)
    return x.but(
        g.op("Gather", x.name, g.pick(0, -1), axis=axis), x.shape[:axis] + x.shape[axis + 1 :]
    )


@batched_step
def add_axis(g, x):
    if len(x.shape) > 4:
        return None
    axis = g.pick(*range(len(x.shape) + 1))
    return x.but(g.op("Unsqueeze", x.name, [axis]), (*x.shape[:axis], 1, *x.shape[axis:]))


@batched_step
def add_table(g, x):
    if not _is_static(x):
        return None
    shape = [g.pick(2, 1) if dim == 1 else g.pick(dim, 1) for dim in x.shape]
    return x.but(g.op("Mul", x.name, g.weight(*shape)), map(max, shape, x.shape), growth=4)


@batched_step
def join_constant(g, x):
    if not _is_static(x):
        return None
    axis = g.axis(x)
    name = g.op("Concat", g.weight(*x.shape), x.name, axis=axis)
    return x.with_dim(name, axis, 2 * x.shape[axis], growth=2)


@batched_step
def join_itself(g, x):
    axis = g.axis(x)
    name = g.op("Concat", x.name, g.op("Sin", x.name), g.op("Cos", x.name), axis=axis)
    dim = 3 * x.shape[axis] if isinstance(x.shape[axis], int) else g.label()
    return x.with_dim(name, axis, dim, growth=3)


@batched_step
def along_any_axis(g, x):
    axis = g.axis(x)
    if g.pick(True, False):
        return x.but(g.op("CumSum", x.name, axis))
    return x.but(g.op("Softmax", x.name, axis=axis))


@batched_step
def subtract_mean_of_all(g, x):
    return x.but(g.op("Sub", x.name, g.op("ReduceMean", x.name, keepdims=g.pick(0, 1))))


@batched_step
def gather_largest(g, x):
    axis = g.axis(x)
    where = g.op("ArgMax", g.op("Round", x.name), axis=axis)
    if g.pick(True, False):
        return x.but(
            g.op("ScatterElements", x.name, where, g.op("Cast", where, to=FLOAT), axis=axis)
        )
    return x.with_dim(g.op("GatherElements", x.name, where, axis=axis), axis, 1)


@batched_step
def gather_by_sign(g, x):
    axis = g.axis(x)
    index = g.op("Neg", g.op("Cast", _is_positive(g, x.name), to=INT64))
    return x.with_dim(g.op("Gather", x.name, g.op("Unsqueeze", index, [0]), axis=axis), axis, 1)


@batched_step
def assign_first(g, x):
    return x.but(g.op("ScatterND", x.name, [[0]], g.op("Neg", g.op("Gather", x.name, [-1]))))


@batched_step
def product_from_left(g, x):
    if len(x.shape) < 2 or not isinstance(x.shape[-2], int):
        return None
    name = g.op("MatMul", g.weight(3, x.shape[-2]), x.name)
    return x.with_dim(name, len(x.shape) - 2, 3, growth=3)


@batched_step
def gram(g, x):
    if len(x.shape) != 2 or x.size > 100:
        return None
    if g.pick(True, False):
        name = g.op("Gemm", x.name, x.name, transA=1, alpha=0.5)
    else:
        name = g.op("Einsum", x.name, x.name, equation="ij,ik->jk")
    return x.but(name, (x.shape[1],) * 2, growth=x.size)


@batched_step
def recur(g, x):
    if len(x.shape) != 3 or not _is_static(x):
        return None
    weights = g.weight(1, 6, x.shape[2]), g.weight(1, 6, 2)
    _, state = g.op(
        "GRU", x.name, *weights, "", "", g.weight(1, x.shape[1], 2), hidden_size=2, outputs=2
    )
    return x.but(state, (1, x.shape[1], 2))


@batched_step
def scan(g, x):
    if len(x.shape) < 2:
        return None
    axis = g.axis(x)

    def trip(total, item):
        total = g.op("Add", total, g.op("ReduceMean", item, keepdims=0))
        return [total, g.op("Mul", item, total)]

    # onnxruntime needs the item's rank, and cannot always infer it.
    body = g.body([(FLOAT, []), (FLOAT, [None] * (len(x.shape) - 1))], trip, [FLOAT, FLOAT])
    axes = {"scan_input_axes": [axis], "scan_output_axes": [axis]}
    return x.but(g.op("Scan", 0.0, x.name, body=body, num_scan_inputs=1, outputs=2, **axes)[1])


@batched_step
def collect(g, x):
    if len(x.shape) > 3:
        return None

    def trip(_, condition, state):
        state = g.op("Tanh", g.op("Add", state, x.name))
        return [g.op("Identity", condition), state, g.op("Neg", state)]

    body = g.body([(INT64, []), (BOOL, []), (FLOAT, None)], trip, [BOOL, FLOAT, FLOAT])
    zeros = g.op("ConstantOfShape", g.op("Shape", x.name))
    return x.but(g.op("Loop", 2, True, zeros, body=body, outputs=2)[1], (2, *x.shape), growth=2)


@looped_step
def branch_on_data(g, x):
    then, otherwise = (
        g.body([], lambda op=op: [g.op(op, x.name)], [FLOAT]) for op in ("Sin", "Cos")
    )
    return x.but(g.op("If", _is_positive(g, x.name), then_branch=then, else_branch=otherwise))


@looped_step
def sum_of_selected(g, x):
    flat = _flat(g, x)
    chosen = g.op("Gather", flat, g.op("NonZero", g.op("Greater", flat, 0.25)))
    return x.but(g.op("Add", x.name, g.op("ReduceSum", g.op("Sin", chosen), keepdims=0)))


@looped_step
def assign_selected(g, x):
    where = g.op("Transpose", g.op("NonZero", g.op("Greater", x.name, 0.25)))
    # The mean is batched, but it both follows the selection and feeds it again.
    mean = g.op("Tanh", g.op("ReduceSum", g.op("GatherND", x.name, where), keepdims=0))
    return x.but(
        g.op("ScatterND", x.name, where, g.op("Sub", g.op("GatherND", x.name, where), mean))
    )


@looped_step
def halve_until_small(g, x):
    def trip(_, condition, state):
        state = g.op("Mul", state, 0.5)
        return [g.op("Greater", g.op("ReduceMax", state, keepdims=0), 0.3), state]

    body = g.body([(INT64, []), (BOOL, []), (FLOAT, None)], trip, [BOOL, FLOAT])
    return x.but(g.op("Loop", 5, True, x.name, body=body))


@looped_step
def own_kernel(g, x):
    if len(x.shape) != 3 or not _is_static(x):
        return None
    return x.but(g.op("Conv", x.name, x.name), (x.shape[0], x.shape[0], 1), growth=x.shape[0])
