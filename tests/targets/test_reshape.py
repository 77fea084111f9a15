"""The Reshape rewrite is applied where IREE needs it, and no more widely."""

import numpy as np
import pytest

from tests.support import noise, op_types, parse, run
from tests.targets.helpers import apply, assert_right_in_iree, legalized, needs_iree, rewritten

PASS = "iree-explicit-reshape"


def constant_reshape(source, target):
    result = ", ".join("?" * len(target))
    return parse(f"g (float[{source}] x) => (float[{result}] y) {{ y = Reshape(x, s) }}", s=target)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("2, 6", [3, -1]),
        ("a, 6", [-1, 2, 3]),
        ("a, b, 6", [0, 0, 2, 3]),
        ("a, b, c, 2", [0, -1, 2]),
        ("a, b", [-1]),
    ],
)
def test_forms_that_iree_gets_right_stay(source, target):
    assert not apply(constant_reshape(source, target), PASS).diagnostics


def test_only_a_merge_into_one_dynamic_dim_goes_through_rank_1():
    feeds = {"x": noise(2, 5, 6)}
    merge, split = constant_reshape("a, b, 6", [-1, 6]), constant_reshape("a, b, 6", [0, 0, 2, 3])
    assert op_types(rewritten(merge, PASS, feeds)).count("Reshape") == 2
    assert op_types(rewritten(split, PASS + "{everywhere=true}", feeds)).count("Reshape") == 2


COMPUTED = """g (float[a, b, 6] x, float[a] z) => (float[?, ?, 3] y) {
    a = Shape(z) rest = Constant<value_ints=[-1, 3]>() s = Concat<axis=0>(a, rest) y = Reshape(x, s)
}"""


def test_a_minus_one_beside_computed_sizes_is_spelled_out():
    feeds = [{"x": noise(a, b, 6), "z": noise(a)} for a, b in ((2, 5), (1, 1), (2, 0))]
    model = rewritten(parse(COMPUTED), PASS, *feeds)
    assert op_types(model).count("Reshape") == 1
    assert not apply(model, PASS).diagnostics


def test_a_computed_zero_still_copies_the_inputs_dim():
    text = """g (float[a, 2, b] x) => (float[?, ?] y) {
        a = Shape<end=1>(x) b = Shape<start=2>(x) rows = Add(a, a) s = Concat<axis=0>(rows, b)
        y = Reshape(x, s) }"""
    model = rewritten(parse(text), PASS, {"x": noise(3, 2, 5)})
    assert run(model, x=noise(0, 2, 0))[0].shape == (0, 2)


FROM_DATA = """g (float[a, b, 6] x, int64[3] s) => (float[?, ?, ?] y) {
    r = Reshape(x, s) y = Relu(r) }"""
TARGETS = [
    {"x": noise(*shape), "s": np.array(target)}
    for shape, target in (
        ((2, 5, 6), [0, -1, 3]),
        ((2, 5, 6), [5, 4, 3]),
        ((3, 1, 6), [-1, 0, 2]),
        ((2, 0, 6), [2, -1, 3]),
    )
]


def test_a_target_that_is_an_input_is_resolved_by_the_graph():
    model = rewritten(parse(FROM_DATA), PASS, *TARGETS)
    assert not apply(model, PASS).diagnostics


@needs_iree
def test_a_target_that_is_an_input_in_iree():
    assert_right_in_iree(legalized(parse(FROM_DATA)), parse(FROM_DATA), *TARGETS)
