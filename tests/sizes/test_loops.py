"""Loops that step along a restored axis, with bounds that were computed from its length."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, refusal, repaired
from tests.support import noise, parse

N = 22
STEPS = {"x": ["n", 2]}
TABLE = noise(64, 2)


def counted(trips, read, **constants):
    text = f"""g (float[{N},2] x) => (float[2] y) {{
        y = Loop(trips, "", start) <body = step (int64 i, bool go, float[2] sum)
            => (bool on, float[2] new) {{
            on = Identity(go)  first = Unsqueeze(i, zero)  end = Add(first, width)
            window = Slice(x, first, end, zero)  peak = ReduceMax <keepdims = 0> (window, zero)
            {read}  new = Add(sum, entry) }}> }}"""
    return parse(text, trips=trips, start=np.zeros(2, np.float32), zero=[0], **constants)


def conditional(first, stride, test, bound):
    text = f"""g (float[{N},2] x) => (float[2] y) {{
        last, y = Loop("", always, first, start) <body = step (
            int64 trip, bool go, int64 i, float[2] sum) => (bool on, int64 next, float[2] new) {{
            row = Gather(x, i)  new = Add(sum, row)  next = Add(i, stride)
            on = {test}(next, bound) }}> }}"""
    numbers = {"first": first, "stride": stride, "bound": bound}
    return parse(text, always=np.bool_(True), start=np.zeros(2, np.float32), **numbers)


def test_a_loop_over_windows_runs_to_the_last_window():
    def peaks(x):
        return sum(x[at : at + 4].max(0) for at in range(len(x) - 3))

    model = counted(N - 3, "entry = Identity(peak)", width=[4])
    assert "n - 3 (offset)" in refusal(model, STEPS).message
    assert_computes(repaired(model, STEPS, assume="offset"), peaks, (9, 2), (40, 2))


def test_a_longer_table_beside_the_axis_does_not_fix_the_trips():
    model = counted(N, "row = Gather(table, i)  entry = Add(peak, row)", width=[1], table=TABLE)
    assert "trip count" in refusal(model, STEPS).message
    result = repaired(model, STEPS, assume="follow-upstream")
    assert_computes(result, lambda x: (x + TABLE[: len(x)]).sum(0), (9, 2), (40, 2))


def test_a_counter_that_runs_down_starts_at_the_last_step():
    model = conditional(N - 1, -1, "GreaterOrEqual", 0)
    assert "(n - 1) (size-number)" in refusal(model, STEPS).message
    result = repaired(model, STEPS, assume="size-number")
    assert_computes(result, lambda x: x.sum(0), (9, 2), (40, 2))


@pytest.mark.parametrize(
    ("model", "node"),
    [(conditional(N - 3, -1, "Greater", 0), "Loop"), (conditional(0, 2, "Less", N - 3), "Less")],
)
def test_a_start_or_an_end_that_no_formula_gives_is_open_too(model, node):
    assert refusal(model, STEPS).node.startswith(node)


def test_a_loop_over_the_first_few_steps_stays():
    result = repaired(conditional(0, 2, "Less", 4), STEPS)
    assert_computes(result, lambda x: x[0] + x[2], (9, 2), (40, 2))
