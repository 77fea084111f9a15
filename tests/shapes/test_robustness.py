"""Malformed and very large graphs."""

import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.shapes import analysis as engine
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import MAX_EXPRESSION_SIZE
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from tests.shapes.support import analyse, fact_of, graph, shape_of
from tests.strategies import dynamic_graphs, seeded

NUMBERS = st.sampled_from([0, -1, 1, 2, 5, -7, 2**31, 2**63 - 1, -(2**63)])


@pytest.mark.parametrize(
    "body",
    [
        "y = Concat<axis=5>(x, x)",
        "y = Transpose<perm=[0,0]>(x)",
        "y = Transpose<perm=[0,1,2]>(x)",
        "y = Conv<strides=[0]>(x, x)",
        "y = Gather<axis=2>(x, twice)",
        "y = Unsqueeze(x, twice)",
        'y = Softmax(x) z = Einsum<equation="i->j">(x)',
    ],
)
def test_malformed_node_is_noted_and_has_unknown_dims(body):
    analysis = analyse("float[N,4] x", body, twice=[1, 1])
    (node,) = analysis.malformed
    assert analysis.fact(node.outputs[0]).shape is None


@seeded(200)
@given(dynamic_graphs(), st.data())
def test_damaged_graph_gives_well_formed_facts(generated, data):
    model = generated.model()
    nodes = list(model.graph)
    for _ in range(3):
        index = data.draw(st.integers(0, len(nodes) - 1))
        node, numbers = nodes[index], data.draw(st.lists(NUMBERS, min_size=1, max_size=4))
        if node.op_type == "Constant":
            node.attributes["value"] = ir.AttrTensor("value", ir.tensor(np.array(numbers)))
        elif node.attributes and data.draw(st.booleans()):
            name = data.draw(st.sampled_from(sorted(node.attributes)))
            wrong = data.draw(st.sampled_from([numbers, numbers[0], "text"]))
            node.attributes[name] = ir.convenience.convert_attribute(name, wrong)
        else:
            other = data.draw(st.sampled_from([None, *(other.outputs[0] for other in nodes)]))
            node.replace_input_with(index % len(node.inputs), other)
    for fact in ShapeAnalysis(model).run().facts.values():
        assert all(isinstance(dim, dims.Expr) or dim >= 0 for dim in fact.shape or ())
        assert fact.elements is None or len(fact.elements) == np.prod(fact.static_shape)


def test_long_chain_is_inferred_on_demand_without_recursion():
    model = graph("float[N] x", "y = Relu(x)")
    analysis, last = ShapeAnalysis(model).run(), model.graph.outputs[0]
    for _ in range(5000):
        model.graph.append(node := ir.node("Neg", [last]))
        last = node.outputs[0]
    assert analysis.fact(last).shape == (dims.symbol("N"),)


@pytest.mark.parametrize(
    "step",
    [
        "f{i} = Flatten<axis=0>(v{i}) o{i} = Gemm<transA=1>(f{i}, f{i}) v{j} = Pad(o{i}, ones)",
        "v{j} = Gather(v{i}, v{i})",
        "p{i} = Pad(v{i}, ones) s{i} = Slice(p{i}, a, b, a, step) "
        "v{j} = Concat<axis=0>(s{i}, v0, s{i})",
    ],
    ids=["squared", "rank-doubled", "nested"],
)
def test_growth_is_capped(step):
    body = " ".join(step.format(i=i, j=i + 1) for i in range(60))
    analysis = analyse(
        "float[N,M] v0", body + " y = Relu(v60)", ones=[1] * 4, a=[0], b=[-3], step=[3]
    )
    shapes = [fact.shape or () for fact in analysis.facts.values()]
    assert max(len(str(dim)) for shape in shapes for dim in shape) <= MAX_EXPRESSION_SIZE
    assert shape_of(analysis) is None or "?" in shape_of(analysis)


def test_nested_loops_stop_widening_when_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(engine, "MAX_BODY_VISITS", 300)
    body = "t0 = Concat<axis=0>(s0, s0)"
    for level in range(20):
        body = f"""t{level + 1} = Loop(n, "", x) <body = b (int64 i{level}, bool c{level}, s{level})
            => (c{level}, t{level}) {{ {body} }}>"""
    assert fact_of(analyse("float[2] x", body, n=2), "t20") == Fact(ir.DataType.FLOAT)


def test_own_rules_go_before_the_built_in_ones_and_affect_no_other_analysis():
    rules = ShapeRules()
    rules.register("Twice", domain="local")(lambda op: Fact(shape=(2 * op.shape(0)[0],)))
    rules.register("Twice", domain="local", since=2)(lambda op: Fact(shape=(1,)))
    model = graph("float[N] x", "t = local.Twice(x) y = Relu(t)")
    assert shape_of(ShapeAnalysis(model, rules).run()) == "2*N"
    assert shape_of(ShapeAnalysis(model).run()) is None
    model.opset_imports["local"] = 3
    assert shape_of(ShapeAnalysis(model, rules).run()) == "1"
