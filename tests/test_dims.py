"""The dim algebra is integer arithmetic, and its text reads back."""

import operator

import onnx_ir as ir
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.shapes.minimums import Minimums
from tests.strategies import seeded

NAMES = ["a", "b", "seq"]
A, B = dims.symbol("a"), dims.symbol("b")


def broadcast_sizes(first, second):
    if min(first, second) < 0 or (first != second and 1 not in (first, second)):
        raise ArithmeticError
    return second if first == 1 else first


# name: on dims, on integers
OPERATIONS = {
    "+": (operator.add,) * 2,
    "-": (operator.sub,) * 2,
    "*": (operator.mul,) * 2,
    "//": (operator.floordiv,) * 2,
    "%": (operator.mod,) * 2,
    "ceildiv": (dims.ceildiv, lambda a, b: -(-a // b)),
    "min": (dims.minimum, min),
    "max": (dims.maximum, max),
    "broadcast": (dims.broadcast, broadcast_sizes),
}


def trees(names=NAMES):
    leaves = st.sampled_from(names) | st.integers(-4, 9)
    operations = st.sampled_from(list(OPERATIONS))
    return st.recursive(leaves, lambda tree: st.tuples(operations, tree, tree), max_leaves=10)


def sizes_from(lowest):
    size = st.integers(lowest, 4) | st.integers(lowest, 300)
    return st.fixed_dictionaries(dict.fromkeys(NAMES, size))


def compute(tree, sizes=None):
    """The tree as a dim or, given sizes, in plain integers. Discards it where it is undefined."""
    if not isinstance(tree, tuple):
        leaf = dims.symbol if sizes is None else sizes.get
        return leaf(tree) if isinstance(tree, str) else tree
    operands = compute(tree[1], sizes), compute(tree[2], sizes)
    try:
        return OPERATIONS[tree[0]][sizes is not None](*operands)
    except ArithmeticError:
        assume(False)


@seeded(600)
@given(trees(), sizes_from(0))
def test_algebra_equals_integer_arithmetic_within_its_bounds(tree, sizes):
    expected, dim = compute(tree, sizes), compute(tree)
    assert dims.evaluate(dim, sizes) == dims.substitute(dim, sizes) == expected
    low, high = dims.bounds(dim)
    assert low <= expected <= high


@seeded(300)
@given(trees(), trees(), sizes_from(0))
def test_order_and_exact_division_hold(first, second, sizes):
    left, right = compute(first, sizes), compute(second, sizes)
    first, second = compute(first), compute(second)
    assert left <= right or not dims.is_at_most(first, second)
    if second != 0:
        assert dims.divide_exactly(first * second, second) == first


@seeded(300)
@given(trees(), trees(), sizes_from(0))
def test_minimums_follow_from_what_was_noted(noted, asked, sizes):
    lowest, value = compute(noted, sizes), compute(asked, sizes)
    minimums = Minimums()
    minimums.note(compute(noted), lowest)
    assert minimums.is_nonnegative(compute(noted) - lowest)
    assert not minimums.is_nonnegative(compute(asked) - value - 1)


@seeded(300)
@given(trees(), sizes_from(0))
def test_text_parses_back(tree, sizes):
    expected = compute(tree, sizes)
    assert dims.evaluate(parse_dim(str(compute(tree))), sizes) == expected


@seeded(200)
@given(trees(), sizes_from(1))
def test_onnx_ir_reads_the_text_alike(tree, sizes):
    expected = compute(tree, sizes)
    assert ir.SymbolicDim(str(compute(tree))).evaluate(sizes) == expected


@seeded(100)
@given(st.text(min_size=1, max_size=8))
def test_any_name_survives_in_an_expression(name):
    dim = (dims.symbol(name) + 1) // 2
    assert parse_dim(str(dim)) == dim


TOKENS = [*NAMES, *'+-*%/(),"0 7.²', "//", "**", "min(", "max(", "9" * 30]


@seeded(500)
@given(st.text() | st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_any_text_gives_a_dim_or_a_usage_error(text):
    try:
        dim = parse_dim(text)
    except UsageError as error:
        assert "dim expression" in str(error)
    else:
        assert parse_dim(repr(dim)) == dim


@pytest.mark.parametrize(
    ("dim", "text"),
    [
        ((A + 1) * (A - 1), "a*a - 1"),
        (((A + 1) // 2 + 1) // 2, "(a + 3)//4"),
        ((4 * A + 6) // 2, "2*a + 3"),
        (A + (7 - A % 7) % 7, "7*((a + 6)//7)"),
        (A * B // B, "a"),
        (dims.minimum(A, A + B), "a"),
        (dims.maximum(A - A // 2, 0), "a - a//2"),
        (dims.broadcast(A, dims.minimum(A, 512)), "a"),
    ],
)
def test_canonical_forms(dim, text):
    assert str(dim) == text


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a/2", "floor division is written //"),
        ("a//0", "divides by zero"),
        ("sequ", "Did you mean 'seq'"),
        ("__import__('os')", "no input dim"),
        ("(" * 100 + "a" + ")" * 100, "nested"),
        ("*".join(["(a+b+seq+1)"] * 40), "terms"),
    ],
)
def test_errors_name_the_cause(text, reason):
    with pytest.raises(UsageError, match=reason):
        parse_dim(text, NAMES)
