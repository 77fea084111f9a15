"""remove-no-ops, the three merge passes and remove-dead-code."""

import numpy as np
import pytest

from onnx_mend.passes.cleanup import PIPELINE
from tests.cleanup.support import NONEMPTY, check, clean, constant_input, operators
from tests.support import parse

CONSTANTS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "back": [-1],
    "end": [2**63 - 1],
    "start": [-(2**63)],
    "copy": [0, 4],
    "ones": [1, 1],
    "deep": [1, 1, 1],
    "pads": [0, 0, 0, 0],
    "shift": [0, 1, 0, -1],
    "nought": np.zeros(4, np.float32),
    "unit": np.float32(1),
    "units": np.ones((1, 1, 4), np.float32),
    "yes": True,
    "nowhere": np.zeros((0, 1), np.int64),
}


def around(body, rank=2):
    dims = ",".join("?" * rank)
    return f"g (float[N,4] x) => (float[{dims}] y) {{ {body}  y = Neg(h) }}"


@pytest.mark.parametrize(
    "body",
    [
        "h = Identity(x)",
        "h = Reshape(x, copy)",
        "s = Shape(x)  h = Reshape(x, s)",
        "s = Shape(x)  h = Expand(x, s)",
        "h = Expand(x, ones)",
        "h = Flatten(x)",
        "h = Slice(x, zero, end, zero)",
        "h = Cast<to=1>(x)",
        "h = CastLike(x, unit)",
        "h = Transpose<perm=[0,1]>(x)",
        "h = Concat<axis=0>(x)",
        "h = Tile(x, ones)",
        "h = Pad(x, pads)",
        "h, mask = Dropout(x)",
        "h = Add(nought, x)",
        "h = Div(x, unit)",
        "h = Where(yes, x, nought)",
        "e = Slice(x, zero, zero, one)  h = Concat<axis=-1>(x, e)",
        "e = Slice(x, zero, zero, zero)  h = ScatterND(x, nowhere, e)",
    ],
)
def test_a_no_op_is_removed(body):
    check("remove-no-ops", around(body), "Neg", **CONSTANTS)


@pytest.mark.parametrize(
    ("body", "rank"),
    [
        ("h = Slice(x, zero, two, zero)", 2),
        ("h = Slice(x, back, start, one, back)", 2),
        ("h = Expand(x, deep)", 3),
        ("e = Slice(x, zero, one, one)  h = Concat<axis=-1>(x, e)", 2),
        ("h = Pad(x, shift)", 2),
        ("h = Mul(x, units)", 3),
        ("h = Sub(nought, x)", 2),
        ("h = Div(unit, x)", 2),
        ("c = Cast<to=10>(x)  h = Cast<to=1>(c)", 2),
        ("c = Cast<to=7>(x)  h = Cast<to=1>(c)", 2),
    ],
)
def test_a_look_alike_stays(body, rank):
    text = around(body, rank)
    check(PIPELINE, text, operators(parse(text, **CONSTANTS)), NONEMPTY, **CONSTANTS)


def test_the_transpose_of_a_square_stays():
    check(PIPELINE, "g (float[N,N] x) => (float[N,N] y) { y = Transpose(x) }", "Transpose")


def test_stale_annotations_make_no_no_op():
    text = """g (float[N,4] x) => (float[?,4] y) <float[2,4] r, float[2,4] h> {
        r = Relu(x)  h = Expand(r, target)  y = Neg(h) }"""
    assert operators(clean(parse(text, target=[2, 4]))) == "Relu Expand Neg"


@pytest.mark.parametrize(
    ("body", "rank", "expected"),
    [
        ("t = Transpose(x)  h = Transpose(t)", 2, ""),
        ("c = Cast<to=11>(x)  h = Cast<to=1>(c)", 2, ""),
        ("u = Unsqueeze(x, one)  h = Squeeze(u, one)", 2, ""),
        ("u = Unsqueeze(x, one)  h = Unsqueeze(u, zero)", 4, "Unsqueeze "),
        ("u = Unsqueeze(x, zero)  h = Transpose<perm=[1,0,2]>(u)", 3, "Unsqueeze "),
        ("u = Unsqueeze(x, zero)  h = Reshape(u, back)", 1, "Reshape "),
    ],
)
def test_a_chain_merges(body, rank, expected):
    check(PIPELINE, around(body, rank), f"{expected}Neg", **CONSTANTS)


def test_unsqueezes_merge_where_axes_are_an_attribute():
    text = around("u = Unsqueeze<axes=[1]>(x)  h = Unsqueeze<axes=[3]>(u)", 4)
    check("merge-reshapes", text, "Unsqueeze Neg", opset=11)


def test_transposes_merge_in_the_right_order():
    text = """g (float[N,M,4] x) => (float[?,?,?] y) {
        t = Transpose<perm=[1,0,2]>(x)  y = Transpose<perm=[0,2,1]>(t) }"""
    check("merge-transposes", text, "Transpose")


def test_a_zero_in_a_merged_target_still_copies_the_same_dim():
    text = "g (float[N,4] x) => (float[?,?,?] y) { f = Reshape(x, rows)  y = Reshape(f, split) }"
    cleaned = check("merge-reshapes", text, "Reshape", rows=[-1, 2], split=[0, 2, 1])
    assert constant_input(cleaned, "Reshape", 1) == [-1, 2, 1]


def test_outputs_keep_their_names_order_and_metadata():
    text = """g (float[N] x) => (float[N] a, float[N] b, float[N] c, float[N] d) {
        h = Neg(x)  b = Identity(h)  a = Identity(h)  c = Identity(x)  d = Neg(x) }"""
    model = parse(text)
    for value in model.graph.outputs:
        value.doc_string, value.metadata_props["unit"] = f"about {value.name}", value.name
    cleaned = clean(model)
    assert operators(cleaned) == "Neg Identity Identity Identity"
    assert cleaned.graph.inputs[0].name == "x"
    labels = [(v.name, v.doc_string, v.metadata_props["unit"]) for v in cleaned.graph.outputs]
    assert labels == [(name, f"about {name}", name) for name in "abcd"]


def test_dead_code_goes_with_what_only_its_bodies_read():
    text = """g (float[N] x, bool c, float[1] default) => (float[N] y) {
        h = Mul(x, w)  y = Neg(x)
        unused = If(c) <then_branch = a () => (float[N] r) { r = Exp(h) },
                        else_branch = b () => (float[N] r) { r = Abs(h) }> }"""
    one = np.ones(1, np.float32)
    cleaned = check("remove-dead-code", text, "Neg", w=one, default=one, spare=one)
    assert list(cleaned.graph.initializers) == ["default"]


def test_custom_operators_are_not_folded_merged_or_removed():
    text = """<ir_version: 10, opset_import: ["" : 18, "custom" : 1]>
    g (float[N] x) => (float[N] y) {
        a = custom.Identity(x)  b = custom.Identity(x)  c = custom.Neg(w)  log = custom.Print(x)
        y = Sum(a, b, c) }"""
    model = parse(text, w=np.ones(1, np.float32))
    assert operators(clean(model)) == operators(model)


def test_a_function_body_is_not_specialised_to_one_call():
    text = """g (float[N,4] x, float[3,2] z) => (int64[2] a, int64[2] b) {
        b = local.size(z)  a = local.size(x) }
    <domain: "local", opset_import: ["" : 18]> size (v) => (s) { s = Shape(v) }"""
    check(PIPELINE, text, "size size")


def test_a_malformed_node_is_left_for_the_checker():
    model = parse(around("h = Transpose<perm=[0,7]>(x)"), **CONSTANTS)
    assert operators(clean(model)) == operators(model)
