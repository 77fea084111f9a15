"""Generated graphs with the clutter that exporters leave, and with look-alikes of it."""

import numpy as np
from hypothesis import strategies as st

from tests.graph_steps import FLOAT, STEPS, GraphBuilder
from tests.strategies import INPUT_SHAPES, GeneratedGraph


def cast_round_trip(g, x):
    back = g.op("Cast", g.op("Cast", x.name, to=g.pick(11, 1, 9)), to=FLOAT)
    return x.but(g.op("Neg", back))  # onnxruntime loses a round trip that a subgraph reads


def unsqueeze(g, x):
    axis = g.pick(*range(len(x.shape) + 1))
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return x.but(g.op("Unsqueeze", x.name, [axis]), shape) if len(shape) <= 5 else None


def squeeze(g, x):
    if 1 not in x.shape or len(x.shape) == 1:
        return None
    axis = x.shape.index(1)
    return x.but(g.op("Squeeze", x.name, [axis]), x.shape[:axis] + x.shape[axis + 1 :])


def shuffle_dims(g, x):
    order, entries = g.draw(st.permutations(range(len(x.shape)))), g.dims(x)
    target = [entries[axis] for axis in order]
    if g.pick(False, True):
        target[g.axis(x)] = [-1]
    allowzero = 0 if [-1] in target else 1
    name = g.op("Reshape", x.name, g.join(target), allowzero=allowzero)
    return x.but(name, [x.shape[axis] for axis in order])


def two_transposes(g, x):
    return STEPS["transpose"](g, STEPS["transpose"](g, x))


def arithmetic(g, x):
    operand = g.op(g.pick("Abs", "Neg", "Identity"), g.pick(0.0, 1.0, [1.0], -1.0))
    return x.but(g.op(g.pick("Add", "Mul", "Sub"), *g.pick((x.name, operand), (operand, x.name))))


def twice(g, x):
    first, second = (g.op("Softmax", x.name, axis=g.axis(x)) for _ in range(2))
    return x.but(g.op("Add", first, second))


def scale_by_dims(g, x):
    size = g.op(g.pick("Add", "Sub", "Mul", "Min"), g.dim(x, g.axis(x)), g.dim(x, g.axis(x)))
    size = g.op(g.pick("Div", "Mod", "Max"), size, [g.pick(2, 3)])
    return x.but(g.op("Add", x.name, g.op("Cast", size, to=FLOAT)))


def decided_branch(g, x):
    is_deep = g.op("Greater", g.op("Size", g.op("Shape", x.name)), 2)
    then, otherwise = (
        g.body([], lambda step=step: [step(g, x).name], [FLOAT]) for step in (arithmetic, twice)
    )
    return x.but(g.op("If", is_deep, then_branch=then, else_branch=otherwise))


def normalised_conv(g, x):
    if len(x.shape) not in (3, 4) or not isinstance(x.shape[1], int):
        return None
    conv = g.op("Conv", x.name, g.weight(2, x.shape[1], *[1] * (len(x.shape) - 2)))
    name = g.op("BatchNormalization", conv, g.weight(2), g.weight(2), g.weight(2), np.ones(2))
    return x.with_dim(name, 1, 2, growth=2)


def dead_end(g, x):
    g.op("Exp", g.op("Neg", x.name))


def equal_weights(g, x):
    first, second = g.weight(1), g.weight(1)
    g.weights[-1].raw_data = g.weights[-2].raw_data
    return x.but(g.op("Add", g.op("Mul", x.name, first), second))


def lift_twice(g, x):
    lifted = unsqueeze(g, x)
    return lifted and g.pick(unsqueeze, squeeze, shuffle_dims)(g, lifted)


# For each pass, a step that is likely to give it work.
WORK_FOR = {
    "remove-dead-code": dead_end,
    "lift-constants": unsqueeze,
    "inline-ifs": decided_branch,
    "fold-reshape-targets": shuffle_dims,
    "fold-constants": arithmetic,
    "share-shapes": scale_by_dims,
    "merge-casts": cast_round_trip,
    "merge-transposes": two_transposes,
    "remove-no-ops": arithmetic,
    "merge-reshapes": lift_twice,
    "fold-into-conv": normalised_conv,
    "rebuild-shapes": STEPS["add_filled"],
    "share-initializers": equal_weights,
    "share-nodes": twice,
}


@st.composite
def cluttered_graphs(draw, including=()):
    builder, shape = GraphBuilder(draw), draw(st.sampled_from(INPUT_SHAPES))
    builder.add_input("x", shape)
    any_step = st.sampled_from(list(WORK_FOR.values())) | st.sampled_from(list(STEPS.values()))
    steps = draw(st.lists(any_step, min_size=2, max_size=7))
    for step in draw(st.permutations([*including, *steps])):
        builder.apply(step)
    return GeneratedGraph(builder.finish(), {"x": shape})
