"""fold-reshape-targets, share-shapes and rebuild-shapes, and the checks that they must keep."""

import numpy as np
import pytest

from onnx_mend.passes.cleanup import PIPELINE
from tests.cleanup.support import NONEMPTY, SIZES, check, clean, constant_input, operators
from tests.support import assert_same_results, noise, parse, run

NUMBERS = {"zero": [0], "one": [1], "two": [2], "four": [4], "rest": [-1], "first": 0, "second": 1}


def reshape_to(entries, attributes=""):
    dims = ",".join("?" for _ in entries.split(","))
    return f"""g (float[N,M,4] x) => (float[{dims}] y) {{
        s = Shape(x)  n = Gather(s, zero)  m = Gather(s, one)  nm = Mul(n, m)  m4 = Mul(m, four)
        t = Concat<axis=0>({entries})  y = Reshape{attributes}(x, t) }}"""


@pytest.mark.parametrize(
    ("entries", "attributes", "target", "sizes"),
    [
        ("n, m, two, two", "", [0, 0, 2, 2], SIZES),
        ("n, m, two, two", "<allowzero=1>", [0, 0, 2, 2], SIZES),
        ("nm, four", "<allowzero=1>", [-1, 4], SIZES),
        ("n, rest", "", [0, -1], NONEMPTY),
    ],
)
def test_a_computed_target_becomes_a_constant(entries, attributes, target, sizes):
    text, passes = reshape_to(entries, attributes), "remove-dead-code,fold-reshape-targets"
    cleaned = check(passes, text, "Reshape", sizes, **NUMBERS)
    assert constant_input(cleaned, "Reshape", 1) == target


@pytest.mark.parametrize("entries", ["n, m4", "m, n, four"])
def test_a_target_stays_computed_where_a_constant_would_fail_on_an_empty_tensor(entries):
    text = reshape_to(entries, "<allowzero=1>")
    check("fold-reshape-targets", text, "Shape Gather Gather Mul Mul Concat Reshape", **NUMBERS)


def test_a_target_stays_computed_where_a_size_of_0_copies_a_dim():
    text = reshape_to("nm, rest, two", "")
    kept = "Shape Gather Gather Mul Mul Concat Reshape"
    check("fold-reshape-targets", text, kept, [*NONEMPTY, {"N": 2, "M": 0}], **NUMBERS)


def test_one_dim_read_by_two_routes_is_computed_once():
    text = """g (float[N,M] x) => (int64[?] a, float[?] b) {
        s = Shape(x)  n = Gather(s, first)  a = Range(first, n, second)
        t = Transpose(x)  u = Shape(t)  v = Gather(u, second)  w = Unsqueeze(v, zero)
        b = ConstantOfShape(w) }"""
    check("share-shapes", text, "Shape Gather Range Unsqueeze ConstantOfShape", **NUMBERS)


@pytest.mark.parametrize(("opset", "expected"), [(18, "Shape"), (13, "Shape Gather")])
def test_a_shape_is_rebuilt_from_the_input(opset, expected):
    text = """g (float[N,M,4] x) => (float[N,M,4] r, float[?,?] y) {
        r = Relu(x)  s = Shape(r)  n = Gather(s, first)  m = Gather(s, second)
        a = Unsqueeze(n, zero)  b = Unsqueeze(m, zero)  t = Concat<axis=0>(a, b)
        y = ConstantOfShape(t) }"""
    cleaned = check(
        "rebuild-shapes", text, f"{expected} Relu ConstantOfShape", opset=opset, **NUMBERS
    )
    assert cleaned.graph[0].inputs[0].name == "x"


def test_a_shape_that_is_cheaper_to_read_than_to_compute_stays():
    text = """g (float[N,M] x) => (float[?,?] p, float[?,?] y) {
        p = Pad(x, pads)  s = Shape(p)  y = ConstantOfShape(s) }"""
    check("rebuild-shapes", text, "Pad Shape ConstantOfShape", pads=[1, 2, 3, 4])


def test_a_data_dependent_dim_is_read_where_it_arises():
    text = """g (float[N] x) => (float[?] y) {
        z = NonZero(x)  t = Transpose(z)  s = Shape(t)  n = Gather(s, first)
        u = Unsqueeze(n, zero)  y = ConstantOfShape(u) }"""
    check(PIPELINE, text, "NonZero Shape ConstantOfShape", **NUMBERS)


def test_a_division_is_not_hoisted_out_of_the_branch_that_guards_it():
    text = """g (float[N,M] x) => (int64[1] y) {
        m = Shape<start=1>(x)  c = Greater(m, zero)
        y = If(c) <then_branch = a () => (int64[1] q) {
                s = Shape(x)  n = Gather(s, first)  u = Unsqueeze(n, zero)  q = Div(u, m) },
            else_branch = b () => (int64[1] q) { q = Identity(m) }> }"""
    cleaned = clean(parse(text, **NUMBERS))
    assert run(cleaned, x=noise(7, 2))[0].tolist() == [3]
    assert run(cleaned, x=noise(7, 0))[0].tolist() == [0]


def test_a_loop_body_is_cleaned_and_its_growing_dim_is_not_frozen():
    text = """g (float[N] x) => (float[?] y, int64[?,1] lengths) {
        y, lengths = Loop(trips, on, x) <body = b (int64 i, bool go, float[?] v)
            => (bool more, float[?] w, int64[1] length) {
                more = Identity(go)  s = Shape(v)  r = Reshape(v, s)  w = Concat<axis=0>(r, v)
                length = Shape(r) }> }"""
    check(PIPELINE, text, "Loop Identity Concat Shape", trips=3, on=True)


ROWS = "n = Shape<end=1>(x)  cut = Slice(table, zero, n)  t = Concat<axis=0>(n, two)"
TABLE = {**NUMBERS, "table": noise(4, 2)}


@pytest.mark.parametrize(
    "tail",
    [
        "y = Reshape(cut, t)",
        "r = Reshape<allowzero=1>(cut, t)  y = Neg(r)",
        "r = Reshape(cut, t)  y = Reshape(r, rest)",
        "r = Reshape(cut, t)  u = Unsqueeze(r, zero)  y = Squeeze(u, zero)",
        "y = Expand(cut, t)",
        "r = Reshape(cut, t)  s = Shape(r)  y = ConstantOfShape(s)",
        "r = Reshape(cut, t)  s = Shape(r)  y = Reshape(x, s)",
        "r = Add(cut, x)  s = Shape(r)  y = Expand(x, s)",
        """c = Greater(n, zero)  y = If(c) <
            then_branch = a () => (float[?,?] p) {
                r = Reshape(cut, t)  s = Shape(r)  p = ConstantOfShape(s) },
            else_branch = b () => (float[?,?] q) { q = Neg(x) }>""",
    ],
)
def test_a_model_that_fails_past_its_table_still_fails(tail):
    model = parse(f"g (float[N,2] x) => (y) {{ {ROWS}  {tail} }}", **TABLE)
    cleaned = clean(model)
    assert_same_results(cleaned, model, x=noise(3, 2))
    for version in (model, cleaned):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(version, x=noise(5, 2))


def test_a_reshape_that_needs_an_even_length_is_not_merged_away():
    text = "g (float[N] x) => (float[N] y) { p = Reshape(x, pairs)  y = Reshape(p, rest) }"
    assert operators(clean(parse(text, pairs=[-1, 2], rest=[-1]))) == "Reshape Reshape"


def test_the_exporters_expand_idiom_disappears():
    text = """g (float[N,1] x) => (float[N,4] y) {
        n = Shape<end=1>(x)  t = Concat<axis=0>(n, four)  rank = Shape(t)
        ones = ConstantOfShape<value=int64[1] {1}>(rank)  minus = Mul(ones, rest)
        keep = Equal(t, minus)  target = Where(keep, ones, t)  y = Expand(x, target) }"""
    check(PIPELINE, text, "Shape Concat Expand", **NUMBERS)


def test_what_folding_reveals_is_used_in_the_same_run():
    text = """g (float[N,4] x) => (float[?,?] y) {
        total = ReduceSum(many)  t = Concat<axis=0>(zero, total)  r = Reshape(x, t)  y = Neg(r) }"""
    check(PIPELINE, text, "Neg", many=np.repeat([1, 0], [4, 96]), zero=[0])
