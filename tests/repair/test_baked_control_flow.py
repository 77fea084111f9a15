"""Sizes in loops, branches, functions and recurrent states, against what numpy computes."""

import numpy as np
import pytest

from tests.repair.support import (
    SEQUENCE,
    SEQUENCES,
    assert_computes,
    refusal,
    repaired,
    sequence_model,
)
from tests.support import noise, parse, run


@pytest.mark.parametrize("batch", [1, 2])
def test_a_loops_trip_count_and_first_state(batch):
    model = sequence_model(
        """last, sums = Loop(trips, go, zeros) <body = step (int64 i, bool more, float[?,?] state)
            => (bool again, float[?,?] next, float[?,?] out) {
            frame = Gather <axis = 1> (x, i)
            next = Add(state, frame)
            out = Identity(next)
            again = Identity(more) }>
        y = Transpose <perm = [1, 0, 2]> (sums)""",
        batch,
        trips=6,
        go=True,
        zeros=np.zeros((batch, 4), np.float32),
    )
    assert_computes(repaired(model, SEQUENCE), lambda x: x.cumsum(1), *SEQUENCES)


def test_sizes_in_the_branches_of_an_if():
    model = sequence_model(
        """sum = ReduceSum <keepdims = 0> (x)
        is_positive = Greater(sum, zero)
        y = If(is_positive) <
            then_branch = a () => (float[?,?] flat) { flat = Reshape(x, target) },
            else_branch = b () => (float[?,?] none) { none = Identity(zeros) }>""",
        zero=np.float32(0),
        target=[2, 24],
        zeros=np.zeros((2, 24), np.float32),
        batch=2,
    )
    model = repaired(model, SEQUENCE).model
    ones = np.ones((3, 5, 4), np.float32)
    np.testing.assert_array_equal(run(model, x=ones)[0], np.ones((3, 20)), strict=False)
    assert run(model, x=-ones)[0].tolist() == np.zeros((3, 20)).tolist()


def test_two_calls_of_a_function_get_their_own_answers():
    model = parse("""g (float[2,6,4] x, float[2,6,4] z) => (float[?] y, float[?] w) {
        y = local.Rows(x)
        w = local.Rows(z) }
        <domain: "local", opset_import: ["" : 18]>
        Rows (a) => (b) { target = Constant <value_ints = [2, 24]> ()
        b = Reshape(a, target) }""")
    result = repaired(model, {**SEQUENCE, "z": ["batch", "other", 4]})
    outputs = run(result.model, x=noise(3, 5, 4), z=noise(3, 7, 4))
    assert [output.shape for output in outputs] == [(3, 20), (3, 28)]


def test_a_recurrent_first_state_and_its_lengths():
    weights = {"w": noise(1, 3, 4), "r": noise(1, 3, 3)}
    text = """g (float[{}] x) => (float[?,?,?,?] y) {{ y = RNN <hidden_size = 3> (x, w, r{}) }}"""
    first = np.zeros((1, 1, 3), np.float32)
    model = parse(text.format("6,1,4", ', "", n, h'), n=np.int32([6]), h=first, **weights)
    reference = parse(text.format("s,b,4", ""), **weights)
    result = repaired(model, {"x": ["seq", "batch", 4]})
    assert_computes(result, lambda x: run(reference, x=x)[0], (9, 3, 4))


def test_an_unrolled_loop_is_refused():
    steps = "\n".join(f"s{i} = Gather <axis = 1> (x, i{i})" for i in range(6))
    model = sequence_model(
        f"{steps}\n y = Sum(s0, s1, s2, s3, s4, s5)", **{f"i{i}": i for i in range(6)}
    )
    assert "unrolled" in refusal(model, SEQUENCE).message


@pytest.mark.parametrize("batch", [1, 2])
def test_a_scans_first_state(batch):
    model = sequence_model(
        """y = Scan(zeros, x) <num_scan_inputs = 1, scan_input_axes = [1],
            body = step (float[?,?] state, float[?,?] frame) => (float[?,?] next) {
            next = Add(state, frame) }>""",
        batch,
        zeros=np.zeros((batch, 4), np.float32),
    )
    assert_computes(repaired(model, SEQUENCE), lambda x: x.sum(1), *SEQUENCES)
