"""dynamo keeps one branch of an `if` on a size, and records the sizes that take that branch."""

import pytest

from tests.repair.support import assert_computes, findings, limits, refusal, repaired
from tests.sizes.test_traced_dims import assert_fails
from tests.support import noise, parse

PROGRAM = "pkg.torch.export.ExportedProgram"
ANY = "VR[0, int_oo]"


def exported(*ranges, body="y = Neg(x)", inputs="float[batch,2,n] x", **constants):
    model = parse(f"g ({inputs}) => (float[?,?,?] y) {{ {body} }}", **constants)
    entries = ", ".join(f"s{at}: {it}" for at, it in enumerate(ranges))
    signature = "".join(f"{it.name}: USER_INPUT\n" for it in model.graph.inputs)
    model.graph.metadata_props[f"{PROGRAM}.range_constraints"] = f"{{u0: VR[4, 4], {entries}}}"
    model.graph.metadata_props[f"{PROGRAM}.graph_signature"] = signature
    return model


def test_a_range_becomes_a_limit():
    result = repaired(exported(ANY, "VR[9, 32]"))
    assert limits(result) == ["n <= 32", "n >= 9"]
    assert_computes(result, lambda x: -x, (3, 2, 9), (1, 2, 32))
    assert_fails(result, 1, 2, 8)
    assert_fails(result, 1, 2, 33)
    assert not findings(repaired(result.model), "traced-branch")


def test_the_flag_lifts_it():
    result = repaired(exported(ANY, "VR[9, 32]"), assume="same-branch")
    assert_computes(result, lambda x: -x, (1, 2, 8), (1, 2, 33))


def test_an_example_moves_it_to_its_own_size():
    x = noise(1, 2, 50)
    result = repaired(exported(ANY, "VR[2, 32]"), examples=[({"x": x}, {"y": -x})])
    assert limits(result) == ["n <= 50"]
    assert refusal(exported(ANY, "VR[2, 32]"), examples=[({"x": x}, {"y": x})])


def test_a_fixed_size_has_to_lie_in_the_range():
    model = exported(ANY, "VR[2, 32]")
    assert "needs n <= 32" in refusal(model, {"x": [1, 2, 33]}).message
    assert [node.op_type for node in repaired(model, {"x": [1, 2, 32]}).model.graph] == ["Neg"]


def test_a_dim_that_was_static_takes_no_range_from_the_others():
    result = repaired(exported(ANY, "VR[2, 32]"), {"x": ["batch", "channels", "steps"]})
    assert limits(result) == ["steps <= 32"]


@pytest.mark.parametrize("later", [(), (ANY,), (ANY, ANY)])
def test_inputs_may_share_entries(later):
    inputs = "float[batch,2,n] x, float[batch,2,n] z"
    model = exported(ANY, "VR[2, 32]", *later, body="y = Add(x, z)", inputs=inputs)
    assert limits(repaired(model)) == ["n <= 32"]


@pytest.mark.parametrize(
    "model",
    [
        exported("VR[1, 2]", "VR[2, int_oo]"),
        exported("VR[2, 32]"),
        exported(ANY, "VR[8, int_oo]", body="y = MaxPool <kernel_shape = [4], strides = [4]> (x)"),
        exported(ANY, "VR[8, int_oo]", body="y = Gather <axis = 2> (x, step)", step=[7]),
    ],
    ids=["batch", "other inputs", "stride", "index"],
)
def test_other_bounds_are_no_sign_of_a_branch(model):
    assert not repaired(model).limits


def test_the_end_of_a_table_needs_no_guard():
    body = "end = Shape <start = 2> (x)  rows = Slice(table, zero, end)  y = Add(x, rows)"
    result = repaired(exported(ANY, "VR[2, 32]", body=body, table=noise(32), zero=[0]))
    assert limits(result) == ["n <= 32"] and not result.repairs
