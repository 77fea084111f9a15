"""Every claim holds in every run that succeeds, on generated graphs."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from onnx_mend.ir_utils.dims import Expr
from tests.graph_steps import BOOL, END, FLOAT, INT64, STEPS, GraphBuilder
from tests.shapes.oracle import Oracle, false_claims
from tests.strategies import GeneratedGraph, dynamic_graphs, seeded

FAILURES = (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException)
SIZES = [{"n": n, "m": m} for n, m in itertools.product((0, 1, 2, 5, 12), (0, 1, 3, 8))]


@seeded(150)
@given(dynamic_graphs(), st.data())
def test_claims_hold_on_healthy_graphs(graph, data):
    oracle = Oracle(graph.model())
    assert not oracle.analysis.malformed
    assert all(oracle.analysis.fact(value).rank for value in oracle.analysis.model.graph.outputs)
    for _ in range(3):
        assert oracle.false_claims(graph.feeds(data.draw(graph.sizes()))) == []


def number(g, x, depth=2):
    """A list of one integer, computed from the dims in any way."""
    kind = g.pick(
        *["dim", "literal", "binary", "unary", "divide", "where", "float"][: 2 + 5 * depth]
    )
    if kind == "dim":
        return g.dim(x, g.pick(-2, -1) % len(x.shape))
    if kind == "literal":
        return [g.pick(1, 0, -1, 2, 3, -2, 4, 7, -5)]
    first = number(g, x, depth - 1)
    if kind == "unary":
        return g.op(g.pick("Neg", "Abs", "Sign"), first)
    if kind == "float":
        real = g.op("Cast", first, to=FLOAT)
        real = g.op(g.pick("Div", "Mul", "Add", "Sub"), real, g.pick(2.0, 0.5, 3.0, 0.7, -2.0))
        return g.op("Cast", g.op(g.pick("Floor", "Ceil", "Round", "Identity"), real), to=INT64)
    second = number(g, x, depth - 1)
    if kind == "binary":
        return g.op(g.pick("Add", "Sub", "Mul", "Min", "Max", "Clip"), first, second)
    if kind == "divide":
        divisor = g.op("Mul", g.op("Max", second, [g.pick(1, 2, 3)]), [g.pick(1, -1)])
        op_type, attributes = g.pick(("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1}))
        return g.op(op_type, first, divisor, **attributes)
    test = g.op(g.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"), first, second)
    test = g.op(g.pick("And", "Or", "Xor"), test, g.op("Cast", number(g, x, 0), to=BOOL))
    return g.op("Where", test, first, second)


def numbers(g, x, count, depth=1):
    return g.join([number(g, x, depth) for _ in range(count)])


def scalar(g, x):
    return g.op("Squeeze", number(g, x, 1), [0])


def arithmetic(g, x):
    op_type = g.pick("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin")
    g.op(op_type, numbers(g, x, 2, depth=3), keepdims=g.pick(0, 1))


def cut(g, x):
    data = g.pick(x.name, numbers(g, x, 4))
    start, end = (g.pick(number(g, x, 1), number(g, x, 0), [END], [-END]) for _ in range(2))
    g.op("Slice", data, start, end, [-1], [g.pick(1, -1, 2, -3, END)])


def reshape(g, x):
    entries = [g.pick(number(g, x, 1), [-1], number(g, x, 0)) for _ in range(g.pick(2, 1, 3))]
    g.op("Reshape", x.name, g.join(entries), allowzero=g.pick(0, 1))


def generate(g, x):
    op_type = g.pick("Range", "Expand", "Tile", "ConstantOfShape", "Pad", "TopK", "Resize")
    if op_type == "Range":
        ends = [scalar(g, x), scalar(g, x), g.pick(1, 2, -1, -3)]
        dtype = g.pick(INT64, FLOAT)
        g.op("Range", *(g.op("Cast", end, to=dtype) for end in ends))
    elif op_type == "Resize":
        g.op("Resize", x.name, "", [1.0, 1.0, *(g.pick(2.0, 0.5, 3.0, 0.7, 1.5) for _ in "nm")])
    elif op_type == "ConstantOfShape":
        g.op(op_type, numbers(g, x, 2))
    else:
        wanted = {"Expand": g.pick(2, 5), "Tile": 4, "Pad": 2, "TopK": 1}[op_type]
        axes = ["", [-1]] if op_type == "Pad" else []
        g.op(op_type, x.name, numbers(g, x, wanted), *axes, outputs=1 + (op_type == "TopK"))


def move_elements(g, x):
    table = g.op("Reshape", numbers(g, x, 4), [2, 2])
    for _ in range(3):
        op_type, inputs, attributes = g.pick(
            ("Transpose", [], {}),
            ("Gather", [[1, -2]], {"axis": g.pick(0, 1)}),
            ("Tile", [[1, 2]], {}),
            ("Concat", [table], {"axis": g.pick(0, -1)}),
            ("Slice", [[-1], [-END], [0], [-1]], {}),
            ("Mul", [number(g, x, 1)], {}),
        )
        table = g.op(op_type, table, *inputs, **attributes)
    flat = g.op("Pad", g.op("Reshape", table, [-1]), [g.pick(0, 1), 2], scalar(g, x))
    flat = g.op("ScatterND", flat, [[g.pick(0, -1)]], number(g, x))
    g.op("Split", flat, outputs=2, num_outputs=2)


def window(g, x):
    kernel = [g.pick(1, 2, 3), g.pick(1, 3, 4)]
    op_type = g.pick("Conv", "MaxPool", "AveragePool", "ConvTranspose")
    layout = {"kernel_shape": kernel, "strides": [g.pick(1, 2, 3), g.pick(1, 2)]}
    layout["auto_pad"] = g.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if layout["auto_pad"] == "NOTSET":
        layout["pads"] = [g.pick(*range(size)) for size in kernel * 2]
    if op_type != "AveragePool":
        layout["dilations"] = [g.pick(1, 2), 1]
    if "Pool" in op_type:
        g.op(op_type, x.name, ceil_mode=g.pick(0, 1), **layout)
    else:
        g.op(op_type, x.name, g.weight(1, 1, *kernel), **layout)


def take_apart(g, x):
    kind, axis = g.pick("Split", "SplitToSequence", "Squeeze", "ReduceSum", "Concat"), g.pick(2, -1)
    if kind == "Split":
        g.op("Split", x.name, axis=axis, num_outputs=3, outputs=3)
    elif kind == "SplitToSequence":
        sizes = g.pick("", scalar(g, x), numbers(g, x, 2))
        parts = g.op(kind, x.name, sizes, axis=axis, keepdims=g.pick(1, 0))
        parts = g.op("SequenceInsert", parts, x.name) if g.pick(False, True) else parts
        g.op("SequenceAt", parts, g.pick(0, -1))
        g.op("SequenceLength", parts)
    elif kind == "Concat":
        g.op("Concat", x.name, g.op("Transpose", x.name, perm=[0, 1, 3, 2]), axis=axis)
    else:
        g.op(kind, x.name, g.pick("", [axis], number(g, x, 1)))


def is_outside_assumptions(analysis, observed):
    """Whether a run is one of those that docs/shape-analysis.md excludes."""
    for value, content in observed.items():
        node = value.producer()
        if node is None:
            continue
        given = [observed.get(source) for source in node.inputs]
        if node.op_type == "Reshape":
            if -1 in given[1] and 0 in given[1] and content.size == 0:
                return True
            entries = zip(analysis.fact(node.inputs[1]).elements or (), given[1], content.shape)
            if any(isinstance(entry, Expr) and asked == 0 != got for entry, asked, got in entries):
                return True
        if node.op_type == "Concat" and any(part.size == 0 for part in given):
            return True
        if node.op_type.endswith("Pool") and not window_fits(node.attributes, given[0].shape[2:]):
            return True
    return False


def window_fits(attributes, image):
    rank = len(image)
    kernel, pads = attributes.get_ints("kernel_shape"), attributes.get_ints("pads", [0] * 2 * rank)
    spans = np.multiply(np.subtract(kernel, 1), attributes.get_ints("dilations", [1] * rank)) + 1
    return (spans <= np.sum([image, pads[:rank], pads[rank:]], axis=0)).all()


@st.composite
def arbitrary_graphs(draw, build):
    """Graphs that need not run at any size."""
    builder, shapes = GraphBuilder(draw), {"x": (1, 1, "n", "m")}
    builder.add_input("x", shapes["x"])
    build(builder, builder.tensors[0])
    return GeneratedGraph(builder.finish(), shapes)


def contradictions(graph, bindings=SIZES):
    try:
        oracle = Oracle(graph.model())
    except FAILURES:
        assume(False)
    for sizes in bindings:
        try:
            observed = oracle.observe(graph.feeds(sizes))
        except FAILURES:
            continue
        if not is_outside_assumptions(oracle.analysis, observed):
            yield from false_claims(oracle.analysis, observed)


@pytest.mark.parametrize(
    "build", [arithmetic, cut, reshape, generate, move_elements, window, take_apart]
)
@seeded(80)
@given(st.data())
def test_claims_hold_at_the_edges(build, data):
    assert next(contradictions(data.draw(arbitrary_graphs(build))), None) is None


@seeded(100)
@given(dynamic_graphs(steps=[name for name in STEPS if name not in ("branch", "call")]), st.data())
def test_claims_hold_on_empty_inputs(graph, data):
    """Without bodies that hold a Reshape: there its target cannot be observed."""
    sizes = data.draw(graph.sizes())
    assert list(contradictions(graph, [{**sizes, name: 0} for name in sizes])) == []
