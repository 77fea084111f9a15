"""If, Loop, Scan and local functions."""

import numpy as np
import pytest

from onnx_mend.ir_utils.shapes import analysis as engine
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from tests.shapes.support import analyse, check_against_runtime, fact_of, graph, required, shape_of
from tests.support import parse

BRANCHES = """y = If(c) <
    then_branch = t () => (a) { a = Concat<axis=0>(x, z) },
    else_branch = e () => (b) { b = Relu(x) }>"""


def loop(carried, step, scanned="Identity(s)"):
    return f"""y, all = Loop(n, "", {carried}) <body = b (int64 i, bool c, s) => (bool d, t, u) {{
        d = Identity(c) {step} u = {scanned} }}>"""


@pytest.mark.parametrize("condition", [True, False])
def test_if_keeps_what_both_branches_agree_on_and_requires_nothing(condition):
    model = graph("float[N,M] x, float[N,K] z, bool c", BRANCHES)
    sizes = {"N": 2, "M": 3, "K": 3 if condition else 4}
    analysis = check_against_runtime(model, sizes, c=np.array(condition))
    assert (shape_of(analysis), shape_of(analysis, "a")) == ("?, M", "2*N, M")
    assert required(analysis) == set()


@pytest.mark.parametrize(
    ("c", "shape", "needs"), [(True, "2*N, M", {"K = M"}), (False, "N, M", set())]
)
def test_if_with_a_known_condition_takes_that_branch(c, shape, needs):
    analysis = analyse("float[N,M] x, float[N,K] z", BRANCHES, c=c)
    assert shape_of(analysis, "a") == "2*N, M"
    assert (shape_of(analysis), required(analysis)) == (shape, needs)


def test_a_minimum_learnt_in_a_branch_stays_there():
    body = """r = If(c) <then_branch = t () => (a) { a = Conv(x, w) },
        else_branch = e () => (b) { b = Relu(x) }> y = Slice(x, two, end, two)"""
    model = graph("float[1,1,N] x, bool c", body, w=np.ones((1, 1, 5)), two=[2], end=[2**62])
    analysis = check_against_runtime(model, {"N": 1}, c=np.array(False))
    assert shape_of(analysis) == "1, 1, max(N - 2, 0)"


def test_loop_widens_a_carried_dim_that_grows():
    body = loop("x", "t = Concat<axis=0>(s, s)", "Identity(x)")
    analysis = check_against_runtime(graph("float[2,M] x", body, n=3), {"M": 5})
    assert [shape_of(analysis, name) for name in ("y", "t", "all")] == ["?, M", "?, M", "3, 2, M"]


def test_loop_widens_a_dim_that_changes_only_on_a_later_trip():
    body = """y, z = Loop(n, "", x, x) <body = b (int64 i, bool c, p, q) => (bool d, r, s) {
        d = Identity(c) r = Identity(q) s = Concat<axis=0>(q, q) }>"""
    assert shape_of(check_against_runtime(graph("float[2] x", body, n=3), {})) == "?"


def test_counted_loop_stacks_as_many_as_its_count():
    body = "shape = Shape<end=1>(x) n = Squeeze(shape) " + loop("x", "t = Relu(s)")
    analysis = check_against_runtime(graph("float[N,4] x", body), {"N": 3})
    assert (shape_of(analysis), shape_of(analysis, "all")) == ("N, 4", "N, N, 4")


def test_loop_that_may_stop_early_stacks_an_unknown_number():
    body = """y = Loop(n, yes) <body = b (int64 i, bool c) => (bool d, u) {
        d = Less(i, two) u = Identity(x) }>"""
    model = graph("float[N] x", body, n=9, yes=True, two=2)
    assert shape_of(check_against_runtime(model, {"N": 4})) == "?, N"


def test_carried_number_is_forgotten_when_it_changes():
    model = graph("float[N] x", loop("one", "t = Add(s, one)"), n=3, one=[1])
    assert not fact_of(check_against_runtime(model, {"N": 1})).ints


def test_items_of_a_sequence_built_by_a_loop_may_differ():
    body = """e = SequenceEmpty() q = Loop(n, "", e) <body = b (int64 i, bool c, s) => (bool d, t) {
        d = Identity(c) k = Unsqueeze(i, zero) p = Slice(x, zero, k) t = SequenceInsert(s, p) }>
        y = SequenceAt(q, one) z = SequenceAt(q, two)"""
    model = graph("float[N,4] x", body, n=3, zero=[0], one=1, two=2)
    assert shape_of(check_against_runtime(model, {"N": 5})) == "?, 4"


def test_scan():
    body = """z, y = Scan(h, x) <num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1],
        body = b (s, row) => (t, u) { t = Add(s, row) u = Relu(t) }>"""
    model = graph("float[B,4] h, float[B,S,4] x", body)
    analysis = check_against_runtime(model, {"B": 2, "S": 3})
    assert (shape_of(analysis, "z"), shape_of(analysis)) == ("B, 4", "B, 4, S")


FUNCTIONS = """g (float[N,M,4] x) => (y) {
    first = local.Outer<where=0>(x) y = local.Outer(x) }
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer <where: int = 1> (a) => (b) { b = local.Double<axis: int = @where>(a) }
<domain: "local", opset_import: ["" : 18]>
Double <axis> (p, axes) => (q) { q = Concat<axis: int = @axis>(p, p) top = ReduceMax(q, axes) }"""


def test_each_call_has_its_own_attributes_and_the_body_holds_for_all():
    analysis = check_against_runtime(parse(FUNCTIONS), {"N": 2, "M": 3})
    assert (shape_of(analysis, "first"), shape_of(analysis)) == ("2*N, M, 4", "N, 2*M, 4")
    assert (shape_of(analysis, "q"), shape_of(analysis, "top")) == ("?, ?, 4", "1, 1, 1")


def test_a_call_that_is_not_followed_voids_the_facts_of_the_body(monkeypatch):
    monkeypatch.setattr(engine, "MAX_BODY_VISITS", 2)
    analysis = ShapeAnalysis(parse(FUNCTIONS)).run()
    assert [shape_of(analysis, name) for name in ("first", "y", "q")] == ["2*N, M, 4", None, None]


def test_a_call_in_the_body_of_an_unknown_operator_counts_too():
    hidden = "y = local.Mystery<body = b (r) => (s) { s = local.Outer(r) }>(x)"
    analysis = ShapeAnalysis(parse(FUNCTIONS.replace("y = local.Outer(x)", hidden))).run()
    assert (shape_of(analysis, "first"), shape_of(analysis, "q")) == ("2*N, M, 4", None)
