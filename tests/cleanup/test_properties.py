"""What every cleanup pass, and the whole stage, keeps true of generated graphs."""

from dataclasses import dataclass

import onnx
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.files import to_proto
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.cleanup import PASSES, PIPELINE
from onnx_mend.passes.cleanup.base import NodePass
from tests.cleanup.clutter import WORK_FOR, cluttered_graphs
from tests.cleanup.support import clean, serialized
from tests.strategies import runs_when_empty, seeded
from tests.support import assert_same_results


def assert_keeps_results(passes, graph, data):
    cleaned = to_proto(clean(graph.model(), passes))
    onnx.checker.check_model(cleaned, full_check=True)
    assert cleaned.graph.input == graph.proto.graph.input
    assert cleaned.graph.output == graph.proto.graph.output
    unequal = dict(zip(graph.dim_names, (2, 5, 3)))
    for sizes in (unequal, data.draw(graph.sizes())):
        assert_same_results(cleaned, graph.proto, **graph.feeds(sizes))
    empty = graph.feeds({**unequal, data.draw(st.sampled_from(graph.dim_names)): 0})
    if runs_when_empty(graph, empty):
        assert_same_results(cleaned, graph.proto, **empty)


def output_dims(model):
    analysis = ShapeAnalysis(model).run()
    shapes = (analysis.fact(value).shape or () for value in model.graph.outputs)
    return [[dim if analysis.is_resolved(dim) else None for dim in shape] for shape in shapes]


def assert_keeps_dynamic_dims(passes, graph):
    sizes = dict(zip(graph.dim_names, (11, 13, 17)))
    after = output_dims(clean(graph.model(), passes))
    for old_shape, new_shape in zip(output_dims(graph.model()), after, strict=True):
        for old, new in zip(old_shape, new_shape):
            if old is not None:
                assert new is not None and dims.evaluate(new, sizes) == dims.evaluate(old, sizes)


@pytest.mark.parametrize("kind", PASSES, ids=lambda kind: kind.name)
def test_each_pass_keeps_results_and_dynamic_dims(kind):
    fired = []

    @seeded(25)
    @given(cluttered_graphs(including=[WORK_FOR[kind.name]]), st.data())
    def holds(graph, data):
        fired.append(kind()(graph.model()).modified)
        assert_keeps_results(kind.name, graph, data)
        assert_keeps_dynamic_dims(kind.name, graph)

    holds()
    assert any(fired)


@seeded(100)
@given(cluttered_graphs(), st.data())
def test_the_stage_keeps_results_and_dynamic_dims(graph, data):
    assert_keeps_results(PIPELINE, graph, data)
    assert_keeps_dynamic_dims(PIPELINE, graph)


@seeded(60)
@given(cluttered_graphs())
def test_the_stage_is_deterministic_and_idempotent(graph):
    once = clean(graph.model())
    assert serialized(clean(graph.model())) == serialized(once)
    assert serialized(clean(once)) == serialized(once)


@dataclass
class BakeShapes(NodePass):
    """Folds every Shape as a simplifier would at a sample where each dim is 2."""

    name = "bake-shapes"
    op_types = frozenset({"Shape"})

    def rewrite(self, node, source, rewriter):
        if entries := rewriter.content(node.outputs[0]):
            sample = dict.fromkeys(dims.symbols_of(*entries), 2)
            baked = [dims.evaluate(entry, sample) for entry in entries]
            rewriter.replace_node(node, rewriter.constant(baked))


@dataclass
class DropSoftmax(NodePass):
    """Changes values and no shape."""

    name = "drop-softmax"
    op_types = frozenset({"Softmax"})

    def rewrite(self, node, source, rewriter):
        rewriter.replace_node(node, source)


@pytest.mark.parametrize(
    ("broken", "check", "symptom"),
    [
        (DropSoftmax, assert_keeps_results, "Not equal to tolerance"),
        (BakeShapes, lambda passes, graph, _: assert_keeps_dynamic_dims(passes, graph), None),
    ],
)
def test_the_properties_catch_a_broken_pass(broken, check, symptom):
    @settings(seeded(100), phases=[Phase.generate], report_multiple_bugs=False)
    @given(cluttered_graphs(), st.data())
    def holds(graph, data):
        check([broken()], graph, data)

    with pytest.raises(AssertionError, match=symptom):
        holds()
