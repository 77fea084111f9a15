"""With no request, a healthy model keeps its results wherever it ran, whatever its value_info."""

import itertools

import numpy as np
import onnx
from hypothesis import given
from hypothesis import strategies as st

import onnx_mend
from tests.graph_steps import STEPS, GraphBuilder
from tests.strategies import INPUT_SHAPES, GeneratedGraph, runs_when_empty, seeded
from tests.support import assert_same_results, noise, run


def broadcast_from_one(g, x):
    """Meets an input with a dim of its own, which is either 1 or as long as the other."""
    axis = g.axis(x)
    name = f"free{len(g.inputs)}"
    shape = (name, *[1] * (len(x.shape) - axis - 1))
    g.inputs.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    if g.pick(False, True):
        return x.but(g.op("Add", x.name, name))
    return x.but(g.op("Mul", x.name, g.op("Expand", name, g.op("Shape", x.name))))


def one_or_three(g, x):
    """Normalises a grey or a colour image: the dim is 1 or 3."""
    axis = g.axis(x)
    if x.shape[axis] not in ("seq", "height", "width"):
        return None
    mean = g.weight(3, *[1] * (len(x.shape) - axis - 1))
    return x.with_dim(g.op("Sub", x.name, mean), axis, 3, growth=3)


@st.composite
def healthy_graphs(draw):
    builder, shape = GraphBuilder(draw), draw(st.sampled_from(INPUT_SHAPES))
    builder.add_input("x", shape)
    any_step = st.sampled_from(list(STEPS.values()))
    broadcasts = st.sampled_from([broadcast_from_one, one_or_three])
    for step in draw(st.lists(any_step | any_step | broadcasts, min_size=1, max_size=6)):
        builder.apply(step)
    shapes = {
        value.name: tuple(
            dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim
        )
        for value in builder.inputs
    }
    return GeneratedGraph(builder.finish(), shapes)


def running_feeds(graph, choices):
    """The inputs at which the graph runs, of those with these sizes."""
    names = [name for name in graph.dim_names if not name.startswith("free")]
    for sizes, free in itertools.product(choices, (1, 3)):
        feeds = graph.feeds(dict.fromkeys(graph.dim_names, free) | dict(zip(names, sizes)))
        if min(sizes) == 0:
            yield from [feeds] * runs_when_empty(graph, feeds)
            continue
        try:
            run(graph.proto, **feeds)
        except Exception:
            continue
        yield feeds


def with_stale_annotations(graph, feeds):
    """The model with the sizes of one run as its value_info, as a tracer leaves them."""
    model = onnx.ModelProto.FromString(graph.proto.SerializeToString())
    outputs = {value.name for value in model.graph.output}
    nodes = [node for node in model.graph.node if node.op_type != "SplitToSequence"]
    inner = [name for node in nodes for name in node.output if name not in outputs]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    arrays = run(model, **feeds)[len(outputs) :]
    del model.graph.output[len(outputs) :]
    for name, array in zip(inner, map(np.asarray, arrays), strict=True):
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, dtype, array.shape))
    return model


SIZES = [(3, 3, 3), (2, 1, 3), (1, 1, 1), (4, 5, 2), (2, 3, 1), (0, 3, 3), (2, 0, 3), (0, 0, 0)]


@seeded(60)
@given(healthy_graphs(), st.data())
def test_a_generated_healthy_graph_keeps_its_results(graph, data):
    runs = list(running_feeds(graph, SIZES))
    traced = [feeds for feeds in runs if all(array.size for array in feeds.values())]
    stale = data.draw(st.sampled_from([*traced, None]))
    model = graph.proto if stale is None else with_stale_annotations(graph, stale)
    result = onnx_mend.repair(model, verify=False).to_proto() if traced else None
    for feeds in runs if traced else ():
        assert_same_results(result, graph.proto, **feeds)


def mean_by_own_length(g, x):
    axis = g.axis(x)
    length = g.op("Cast", g.scalar_dim(x, axis), to=onnx.TensorProto.FLOAT)
    return x.but(g.op("Div", x.name, length))


@st.composite
def two_branches(draw):
    """Two inputs whose dims have the same names, and a chain of steps on each."""
    builder, shape = GraphBuilder(draw), draw(st.sampled_from(INPUT_SHAPES))
    steps = st.sampled_from(list(STEPS.values())) | st.just(mean_by_own_length)
    leaves = []
    for name in ("x", "other"):
        builder.tensors, builder.leaves = [], []
        builder.add_input(name, shape)
        for step in [mean_by_own_length, *draw(st.lists(steps, max_size=3))]:
            builder.apply(step)
        leaves += builder.leaves
    builder.leaves = leaves
    return GeneratedGraph(builder.finish(), {"x": shape, "other": shape})


@seeded(40)
@given(two_branches(), st.booleans())
def test_axes_of_one_name_may_differ(graph, is_one_name):
    model = onnx.ModelProto.FromString(graph.proto.SerializeToString())
    for value in model.graph.input if is_one_name else ():
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = "N"
    result = onnx_mend.repair(model, verify=False).to_proto()
    # onnxruntime shares buffers by the names, so the truth is the graph with none.
    for dim in (dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim):
        dim.ClearField("dim_param")
    for first, second in itertools.permutations(SIZES[:5:2] + SIZES[3:4], 2):
        x, other = (graph.feeds(dict(zip(graph.dim_names, it)))["x"] for it in (first, second))
        assert_same_results(result, model, x=x, other=other)


@seeded(30)
@given(st.sampled_from([(4,), (2, 3), (5, 1, 2)]), st.data())
def test_one_batch_may_have_a_name_in_each_input(row, data):
    builder = GraphBuilder(data.draw)
    builder.add_input("x", ("batch", 4))
    builder.add_input("other", ("batch", *row))
    x, other = builder.leaves
    flat = builder.op("Reshape", "other", builder.join([builder.dim(x, 0), [-1]]))
    width = 4 + int(np.prod(row))
    builder.tensors = [other.but(builder.op("Concat", "x", flat, axis=1), ("batch", width))]
    builder.leaves = list(builder.tensors)
    for step in data.draw(st.lists(st.sampled_from(list(STEPS.values())), max_size=3)):
        builder.apply(step)
    model = builder.finish()
    for number, value in enumerate(model.graph.input):
        value.type.tensor_type.shape.dim[0].dim_param = f"unk__{number}"
    for value, leaf in zip(model.graph.output, builder.leaves):
        for dim, size in zip(value.type.tensor_type.shape.dim, leaf.shape):
            if isinstance(size, int):
                dim.dim_value = size
    result = onnx_mend.repair(model, verify=False)
    assert not result.repairs
    for batch in (1, 3):
        feeds = {"x": noise(batch, 4), "other": noise(batch, *row)}
        assert_same_results(result.to_proto(), model, **feeds)
