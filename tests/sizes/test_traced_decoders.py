"""Decoder steps with dynamic axes, of which the tracer kept one step's mask or positions."""

import numpy as np
import pytest

from tests.repair.support import limits, refusal, repaired, softmax
from tests.support import noise, parse, run

WORDS, PLACES = noise(9, 4), noise(40, 4)
AFTER_THE_CACHE = "at = Range(past, total, one)  places = Gather(positions, at)"
CAUSAL = """rows = Range(past, total, one)  columns = Range(none, total, one)
    column = Unsqueeze(rows, second)  is_seen = LessOrEqual(columns, column)
    masked = Where(is_seen, scores, far)"""
PADDING = """to = Shape(scores)  row = Unsqueeze(padding, first)  every = Expand(row, to)
    masked = Add(scores, every)"""


def step(mask=CAUSAL, places=AFTER_THE_CACHE, start=0):
    text = f"""g (int64[seq] ids, float[past,4] cache, float[all] padding) => (float[seq,4] y) {{
        seq = Size(ids)  cells = Size(cache)  past = Div(cells, width)  total = Add(past, seq)
        end = Add(start, seq)  {places}  words = Gather(table, ids)  new = Add(words, places)
        keys = Concat <axis = 0> (cache, new)  turned = Transpose(keys)
        scores = MatMul(new, turned)  {mask}  weights = Softmax(masked)
        y = MatMul(weights, keys) }}"""
    numbers = {"none": 0, "one": 1, "width": 4, "start": start, "first": [0], "second": [1]}
    return parse(text, table=WORDS, positions=PLACES, far=np.float32(-1e4), **numbers)


def feed(tokens):
    cache, padding = noise(5, 4), np.zeros(5 + tokens, np.float32)
    return {"ids": np.arange(tokens), "cache": cache, "padding": padding}


@pytest.mark.parametrize("mask", ["masked = Identity(scores)", PADDING])
def test_a_step_without_a_causal_mask_takes_one_token(mask):
    result, one = repaired(step(mask)), feed(1)
    assert limits(result) == ["seq <= 1"]
    keys = np.concatenate([one["cache"], WORDS[:1] + PLACES[5:6]])
    expected = softmax(keys[5:] @ keys.T) @ keys
    np.testing.assert_allclose(run(result.model, **one)[0], expected, rtol=1e-4, atol=1e-5)
    with pytest.raises(Exception, match="needs seq is at most 1"):
        run(result.model, **feed(3))
    assert not repaired(step(mask), assume="open-attention").limits


def test_a_step_with_one_is_healthy():
    assert not repaired(step()).repairs


@pytest.mark.parametrize(
    "places",
    [
        "at = Range(start, end, one)  places = Gather(positions, at)",
        "steps = Range(none, seq, one)  at = Add(steps, start)  places = Gather(positions, at)",
        """from = Unsqueeze(start, first)  until = Unsqueeze(end, first)
        places = Slice(positions, from, until)""",
    ],
)
def test_positions_that_ignore_the_cache_are_refused(places):
    assert refusal(step(places=places, start=8)).rule_id == "fixed-start"
    assert not repaired(step(places=places, start=2)).repairs
