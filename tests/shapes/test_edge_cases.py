"""Small graphs on which other tools' shape inference is wrong."""

import numpy as np
import onnx_ir as ir
import pytest

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from tests.shapes.oracle import Oracle
from tests.shapes.support import analyse, check_against_runtime, fact_of, graph, shape_of
from tests.support import noise, parse


def size_at(analysis, **sizes):
    return dims.evaluate(fact_of(analysis).shape[0], sizes)


@pytest.mark.parametrize("body", ["y = Add(a, b)", "s = Shape(b) y = Expand(a, s)"])
@pytest.mark.parametrize(("n", "m", "size"), [(1, 5, 5), (5, 1, 5), (1, 0, 0), (3, 3, 3)])
def test_either_side_may_be_broadcast(body, n, m, size):
    analysis = check_against_runtime(graph("float[N] a, float[M] b", body), {"N": n, "M": m})
    assert size_at(analysis, N=n, M=m) == size


def test_slice_end_is_not_baked_in():
    model = graph("float[N] x", "y = Slice(x, start, end)", start=[0], end=[512])
    assert shape_of(check_against_runtime(model, {"N": 7})) == "min(N, 512)"


@pytest.mark.parametrize(("n", "size"), [(2, 7), (0, 0), (12, 0)])
def test_slice_end_that_is_a_negated_dim(n, size):
    body = "n = Shape(b) end = Neg(n) y = Slice(x, start, end)"
    model = graph("float[M] x, float[N] b", body, start=[0])
    assert size_at(check_against_runtime(model, {"M": 9, "N": n}), M=9, N=n) == size


def test_slice_with_fed_axes():
    model = graph("float[6,8] x, int64[1] axes", "y = Slice(x, a, b, axes)", a=[0], b=[2])
    assert shape_of(check_against_runtime(model, {})) == "?, ?"


def test_slice_with_fed_start_keeps_the_other_dims():
    model = graph("float[N,8] x, int64[1] a", "y = Slice(x, a, b, axes)", b=[6], axes=[1])
    assert shape_of(check_against_runtime(model, {"N": 3})) == "N, ?"


def test_annotation_is_not_believed():
    assert (
        shape_of(ShapeAnalysis(parse("g (float[N,4] x) => (float[1,4] y) { y = Relu(x) }")).run())
        == "N, 4"
    )


@pytest.mark.parametrize(("ir_version", "shape"), [(10, "?, ?"), (3, "2, 3")])
def test_initializer_that_is_an_input_can_be_overridden_from_ir_4(ir_version, shape):
    model = graph("float[6] x, int64[2] target", "y = Reshape(x, target)", target=[2, 3])
    model.ir_version = ir_version
    assert shape_of(ShapeAnalysis(model).run()) == shape


@pytest.mark.parametrize(("declared", "shape"), [("N", "?"), ("10", "7")])
def test_resize_rounds_in_float32(declared, shape):
    model = graph(f"float[{declared}] x", 'y = Resize(x, "", scales)', scales=[0.7])
    assert shape_of(check_against_runtime(model, {"N": 10})) == shape


def test_unset_input_dims_are_distinct_unknowns():
    model = graph("float[1,1,1,1,1,1] x", "y = Relu(x)")
    model.graph.inputs[0].shape = ir.Shape([-1, 0, None, "?", "?", "?1"])
    analysis = ShapeAnalysis(model).run()
    names = [dims.symbol_name(dim) for dim in fact_of(analysis).shape]
    assert [analysis.input_symbols[name][1] for name in names] == list(range(6))


def test_a_false_rule_is_caught_by_the_oracle(monkeypatch):
    rules = ShapeRules()
    rules.register("Add")(lambda op: Fact(op.inputs[0].dtype, op.inputs[0].shape))
    monkeypatch.setattr("tests.shapes.oracle.ShapeAnalysis", lambda m: ShapeAnalysis(m, rules))
    oracle = Oracle(graph("float[N] a, float[M] b", "y = Add(a, b)"))
    assert oracle.false_claims({"a": noise(5), "b": noise(5)}) == []
    assert len(oracle.false_claims({"a": noise(1), "b": noise(5)})) == 1


def test_unknown_operator_hides_only_its_own_outputs():
    analysis = analyse("float[N,4] x", "u = local.Mystery(x) s = Shape(x) y = Reshape(u, s)")
    assert fact_of(analysis, "u") == Fact()
    assert shape_of(analysis) == "N, 4"


def test_empty_part_of_a_concat_does_not_fix_the_batch():
    model = graph("float[B,S] x", "y = Concat<axis=1>(none, x)", none=np.zeros((1, 0)))
    assert shape_of(check_against_runtime(model, {"B": 3, "S": 2})) == "B, S"


def test_omitted_output_is_no_source_of_a_dim():
    unique = analyse("float[N] x", '"", y = Unique(x)')
    assert unique.sources[fact_of(unique).shape[0]][0].name == "y"
