"""Calls for which dynamo bakes the traced size into a dynamic export, and which it names."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.sizes.test_exporters import (
    FILLED_IN,
    MODULES,
    by_cells,
    by_kernel,
    called,
    exported,
    pool,
)
from tests.support import noise, parse, run

ADAPTIVE = {MODULES: "['Net', 'torch.nn.modules.pooling.AdaptiveAvgPool1d']"}
WITH_INDICES = "y, at = MaxPool <kernel_shape = [4], strides = [4], ceil_mode = 0> (x)"


def dynamic(metadata):
    return exported(pool(FILLED_IN), "pytorch", metadata, length="n")


@pytest.mark.parametrize(
    "metadata", [ADAPTIVE, called("adaptive_avg_pool1d"), called("interpolate")]
)
def test_an_adaptive_pool_over_a_dynamic_side_is_refused(metadata):
    assert "--sample n=" in refusal(dynamic(metadata)).message


@pytest.mark.parametrize("metadata", [ADAPTIVE, called("adaptive_avg_pool1d")])
def test_the_sample_restores_it(metadata):
    assert_computes(repaired(dynamic(metadata), sample={"n": 12}), by_cells, (1, 1, 17), (1, 1, 24))


def test_a_sample_that_its_kernel_does_not_divide_settles_nothing():
    assert "computed from the size" in refusal(dynamic(ADAPTIVE), sample={"n": 13}).message


def test_a_fixed_pool_stays():
    model = dynamic({MODULES: "['Net', 'torch.nn.modules.pooling.AvgPool1d']"})
    assert_computes(repaired(model), by_kernel, (1, 1, 17))


@pytest.mark.parametrize("sides", [(12, 24), (13, 26)])
def test_a_sample_alone_does_not_keep_the_kernel_of_a_pyramid(sides):
    model = parse("""g (float[1,2,h,w] x) => (float[1,2,h,w] y) {
        cells = AveragePool <kernel_shape = [4, 8], strides = [4, 8]> (x)
        sizes = Shape(x)  y = Resize(cells, , , sizes) }""")
    assert refusal(model, sample=dict(zip("hw", sides))).node == "AveragePool_cells"


def with_indices(layer):
    model = parse(f"g (float[1,1,12] x) => (float[?,?,?] y, int64[?,?,?] at) {{ {WITH_INDICES} }}")
    model.producer_name = "pytorch"
    model.graph[0].metadata_props[MODULES] = f"['torch.nn.modules.pooling.{layer}']"
    return model


def test_an_adaptive_pool_whose_indices_are_read_is_refused():
    assert refusal(with_indices("AdaptiveMaxPool1d"), {"x": [1, 1, "n"]}).code == "content-lost"
    result = repaired(with_indices("MaxPool1d"), {"x": [1, 1, "n"]})
    assert run(result.model, x=np.float32([[range(17)]]))[1].tolist() == [[[3, 7, 11, 15]]]


@pytest.mark.parametrize("remainder", [0, 2])
def test_tensor_split_holds_for_the_remainder_that_was_traced(remainder):
    body = """n = Shape <start = 2> (x)  share = Div(n, three)  twice = Mul(share, two)
        start = Add(twice, more)  end = Add(start, share)  y = Slice(x, start, end, two)"""
    numbers = {"two": [2], "three": [3], "more": [remainder]}
    result = repaired(exported(body, "pytorch", called("tensor_split"), "n", **numbers))
    assert limits(result) == [f"n % 3 == {remainder}"]
    assert_computes(result, lambda x: np.array_split(x, 3, 2)[2], (1, 1, 15 + remainder))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(result.model, x=noise(1, 1, 16))


def from_a_line(text, function, **constants):
    model = parse(text, **constants)
    for node in model.graph:
        node.metadata_props.update(called(function))
    return model


def test_a_binary_search_holds_for_as_many_boundaries_as_its_steps_tell_apart():
    text = """g (float[n] x, int64[1,1] at) => (float[1] y) {
        first = GatherND(x, at)  next = Neg(at)  second = GatherND(x, next)
        y = Add(first, second) }"""
    assert limits(repaired(from_a_line(text, "bucketize"))) == ["n <= 3"]
    assert not repaired(from_a_line(text, "take")).limits


def test_two_steps_of_a_window_are_enough_where_the_line_shows_an_adaptive_pool():
    text = """g (float[n] x) => (float y) {
        thirds = Slice(x, zero, far, zero, three)  window = Pad(thirds, ends)
        first = Gather(window, head)  second = Gather(window, next)  y = Add(first, second) }"""
    numbers = {"zero": [0], "far": [2**62], "three": [3], "ends": [0, 2], "head": 0, "next": 1}
    assert refusal(from_a_line(text, "adaptive_avg_pool1d", **numbers)).rule_id == "first-steps"
    assert repaired(from_a_line(text, "add", **numbers)).ok
