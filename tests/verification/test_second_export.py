"""A second export as the example: the literals that differ in it are evidence."""

import math

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.passes.sizes.constants import differing_tensors
from onnx_mend.passes.sizes.generators.nodes import Existing
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from tests.support import noise, parse, run

FREE = {"x": [1, 2, "height", "width"]}


def export(number, height, width, prefix="a"):
    return parse(
        f"""g (float[1,2,{height},{width}] x) => (float[1,2,{height},{width}] y) {{
            {prefix}c = Conv(x, w)  {prefix}s = Mul({prefix}c, k)  y = Tanh({prefix}s)
        }}""",
        w=0.1 * noise(2, 2, 1, 1),
        k=np.float32(number(height, width)),
    )


def repaired(number, first=(12, 12), second=(18, 29), **options):
    example = export(number, *second, "b")
    return onnx_mend.repair(export(number, *first), input_shapes=FREE, examples=example, **options)


@pytest.mark.parametrize(
    "number",
    [
        lambda h, w: w / 100,
        lambda h, w: -7 / h,
        lambda h, w: math.log(h),
        lambda h, w: 3 / math.sqrt(h * w),
        lambda h, w: 1 / 144,
    ],
    ids=["scaled", "inverse", "logarithm", "root of the area", "fixed"],
)
def test_a_literal_follows_the_size_that_both_exports_bear_out(number):
    result, x = repaired(number, strict=True), noise(1, 2, 31, 20)
    assert result.attempts == 1
    expected = run(export(number, 31, 20), x=x)[0]
    np.testing.assert_allclose(run(result.model, x=x)[0], expected, rtol=1e-4, atol=1e-6)


def test_exports_in_proportion_do_not_tell_which_side_a_literal_follows():
    assert not repaired(lambda h, w: w / 100, (12, 16), (24, 32), force=True).ok


def with_ramps(height, width):
    """Ramps that look alike at 12x12: by the size, by a fixed step, and by the size again."""
    shape, across = f"float[1,2,{height},{width}]", np.arange(width, dtype=np.float32)
    return parse(
        f"""g ({shape} x) => ({shape} y) {{
            a = Add(x, first)  b = Tanh(a)  c = Add(b, second)  d = Sin(c)  y = Add(d, third)
        }}""",
        first=(across / width).reshape(1, 1, 1, width),
        second=(2 * across / 12).reshape(1, 1, 1, width),
        third=(3 * across / width).reshape(1, 1, 1, width),
    )


def test_each_folded_tensor_takes_the_formula_that_gives_the_other_export_s():
    result = onnx_mend.repair(
        with_ramps(12, 12), input_shapes=FREE, examples=with_ramps(18, 29), strict=True
    )
    x = noise(1, 2, 7, 20)
    assert result.attempts == 1
    np.testing.assert_allclose(run(result.model, x=x)[0], run(with_ramps(7, 20), x=x)[0], atol=1e-5)


def test_a_formula_that_keeps_nodes_of_the_graph_is_left_to_the_run():
    value = ir.Value(name="table")
    program = Program(Existing(value, ir.DataType.FLOAT), Kind.UNIFORM)
    assert differing_tensors._gives(program, {"width": 4}, noise(4)) is None


def unfittable(height, width):
    return height**1.3 / 50


def test_a_miss_names_the_node_and_its_literal_although_cleanup_merges_it():
    [check] = repaired(unfittable, force=True).failed_checks
    assert (check.name, check.node) == ("equals-example", "Mul_as")
    assert "it begins where as differs" in check.detail
    assert "reads 0.50578463, where the other export has 0.85680944" in check.detail


def test_check_names_them_too():
    example = export(unfittable, 18, 27, "b")
    found = onnx_mend.check(export(unfittable, 12, 12), input_shapes=FREE, examples=example)
    assert ("example-mismatch", "Mul_as") in [(it.code, it.node) for it in found.faults]
