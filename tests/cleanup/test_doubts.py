"""Facts that a run, or ONNX's own inference, can contradict are not relied on."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.cleanup.support import check
from tests.support import assert_same_results, noise, op_types, parse

BOTH_EMPTY = [{"N": 2, "M": 3}, {"N": 0, "M": 0}]
MERGED = """g (float[N,2,M] x) => (float[?,?] y, int64[2] z) <int64[1] two = {2}> {
    n = Shape<end = 1>(x)
    m = Shape<start = 2>(x)
    rows = Mul(n, two)
    target = Concat<axis = 0>(rows, m)
    y = Reshape(x, target)
    z = Shape(y)
}"""


def test_a_computed_zero_still_copies_its_dim():
    check("cleanup", MERGED, "Shape Shape Mul Concat Reshape Shape", BOTH_EMPTY)


def test_no_dim_is_declared_that_a_computed_zero_changes():
    assert onnx_mend.repair(parse(MERGED), verify=False).after.outputs["y"] == ("2*N", None)


def test_a_half_that_is_0_at_size_1_still_copies():
    text = """g (float[N,4] x) => (int64[2] z) <int64[1] two = {2}, int64[1] rest = {-1}> {
        n = Shape<end = 1>(x)
        half = Div(n, two)
        target = Concat<axis = 0>(half, rest)
        y = Reshape(x, target)
        z = Shape(y)
    }"""
    check("cleanup", text, "Shape Div Concat Reshape Shape", [{"N": 1}, {"N": 4}])


def test_a_copy_that_makes_the_model_fail_is_no_obstacle():
    text = """g (float[N,M,4] x) => (float[?,?,?] y, int64[3] z) <int64[2] flat = {-1,4}> {
        rows = Reshape(x, flat)
        soft = Softmax(rows)
        target = Shape(x)
        back = Reshape(soft, target)
        y = Add(back, x)
        z = Shape(y)
    }"""
    result = onnx_mend.repair(parse(text), verify=False)
    assert op_types(result.model).count("Shape") == 1
    assert result.after.outputs["y"] == ("N", "M", 4)


def test_minus_one_beside_an_empty_dim_keeps_running_with_allowzero():
    text = """g (float[N,M,8] x) => (float[N,M,2,4] y) <int64[2] tail = {-1,4}> {
        head = Shape<end = 2>(x)
        target = Concat<axis = 0>(head, tail)
        y = Reshape<allowzero = 1>(x, target)
    }"""
    check("cleanup", text, "Reshape", [{"N": 2, "M": 3}, {"N": 0, "M": 3}])


def test_clip_without_a_bound_makes_infinity_finite():
    text = """g (float[2] x) => (float[2] y) <float[2] p = {0,1}, float zero = {0}> {
        log = Log(p)
        finite = Clip(log, , zero)
        terms = Mul(p, finite)
        y = Add(x, terms)
    }"""
    check("fold-constants", text, "Add")


POOL = "MaxPool<kernel_shape = [2,2], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1>"


@pytest.mark.parametrize(
    ("side", "body", "declared"),
    [
        (7, f"p = {POOL}(x) y = Relu(p)", ("batch", 2, None, None)),
        (8, f"p = {POOL}(x) y = Relu(p)", ("batch", 2, 5, 5)),
        (7, f"p = {POOL}(x) y = GlobalMaxPool(p)", ("batch", 2, 1, 1)),
        (10, "p = Resize(x, , scales) y = Neg(p)", ("batch", 2, None, None)),
        (
            7,
            f"p = {POOL}(x) s = Shape(p) r = Resize(x, , , s) y = Add(p, r)",
            ("batch", 2, None, None),
        ),
    ],
)
def test_the_checker_still_accepts_sizes_that_it_would_infer_otherwise(side, body, declared):
    model = parse(
        f"g (float[batch,2,{side},{side}] x) => (float[?,?,?,?] y) {{ {body} }}",
        opset=17,
        scales=np.float32([1, 1, 0.7, 0.7]),
    )
    result = onnx_mend.repair(model, verify=False)
    onnx.checker.check_model(result.to_proto(), full_check=True)
    assert result.after.outputs["y"] == declared
    assert_same_results(result.to_proto(), model, x=noise(3, 2, side, side))


def test_a_long_formula_is_declared_by_a_name():
    pools = " ".join(
        f"p{n} = MaxPool<kernel_shape = [1,1], strides = [{n},{n}]>(x) f{n} = Flatten(p{n})"
        for n in (8, 16, 32)
    )
    model = parse(
        "g (float[1,1,height,width] x) => (float[?,?] cells, float[?,?] f8) "
        f"{{ {pools} cells = Concat<axis = 1>(f8, f16, f32) }}"
    )
    assert onnx_mend.repair(model, verify=False).after.outputs == {
        "cells": (1, "cells_dim1"),
        "f8": (1, "((height + 7)//8)*((width + 7)//8)"),
    }
