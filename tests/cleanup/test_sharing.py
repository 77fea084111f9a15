"""share-nodes and share-initializers."""

import numpy as np
import pytest

from tests.cleanup.support import check
from tests.support import noise


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Add(x, z)", "Add(z, x)", "Add"),
        ("Softmax<axis=0>(x)", "Softmax<axis=0>(x)", "Softmax"),
        ("Sub(x, z)", "Sub(z, x)", "Sub Sub"),
        ("Softmax<axis=0>(x)", "Softmax<axis=1>(x)", "Softmax Softmax"),
        ("LeakyRelu<alpha=0.0>(x)", "LeakyRelu<alpha=-0.0>(x)", "LeakyRelu LeakyRelu"),
    ],
)
def test_only_equal_nodes_are_shared(first, second, expected):
    text = f"""g (float[N,M] x, float[N,M] z) => (float[N,M] y) {{
        a = {first}  b = {second}  y = Mul(a, b) }}"""
    check("share-nodes", text, f"{expected} Mul")


def test_a_branch_shares_with_the_graph_around_it_and_never_the_reverse():
    text = """g (float[N] x, bool c) => (float[N] y) {
        e = Exp(x)
        h = If(c) <then_branch = a () => (float[N] r) { f = Exp(x)  n = Neg(x)  r = Add(f, n) },
                   else_branch = b () => (float[N] r) { n = Neg(x)  r = Abs(n) }>
        m = Neg(x)  y = Sum(e, h, m) }"""
    check("share-nodes", text, "Exp If Neg Add Neg Abs Neg Sum")


def test_initializers_are_shared_only_if_type_shape_and_every_bit_agree():
    weights = noise(500)
    late = np.append(weights[:-1], np.float32(9))
    text = """g (float[500] x) => (float[1,500] y) {
        i = Cast<to=1>(bits)  scaled = Sign(i)  y = Sum(x, a, b, late, row, scaled) }"""
    constants = {"a": weights, "b": weights, "late": late, "row": weights[None]}
    cleaned = check(
        "share-initializers", text, "Cast Sign Sum", bits=weights.view(np.int32), **constants
    )
    assert set(cleaned.graph.initializers) == {"a", "late", "row", "bits"}
