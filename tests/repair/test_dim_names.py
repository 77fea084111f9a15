"""A name that two axes share is a claim, and so is the lack of one."""

import numpy as np
import pytest

import onnx_mend
from tests.support import assert_same_results, noise, op_types, parse, run
from tests.verification.models import failed, ints, verdicts


def means(second="tgt", shape="batch,sequence,4"):
    return parse(
        f"""g (float[{shape}] src, float[{shape}] tgt) => (float[?,4] y) {{
        a = Shape<start=1,end=2>(src)  n = Cast<to=1>(a)  u = ReduceSum<keepdims=0>(src, axis)
        b = Shape<start=1,end=2>({second})  m = Cast<to=1>(b)  v = ReduceSum<keepdims=0>(tgt, axis)
        p = Div(u, n)  q = Div(v, m)  y = Sub(p, q) }}""",
        axis=ints(1),
    )


def positions(declared="?"):
    return parse(
        f"""g (int64[batch,sequence] ids, int64[batch,sequence] mask) => (int64[{declared}] y) {{
        a = Shape(ids)  b = Shape(mask)  new = Gather(a, one)  total = Gather(b, one)
        past = Sub(total, new)  old = Range(zero, past, one)  y = Neg(old) }}""",
        zero=np.int64(0),
        one=np.int64(1),
    )


def test_one_length_is_not_read_for_another():
    result = onnx_mend.repair(means())
    assert not result.repairs and result.after.inputs == result.before.inputs
    assert "unequal-axes" in {check.name for check in result.passed_checks}
    assert_same_results(result.to_proto(), means(), src=noise(1, 2, 4), tgt=noise(1, 6, 4))


def test_verification_tries_unequal_axes():
    assert failed(verdicts(means(), means("src"))) == ["unequal-axes"]


def test_a_name_that_the_user_gives_to_static_axes_is_relied_on():
    model = parse("""g (float[2,4] a, float[2,4] b) => (int64[2] p, int64[2] q) {
        p = Shape(a)  q = Shape(b) }""")
    result = onnx_mend.repair(model, input_shapes={"a": ["n", 4], "b": ["n", 4]}, verify=False)
    assert op_types(result.model).count("Shape") == 1


@pytest.mark.parametrize("declared", ["?", "sequence"])
def test_no_size_is_declared_that_needs_the_axes_to_be_equal(declared):
    result = onnx_mend.repair(positions(declared))
    values = [value for node in result.model.graph for value in node.outputs]
    assert not any(0 in (value.shape or ()) for value in values)
    feeds = {"ids": np.ones((1, 1), np.int64), "mask": np.ones((1, 4), np.int64)}
    assert run(result.to_proto(), **feeds)[0].tolist() == [0, -1, -2]


@pytest.mark.parametrize(
    ("graph", "feeds"),
    [
        (
            """(float[s,4] past, float[s,4] new, float[s,1] mask) => (float[s,4] y) {
            all = Concat<axis=0>(past, new)  y = Mul(all, mask) }""",
            {"past": noise(3, 4), "new": noise(2, 4), "mask": noise(5, 1)},
        ),
        ("(float[N,N] x) => (float[N,N] y) { y = MatMul(x, w) }", {"x": noise(7, 4)}),
    ],
)
def test_a_name_that_the_graph_contradicts_is_replaced(graph, feeds):
    model = parse(f"g {graph}", w=noise(4, 4))
    result = onnx_mend.repair(model)
    assert {found.code for found in result.repairs} == {"shared-dim"}
    assert all(limit.holds(dict.fromkeys(limit.symbols, 4)) for limit in result.limits)
    assert_same_results(result.to_proto(), model, **feeds)


@pytest.mark.parametrize("tail", ["y = Identity(r)", "y = MatMul(r, w)"])
def test_separate_names_for_one_batch_are_no_fault(tail):
    model = parse(
        f"""g (float[unk__1,4] a, float[unk__2,6] b) => (float[unk__3,6] y) {{
        n = Shape<end=1>(a)  target = Concat<axis=0>(n, rest)  r = Reshape(b, target)  {tail} }}""",
        rest=ints(-1),
        w=noise(6, 6),
    )
    result = onnx_mend.repair(model)
    assert result.verified and not result.repairs and not result.limits
    assert result.after.inputs == result.before.inputs
    assert_same_results(result.to_proto(), model, a=noise(3, 4), b=noise(3, 6))


def test_a_model_that_runs_only_with_unequal_axes_is_verified_there():
    model = parse(
        """g (float[s] new, float[s] mask) => (float[?] y) {
        n = Size(new)  twice = Add(n, n)  places = Range(n, twice, one)
        y = Gather(mask, places) }""",
        one=np.int64(1),
    )
    result = onnx_mend.repair(model)
    assert {"runs", "unequal-axes"} <= {check.name for check in result.passed_checks}


def test_sizes_are_found_where_every_axis_has_a_name_of_its_own():
    inputs = ", ".join(f"float[unk__{i}0, unk__{i}1] x{i}" for i in range(6))
    model = parse(f"""g (float[unk__1, unk__2] mask, {inputs}, float[unk__3, unk__4] past)
        => (float[?,?] y) {{ a = Add(x0, x1)  b = Add(a, x2)  c = Add(b, x3)  d = Add(c, x4)
        e = Add(d, x5)  all = Concat<axis=1>(past, e)  y = Mul(all, mask) }}""")
    (runs,) = (check for check in onnx_mend.repair(model).checks if check.name == "runs")
    assert runs.status == "passed" and min(runs.sizes.values()) > 1
