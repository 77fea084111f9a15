"""For any generated graph at batch 1, the result equals the original row by row."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx_mend.passes.batching.call import RULES
from tests.batching.row_steps import BATCHED_STEPS, LOOPED_STEPS, row_graphs
from tests.batching.support import batched, row_loops
from tests.graph_steps import STEPS
from tests.repair.freezing import frozen
from tests.strategies import seeded
from tests.support import run

WITHOUT_LOOPS = (*STEPS, *BATCHED_STEPS)


def check_rows(graph, is_frozen=False, count=3):
    """Requires equal rows and no refusal, and returns the result."""
    sizes = {"seq": 5}
    model = frozen(graph.proto, sizes) if is_frozen else graph.proto
    axes = {name: shape.index(1) for name, shape in graph.input_shapes.items()}
    outputs = {value.name: {0: "batch"} for value in model.graph.output}
    result = batched(model, dynamic_axes={name: {a: "batch"} for name, a in axes.items()} | outputs)
    onnx.checker.check_model(ir.to_proto(result.model))
    rows = [graph.feeds(sizes, seed) for seed in range(count)]
    feeds = {name: np.concatenate([row[name] for row in rows], axis) for name, axis in axes.items()}
    alone = zip(*(run(model, **row) for row in rows))
    for actual, expected in zip(run(result.model, **feeds), alone, strict=True):
        np.testing.assert_allclose(actual, np.concatenate(expected), 1e-3, 1e-4, strict=True)
    return result


@seeded(120)
@given(row_graphs(WITHOUT_LOOPS), st.booleans(), st.sampled_from([3, 2, 1]))
def test_rows_are_equal_and_need_no_loop(graph, is_frozen, count):
    assert row_loops(check_rows(graph, is_frozen, count)) == []


@seeded(80)
@given(row_graphs((*WITHOUT_LOOPS, *list(LOOPED_STEPS) * 4)), st.booleans())
def test_rows_are_equal_where_data_decides_the_course(graph, is_frozen):
    check_rows(graph, is_frozen)


def test_the_property_sees_a_rule_that_mixes_rows(monkeypatch):
    monkeypatch.setitem(RULES, "CumSum", lambda call: call.run(call[0].layout))

    @seeded(30)
    @given(row_graphs(["along_any_axis"], max_steps=1))
    def holds(graph):
        check_rows(graph)

    with pytest.raises(AssertionError, match="Not equal"):
        holds()
