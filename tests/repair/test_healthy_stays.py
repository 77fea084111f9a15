"""With no request, a healthy model keeps its results wherever it ran, whatever its value_info."""

import itertools

import numpy as np
import onnx
from hypothesis import given
from hypothesis import strategies as st

import onnx_mend
from tests.graph_steps import STEPS, GraphBuilder
from tests.strategies import INPUT_SHAPES, GeneratedGraph, runs_when_empty, seeded
from tests.support import assert_same_results, run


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
