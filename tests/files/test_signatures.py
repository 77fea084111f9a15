"""A node that does not fit its operator is refused by name; what a pass can repair is not."""

import pytest

from onnx_mend.ir_utils.files import load_model
from tests.files.models import assert_refused, from_text

BRANCH = "t () => (float[2] r) { r = Neg(x) }"
FUNCTION = '<domain: "local", opset_import: ["" : {}]> F (p) => (o) {{ {} }}'


def model_with(node, opset=18, functions=""):
    return from_text(f"""<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>
        net (float[2] x, bool c) => (float[2] y) {{ [odd] {node} }} {functions}""")


@pytest.mark.parametrize(
    ("node", "fault"),
    [
        ("y = Add(x)", "has 1 input, and needs 2"),
        ("y = Slice(x, x)", "has 2 inputs, and needs 3 to 5"),
        ("y = Concat <axis = 0> ()", "has 0 inputs, and needs at least 1"),
        ('y = Concat <axis = 0> (x, "")', "leaves its input 1 empty"),
        ('y = Reshape(x, "")', "leaves its required input 'shape' empty"),
        ("y, z = Relu(x)", "has 2 outputs, and needs 1"),
        ("y = Cast(x)", "lacks the attribute 'to'"),
        ("y = Transpose <perm = 0> (x)", "has the attribute 'perm' as INT, and needs it as INTS"),
        (
            "y = ReduceMean <axes = [0]> (x)",
            "has the attribute 'axes', which belongs to an earlier",
        ),
        ("y = Constant()", "has 0 values, and needs 1"),
        ("y = Constant <value_int = 1, value_float = 1.0> ()", "has 2 values, and needs 1"),
        ("y = Upsample(x)", "has no scales"),
        (
            f"y, z = If(c) <then_branch = {BRANCH}, else_branch = {BRANCH}>",
            "takes 2 outputs from its then_branch, which has 1",
        ),
        (f'y = Loop("", c, x) <body = {BRANCH}>', "gives 3 inputs to its body, which takes 0"),
        (f'y = Loop("", c, x, x) <body = {BRANCH}>', "has fewer outputs than it carries values"),
    ],
)
def test_a_misfit_is_refused(node, fault):
    assert_refused(model_with(node), rf"node 'odd' \(\w+ at opset 18\) {fault}")


def test_a_call_must_fit_its_function():
    model = model_with("y = local.F(x, x)", functions=FUNCTION.format(18, "o = Neg(p)"))
    assert_refused(model, r"node 'odd' \(a call of 'F'\) has 2 inputs, and the function has 1")


def test_a_reference_outside_a_function_is_refused():
    model = model_with("y = LeakyRelu <alpha: float = @slope> (x)")
    assert_refused(model, "'alpha' of node 'odd' refers to the function attribute 'slope'")


def test_a_function_body_is_judged_at_its_own_opset():
    body = "o = Unsqueeze <axes = [0]> (p)"
    load_model(model_with("y = local.F(x)", functions=FUNCTION.format(11, body)))
    model = model_with("y = local.F(x)", functions=FUNCTION.format(13, body))
    assert_refused(model, r"\(Unsqueeze at opset 13\) has 1 input")


def test_a_node_in_a_subgraph_is_judged():
    broken = BRANCH.replace("r = Neg(x)", "[inner] r = Neg(x, x)")
    node = f"y = If(c) <then_branch = {BRANCH}, else_branch = {broken}>"
    assert_refused(model_with(node), "node 'inner'")


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("y = Upsample <scales = [2.0]> (x)", 13),
        ("y = Upsample(x, x)", 13),
        ('y = Resize(x, "", x)', 11),
        ('y = Resize(x, "", x, x)', 18),
        ("y = ReduceMean <axes = [0]> (x)", 17),
        ("y = Relu <vendor_hint = 1> (x)", 18),
        ("y = LayerNormalization(x)", 12),
        ("y = Mystery(x, x, x)", 18),
        ("y = local.Add(x)", 18),
    ],
)
def test_repairable_and_unknown_nodes_are_loaded_as_they_are(node, opset):
    proto = model_with(node, opset)
    (loaded,), (given,) = load_model(proto).graph, proto.graph.node
    assert [value.name if value else "" for value in loaded.inputs] == given.input
    assert list(loaded.attributes) == [attribute.name for attribute in given.attribute]
