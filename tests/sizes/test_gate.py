"""What the gate says, and what it takes from an example."""

import shlex

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from onnx_mend.cli import main
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.passes.sizes.engine import search
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.equations import Equations
from onnx_mend.passes.sizes.operators import OPERATORS
from onnx_mend.passes.sizes.origins import layout
from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, parse

ROWS = {"x": ["n"]}


def windows():
    return parse("g (float[6] x) => (float[?,?] y) { y = Reshape(x, to) }", to=[2, 3])


def test_a_refusal_is_short_and_ends_in_a_command_that_works(tmp_path, capsys):
    onnx.save(ir.to_proto(windows()), tmp_path / "my model.onnx")
    words = [
        str(tmp_path / "my model.onnx"),
        "-o",
        str(tmp_path / "o.onnx"),
        "--input-shape",
        "x:n",
    ]
    assert main(["repair", *words]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 12
    program, *command = shlex.split(lines[-1])
    assert (program, main(command)) == ("onnx-mend", 0)


def test_the_likeliest_reading_may_be_taken_at_one_node():
    assert_computes(
        repaired(windows(), ROWS, assume="likeliest:Reshape_y"), lambda x: x.reshape(4, 3), (12,)
    )
    assert refusal(windows(), ROWS, assume="likeliest:other").code == "size-unresolved"


def test_an_example_at_the_export_size_settles_nothing():
    x = noise(6)
    assert (
        "fits both"
        in refusal(windows(), ROWS, examples=[({"x": x}, {"y": x.reshape(2, 3)})]).message
    )


def test_an_example_at_the_export_size_does_not_settle_a_rival_that_has_no_formula():
    model = parse("g (float[20] x) => (float[?] y) { y = Div(x, c) }", c=np.float32(2.35436208))
    same, other = (({"x": x}, {"y": x / np.float32(2.35436208)}) for x in (noise(20), noise(70)))
    assert "fits both" in refusal(model, ROWS, examples=[same]).message
    assert repaired(model, ROWS, examples=[other]).ok


def test_an_example_settles_nothing_behind_an_output_that_it_lacks():
    model = parse(
        "g (float[6] x) => (float[?] y, float[?,?] z) { y = Neg(x)\n z = Reshape(x, to) }",
        to=[2, 3],
    )
    x = noise(12)
    assert refusal(model, ROWS, examples=[({"x": x}, {"y": -x})]).node == "Reshape_z"


@pytest.mark.parametrize(("size", "expected"), [(25, ["n <= 25", "n >= 20"]), (60, [])])
def test_a_count_that_may_grow_slowly_holds_only_between_runs_that_are_near(size, expected):
    model = parse("g (float[20] x) => (float[?] y) { y, order = TopK(x, k) }", k=[7])
    x = noise(size)
    result = repaired(model, ROWS, examples=[({"x": x}, {"y": np.sort(x)[::-1][:7]})], force=True)
    assert (result.ok, limits(result)) == (True, expected)


def test_a_limit_names_the_flag_that_lifts_it():
    model = parse("g (float[6] x) => (float[?] y) { y = Slice(x, start, end) }", start=[1], end=[6])
    (limit,) = repaired(model, ROWS).limits
    assert limits(repaired(model, ROWS, assume=shlex.split(limit.lifted_by)[1::2])) == []


def test_a_rival_that_was_not_solved_for_survives(monkeypatch):
    model = parse(
        "g (float[6] x) => (float[?,?] y) { cut = Reshape(x, to)\n y = MatMul(cut, w) }",
        to=[2, 3],
        w=np.float32([[3], [1], [4]]),
    )
    assert repaired(model, ROWS).ok
    monkeypatch.setattr(search.Budget, "is_spent", True)
    assert refusal(model, ROWS).code == "size-unresolved"


def test_the_likeliest_reading_is_not_served_because_the_search_gave_up(monkeypatch):
    model = parse("g (float[6] x) => (float[?] y) { y = Slice(x, start, end) }", start=[1], end=[6])
    x = noise(4)
    monkeypatch.setattr("onnx_mend.solutions.MAX_EXAMPLE_ATTEMPTS", 0)
    assert limits(repaired(model, ROWS, examples={"x": x, "y": x[1:]})) == ["n <= 6"]


def test_an_edit_with_no_decision_is_rejected(monkeypatch):
    monkeypatch.setitem(OPERATORS.sites, "Neg", lambda walk, op: walk.plan.edit(op.node, print))
    with pytest.raises(Exception, match="no decision on record"):
        repaired(parse("g (float[6] x) => (float[6] y) { y = Neg(x) }"), ROWS)


def test_an_attempt_that_is_undone_leaves_no_equation(monkeypatch):
    def site(walk, op):
        attempt = walk.attempt()
        walk.require_equal(op.shape(0)[0], walk.fact(walk.model.graph.inputs[0]).shape[0], op.node)
        attempt.undo()

    monkeypatch.setitem(OPERATORS.sites, "Neg", site)
    model = parse(
        "g (float[6] x) => (float[?] y) { s = ReduceSum(x)\n e = Expand(s, to)\n y = Neg(e) }",
        to=[6],
    )
    assert refusal(model, ROWS).node == "Expand_e"


def test_parts_that_cancel_are_no_origin_of_their_sum():
    n, hole = dims.symbol("n"), dims.symbol("hole")
    origins = layout.Origins()
    origins.remember(layout.join([hole, n - hole]))
    assert layout.parts_of(origins.recall(n)) == (n,)


def test_a_hole_is_not_defined_by_one_that_follows_it():
    equations = Equations(Sample({"n": 6}))
    node = ir.node("Pad", [])
    for place in ("first", "second"):
        equations.open(place, Slot(node, "baked-pad", place, 6), lambda _: [])
    first, second = equations.holes.values()
    equations.state(first.symbol, second.symbol, node)
    assert equations.is_solved(second) and equations.is_circular(first, second.symbol)
    assert equations.admits(first, dims.symbol("n"))


def test_a_reading_that_was_left_after_a_conflict_without_weights_is_still_a_rival():
    text = """g (float[12] x) => (float[?] y) {
        values, order = TopK(x, all)  is_kept = Equal(x, x)  kept = Compress(x, is_kept)
        wide = Expand(kept, all)  y = Add(values, wide) }"""
    assert "n (topk-sorts)" in refusal(parse(text, all=[12]), {"x": ["n"]}).message
