"""The whole legalisation on generated graphs, against onnxruntime."""

from hypothesis import given
from hypothesis import strategies as st

from onnx_mend.ir_utils.diagnostics import Severity
from tests.strategies import dynamic_graphs, seeded
from tests.support import assert_same_results
from tests.targets.helpers import apply, findings


@seeded(40)
@given(dynamic_graphs(), st.data())
def test_keeps_the_results_and_leaves_nothing_to_mend(graph, data):
    result = apply(graph.model(), "iree")
    feeds = graph.feeds(data.draw(graph.sizes(min_size=1)))
    assert_same_results(result.model, graph.model(), **feeds)
    assert not findings(apply(result.model, "iree"), Severity.REPAIR)
